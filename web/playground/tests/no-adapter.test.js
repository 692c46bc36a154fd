import assert from "node:assert/strict";
import { test } from "node:test";
import {
  assertEmbeddingsMatch,
  assertSays,
  press,
  runExample,
  setUp,
  trainingFigures,
} from "./support/playground.js";

const { site, visit } = await setUp({ gpu: false });

test("the page says why it uses the CPU, and the examples run there", async (t) => {
  const page = await visit(t, "code");
  await assertSays(page, "notice", /runs on the CPU here, since this browser .*WebGPU/);
  assert.deepEqual(await page.locator("#runs-on option").allTextContents(), ["CPU"]);
  const titles = await page.locator("#examples button").allTextContents();
  const outputs = [];
  const asked = [];
  page.on("request", (request) => asked.push(request.url()));
  // The last, Video, never finishes, and has a test of its own.
  for (const title of titles.slice(0, -1)) outputs.push(await runExample(page, title));
  assert.ok(!asked.some((url) => url.endsWith(".wasm")), "a worker loaded the engine again");
  assert.equal(outputs[0][1], "[2, 84, 62674]  i32[3] on cpu");
  assert.match(outputs[0].slice(2).join("\n"), /^The rest needs a second device.*WebGPU.*$/);
});

test("the shader bench says that it needs WebGPU", async (t) => {
  const page = await visit(t, "shaders");
  await press(page, "Rank");
  await assertSays(page, "shaders-status", /WebGPU/);
});

test("MiniLM gives PyTorch's embeddings", async (t) => {
  t.diagnostic(`largest error: ${await assertEmbeddingsMatch(await visit(t, "search"), "cpu")}`);
});

test("the net learns the spirals, and its curve has every step", async (t) => {
  const page = await visit(t, "train");
  await press(page, "Train");
  await assertSays(page, "train-status", /Paused/);
  const { step, loss, correct } = await trainingFigures(page);
  assert.ok(loss < 0.05 && correct >= 99, `the loss is ${loss}, with ${correct}% correct`);
  assert.equal(
    await page.locator("#loss-curve polyline").evaluate(({ points }) => points.length),
    step,
  );
});

test("the whole corpus passes, and its report can be copied", async (t) => {
  const page = await visit(t, "device", { permissions: ["clipboard-read", "clipboard-write"] });
  // A download of the corpus that never ends can be stopped too.
  const asked = new Promise((resolve) => (site.routes["/any/folder/cases/"] = resolve));
  const failed = page.waitForEvent("requestfailed", (request) => request.url().includes("/cases/"));
  await press(page, "Run the corpus");
  await asked;
  await press(page, "Stop");
  await assertSays(page, "check-status", /Stopped/);
  // Downloads that went on would hold every connection to the server, and block the reload.
  await failed;
  delete site.routes["/any/folder/cases/"];
  await page.reload();

  await press(page, "Run the corpus");
  await assertSays(page, "check-status", /skipped$/);
  await press(page, "Copy the report");
  await assertSays(page, "check-status", /copied/);
  const copied = await page.evaluate(() => navigator.clipboard.readText());
  assert.match(copied, /^Situ [\d.]+ on cpu: \d{4} passed, 0 failed, 0 skipped\nBrowser: .*Chrome/);
});
