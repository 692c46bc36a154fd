// What JavaScript lets a program get wrong in silence, and the package refuses. In Node on the CPU.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import * as situ from "situ";
import { inRepository } from "./support/session.js";

await situ.init();

const { tensor, tidy } = situ;
const refused = (work, message, kind = "Argument") =>
  assert.rejects(async () => work(), { name: "SituError", kind, message }, String(work));
const WGSL = "@compute @workgroup_size(1) fn main() {}";

test("elements of several kinds need a dtype", async () => {
  const mixtures = [
    [[true, 2.5], "bool and f32", [1, 2.5]],
    [[1n, 0.5], "i64 and f32", [1, 0.5]],
    [[[0.5], [2n]], "f32 and i64", [[0.5], [2]]],
    [[Int32Array.of(1), Float32Array.of(0.5)], "i32 and f32", [[1], [0.5]]],
    [[Uint8Array.of(1), [0.5]], "u8 and f32", [[1], [0.5]]],
    [[Float32Array.of(1), Float64Array.of(0.1)], "f32 and f64", [[1], [0.1]]],
  ];
  for (const [data, kinds, values] of mixtures) {
    await refused(() => tensor(data), new RegExp(`mix ${kinds}; name a dtype`));
    assert.deepEqual(await tensor(data, "f64").toArray(), values);
    assert.deepEqual(await tensor(data, situ.ones(1, "f64")).toArray(), values);
  }
  assert.equal(tensor([Float32Array.of(1), [2]]).dtype, "f32");
  await refused(() => tensor([tensor(1)]), /an element is a Tensor; .*`stack`/);
});

test("an extra argument is an error that names the way out", async () => {
  const x = situ.ones([2, 2]);
  await refused(() => x.reshape(-1, 2), /^reshape: takes 1 argument, not 2; .*one array/);
  await refused(() => x.to("cpu", "f64"), /^to: takes 1 argument, not 2; .*one string/);
  await refused(() => tensor([1], "cpu", "f64"), /^tensor: takes 2 arguments, not 3/);
  await refused(() => situ.dispose(x, x), /one array/);
  await refused(() => situ.randn(2, 3), /sizes go in one array/);
  await refused(() => situ.arange(0, 5, 1, 2), /`options` must be/);
  assert.deepEqual(x.reshape(4, undefined).shape, [4]);
});

test("each op takes as many arguments as its type has", async () => {
  const x = situ.ones([2, 2]);
  const types = readFileSync(inRepository("web/js/ops.ts"), "utf8").split("interface Ops")[1];
  const signatures = [...types.matchAll(/^ {2}(\w+)\((.*)\): /gm)];
  assert.ok(signatures.length > 100);
  for (const [, name, parameters] of signatures) {
    const most = parameters ? parameters.split(", ").length : 0;
    await refused(
      () => x[name](...Array(most + 1).fill(0)),
      new RegExp(`^${name}: takes ${most} `),
    );
  }
});

test("no function, constructor or method drops an argument", async () => {
  const many = Array(6).fill(0);
  const objects = {
    Tensor: tensor(1),
    Param: new situ.Param(tensor(1)),
    Gradients: tensor(1, "grad").exp().backward(),
    Optimizer: new situ.Sgd(1),
    Kernel: new situ.Kernel("empty", WGSL, { outputs: { y: "f32" } }),
    Device: situ.device("cpu"),
  };
  const calledByJavaScript = ["constructor", "toString", "toJSON", "valueOf"];
  for (const [name, exported] of Object.entries(situ)) {
    if (name === "SituError") continue;
    const isClass = /^[A-Z]/.test(name);
    await refused(() => (isClass ? new exported(...many) : exported(...many)), /not 6;|only Situ/);
    if (!isClass) continue;
    const members = Object.getOwnPropertyDescriptors(exported.prototype);
    for (const [method, { value }] of Object.entries(members)) {
      if (!value || calledByJavaScript.includes(method)) continue;
      await refused(
        () => objects[name][method](...many),
        new RegExp(`^${method}: takes .* not 6;`),
      );
    }
  }
});

test("a function of one item still serves `forEach` and `map`", () => {
  for (const collect of [(x) => [x], (x) => new Set([x]), (x) => new Map([["x", x]])]) {
    const x = tensor(1);
    collect(x).forEach(situ.dispose);
    assert.ok(x.disposed);
  }
  assert.deepEqual(["cpu"].map(situ.device), situ.devices());
});

