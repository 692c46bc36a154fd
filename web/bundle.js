// The last step of `scripts/build-web`: from wasm-bindgen's output and `js/` to what is shipped.

import { execFileSync } from "node:child_process";
import { cpSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { resolve } from "node:path";
import { gzipSync } from "node:zlib";
import { rolldown } from "rolldown";
import { shortenNames } from "./shrink/names.js";
import { nameInOrder } from "./shrink/order.js";
import { respell } from "./shrink/spelling.js";

const LEAN = { name: "situ", source: "js", built: "build", ops: ["js/ops.ts"] };
const FULL = {
  name: "full",
  source: "js/full",
  built: "build/full",
  ops: ["js/ops.ts", "js/full/ops.ts", "js/full/layer-ops.ts"],
};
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
function argumentCounts(files) {
  const types = files.map(
    (file) => readFileSync(file, "utf8").split(/export interface \w*Ops /)[1],
  );
  const signatures = types
    .join("")
    .match(/(?<=^ {2})\w+[<(][^)]*/gm)
    .map((text) => text.replace(/^(\w+)<.*?>/, "$1"))
    .sort();
  return signatures.map((signature) => signature.split(":").length - 1).join("");
}

async function bundle(input, file, options) {
  const build = await rolldown({ input, platform: "neutral", ...options });
  // The annotations tell users' bundlers what to leave alone.
  const comments = { annotation: true, jsdoc: false, legal: false };
  await build.write({ file, minify: MINIFY, comments });
}

/** Writes the types and the script of one build, and its module as it was compiled. */
async function assemble({ name, source, built, ops }) {
  run("tsc", "--project", source === "js" ? "." : source);
  const define = {
    ARGUMENT_COUNTS: JSON.stringify(argumentCounts(ops)),
    WASM_FILE: JSON.stringify(`./${name}.wasm`),
  };
  const alias = { "#wasm": resolve(built, "situ_web.js") };
  await bundle(`${source}/index.ts`, `dist/${name}.js`, {
    transform: { define },
    resolve: { alias },
  });
  cpSync(`${built}/situ_web_bg.wasm`, `dist/${name}.wasm`);
}

function shrink({ name }) {
  const [wasm, js] = [`dist/${name}.wasm`, `dist/${name}.js`];
  run("wasm-opt", ...OPTIMIZE, wasm, "-o", wasm);
  const [module, script] = shortenNames(readFileSync(wasm), readFileSync(js, "utf8"));
  writeFileSync(js, script);
  writeFileSync(wasm, nameInOrder(respell(module)));
  run("wasm-opt", "--reorder-functions-by-name", "--strip-target-features", wasm, "-o", wasm);
  // Binaryen has numbered the locals in its own way again.
  writeFileSync(wasm, respell(readFileSync(wasm)));
  const sizes = [js, wasm].map((file) => gzipSync(readFileSync(file), { level: 9 }).length);
  console.log(`${js} and ${wasm}: ${sizes.join(" + ")} = ${sizes[0] + sizes[1]} bytes gzipped`);
}

async function assembleCorpus() {
  await bundle("js/conformance.ts", "build/conformance/conformance.js");
  cpSync("build/situ_web_conformance_bg.wasm", "build/conformance/conformance.wasm");
  const { FAMILIES } = await import("./build/conformance/conformance.js");
  for (const file of FAMILIES.flatMap((name) => [`${name}.jsonl`, `${name}.safetensors`])) {
    cpSync(`../crates/conformance/cases/${file}`, `build/conformance/cases/${file}`);
  }
}

await assemble(FULL);
if (!process.argv.includes("--quick")) {
  await assemble(LEAN);
  rmSync("dist/types/conformance.d.ts");
  [LEAN, FULL].forEach(shrink);
  await assembleCorpus();
  for (const license of ["LICENSE-APACHE", "LICENSE-MIT"]) cpSync(`../${license}`, license);
  cpSync("node_modules/@huggingface/jinja/LICENSE", "dist/LICENSE-huggingface-jinja");
}
