// jax-js on WebGPU, with every op under `jit`.

import * as jax from "@jax-js/jax";
import { EPSILON, HEAD } from "../playground/src/bench/formulas.ts";
import type { Engine } from "../playground/src/bench/measure.ts";
import type { Op } from "../playground/src/bench/workloads.ts";

const { jit, lax, nn, numpy: np } = jax;
type Tensor = jax.Array;

const gelu = (x: Tensor) => nn.gelu(x, { approximate: false });
const linear = (x: Tensor, weight: Tensor, bias: Tensor) => np.matmul(x, weight).add(bias);
const layerNorm = (x: Tensor, gain: Tensor, shift: Tensor) =>
  nn.standardize(x, -1, { epsilon: EPSILON }).mul(gain).add(shift);

function encoderLayer([x, ...weights]: Tensor[]): Tensor {
  const [qkvWeight, qkvBias, outWeight, outBias, ...rest] = weights;
  const [upWeight, upBias, downWeight, downBias, gain, shift] = rest;
  const [length, width] = x.shape;
  const qkv = linear(x.ref, qkvWeight, qkvBias).reshape([length, -1, HEAD]);
  const [query, key, value] = np.split(qkv, 3, 1);
  const mixed = nn.dotProductAttention(query, key, value).reshape([length, width]);
  const hidden = layerNorm(linear(mixed, outWeight, outBias).add(x), gain.ref, shift.ref);
  const inner = gelu(linear(hidden.ref, upWeight, upBias));
  return layerNorm(linear(inner, downWeight, downBias).add(hidden), gain, shift);
}

/** All 1000 under one `jit` give an expression that is too deep for Chromium's WGSL parser. */
const ADDS_PER_JIT = 100;

const addMany = jit((first: Tensor, step: Tensor) => {
  let total = first;
  for (let count = 1; count < ADDS_PER_JIT; count++) total = total.add(step.ref);
  return total.add(step);
});

const ops: Record<Op, (inputs: Tensor[]) => Tensor> = {
  matmul: jit(([a, b]: Tensor[]) => np.matmul(a, b)),
  geluChain: jit(([a, b, c]: Tensor[]) => gelu(a.mul(b).add(c)).mul(0.5)),
  sum: jit(([x]: Tensor[]) => x.sum()),
  softmax: jit(([x]: Tensor[]) => nn.softmax(x)),
  layerNorm: jit(([x, gain, shift]: Tensor[]) => layerNorm(x, gain, shift)),
  transpose: jit(([x]: Tensor[]) => x.transpose()),
  conv2d: jit(([image, filters]: Tensor[]) => lax.conv(image, filters, [1, 1], "SAME")),
  addOneThousandTimes([first, step]) {
    let total = first;
    for (let done = ADDS_PER_JIT; done < 1000; done += ADDS_PER_JIT)
      total = addMany(total, step.ref);
    return addMany(total, step);
  },
  encoderLayer: jit(encoderLayer),
};

export async function open(): Promise<Engine<Tensor>> {
  if (!(await jax.init("webgpu")).includes("webgpu")) throw new Error("jax-js found no adapter");
  jax.defaultDevice("webgpu");
  return {
    name: "jax-js",
    upload: (values, shape) => np.array(values, { shape }),
    ready: (tensor) => tensor.blockUntilReady(),
    read: (tensor) => tensor.ref.data() as Promise<Float32Array>,
    free: (tensor) => tensor.dispose(),
    run: (op, inputs) => ops[op](inputs.map((input) => input.ref)),
  };
}
