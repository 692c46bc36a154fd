// Pictures, canvases, and the page's own buffers and device.

import assert from "node:assert/strict";
import { test } from "node:test";
import { WITH_CANVASES } from "./support/browser.js";
import { startSession } from "./support/session.js";

const { visit, withSitu } = await startSession({ args: WITH_CANVASES });
const page = await withSitu();
test.afterEach(() => assert.deepEqual(page.complaints, []));

await page.evaluate(() => {
  globalThis.canvas = (width, height) =>
    Object.assign(document.createElement("canvas"), { width, height });
  /** An opaque picture in which no two neighbours are alike. */
  globalThis.picture = (width, height) => {
    const data = new Uint8ClampedArray(4 * width * height).map((_, at) =>
      at % 4 === 3 ? 255 : (at * 37) % 251,
    );
    const made = canvas(width, height);
    made.getContext("2d").putImageData(new ImageData(data, width), 0, 0);
    return [made, data];
  };
  globalThis.shown = (source) => {
    const context = canvas(source.width, source.height).getContext("2d");
    context.drawImage(source, 0, 0);
    return context.getImageData(0, 0, source.width, source.height).data;
  };
  globalThis.differs = (a, b) => a.length !== b.length || a.some((value, at) => value !== b[at]);
});

// It comes first, so that the collector has no earlier test's tensors to free meanwhile.
test("a 1080p frame is filtered with no byte to or from the host, and memory is flat", async (t) => {
  // A software adapter takes minutes over a thousand large frames.
  const isLong = process.env.SITU_TEST_CORPUS === "all";
  const seen = await page.evaluate(async (isLong) => {
    const [gpu, target] = [situ.device("gpu"), canvas(1, 1)];
    const play = async (source, frames) => {
      for (let frame = 0; frame < frames; frame++) {
        await situ.tidy(() =>
          situ.toCanvas(situ.fromImage(source, gpu).narrow(2, 0, 3).mul(-1).add(255), target),
        );
      }
      const { bytesIn, bytesOut, liveBytes, cachedBytes, allocations } = gpu.stats();
      return { bytesIn, bytesOut, liveBytes, cachedBytes, allocations, ...situ.memory() };
    };
    const [[large, data], { bytesIn, bytesOut }] = [picture(1920, 1080), gpu.stats()];
    const first = await play(large, 2);
    const wanted = data.map((value, at) => (at % 4 === 3 ? 255 : 255 - value));
    const [isWrong, [source]] = [
      differs(shown(target), wanted),
      isLong ? [large] : picture(70, 20),
    ];
    const moved = [first.bytesIn - bytesIn, first.bytesOut - bytesOut];
    return {
      isWrong,
      moved,
      early: await play(source, 5),
      late: await play(source, isLong ? 1000 : 100),
    };
  }, isLong);
  t.diagnostic(JSON.stringify(seen.late));
  assert.deepEqual([seen.isWrong, seen.moved, seen.late], [false, [0, 0], seen.early]);
});

