import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { ONNX, TALKER, talker } from "./support/model.js";
import { assertFitsPhone, assertSays, PHONE, press, setUp } from "./support/playground.js";

const { visit } = await setUp({ gpu: false });

test("Your model, with no WebGPU", async (t) => {
  const page = await visit(t, "model", { viewport: PHONE });
  const picker = page.getByLabel("Choose or drop");
  const facts = (part) => page.locator(`#model-${part} :is(h3, dd)`).allTextContents();
  const idle = () => page.locator("#model-stop:disabled").waitFor();
  const run = async (outcome) => {
    await press(page, "Run");
    await idle();
    assert.match(await page.locator("#model-status").textContent(), outcome);
  };
  const drop = async (files, outcome) => {
    const dataTransfer = await page.evaluateHandle(
      (all) => {
        const made = new DataTransfer();
        for (const [name, bytes] of all) made.items.add(new File([Uint8Array.from(bytes)], name));
        return made;
      },
      Object.entries(files).map(([name, bytes]) => [name, [...Buffer.from(bytes)]]),
    );
    await page.dispatchEvent("h1", "drop", { dataTransfer });
    await idle();
    assert.match(await page.locator("#model-status").textContent(), outcome);
  };

  await t.test("says what is wrong with a file, and takes its data later", async () => {
    await drop({ "a.pt": "" }, /one \.onnx or \.gguf file, not a\.pt/);
    await drop({ "a.onnx": "<!doctype html>" }, /^a\.onnx is not an ONNX file: it is a web page/);
    const nested = readFileSync(ONNX, "latin1").replaceAll("tiny.onnx.data", "below/tiny.bin");
    await drop({ "tiny.onnx": Buffer.from(nested, "latin1") }, /^Cannot open .*below\/tiny\.bin/);
    await drop({ "tiny.bin": readFileSync(`${ONNX}.data`) }, /tiny\.onnx is ready/);
    assert.equal(
      (await facts("about")).join(" "),
      "tiny.onnx Inputs f32[batch, 3] i64[batch, ?] Outputs f32[batch, 2] f32[batch, ?]",
    );
  });

  await t.test("runs an ONNX model at the sizes and on the values given", async () => {
    await page.getByLabel("Size of batch").fill("2");
    await page.getByLabel("Size of ids[1]").fill("5");
    await run(/^Ran in /);
    const seeded = (await facts("results")).slice(0, -1);
    assert.deepEqual(seeded.slice(5, 7), ["<b>rows</b>", "f32[2, 5]"]);
    const mistakes = [
      ["3", /out of range/],
      ["1, two", /“two” is not one/],
      ["0.5", /whole numbers, not 0\.5/],
      ["9007199254740993", /numbers up to ±9007199254740991/],
      ["0 ".repeat(11), /10 elements, but 11 values/],
    ];
    for (const [typed, message] of mistakes) {
      await page.getByLabel("Fill ids").fill(typed);
      await run(message);
    }
    await page.getByLabel("Fill ids").fill("");
    await run(/^Ran in /);
    assert.deepEqual((await facts("results")).slice(0, -1), seeded);

    await page.getByLabel("Fill x").fill("0.5");
    await page.getByLabel("Fill ids").fill("[2, 0, 1]");
    await run(/^Ran in .* on cpu/);
    const y = ["y", "f32[2, 2]", "3, -3, 3, -3", "-3 to 3", "0"];
    const rows = ["<b>rows</b>", "f32[2, 5]", "30, 10, 20, 30, 10, …", "10 to 30", "21"];
    assert.deepEqual((await facts("results")).slice(0, -1), [...y, ...rows]);
    assert.match(await page.locator(".kernels").innerText(), /^matmul\nf32\[2, 3\].*\s+1\t.*ms$/m);
    await assertFitsPhone(page, "model");
  });

  await t.test("stops a call that never returns, and runs again", async () => {
    // Random values are made in such an array.
    await page.getByLabel("Fill x").fill("");
    await page.workers()[0].evaluate(() => {
      globalThis.Float32Array = function () {
        for (;;);
      };
    });
    await press(page, "Run");
    await press(page, "Stop");
    await assertSays(page, "model-status", /Stopped/);
    await run(/^Ran in /);
  });

  await t.test("continues a prompt as Transformers does", async () => {
    const { prompt, ids, text } = talker.continued;
    await picker.setInputFiles(TALKER);
    await page.getByLabel("Prompt").fill(prompt);
    await page.getByLabel("Tokens to write").fill(String(ids.length));
    await run(/^Wrote 12 tokens/);
    assert.equal(await page.locator("#model-results p").textContent(), text);
    assert.ok((await page.locator(".kernels tr").count()) > 3);
  });

  await t.test("keeps what was typed across a reload", async () => {
    await page.reload();
    await page.locator("[data-panel=model]").waitFor();
    await picker.setInputFiles([`${ONNX}.data`, ONNX]);
    assert.equal(await page.getByLabel("Size of batch").inputValue(), "2");
    await picker.setInputFiles(TALKER);
    assert.equal(await page.getByLabel("Prompt").inputValue(), talker.continued.prompt);
  });
  assert.deepEqual(
    page.complaints.filter((text) => !/No available adapters/.test(text)),
    [],
  );
});
