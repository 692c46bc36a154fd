import { defaultDevice } from "situ";
import { byId, complain, element, isDeviceLost, say } from "../dom.ts";
import { Draft } from "../drafts.ts";
import { showVersions } from "../versions.ts";
import { Embedder, type Embedding, WEIGHTS_FILE } from "./embedder.ts";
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
const draft = new Draft("lines", lines.defaultValue);
/** What is to run next. A job that is asked for again while it waits runs once. */
const jobs = new Set<() => Promise<void>>();

function report(text: string, share?: number): void {
  if (status.textContent !== text) say(status, text);
  progress.hidden = false;
  if (share === undefined) progress.removeAttribute("value");
  else progress.value = share;
}

/** The lines that are not blank, each with its number. */
function readLines(): { line: number; text: string }[] {
  const all = lines.value.split("\n").map((text, at) => ({ line: at + 1, text: text.trim() }));
  const filled = all.filter(({ text }) => text);
  if (filled.length === 0) throw new Error("Write some lines to search.");
  if (filled.length > MAX_LINES || lines.value.length + query.value.length > MAX_CHARACTERS) {
    throw new Error(
      `Remove some text: the limit is ${MAX_LINES} lines and ${MAX_CHARACTERS} characters.`,
    );
  }
  return filled;
}

function noteOnCuts(found: Embedding[]): string {
  const cut = found.filter((embedding) => embedding.cut).length;
  return cut > 0 ? ` Only the first ${MAX_TOKENS} tokens count in ${cut} of them.` : "";
}

async function search(): Promise<void> {
  const texts = [...new Set(readLines().map(({ text }) => text))];
  const question = query.value.trim();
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
  const note = noteOnCuts(found);
  say(status, `Ranked ${texts.length} lines in ${ms} ms on ${defaultDevice()}.${note}`);
  matches.replaceChildren(...ranked.slice(0, SHOWN).map(matchItem));
  save.disabled = false;
}

/** Saves the lines as they are now, which may be newer than the last search. */
async function saveEmbeddings(): Promise<void> {
  const filled = readLines();
  const texts = filled.map(({ text }) => text);
  const found = await embedder.embed(texts, report);
  saveJson(filled.map((each, at) => ({ ...each, embedding: [...found[at].vector] })));
  say(status, `Saved the embeddings of ${filled.length} lines.${noteOnCuts(found)}`);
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
function retryAfterLoss(job: () => Promise<void>, error: unknown): Promise<void> {
  if (!isDeviceLost(error)) throw error;
  embedder.unload();
  return job();
}

function fail(error: unknown): void {
  matches.replaceChildren();
  complain(status, error);
}

/** Runs `wanted` now, or after the job that is running. */
async function request(wanted: () => Promise<void>): Promise<void> {
  jobs.add(wanted);
  if (matches.ariaBusy) return;
  matches.ariaBusy = "true";
  for (const job of jobs) {
    jobs.delete(job);
    await job()
      .catch((error) => retryAfterLoss(job, error))
      .catch(fail);
  }
  matches.ariaBusy = null;
  progress.hidden = true;
  forget.hidden = !(await isCached(WEIGHTS_FILE));
}

// A download of this size starts only when it is asked for.
const refresh = () => embedder.isLoaded && request(search);

lines.value = draft.load();
lines.oninput = () => draft.save(lines.value);
showVersions(byId("lines-versions"), draft, {
  get: () => lines.value,
  set(text) {
    lines.value = text;
    void refresh();
  },
});
query.oninput = lines.onchange = refresh;
save.onclick = () => request(saveEmbeddings);
byId("search-form").onsubmit = (event) => {
  event.preventDefault();
  void request(search);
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
