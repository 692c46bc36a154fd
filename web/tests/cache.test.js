// `download` in a page: its cache, its checks, and what stops it.

import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { modelFolder } from "./support/models.js";
import { startSession } from "./support/session.js";

const sha256 = (bytes) => createHash("sha256").update(bytes).digest("hex");
const [OLD, NEW] = ["old file", "the new file"].map((text) => Buffer.alloc(9_000_001, text));

const { server, withSitu } = await startSession({ gpu: false });
const page = await withSitu("full");
let requests;

/** Serves `bytes` as this version. With `end` it sends only a part of them, and then calls that. */
function offer(bytes, etag, end) {
  requests = 0;
  server.routes["/file"] = (_, response) => {
    requests++;
    response.writeHead(200, { etag, "content-length": bytes.length });
    if (end) response.write(bytes.subarray(0, 5_000_000), () => end(response));
    else response.end(bytes);
  };
}
/** A route that gives these bytes with an ETag, or fails if there are none. */
const versioned = (bytes) => (_, response) => {
  requests++;
  if (bytes) response.writeHead(200, { etag: sha256(bytes) }).end(bytes);
  else response.writeHead(503).end();
};
const goOffline = () => (server.routes["/file"] = (request) => request.socket.destroy());

/** The hash of what `download` gave, or its error; and the entries of the cache afterwards. */
const get = (options = {}) =>
  page.evaluate(async ({ stopAt, refuses, ...options }) => {
    const stop = new AbortController();
    const read = async (response) => {
      const hash = new Uint8Array(
        await crypto.subtle.digest("SHA-256", await response.arrayBuffer()),
      );
      if (refuses) throw new Error("not a model");
      return Array.from(hash, (byte) => byte.toString(16).padStart(2, "0")).join("");
    };
    const onProgress = ({ loaded }) => loaded > stopAt && stop.abort(new Error("stopped"));
    const got = await situ
      .download("/file", read, { ...options, onProgress, signal: stop.signal })
      .catch(String);
    return [got, (await (await caches.open("situ-files-1")).keys()).length];
  }, options);

/** Three pieces, and their list. */
const WHOLE = 4;
test.beforeEach(() => page.evaluate(() => situ.clearCache()));

test("a copy serves while it is current and offline, and a new version replaces it", async () => {
  offer(OLD, '"1"');
  assert.deepEqual(await get(), [sha256(OLD), WHOLE]);
  offer(NEW, '"1"');
  assert.deepEqual(await get(), [sha256(OLD), WHOLE]);
  offer(NEW, '"2"', (response) => response.socket.end());
  assert.match(String(await get()), /broke off.*,4$/);
  goOffline();
  assert.deepEqual(await get(), [sha256(OLD), WHOLE]);
  offer(NEW, '"2"');
  assert.deepEqual(await get(), [sha256(NEW), WHOLE]);
  assert.ok(await page.evaluate(() => situ.isCached("/file")));
});

test("a file that is wrong, refused or stopped is never kept", async () => {
  offer(OLD, '"1"');
  assert.match(String(await get({ sha256: sha256(NEW) })), /another SHA-256.*,0$/);
  assert.deepEqual(await get({ refuses: true }), ["Error: not a model", 0]);
  assert.deepEqual(await get({ stopAt: 6e6 }), ["Error: stopped", 0]);
  assert.deepEqual(await get({ cache: false }), [sha256(OLD), 0]);
  goOffline();
  assert.match(String(await get()), /cannot fetch \/file.*,0$/);
});

test("a copy with the checksum needs no request, and one that has rotted is replaced", async () => {
  offer(OLD, '"1"');
  const options = { sha256: sha256(OLD) };
  assert.deepEqual(
    [await get(options), await get(options), requests],
    [[sha256(OLD), WHOLE], [sha256(OLD), WHOLE], 1],
  );
  await page.evaluate(async () => {
    const cache = await caches.open("situ-files-1");
    const key = (await cache.keys()).find(({ url }) => url.endsWith("/1"));
    await cache.put(key, new Response(new Uint8Array(4 << 20)));
  });
  assert.deepEqual([await get(options), requests], [[sha256(OLD), WHOLE], 2]);
});

test("downloads of one file at once leave one whole copy, and a closed page leaves no pieces", async () => {
  const other = await withSitu("full");
  offer(OLD, '"1"', () => {});
  await other.evaluate(async () => {
    void situ.download("/file?abandoned", (response) => response.arrayBuffer());
    while ((await (await caches.open("situ-files-1")).keys()).length === 0);
  });
  await other.reload();
  offer(OLD, '"1"');
  await other.evaluate(async () => {
    const { download, init } = await import("/web/dist/full.js");
    const read = (response) => response.arrayBuffer();
    await init().then(() => Promise.all([download("/file", read), download("/file", read)]));
  });
  assert.equal(
    await other.evaluate(async () => (await (await caches.open("situ-files-1")).keys()).length),
    WHOLE,
  );
  await other.close();
  await Promise.all([get(), get(), get()]);
  goOffline();
  assert.deepEqual(await get({ sha256: sha256(OLD) }), [sha256(OLD), WHOLE]);
  assert.match(String(await get({ sha256: sha256(NEW) })), /cannot fetch/);
});

