// What a model's run gave, as elements.

import type { Profile } from "situ/full";
import { element, showFacts } from "../dom.ts";
import { formatTime, plural } from "../format.ts";
import type { Summary } from "./onnx-worker.ts";

const short = (value: number) =>
  String(Number.isSafeInteger(value) ? value : Number(value.toPrecision(4)));

export function factList(title: string, facts: [string, string][]): Element[] {
  const list = element("dl", { class: "facts" });
  showFacts(list, facts);
  return [element("h3", {}, title), list];
}

export function outputList({ name, type, first, range, size, notFinite }: Summary): Element[] {
  return factList(
    name,
    Object.entries({
      Type: type,
      Values: first.map(short).join(", ") + (size > first.length ? ", …" : ""),
      ...(range && { Range: `${short(range.least)} to ${short(range.most)}` }),
      ...(range && { Mean: short(range.mean) }),
      ...(notFinite > 0 && { "NaN or infinite": plural(notFinite, "value") }),
    }),
  );
}

export function kernelTable(title: string, { rows, totalMs }: Profile): Element[] {
  const heads = ["Kernel", "Calls", "Time"].map((text) => element("th", { scope: "col" }, text));
  const lines = rows.map(({ name, shapes, calls, ms }) => {
    const cells = [name, String(calls), formatTime(ms)].map((text) => element("td", {}, text));
    cells[0].append(element("small", {}, shapes));
    return element("tr", { style: `--share: ${(100 * ms) / totalMs || 0}%` }, ...cells);
  });
  return [
    element("h3", {}, `${title}: ${formatTime(totalMs)}`),
    element("table", { class: "kernels" }, element("tr", {}, ...heads), ...lines),
  ];
}
