// The package on WebGPU: placement, training, kernels and workers.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { IS_FIREFOX, textOnce } from "./support/browser.js";
import { inRepository, startSession } from "./support/session.js";

const { server, visit, withSitu } = await startSession();
const page = await withSitu();
test.afterEach(() => assert.deepEqual(page.complaints, []));

function assertClose(got, want, tolerance) {
  assert.equal(got.length, want.length);
  want.forEach((value, i) =>
    assert.ok(Math.abs(got[i] - value) <= tolerance, `${i}: ${got[i]}, not ${value}`),
  );
}

test("the GPU opens in a browser that lacks some limits, and the page's globals stay as they were", async () => {
  const seen = await (
    await visit()
  ).evaluate(async () => {
    // Firefox 150 lacks these two already.
    const lacking = ["maxStorageBuffersInVertexStage", "maxStorageTexturesInFragmentStage"];
    for (const name of lacking) delete GPUSupportedLimits.prototype[name];
    const { requestDevice } = GPUAdapter.prototype;
    const strict = (GPUAdapter.prototype.requestDevice = async function (descriptor) {
      if (lacking.some((name) => name in descriptor.requiredLimits))
        throw new Error("no such limit");
      return requestDevice.call(this, descriptor);
    });
    const situ = await import("/web/dist/situ.js");
    await situ.init();
    const [adapter, gpu] = [await navigator.gpu.requestAdapter(), situ.device("gpu")];
    return {
      sum: await situ.arange(101, gpu).sum().item(),
      hasAdaptersLimits: gpu.webgpu.limits.maxBufferSize === adapter.limits.maxBufferSize,
      isRestored: GPUAdapter.prototype.requestDevice === strict,
    };
  });
  assert.deepEqual(seen, { sum: 5050, hasAdaptersLimits: true, isRestored: true });
});

test("only Firefox is given empty submissions, and only while a read waits", async () => {
  const [during, afterwards] = await (
    await withSitu()
  ).evaluate(async () => {
    const gpu = situ.device("gpu");
    const { queue } = gpu.webgpu;
    const submit = queue.submit.bind(queue);
    const pause = () => new Promise((resume) => setTimeout(resume, 50));
    let empty = 0;
    queue.submit = (buffers) => ((empty += buffers.length === 0), submit(buffers));
    for (let read = 0; read < 20; read++)
      await situ
        .rand([1 << 16], gpu)
        .sum()
        .item();
    await gpu.sync();
    await pause();
    const during = empty;
    await pause();
    return [during, empty - during];
  });
  assert.deepEqual([during > 0, afterwards], [IS_FIREFOX, 0]);
});

test("tensors follow the placement rules", async () => {
  const seen = await page.evaluate(async () => {
    const gpu = situ.device("gpu");
    const x = situ.tensor([1, 42, 31337], "cpu i32").to({ dtype: "i32" });
    const loose = situ.withDefaultDevice("cpu", () => situ.tensor([1, 42, 31337], "i32"));
    const onGpu = x.to(gpu);
    const refused = await failure(() => situ.withTransferGuard("deny", () => loose.add(onGpu)));
    const sum = loose.add(onGpu);
    const model = { w: new situ.Param(situ.ones([2], "cpu")), ids: x.clone() };
    situ.moveTo(model, "gpu f16");
    situ.setSeed(7);
    return {
      names: situ.devices().map(String),
      adapter: gpu.info.adapter,
      sum: [await sum.toArray(), sum.device === gpu, sum.committed, loose.committed],
      back: await sum.to("cpu").sub(x).toArray(),
      shares:
        onGpu.to("gpu").storageId() === onGpu.storageId() &&
        onGpu.copyTo().storageId() !== onGpu.storageId(),
      moved: Object.values(model).map(String),
      draws: await Promise.all(["cpu", "gpu"].map((device) => situ.rand([4], device).toArray())),
      errors: [
        refused,
        await failure(() => onGpu.add(x)),
        await failure(() => onGpu.to("f64")),
        await failure(() => onGpu.indexSelect(0, onGpu).data()),
      ],
    };
  });
  assert.deepEqual(seen.names, ["cpu", "gpu:0"]);
  assert.notEqual(seen.adapter, "");
  assert.deepEqual(seen.sum, [[2, 84, 62674], true, true, false]);
  assert.deepEqual(seen.back, [1, 42, 31337]);
  assert.ok(seen.shares);
  assert.deepEqual(seen.moved, ["Tensor f16[2] on gpu:0", "Tensor i32[3] on gpu:0"]);
  assert.deepEqual(seen.draws[0], seen.draws[1]);
  assert.deepEqual(
    seen.errors.map((error) => error.split(":")[0]),
    ["Transfer", "IncompatibleDevices", "Unsupported", "Index"],
  );
  assert.match(seen.errors[0], /implicit copy of i32\[3\] on cpu to gpu:0; move it/);
});

