// Loading and using small models in Node: what they give, and what a wrong file or call does.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import { pathToFileURL } from "node:url";
import * as lean from "../dist/situ.js";
import * as situ from "../dist/full.js";
import { feed, onnxError } from "./support/answers.js";
import { modelFolder } from "./support/models.js";
import { serve } from "./support/server.js";
import { inRepository } from "./support/session.js";

await situ.init();
const folder = await modelFolder();
const server = await serve({ "/": folder });
after(server.close);
test.afterEach(() => assert.equal(situ.memory().handles, 0));

const file = (name) => readFileSync(join(folder, name));
const TALKER = readFileSync(inRepository("crates/cli/tests/references/tiny/talker/model.gguf"));
const talker = JSON.parse(readFileSync(inRepository("crates/cli/tests/references/talker.json")));
const GREEDY = { temperature: 0, maxTokens: 8 };

/** `bytes` as a stream, in chunks of this size. */
const dribble = (bytes, size) =>
  ReadableStream.from(
    Array.from({ length: Math.ceil(bytes.length / size) }, (_, at) =>
      bytes.subarray(at * size, (at + 1) * size),
    ),
  );

test("weights load from every kind of field, and from external data", async () => {
  for (const name of ["small", "apart"])
    assert.ok((await onnxError(situ, server.url, name)) < 1e-6);
  const externalData = { "below/apart data": dribble(file("below/apart data"), 7) };
  const progress = [];
  const models = [
    await situ.loadOnnx(dribble(file("apart.onnx"), 3), {
      externalData,
      onProgress: (it) => progress.push(it.loaded),
    }),
    await situ.loadOnnx(pathToFileURL(join(folder, "apart.onnx"))),
  ];
  assert.deepEqual(
    progress,
    progress.toSorted((a, b) => a - b),
  );
  assert.equal(progress.at(-1), file("apart.onnx").length + file("below/apart data").length);
  const { inputs, outputs } = JSON.parse(file("apart.json"));
  for (const model of models) {
    assert.deepEqual(model.inputs, [{ name: "x", dtype: "f32", shape: ["rows", 24] }]);
    assert.deepEqual(model.outputs[1].shape, [2, null]);
    await model.warmUp({ rows: 4 });
    const got = await situ.tidy(() => model.run(feed(situ, inputs)));
    assert.deepEqual((await got.positive.toArray()).flat(), outputs.positive.data);
    situ.dispose([model, got]);
  }
});

test("a wrong file or input is refused by name, and leaves nothing behind", async () => {
  const outside = Buffer.from(
    file("apart.onnx").toString("latin1").replaceAll("below/", "../../"),
    "latin1",
  );
  server.routes["/outside.onnx"] = (_, response) => response.end(outside);
  for (const [load, source, kind, message] of [
    [situ.loadOnnx, file("unknown.onnx"), "Unsupported", /Fly.*Swim/],
    [situ.loadOnnx, file("apart.onnx"), "Argument", /"below\/apart data".*externalData/],
    [situ.loadOnnx, `${server.url}/outside.onnx`, "Format", /in or below its folder/],
    [situ.loadOnnx, `${server.url}/none.onnx`, "Io", /none.onnx: the server answered 404/],
    [situ.loadOnnx, TALKER, "Format", /it is GGUF; use `loadLanguageModel`/],
    [situ.loadOnnx, new Blob([]), "Format", /it is empty/],
    [
      situ.loadLanguageModel,
      new File(["<html>"], "a.gguf"),
      "Format",
      /^a.gguf is not a GGUF file: it is a web page/,
    ],
    [situ.loadLanguageModel, TALKER.subarray(0, -9), "Format", /truncated/],
  ]) {
    await assert.rejects(load(source), { name: "SituError", kind, message });
  }
  const externalData = { "below/apart data": new Blob(["<!DOCTYPE html>".padEnd(9999)]) };
  await assert.rejects(situ.loadOnnx(file("apart.onnx"), { externalData }), /it is a web page/);
  const stop = new AbortController();
  const never = situ.loadOnnx(new Promise(() => {}), { signal: stop.signal });
  stop.abort();
  await assert.rejects(never, { name: "AbortError" });
  const model = await situ.loadOnnx(file("small.onnx"), null);
  await assert.rejects(model.warmUp({ row: 2 }), /no option `row`; there are: rows/);
  const run = (make) => situ.tidy(() => model.run(make()));
  await assert.rejects(
    run(() => ({ x: situ.ones([2, 3]) })),
    /expects x: f32\[rows, 24\]/,
  );
  await assert.rejects(
    run(() => ({})),
    /`x` is missing/,
  );
  await lean.init();
  await assert.rejects(
    run(() => ({ x: lean.ones([2, 24]) })),
    /another copy of Situ/,
  );
  model.dispose();
});

