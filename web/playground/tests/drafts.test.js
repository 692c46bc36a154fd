import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { MARKUP, press, setUp } from "./support/playground.js";

const { visit } = await setUp({ gpu: false });
const program = (page) => page.getByLabel("Program", { exact: true });
const lines = (page) => page.getByLabel("Your lines");
const version = (page, text) =>
  page.getByRole("list", { name: "Earlier versions" }).locator("li", { hasText: text });

test("every draft of storage format 1 opens whole", async (t) => {
  const fixture = (name) => JSON.parse(readFileSync(new URL(`fixtures/${name}`, import.meta.url)));
  const stored = { ...fixture("storage-1.json"), ...fixture("storage-1-chat.json") };
  const page = await visit(t, "code");
  await page.evaluate((stored) => Object.assign(localStorage, stored), stored);
  await page.reload();
  for (const title of ["Placement", "Fusion", "Memory"]) {
    await press(page, title);
    const draft = stored[`situ-playground/1/code/${title.toLowerCase()}`];
    assert.equal(await program(page).inputValue(), draft);
  }
  await page.getByRole("link", { name: "Search" }).click();
  await lines(page).waitFor();
  assert.equal(await lines(page).inputValue(), stored["situ-playground/1/lines"]);
  assert.equal(await page.getByLabel("What to look for").inputValue(), "kitten");
  await page.getByRole("link", { name: "Chat" }).click();
  await page.locator("#chat-log").waitFor();
  const messages = await page.locator("#chat-log span").allTextContents();
  assert.deepEqual(messages, ["größer 😀\n</script>", "Yes."]);
  assert.equal(await page.locator("#message").inputValue(), "half a thou");
  assert.deepEqual(await page.evaluate(() => ({ ...localStorage })), stored);
});

test("what Restore replaces can be brought back, after a reload and after more edits", async (t) => {
  const page = await visit(t, "code");
  for (const text of [`// ${MARKUP}`, "// second"]) {
    await program(page).fill(text);
    await press(page, "Restore the example");
    assert.match(await program(page).inputValue(), /^import /);
  }
  await program(page).fill("// third");
  await page.reload();
  assert.equal(await program(page).inputValue(), "// third");
  for (const text of [`// ${MARKUP}`, "// third", "// second"]) {
    await version(page, text).getByText("Bring back").click();
    assert.equal(await program(page).inputValue(), text);
  }
  assert.equal(await page.locator("main img, main b").count(), 0);

  page.on("dialog", (dialog) => dialog.accept());
  await version(page, "third").getByText("Delete").click();
  assert.equal(await version(page, "//").count(), 1);
});

for (const [panel, field] of Object.entries({ code: program, search: lines })) {
  test(`two tabs of the ${panel} panel keep each other's text`, async (t) => {
    const first = await visit(t, panel);
    const newTab = async () => {
      const tab = await first.context().newPage();
      await tab.goto(first.url());
      await field(tab).waitFor();
      return tab;
    };
    const stale = await newTab();
    await field(first).fill("// typed in the first");
    const later = await newTab();
    await field(later).fill("// typed in a later one");
    await version(later, "the first").waitFor();
    await later.close();
    await field(stale).fill("// typed in a stale one");
    await version(first, "a later one").waitFor();

    await first.reload();
    await field(first).waitFor();
    assert.equal(await field(first).inputValue(), "// typed in a stale one");
    for (const text of ["// typed in the first", "// typed in a later one"]) {
      await version(first, text).getByText("Bring back").click();
      assert.equal(await field(first).inputValue(), text);
    }
  });
}

test("with storage full, the page says so, and loses neither the stored text nor the new", async (t) => {
  const page = await visit(t, "code");
  await program(page).fill("// stored");
  await page.evaluate(() => {
    Storage.prototype.setItem = () => {
      throw new DOMException("full", "QuotaExceededError");
    };
  });
  await program(page).fill("// unstored");
  await page.getByRole("alert").getByText("cannot store").waitFor();
  await press(page, "Memory");
  await press(page, "Placement");
  await press(page, "Restore the example");
  await version(page, "unstored").waitFor();
  await page.reload();
  await program(page).waitFor();
  assert.equal(await program(page).inputValue(), "// stored");
});
