import { usableDevices } from "../devices.ts";
import { byId, element, say, toggles } from "../dom.ts";
import { formatMs, measure, Problem } from "./measure.ts";
import { situOn } from "./situ.ts";
import { type Scale, type Workload, workloads } from "./workloads.ts";

/** The first only warms up. */
const ROUNDS = 4;

const scale = byId<HTMLSelectElement>("bench-scale");
const status = byId("bench-status");
const chart = byId<HTMLTableElement>("bench-chart");
const engines = () => usableDevices().map((device) => situOn(device, device.kind.toUpperCase()));

function row({ name, about }: Workload, times: number[] = []): HTMLElement {
  const bars = engines().map((engine, index) =>
    element(
      "div",
      { class: "timing", "data-device": engine.name },
      element("span", {}, engine.name),
      element("i", { style: `--share: ${(100 * times[index]) / Math.max(...times) || 0}%` }),
      element("span", {}, index < times.length ? `${formatMs(times[index])} ms` : "–"),
    ),
  );
  const heading = element("th", { scope: "row" }, name, element("small", {}, about));
  return element("tr", {}, heading, element("td", {}, ...bars));
}

function showEmptyChart(): Workload[] {
  const all = workloads(scale.value as Scale);
  chart.replaceChildren(...all.map((workload) => row(workload)));
  return all;
}

async function run(signal: AbortSignal): Promise<void> {
  scale.disabled = true;
  try {
    const all = showEmptyChart();
    for (const [index, workload] of all.entries()) {
      say(status, `Measuring ${workload.name}, ${index + 1} of ${all.length}…`);
      const problems = Array<Problem>(ROUNDS).fill(new Problem(workload));
      chart.rows[index].replaceWith(row(workload, await measure(engines(), problems, { signal })));
    }
    say(status, "Done, and every result was right.");
  } finally {
    scale.disabled = false;
    for (const device of usableDevices()) device.emptyCache();
  }
}

scale.onchange = showEmptyChart;
showEmptyChart();
toggles(byId("bench-toggle"), status, run);