const curves = JSON.parse(readFileSync(inRepository("tests/data/mlp_training.json")));
for (const device of ["cpu", "gpu"]) {
  for (const name of ["sgd_momentum", "adamw"]) {
    test(`the MLP follows PyTorch's loss curve with ${name} on the ${device}`, async () => {
      const { losses, correct, leaked } = await page.evaluate(
        async ([device, name]) => {
          const digits = await situ.loadSafetensors("/tests/data/digits.safetensors", {
            to: device,
          });
          const weights = await situ.loadSafetensors("/tests/data/mlp_init.safetensors", {
            to: device,
          });
          const model = Object.fromEntries(
            [...weights].map(([key, value]) => [key, new situ.Param(value)]),
          );
          const [pixels, labels] = [digits.get("pixels").div(16), digits.get("labels").to("i64")];
          const layer = (x, key) => x.linear(model[`${key}.weight`], model[`${key}.bias`]);
          const logits = (start, count) =>
            layer(layer(pixels.narrow(0, start, count), "fc1").relu(), "fc2");
          const optimizer =
            name === "adamw"
              ? new situ.AdamW(0.01, { weightDecay: 0.1 })
              : new situ.Sgd(0.1, { momentum: 0.9 });
          const before = situ.memory().handles;
          const step = (start) => {
            const loss = logits(start, 50).crossEntropy(labels.narrow(0, start, 50));
            optimizer.step(model, loss.backward());
            return loss.item();
          };
          const losses = [];
          for (let i = 0; i < 100; i++) losses.push(await situ.tidy(() => step((50 * i) % 1500)));
          const leaked = situ.memory().handles > before;
          return {
            losses,
            leaked,
            correct: await logits(1500, 297).argmax(1).eq(labels.slice(0, 1500)).sum().item(),
          };
        },
        [device, name],
      );
      assertClose(losses, curves[name].losses, 1e-4);
      assert.deepEqual([correct, leaked], [curves[name].test_correct, false]);
    });
  }
}