for (const device of ["gpu", "cpu"]) {
  test(`every kind of picture becomes its pixels on the ${device}, as it was at the call`, async () => {
    const wrong = await page.evaluate(async (device) => {
      const [source, data] = picture(67, 5);
      const image = Object.assign(new Image(), { src: source.toDataURL() });
      await image.decode();
      const offscreen = new OffscreenCanvas(67, 5);
      offscreen.getContext("2d").drawImage(source, 0, 0);
      const frame = new VideoFrame(source, { timestamp: 0 });
      const all = [
        source,
        image,
        offscreen,
        frame,
        await createImageBitmap(source),
        new ImageData(data, 67),
      ];
      // A new shader holds the queue back meanwhile.
      situ.rand([9], device).cosh().erf().isReady();
      situ.device(device).submit();
      const tensors = all.map((each) => situ.fromImage(each, device));
      source.getContext("2d").clearRect(0, 0, 67, 5);
      frame.close();
      const wrong = [];
      for (const [at, x] of tensors.entries()) {
        if (
          String(x) !== `Tensor u8[5, 67, 4] on ${situ.device(device)}` ||
          differs(await x.data(), data)
        )
          wrong.push(`${all[at]}: ${x}`);
      }
      return wrong;
    }, device);
    assert.deepEqual(wrong, []);
  });

  test(`a dense image is scaled and a wide gamut becomes sRGB on the ${device}`, async () => {
    const seen = await page.evaluate(async (device) => {
      const source = canvas(4, 2);
      Object.assign(source.getContext("2d"), { fillStyle: "blue" }).fillRect(2, 0, 2, 2);
      const dense = Object.assign(new Image(), { srcset: `${source.toDataURL()} 2x` });
      await dense.decode();
      const [, , blue] = (await situ.fromImage(dense, device).toArray())[0][1];
      if (!("colorSpace" in ImageData.prototype)) return [blue, 255];
      const wide = new ImageData(Uint8ClampedArray.of(234, 51, 35, 255), 1, 1, {
        colorSpace: "display-p3",
      });
      return [blue, (await situ.fromImage(wide, device).data())[0]];
    }, device);
    assert.deepEqual(seen, [255, 255]);
  });

  test(`grey, colour and clear images on the ${device} show on each kind of canvas`, async () => {
    const seen = await page.evaluate(async (device) => {
      const seen = [];
      for (const kind of [undefined, "2d", "webgpu"]) {
        const target = canvas(1, 1);
        if (kind) target.getContext(kind);
        for (const image of [
          situ.tensor([[-1, 0.2, 9]], device),
          situ.tensor([[[1, 2, 3]], [[4, 5, 300]]], `${device} i32`),
          situ
            .tensor(Uint8Array.of(9, 255, 0, 0, 51), device)
            .slice(0, 1)
            .reshape([1, 1, 4]),
        ]) {
          if (kind === "webgpu") target.getContext(kind).unconfigure();
          await situ.toCanvas(image, target);
          seen.push(`${target.width}×${target.height}: ${shown(target)}`);
        }
      }
      return seen;
    }, device);
    const wanted = [
      "3×1: 0,0,0,255,51,51,51,255,255,255,255,255",
      "1×2: 1,2,3,255,4,5,255,255",
      "1×1: 255,0,0,51",
    ];
    assert.deepEqual(seen, [...wanted, ...wanted, ...wanted]);
  });
}

test("a page's own device shares its buffers, keeps its handler, and can be replaced", async () => {
  const own = await visit();
  const seen = await own.evaluate(async () => {
    const situ = await import("/web/dist/situ.js");
    const open = async () => (await navigator.gpu.requestAdapter()).requestDevice();
    const [device, other] = [await open(), await open()];
    const uncaptured = [];
    device.addEventListener("uncapturederror", ({ error }) => uncaptured.push(error.message));
    const gpu = await situ.init({ device });
    const { COPY_SRC, COPY_DST, MAP_READ } = GPUBufferUsage;
    const make = (usage, owner = device) => owner.createBuffer({ size: 16, usage });
    const [source, target] = [make(COPY_SRC | COPY_DST), make(COPY_DST | MAP_READ)];
    device.queue.writeBuffer(source, 0, Float32Array.of(1, 2, 3, 4));
    const x = situ.fromGpuBuffer(source, "f32", [3], { offset: 4 });
    device.queue.writeBuffer(source, 0, new Float32Array(4));
    await situ.toGpuBuffer(x.mul(10).slice(0, 1), target, { offset: 8 });
    const copy = situ.fromGpuBuffer(await situ.toGpuBuffer(x), "f32", [1, 3]);
    const { bytesIn, bytesOut } = gpu.stats();
    await target.mapAsync(GPUMapMode.READ);
    const failure = (work) =>
      Promise.try(work).then(String, ({ kind, message }) => `${kind}: ${message}`);
    const errors = [
      await failure(() => situ.fromGpuBuffer(target, "f32", [4])),
      await failure(() => situ.fromGpuBuffer(source, "f32", [5])),
      await failure(() => situ.toGpuBuffer(x, target)),
      await failure(() => situ.fromGpuBuffer(make(COPY_SRC, other), "f32", [4]).data()),
      await failure(() => situ.toGpuBuffer(x, make(COPY_DST, other))),
      await failure(() => situ.init({ device: other })),
    ];
    const values = [[...new Float32Array(target.getMappedRange())], await copy.toArray()];
    await new Promise((resolve) => (gpu.onLost(resolve), device.destroy()));
    errors.push(await failure(() => gpu.reopen()));
    await gpu.reopen(other);
    const facts = [
      gpu.name,
      gpu.webgpu === other,
      await situ.ones([3]).sum().item(),
      bytesIn + bytesOut,
    ];
    return { values, errors, facts, uncaptured };
  });
  assert.deepEqual(seen.values, [[0, 0, 30, 40], [[2, 3, 4]]]);
  assert.deepEqual([seen.facts, seen.uncaptured], [["gpu:0", true, 3, 0], []]);
  const causes = [
    /lacks the usage COPY_SRC/,
    /16 bytes, but needs 20/,
    /is mapped/,
    /^Argument: fromGpuBuffer: the buffer must be of/,
    /^Argument: toGpuBuffer: the buffer must be of/,
    /first call of `init`/,
    /must be a GPUDevice/,
  ];
  causes.forEach((cause, at) => assert.match(seen.errors[at], cause));
});

