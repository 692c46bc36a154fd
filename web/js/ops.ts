// The types of a tensor's methods. Each is one line of `src/ops.rs`, and one here, from which
// `bundle.js` counts its arguments.

import type { MoreInterpolations, MorePaddings } from "./more.js";
import type { Tensor } from "./tensor.js";
import type { Gradients } from "./training.js";
import type { Axes, Operand, OptionsLike, Scalar, Shape } from "./types.js";

/** One number for both of height and width, or one for each. */
export type Pair = number | readonly number[];

/** What padding holds. */
export type Padding = Scalar | "reflect" | "replicate" | keyof MorePaddings;

export type Interpolation =
  | "nearest"
  | "bilinear"
  | "bilinearAlignCorners"
  | keyof MoreInterpolations;

export interface ConvOptions {
  stride?: Pair;
  padding?: Pair;
  dilation?: Pair;
  /** For a transposed convolution, what is added to the end of the result. */
  outputPadding?: Pair;
  groups?: number;
}

export interface PoolOptions {
  /** The default is the kernel's size. */
  stride?: Pair;
  padding?: Pair;
  dilation?: Pair;
  ceilMode?: boolean;
  countIncludePad?: boolean;
}

export interface AttentionOptions {
  /** Broadcasts to `[.., heads, queries, keys]`. Bools keep where true; floats add to the scores. */
  mask?: Tensor;
  /** Whether query `i` sees only the keys up to `i`. */
  causal?: boolean;
  /** The default is `1 / sqrt(size)`. */
  scale?: number;
}

export interface BatchNormOptions {
  runningMean?: Tensor;
  runningVar?: Tensor;
  weight?: Tensor;
  bias?: Tensor;
  /** Whether the batch's own statistics are used in place of the running ones. */
  training?: boolean;
  eps?: number;
}

export interface LossOptions {
  /** The default is `"mean"`. */
  reduction?: "mean" | "sum" | "none";
  weight?: Tensor;
  /** For binary cross-entropy, the weight of positive targets. */
  posWeight?: Tensor;
  /** For cross-entropy, the target that counts for nothing. The default is -100. */
  ignoreIndex?: number;
  labelSmoothing?: number;
}

export interface BackwardOptions {
  /** Whether the saved values stay, for another backward pass. */
  retainGraph?: boolean;
  /** Whether the gradients can be differentiated in turn. */
  createGraph?: boolean;
}

/** Part of an axis, as `Array.prototype.slice` takes it. */
export interface Slice {
  start?: number;
  end?: number;
  step?: number;
}

/** A tensor's methods. They have PyTorch's meanings, broadcasting and promotion. */
export interface Ops {
  /** The tensor on another device, or in another dtype. If nothing changes, nothing is copied. */
  to<S extends string>(options: OptionsLike<S>): Tensor;
  /** As {@link to}, but always in new storage. */
  copyTo<S extends string>(options?: OptionsLike<S>): Tensor;
  /** The same values in row-major storage. */
  contiguous(): Tensor;
  /** A second handle to the same tensor, to be disposed of separately. Of a `Param`, its value now. */
  clone(): Tensor;
  /** A number that tensors share if they share storage. */
  storageId(): number;
  /** Starts computing it, and tells whether that has finished or failed. */
  isReady(): boolean;
  /** Computes it, and reads nothing back. */
  ready(): Promise<void>;
  /** The elements in row-major order, as little-endian bytes. */
  bytes(): Promise<Uint8Array<ArrayBuffer>>;

  /** The same tensor, through which no gradient flows. */
  detach(): Tensor;
  /** The gradients of this scalar for every leaf and parameter that it came from. */
  backward(options?: BackwardOptions): Gradients;

