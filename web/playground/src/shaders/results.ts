// The variants from the fastest down, and then those that were rejected.

import { formatMs } from "../bench/measure.ts";
import { element } from "../dom.ts";

export interface Report {
  rows: Row[];
  notes: string[];
}

interface Row {
  name: string;
  /** Only rows with the same were compared. */
  shape: string;
  checked?: boolean;
  seconds?: number | null;
  passes?: { name: string; dispatches: number; seconds: number }[];
  error: string | null;
  difference?: Picture | null;
  warnings: string[];
  /** Why it is not portable. A variant that could not be made has none to tell. */
  obstacles?: string[];
}

interface Picture {
  width: number;
  height: number;
  rgb: number[];
}

export function showRows(list: HTMLElement, rows: Row[]): void {
  const time = (row: Row) => row.seconds ?? Number.MAX_VALUE;
  const place = (row: Row) => rows.findIndex(({ shape }) => shape === row.shape);
  const ranked = rows.toSorted((a, b) => place(a) - place(b) || time(a) - time(b));
  const longest = Math.max(...rows.map((row) => row.seconds ?? 0));
  list.replaceChildren(...ranked.map((row) => item(row, longest)));
}

function item(row: Row, longest: number): HTMLElement {
  const bar = (name: string, seconds: number) =>
    element(
      "div",
      { class: "timing" },
      element("span", {}, name),
      element("i", { style: `--share: ${(100 * seconds) / longest || 0}%` }),
      element("span", {}, `${formatMs(1000 * seconds)} ms`),
    );
  const made = element("li", {}, element("h3", {}, row.name), element("small", {}, row.shape));
  const note = (text: string, kind = "") =>
    made.append(element("p", { class: `status ${kind}` }, text));

  if (row.error) note(`Rejected: ${row.error}`, "error");
  else made.append(bar(row.checked ? "Checked" : "Not checked", row.seconds ?? 0));
  for (const { name, dispatches, seconds } of row.passes ?? []) {
    made.append(bar(dispatches > 1 ? `${name} ×${dispatches}` : name, seconds));
  }
  if (row.difference) made.append(draw(row.difference));
  for (const warning of row.warnings) note(`Warning: ${warning}`);
  if (row.obstacles?.length) note(`Not portable: ${row.obstacles.join("; ")}`);
  else if (row.obstacles) note("Portable");
  return made;
}

function draw({ width, height, rgb }: Picture): HTMLElement {
  const image = new ImageData(width, height);
  image.data.fill(255);
  for (const [index, level] of rgb.entries()) image.data[index + Math.floor(index / 3)] = level;
  const canvas = element("canvas", {
    role: "img",
    "aria-label": "Where the results differ, in red",
  });
  Object.assign(canvas, { width, height }).getContext("2d")?.putImageData(image, 0, 0);
  return canvas;
}
