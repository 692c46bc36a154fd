// Each op's binding passes its arguments on rightly, by PyTorch's values in the corpus.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import * as situ from "situ";
import { BASIC_FAMILIES, passFamily } from "./support/corpus-pass.js";
import { inRepository } from "./support/session.js";

await situ.init();

const readCases = (file) => readFileSync(inRepository(`crates/conformance/cases/${file}`));

for (const family of BASIC_FAMILIES) {
  test(`the ${family} family gives PyTorch's values, gradients and errors`, async () => {
    const { failures, untried } = await passFamily(situ, situ.device("cpu"), readCases, family);
    assert.deepEqual([failures, untried], [[], []]);
  });
}

test("the types declare exactly the methods that the engine gives", () => {
  const text = readFileSync(inRepository("web/js/ops.ts"), "utf8").split("interface Ops")[1];
  const declared = [...text.matchAll(/^ {2}(\w+)[<(]/gm)].map((match) => match[1]);
  const ownMethods = ["constructor", "data", "toArray", "item", "toString", "toJSON", "valueOf"];
  const given = Object.entries(Object.getOwnPropertyDescriptors(situ.Tensor.prototype))
    .filter(([name, { value }]) => value && !ownMethods.includes(name))
    .map(([name]) => name);
  assert.deepEqual(declared.sort(), given.sort());
});
