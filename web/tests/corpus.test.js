// The whole conformance corpus in Chromium, and every shader variant through its compiler.

import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { availableParallelism } from "node:os";
import { test } from "node:test";
import { launch, open } from "./support/browser.js";
import { inRepository, startSession } from "./support/session.js";

const RUNNER = "/web/build/conformance/conformance.js";
const folder = inRepository("crates/conformance/cases");
const lines = readdirSync(folder)
  .filter((name) => name.endsWith(".jsonl"))
  .flatMap((name) => readFileSync(`${folder}/${name}`, "utf8").trim().split("\n"));

const { server, visit } = await startSession();

/** Runs the cases of every `parts`th op, in a browser of their own. */
async function run(t, device, part = 0, parts = 1) {
  const browser = await launch();
  t.after(() => browser.close());
  const page = await open(browser, `${server.url}/blank`);
  const report = await page.evaluate(
    async ([runner, device, part, parts]) => {
      // An op's cases share shaders, so they stay together.
      const ops = new Map();
      const filter = (id) => {
        const [op] = id.split("/");
        if (!ops.has(op)) ops.set(op, ops.size);
        return ops.get(op) % parts === part;
      };
      return (await import(runner)).runCorpus(device, { filter });
    },
    [RUNNER, device, part, parts],
  );
  t.diagnostic(
    `${report.device}: ${report.passed} passed, ${report.skipped} skipped, ${report.pipelines} shaders`,
  );
  assert.deepEqual(report.failures, []);
  assert.deepEqual(page.complaints, []);
  return report;
}

test("the corpus passes on the wasm CPU", async (t) => {
  const report = await run(t, "cpu");
  assert.equal(report.passed, lines.length);
  assert.match(report.device, /SIMD128/);
});

test("the corpus passes on WebGPU, but for f64", async (t) => {
  // Nearly all the time goes to compiling shaders, which a browser does on one thread.
  const parts = Math.min(availableParallelism(), 4);
  const reports = await Promise.all(
    Array.from({ length: parts }, (_, part) => run(t, "gpu", part, parts)),
  );
  const total = (outcome) => reports.reduce((sum, report) => sum + report[outcome], 0);
  assert.equal(total("passed") + total("skipped"), lines.length);
  assert.ok(total("skipped") <= lines.filter((line) => line.includes("f64")).length);
});

test("every shader variant compiles with no error or warning", async (t) => {
  const page = await visit();
  const { count, messages } = await page.evaluate(async (runner) => {
    const variants = await (await import(runner)).shaderVariants();
    const adapter = await navigator.gpu.requestAdapter();
    const device = await adapter.requestDevice({ requiredFeatures: ["subgroups"] });
    const check = async ([name, code]) => {
      const { messages } = await device.createShaderModule({ code }).getCompilationInfo();
      return messages.map(
        ({ type, lineNum, message }) => `${name}:${lineNum}: ${type}: ${message}`,
      );
    };
    return { count: variants.length, messages: (await Promise.all(variants.map(check))).flat() };
  }, RUNNER);
  t.diagnostic(`${count} variants`);
  assert.deepEqual(messages, []);
  assert.ok(count > 200);
});
