import assert from "node:assert/strict";
import { test } from "node:test";
import { ONNX, talker } from "./support/model.js";
import { assertSays, press, setUp, trainingFigures } from "./support/playground.js";

const { visit } = await setUp({ gpu: true });

/** Waits until the net has taken `steps` more steps. */
async function trainFor(page, steps) {
  const reached = (goal) =>
    Number(document.querySelector("#train-figures dd").textContent) >= goal ||
    document.querySelector("#train-status.error");
  await page.waitForFunction(reached, (await trainingFigures(page)).step + steps);
  assert.deepEqual(await page.locator("#train-status.error").allTextContents(), []);
  return trainingFigures(page);
}

test("training", async (t) => {
  const page = await visit(t, "train", { device: "gpu:0" });
  await page.evaluate(() => {
    // Slow frames keep the run from ending by itself while the test is held up.
    globalThis.requestAnimationFrame = (callback) => setTimeout(callback, 150);
    const { createCommandEncoder } = GPUDevice.prototype;
    GPUDevice.prototype.createCommandEncoder = function (options) {
      globalThis.deviceInUse = this;
      return createCommandEncoder.call(this, options);
    };
  });
  const destroyAndGoOn = async (notice, device) => {
    await page.evaluate(() => globalThis.deviceInUse.destroy());
    await assertSays(page, "notice", notice);
    await assertSays(page, "train-status", /this is a new net/);
    assert.equal((await trainFor(page, 4)).device, device);
  };

  await t.test("lowers the loss on the GPU, and goes on where it was on the CPU", async () => {
    await press(page, "Train");
    const early = await trainFor(page, 2);
    const later = await trainFor(page, 20);
    await page.getByLabel("Run on").selectOption("cpu");
    const moved = await trainFor(page, 20);
    assert.deepEqual([later.device, moved.device], ["gpu:0", "cpu"]);
    const falls = early.loss > later.loss && later.loss > moved.loss;
    assert.ok(falls, JSON.stringify([early, later, moved]));
    assert.deepEqual(page.complaints, []);
  });

  await t.test("goes on after the device is destroyed", async () => {
    await page.getByLabel("Run on").selectOption("gpu:0");
    await destroyAndGoOn(/was lost, and is back/, "gpu:0");
  });

  await t.test("goes on if the GPU is lost just after the net has left it", async () => {
    await press(page, "Stop");
    await assertSays(page, "train-status", /Stopped/);
    await page.getByLabel("Run on").selectOption("cpu");
    await press(page, "Dismiss");
    await page.getByRole("link", { name: "Device" }).click();
    await press(page, "Simulate a lost GPU");
    await assertSays(page, "notice", /was lost, and is back/);
    await page.getByRole("link", { name: "Train" }).click();
    await press(page, "Train");
    await assertSays(page, "train-status", /this is a new net/);
    assert.equal((await trainFor(page, 4)).device, "cpu");
    await page.getByLabel("Run on").selectOption("gpu:0");
    await trainFor(page, 2);
  });

  await t.test("goes on on the CPU if no adapter is left", async () => {
    await page.evaluate(() => (navigator.gpu.requestAdapter = async () => null));
    await destroyAndGoOn(/now runs on the CPU/, "cpu");
    assert.deepEqual(await page.locator("#runs-on option").allTextContents(), ["CPU"]);
  });
});

test("Your model and Chat run on the GPU", async (t) => {
  const page = await visit(t, "model", { device: "gpu:0" });
  await page.getByLabel("Choose or drop").setInputFiles([ONNX, `${ONNX}.data`]);
  await page.getByLabel("Fill x").fill("1, 2, 3");
  await press(page, "Run");
  await assertSays(page, "model-status", /^Ran in .* on gpu:0/);
  assert.match(await page.locator("#model-results").innerText(), /Values\s14, -14\s[^]*matmul/);

  const [{ question, reply, reply_ids: ids }] = talker.turns;
  await page.getByRole("link", { name: "Chat" }).click();
  await page.getByLabel("Temperature").fill("0");
  await page.getByLabel("Most tokens").fill(String(ids.length));
  await page.getByLabel("Message", { exact: true }).fill(question);
  await press(page, "Send");
  await assertSays(page, "chat-status", /on gpu:0\. The reply reached its limit/);
  assert.deepEqual(await page.locator("#chat-log span").allTextContents(), [question, reply]);
  assert.deepEqual(page.complaints, []);
});

test("the device panel shows the adapter's limits, and reports on a stopped corpus", async (t) => {
  const page = await visit(t, "device", { device: "gpu:0" });
  const threads = await page.evaluate(
    async () => (await navigator.gpu.requestAdapter()).limits.maxComputeInvocationsPerWorkgroup,
  );
  assert.match(
    await page.locator("#limits").innerText(),
    new RegExp(`Threads in a workgroup\\s+${threads}\\s`),
  );

  await press(page, "Run the corpus");
  await assertSays(page, "check-status", /^On gpu:0: \d\d+ passed/);
  await press(page, "Stop");
  await page.getByLabel("Report").waitFor();
  const report = await page.getByLabel("Report").inputValue();
  assert.match(report, /^Situ [\d.]+ on gpu:0: \d+ passed, 0 failed, \d+ skipped, \d+ not run\n/);
});

test("with a software adapter, the page says why it chose the CPU, and reports on that", async (t) => {
  const page = await visit(t, "device");
  const isSoftware = (await page.locator("#runs-on").innerText()).includes("software");
  if (!isSoftware) return t.skip("this adapter is hardware");
  await assertSays(page, "notice", /imitated in software.*starts on the CPU/);
  assert.match(await page.locator("#adapter").innerText(), /Kind\s+The CPU/);

  await press(page, "Run the corpus");
  await assertSays(page, "check-status", /^On cpu: /);
  await press(page, "Stop");
  await page.getByLabel("Report").waitFor();
  const report = await page.getByLabel("Report").inputValue();
  assert.match(report, /^Situ [\d.]+ on cpu: /);
  assert.doesNotMatch(report, /swiftshader|workgroup/i);
});

test("the benchmark checks and charts every workload on both devices", async (t) => {
  const page = await visit(t, "bench");
  await press(page, "Measure");
  await assertSays(page, "bench-status", /every result was right/);
  const rows = await page.locator("#bench-chart td").allTextContents();
  assert.equal(rows.length, 13);
  for (const row of rows) assert.match(row, /^CPU[\d.]+ msGPU[\d.]+ ms$/);
  assert.deepEqual(page.complaints, []);
});
