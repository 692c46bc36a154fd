// Real models in a browser, against ONNX Runtime and PyTorch.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { IS_FIREFOX } from "./support/browser.js";
import { modelFolder } from "./support/models.js";
import { inRepository, startSession } from "./support/session.js";

const TOLERANCES = { minilm: 2e-5, resnet18: 2e-5, piper: 1e-3 };
const smollm2 = JSON.parse(readFileSync(inRepository("crates/cli/tests/references/smollm2.json")));

const { server, visit, withSitu } = await startSession();
server.routes["/models/"] = await modelFolder();
server.routes["/answers.js"] = (_, response) =>
  response.writeHead(200, { "content-type": "text/javascript" }).end(`
    import * as situ from "/web/dist/full.js";
    import { realAnswers } from "/web/tests/support/answers.js";
    export const answer = (...args) => situ.init().then(() => realAnswers(situ, "/models", ...args));
    if (!globalThis.document) onmessage = ({ data }) => answer(...data).catch(String).then(postMessage);`);

const inPage = async (args) => (await import("/answers.js")).answer(...args);
const inWorker = (args) =>
  new Promise((resolve) => {
    const worker = new Worker("/answers.js", { type: "module" });
    worker.addEventListener("message", ({ data }) => resolve(data));
    worker.postMessage(args);
  });

// Each browser takes its share, unless all are asked for.
const IS_ALL = process.env.SITU_TEST_CORPUS === "all";
const SHARE = IS_FIREFOX ? ["gpu page"] : ["gpu worker", "cpu page"];
const ALL = ["gpu page", "gpu worker", "cpu page", "cpu worker"];

for (const way of IS_ALL ? ALL : SHARE) {
  const [device, place] = way.split(" ");
  test(`MiniLM, ResNet-18, Piper and SmolLM2 are right on the ${device}, in a ${place}`, async (t) => {
    const page = await visit();
    const args = [device, smollm2.prompt, smollm2.greedy_ids.length];
    const seen = await page.evaluate(place === "page" ? inPage : inWorker, args);
    t.diagnostic(JSON.stringify(seen));
    for (const [name, most] of Object.entries(TOLERANCES))
      assert.ok(seen.errors[name] <= most, name);
    assert.deepEqual([seen.ids, seen.tokens], [smollm2.prompt_ids, smollm2.greedy_ids]);
    assert.deepEqual([seen.handles, page.complaints], [0, []]);
    // The weights take 345 MB, and never lie in wasm's memory.
    if (device === "gpu") assert.ok(seen.wasmBytes < 48e6);
    await page.close();
  });
}

test("a model that is larger than wasm's memory loads on the GPU, and runs", { skip: IS_FIREFOX && !IS_ALL }, async () => {
  const page = await withSitu("full");
  const seen = await page.evaluate(async () => {
    // Weight `n` starts with `n` and ends with `2 n`.
    const values = new Float32Array(1 << 24);
    let n = 0;
    const pull = (into) => {
      [values[0], values[values.length - 1]] = [n, 2 * n];
      if (n++ < 68) into.enqueue(new Uint8Array(values.slice().buffer));
      else into.close();
    };
    const externalData = { huge: new ReadableStream({ pull }) };
    const model = await situ.loadOnnx("/models/huge.onnx", { device: "gpu", externalData });
    const { y } = await model.run({ at: situ.tensor([0n, -1n]) });
    return { y: await y.toArray(), ...situ.device("gpu").stats(), ...situ.memory() };
  });
  assert.deepEqual([seen.y, page.complaints], [[(67 * 68) / 2, 67 * 68], []]);
  assert.ok(seen.liveBytes > 2 ** 32 && seen.wasmBytes < 48e6, JSON.stringify(seen));
  await page.close();
});
