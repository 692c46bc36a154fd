// The built playground in a browser, with a stand-in for the Hugging Face Hub.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { text } from "node:stream/consumers";
import { after } from "node:test";
import { fileURLToPath } from "node:url";
import { launch, open, PATIENCE_MS } from "../../../tests/support/browser.js";
import { serve } from "../../../tests/support/server.js";
import { MODEL, modelFile, TALKER } from "./model.js";

const at = (path) => fileURLToPath(new URL(path, import.meta.url));
const reference = JSON.parse(
  readFileSync(at("../../../../crates/cli/tests/references/minilm.json")),
);

export const PHONE = { width: 340, height: 640 };
export const MARKUP = '<img src="x" onerror="document.title = 1"><b>bold</b> &amp; </script>';

/** `hub.faults[file]` answers in place of a file, and `hub.asked` lists the files requested. */
async function startHub() {
  const hub = { asked: [], faults: {} };
  const route = (read) => async (request, response) => {
    const file = request.url.split("/").at(-1);
    const bytes = await read(file);
    hub.asked.push(file);
    response.setHeader("access-control-allow-origin", "*");
    if (hub.faults[file]) hub.faults[file](response, bytes);
    else response.end(bytes);
  };
  const server = await serve({
    [`/${MODEL}/resolve/main/`]: route(modelFile),
    "/bartowski/SmolLM2-135M-Instruct-GGUF/resolve/main/": route(() => readFileSync(TALKER)),
  });
  return Object.assign(hub, server);
}

/** Starts all three for one file of tests. `visit` opens a panel, on a device, in a new profile. */
export async function setUp({ gpu, args }) {
  // Not at the root, since the folder must work wherever it is put.
  const site = await serve({ "/any/folder/": at("../../dist") });
  const [hub, browser] = [await startHub(), await launch({ gpu, args })];
  after(() => Promise.all([browser, site, hub].map((each) => each.close())));

  async function visit(test, panel, { device, ...options } = {}) {
    const profile = await browser.newContext(options);
    test.after(() => profile.close());
    profile.setDefaultTimeout(PATIENCE_MS);
    const page = await open(profile, `${site.url}/any/folder/?hub=${hub.url}#${panel}`);
    await page.locator(`[data-panel=${panel}]`).waitFor();
    if (device) await page.getByLabel("Run on").selectOption(device);
    return page;
  }
  return { hub, site, visit };
}

export const press = (page, name) => page.getByRole("button", { name, exact: true }).click();

/** Waits until the status `#id` matches `pattern` or shows an error, and gives its text. */
export async function outcome(page, id, pattern) {
  const status = page.locator(`#${id}`);
  await status
    .filter({ hasText: pattern })
    .or(page.locator(`#${id}.error`))
    .waitFor();
  return status.textContent();
}

export async function assertSays(page, id, pattern) {
  assert.match(await outcome(page, id, pattern), pattern);
}

/** The panel is no wider than a phone, and its status is within sight of its main button. */
export async function assertFitsPhone(page, panel) {
  const [width, gap] = await page.locator(`[data-panel=${panel}]`).evaluate((section) => {
    const status = section.querySelector("[role=status]");
    status.textContent ||= "A status";
    const top = (each) => each.getBoundingClientRect().top;
    const button = section.querySelector(".primary");
    return [document.documentElement.scrollWidth, top(status) - top(button)];
  });
  assert.ok(width <= PHONE.width, `${panel} is ${width} pixels wide`);
  assert.ok(Math.abs(gap) < 120, `${panel}'s status is ${gap} pixels from its button`);
}

/** Searches, and gives the matching lines, best first. */
export async function search(page, query, lines) {
  if (lines) await page.getByLabel("Your lines").fill(lines.join("\n"));
  await page.getByLabel("What to look for").fill(query);
  await press(page, "Search");
  await page.locator("#search-stop:disabled").waitFor();
  return page.locator("#matches span").allTextContents();
}

/** The content of the file that the page saves. */
export async function saveEmbeddings(page) {
  const [download] = await Promise.all([
    page.waitForEvent("download"),
    press(page, "Save embeddings"),
  ]);
  return JSON.parse(await text(await download.createReadStream()));
}

/** Types the reference's texts, and compares the embeddings that the page saves with PyTorch's. */
export async function assertEmbeddingsMatch(page, device) {
  const lines = reference.texts.map((each) => each.replaceAll("\n", " ").trim());
  const matches = await search(page, lines[1], lines);
  await assertSays(
    page,
    "search-status",
    new RegExp(`12 lines .* on ${device}\\. .* in 1 of them`),
  );
  assert.deepEqual(matches.slice(0, 2), [lines[1], lines[2]]);

  const saved = await saveEmbeddings(page);
  assert.deepEqual(
    saved.map((each) => each.text),
    lines,
  );
  const errors = reference.embeddings.flatMap((row, line) =>
    row.map((value, feature) => Math.abs(saved[line].embedding[feature] - value)),
  );
  assert.ok(Math.max(...errors) <= 5e-5, `the largest error is ${Math.max(...errors)}`);
  return Math.max(...errors);
}

/** Chooses an example, which runs it, and gives its lines of output. */
export async function runExample(page, title) {
  await press(page, title);
  const status = await outcome(page, "code-status", /Finished/);
  const lines = await page.locator("#code-output pre").allTextContents();
  assert.match(status, /Finished/, lines.join("\n"));
  assert.equal(await page.locator("#code-output .error").count(), 0, lines.join("\n"));
  return lines;
}

/** The figures above the loss curve. */
export async function trainingFigures(page) {
  const [step, loss, correct, device] = await page.locator("#train-figures dd").allTextContents();
  return { step: Number(step), loss: Number(loss), correct: Number.parseInt(correct), device };
}
