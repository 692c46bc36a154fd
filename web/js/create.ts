// Functions that make a tensor, or take several.

import { flatten } from "./arrays.js";
import { call } from "./engine.js";
import { Tensor } from "./tensor.js";
import type { DType, Nested, Operand, Options, Scalar, Shape } from "./types.js";

/** Gives a type to one of the engine's calls. */
const op = <F>(name: string): F => call.bind(undefined, name) as F;

/**
 * A tensor with a copy of `data`: a scalar, a typed array or nested arrays. Unless `options` name a
 * dtype, numbers give `f32`, bigints `i64`, booleans `bool`, and a typed array its own type.
 */
export function tensor(data: Nested, options?: Options): Tensor;
/** As above, with the elements in row-major order and in this shape. */
export function tensor(data: Nested, shape: readonly number[], options?: Options): Tensor;
export function tensor(
  data: Nested,
  second?: Options | readonly number[],
  third?: Options,
): Tensor {
  const [shape, options] = Array.isArray(second)
    ? [second, third]
    : [undefined, (second as Options) ?? third];
  const wanted = ArrayBuffer.isView(data)
    ? undefined
    : options instanceof Tensor
      ? options.dtype
      : call<DType | undefined>("dtypeIn", options);
  const { values, dtype, shape: own } = flatten(data, wanted);
  return fromBytes(
    new Uint8Array(values.buffer, values.byteOffset, values.byteLength),
    dtype,
    shape ?? own,
    options,
  );
}

/** A tensor with a copy of these little-endian elements of `dtype`. */
export const fromBytes =
  op<(bytes: Uint8Array, dtype: DType, shape: Shape, options?: Options) => Tensor>("fromBytes");
/** Zeros, in `f32` by default. */
export const zeros = op<(shape: Shape, options?: Options) => Tensor>("zeros");
/** Ones, in `f32` by default. */
export const ones = op<(shape: Shape, options?: Options) => Tensor>("ones");
/** `value` everywhere. A number gives `f32` by default. */
export const full = op<(shape: Shape, value: Scalar, options?: Options) => Tensor>("full");
/** Ones on the diagonal of a square, or of `[rows, columns]`. */
export const eye = op<(size: Shape, options?: Options) => Tensor>("eye");
/** `steps` evenly spaced values, with both ends. */
export const linspace =
  op<(start: number, end: number, steps: number, options?: Options) => Tensor>("linspace");
/** Uniform in `[0, 1)`. One seed gives the same values on every device. */
export const rand = op<(shape: Shape, options?: Options) => Tensor>("rand");
/** Standard normal values. */
export const randn = op<(shape: Shape, options?: Options) => Tensor>("randn");
/** Uniform integers in `[low, high)`. */
export const randint =
  op<(low: number, high: number, shape: Shape, options?: Options) => Tensor>("randint");
/** The integers below `n`, shuffled. */
export const randperm = op<(n: number, options?: Options) => Tensor>("randperm");
/** Joins tensors along an axis that they have, by default the first. */
export const cat = op<(tensors: readonly Tensor[], axis?: number) => Tensor>("cat");
/** Joins tensors along a new axis, by default the first. */
export const stack = op<(tensors: readonly Tensor[], axis?: number) => Tensor>("stack");
/** Einstein summation, as in `einsum("ij,jk->ik", [a, b])`. */
export const einsum = op<(equation: string, operands: readonly Tensor[]) => Tensor>("einsum");
/** `ifTrue` where `condition` holds, and `ifFalse` elsewhere. */
export const where = op<(condition: Tensor, ifTrue: Operand, ifFalse: Operand) => Tensor>("where");

/** `0, 1, …` below `end`: in `i64` by default if all arguments are whole, and in `f32` if not. */
export function arange(end: number, options?: Options): Tensor;
export function arange(start: number, end: number, options?: Options): Tensor;
export function arange(start: number, end: number, step: number, options?: Options): Tensor;
export function arange(...args: unknown[]): Tensor {
  const options = typeof args.at(-1) === "number" ? undefined : args.pop();
  const [start, end, step = 1] = args.length === 1 ? [0, args[0]] : args;
  return call("arange", start, end, step, options);
}
