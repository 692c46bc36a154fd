// Runs the conformance corpus, and writes a report to send with a bug.

import { defaultDevice, type Device } from "situ/full";
import type * as Conformance from "../../../js/conformance.ts";
import { version } from "../../../package.json";
import { byId, complain, say, toggles } from "../dom.ts";
import { adapterFacts, limitFacts } from "./facts.ts";

const progress = byId<HTMLProgressElement>("check-progress");
const text = byId<HTMLTextAreaElement>("check-report");
const copy = byId<HTMLButtonElement>("check-copy");
const status = byId("check-status");

function tally({ passed, failures, skipped, total }: Conformance.Report): string {
  const left = total - passed - failures.length - skipped;
  const counts = `${passed} passed, ${failures.length} failed, ${skipped} skipped`;
  return left > 0 ? `${counts}, ${left} not run` : counts;
}

async function load(): Promise<typeof Conformance> {
  const address = new URL("conformance.js", document.baseURI).href;
  return import(/* @vite-ignore */ address).catch(() => {
    throw new Error("Cannot download the corpus. Check your connection, and reload the page.");
  });
}

/** A run that is stopped gives its report so far, but one that is still downloading has none. */
function run(device: Device, signal: AbortSignal): Promise<Conformance.Report> {
  return new Promise((resolve, reject) => {
    signal.onabort = reject;
    function onProgress(soFar: Conformance.Report): void {
      if (signal.aborted) return;
      signal.onabort = null;
      progress.value = (soFar.passed + soFar.failures.length + soFar.skipped) / soFar.total;
      say(status, `On ${device}: ${tally(soFar)}`);
    }
    load()
      .then(({ runCorpus }) => runCorpus(device.kind, { signal, onProgress }))
      .then(resolve, reject);
  });
}

async function check(signal: AbortSignal): Promise<void> {
  const device = defaultDevice();
  const facts = { Browser: navigator.userAgent, ...adapterFacts(device), ...limitFacts(device) };
  say(status, "Loading the corpus…");
  progress.removeAttribute("value");
  progress.hidden = false;
  text.hidden = copy.disabled = true;
  try {
    const report = await run(device, signal);
    (report.failures.length > 0 ? complain : say)(status, `On ${device}: ${tally(report)}`);
    text.value = [
      `Situ ${version} on ${device}: ${tally(report)}`,
      ...Object.entries(facts).map(([name, value]) => `${name}: ${value}`),
      ...report.failures.map(({ id, reason }) => `FAILED ${id}: ${reason}`),
    ].join("\n");
    text.hidden = copy.disabled = false;
  } finally {
    progress.hidden = true;
  }
}

toggles(byId("check-toggle"), status, check);
copy.onclick = async () => {
  text.select();
  try {
    await navigator.clipboard.writeText(text.value);
    say(status, "The report is copied.");
  } catch {
    say(status, "The browser would not copy the report, so it is selected for you to copy.");
  }
};
