// What the tests of `situ/full` in Node share.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import * as situ from "situ/full";

await situ.init();

/** A file of the repository. */
export const read = (path) => readFileSync(new URL(`../../../${path}`, import.meta.url));

export async function assertClose(got, want, tolerance, context) {
  assert.deepEqual(got.shape, want.shape, context);
  const [values, wanted] = [await got.data(), await want.data()];
  for (const [i, b] of wanted.entries()) {
    const isClose =
      Math.abs(Number(values[i]) - Number(b)) <= tolerance * (1 + Math.abs(Number(b)));
    assert.ok(
      isClose || Object.is(values[i], b),
      `${context ?? "it"}: element ${i} is ${values[i]}, not ${b}`,
    );
  }
}

/** `work` throws, or rejects with, an error of this kind whose message matches. */
export const assertFails = (work, kind, message) =>
  assert.rejects(async () => work(), { name: "SituError", kind, message });

/** `work` leaves as many handles as it found. */
export async function assertNoLeak(work) {
  const before = situ.memory().handles;
  await work();
  assert.ok(situ.memory().handles <= before, `${situ.memory().handles - before} handles leaked`);
}

/** The bytes of every tensor in `model`. */
export const snapshot = async (model) =>
  Buffer.from(await (await situ.saveSafetensors(model)).arrayBuffer());
