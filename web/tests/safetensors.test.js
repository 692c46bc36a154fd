// Reading and writing safetensors, and downloads that go wrong.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { after, test } from "node:test";
import { pathToFileURL } from "node:url";
import { gzipSync } from "node:zlib";
import * as situ from "situ";
import { serve } from "./support/server.js";
import { inRepository } from "./support/session.js";

await situ.init();
const DIGITS = inRepository("tests/data/digits.safetensors");
const digits = readFileSync(DIGITS);
const server = await serve({
  "/digits": (_, response) => response.end(digits),
  "/stalled": (_, response) => response.write(digits.subarray(0, 1000)),
});
after(server.close);

function inPieces(bytes, size) {
  const starts = Array.from({ length: Math.ceil(bytes.length / size) }, (_, i) => i * size);
  return ReadableStream.from(starts.map((start) => bytes.subarray(start, start + size)));
}

function file(header, dataBytes) {
  const text = Buffer.from(typeof header === "string" ? header : JSON.stringify(header));
  return Buffer.concat([
    new Uint8Array(BigUint64Array.of(BigInt(text.length)).buffer),
    text,
    Buffer.alloc(dataBytes),
  ]);
}

test("a file gives the same tensors however it arrives, with progress to its end", async () => {
  const url = `${server.url}/digits`;
  for (const source of [
    url,
    fetch(url),
    pathToFileURL(DIGITS),
    pathToFileURL(DIGITS).href,
    new Blob([digits]),
    inPieces(digits, 1001),
    ReadableStream.from([digits.subarray(0, 3), digits.subarray(3, 8), digits.subarray(8)]),
  ]) {
    const steps = [];
    const tensors = await situ.loadSafetensors(source, { onProgress: (step) => steps.push(step) });
    assert.deepEqual(tensors.get("pixels").shape, [1797, 64]);
    assert.deepEqual(await tensors.get("labels").narrow(0, 0, 4).toArray(), [0, 1, 2, 3]);
    // scikit-learn's `load_digits().data.sum()`.
    assert.equal(await tensors.get("pixels").sum().item(), 561718);
    assert.deepEqual(steps.at(-1), { loaded: digits.length, total: digits.length });
    assert.ok(steps.every((step, i) => i === 0 || step.loaded >= steps[i - 1].loaded));
  }
});

test("what the Rust crate wrote is written back with the same bytes", async () => {
  const tensors = await situ.loadSafetensors(
    readFileSync(inRepository("tests/fixtures/0.1.safetensors")),
  );
  const copies = await situ.loadSafetensors(await situ.saveSafetensors(tensors));
  assert.ok(tensors.size > 1);
  assert.equal(copies.size, tensors.size);
  for (const [name, x] of tensors) {
    assert.deepEqual(
      [String(copies.get(name)), await copies.get(name).bytes()],
      [String(x), await x.bytes()],
    );
  }
});

test("a dtype applies only to floats, and `filter` leaves tensors out", async () => {
  const saved = await situ.saveSafetensors({
    w: situ.ones([2]),
    ids: situ.arange(2),
    skipped: situ.ones([3]),
  });
  const tensors = await situ.loadSafetensors(saved, {
    to: "cpu f16",
    filter: (name) => name !== "skipped",
  });
  assert.deepEqual(
    [...tensors].map(([name, x]) => `${name} ${x.dtype} ${x.committed}`),
    ["ids i64 true", "w f16 true"],
  );
});

test("a bad file is named for what it is, and leaves no tensor behind", async () => {
  const entry = (dtype, shape, offsets) => ({ x: { dtype, shape, data_offsets: offsets } });
  const cases = [
    [new Uint8Array(), "Format", /truncated: it ends after 0 bytes/],
    [digits.subarray(0, 20), "Format", /truncated/],
    [digits.subarray(0, -1), "Format", /truncated: it ends after 117124 of 117125 bytes/],
    [Buffer.concat([digits, Buffer.from("\n")]), "Format", /goes on past/],
    [Buffer.from("\ufeff<!doctype html>"), "Format", /a web page/],
    [Buffer.from("version https://git-lfs"), "Format", /Git LFS pointer/],
    [gzipSync(digits), "Format", /gzipped/],
    [file("{]", 0), "Format", /not a JSON object/],
    [file(entry("F32", [-1], [0, 4]), 4), "Format", /"x" lacks a valid/],
    [file(entry("F32", [2], [0, 4]), 4), "Format", /takes 8 bytes, but has 4/],
    [file(entry("F32", [1], [4, 8]), 8), "Format", /at bytes 4 to 8/],
    [file(entry("U8", [2 ** 40], [0, 2 ** 40]), 8), "Format", /truncated/],
    [file(entry("F8_E4M3", [1], [0, 1]), 1), "Unsupported", /f8_e4m3/],
    [`${server.url}/missing?token=secret`, "Io", /missing: the server answered 404/],
    [pathToFileURL(`${DIGITS}.missing`), "Io", /ENOENT.*; check the path$/],
    [DIGITS, "Io", /give a local file as a file: URL/],
    [undefined, "Io", /the source is undefined; give a URL/],
  ];
  const before = situ.memory().handles;
  for (const [source, kind, message] of cases)
    await assert.rejects(situ.loadSafetensors(source), { kind, message });
  assert.ok(situ.memory().handles <= before);
});

test("a signal stops a download that has stalled", async () => {
  const stop = new AbortController();
  const onProgress = () => setTimeout(() => stop.abort());
  await assert.rejects(
    situ.loadSafetensors(fetch(`${server.url}/stalled`), { onProgress, signal: stop.signal }),
    { name: "AbortError" },
  );
});
