import { Activity } from "../activity.ts";
import { Background } from "../background/background.ts";
import { byId, element, say } from "../dom.ts";
import { keepDraft, keepValue } from "../fields.ts";
import { formatTime, plural } from "../format.ts";
import { hub, hubUrl } from "../hub.ts";
import { forget, isKept } from "./files.ts";
import { MAX_TOKENS } from "./tokenizer.ts";
import type { Embedding, jobs } from "./worker.ts";

const [MAX_LINES, MAX_CHARACTERS, SHOWN] = [2000, 500_000, 8];
const MODEL = "sentence-transformers/all-MiniLM-L6-v2";
const FILES = {
  tokenizer: {
    url: hubUrl(MODEL, "tokenizer.json"),
    sha256: "be50c3628f2bf5bb5e3a7f17b1f74611b2561a3a27eeab05e5aa30f411572037",
  },
  weights: {
    url: hubUrl(MODEL, "model.safetensors"),
    sha256: "53aa51172d142c89d9012cce15ae4d6cc0ca6895895114379cacb4fab128d9db",
  },
};

type Job = (signal: AbortSignal) => Promise<void>;

const query = keepValue(byId<HTMLInputElement>("query"), "query");
const lines = byId<HTMLTextAreaElement>("lines");
const save = byId<HTMLButtonElement>("save-embeddings");
const matches = byId("matches");
const forgetButton = byId("forget-model");
const activity = new Activity("search");
const { status } = activity;
const spawn = () => new Worker(new URL("./worker.ts", import.meta.url), { type: "module" });
const model = new Background<typeof jobs>(activity, spawn);
/** What is to run next. A job that is asked for again while it waits runs once. */
const waiting = new Set<Job>();
/** Whether typing searches. A download or a stopped search starts only when it is asked for. */
let isLive = false;

async function embed(texts: string[], signal: AbortSignal) {
  isLive = false;
  const answer = await model.run("embed", { texts, files: FILES }, signal);
  isLive = true;
  return answer;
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

async function search(signal: AbortSignal): Promise<void> {
  const texts = [...new Set(readLines().map(({ text }) => text))];
  const question = query.value.trim();
  if (!question) {
    matches.replaceChildren();
    return say(status, "Type what to look for.");
  }
  const { found, ms, device } = await embed([...texts, question], signal);
  const { vector: wanted } = found.pop() as Embedding;
  const ranked = found.map(({ vector }, index) => ({
    text: texts[index],
    score: vector.reduce((sum, value, at) => sum + value * wanted[at], 0),
  }));
  ranked.sort((a, b) => b.score - a.score);

  const ranking = `Ranked ${plural(texts.length, "line")} in ${formatTime(ms)} on ${device}.`;
  say(status, ranking + noteOnCuts(found));
  matches.replaceChildren(...ranked.slice(0, SHOWN).map(matchItem));
  save.disabled = false;
}

/** Saves the lines as they are now, which may be newer than the last search. */
async function saveEmbeddings(signal: AbortSignal): Promise<void> {
  const filled = readLines();
  const texts = filled.map(({ text }) => text);
  const { found } = await embed(texts, signal);
  saveJson(filled.map((each, at) => ({ ...each, embedding: [...found[at].vector] })));
  say(status, `Saved the embeddings of ${plural(filled.length, "line")}.${noteOnCuts(found)}`);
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

async function runWaiting(signal: AbortSignal): Promise<void> {
  try {
    for (const job of waiting) {
      waiting.delete(job);
      await job(signal);
    }
  } catch (error) {
    waiting.clear();
    matches.replaceChildren();
    throw error;
  }
}

/** Runs `job` now, or after the one that is running. */
async function request(job: Job): Promise<void> {
  waiting.add(job);
  if (activity.isBusy) return;
  await activity.run(runWaiting);
  forgetButton.hidden = !(await isKept(FILES.weights));
}

const refresh = () => (isLive || activity.isBusy) && request(search);

keepDraft(lines, "lines", byId("lines-versions"), refresh);
query.oninput = lines.onchange = refresh;
save.onclick = () => request(saveEmbeddings);
byId("search-form").onsubmit = (event) => {
  event.preventDefault();
  void request(search);
};
forgetButton.onclick = async () => {
  for (const file of Object.values(FILES)) await forget(file);
  isLive = false;
  forgetButton.hidden = true;
  say(status, "The cached model is deleted.");
  query.focus();
};

forgetButton.hidden = !(await isKept(FILES.weights));
const source = forgetButton.hidden
  ? `downloads the model, 91 MB, from ${hub}`
  : "loads the model from this browser’s cache";
say(status, `The first search ${source}.`);
