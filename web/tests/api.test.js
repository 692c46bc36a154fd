// Arrays, errors and memory, in Node on the CPU.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import * as situ from "situ";
import { inRepository } from "./support/session.js";

const { tensor, tidy } = situ;
const handles = () => situ.memory().handles;
const fails = (work, kind, message) => assert.throws(work, { name: "SituError", kind, message });

test("a call before `init` says so, and a failed `init` can be tried again", async () => {
  fails(() => situ.zeros([2]), "Uninitialized", /await init\(\)/);
  const half = readFileSync(inRepository("web/dist/situ.wasm")).subarray(0, 100_000);
  await assert.rejects(situ.init({ wasm: half }), { kind: "Io", message: /whole file/ });
  const [first, second] = await Promise.all([situ.init(), situ.init()]);
  assert.equal(first, second);
  assert.deepEqual(situ.devices(), [situ.device(" CPU ")]);
  assert.match(situ.whyNoGpu(), /not a browser/);
});

test("arrays keep their values, shape and type", async () => {
  const cases = [
    [2.5, undefined, "f32", []],
    [
      [
        [1, 2, 3],
        [4, 5, 6],
      ],
      undefined,
      "f32",
      [2, 3],
    ],
    [[true, false], undefined, "bool", [2]],
    [[[], []], undefined, "f32", [2, 0]],
    [[2 ** 31 - 1, -7], "i32", "i32", [2]],
    [[2 ** 53 - 1], { dtype: "i64" }, "i64", [1]],
    [[0.1], "cpu f64", "f64", [1]],
    [[0.5, -2], "f16", "f16", [2]],
    [[0.5, -2], "bf16", "bf16", [2]],
  ];
  for (const [data, options, dtype, shape] of cases) {
    const x = tensor(data, options);
    assert.deepEqual([await x.toArray(), x.dtype, x.shape], [data, dtype, shape]);
  }
  for (const Type of [Uint8Array, Int8Array, Int32Array, Uint32Array, Float32Array, Float64Array]) {
    const part = Type.of(9, 1, 2, 3, 4).subarray(1);
    const x = tensor(part, [2, -1]);
    assert.deepEqual([await x.data(), x.shape], [Type.from(part), [2, 2]]);
  }
  assert.deepEqual(await tensor([2n ** 62n]).data(), BigInt64Array.of(2n ** 62n));
  assert.equal(tensor([Int32Array.of(1), Int32Array.of(2)]).dtype, "i32");
  assert.equal(String(situ.full([2, 3], 1)), "Tensor f32[2, 3] on cpu");
  assert.equal(await situ.arange(12).reshape([3, 4]).at(-1).at(1).item(), 9);
});

test("bad input is an error that names it", async () => {
  const x = tensor([1, 2]);
  const endless = [];
  endless.push(endless);
  fails(() => tensor([[1, 2], [3]]), "Shape", /rows differ/);
  fails(() => tensor(endless), "Shape", /tensor:/);
  fails(() => tensor(["1"]), "Argument", /an element is "1"/);
  fails(() => tensor([300], "u8"), "Argument", /300 does not fit in u8/);
  fails(() => tensor([1], "gpu"), "NoSuchDevice", /available: cpu/);
  fails(() => x.add([1, 2]), "Argument", /add: `other` must be a tensor or a number, not an array/);
  fails(() => x.matmul(x.nonzero()), "Argument", /a promise, which needs `await`/);
  fails(() => x.sum(0.5), "Argument", /`axes` must be an integer/);
  fails(() => x.sum(3), "Axis", /sum/);
  fails(() => x.at(2), "Index", /outside/);
  fails(
    () => x.mseLoss(x, { reducton: "sum" }),
    "Argument",
    /no option `reducton`; there are: reduction/,
  );
  await assert.rejects(x.item(), { kind: "Shape" });
  await assert.rejects(tensor([2n ** 62n]).toArray(), { kind: "DType" });
  await assert.rejects(async () => situ.zeros([2 ** 29 - 64]).data(), { kind: "OutOfMemory" });
  assert.deepEqual(await x.toArray(), [1, 2]);
});

