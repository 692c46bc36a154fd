// The workloads of the native benchmark, at its sizes or scaled to fit a software adapter.

import * as plain from "./formulas.ts";

/** What an engine must be able to compute. */
export type Op =
  | "matmul"
  | "geluChain"
  | "sum"
  | "softmax"
  | "layerNorm"
  | "transpose"
  | "conv2d"
  | "addOneThousandTimes"
  | "encoderLayer";

export interface Workload {
  name: string;
  about: string;
  op: Op | "upload" | "download";
  /** The shapes of the inputs. */
  shapes: number[][];
  /** Inputs lie within ± this; 1 if absent. */
  spread?: number;
  /** Whether the time includes reading the result. */
  reads?: boolean;
  /** The number of elements in the result. */
  outputs: number;
  /** Gives the right value of each of them. */
  expected(inputs: Float32Array[]): (at: number) => number;
}

export type Scale = "small" | "full";

export function matmul(name: string, batch: number[], m: number, k: number, n: number): Workload {
  const shapes = [
    [...batch, m, k],
    [...batch, k, n],
  ];
  return {
    name,
    about: shapes.map((shape) => shape.join("×")).join(" by "),
    op: "matmul",
    shapes,
    outputs: (batch[0] ?? 1) * m * n,
    expected: (x) => (at) => plain.product(x[0], x[1], [m, k, n], at),
  };
}

export function encoderLayer(name: string, length: number, width: number): Workload {
  const linear = (from: number, to: number) => [[from * width, to * width], [to * width]];
  const layers = [...linear(1, 3), ...linear(1, 1), ...linear(1, 4), ...linear(4, 1)];
  return {
    name,
    about: `a BERT layer, ${length} tokens × ${width}`,
    op: "encoderLayer",
    shapes: [[length, width], ...layers, [width], [width]],
    spread: 0.5,
    outputs: length * width,
    expected(x) {
      const all = plain.encoderLayer(x);
      return (at) => all[at];
    },
  };
}

export function workloads(scale: Scale): Workload[] {
  const pick = (small: number, full: number) => (scale === "small" ? small : full);
  const square = pick(256, 1024);
  const chain = pick(2 ** 20, 2 ** 22);
  const long = pick(2 ** 22, 2 ** 24);
  const rows = pick(512, 4096);
  const side = pick(512, 2048);
  const image = pick(28, 56);
  const transfer = (op: "upload" | "download"): Workload => ({
    name: op,
    about: `${long / 2 ** 18} MiB`,
    op,
    shapes: [[long]],
    outputs: long,
    expected: (x) => (at) => x[0][at],
  });
  return [
    matmul("matmul", [], square, square, square),
    matmul("gemv", [], 1, 768, 3072),
    matmul("bmm", [12], 128, 64, 128),
    {
      name: "gelu_chain",
      about: `gelu(a·b + c) / 2, ${chain / 2 ** 20} Mi elements`,
      op: "geluChain",
      shapes: [[chain], [chain], [chain]],
      outputs: chain,
      expected: (x) => (at) => plain.gelu(x[0][at] * x[1][at] + x[2][at]) / 2,
    },
    {
      name: "sum",
      about: `${long / 2 ** 20} Mi elements`,
      op: "sum",
      shapes: [[long]],
      outputs: 1,
      expected: (x) => () => plain.sum(long, (at) => x[0][at]),
    },
    {
      name: "softmax",
      about: `${rows}×1024`,
      op: "softmax",
      shapes: [[rows, 1024]],
      outputs: rows * 1024,
      expected: (x) => (at) => plain.softmax(x[0], 1024, at),
    },
    {
      name: "layernorm",
      about: `${rows}×768`,
      op: "layerNorm",
      shapes: [[rows, 768], [768], [768]],
      outputs: rows * 768,
      expected: (x) => (at) => plain.layerNorm(x, at),
    },
    {
      name: "transpose",
      about: `${side}×${side}, made contiguous`,
      op: "transpose",
      shapes: [[side, side]],
      outputs: side * side,
      expected: (x) => (at) => x[0][(at % side) * side + Math.floor(at / side)],
    },
    {
      name: "conv2d",
      about: `64×${image}×${image}, 64 filters of 3×3`,
      op: "conv2d",
      shapes: [
        [1, 64, image, image],
        [64, 64, 3, 3],
      ],
      outputs: 64 * image * image,
      expected: (x) => (at) => plain.convolution(x, image, at),
    },
    {
      name: "tiny1000",
      about: "1000 adds of 16 elements, then a read",
      op: "addOneThousandTimes",
      shapes: [[16], [16]],
      reads: true,
      outputs: 16,
      expected: (x) => (at) => x[0][at] + 1000 * x[1][at],
    },
    transfer("upload"),
    transfer("download"),
    encoderLayer("minilm_layer", pick(32, 128), 384),
  ];
}
