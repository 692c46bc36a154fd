// Two shaders and their options, to be checked and ranked on this browser's GPU.

import threePasses from "../../../../crates/cli/tests/shaders/scan.wgsl?raw";
import oneWorkgroup from "../../../../crates/cli/tests/shaders/scan_single.wgsl?raw";
import { byId, say, toggles } from "../dom.ts";
import { Draft } from "../drafts.ts";
import { showVersions } from "../versions.ts";
import { type Report, showRows } from "./results.ts";
import type { Answer, Job } from "./worker.ts";

const EXAMPLE = {
  a: `// situ bench: --length N --length sums=N/BLOCK
// situ bench: pass scan_blocks --threads N
// situ bench: pass scan_sums --groups 1
// situ bench: pass add_sums --threads N
${threePasses}`,
  b: `// situ bench: --length N --groups 1\n${oneWorkgroup}`,
  options: "--set N=16384 --sweep BLOCK=128,256",
};

const status = byId("shaders-status");
const results = byId("shaders-results");

const [a, b, options] = Object.entries(EXAMPLE).map(([name, original]) => {
  const [input, draft] = [
    byId<HTMLTextAreaElement>(`shader-${name}`),
    new Draft(`shaders/${name}`, original),
  ];
  const field = { get: () => input.value, set: (text: string) => (input.value = text) };
  field.set(draft.load());
  input.oninput = () => draft.save(input.value);
  showVersions(byId(`shader-${name}-versions`), draft, field);
  byId("shaders-restore").addEventListener("click", () => draft.replace(field.set(original)));
  return input;
});

/** Each run gets a new worker, so that it can be stopped and leaves nothing behind. */
function rank(job: Job, signal: AbortSignal): Promise<Report> {
  const worker = new Worker(new URL("./worker.ts", import.meta.url), { type: "module" });
  worker.postMessage(job);
  return new Promise<Report>((resolve, reject) => {
    signal.onabort = reject;
    worker.onerror = () => reject("The bench stopped. Try a shorter shader or smaller sizes.");
    worker.onmessage = ({ data }: MessageEvent<Answer>) =>
      "report" in data ? resolve(data.report) : reject(data.error);
  }).finally(() => worker.terminate());
}

async function run(signal: AbortSignal): Promise<void> {
  const texts = Object.entries({ "a.wgsl": a.value, "b.wgsl": b.value });
  const shaders = Object.fromEntries(texts.filter(([, text]) => text.trim()));
  if (Object.keys(shaders).length === 0) throw new Error("Paste a compute shader first.");
  const files = [...(byId<HTMLInputElement>("shaders-files").files ?? [])];
  results.replaceChildren();
  say(status, "Checking and timing…");
  const { rows, notes } = await rank({ shaders, files, options: options.value }, signal);
  showRows(results, rows);
  const rejected = rows.filter((row) => row.error).length;
  const tally = `${rows.length - rejected} timed, ${rejected} rejected.`;
  say(status, [tally, ...notes.map((note) => `Note: ${note}.`)].join(" "));
}

byId("shaders-restore").addEventListener("click", () => {
  results.replaceChildren();
  say(status, "");
});
toggles(byId("shaders-toggle"), status, run);
