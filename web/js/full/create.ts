// Further functions that make a tensor, or take several.

import type { Tensor } from "../tensor.js";
import type { OptionsLike, Scalar } from "../types.js";
import { bind } from "../bind.js";

/** Zeros with the shape, dtype and device of `x`. */
export const zerosLike = bind<(x: Tensor) => Tensor>("zerosLike", 1);
export const onesLike = bind<(x: Tensor) => Tensor>("onesLike", 1);
export const fullLike = bind<(x: Tensor, value: Scalar) => Tensor>("fullLike", 2);
export const randLike = bind<(x: Tensor) => Tensor>("randLike", 1);
export const randnLike = bind<(x: Tensor) => Tensor>("randnLike", 1);
/** `base`, by default 10, to the power of each value of `linspace`. */
export const logspace = bind<
  <S extends string>(
    start: number,
    end: number,
    steps: number,
    base?: number,
    options?: OptionsLike<S>,
  ) => Tensor
>("logspace", 5);
/** Joins matrices side by side, or vectors end to end. */
export const hstack = bind<(tensors: readonly Tensor[]) => Tensor>("hstack", 1);
/** Joins matrices one below another. A vector is one row. */
export const vstack = bind<(tensors: readonly Tensor[]) => Tensor>("vstack", 1);
/** Each tensor, expanded to the shape that they all broadcast to. */
export const broadcastTensors = bind<(tensors: readonly Tensor[]) => Tensor[]>(
  "broadcastTensors",
  1,
);
/** The coordinates of a grid with one vector along each axis. `"xy"` exchanges the first two axes. */
export const meshgrid = bind<(vectors: readonly Tensor[], indexing?: "ij" | "xy") => Tensor[]>(
  "meshgrid",
  2,
);
