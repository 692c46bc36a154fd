// The types of the activations, convolutions and losses that only `situ/full` has. Each is one line
// of `src/full/ops.rs`.

import type { ConvOptions, LossOptions, Pair, PoolOptions } from "../ops.js";
import type { Tensor } from "../tensor.js";
import type { Axes, Scalar } from "../types.js";

declare module "../ops.js" {
  interface Ops extends LayerOps {}

  interface AttentionOptions {
    /** With `causal`, the position among the keys of the first query. The default is 0. */
    position?: number;
  }
}

declare module "../more.js" {
  interface MoreInterpolations extends Record<
    | "nearestExact"
    | "area"
    | "bilinearAntialiased"
    | "bicubicAntialiased"
    | `${"linear" | "bicubic" | "trilinear"}${"" | "AlignCorners"}`,
    true
  > {}
}

type Reducing = Pick<LossOptions, "reduction">;
type Weighting = Pick<LossOptions, "reduction" | "weight">;
type Ignoring = Pick<LossOptions, "reduction" | "weight" | "ignoreIndex">;
type Windows = Pick<ConvOptions, "stride" | "padding" | "dilation">;

export interface KlDivOptions {
  /** The default is `"mean"`, but the true divergence takes `"batchMean"`. */
  reduction?: LossOptions["reduction"] | "batchMean";
  /** Whether the target holds logarithms too. */
  logTarget?: boolean;
}

export interface MultiMarginOptions extends Weighting {
  /** The power of each shortfall. */
  p?: 1 | 2;
}

export interface TripletOptions extends Reducing {
  /** The norm of the distances. The default is 2. */
  p?: number;
  /** Whether the positive's distance to the negative counts, if it is the smaller. */
  swap?: boolean;
}

export interface CtcOptions extends Reducing {
  /** The class that stands for no label. The default is 0. */
  blank?: number;
  /** Whether a sample that cannot be aligned counts as 0. */
  zeroInfinity?: boolean;
}

export interface GridOptions {
  /** The default is `"bilinear"`. */
  mode?: "bilinear" | "nearest" | "bicubic";
  /** What lies outside the image. The default is `"zeros"`. */
  padding?: "zeros" | "border" | "reflection";
  /** Whether -1 and 1 are the centres of the end pixels, and not their outer edges. */
  alignCorners?: boolean;
}

export interface RnnOptions {
  /** The default is 1. */
  layers?: number;
  /** The default is true. */
  bias?: boolean;
  /** Whether inputs and outputs are `[batch, steps, size]`, and not `[steps, batch, size]`. */
  batchFirst?: boolean;
  bidirectional?: boolean;
}

/** An LSTM's state. Each is `[layers * directions, batch, hidden]`. */
export type LstmState = readonly [hidden: Tensor, cell: Tensor];

export interface LayerOps {
  mish(): Tensor;
  selu(): Tensor;
  relu6(): Tensor;
  hardsigmoid(): Tensor;
  hardswish(): Tensor;
  softsign(): Tensor;
  logSigmoid(): Tensor;
  tanhshrink(): Tensor;
  /** The default `alpha` is 1. */
  elu(alpha?: number): Tensor;
  celu(alpha?: number): Tensor;
  /** The defaults are -1 and 1. */
  hardtanh(min?: number, max?: number): Tensor;
  /** The default `lambda` is 0.5. */
  hardshrink(lambda?: number): Tensor;
  softshrink(lambda?: number): Tensor;
  /** `value` where the tensor is not above `threshold`. */
  threshold(threshold: Scalar, value: Scalar): Tensor;
  prelu(weight: Tensor): Tensor;
  /** The default axis is the last. */
  glu(axis?: number): Tensor;
  softmin(axis?: number): Tensor;
  /** Zeroes elements with this probability, by default 0.5, and scales the rest up. */
  dropout(probability?: number): Tensor;
  instanceNorm(weight?: Tensor | null, bias?: Tensor | null, eps?: number): Tensor;
  /** Divides by the `p`-norm, or by `eps` if that is larger. The defaults are 2, 1 and 1e-12. */
  normalize(p?: number, axes?: Axes, eps?: number): Tensor;
  /** The defaults are 1 and 1e-8. */
  cosineSimilarity(other: Tensor, axis?: number, eps?: number): Tensor;
  /** Along the last axis. The defaults are 2 and 1e-6. */
  pairwiseDistance(other: Tensor, p?: number, eps?: number): Tensor;

