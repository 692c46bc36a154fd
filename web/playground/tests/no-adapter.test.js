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

const { visit } = await setUp({ gpu: false });

test("the page says why it uses the CPU, and every example runs there", async (t) => {
  const page = await visit(t, "code");
  await assertSays(page, "notice", /runs on the CPU here.*WebGPU/);
  assert.deepEqual(await page.locator("#runs-on option").allTextContents(), ["CPU"]);
  const titles = await page.locator("#examples button").allTextContents();
  const outputs = [];
  for (const title of titles) outputs.push(await runExample(page, title));
  assert.equal(outputs[0].at(-1), "[2, 84, 62674]  i32[3] on cpu");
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
  await press(page, "Run the corpus");
  await assertSays(page, "check-status", /skipped$/);
  await press(page, "Copy the report");
  await assertSays(page, "check-status", /copied/);
  const copied = await page.evaluate(() => navigator.clipboard.readText());
  assert.match(copied, /^Situ [\d.]+ on cpu: \d{4} passed, 0 failed, 0 skipped\nBrowser: .*Chrome/);
});