test("no constructor gives a second name to something that is held", async () => {
  for (const type of [situ.Tensor, situ.Gradients, situ.Optimizer, situ.Device]) {
    for (const argument of [[1, 2], 0, "cpu", undefined, tensor(1), { handle: 0 }])
      await refused(() => new type(argument), new RegExp(`^new ${type.name}: only Situ .*; use`));
  }
});

test("an unknown or wrong option is refused", async () => {
  const file = await situ.saveSafetensors({ x: tensor(1) });
  const load = (options) => () => situ.loadSafetensors(file, options);
  await refused(load({ device: "gpu" }), /no option `device`; there are: to filter/);
  await refused(load("gpu"), /`options` must be an object, not "gpu"/);
  await refused(load({ filter: async () => false }), /`filter` cannot be async/);
  await refused(load({ filter: /x/ }), /`filter` must be a function, not a RegExp/);
  await refused(load({ onProgress: true }), /`onProgress` must be a function/);
  await refused(load({ signal: new AbortController() }), /not an AbortController/);
  await refused(() => situ.init({ url: "situ.wasm" }), /no option `url`; there are: wasm/);
  await refused(() => situ.init(new URL("file:///situ.wasm")), /must be an object/);
  await refused(
    () => new situ.Kernel("k", WGSL, { input: { x: "f32" }, outputs: { y: "f32" } }),
    /no option `input`/,
  );
});

test("a step refuses a leaf that it would leave untrained, and changes nothing", async () => {
  const model = { w: new situ.Param(tensor(1)), head: { b: tensor(1, "grad") }, old: tensor(1) };
  model.old.dispose();
  const optimizer = new situ.Sgd(1);
  const gradients = model.w.add(model.head.b).backward();
  await refused(() => optimizer.step(model, gradients), /"head.b" has a gradient.*`new Param`/);
  assert.deepEqual([await model.w.item(), optimizer.steps], [1, 0]);
  optimizer.step(model, model.w.add(model.head.b.detach()).backward());
  assert.equal(await model.w.item(), 0);
});

test("a scope refuses a function that would outlast it, before any of it runs", async () => {
  const scopes = [
    tidy,
    situ.noGrad,
    (work) => situ.withDefaultDevice("cpu", work),
    (work) => situ.withTransferGuard("deny", work),
  ];
  let runs = 0;
  const later = [
    async () => runs++,
    function* () {
      yield runs++;
    },
    async function* () {
      yield runs++;
    },
  ];
  for (const scope of scopes) {
    for (const work of later) await refused(() => scope(work), /cannot be async.*`await` outside/);
    await refused(() => scope(tensor(1)), /`work` must be a function, not a Tensor/);
    assert.equal(await scope(() => tensor(2).item()), 2);
  }
  assert.equal(runs, 0);
});

test("a tensor turns into text, and never into a number", async () => {
  const loss = tensor(2);
  const uses = [() => loss > 0, () => loss + 1, () => -loss, () => Math.abs(loss), () => loss == 2];
  for (const use of uses) await refused(use, /operators .*`await x.item\(\)`/);
  assert.equal(`${loss}`, "Tensor f32[] on cpu");
  assert.equal(
    JSON.stringify({ loss, optimizer: new situ.Sgd(1) }),
    '{"loss":"Tensor f32[] on cpu","optimizer":{}}',
  );
  assert.throws(() => structuredClone(loss), { name: "DataCloneError" });
});

function deepFreeze(value) {
  for (const key of Reflect.ownKeys(value))
    if (Object(value[key]) === value[key]) deepFreeze(value[key]);
  return Object.freeze(value);
}

/** Wraps as reactive frameworks do: getters run on the proxy, and the objects within get one too. */
const deepProxy = (value) =>
  typeof value === "object" && value !== null
    ? new Proxy(value, { get: (...args) => deepProxy(Reflect.get(...args)) })
    : value;

