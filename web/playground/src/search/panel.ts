import { defaultDevice } from "situ";
import { byId, complain, element, isDeviceLost, say } from "../dom.ts";
import { loadDraft, saveDraft } from "../drafts.ts";
import { Embedder, WEIGHTS_FILE } from "./embedder.ts";
import { clearCache, hub, isCached } from "./hub.ts";
import { MAX_TOKENS } from "./tokenizer.ts";

const [MAX_LINES, MAX_CHARACTERS, SHOWN] = [2000, 500_000, 8];

const query = byId<HTMLInputElement>("query");
const lines = byId<HTMLTextAreaElement>("lines");
const progress = byId<HTMLProgressElement>("search-progress");
const save = byId<HTMLButtonElement>("save-embeddings");
const status = byId("search-status");
const matches = byId("matches");
const forget = byId("forget-model");
const embedder = new Embedder();
let stale = false;

function report(text: string, share?: number): void {
  if (status.textContent !== text) say(status, text);
  progress.hidden = false;
  if (share === undefined) progress.removeAttribute("value");
  else progress.value = share;
}

function readLines(): string[] {
  const texts = lines.value.split("\n").map((line) => line.trim());
  const distinct = [...new Set(texts.filter(Boolean))];
  if (distinct.length === 0) throw new Error("Write some lines to search.");
  if (distinct.length > MAX_LINES || lines.value.length + query.value.length > MAX_CHARACTERS) {
    throw new Error(
      `Remove some text: the limit is ${MAX_LINES} lines and ${MAX_CHARACTERS} characters.`,
    );
  }
  return distinct;
}

async function search(): Promise<void> {
  const [texts, question] = [readLines(), query.value.trim()];
  if (!question) {
    matches.replaceChildren();
    return say(status, "Type what to look for.");
  }
  if (!embedder.isLoaded) report("Loading the model…");
  const found = await embedder.embed(texts, report);
  const start = performance.now();
  const [{ vector: wanted }] = await embedder.embed([question], report);
  const ranked = found.map(({ vector }, index) => ({
    text: texts[index],
    score: vector.reduce((sum, value, at) => sum + value * wanted[at], 0),
  }));
  ranked.sort((a, b) => b.score - a.score);

  const ms = Math.round(performance.now() - start);
  const cut = found.filter((embedding) => embedding.cut).length;
  const note = cut > 0 ? ` Only the first ${MAX_TOKENS} tokens count in ${cut} of them.` : "";
  say(status, `Ranked ${texts.length} lines in ${ms} ms on ${defaultDevice()}.${note}`);
  matches.replaceChildren(...ranked.slice(0, SHOWN).map(matchItem));
  save.disabled = false;
  save.onclick = () =>
    saveJson(found.map(({ vector }, at) => ({ text: texts[at], embedding: [...vector] })));
}

function matchItem({ text, score }: { text: string; score: number }): HTMLElement {
  const style = `--share: ${Math.max(0, 100 * score)}%`;
  return element("li", { style }, element("b", {}, score.toFixed(2)), element("span", {}, text));
}

function saveJson(value: unknown): void {
  const href = URL.createObjectURL(new Blob([JSON.stringify(value)], { type: "application/json" }));
  element("a", { href, download: "embeddings.json" }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** Weights that were lost with the GPU come back from the cache. */
function searchAfterLoss(error: unknown): Promise<void> {
  if (!isDeviceLost(error)) throw error;
  embedder.unload();
  return search();
}

function fail(error: unknown): void {
  matches.replaceChildren();
  complain(status, error);
}

/** Searches now, or once more after the search that is running. */
async function refresh(): Promise<void> {
  stale = true;
  if (matches.ariaBusy) return;
  matches.ariaBusy = "true";
  while (stale) {
    stale = false;
    await search().catch(searchAfterLoss).catch(fail);
  }
  matches.ariaBusy = null;
  progress.hidden = true;
  forget.hidden = !(await isCached(WEIGHTS_FILE));
}

lines.value = loadDraft("lines") ?? lines.defaultValue;
lines.oninput = () => saveDraft("lines", lines.value, lines.defaultValue);
// A download of this size starts only when it is asked for.
query.oninput = lines.onchange = () => embedder.isLoaded && refresh();
byId("search-form").onsubmit = (event) => {
  event.preventDefault();
  void refresh();
};
forget.onclick = async () => {
  await clearCache();
  forget.hidden = true;
  say(status, "The cached model is deleted.");
  query.focus();
};

forget.hidden = !(await isCached(WEIGHTS_FILE));
const source = forget.hidden
  ? `downloads the model, 91 MB, from ${hub}`
  : "loads the model from this browser’s cache";
say(status, `The first search ${source}.`);
