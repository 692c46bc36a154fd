// Each op's binding passes its arguments on rightly, by PyTorch's values in the corpus.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import * as situ from "situ";
import { FAMILIES } from "../build/conformance/conformance.js";
import { inRepository } from "./support/session.js";

await situ.init();

const camel = (name) => name.replace(/_(.)/g, (_, letter) => letter.toUpperCase());
const RENAMED = { isnan: "isNaN", isinf: "isInf", isfinite: "isFinite" };
const REDUCTIONS = "sum prod mean any all logsumexp max min argmax argmin".split(" ");
const range = ({ start, end, step }) => ({ start, end, step });

/** The arguments that follow `this`, from the other inputs and the case's args. */
const ARGUMENTS = {
  ...Object.fromEntries(REDUCTIONS.map((op) => [op, (_, a) => [a.dim, a.keepdim]])),
  var: (_, a) => [a.dim, a.keepdim, a.correction],
  std: (_, a) => [a.dim, a.keepdim, a.correction],
  norm: (_, a) => [a.p, a.dim, a.keepdim],
  clamp: (_, a) => [a.min, a.max],
  softplus: (_, a) => [a.beta, a.threshold],
  flatten: (_, a) => [a.startDim, a.endDim],
  transpose: (_, a) => [a.dim0, a.dim1],
  narrow: (_, a) => [a.dim, a.start, a.length],
  slice: (_, a) => [a.dim, a.start, a.end, a.step],
  roll: (_, a) => [a.shifts, a.dims],
  split: (_, a) => [a.size, a.dim],
  chunk: (_, a) => [a.chunks, a.dim],
  pad: (_, a) => [a.pad, a.mode === "constant" ? a.value : a.mode],
  index_select: (rest, a) => [a.dim, ...rest],
  gather: (rest, a) => [a.dim, ...rest],
  scatter: (rest, a) => [a.dim, ...rest],
  scatter_add: (rest, a) => [a.dim, ...rest],
  index_add: (rest, a) => [a.dim, ...rest],
  slice_assign: (rest, a) => [a.dim, range(a), ...rest],
  sort: (_, a) => [a.dim, a.descending],
  argsort: (_, a) => [a.dim, a.descending],
  topk: (_, a) => [a.k, a.dim, a.largest],
  layer_norm: ([w, b], a) => [a.normalizedShape, w, b, a.eps],
  rms_norm: ([w], a) => [a.normalizedShape, w, a.eps],
  group_norm: ([w, b], a) => [a.numGroups, w, b, a.eps],
  batch_norm: ([runningMean, runningVar, weight, bias], a) => [
    { runningMean, runningVar, weight, bias, ...a },
  ],
  attention: ([k, v, mask], a) => [k, v, { mask, causal: a.isCausal, scale: a.scale }],
  conv1d: ([w, b], a) => [w, b, a],
  conv2d: ([w, b], a) => [w, b, a],
  conv_transpose2d: ([w, b], a) => [w, b, a],
  max_pool2d: (_, { kernelSize, ...a }) => [kernelSize, a],
  avg_pool2d: (_, { kernelSize, ...a }) => [kernelSize, a],
  interpolate: (_, a) => [a.size, a.alignCorners ? "bilinearAlignCorners" : a.mode],
  mse_loss: ([target], a) => [target, a],
  cross_entropy: ([target, weight], a) => [target, { weight, ...a }],
  binary_cross_entropy_with_logits: ([target, weight, posWeight], a) => [
    target,
    { weight, posWeight, ...a },
  ],
};

/** The ops that are not one method. */
const CALLS = {
  arange: (_, a) => situ.arange(a.start, a.end, a.step, { dtype: a.dtype }),
  linspace: (_, a) => situ.linspace(a.start, a.end, a.steps, a.dtype),
  eye: (_, a) => situ.eye([a.n, a.m ?? a.n], a.dtype),
  full: (_, a) =>
    situ.full(a.shape, Number.isInteger(a.value) ? BigInt(a.value) : a.value, a.dtype),
  cast: ([x], a) => x.to(a.dtype),
  gelu: ([x], a) => (a.approximate === "tanh" ? x.geluTanh() : x.gelu()),
  where: (inputs) => situ.where(...inputs),
  cat: (inputs, a) => situ.cat(inputs, a.dim),
  stack: (inputs, a) => situ.stack(inputs, a.dim),
  einsum: (inputs, a) => situ.einsum(a.equation, inputs),
};