test("a copy is checked once against a checksum that it came without", async () => {
  offer(OLD, '"1"');
  await get();
  goOffline();
  assert.match(String(await get({ sha256: sha256(NEW) })), /cannot fetch.*,4$/);
  offer(NEW, '"1"');
  assert.deepEqual([await get({ sha256: sha256(OLD) }), requests], [[sha256(OLD), WHOLE], 0]);
  assert.deepEqual([await get({ sha256: sha256(NEW) }), requests], [[sha256(NEW), WHOLE], 1]);
});

test("a graph never runs on the external data of another version", async () => {
  const folder = await modelFolder();
  const [graph, data] = ["apart.onnx", "below/apart data"].map((x) =>
    readFileSync(join(folder, x)),
  );
  const renamed = (from, to) =>
    Buffer.from(graph.toString("latin1").replaceAll(from, to), "latin1");
  const graphs = {
    old: graph,
    new: renamed("positive", "POSITIVE"),
    bad: renamed("Greater", "Unknown"),
  };
  const weights = { old: data, new: Buffer.alloc(data.length) };
  /** Serves these versions, and tells which ones the model has. */
  const load = (graphVersion, dataVersion, options) => {
    server.routes["/m/apart.onnx"] = versioned(graphs[graphVersion]);
    server.routes["/m/below/"] = versioned(weights[dataVersion]);
    requests = 0;
    return page.evaluate(async (options) => {
      try {
        const model = await situ.loadOnnx("/m/apart.onnx", options);
        const { y, positive } = await model.run({ x: situ.ones([1, 24]) });
        return `${positive ? "old" : "new"} ${(await y.abs().sum().item()) > 0 ? "old" : "new"}`;
      } catch (error) {
        return error.kind;
      }
    }, options);
  };
  const pinned = { sha256: sha256(graph) };
  assert.equal(await load("old", "old"), "old old");
  assert.equal(await load("down", "down"), "old old");
  assert.equal(await load("old", "down"), "old old");
  assert.equal(await load("down", "new"), "old old");
  assert.deepEqual([await load("new", "new", pinned), requests], ["old old", 0]);
  assert.equal(await load("new", "down"), "Io");
  assert.equal(await load("bad", "new"), "Unsupported");
  assert.equal(await load("down", "down"), "Io");
  assert.equal(await load("new", "new", pinned), "Format");
  // Training again may change only the weights.
  assert.equal(await load("old", "new"), "old new");
  assert.equal(await load("down", "down"), "old new");
  assert.equal(await load("new", "new"), "new new");
  assert.equal(await load("down", "down"), "new new");
});

test("several files of external data are all of one version", async () => {
  const folder = await modelFolder();
  const [graph, data] = ["apart.onnx", "below/apart data"].map((x) =>
    readFileSync(join(folder, x)),
  );
  // The first weight moves to a file of its own. A last byte that no weight has makes a new version.
  const split = Buffer.from(graph.toString("latin1").replace("apart data", "apart more"), "latin1");
  const versions = { old: data, new: Buffer.concat([data, Buffer.of(1)]) };
  const load = (...offered) => {
    const files = {
      "apart.onnx": offered[0] && split,
      "below/apart more": versions[offered[1]],
      "below/apart data": versions[offered[2]],
    };
    for (const [name, bytes] of Object.entries(files))
      server.routes[`/two/${name}`] = versioned(bytes);
    return page.evaluate(async () => {
      let seen;
      const loading = situ.loadOnnx("/two/apart.onnx", { onProgress: (it) => (seen = it.loaded) });
      return loading.then(
        () => seen,
        ({ message }) => message,
      );
    });
  };
  const old = graph.length + 2 * data.length;
  assert.equal(await load(true, "old", "old"), old);
  assert.equal(await load(true, "down", "new"), old);
  await page.evaluate(() => situ.download("/two/apart.onnx", (body) => body.arrayBuffer()));
  assert.equal(await load(false), old);
  assert.match(await load(true, "new", "down"), /data: the server answered 503/);
  assert.match(await load(false), /503.*the cache has it, but not the .*more that goes with it/);
  assert.equal(await load(true, "new", "new"), old + 2);
  assert.equal(await load(false), old + 2);
});

test("a download that stalls fails", async () => {
  // Its long wait ends once the server has gone silent, and the page has had nothing for a moment.
  await page.evaluate(() => {
    const { setTimeout: later } = globalThis;
    globalThis.setTimeout = (act, ms) => later(act, globalThis.isSilent ? Math.min(ms, 200) : ms);
  });
  offer(OLD, '"1"', (response) => page.evaluate("isSilent = true").then(() => response.write("x")));
  assert.match(String(await get()), /the download of \/file stalled for 30 s.*,0$/);
});
