// The types of the methods that only `situ/full` has, but for those of `layer-ops.ts`. Each is one
// line of `src/full/ops.rs`.

import type { Slice } from "../ops.js";
import type { Tensor } from "../tensor.js";
import type { Axes, DType, Operand, Scalar, Shape } from "../types.js";

declare module "../ops.js" {
  interface Ops extends ArrayOps {}
}

declare module "../more.js" {
  interface MorePaddings {
    circular: true;
  }
}

export interface CloseOptions {
  /** The gap that is allowed for each unit of the other tensor. The default is 1e-5. */
  rtol?: number;
  /** The gap that is allowed besides. The default is 1e-8. */
  atol?: number;
  equalNan?: boolean;
}

/** What a quantile is when it falls between two elements. */
export type QuantileMode = "linear" | "lower" | "higher" | "midpoint" | "nearest";

export type ScatterRule = "sum" | "prod" | "mean" | "max" | "min";

/** How the values for one element are combined. By default the element's own is among them. */
export type ScatterReduce = ScatterRule | { reduce: ScatterRule; includeSelf?: boolean };

/** For each leading axis, one position, a range or a tensor of positions. `{}` is the whole axis. */
export type Index = readonly (number | Slice | Tensor)[];

export interface Unique {
  values: Tensor;
  /** Where each value first occurs. */
  indices: Tensor;
  /** For each element, its place among the values. */
  inverse: Tensor;
  counts: Tensor;
}

export interface ArrayOps {
  /** The kernels that computing it would launch, and on a GPU their WGSL. Nothing is computed. */
  explain(): string;
  isComplex(): boolean;
  isContiguous(): boolean;
  /** The same bytes read as `dtype`. If the sizes of the two differ, so does the last axis. */
  bitcast(dtype: DType): Tensor;

  asinh(): Tensor;
  acosh(): Tensor;
  atanh(): Tensor;
  log10(): Tensor;
  logit(): Tensor;
  sinc(): Tensor;
  erfc(): Tensor;
  erfinv(): Tensor;
  lgamma(): Tensor;
  digamma(): Tensor;
  square(): Tensor;
  frac(): Tensor;
  deg2rad(): Tensor;
  rad2deg(): Tensor;
  positive(): Tensor;
  signbit(): Tensor;
  isPosInf(): Tensor;
  isNegInf(): Tensor;
  /** By default NaN becomes 0, and an infinity the nearest finite number. */
  nanToNum(nan?: number, posInf?: number, negInf?: number): Tensor;

  hypot(other: Operand): Tensor;
  logaddexp(other: Operand): Tensor;
  xlogy(other: Operand): Tensor;
  copysign(other: Operand): Tensor;
  nextafter(other: Operand): Tensor;
  fmod(other: Operand): Tensor;
  truncDivide(other: Operand): Tensor;
  fmax(other: Operand): Tensor;
  fmin(other: Operand): Tensor;
  /** As `clamp`, but a bound may be a tensor. */
  clip(min?: Operand | null, max?: Operand | null): Tensor;
  /** `this + weight * (end - this)`. */
  lerp(end: Operand, weight: Operand): Tensor;
  isClose(other: Tensor, options?: CloseOptions): Tensor;
  allClose(other: Tensor, options?: CloseOptions): Promise<boolean>;
  /** Whether the two have the same shape and equal elements. */
  equal(other: Tensor): Promise<boolean>;

  /** The complex numbers with these real parts. */
  complex(imag: Operand): Tensor;
  /** The complex numbers with these magnitudes. */
  polar(angle: Operand): Tensor;
  real(): Tensor;
  imag(): Tensor;
  conj(): Tensor;
  angle(): Tensor;
  /** The conjugate transpose of the last two axes. */
  adjoint(): Tensor;
  /** Complex numbers as real ones, with a new last axis of the two parts. */
  viewAsReal(): Tensor;
  viewAsComplex(): Tensor;

