// The types of `situ/full`, and the programs of its guides.

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import { fileURLToPath } from "node:url";
import { read } from "./support/full.js";

const inPackage = (path) => fileURLToPath(new URL(`../${path}`, import.meta.url));

// Inside the package, its own name finds it.
const folder = mkdtempSync(inPackage("build/types-"));
after(() => rmSync(folder, { recursive: true }));

test("the guides' programs type-check, wrong uses do not, and `situ` has none of these types", () => {
  const guides = read("docs/javascript-full.md") + read("docs/browser-models.md");
  const examples = [...guides.matchAll(/^```ts\n(.*?)^```/gms)];
  assert.ok(examples.length > 2);
  examples.forEach(([, code], i) => writeFileSync(join(folder, `example${i}.ts`), code));
  writeFileSync(join(folder, "uses.ts"), read("web/tests/types/full.ts"));
  const compilerOptions = {
    target: "es2022",
    module: "nodenext",
    strict: true,
    noEmit: true,
    types: [],
  };
  writeFileSync(join(folder, "tsconfig.json"), JSON.stringify({ compilerOptions }));
  const { status, stdout } = spawnSync(process.execPath, [
    inPackage("node_modules/.bin/tsc"),
    "-p",
    folder,
  ]);
  assert.equal(status, 0, String(stdout));
});
