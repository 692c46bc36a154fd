// TensorFlow.js on WebGPU, with its fused ops and its own image layout.

import type { WebGPUBackend } from "@tensorflow/tfjs-backend-webgpu";
import "@tensorflow/tfjs-backend-webgpu";
import * as tf from "@tensorflow/tfjs-core";
import { EPSILON, HEAD } from "../playground/src/bench/formulas.ts";
import type { Engine } from "../playground/src/bench/measure.ts";
import type { Op } from "../playground/src/bench/workloads.ts";

type Tensor = tf.Tensor;

const linear = (a: Tensor, b: Tensor, bias: Tensor) => tf.fused.matMul({ a, b, bias });

/** `factor` times GELU, in as few kernels as the ops allow. */
function gelu(x: Tensor, factor = 1): Tensor {
  const half = tf.mul(x, factor / 2);
  return tf.mul(half, tf.add(tf.erf(tf.mul(x, Math.SQRT1_2)), 1));
}

function layerNorm(x: Tensor, gain: Tensor, shift: Tensor): Tensor {
  const centred = tf.sub(x, tf.mean(x, -1, true));
  const scale = tf.rsqrt(tf.add(tf.mean(tf.square(centred), -1, true), EPSILON));
  return tf.add(tf.mul(tf.mul(centred, scale), gain), shift);
}

function encoderLayer([x, ...weights]: Tensor[]): Tensor {
  const [qkvWeight, qkvBias, outWeight, outBias, ...rest] = weights;
  const [upWeight, upBias, downWeight, downBias, gain, shift] = rest;
  const qkv = tf.reshape(linear(x, qkvWeight, qkvBias), [x.shape[0], -1, HEAD]);
  const [query, key, value] = tf.split(tf.transpose(qkv, [1, 0, 2]), 3);
  const shares = tf.softmax(tf.mul(tf.matMul(query, key, false, true), HEAD ** -0.5));
  const mixed = tf.reshape(tf.transpose(tf.matMul(shares, value), [1, 0, 2]), x.shape);
  const hidden = layerNorm(tf.add(linear(mixed, outWeight, outBias), x), gain, shift);
  const inner = gelu(linear(hidden, upWeight, upBias));
  return layerNorm(tf.add(linear(inner, downWeight, downBias), hidden), gain, shift);
}

const ops: Record<Op, (inputs: Tensor[]) => Tensor> = {
  matmul: ([a, b]) => tf.matMul(a, b),
  geluChain: ([a, b, c]) => gelu(tf.add(tf.mul(a, b), c), 0.5),
  sum: ([x]) => tf.sum(x),
  softmax: ([x]) => tf.softmax(x),
  layerNorm: ([x, gain, shift]) => layerNorm(x, gain, shift),
  transpose: ([x]) => tf.transpose(x),
  conv2d: ([image, filters]) => tf.conv2d(image as tf.Tensor4D, filters as tf.Tensor4D, 1, "same"),
  addOneThousandTimes([first, step]) {
    let total = first;
    for (let count = 0; count < 1000; count++) total = tf.add(total, step);
    return total;
  },
  encoderLayer,
};

function permuted(tensor: Tensor, axes: number[]): Tensor {
  const result = tf.transpose(tensor, axes);
  tensor.dispose();
  return result;
}

export async function open(): Promise<Engine<Tensor>> {
  tf.enableProdMode();
  if (!(await tf.setBackend("webgpu"))) throw new Error("TensorFlow.js found no adapter");
  const backend = tf.backend() as WebGPUBackend;
  if ((await navigator.gpu.requestAdapter())?.info.isFallbackAdapter) {
    // A third axis avoids the tiled kernel, which is many times slower on a software adapter.
    ops.transpose = ([x]) => tf.transpose(tf.expandDims(x), [0, 2, 1]);
  }
  return {
    name: "TensorFlow.js",
    upload: (values, shape) => tf.tensor(values, shape),
    // Its API has no wait that does not also copy, so this sends its queue and waits for that.
    ready(tensor) {
      backend.uploadToGPU(tensor.dataId);
      backend.ensureCommandEncoderReady();
      backend.endComputePassEncoder();
      backend.submitQueue();
      return backend.queue.onSubmittedWorkDone();
    },
    read: (tensor) => tensor.data<"float32">(),
    free: (tensor) => tensor.dispose(),
    run: (op, inputs) => tf.tidy(() => ops[op](inputs)),
    arrange: (op, inputs) =>
      op === "conv2d"
        ? [permuted(inputs[0], [0, 2, 3, 1]), permuted(inputs[1], [2, 3, 1, 0])]
        : inputs,
    restore: (op, result) => (op === "conv2d" ? permuted(result, [0, 3, 1, 2]) : result),
  };
}
