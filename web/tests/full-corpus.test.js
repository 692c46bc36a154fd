// Each op of `situ/full` passes its arguments on rightly, by PyTorch's values in the corpus.

import assert from "node:assert/strict";
import { test } from "node:test";
import * as situ from "situ/full";
import { BASIC_FAMILIES, FURTHER_FAMILIES, passFamily } from "./support/corpus-pass.js";
import { assertNoLeak, read } from "./support/full.js";

const readCases = (file) => read(`crates/conformance/cases/${file}`);

for (const family of [...FURTHER_FAMILIES, ...BASIC_FAMILIES]) {
  test(`the ${family} family gives PyTorch's values, gradients and errors`, (t) =>
    assertNoLeak(async () => {
      const report = await passFamily(situ, situ.device("cpu"), readCases, family);
      t.diagnostic(
        `${report.passed} passed, and ${report.skipped} cannot be written in JavaScript`,
      );
      assert.deepEqual([report.failures, report.untried], [[], []]);
    }));
}
