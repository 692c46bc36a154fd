// Times Situ, jax-js and TensorFlow.js in one browser, and prints a table. See scripts/bench-web.

import { fileURLToPath } from "node:url";
import { parseArgs } from "node:util";
import { build } from "vite";
import { launch, open } from "../tests/support/browser.js";
import { serve } from "../tests/support/server.js";

const START_ROUNDS = 3;

const { values: flags, positionals: words } = parseArgs({
  options: { full: { type: "boolean" }, rounds: { type: "string", default: "7" } },
  allowPositionals: true,
});
const [scale, rounds] = [flags.full ? "full" : "small", Number(flags.rounds)];
if (!Number.isInteger(rounds) || rounds < 1)
  throw new Error("--rounds needs a whole number from 1");
const isWanted = (name) => words.length === 0 || words.some((word) => name.includes(word));

const root = fileURLToPath(new URL(".", import.meta.url));
const alias = { situ: fileURLToPath(new URL("../dist/situ.js", import.meta.url)) };
await build({ root, resolve: { alias }, build: { target: "es2023" }, logLevel: "error" });
const server = await serve({ "/": `${root}dist` });
const browser = await launch();

const call = (page, method, ...args) =>
  page.evaluate(([name, given]) => globalThis.bench[name](...given), [method, args]);

/** A page of its own has no compiled shader, script or wasm from an earlier one. */
async function timeStarts(engines) {
  const times = engines.map(() => []);
  for (let round = 0; round < START_ROUNDS; round++) {
    for (const [index, all] of times.entries()) {
      const page = await open(browser, server.url);
      all.push(await call(page, "start", index));
      await page.close();
    }
  }
  return times.map((all) => all.sort((a, b) => a - b)[START_ROUNDS >> 1]);
}

const printRow = (...cells) => console.log(`| ${cells.join(" | ")} |`);
const ratio = (value) => `${value.toFixed(2)}×`;

/** Prints one workload's times, and returns each peer's time over Situ's. */
function report(name, about, times) {
  const ratios = times.slice(1).map((ms) => ms / times[0]);
  printRow(`\`${name}\``, about, ...times.map((ms) => ms.toFixed(1)), ...ratios.map(ratio));
  return ratios;
}

try {
  const page = await open(browser, server.url);
  const { adapter, engines, workloads } = await call(page, "describe", scale);
  const peers = engines.slice(1);
  console.log(
    `Chromium ${browser.version()} on ${adapter}. Medians in ms; above 1×, Situ is ahead.\n`,
  );
  const heads = ["Workload", "Size", ...engines, ...peers.map((peer) => `${peer} ÷ Situ`)];
  printRow(...heads);
  printRow(...heads.map((_, column) => (column < 2 ? "---" : "--:")));

  const all = [];
  for (const [index, { name, about }] of workloads.entries()) {
    if (isWanted(name))
      all.push(report(name, about, await call(page, "workload", scale, index, rounds)));
  }
  if (isWanted("start"))
    all.push(report("start", "a new page, to a 256×256 product", await timeStarts(engines)));
  if (all.length > 0) {
    const mean = (peer) => all.reduce((product, row) => product * row[peer], 1) ** (1 / all.length);
    printRow(
      "**Geometric mean**",
      "",
      ...engines.map(() => ""),
      ...peers.map((_, peer) => `**${ratio(mean(peer))}**`),
    );
  }
  if (isWanted("new_length")) {
    report(
      "new_length",
      "a BERT layer of width 64, first run",
      await call(page, "newLength", rounds),
    );
  }
} finally {
  await browser.close();
  server.close();
}
