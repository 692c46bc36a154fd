// Functions that make a tensor, or take several.

import { flatten } from "./arrays.js";
import { bind } from "./bind.js";
import { atMost } from "./checks.js";
import { call, callAs } from "./engine.js";
import { Tensor } from "./tensor.js";
import type { DType, TensorData, Operand, OptionsLike, Scalar, Shape } from "./types.js";

/**
 * A tensor with a copy of `data`: a scalar, a typed array or nested arrays. Unless `options` name a
 * dtype, numbers give `f32`, bigints `i64`, booleans `bool`, and a typed array its own type.
 * A mixture of those needs a dtype.
 */
export function tensor<S extends string>(data: TensorData, options?: OptionsLike<S>): Tensor;
/** As above, with the elements in row-major order and in this shape. */
export function tensor<S extends string>(
  data: TensorData,
  shape: readonly number[],
  options?: OptionsLike<S>,
): Tensor;
export function tensor(data: TensorData, second?: unknown, third?: unknown): Tensor {
  atMost(
    second === undefined || second === null || Array.isArray(second) ? 3 : 2,
    "tensor",
    arguments,
  );
  const [shape, options] = Array.isArray(second) ? [second, third] : [undefined, second ?? third];
  const wanted = ArrayBuffer.isView(data)
    ? undefined
    : callAs<DType | undefined>("tensor", options instanceof Tensor ? "dtype" : "dtypeIn", options);
  const { values, dtype, shape: own } = flatten(data, wanted);
  return callAs(
    "tensor",
    "fromBytes",
    new Uint8Array(values.buffer, values.byteOffset, values.byteLength),
    dtype,
    shape ?? own,
    options,
  );
}

/** A tensor with a copy of these little-endian elements of `dtype`. */
export const fromBytes = bind<
  <S extends string>(
    bytes: Uint8Array,
    dtype: DType,
    shape: Shape,
    options?: OptionsLike<S>,
  ) => Tensor
>("fromBytes", 4);
/** Zeros, in `f32` by default. */
export const zeros = bind<<S extends string>(shape: Shape, options?: OptionsLike<S>) => Tensor>(
  "zeros",
  2,
);
/** Ones, in `f32` by default. */
export const ones = bind<<S extends string>(shape: Shape, options?: OptionsLike<S>) => Tensor>(
  "ones",
  2,
);
/** `value` everywhere. A number gives `f32` by default. */
export const full = bind<
  <S extends string>(shape: Shape, value: Scalar, options?: OptionsLike<S>) => Tensor
>("full", 3);
/** Ones on the diagonal of a square, or of `[rows, columns]`. */
export const eye = bind<<S extends string>(size: Shape, options?: OptionsLike<S>) => Tensor>(
  "eye",
  2,
);
/** `steps` evenly spaced values, with both ends. */
export const linspace = bind<
  <S extends string>(start: number, end: number, steps: number, options?: OptionsLike<S>) => Tensor
>("linspace", 4);
/** Uniform in `[0, 1)`. One seed gives the same values on every device. */
export const rand = bind<<S extends string>(shape: Shape, options?: OptionsLike<S>) => Tensor>(
  "rand",
  2,
);
/** Standard normal values. */
export const randn = bind<<S extends string>(shape: Shape, options?: OptionsLike<S>) => Tensor>(
  "randn",
  2,
);
/** Uniform integers in `[low, high)`. */
export const randint = bind<
  <S extends string>(low: number, high: number, shape: Shape, options?: OptionsLike<S>) => Tensor
>("randint", 4);
/** The integers below `n`, shuffled. */
export const randperm = bind<<S extends string>(n: number, options?: OptionsLike<S>) => Tensor>(
  "randperm",
  2,
);
/** Joins tensors along an axis that they have, by default the first. */
export const cat = bind<(tensors: readonly Tensor[], axis?: number) => Tensor>("cat", 2);
/** Joins tensors along a new axis, by default the first. */
export const stack = bind<(tensors: readonly Tensor[], axis?: number) => Tensor>("stack", 2);
/** Einstein summation, as in `einsum("ij,jk->ik", [a, b])`. */
export const einsum = bind<(equation: string, operands: readonly Tensor[]) => Tensor>("einsum", 2);
/** `yes` where `condition` holds, and `no` elsewhere. */
export const where = bind<(condition: Tensor, yes: Operand, no: Operand) => Tensor>("where", 3);

/** `0, 1, …` below `end`: in `i64` by default if all arguments are whole, and in `f32` if not. */
export function arange<S extends string>(end: number | bigint, options?: OptionsLike<S>): Tensor;
export function arange<S extends string>(
  start: number | bigint,
  end: number | bigint,
  options?: OptionsLike<S>,
): Tensor;
export function arange<S extends string>(
  start: number | bigint,
  end: number | bigint,
  step: number | bigint,
  options?: OptionsLike<S>,
): Tensor;
export function arange(...args: unknown[]): Tensor {
  atMost(4, "arange", args);
  while (args.length > 1 && args.at(-1) === undefined) args.pop();
  const endsInOptions =
    args.length > 3 || (args.length > 1 && !/^(number|bigint)/.test(typeof args.at(-1)));
  const options = endsInOptions ? args.pop() : undefined;
  const [start, end, step = 1] = args.length < 2 ? [0, args[0]] : args;
  return call("arange", start, end, step, options);
}
