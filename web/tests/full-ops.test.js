// What the corpus does not reach of the ops of `situ/full`: their lists, defaults and errors.

import assert from "node:assert/strict";
import { readdirSync } from "node:fs";
import { test } from "node:test";
import * as situ from "situ/full";
import { assertClose, assertFails, assertNoLeak, read } from "./support/full.js";

const { fft, linalg, QuantizedWeight, tensor } = situ;
const text = (path) => String(read(`web/${path}`));
const found = (source, pattern) => [...source.matchAll(pattern)].map((match) => match[1]);

/** The names in each `calls!` table of a file of Rust. */
const tablesOf = (path) =>
  found(text(path), /calls! \{\n([^]*?)\n\};/g).map((table) => [
    ...found(found(table, /^ {4}\[(\w+:[^]*?)\];/gm).join(), /(\w+) = /g),
    ...found(table, /^ {4}(\w+)\(/gm),
  ]);

test("the types declare exactly the methods and functions of Rust's tables", () => {
  const [methods, functions] = tablesOf("src/full/ops.rs");
  const declared = ["ops", "layer-ops"].flatMap((file) =>
    found(text(`js/full/${file}.ts`).split(/export interface \w+Ops /)[1], /^ {2}(\w+)[<(]/gm),
  );
  assert.deepEqual(declared.sort(), methods.sort());
  assert.ok(methods.every((name) => name in situ.Tensor.prototype));
  assert.deepEqual(
    found(text("js/full/create.ts"), /export const (\w+)/g).sort(),
    functions.sort(),
  );
  assert.deepEqual(Object.keys(fft).sort(), tablesOf("src/full/fft.rs")[0].sort());
  assert.deepEqual(Object.keys(linalg).sort(), tablesOf("src/full/linalg.rs")[0].sort());
});

test("no two calls of the engine share a name", () => {
  const files = readdirSync(new URL("../src", import.meta.url), { recursive: true });
  const names = files
    .filter((file) => file.endsWith(".rs"))
    .flatMap((file) => tablesOf(`src/${file}`).flat());
  assert.deepEqual(
    names.filter((name, place) => names.indexOf(name) !== place),
    [],
  );
});

test("arguments that are left out have PyTorch's defaults", async () => {
  const x = tensor([
    [3, -4],
    [0, 2],
  ]);
  const cases = [
    [
      x.elu(),
      [
        [3, Math.expm1(-4)],
        [0, 2],
      ],
    ],
    [
      x.hardtanh(),
      [
        [1, -1],
        [0, 1],
      ],
    ],
    [
      x.softshrink(),
      [
        [2.5, -3.5],
        [0, 1.5],
      ],
    ],
    [
      x.normalize(),
      [
        [0.6, -0.8],
        [0, 1],
      ],
    ],
    [
      x.rot90(),
      [
        [-4, 2],
        [3, 0],
      ],
    ],
    [x.diff(), [[-7], [2]]],
    [x.diagonal(), [3, 2]],
    [x.trapezoid(), [-0.5, 1]],
    [x.quantile(0.5), 1],
    [
      x.clip(tensor([1, -1]), 2),
      [
        [2, -1],
        [1, 2],
      ],
    ],
    [x.huberLoss(situ.zerosLike(x)), 1.875],
    [x.index([{}, -1]), [-4, 2]],
    [
      x.scatterReduce(0, tensor([[0n, 0n]]), situ.onesLike(x), "max"),
      [
        [3, 1],
        [0, 2],
      ],
    ],
    [situ.logspace(0, 2, 3), [1, 10, 100]],
    [fft.hannWindow(4), [0, 0.5, 1, 0.5]],
    [fft.fftfreq(4), [0, 0.25, -0.5, -0.25]],
    [linalg.matrixNorm(x), Math.sqrt(29)],
    [linalg.vectorNorm(x, 1), 9],
    [tensor([[100, 100]], "u8").intMatmul(tensor([[100], [-1]], "i8")), [[9900]]],
  ];
  for (const [place, [got, want]] of cases.entries())
    await assertClose(got, tensor(want), 1e-6, `case ${place}`);
  const checks = [
    x.equal(x),
    x.equal(x.flatten()),
    x.allClose(x.add(1e-3)),
    x.allClose(x.add(1e-3), { atol: 0.01 }),
  ];
  assert.deepEqual(await Promise.all(checks), [true, false, false, true]);
});

test("complex numbers are read as pairs", async () => {
  const z = tensor([1, 3]).complex(tensor([2, -4]));
  await assertNoLeak(async () => {
    assert.deepEqual(
      [z.dtype, z.shape, await z.data()],
      ["c64", [2], Float32Array.of(1, 2, 3, -4)],
    );
    assert.deepEqual(await z.toArray(), [
      [1, 2],
      [3, -4],
    ]);
  });
  assert.deepEqual(await tensor([[0.1]], "complex128").data(), Float64Array.of(0.1, 0));
  assert.deepEqual(await tensor(Float32Array.of(1, 2), [2, 1], z).toArray(), [[[1, 0]], [[2, 0]]]);
  await assertFails(
    () => z.sum().item(),
    "DType",
    /^item: a number cannot hold c64; use `toArray`/,
  );

  const loaded = await situ.loadSafetensors(situ.saveSafetensors({ z }));
  assert.ok(await loaded.get("z").equal(z));
  await assertFails(() => situ.saveSafetensors({ z: z.to("c128") }), "DType", /no c128, as "z" is/);
});

test("a quantised weight reads GGUF's blocks, and multiplies as its values do", async () => {
  // A scale of 0.5 in f16, and 32 codes.
  const block = Uint8Array.of(0x00, 0x38, ...Array.from({ length: 32 }, (_, i) => i));
  const want = situ.arange(32, "f32").mul(0.5).unsqueeze(0);
  const weight = QuantizedWeight.fromBytes(block, "Q8_0", [1, 32]).to("cpu");
  assert.deepEqual([weight.shape, weight.format, weight.device.name], [[1, 32], "Q8_0", "cpu"]);
  await assertClose(weight.embedding(tensor([0n])), want, 0);
  await assertClose(weight.linear(situ.ones([1, 32]), tensor([2])), tensor([[250]]), 1e-2);
  await assertClose(QuantizedWeight.quantize(want, "Q8_0").dequantize(), want, 0.07);
  await assertFails(
    () => QuantizedWeight.quantize(want, "q8"),
    "Argument",
    /format such as "Q8_0", not "q8"/,
  );
});

test("misuse is named in JavaScript's words", async () => {
  const x = situ.zeros([2, 2]);
  const misuses = [
    [
      () => fft.fft(x, { dim: 0 }),
      "Argument",
      /^fft: there is no option `dim`; there are: axis length norm/,
    ],
    [
      () => fft.fft(x, { norm: "none" }),
      "Argument",
      /`norm` must be one of "backward" "forward" "ortho"/,
    ],
    [() => linalg.inv([[1]]), "Argument", /^inv: `a` must be a tensor, not an array/],
    [() => linalg.svd(x, true), "Argument", /^svd: takes 1 argument, not 2/],
    [() => linalg.inv(x).data(), "Numerical", /singular/],
    [() => x.diag(0, 1), "Argument", /^diag: takes 1 argument, not 2/],
    [() => x.quantile(0.5, 0, 1), "Argument", /`keepDim` must be a boolean/],
    [() => x.index([0, 0, 0]), "Axis", /^index: /],
    [
      () => x.index(["0"]),
      "Argument",
      /^index: `index` must be made of integers, tensors and ranges/,
    ],
    [() => x.index([x.gt(0)]), "WouldBlock", /await `indexAsync`/],
    [() => x.l1Loss(x, { logTarget: true }), "Argument", /^l1Loss takes no `logTarget`/],
    [() => x.pad([1, 1], "wrap"), "Argument", /"replicate" or "circular", not "wrap"/],
  ];
  for (const [work, kind, message] of misuses) await assertFails(work, kind, message);
});
