// `.npy` and `.npz` files.

import assert from "node:assert/strict";
import { test } from "node:test";
import * as situ from "situ/full";
import { assertFails, assertNoLeak, read } from "./support/full.js";

const { loadNpy, loadNpz, tensor } = situ;
const fixture = (name) => read(`tests/fixtures/${name}`);
const SIGNED = [
  [0, 1, -2],
  [3, -4, 100],
];

const bytesOf = async (blob) => Buffer.from(await (await blob).arrayBuffer());
const facts = async (tensors) =>
  new Map(
    await Promise.all(
      [...tensors].map(async ([name, x]) => [name, [x.dtype, x.shape, await x.bytes()]]),
    ),
  );

/** A file with this header, and these bytes in hexadecimal. */
function npy(descr, shape, hex, fortran = "False") {
  const text = `{'descr': ${descr}, 'fortran_order': ${fortran}, 'shape': (${shape}), }\n`;
  return Buffer.concat([
    Buffer.from(`\x93NUMPY\x01\0${String.fromCharCode(text.length)}\0${text}`, "latin1"),
    Buffer.from(hex, "hex"),
  ]);
}

test("the released files and NumPy's compressed one open", async () => {
  assert.deepEqual(await (await loadNpy(fixture("0.1.npy"))).toArray(), SIGNED);
  assert.deepEqual(
    await (await loadNpz(fixture("numpy-compressed.npz"))).get("x").toArray(),
    SIGNED,
  );
  const want = await facts(await situ.loadSafetensors(fixture("0.1.safetensors")));
  assert.deepEqual(await facts(await loadNpz(fixture("0.1.npz"))), want);

  const some = await loadNpz(fixture("0.1.npz"), {
    to: "cpu f16",
    filter: (name) => name.endsWith("64"),
  });
  assert.deepEqual([...some].map(([name, x]) => `${name} ${x.dtype}`).sort(), [
    "f64 f16",
    "i64 i64",
  ]);
});

test("only a complex dtype converts complex numbers", async () => {
  const file = await situ.saveNpy(tensor([1.5, -2], "c128"));
  const [narrow, kept] = [await loadNpy(file, { to: "c64" }), await loadNpy(file, { to: "f32" })];
  assert.deepEqual([narrow.dtype, kept.dtype], ["c64", "c128"]);
  assert.deepEqual([...new Float32Array((await narrow.bytes()).buffer)], [1.5, 0, -2, 0]);
});

test("what is saved has NumPy's bytes, and loads again", async () => {
  assert.deepEqual(await bytesOf(situ.saveNpy(tensor(SIGNED, "i32"))), fixture("0.1.npy"));
  const all = await situ.loadSafetensors(fixture("0.1.safetensors"));
  all.set("complex", tensor([1, 2], "c128")).set("view", tensor(SIGNED).t());
  assert.deepEqual(await facts(await loadNpz(situ.saveNpz(all))), await facts(all));
  await assertFails(
    () => situ.saveNpz({ w: tensor(1, "bf16") }),
    "DType",
    /"w" is bf16, which NumPy lacks/,
  );
});

test("other orders and widths are converted", async () => {
  const files = [
    [
      npy("'>i2'", "2, 3", "000100040002fffb00030006", "True"),
      "i32",
      [
        [1, 2, 3],
        [4, -5, 6],
      ],
    ],
    [npy("'<u2'", "1L,", "ffff"), "i32", [65535]],
    [npy("'>c8'", "", "3f800000c0000000"), "c64", [1, -2]],
    [npy("'<u8'", "", "0700000000000000"), "i64", 7],
  ];
  for (const [file, dtype, values] of files) {
    const x = await loadNpy(file);
    assert.deepEqual([x.dtype, await x.toArray()], [dtype, values]);
  }
});

test("a file of another kind is called what it is", async () => {
  await assertFails(() => loadNpy(fixture("0.1.npz")), "Format", /zip archive; use `loadNpz`/);
  await assertFails(() => loadNpz(fixture("0.1.npy")), "Format", /one array; use `loadNpy`/);
  await assertFails(() => loadNpy(new Blob(["<!doctype html>"])), "Format", /web page/);
  await assertFails(() => loadNpy(npy("'|O'", "1,", "00")), "Unsupported", /pickled/);
  await assertFails(() => loadNpy(npy("[('a', '<i4')]", "", "")), "Unsupported", /structured/);
  await assertFails(
    () => loadNpy(npy("'<u8'", "", "ff".repeat(8))),
    "Unsupported",
    /too large for i64/,
  );
});

test("a file cut anywhere is called truncated, and no changed byte gives wrong values", () =>
  assertNoLeak(async () => {
    const [array, archive] = [fixture("0.1.npy"), fixture("numpy-compressed.npz")];
    for (const [load, file] of [
      [loadNpy, array],
      [loadNpz, archive],
    ]) {
      for (let length = 0; length < file.length; length++)
        await assertFails(() => load(file.subarray(0, length)), "Format", /truncated/);
    }
    for (let at = 0; at < archive.length; at++) {
      const changed = archive.with(at, archive[at] ^ 0x7f);
      const tensors = await loadNpz(changed).catch((error) =>
        assert.equal(error.name, "SituError"),
      );
      for (const x of tensors?.values() ?? []) assert.deepEqual(await x.toArray(), SIGNED);
      situ.dispose(tensors);
    }
  }));
