// Between JavaScript's arrays and flat runs of elements.

import { describe, refuse } from "./checks.js";
import { SituError } from "./error.js";
import type { DType, TensorData, Scalar, TypedArray } from "./types.js";

export const ARRAYS = {
  u8: Uint8Array,
  bool: Uint8Array,
  i8: Int8Array,
  i32: Int32Array,
  u32: Uint32Array,
  i64: BigInt64Array,
  f32: Float32Array,
  f64: Float64Array,
} as const;

/** The bytes of one element, which has as many bits as its name says. */
export const byteSize = (dtype: string): number => Number(/\d+/.exec(dtype)?.[0] ?? 8) / 8;

const MAX_RANK = 64;
const SCALAR_DTYPES: Partial<Record<string, DType>> = {
  number: "f32",
  bigint: "i64",
  boolean: "bool",
};
const INTEGER_RANGES: Partial<Record<DType, [number, number]>> = {
  u8: [0, 2 ** 8],
  i8: [-(2 ** 7), 2 ** 7],
  i32: [-(2 ** 31), 2 ** 31],
  u32: [0, 2 ** 32],
  i64: [-(2 ** 63), 2 ** 63],
};

export interface Flat {
  values: TypedArray;
  dtype: DType;
  shape: number[];
}

/** The elements of `data`. Plain numbers are stored as `wanted`, so that none is rounded twice. */
export function flatten(data: TensorData, wanted: DType | undefined): Flat {
  const own = dtypeOf(data);
  if (own) return { values: data as TypedArray, dtype: own, shape: [(data as TypedArray).length] };

  const shape: number[] = [];
  let [first, row]: unknown[] = [data];
  for (; isList(first) && shape.length <= MAX_RANK; first = first[0]) {
    shape.push(first.length);
    row = first;
  }
  const natural = dtypeOf(row) ?? SCALAR_DTYPES[typeof first];
  const dtype = wanted === "f16" || wanted === "bf16" ? "f32" : (wanted ?? natural ?? "f32");
  const scalars: Scalar[] = [];
  const visit = (item: unknown, depth: number, rowType?: DType): void => {
    if (isList(item) ? item.length !== shape[depth] : depth < shape.length) {
      throw new SituError(
        "Shape",
        `tensor: the rows differ in length; the first ones give shape [${shape.join(", ")}]`,
      );
    }
    if (isList(item)) {
      const type = dtypeOf(item);
      for (let i = 0; i < item.length; i++) visit(item[i], depth + 1, type);
      return;
    }
    const type = rowType ?? SCALAR_DTYPES[typeof item];
    if (!type) {
      const advice = "use numbers, bigints or booleans, or `stack` for tensors";
      refuse("tensor", `an element is ${describe(item)}; ${advice}`);
    }
    if (!wanted && type !== natural)
      refuse("tensor", `the elements mix ${natural} and ${type}; name a dtype, such as "f32"`);
    scalars.push(convert(item as Scalar, dtype));
  };
  visit(data, 0);
  return { values: new ARRAYS[dtype as keyof typeof ARRAYS](scalars as never), dtype, shape };
}

function dtypeOf(data: unknown): DType | undefined {
  if (!ArrayBuffer.isView(data)) return undefined;
  // Names hold for arrays from other frames, where `instanceof` does not.
  const name = (data as TypedArray)[Symbol.toStringTag].replace("Clamped", "");
  return (Object.keys(ARRAYS) as (keyof typeof ARRAYS)[]).find(
    (dtype) => ARRAYS[dtype].name === name,
  );
}

function isList(value: unknown): value is ArrayLike<unknown> {
  return Array.isArray(value) || (ArrayBuffer.isView(value) && "length" in value);
}

function convert(value: Scalar, dtype: DType): Scalar {
  if (dtype === "bool") return Number(value) !== 0;
  const range = INTEGER_RANGES[dtype];
  if (!range) return Number(value);
  const whole = typeof value === "bigint" ? value : Math.trunc(Number(value));
  if (!(whole >= range[0] && whole < range[1])) {
    refuse("tensor", `${value} does not fit in ${dtype}; use a wider dtype`);
  }
  return dtype === "i64" ? BigInt(whole) : Number(whole);
}

/** `values` as nested arrays of this shape. */
export function nest(values: TypedArray, shape: readonly number[], dtype: DType): unknown {
  let next = 0;
  const build = (depth: number): unknown => {
    if (depth < shape.length) return Array.from({ length: shape[depth] }, () => build(depth + 1));
    const value = values[next++];
    if (typeof value === "bigint" && !Number.isSafeInteger(Number(value))) {
      throw new SituError("DType", `${value} is too large for a number; read it with \`data\``);
    }
    return dtype === "bool" ? value !== 0 : Number(value);
  };
  return build(0);
}