  neg(): Tensor;
  abs(): Tensor;
  sign(): Tensor;
  floor(): Tensor;
  ceil(): Tensor;
  round(): Tensor;
  trunc(): Tensor;
  relu(): Tensor;
  sqrt(): Tensor;
  rsqrt(): Tensor;
  reciprocal(): Tensor;
  exp(): Tensor;
  exp2(): Tensor;
  expm1(): Tensor;
  log(): Tensor;
  log2(): Tensor;
  log1p(): Tensor;
  sin(): Tensor;
  cos(): Tensor;
  tan(): Tensor;
  asin(): Tensor;
  acos(): Tensor;
  atan(): Tensor;
  sinh(): Tensor;
  cosh(): Tensor;
  tanh(): Tensor;
  erf(): Tensor;
  sigmoid(): Tensor;
  silu(): Tensor;
  gelu(): Tensor;
  geluTanh(): Tensor;
  isNaN(): Tensor;
  isInf(): Tensor;
  isFinite(): Tensor;
  logicalNot(): Tensor;
  bitwiseNot(): Tensor;
  /** The default slope is 0.01. */
  leakyRelu(slope?: number): Tensor;
  /** The defaults are 1 and 20. */
  softplus(beta?: number, threshold?: number): Tensor;

  add(other: Operand): Tensor;
  sub(other: Operand): Tensor;
  mul(other: Operand): Tensor;
  div(other: Operand): Tensor;
  floorDivide(other: Operand): Tensor;
  remainder(other: Operand): Tensor;
  pow(other: Operand): Tensor;
  atan2(other: Operand): Tensor;
  maximum(other: Operand): Tensor;
  minimum(other: Operand): Tensor;
  eq(other: Operand): Tensor;
  ne(other: Operand): Tensor;
  lt(other: Operand): Tensor;
  le(other: Operand): Tensor;
  gt(other: Operand): Tensor;
  ge(other: Operand): Tensor;
  logicalAnd(other: Operand): Tensor;
  logicalOr(other: Operand): Tensor;
  logicalXor(other: Operand): Tensor;
  bitwiseAnd(other: Operand): Tensor;
  bitwiseOr(other: Operand): Tensor;
  bitwiseXor(other: Operand): Tensor;
  shiftLeft(other: Operand): Tensor;
  shiftRight(other: Operand): Tensor;
  clamp(min?: Scalar | null, max?: Scalar | null): Tensor;
  maskedFill(mask: Tensor, value: Scalar): Tensor;

  sum(axes?: Axes | null, keepDim?: boolean): Tensor;
  prod(axes?: Axes | null, keepDim?: boolean): Tensor;
  mean(axes?: Axes | null, keepDim?: boolean): Tensor;
  max(axes?: Axes | null, keepDim?: boolean): Tensor;
  min(axes?: Axes | null, keepDim?: boolean): Tensor;
  any(axes?: Axes | null, keepDim?: boolean): Tensor;
  all(axes?: Axes | null, keepDim?: boolean): Tensor;
  logsumexp(axes?: Axes | null, keepDim?: boolean): Tensor;
  argmax(axes?: Axes | null, keepDim?: boolean): Tensor;
  argmin(axes?: Axes | null, keepDim?: boolean): Tensor;
  /** The default correction, 1, gives the sample variance. */
  var(axes?: Axes | null, keepDim?: boolean, correction?: number): Tensor;
  std(axes?: Axes | null, keepDim?: boolean, correction?: number): Tensor;
  /** The `p`-norm, by default the Euclidean one. */
  norm(p?: number, axes?: Axes | null, keepDim?: boolean): Tensor;
  cumsum(axis: number): Tensor;
  cumprod(axis: number): Tensor;
  /** The values and their indices. The default axis is the last. */
  sort(axis?: number, descending?: boolean): [Tensor, Tensor];
  argsort(axis?: number, descending?: boolean): Tensor;
  /** The `k` largest, or smallest, values and their indices. The default axis is the last. */
  topk(k: number, axis?: number, largest?: boolean): [Tensor, Tensor];