test("a file that is cut short or has a changed byte loads, or is a SituError", async () => {
  let seed = 1;
  const below = (bound) => (seed = (seed * 48_271) % 0x7fff_ffff) % bound;
  for (const [load, bytes, reach] of [
    [situ.loadOnnx, file("small.onnx"), 400],
    [situ.loadLanguageModel, TALKER, 2000],
  ]) {
    for (let round = 0; round < 60; round++) {
      const broken = Uint8Array.from(round % 4 ? bytes : bytes.subarray(0, below(bytes.length)));
      broken[below(reach)] = below(256);
      await load(broken).then(situ.dispose, (error) =>
        assert.equal(error.name, "SituError", error),
      );
    }
  }
});

test("a chat gives the replies of transformers, one at a time, and text goes on", async () => {
  const model = await situ.loadLanguageModel(dribble(TALKER, 1001), { context: 256 });
  const messages = [];
  for (const { question, reply: wanted, reply_ids } of talker.turns) {
    messages.push({ role: "user", content: question });
    const replies = [model.chat(messages, GREEDY), model.chat(messages, GREEDY)];
    const pieces = [];
    for await (const piece of replies[1]) pieces.push(piece);
    assert.deepEqual([await replies[0].text(), pieces.join("")], [wanted, wanted]);
    assert.deepEqual([replies[0].tokens, replies[0].ending], [reply_ids, "length"]);
    messages.push({ role: "assistant", content: wanted });
  }
  const { prompt, text } = talker.continued;
  assert.ok(text.startsWith(prompt + (await model.generate(prompt, GREEDY).text())));
  await assert.rejects(model.chat(messages).text(), /the last message must be the user's/);
  await assert.rejects(model.generate("a", { max: 1 }).text(), /no option `max`/);
  await assert.rejects(model.generate("one ".repeat(999)).text(), /shorten it/);
  model.dispose();
});

test("a reply stops at a signal, when its loop is left, and when its model goes", async () => {
  const model = await situ.loadLanguageModel(TALKER, { context: 256 });
  const [{ question, reply: wanted }] = talker.turns;
  const ask = (options) =>
    model.chat([{ role: "user", content: question }], { temperature: 0, ...options });
  const stop = new AbortController();
  for (const [options, act] of [
    [{ signal: stop.signal }, () => stop.abort()],
    [{}, () => true],
    [{}, () => model.dispose()],
  ]) {
    assert.equal(await ask(GREEDY).text(), wanted);
    const reply = ask(options);
    for await (const _ of reply) if (act()) break;
    assert.deepEqual([reply.ending, reply.tokens.length < 3], ["cancelled", true]);
  }
});

test("a reply that waits its turn keeps its options and can be stopped, frozen or behind a proxy", async () => {
  const model = Object.freeze(await situ.loadLanguageModel(TALKER, { context: 256 }));
  const [options, stop] = [{ temperature: 0, maxTokens: 4 }, new AbortController()];
  const first = new Proxy(model.generate(talker.continued.prompt, options), {});
  const [stopped, orphan] = [model.generate("a", { signal: stop.signal }), model.generate("a")];
  options.maxTokens = 1;
  stop.abort();
  assert.deepEqual(
    [await stopped.text(), stopped.ending, first.ending],
    ["", "cancelled", undefined],
  );
  await first.text();
  model.dispose();
  await orphan.text();
  assert.deepEqual([first.tokens.length, orphan.ending], [4, "cancelled"]);
  assert.throws(() => model.chat([{ role: "user", content: "a" }]), { kind: "Disposed" });
});