test("the picture of the last call stays on a canvas, whichever devices drew", async () => {
  const seen = await page.evaluate(async () => {
    const seen = [];
    for (const devices of [
      ["gpu", "cpu"],
      ["cpu", "gpu"],
      ["gpu", "cpu", "gpu"],
    ]) {
      const target = canvas(1, 1);
      target.getContext("2d");
      const grey = (device, at) => situ.full([1, 1], at + 1, `${device} u8`);
      await Promise.all(devices.map((device, at) => situ.toCanvas(grey(device, at), target)));
      seen.push(shown(target)[0]);
    }
    return seen;
  });
  assert.deepEqual(seen, [2, 2, 3]);
});

test("a view is padded with zeros in a buffer", async () => {
  const seen = await page.evaluate(async () => {
    const bytes = situ.tensor([1, 2, 3, 4, 5, 6, 7, 8], "gpu u8");
    const views = [bytes.narrow(0, 0, 5), bytes.narrow(0, 1, 5), bytes.gt(0).narrow(0, 0, 7)];
    const copy = async (x) => situ.fromGpuBuffer(await situ.toGpuBuffer(x), "u8", [8]).toArray();
    return (await Promise.all(views.map(copy))).map((all) => all.join(""));
  });
  assert.deepEqual(seen, ["12345000", "23456000", "11111110"]);
});

test("a wrong picture or canvas is refused by name", async () => {
  const errors = await page.evaluate(async () => {
    const taken = canvas(1, 1);
    taken.getContext("bitmaprenderer");
    const reused = Object.assign(new Image(), { src: picture(3, 2)[0].toDataURL() });
    await reused.decode();
    reused.src = URL.createObjectURL(await new Promise((give) => picture(5, 2)[0].toBlob(give)));
    return [
      await failure(() => situ.fromImage(reused)),
      await failure(() => situ.fromImage("cat.png")),
      await failure(() => situ.fromImage(new Image(), "gpu")),
      await failure(() => situ.toCanvas(situ.ones([3, 8, 8]), canvas(1, 1))),
      await failure(() => situ.toCanvas(situ.ones([2, 2], "gpu"), taken)),
      await failure(() => situ.toCanvas(situ.ones([1, 70_000], "gpu"), canvas(1, 1))),
    ];
  });
  const causes = [
    /not loaded/,
    /must be an image/,
    /not loaded/,
    /last axis of 1, 3 or 4/,
    /in use/,
    /past this GPU's/,
  ];
  causes.forEach((cause, at) => assert.match(errors[at], cause));
});

test("an upload skips wasm's memory, and shaders compile side by side", async () => {
  const seen = await (
    await withSitu()
  ).evaluate(async () => {
    const { webgpu } = situ.device("gpu");
    const compile = webgpu.createComputePipelineAsync.bind(webgpu);
    let [compiling, most] = [0, 0];
    webgpu.createComputePipeline = undefined;
    webgpu.createComputePipelineAsync = (descriptor) => {
      most = Math.max(most, ++compiling);
      return compile(descriptor).finally(() => compiling--);
    };
    const values = new Float32Array(16 << 20).fill(1);
    const results = [situ.ones([8, 8], "gpu").softmax().cumsum(0).sum().item()];
    // The queue is held back by now, and must not see this change.
    const x = situ.tensor(values, "gpu");
    values.fill(2);
    results.push(x.data().then((back) => back.length * back.at(-1)));
    return { results: await Promise.all(results), most, ...situ.memory() };
  });
  assert.deepEqual(seen.results, [36, 16 << 20]);
  assert.ok(seen.most >= 3 && seen.wasmBytes < 8 << 20);
});
