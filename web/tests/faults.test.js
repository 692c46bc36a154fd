// What goes wrong in a page: a lost device, no adapter, long runs, and downloads that break.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { IS_FIREFOX, textOnce } from "./support/browser.js";
import { inRepository, startSession } from "./support/session.js";

const { server, withSitu } = await startSession();

test("a destroyed device fails its own tensors, and reopens with no reload", async () => {
  const page = await withSitu();
  const rounds = await page.evaluate(async () => {
    const gpu = situ.device("gpu");
    const onCpu = situ.tensor([1, 2], "cpu");
    const rounds = [];
    for (let round = 0; round < 2; round++) {
      const old = onCpu.to(gpu).exp();
      await old.ready();
      const lost = new Promise((resolve) => gpu.onLost(resolve));
      const inFlight = failure(() => old.mul(2).data());
      gpu.webgpu.destroy();
      const errors = [await inFlight, (await lost).kind, await failure(() => old.data())];
      await Promise.all([gpu.reopen(), gpu.reopen()]);
      errors.push(await failure(() => old.add(onCpu.to(gpu)).data()));
      rounds.push([
        errors.map((error) => error.split(":")[0]),
        await onCpu.to(gpu).add(1).toArray(),
      ]);
    }
    return rounds;
  });
  const expected = [Array(4).fill("DeviceLost"), [2, 3]];
  assert.deepEqual(rounds, [expected, expected]);
  // Firefox logs each shader that it was given as the device went.
  const expectedLog = /^Parent device is lost|errors while creating shader module/;
  assert.deepEqual(
    page.complaints.filter((text) => !(IS_FIREFOX && expectedLog.test(text))),
    [],
  );
});

/** Counts the page's buffers at WebGPU's own door, where the engine cannot miscount. */
function countBuffers() {
  const live = new Set();
  const { createBuffer } = GPUDevice.prototype;
  const { destroy } = GPUBuffer.prototype;
  GPUDevice.prototype.createBuffer = function (descriptor) {
    const buffer = createBuffer.call(this, descriptor);
    live.add(buffer);
    return buffer;
  };
  GPUBuffer.prototype.destroy = function () {
    live.delete(this);
    destroy.call(this);
  };
  globalThis.bufferBytes = () => [...live].reduce((sum, buffer) => sum + buffer.size, 0);
}

test("2,000 training steps hold flat memory, and freed buffers are destroyed at once", async () => {
  const page = await withSitu();
  await page.evaluate(countBuffers);
  const { early, late, held, freed, loss } = await page.evaluate(async () => {
    const gpu = situ.device("gpu");
    const weight = situ.tidy(() => new situ.Param(situ.zeros([8], gpu)));
    const optimizer = new situ.Adam(0.01);
    const step = () => {
      const loss = weight.mseLoss(situ.tensor(new Float32Array(8).fill(3), gpu));
      optimizer.step([weight], loss.backward());
      return loss;
    };
    let loss;
    const after = async (steps) => {
      for (let i = 1; i <= steps; i++) {
        if (i % 10 === 0) loss = await situ.tidy(() => step().item());
        else situ.tidy(() => void step());
      }
      const { liveBytes, cachedBytes, allocations, pipelines } = gpu.stats();
      return {
        liveBytes,
        cachedBytes,
        allocations,
        pipelines,
        ...situ.memory(),
        buffers: bufferBytes(),
      };
    };
    const [early, late] = [await after(200), await after(2000)];

    const large = situ.tensor(new Float32Array(1 << 20), gpu);
    await large.ready();
    const held = bufferBytes();
    large.dispose();
    gpu.emptyCache();
    return { early, late, held, freed: bufferBytes(), loss };
  });
  assert.deepEqual(late, early);
  assert.ok(loss < 1e-6);
  assert.ok(held - freed >= 4 << 20);
});

test("work in flight is bounded: a step past the bound is refused whole, and a read waits", async () => {
  const page = await withSitu();
  const seen = await page.evaluate(async () => {
    const gpu = situ.device("gpu");
    const weight = new situ.Param(situ.zeros([1], gpu));
    const optimizer = new situ.Sgd(1);
    const step = () => situ.tidy(() => optimizer.step([weight], weight.neg().sum().backward()));
    const error = await failure(() => {
      for (let i = 0; i < 5000; i++) {
        step();
        gpu.submit();
      }
    });
    const { submits } = gpu.stats();
    const doubled = await weight.mul(2).item();
    const steps = optimizer.steps;
    step();
    return { error, submits, steps, doubled, next: await weight.item() };
  });
  assert.match(seen.error, /^WouldBlock: .*await/);
  assert.equal(seen.submits, 1024);
  assert.deepEqual([seen.doubled, seen.next], [2 * seen.steps, seen.steps + 1]);
});

test("a download that fails or is cut short says so", async () => {
  const digits = readFileSync(inRepository("tests/data/digits.safetensors"));
  server.routes["/short"] = (_, response) => response.end(digits.subarray(0, 5000));
  server.routes["/refused"] = (request) => request.socket.destroy();
  server.routes["/broken"] = (_, response) => {
    response.writeHead(200, { "content-length": digits.length });
    response.write(digits.subarray(0, 5000), () => response.socket.end());
  };
  const page = await withSitu();
  const load = (path) =>
    page.evaluate((path) => failure(() => situ.loadSafetensors(fetch(path), { to: "gpu" })), path);
  assert.match(
    await load("/short"),
    /^Format: .*short is truncated: it ends after 5000 of 117125 bytes/,
  );
  assert.match(await load("/broken"), /^Io: the download of .*broken broke off after/);
  assert.match(await load("/refused"), /^Io: cannot fetch the file: .*check the connection/);
  assert.match(await load("/missing"), /^Io: .*the server answered 404/);
  assert.equal(await page.evaluate(() => situ.memory().handles), 0);
});

test("with no adapter, work runs on the CPU and the reason is given", async () => {
  const { visit, withSitu } = await startSession({ gpu: false });
  const page = await withSitu();
  const seen = await page.evaluate(async () => ({
    why: situ.whyNoGpu(),
    adapter: situ.defaultDevice().info.adapter,
    sum: await situ
      .ones([64, 64])
      .matmul(situ.ones([64, 64]))
      .sum()
      .item(),
  }));
  assert.match(seen.why, /no WebGPU.*; .*turn (it )?on/);
  assert.deepEqual([seen.adapter, seen.sum], ["SIMD128, 1 thread", 64 ** 3]);

  const example = await visit("/web/build/example/");
  const log = await textOnce(example, /done|Error/);
  assert.match(log, /no WebGPU.*\ntraining on cpu\n.*step 150: loss 0\.00\d+\ndone$/s);
});