  conv3d(weight: Tensor, bias?: Tensor | null, options?: ConvOptions): Tensor;
  convTranspose1d(weight: Tensor, bias?: Tensor | null, options?: ConvOptions): Tensor;
  convTranspose3d(weight: Tensor, bias?: Tensor | null, options?: ConvOptions): Tensor;
  /** A convolution of `u8` or `i8`, in `i32`. */
  intConv2d(weight: Tensor, options?: ConvOptions): Tensor;
  /** `size` is the kernel's, as in the next three. */
  maxPool1d(size: Pair, options?: PoolOptions): Tensor;
  maxPool3d(size: Pair, options?: PoolOptions): Tensor;
  avgPool1d(size: Pair, options?: PoolOptions): Tensor;
  avgPool3d(size: Pair, options?: PoolOptions): Tensor;
  /** `size` is the result's, as in the next four. */
  adaptiveAvgPool1d(size: Pair): Tensor;
  adaptiveAvgPool3d(size: Pair): Tensor;
  adaptiveMaxPool1d(size: Pair): Tensor;
  adaptiveMaxPool2d(size: Pair): Tensor;
  adaptiveMaxPool3d(size: Pair): Tensor;
  /** PyTorch's `F.unfold`: the windows that a kernel of `size` sees, as `[batch, taps, windows]`. */
  unfold2d(size: Pair, options?: Windows): Tensor;
  /** PyTorch's `F.fold`. */
  fold2d(outputSize: Pair, size: Pair, options?: Windows): Tensor;
  pixelShuffle(factor: number): Tensor;
  pixelUnshuffle(factor: number): Tensor;
  /** Reads images at the points of `grid[batch, rows, columns, 2]`, from -1 to 1. */
  gridSample(grid: Tensor, options?: GridOptions): Tensor;
  /** The grid with which {@link gridSample} applies these matrices to images of `shape`. */
  affineGrid(shape: readonly number[], alignCorners?: boolean): Tensor;
  /** The outputs and the final state. `weights` are in PyTorch's order; `nn.Lstm` holds them for you. */
  lstm(
    weights: readonly Tensor[],
    state?: LstmState | null,
    lengths?: Tensor | null,
    options?: RnnOptions,
  ): [Tensor, Tensor, Tensor];
  gru(
    weights: readonly Tensor[],
    state?: Tensor | null,
    lengths?: Tensor | null,
    options?: RnnOptions,
  ): [Tensor, Tensor];

  l1Loss(target: Tensor, options?: Reducing): Tensor;
  /** The default `beta` is 1. */
  smoothL1Loss(target: Tensor, beta?: number, options?: Reducing): Tensor;
  /** The default `delta` is 1. */
  huberLoss(target: Tensor, delta?: number, options?: Reducing): Tensor;
  /** The divergence of these log-probabilities from the probabilities `target`. */
  klDiv(target: Tensor, options?: KlDivOptions): Tensor;
  nllLoss(target: Tensor, options?: Ignoring): Tensor;
  binaryCrossEntropy(target: Tensor, options?: Weighting): Tensor;
  softMarginLoss(target: Tensor, options?: Reducing): Tensor;
  multilabelSoftMarginLoss(target: Tensor, options?: Weighting): Tensor;
  /** The default margin is 1, as in the next two. */
  hingeEmbeddingLoss(target: Tensor, margin?: number, options?: Reducing): Tensor;
  multiMarginLoss(target: Tensor, margin?: number, options?: MultiMarginOptions): Tensor;
  tripletMarginLoss(
    positive: Tensor,
    negative: Tensor,
    margin?: number,
    options?: TripletOptions,
  ): Tensor;
  /** The default margin is 0, as in the next. */
  marginRankingLoss(other: Tensor, target: Tensor, margin?: number, options?: Reducing): Tensor;
  cosineEmbeddingLoss(other: Tensor, target: Tensor, margin?: number, options?: Reducing): Tensor;
  /** Of these log-probabilities `[steps, batch, classes]`. */
  ctcLoss(
    targets: Tensor,
    inputLengths: readonly number[],
    targetLengths: readonly number[],
    options?: CtcOptions,
  ): Tensor;
}