function apply(op, inputs, args) {
  const a = Object.fromEntries(Object.entries(args).map(([name, value]) => [camel(name), value]));
  if (CALLS[op]) return CALLS[op](inputs, a);
  const [x, ...rest] = inputs;
  return x[RENAMED[op] ?? camel(op)](
    ...(ARGUMENTS[op]?.(rest, a) ?? [...rest, ...Object.values(a)]),
  );
}

const RUST_NAME = /[a-z]_[a-z]|::/;
const SPECIAL = { nan: Number.NaN, inf: Infinity, "-inf": -Infinity };
const parse = (line) =>
  JSON.parse(line, (key, value) =>
    key !== "name" && Object.hasOwn(SPECIAL, value) ? SPECIAL[value] : value,
  );

/** JavaScript cannot write `2.0` apart from `2`, nor a number on the left, nor all of an i64. */
function isExpressible(line, { inputs = [] }, tensors) {
  const areFloats = inputs.some(
    (input) => input?.tensor && tensors.get(input.tensor).dtype.includes("f"),
  );
  const call = line.split('"outputs"')[0];
  const hasWholeFloat = /\d\.0\b|e\+\d/.test(call) && !areFloats;
  return !hasWholeFloat && !/[^.\d]\d{16}/.test(call) && !(inputs[0] && "scalar" in inputs[0]);
}

async function compare(name, got, want, tol) {
  assert.deepEqual([got.dtype, got.shape], [want.dtype, want.shape], name);
  const [values, wanted] = [await got.data(), await want.data()];
  const agrees = (b, i) =>
    Object.is(values[i], b) ||
    (tol && Math.abs(values[i] - b) <= tol.atol + tol.rtol * Math.abs(b));
  assert.ok(wanted.every(agrees), name);
}

const folder = inRepository("crates/conformance/cases");
for (const file of FAMILIES.map((name) => `${name}.jsonl`)) {
  test(`the ops of ${file} give PyTorch's values and errors`, async () => {
    const tensors = await situ.loadSafetensors(
      readFileSync(`${folder}/${file.replace("jsonl", "safetensors")}`),
    );
    const input = (spec) =>
      (spec?.view ?? []).reduce(
        (x, step) => apply(step.op, [x], step.args),
        tensors.get(spec?.tensor) ?? spec?.scalar,
      );
    // Beside integers, only a bigint means what Python's integer does.
    const asPython = (value, _, [first]) =>
      Number.isInteger(value) && !first.dtype?.includes("f") ? BigInt(value) : value;
    const untried = new Set();
    const tried = new Set();
    for (const line of readFileSync(`${folder}/${file}`, "utf8").trim().split("\n")) {
      const spec = parse(line);
      untried.add(spec.op);
      if (!isExpressible(line, spec, tensors)) continue;
      const run = async () =>
        [
          await apply(spec.op, (spec.inputs ?? []).map(input).map(asPython), spec.args ?? {}),
        ].flat();
      if (spec.error) {
        const read = async () => Promise.all((await run()).map((output) => output.data()));
        await assert.rejects(
          read,
          ({ kind, message }) => {
            assert.equal(kind.toLowerCase(), spec.error, spec.name);
            assert.doesNotMatch(message, RUST_NAME);
            return true;
          },
          spec.name,
        );
        continue;
      }
      const outputs = await run();
      assert.equal(outputs.length, spec.outputs.length, spec.name);
      for (const [i, { tensor, tol }] of spec.outputs.entries())
        await compare(spec.name, outputs[i], tensors.get(tensor), tol);
      tried.add(spec.op);
    }
    assert.deepEqual(
      [...untried].filter((op) => !tried.has(op)),
      [],
    );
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
