// The upper half of wasm's memory, where an address is negative as a signed number.

import assert from "node:assert/strict";
import { test } from "node:test";
import * as situ from "situ";

await situ.init();
const [GIB, PIECE] = [2 ** 30, 2 ** 26];

test("CPU tensors fill more than 3.5 GiB, all ways in and out work there, and then it is an error", async () => {
  const cpu = situ.device("cpu");
  const held = [];
  const hold = async () => {
    const piece = situ.full([PIECE], held.length);
    held.push(situ.tidy(() => piece.copyTo()));
    piece.dispose();
    await held.at(-1).ready();
  };
  while (held.length < 14) await hold();
  assert.ok(cpu.stats().liveBytes >= 3.5 * GIB && situ.memory().wasmBytes >= 3.5 * GIB);
  assert.deepEqual(
    await situ.stack(held.map((x) => x.at(-1))).toArray(),
    held.map((_, index) => index),
  );

  // Too large for any gap in the lower half.
  const values = Float32Array.from({ length: 2 ** 22 }, (_, index) => index % 251);
  const x = situ.tensor(values, [2048, 2048]);
  const saved = await situ.loadSafetensors(await situ.saveSafetensors({ doubled: x.mul(2) }));
  assert.deepEqual(
    await saved.get("doubled").data(),
    values.map((value) => 2 * value),
  );
  const lastRow = values.subarray(-2048).reduce((sum, value) => sum + value);
  assert.equal(
    await x
      .matmul(situ.ones([2048, 8]))
      .at(-1)
      .at(0)
      .item(),
    lastRow,
  );
  assert.throws(() => x.to("long word ".repeat(2 ** 20)), /unknown option `word`/);

  await assert.rejects(hold().then(hold), { kind: "OutOfMemory" });
  situ.dispose(held);
  await hold();
  assert.equal(await held.at(-1).at(-1).item(), held.length - 1);
});