  reshape(shape: Shape): Tensor;
  /** Merges the axes from `first` to `last`, by default all. */
  flatten(first?: number, last?: number): Tensor;
  squeeze(axes?: Axes | null): Tensor;
  unsqueeze(axis: number): Tensor;
  permute(axes: readonly number[]): Tensor;
  transpose(a: number, b: number): Tensor;
  /** The transpose of a matrix. */
  t(): Tensor;
  expand(shape: Shape): Tensor;
  narrow(axis: number, start: number, length: number): Tensor;
  /** Part of `axis`. Negative positions count from the end, and others are clamped. */
  slice(axis: number, start?: number, end?: number, step?: number): Tensor;
  /** One position of `axis`, by default the first, without that axis. */
  at(index: number, axis?: number): Tensor;
  /** Parts of one size, or of these sizes. The default axis is the first. */
  split(size: number | readonly number[], axis?: number): Tensor[];
  chunk(chunks: number, axis?: number): Tensor[];
  repeat(repeats: Shape): Tensor;
  flip(axes: Axes): Tensor;
  roll(shifts: Shape, axes?: Axes | null): Tensor;
  /** Pads both ends of each axis, from the last axis backwards: with zeros by default. */
  pad(widths: readonly number[], padding?: Padding): Tensor;
  tril(diagonal?: number): Tensor;
  triu(diagonal?: number): Tensor;

  indexSelect(axis: number, index: Tensor): Tensor;
  /** The rows of `weight` at these indices. */
  embedding(weight: Tensor): Tensor;
  gather(axis: number, index: Tensor): Tensor;
  scatter(axis: number, index: Tensor, source: Operand): Tensor;
  scatterAdd(axis: number, index: Tensor, source: Tensor): Tensor;
  indexAdd(axis: number, index: Tensor, source: Tensor): Tensor;
  /** The tensor with `source` in place of one range of `axis`. */
  sliceAssign(axis: number, range: Slice, source: Tensor): Tensor;
  oneHot(classes: number): Tensor;
  /** The indices of the elements that are not zero. Its shape must be read from the device. */
  nonzero(): Promise<Tensor>;
  maskedSelect(mask: Tensor): Promise<Tensor>;
  /** Ones with these probabilities, and otherwise zeros. */
  bernoulli(): Tensor;
  /** Indices drawn with these weights along the last axis. */
  multinomial(samples: number, replacement?: boolean): Tensor;

  matmul(other: Tensor): Tensor;
  /** `this @ weight.t() + bias`. */
  linear(weight: Tensor, bias?: Tensor | null): Tensor;
  /** The default axis is the last. */
  softmax(axis?: number): Tensor;
  logSoftmax(axis?: number): Tensor;
  /** Normalises the last axes, which have this shape. The default `eps` is 1e-5, as in the others. */
  layerNorm(shape: Shape, weight?: Tensor | null, bias?: Tensor | null, eps?: number): Tensor;
  rmsNorm(shape: Shape, weight?: Tensor | null, eps?: number): Tensor;
  groupNorm(groups: number, weight?: Tensor | null, bias?: Tensor | null, eps?: number): Tensor;
  batchNorm(options: BatchNormOptions): Tensor;
  /** Attention with these queries. All three are `[.., heads, length, size]`. */
  attention(keys: Tensor, values: Tensor, options?: AttentionOptions): Tensor;
  conv1d(weight: Tensor, bias?: Tensor | null, options?: ConvOptions): Tensor;
  conv2d(weight: Tensor, bias?: Tensor | null, options?: ConvOptions): Tensor;
  convTranspose2d(weight: Tensor, bias?: Tensor | null, options?: ConvOptions): Tensor;
  /** `size` is the kernel's. */
  maxPool2d(size: Pair, options?: PoolOptions): Tensor;
  /** `size` is the kernel's. */
  avgPool2d(size: Pair, options?: PoolOptions): Tensor;
  /** `size` is the result's. */
  adaptiveAvgPool2d(size: Pair): Tensor;
  /** Resizes the last two axes. The default mode is `"nearest"`. */
  interpolate(size: Pair, mode?: Interpolation): Tensor;
  mseLoss(target: Tensor, options?: LossOptions): Tensor;
  crossEntropy(target: Tensor, options?: LossOptions): Tensor;
  binaryCrossEntropyWithLogits(target: Tensor, options?: LossOptions): Tensor;
}
