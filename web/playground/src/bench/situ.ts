// The workloads in Situ.

import { type Device, type Tensor, tensor, tidy } from "situ";
import { EPSILON, HEAD } from "./formulas.ts";
import type { Engine } from "./measure.ts";
import type { Op } from "./workloads.ts";

function layerNorm(x: Tensor, gain: Tensor, shift: Tensor): Tensor {
  return x.layerNorm(gain.shape, gain, shift, EPSILON);
}

function encoderLayer([x, ...weights]: Tensor[]): Tensor {
  const [qkvWeight, qkvBias, outWeight, outBias, ...rest] = weights;
  const [upWeight, upBias, downWeight, downBias, gain, shift] = rest;
  const qkv = x.matmul(qkvWeight).add(qkvBias).reshape([x.shape[0], -1, HEAD]);
  const [query, key, value] = qkv.transpose(0, 1).chunk(3);
  const mixed = query.attention(key, value).transpose(0, 1).reshape(x.shape);
  const hidden = layerNorm(mixed.matmul(outWeight).add(outBias).add(x), gain, shift);
  const inner = hidden.matmul(upWeight).add(upBias).gelu();
  return layerNorm(inner.matmul(downWeight).add(downBias).add(hidden), gain, shift);
}

const ops: Record<Op, (inputs: Tensor[]) => Tensor> = {
  matmul: ([a, b]) => a.matmul(b),
  geluChain: ([a, b, c]) => a.mul(b).add(c).gelu().mul(0.5),
  sum: ([x]) => x.sum(),
  softmax: ([x]) => x.softmax(),
  layerNorm: ([x, gain, shift]) => layerNorm(x, gain, shift),
  transpose: ([x]) => x.t().contiguous(),
  conv2d: ([image, filters]) => image.conv2d(filters, null, { padding: 1 }),
  addOneThousandTimes([first, step]) {
    let total = first;
    for (let count = 0; count < 1000; count++) total = total.add(step);
    return total;
  },
  encoderLayer,
};

export function situOn(device: Device, name: string): Engine<Tensor> {
  return {
    name,
    upload: (values, shape) => tensor(values, shape, device),
    ready: (x) => x.ready(),
    read: (x) => x.data<Float32Array>(),
    free: (x) => x.dispose(),
    run: (op, inputs) => tidy(() => ops[op](inputs)),
  };
}
