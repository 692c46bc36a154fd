// A parameter has one value wherever it is held, and a fault costs one step.

import assert from "node:assert/strict";
import { test } from "node:test";
import { startSession } from "./support/session.js";

const { withSitu } = await startSession();
const page = await withSitu();

for (const device of ["cpu", "gpu"]) {
  test(`a change through any listing reaches the model on the ${device}`, async () => {
    const seen = await page.evaluate(async (device) => {
      const weight = new situ.Param(situ.tensor([1, 2], device));
      const model = { weight, head: { weight }, bias: new situ.Param(situ.tensor([0], device)) };
      const [listed, before] = [situ.parameters(model), weight.clone()];
      const loss = () => model.weight.add(model.head.weight).add(model.bias).sum();
      const values = async () => [await model.head.weight.toArray(), await model.bias.item()];
      const seen = [];
      listed.get("weight").set(situ.tensor([5, 6]));
      new situ.Sgd(1).step(listed, loss().backward());
      seen.push(await values());
      situ.moveTo([listed.get("weight")], "nograd");
      new situ.Sgd(1).step(model, loss().backward());
      seen.push(await values());
      situ.moveTo(listed, "cpu f16");
      return [...seen, String(model.head.weight), await before.toArray()];
    }, device);
    assert.deepEqual(seen, [[[3, 4], -2], [[3, 4], -4], "Tensor f16[2] on cpu", [1, 2]]);
  });
}

for (const [device, fault, kind] of [
  ["cpu", "label", "Index"],
  ["gpu", "label", "Index"],
  ["gpu", "kernel", "Shader"],
]) {
  test(`a bad ${fault} on the ${device} costs one step, and is reported once`, async () => {
    const [clean, spoilt] = await page.evaluate(
      async ([device, fault]) => {
        const wgsl = "@compute @workgroup_size(1) fn main() { y[0] = oops; }";
        const broken = new situ.Kernel("broken", wgsl, { outputs: { y: "f32" } });
        const train = async (batches) => {
          const weight = new situ.Param(situ.tensor([[0.5, -1, 2]], device));
          const [optimizer, errors] = [new situ.Adam(0.1), []];
          const step = (label) => {
            const logits =
              label === "kernel"
                ? weight.mul(broken.run([], { outputs: [[1]], workgroups: 1, device })[0])
                : weight;
            const labels = situ.tensor([{ label: 7, kernel: 0 }[label] ?? label], `${device} i64`);
            optimizer.step([weight], logits.crossEntropy(labels).backward());
          };
          for (const label of batches)
            errors.push(await failure(() => situ.tidy(() => step(label))));
          errors.push(await failure(() => situ.device(device).sync()));
          const kinds = errors
            .filter((error) => error !== "no error")
            .map((it) => it.split(":")[0]);
          return { weight: await weight.toArray(), steps: optimizer.steps, kinds };
        };
        return [await train([0, 1, 2]), await train([0, fault, 1, 2])];
      },
      [device, fault],
    );
    assert.deepEqual(spoilt, { ...clean, kinds: [kind] });
    assert.deepEqual([clean.steps, clean.kinds], [3, []]);
  });
}
