/**
 * Linear algebra on the last two axes, as in `torch.linalg`. A matrix that is unfit, such as a
 * singular one, is a `Numerical` error when the result is read.
 */

import type { Tensor } from "../tensor.js";
import type { Axes } from "../types.js";
import { bind } from "../bind.js";

/** The part of a matrix that counts. A unit triangle has ones on its diagonal. */
export type Triangle = "lower" | "upper" | "unitLower" | "unitUpper";

type OfMatrix<Result = Tensor> = (a: Tensor) => Result;
/** Singular values up to `rtol` times the largest count as zero. */
type Tolerant = (a: Tensor, rtol?: number) => Tensor;
/** The default axis is the last. */
type OfVectors = (a: Tensor, b: Tensor, axis?: number) => Tensor;

/** The `x` for which `a @ x` is `b`. */
export const solve = bind<(a: Tensor, b: Tensor) => Tensor>("solve", 2);
export const solveTriangular = bind<(a: Tensor, b: Tensor, triangle: Triangle) => Tensor>(
  "solveTriangular",
  3,
);
/** Solves `a @ x = b`, given the {@link cholesky} factor `l` of `a`. */
export const choleskySolve = bind<(b: Tensor, l: Tensor) => Tensor>("choleskySolve", 2);
/** The `x` that brings `a @ x` nearest to `b`, and the shortest if there are several. */
export const lstsq = bind<(a: Tensor, b: Tensor, rtol?: number) => Tensor>("lstsq", 3);
export const inv = bind<OfMatrix>("inv", 1);
export const pinv = bind<Tolerant>("pinv", 2);
export const det = bind<OfMatrix>("det", 1);
export const slogdet = bind<OfMatrix<[sign: Tensor, logMagnitude: Tensor]>>("slogdet", 1);

/** The lower triangle `l` for which `l @ l.adjoint()` is `a`. */
export const cholesky = bind<OfMatrix>("cholesky", 1);
export const lu = bind<OfMatrix<[p: Tensor, l: Tensor, u: Tensor]>>("lu", 1);
export const qr = bind<OfMatrix<[q: Tensor, r: Tensor]>>("qr", 1);
/** As {@link qr}, with a square `q`. */
export const qrComplete = bind<OfMatrix<[q: Tensor, r: Tensor]>>("qrComplete", 1);
/** The reduced decomposition, with the singular values in falling order. */
export const svd = bind<OfMatrix<[u: Tensor, s: Tensor, vh: Tensor]>>("svd", 1);
/** As {@link svd}, with `u` and `vh` square. */
export const svdFull = bind<OfMatrix<[u: Tensor, s: Tensor, vh: Tensor]>>("svdFull", 1);
export const svdvals = bind<OfMatrix>("svdvals", 1);
/** Of a symmetric or Hermitian matrix. The values rise, and the vectors are columns. */
export const eigh = bind<OfMatrix<[values: Tensor, vectors: Tensor]>>("eigh", 1);
export const eigvalsh = bind<OfMatrix>("eigvalsh", 1);
/** Of any square matrix. The results are complex, and in no particular order. */
export const eig = bind<OfMatrix<[values: Tensor, vectors: Tensor]>>("eig", 1);
export const eigvals = bind<OfMatrix>("eigvals", 1);

export const matrixRank = bind<Tolerant>("matrixRank", 2);
/** A negative power is of the inverse. */
export const matrixPower = bind<(a: Tensor, power: number) => Tensor>("matrixPower", 2);
/** The default is `"fro"`. A number is 1, 2 or `Infinity`, or the negative of one. */
export const matrixNorm = bind<(a: Tensor, norm?: number | "fro" | "nuc") => Tensor>(
  "matrixNorm",
  2,
);
/** The `p`-norm, by default the Euclidean one. */
export const vectorNorm = bind<(x: Tensor, p?: number, axes?: Axes | null) => Tensor>(
  "vectorNorm",
  3,
);
/** The largest singular value over the smallest. */
export const cond = bind<OfMatrix>("cond", 1);
export const cross = bind<OfVectors>("cross", 3);
/** The sums of `conj(a) * b`. */
export const vecdot = bind<OfVectors>("vecdot", 3);
