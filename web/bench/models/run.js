// Times real models in Situ, onnxruntime-web and wllama, in one browser. See scripts/bench-web.

import { readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { parseArgs } from "node:util";
import { launch, open } from "../../tests/support/browser.js";
import { modelFolder } from "../../tests/support/models.js";
import { serve } from "../../tests/support/server.js";

const { values: flags, positionals: words } = parseArgs({
  options: { models: { type: "boolean" }, rounds: { type: "string", default: "5" } },
  allowPositionals: true,
});
const chosen = (all) =>
  all.some((it) => words.includes(it)) ? all.filter((it) => words.includes(it)) : all;

const root = fileURLToPath(new URL("../../..", import.meta.url));
const smollm2 = JSON.parse(readFileSync(`${root}/crates/cli/tests/references/smollm2.json`));
const server = await serve({
  "/": root,
  "/models/": await modelFolder(),
  "/blank": (_, response) => response.writeHead(200, { "content-type": "text/html" }).end("<p>"),
});
const browser = await launch();

const call = (page, name, ...args) =>
  page.evaluate(
    async ([name, args]) => (await import("/web/bench/models/engines.js"))[name](...args),
    [name, args],
  );
const median = (times) => times.toSorted((a, b) => a - b)[times.length >> 1];

/** Each engine's time to its first result, and then its medians. They take turns, in pages of their own. */
async function race(engines, name, device) {
  const racers = [];
  for (const engine of engines) {
    const page = await open(browser, `${server.url}/blank`);
    const cold = await call(
      page,
      "start",
      engine,
      name,
      device,
      name === "smollm2" && smollm2,
    ).catch((error) => {
      if (racers.length === 0) throw error;
      console.log(`| ${name} | ${device} | ${engine} failed: ${error.message.split("\n")[0]} |`);
    });
    if (cold) racers.push({ page, cold, turns: [] });
    else await page.close();
  }
  for (let round = 0; round < Number(flags.rounds); round++) {
    for (const { page, turns } of racers)
      turns.push(await call(page, "again", device === "gpu" ? 4 : 16));
  }
  for (const { page } of racers) await page.close();
  return racers.map(({ cold, turns }) => [
    cold,
    ...turns[0].map((_, at) => median(turns.map((it) => it[at]))),
  ]);
}

try {
  console.log(
    `${await browser.version()}. Times in ms; above 1×, Situ is ahead of the peer's best build.\n`,
  );
  console.log("| Model | Device | Of | Situ | Peer | Peer ÷ Situ |\n|---|---|---|--:|--:|--:|");
  for (const device of chosen(["gpu", "cpu"])) {
    for (const name of chosen(["minilm", "resnet18", "piper", "smollm2"])) {
      const ort = device === "gpu" ? ["ortJsep", "ortNative"] : ["ortWasm"];
      const [engines, ...measures] =
        name === "smollm2"
          ? [["situLanguage", "wllama"], "first result", "prompt", "new token"]
          : [["situOnnx", ...ort], "first result", "run"];
      const [own, ...peers] = await race(engines, name, device);
      measures.forEach((measure, at) => {
        const best = Math.min(...peers.map((times) => times[at]));
        const against =
          peers.length > 0 ? `${best.toFixed(1)} | ${(best / own[at]).toFixed(2)}×` : " | ";
        console.log(`| ${name} | ${device} | ${measure} | ${own[at].toFixed(1)} | ${against} |`);
      });
    }
  }
} finally {
  await browser.close();
  server.close();
}