test("a disposed tensor is a clear error, and what came from it stays good", async () => {
  const x = tensor([1, 2]);
  const [y, read] = [x.add(1), x.data()];
  x[Symbol.dispose]();
  x.dispose();
  const reuser = tensor([7]);
  fails(() => x.exp(), "Disposed", /exp: `this` was disposed/);
  fails(() => y.add(x), "Disposed", /add: `other` was disposed/);
  fails(() => x.shape, "Disposed", /disposed/);
  assert.deepEqual(
    [await y.toArray(), [...(await read)], await reuser.item()],
    [[2, 3], [1, 2], 7],
  );
});

test("`tidy` spares only its result, what is kept, and parameters", async () => {
  const before = handles();
  let inner, kept, param;
  const result = tidy(() => {
    inner = tidy(() => situ.ones([2]).exp());
    kept = situ.keep(inner.neg());
    param = new situ.Param(inner);
    return { list: [inner.log()], map: new Map([["x", inner.mul(0)]]) };
  });
  assert.equal(inner.disposed, true);
  assert.equal(handles(), before + 4);
  assert.deepEqual(await result.map.get("x").toArray(), [0, 0]);
  situ.dispose([result, kept, param]);
  assert.equal(handles(), before);
  assert.throws(() => tidy(() => situ.ones([2]).add(situ.ones([3]))), { kind: "Shape" });
  assert.equal(await tidy(() => situ.ones([5]).sum().item()), 5);
  assert.equal(handles(), before);
});

test("`tidy` walks a result that shares its parts once", () => {
  const result = tidy(() => {
    let shared = { x: situ.ones([1]) };
    for (let depth = 0; depth < 64; depth++) shared = { x: shared.x, left: shared, right: shared };
    return shared;
  });
  assert.deepEqual([result.x.disposed, result.x.constructor.name], [false, "Tensor"]);
});

test("the garbage collector frees what was forgotten", async () => {
  setFlagsFromString("--expose-gc");
  const collect = runInNewContext("gc");
  const before = handles();
  for (let i = 0; i < 100; i++) situ.ones([4]);
  for (let round = 0; round < 100 && handles() > before; round++) {
    collect();
    await new Promise((resume) => setTimeout(resume));
  }
  assert.ok(handles() <= before);
});

test("gradients nest, accumulate and clip, and scopes end with an exception", async () => {
  const x = tensor([3, 4], "grad");
  const first = x.pow(3).sum().backward({ createGraph: true });
  assert.deepEqual(await first.get(x).toArray(), [27, 48]);
  assert.deepEqual(await first.get(x).sum().backward().get(x).toArray(), [18, 24]);

  const gradients = x.mul(x).sum().backward();
  gradients.accumulate(gradients);
  assert.equal(await gradients.clipNorm(100).item(), 20);
  gradients.clipValue(13);
  assert.deepEqual(await gradients.get(x).toArray(), [12, 13]);

  assert.equal(situ.noGrad(() => x.exp()).requiresGrad, false);
  assert.throws(() => situ.noGrad(() => JSON.parse("{")), SyntaxError);
  assert.equal(x.exp().requiresGrad, true);
});

test("a tied parameter gets one update, and a frozen one none", async () => {
  const [tied, frozen] = [new situ.Param(tensor([1])), new situ.Param(tensor([1]))];
  const model = { layers: [{ tied }, { tied, frozen }] };
  model.self = model;
  assert.deepEqual([...situ.parameters(model).keys()], ["layers.0.tied", "layers.1.frozen"]);
  situ.moveTo([frozen], "nograd");
  const optimizer = new situ.Sgd(1);
  optimizer.learningRate = 0.25;
  optimizer.step(model, tied.add(tied).add(frozen).sum().backward());
  assert.deepEqual([await tied.item(), await frozen.item(), optimizer.steps], [0.5, 1, 1]);
});