for (const wrap of [deepFreeze, deepProxy]) {
  test(`objects work and are freed once, through ${wrap.name}`, async () => {
    const before = situ.memory().handles;
    const x = tidy(() => wrap(tensor([1, 2])));
    const param = new situ.Param(x);
    const [model, optimizer] = [{ w: wrap(param), tied: param }, wrap(new situ.Sgd(1))];
    assert.equal(situ.parameters(model).size, 1);
    tidy(() => optimizer.step(model, wrap(wrap(x.mul(model.w)).sum().backward())));
    assert.deepEqual([...x.shape, ...(await model.w.toArray())], [2, 0, 0]);
    assert.deepEqual([...(await x.data())], [1, 2]);

    x.dispose();
    const reuser = tensor(7);
    x.dispose();
    assert.deepEqual([x.disposed, await reuser.item()], [true, 7]);
    situ.dispose([model, optimizer, reuser]);
    assert.ok(situ.memory().handles <= before);

    const cpu = wrap(situ.device("cpu"));
    cpu.onLost(() => {})();
    await cpu.reopen();
    assert.equal(situ.ones(1, cpu).device, situ.device("cpu"));
  });
}

test("`arange` takes bigints, and an option that is undefined", async () => {
  const start = 2n ** 60n;
  assert.deepEqual(await situ.arange(3n).toArray(), [0, 1, 2]);
  assert.deepEqual(await situ.arange(1, 3, undefined, "f32").toArray(), [1, 2]);
  assert.deepEqual(await situ.arange(1, 3, undefined, undefined).toArray(), [1, 2]);
  assert.deepEqual([...(await situ.arange(start, start + 3n, 2n).data())], [start, start + 2n]);
  await refused(() => situ.arange("3"), /`end` must be a number/);
});

test("what is no model is refused, and so is a file of no tensors", async () => {
  const optimizer = new situ.Sgd(1);
  const uses = [
    situ.saveSafetensors,
    situ.parameters,
    (model) => situ.moveTo(model, "cpu"),
    (model) => optimizer.step(model),
  ];
  for (const use of uses) {
    await refused(() => use(undefined), /`model` must be an object/);
    await refused(() => use(Promise.resolve({})), /needs `await`/);
  }
  for (const model of [{}, { w: Float32Array.of(1) }, optimizer])
    await refused(() => situ.saveSafetensors(model), /holds no tensor/);
  await refused(() => situ.saveSafetensors(tensor(1)), /needs a name/);
});

test("an error uses the names that the program wrote", async () => {
  const [x, gone] = [tensor([1, 2]), tensor(1)];
  gone.dispose();
  const gradients = tensor(1, "grad").exp().backward();
  const cases = [
    [() => new situ.Param([1]), /^Param: `value`/],
    [() => new situ.Param(x).set(1), /^set: `value`/],
    [() => new situ.AdamW({}), /^AdamW: `rate`/],
    [() => (new situ.Sgd(1).learningRate = "1"), /^learningRate: /],
    [() => new situ.Kernel(1), /^Kernel: `name`/],
    [() => new situ.Kernel("k", WGSL, {}), /declare one with `outputs`/],
    [() => new situ.Kernel("k", WGSL, { inputs: { no_grad: 1 } }), /`no_grad` must/],
    [() => gradients.get(1), /^get: `leaf`/],
    [() => gradients.clipNorm(-1), /^clipNorm: /],
    [() => situ.device("cpu").setSeed(-1), /^setSeed: /],
    [() => tensor([1], { dtyp: "f32" }), /^tensor: there is no option/],
    [() => tensor([1], [2]), /^tensor: /, "Shape"],
    [() => x.sum().backward(), /outside `noGrad`/],
    [() => x.var(0, 1), /^var: `keepDim`/],
    [() => x.split([5]), /^split: /, "Shape"],
    [() => x.gt(0).neg(), /use `logicalNot`/, "DType"],
    [() => x.mseLoss(x, { posWeight: x }), /^mseLoss takes no `posWeight`/],
    [() => x.mseLoss(x, { pos_weight: x }), /no option `pos_weight`/],
    [() => gone.device, /^device: /, "Disposed"],
    [() => gone.item(), /^item: /, "Disposed"],
    [() => gone.data(), /^data: /, "Disposed"],
  ];
  for (const [work, message, kind] of cases) await refused(work, message, kind);
});

test("a tensor has fewer than 2^28 elements, whatever its dtype", async () => {
  const bit = tensor([true]);
  assert.equal(bit.expand([2 ** 28 - 1]).size, 2 ** 28 - 1);
  await refused(() => bit.expand([2 ** 28]), /./, "OutOfMemory");
});
