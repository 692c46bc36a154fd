import assert from "node:assert/strict";
import { test } from "node:test";
import { TALKER, talker } from "./support/model.js";
import { assertFitsPhone, assertSays, MARKUP, PHONE, press, setUp } from "./support/playground.js";

const { hub, visit } = await setUp({ gpu: false });
const FILE = "SmolLM2-135M-Instruct-Q8_0.gguf";
const [first, second] = talker.turns;

test("Chat, with no WebGPU", async (t) => {
  const page = await visit(t, "chat", { viewport: PHONE });
  const box = page.getByLabel("Message", { exact: true });
  const messages = () => page.locator("#chat-log span").allTextContents();
  const idle = () => page.locator("#chat-stop:disabled").waitFor();
  const send = async (text) => {
    if (text) await box.fill(text);
    await box.press("Enter");
  };
  await page.getByLabel("Temperature").fill("0");
  await page.getByLabel("Most tokens").fill(String(first.reply_ids.length));

  await t.test("gives back a message whose download failed or was stopped", async () => {
    await assertSays(page, "chat-status", /downloads the model/);
    assert.deepEqual(hub.asked, []);
    hub.faults[FILE] = (response) => response.writeHead(503).end();
    await send(MARKUP);
    await assertSays(page, "chat-status", /503/);
    assert.deepEqual([await box.inputValue(), await messages()], [MARKUP, []]);

    hub.faults[FILE] = (response, bytes) => response.write(bytes.subarray(0, 1000));
    await send();
    await assertSays(page, "chat-status", /Loading the model: 0/);
    assert.deepEqual(await messages(), [MARKUP]);
    assert.equal(await page.locator("#chat-log span *").count(), 0);
    await box.fill("typed since");
    await press(page, "Stop");
    await assertSays(page, "chat-status", /Stopped/);
    assert.deepEqual([await box.inputValue(), await messages()], [`${MARKUP}\ntyped since`, []]);
  });

  await t.test("gives back a message that a reload cut off", async () => {
    await send(first.question);
    await page.reload();
    await box.waitFor();
    assert.deepEqual([await box.inputValue(), await messages()], [first.question, []]);
    hub.faults = {};
  });

  await t.test(
    "replies as Transformers does, and goes on from the cache after a reload",
    async () => {
      await send();
      await idle();
      await assertSays(page, "chat-status", /^8 tokens.* on cpu\. The reply reached its limit/);
      await box.fill(second.question);
      hub.faults[FILE] = (response) => response.writeHead(503).end();
      await page.reload();
      await assertSays(page, "chat-status", /from this browser’s cache/);
      await send();
      await idle();
      await assertSays(page, "chat-status", /^8 tokens at [\d.]+ tokens\/s/);
      assert.deepEqual(await messages(), [
        first.question,
        first.reply,
        second.question,
        second.reply,
      ]);
      await assertFitsPhone(page, "chat");
    },
  );

  await t.test("keeps what a stopped reply had written", async () => {
    await page.getByLabel("Most tokens").fill("2000");
    await page.evaluate(() => {
      const [log, stop] = ["chat-log", "chat-stop"].map((id) => document.getElementById(id));
      const look = (_, observer) =>
        log.children.length === 6 && (stop.click(), observer.disconnect());
      new MutationObserver(look).observe(log, { childList: true });
    });
    await send(first.question);
    await assertSays(page, "chat-status", /Stopped/);
    const stopped = await messages();
    assert.ok(stopped[5]);
    await page.reload();
    await box.waitFor();
    assert.deepEqual(await messages(), stopped);
  });

  await t.test(
    "starts a new conversation with the user's file, and keeps the old one",
    async () => {
      const earlier = await messages();
      await press(page, "New conversation");
      await page.getByLabel("Most tokens").fill("8");
      const picker = page.getByLabel("Use your own");
      await picker.setInputFiles({
        name: "a.gguf",
        mimeType: "text/plain",
        buffer: Buffer.from("Hi"),
      });
      await assertSays(page, "chat-status", /loads a\.gguf/);
      await send(first.question);
      await assertSays(page, "chat-status", /GGUF/);
      await picker.setInputFiles(TALKER);
      await page.getByText("loads model.gguf").waitFor();
      await send();
      await idle();
      assert.deepEqual(await messages(), [first.question, first.reply]);
      await press(page, "Bring back");
      assert.deepEqual(await messages(), earlier);
    },
  );
  assert.deepEqual(
    page.complaints.filter((text) => !/503|No available adapters/.test(text)),
    [],
  );
});
