// The last step of `scripts/build-web`: from wasm-bindgen's output and `js/` to what is shipped.

import { execFileSync } from "node:child_process";
import { cpSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { gzipSync } from "node:zlib";
import { rolldown } from "rolldown";
import { shortenNames } from "./shrink/names.js";
import { nameInOrder } from "./shrink/order.js";
import { respell } from "./shrink/spelling.js";

const [WASM, SCRIPT] = ["dist/situ.wasm", "dist/situ.js"];
/** The passes that are left out make a module shorter, but worse to compress. */
const OPTIMIZE = [
  "--low-memory-unused",
  "--zero-filled-memory",
  "--no-inline=*",
  "--skip-pass=merge-similar-functions",
  "--skip-pass=local-cse",
  "--skip-pass=code-folding",
  "-Oz",
  "-Oz",
];

/** A console shows an object by the name of its class. */
const MINIFY = {
  mangle: { keepNames: { class: true, function: false } },
  compress: { keepNames: { class: true, function: false } },
};

const run = (tool, ...args) =>
  execFileSync(process.execPath, [`node_modules/.bin/${tool}`, ...args], { stdio: "inherit" });

/** How many arguments each of a tensor's methods takes by its type, in alphabetical order. */
function argumentCounts() {
  const types = readFileSync("js/ops.ts", "utf8").split("interface Ops")[1];
  const signatures = types
    .match(/(?<=^ {2})\w+[<(][^)]*/gm)
    .map((text) => text.replace(/^(\w+)<.*?>/, "$1"))
    .sort();
  return signatures.map((signature) => signature.split(":").length - 1).join("");
}

async function bundle(input, file) {
  const define = { ARGUMENT_COUNTS: JSON.stringify(argumentCounts()) };
  const build = await rolldown({ input, platform: "neutral", transform: { define } });
  // The annotations tell users' bundlers what to leave alone.
  const comments = { annotation: true, jsdoc: false, legal: false };
  await build.write({ file, minify: MINIFY, comments });
}

run("tsc");
rmSync("dist/types/conformance.d.ts");
await bundle("js/index.ts", SCRIPT);
run("wasm-opt", ...OPTIMIZE, "build/situ_web_bg.wasm", "-o", WASM);
const [module, script] = shortenNames(readFileSync(WASM), readFileSync(SCRIPT, "utf8"));
writeFileSync(SCRIPT, script);
writeFileSync(WASM, nameInOrder(respell(module)));
run("wasm-opt", "--reorder-functions-by-name", "--strip-target-features", WASM, "-o", WASM);
// Binaryen has numbered the locals in its own way again.
writeFileSync(WASM, respell(readFileSync(WASM)));
for (const license of ["LICENSE-APACHE", "LICENSE-MIT"]) cpSync(`../${license}`, license);

await bundle("js/conformance.ts", "build/conformance/conformance.js");
cpSync("build/situ_web_conformance_bg.wasm", "build/conformance/conformance.wasm");
const { FAMILIES } = await import("./build/conformance/conformance.js");
for (const file of FAMILIES.flatMap((name) => [`${name}.jsonl`, `${name}.safetensors`])) {
  cpSync(`../crates/conformance/cases/${file}`, `build/conformance/cases/${file}`);
}

for (const file of [SCRIPT, WASM]) {
  console.log(`${file}: ${gzipSync(readFileSync(file), { level: 9 }).length} bytes gzipped`);
}
