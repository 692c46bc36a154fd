// The conformance corpus, and every shader variant through the browser's compiler.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { availableParallelism } from "node:os";
import { test } from "node:test";
import { FAMILIES } from "../build/conformance/conformance.js";
import { IS_FIREFOX, launch, open } from "./support/browser.js";
import { BASIC_FAMILIES, FURTHER_FAMILIES } from "./support/corpus-pass.js";
import { inRepository, startSession } from "./support/session.js";

const RUNNER = "/web/build/conformance/conformance.js";
const folder = inRepository("crates/conformance/cases");
const lines = FAMILIES.flatMap((name) =>
  readFileSync(`${folder}/${name}.jsonl`, "utf8").trim().split("\n"),
);
/** The GPU gets one case in this many, since each new shader takes a software adapter long to compile. */
const STRIDE = process.env.SITU_TEST_CORPUS === "all" ? 1 : IS_FIREFOX ? 23 : 11;

const { server, visit, withSitu } = await startSession();

/** Runs the cases of every `parts`th op, in a browser of their own. */
async function run(t, device, part = 0, parts = 1) {
  const browser = await launch();
  t.after(() => browser.close());
  const page = await open(browser, `${server.url}/blank`);
  const report = await page.evaluate(
    async ([runner, device, part, parts, stride]) => {
      // An op's cases share shaders, so they stay together.
      const ops = new Map();
      const filter = (id, index) => {
        const [op] = id.split("/");
        if (!ops.has(op)) ops.set(op, ops.size);
        return ops.get(op) % parts === part && index % stride === 0;
      };
      return (await import(runner)).runCorpus(device, { filter });
    },
    [RUNNER, device, part, parts, device === "gpu" ? STRIDE : 1],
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

test("the corpus passes on WebGPU through wgpu, but for f64", async (t) => {
  // Nearly all the time goes to compiling shaders, which a browser does on one thread.
  const parts = Math.min(availableParallelism(), 4);
  const reports = await Promise.all(
    Array.from({ length: parts }, (_, part) => run(t, "gpu", part, parts)),
  );
  const total = (outcome) => reports.reduce((sum, report) => sum + report[outcome], 0);
  assert.equal(total("passed") + total("skipped"), Math.ceil(lines.length / STRIDE));
  assert.ok(total("skipped") <= lines.filter((line) => line.includes("f64")).length);
  assert.ok(total("passed") > 10 * total("skipped"));
});

test("the corpus passes on WebGPU through the package's own back end", async (t) => {
  const page = await withSitu("full");
  for (const family of [...BASIC_FAMILIES, ...FURTHER_FAMILIES]) {
    const { passed, skipped, failures } = await page.evaluate(
      async ([family, every]) => {
        const { passFamily } = await import("/web/tests/support/corpus-pass.js");
        const read = (file) => fetch(`/crates/conformance/cases/${file}`);
        return passFamily(situ, situ.device("gpu"), read, family, { every });
      },
      [family, STRIDE],
    );
    t.diagnostic(`${family}: ${passed} passed, ${skipped} skipped`);
    assert.deepEqual([failures, page.complaints, passed > 0], [[], [], true]);
  }
});

test("every shader variant compiles with no error or warning", async (t) => {
  const page = await visit();
  const { count, hasSubgroups, messages } = await page.evaluate(async (runner) => {
    const adapter = await navigator.gpu.requestAdapter();
    const requiredFeatures = ["subgroups"].filter((name) => adapter.features.has(name));
    const device = await adapter.requestDevice({ requiredFeatures });
    const variants = (await (await import(runner)).shaderVariants()).filter(
      ([, code]) => device.features.has("subgroups") || !code.includes("enable subgroups"),
    );
    const check = async ([name, code]) => {
      const { messages } = await device.createShaderModule({ code }).getCompilationInfo();
      return messages.map(
        ({ type, lineNum, message }) => `${name}:${lineNum}: ${type}: ${message}`,
      );
    };
    return {
      count: variants.length,
      hasSubgroups: device.features.has("subgroups"),
      messages: (await Promise.all(variants.map(check))).flat(),
    };
  }, RUNNER);
  t.diagnostic(`${count} variants`);
  assert.deepEqual(messages, []);
  assert.ok(count > 200 && (hasSubgroups || IS_FIREFOX));
});