test("a user's kernel with workgroup memory gives right values and gradients", async () => {
  const [rows, cols] = [3, 150];
  const matrix = (f) =>
    Array.from({ length: rows }, (_, r) =>
      Array.from({ length: cols }, (_, c) => Math.fround(f(r * cols + c))),
    );
  const [x, weights] = [matrix((i) => Math.sin(i) + 0.25), matrix((i) => Math.cos(3 * i))];
  const wgsl = readFileSync(inRepository("tests/kernels/row_norm.wgsl"), "utf8");
  const seen = await page.evaluate(
    async ([wgsl, values, weights]) => {
      const kernel = new situ.Kernel("row_norm", wgsl, {
        inputs: { x: "f32" },
        outputs: { y: "f32", norms: "f32" },
        params: { cols: "u32" },
      });
      const x = situ.tensor(values, "gpu grad");
      const [rows, cols] = x.shape;
      const run = (gradient, input = x) =>
        kernel.run([input], {
          outputs: [x.shape, [rows, 1]],
          params: { cols },
          workgroups: rows,
          gradient,
        });
      const [y, norms] = run((_, [y, norms], [gy, gn]) => [
        gy
          .sub(y.mul(gy.mul(y).sum(-1, true)))
          .div(norms)
          .add(gn.mul(y)),
      ]);
      const loss = y.mul(situ.tensor(weights)).sum().add(norms.sum());
      const before = situ.memory().handles;
      const gradients = loss.backward();
      return {
        made: situ.memory().handles - before,
        y: await y.toArray(),
        gradient: await gradients.get(x).toArray(),
        thrown: await failure(() =>
          run(() => JSON.parse("{"))[0]
            .sum()
            .backward(),
        ),
        wrong: await failure(() =>
          run(() => 7)[0]
            .sum()
            .backward(),
        ),
        onCpu: await failure(() => run(undefined, x.to("cpu"))),
      };
    },
    [wgsl, x, weights],
  );

  const loss = (row, w) =>
    row.reduce((sum, value, c) => sum + value * w[c], 0) / Math.hypot(...row) + Math.hypot(...row);
  x.forEach((row, r) => {
    assertClose(
      seen.y[r],
      row.map((value) => value / Math.hypot(...row)),
      1e-6,
    );
    const nudged = (c, by) => loss(row.with(c, row[c] + by), weights[r]);
    assertClose(
      seen.gradient[r],
      row.map((_, c) => (nudged(c, 1e-5) - nudged(c, -1e-5)) / 2e-5),
      1e-5,
    );
  });
  assert.equal(seen.made, 1);
  assert.match(seen.thrown, /JSON/);
  assert.match(seen.wrong, /^Argument: .* must be an array, not 7/);
  assert.match(seen.onCpu, /^Unsupported/);
});

test("a mistake in a kernel gives its line and column, and spoils nothing else", async () => {
  const page = await withSitu();
  const [error, earlier] = await page.evaluate(async () => {
    const wgsl =
      "// größer 😀\r\n@compute @workgroup_size(1)\r\nfn main() { /* é */ y[0] = oops; }";
    const kernel = new situ.Kernel("broken", wgsl, { inputs: { x: "f32" }, outputs: { y: "f32" } });
    const earlier = situ.ones([2], "gpu").add(1).contiguous();
    const [y] = kernel.run([earlier], { outputs: [[1]], workgroups: 1 });
    return [await failure(() => y.data()), await earlier.toArray()];
  });
  assert.match(error, /^Shader: kernel `broken`, line 3, column 28: .*oops/);
  assert.deepEqual(earlier, [2, 2]);
});

test("it runs on the GPU in a worker", async () => {
  const script = `import * as situ from "/web/dist/situ.js";
    await situ.init();
    postMessage(await situ.arange(5, "gpu f32").pow(2).sum().item());`;
  server.routes["/worker.js"] = (_, response) =>
    response.writeHead(200, { "content-type": "text/javascript" }).end(script);
  const sum = await page.evaluate(
    () =>
      new Promise((resolve, reject) => {
        const worker = new Worker("/worker.js", { type: "module" });
        worker.addEventListener("message", ({ data }) => resolve(data));
        worker.addEventListener("error", ({ message }) => reject(new Error(message)));
      }),
  );
  assert.equal(sum, 30);
});

test("Rust programs train, get `WouldBlock` for a blocking read, and profile", async () => {
  const example = await visit("/web/build/example/");
  const log = await textOnce(example, /done|Error/);
  assert.match(log, /^training on gpu:0\n.*step 150: loss 0\.00\d+\ndone$/s);

  const [refusal, profile] = await page.evaluate(async () => {
    const probes = await import("/web/build/situ_web_conformance.js");
    await probes.default({ module_or_path: "/web/build/conformance/conformance.wasm" });
    return [await probes.blocking_read(), await probes.profile()];
  });
  assert.match(refusal, /await `to_vec_async` \[WouldBlock\]/);
  assert.match(profile, /matmul/);
});