  /** The lower of two middle values. */
  median(axes?: Axes | null, keepDim?: boolean): Tensor;
  nanmedian(axes?: Axes | null, keepDim?: boolean): Tensor;
  nansum(axes?: Axes | null, keepDim?: boolean): Tensor;
  nanmean(axes?: Axes | null, keepDim?: boolean): Tensor;
  countNonzero(axes?: Axes | null, keepDim?: boolean): Tensor;
  /** `q` is from 0 to 1, or a vector of such numbers. The default mode is `"linear"`. */
  quantile(q: Operand, axes?: Axes | null, keepDim?: boolean, mode?: QuantileMode): Tensor;
  nanquantile(q: Operand, axes?: Axes | null, keepDim?: boolean, mode?: QuantileMode): Tensor;
  /** The `k`th smallest value, counted from 1, and its index. The default axis is the last. */
  kthvalue(k: number, axis?: number): [Tensor, Tensor];
  /** The most frequent value and its index. The default axis is the last. */
  mode(axis?: number): [Tensor, Tensor];
  /** The largest value so far, and its index. */
  cummax(axis: number): [Tensor, Tensor];
  cummin(axis: number): [Tensor, Tensor];
  logcumsumexp(axis: number): Tensor;
  /** Each element less the one before it, `n` times over. The defaults are 1 and the last axis. */
  diff(n?: number, axis?: number): Tensor;
  /** The integral, given the step or the samples' positions. The defaults are 1 and the last axis. */
  trapezoid(spacing?: Operand, axis?: number): Tensor;
  /** The sample covariance of each pair of rows. */
  cov(): Tensor;
  corrcoef(): Tensor;
  /** Counts in equal bins: by default 100, over the range of the elements. */
  histc(bins?: number, min?: number, max?: number): Tensor;
  /** How often each of `0, 1, …` occurs, or the sum of its weights. */
  bincount(weights?: Tensor | null, minLength?: number): Promise<Tensor>;
  /** The distinct elements, or the distinct slices of `axis`, in ascending order. */
  unique(axis?: number | null): Promise<Unique>;
  uniqueConsecutive(): Promise<Unique>;
  /** Where each of `values` would go in this sorted tensor: before equal ones, unless `right`. */
  searchsorted(values: Operand, right?: boolean): Tensor;
  bucketize(boundaries: Tensor, right?: boolean): Tensor;
  isIn(candidates: Operand): Tensor;

  movedim(source: Axes, destination: Axes): Tensor;
  unflatten(axis: number, sizes: Shape): Tensor;
  /** Each slice of `axis`, by default the first, without that axis. */
  unbind(axis?: number): Tensor[];
  /** Exactly this many parts of `axis`, by default the first. */
  tensorSplit(parts: number, axis?: number): Tensor[];
  tile(repeats: Shape): Tensor;
  repeatInterleave(repeats: number, axis: number): Tensor;
  /** As {@link repeatInterleave}, with a count for each slice. */
  repeatInterleaveBy(counts: Tensor, axis: number): Promise<Tensor>;
  /** Turns two axes, by default the first, by `k` right angles. */
  rot90(k?: number, axes?: readonly [number, number]): Tensor;
  /** The windows of `axis`, along a new last axis. */
  unfold(axis: number, size: number, step: number): Tensor;

  /** `x.index([1, { step: 2 }, rows])` is PyTorch's `x[1, ::2, rows]`. */
  index(index: Index): Tensor;
  /** As {@link index}, but it also takes tensors of bools, which must be read. */
  indexAsync(index: Index): Promise<Tensor>;
  /** The tensor with `values` in place of what {@link index} gives, or added to it. */
  indexPut(index: Index, values: Operand, accumulate?: boolean): Tensor;
  indexPutAsync(index: Index, values: Operand, accumulate?: boolean): Promise<Tensor>;
  /** The elements at these row-major positions. */
  take(index: Tensor): Tensor;
  takeAlongDim(index: Tensor, axis: number): Tensor;
  indexCopy(axis: number, index: Tensor, source: Tensor): Tensor;
  indexFill(axis: number, index: Tensor, value: Scalar): Tensor;
  maskedScatter(mask: Tensor, source: Tensor): Tensor;
  scatterReduce(axis: number, index: Tensor, source: Tensor, reduce: ScatterReduce): Tensor;
  indexReduce(axis: number, index: Tensor, source: Tensor, reduce: ScatterReduce): Tensor;

  dot(other: Tensor): Tensor;
  outer(other: Tensor): Tensor;
  kron(other: Tensor): Tensor;
  /** Sums the products along `axes` of this and `otherAxes` of `other`, pair by pair. */
  tensordot(other: Tensor, axes: Axes, otherAxes: Axes): Tensor;
  /** The product of two matrices of `u8` or `i8`, in `i32`. */
  intMatmul(other: Tensor): Tensor;
  /** The sum of the diagonal over the last two axes. */
  trace(): Tensor;
  /** The matrix with this vector as a diagonal, or the diagonal of this matrix. */
  diag(offset?: number): Tensor;
  diagEmbed(offset?: number): Tensor;
  /** The diagonal over two axes, by default the first, as a new last axis. */
  diagonal(offset?: number, rows?: number, columns?: number): Tensor;
}
