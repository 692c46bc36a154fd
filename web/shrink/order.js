// Puts similar functions side by side, where gzip can see what they share.

import { bodiesIn, CUSTOM, number, sectionsOf, sized, vector, withSections } from "./binary.js";

/** Functions are alike if they share runs of this many bytes. */
const RUN = 6;
/** A run that more functions have than this is always near, and tells nothing. */
const COMMON = 60;
/** Most of the 32 KB that gzip looks back. */
const WINDOW = 24_000;

/** Greedily takes the function that has the largest share of its runs in the window behind it. */
function similarOrder(bodies) {
  const runs = bodies.map(
    (body) =>
      new Set(Array.from({ length: body.length - RUN + 1 }, (_, i) => body.readUIntLE(i, RUN))),
  );
  const owners = new Map();
  runs.forEach((own, index) =>
    own.forEach((run) => owners.get(run)?.push(index) ?? owners.set(run, [index])),
  );
  const shared = bodies.map(() => 0);
  const inWindow = new Map();
  const count = (index, change) => {
    for (const run of runs[index]) {
      if (owners.get(run).length > COMMON) continue;
      const before = inWindow.get(run) ?? 0;
      inWindow.set(run, before + change);
      if (before === 0 || before + change === 0)
        for (const owner of owners.get(run)) shared[owner] += change;
    }
  };
  const score = (index) => shared[index] / (runs[index].size + 20);
  const [order, left] = [[], new Set(bodies.keys())];
  for (let oldest = 0, bytes = 0; left.size > 0;) {
    const next = [...left].reduce((best, index) => (score(index) > score(best) ? index : best));
    left.delete(next);
    order.push(next);
    count(next, 1);
    for (
      bytes += bodies[next].length;
      bytes > WINDOW && oldest < order.length - 1;
      bytes -= bodies[order[oldest++]].length
    )
      count(order[oldest], -1);
  }
  return order;
}

/** Names the functions so that, once Binaryen has sorted them by name, similar ones lie together. */
export function nameInOrder(module) {
  const imported = WebAssembly.Module.imports(new WebAssembly.Module(module)).filter(
    ({ kind }) => kind === "function",
  ).length;
  const ranks = [];
  similarOrder(bodiesIn(module)).forEach((index, rank) => (ranks[index] = rank));
  const names = ranks.map((rank, index) => [
    ...number(imported + index),
    ...sized(Buffer.from(`f${String(rank).padStart(6, "0")}`)),
  ]);
  const kept = sectionsOf(module).filter(
    ({ id, body }) => id !== CUSTOM || body.includes("target_features"),
  );
  const body = [...sized(Buffer.from("name")), 1, ...sized(vector(names))];
  return withSections(module, [...kept, { id: CUSTOM, body }]);
}
