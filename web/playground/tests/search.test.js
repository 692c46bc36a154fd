import assert from "node:assert/strict";
import { test } from "node:test";
import { MODEL } from "./support/model.js";
import {
  assertEmbeddingsMatch,
  assertSays,
  MARKUP,
  press,
  saveEmbeddings,
  search,
  setUp,
} from "./support/playground.js";

const { hub, site, visit } = await setUp({ gpu: true });
const LINES = ["Rates rose.", "A cat sleeps."];
const WEIGHTS = "model.safetensors";

test("MiniLM on the GPU", async (t) => {
  const page = await visit(t, "search", { device: "gpu:0" });

  await t.test("downloads nothing until it is asked, then shows progress", async () => {
    assert.deepEqual(hub.asked, []);
    hub.faults[WEIGHTS] = async (response, bytes) => {
      response.setHeader("content-length", bytes.length).write(bytes.subarray(0, 20e6));
      await page.getByText("Loading the model: 20 of 91 MB").waitFor();
      response.end(bytes.subarray(20e6));
    };
    assert.deepEqual(await search(page, "kitten", LINES), LINES.toReversed());
    hub.faults = {};
  });

  await t.test("gives PyTorch's embeddings", async () => {
    t.diagnostic(`largest error: ${await assertEmbeddingsMatch(page, "gpu:0")}`);
  });

  await t.test("comes back from the cache after the device is destroyed", async () => {
    await page.workers()[0].evaluate(() => {
      const { createCommandEncoder } = GPUDevice.prototype;
      GPUDevice.prototype.createCommandEncoder = function (options) {
        this.destroy();
        return createCommandEncoder.call(this, options);
      };
    });
    assert.deepEqual(await search(page, "inflation", LINES), LINES);
    await assertSays(page, "search-status", /on gpu:0/);
    assert.deepEqual(hub.asked, ["tokenizer.json", WEIGHTS]);
  });

  await t.test("moves to the CPU, and leaves markup as text", async () => {
    await page.getByLabel("Run on").selectOption("cpu");
    assert.deepEqual(await search(page, MARKUP, [LINES[0], MARKUP]), [MARKUP, LINES[0]]);
    assert.equal(await page.locator("main img, #matches span *").count(), 0);
  });

  await t.test("gives a time for a search that it remembers, and stops a long one", async () => {
    await search(page, MARKUP);
    await assertSays(page, "search-status", /^Ranked 2 lines in (?!0(\.0)? ms)/);
    const many = Array.from({ length: 2000 }, (_, at) => `Line ${at} is one of very many.`);
    await page
      .getByLabel("Your lines")
      .evaluate((lines, text) => (lines.value = text), many.join("\n"));
    await press(page, "Search");
    await assertSays(page, "search-status", /^Reading \d+ of 2000/);
    await press(page, "Stop");
    await assertSays(page, "search-status", /Stopped/);
  });

  await t.test("saves the lines as they are now, with their repeats", async () => {
    await page.getByLabel("What to look for").fill("");
    await page.getByLabel("Your lines").fill("New.\n\nRates rose.\nNew.");
    const saved = await saveEmbeddings(page);
    assert.deepEqual(
      saved.map(({ line, text }) => `${line} ${text}`),
      ["1 New.", "3 Rates rose.", "4 New."],
    );
    assert.deepEqual(saved[0].embedding, saved[2].embedding);
    assert.notDeepEqual(saved[0].embedding, saved[1].embedding);
    await page.getByLabel("Your lines").fill(`${LINES[0]}\n${MARKUP}`);
  });

  await t.test("replaces a cached file that is damaged", async () => {
    await page.evaluate(async () => {
      const cache = await caches.open("situ-files-1");
      const request = (await cache.keys()).find(({ url }) => /safetensors.*\/2$/.test(url));
      const bytes = await (await cache.match(request)).bytes();
      await cache.put(request, new Response(bytes.fill(255, -1000)));
    });
    await page.reload();
    hub.asked = [];
    assert.deepEqual(await search(page, "inflation"), [LINES[0], MARKUP]);
    assert.deepEqual(hub.asked, [WEIGHTS]);
  });

  await t.test("works on a later visit with no network", async (offline) => {
    await page.waitForFunction(() => navigator.serviceWorker.controller);
    for (const { routes } of [site, hub]) {
      const online = { ...routes };
      for (const path in routes) routes[path] = (_, response) => response.destroy();
      offline.after(() => Object.assign(routes, online));
    }
    await page.reload();
    assert.deepEqual(await search(page, "inflation"), [LINES[0], MARKUP]);
    await page.getByRole("link", { name: "Code" }).click();
    await assertSays(page, "code-status", /Finished/);
    await page.getByRole("link", { name: "Search" }).click();
    // A network that never answers is no better.
    site.routes["/any/folder/"] = (_, response) => offline.after(() => response.destroy());
    await page.reload();
    await assertSays(page, "search-status", /from this browser’s cache/);
  });

  await t.test("keeps the lines and the model across a reload, until it is deleted", async () => {
    await page.reload();
    await assertSays(page, "search-status", /from this browser’s cache/);
    assert.equal(await page.getByLabel("Your lines").inputValue(), `${LINES[0]}\n${MARKUP}`);
    await press(page, "Delete the cached model");
    await assertSays(page, "search-status", /deleted/);
    await page.reload();
    await assertSays(page, "search-status", /downloads the model/);
  });

  await t.test("uses the files that storage format 1 kept, but for a damaged one", async () => {
    await page.evaluate(async (folder) => {
      const cache = await caches.open("situ-playground-models-1");
      await cache.add(`${folder}/model.safetensors`);
      await cache.put(`${folder}/tokenizer.json`, new Response("{"));
    }, `${hub.url}/${MODEL}/resolve/main`);
    hub.asked = [];
    assert.deepEqual(await search(page, "inflation"), [LINES[0], MARKUP]);
    assert.deepEqual(hub.asked, ["tokenizer.json"]);
    await press(page, "Delete the cached model");
    await assertSays(page, "search-status", /deleted/);
    const left = async () => (await (await caches.open("situ-playground-models-1")).keys()).length;
    assert.equal(await page.evaluate(left), 0);
  });
  assert.deepEqual(page.complaints, []);
});

test("a failed download says why, is not cached, and can be tried again", async (t) => {
  const page = await visit(t, "search");
  const start = (bytes) => bytes.subarray(0, 300_000);
  const changed = (bytes, word) => bytes.with(bytes.indexOf(word), "X".charCodeAt(0));
  const faults = [
    ["tokenizer.json", (response) => response.destroy(), /check the connection/],
    ["tokenizer.json", (response, bytes) => response.end(start(bytes)), /cut short/],
    ["tokenizer.json", (response, bytes) => response.end(changed(bytes, "kitten")), /SHA-256/],
    [WEIGHTS, (response, bytes) => response.end(changed(bytes, "word_embeddings")), /SHA-256/],
    [WEIGHTS, (response) => response.writeHead(503).end(), /answered 503/],
    [WEIGHTS, (response) => response.end("<!doctype html><p>Log in"), /it is a web page/],
    [WEIGHTS, (response, bytes) => response.end(start(bytes)), /truncated/],
    [
      WEIGHTS,
      (response, bytes) => response.write(start(bytes), () => response.destroy()),
      /broke off/,
    ],
  ];
  for (const [file, fault, message] of faults) {
    hub.faults = { [file]: fault };
    assert.deepEqual(await search(page, "kitten", LINES), []);
    await assertSays(page, "search-status", new RegExp(`${file}.*${message.source}`));
    assert.ok(await page.locator("#forget-model").isHidden());
  }

  hub.faults = { [WEIGHTS]: (response, bytes) => response.write(start(bytes)) };
  // A download that stalls fails by itself. Here its wait is cut short.
  await page.workers()[0].evaluate(() => {
    const later = (globalThis.slowTimeout = setTimeout);
    globalThis.setTimeout = (callback, ms) => later(callback, Math.min(ms, 300));
  });
  await search(page, "kitten");
  await assertSays(page, "search-status", /safetensors.*30 s/);
  await page.workers()[0].evaluate(() => void (globalThis.setTimeout = slowTimeout));

  const statusAsItStarts = await page.locator("#search-form").evaluate((form) => {
    form.requestSubmit();
    return document.querySelector("#search-status").textContent;
  });
  assert.doesNotMatch(statusAsItStarts, /30 s/);
  await assertSays(page, "search-status", /Loading the model: 0/);
  await press(page, "Stop");
  await assertSays(page, "search-status", /Stopped/);

  hub.faults = {};
  assert.deepEqual(await search(page, "kitten"), LINES.toReversed());
});

test("too much text, or none, is refused before any download", async (t) => {
  const page = await visit(t, "search");
  hub.asked = [];
  await search(page, "kitten", [" ", ""]);
  await assertSays(page, "search-status", /Write some lines/);
  await page.getByLabel("Your lines").evaluate((lines) => {
    lines.value = Array.from({ length: 2001 }, (_, at) => at).join("\n");
  });
  await search(page, "kitten");
  await assertSays(page, "search-status", /the limit is 2000 lines/);
  assert.deepEqual(hub.asked, []);
});
