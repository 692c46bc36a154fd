import type { Device } from "./device.js";
import type { MoreDTypes } from "./more.js";
import type { Tensor } from "./tensor.js";
import type { CheckedDevice, CheckedOptions, OptionWords } from "./words.js";

/** The type of a tensor's elements. A browser's GPU has all but `f64`. */
export type DType = RealDType | keyof MoreDTypes;
type RealDType = "bool" | "u8" | "i8" | "i32" | "u32" | "i64" | "f16" | "bf16" | "f32" | "f64";

/** The typed arrays that have a matching dtype. */
export type TypedArray =
  | Uint8Array
  | Uint8ClampedArray
  | Int8Array
  | Int32Array
  | Uint32Array
  | BigInt64Array
  | Float32Array
  | Float64Array;

/**
 * One element. As an operand, a whole number keeps an `i32` tensor `i32`, and widens a `u8`, `i8` or
 * `u32` tensor whose result could wrap around. A bigint widens nothing.
 */
export type Scalar = number | bigint | boolean;

/** A scalar, a typed array, or arrays of them nested to any depth. */
export type TensorData = Scalar | TypedArray | readonly TensorData[];

/** A tensor, or a scalar that stands for one. */
export type Operand = Tensor | Scalar;

/** Sizes, or one size. Where the others settle it, one may be -1. */
export type Shape = number | readonly number[];

/** One axis or several, counted from the end if negative. Left out, it means all. */
export type Axes = number | readonly number[];

/** The name of a device. A browser has one GPU at most. */
export type DeviceName = "cpu" | "gpu" | `${"cpu" | "gpu"}:${bigint}`;

/** The order of a tensor's elements in memory. */
export type MemoryFormat = "contiguous" | "channels_last" | "channels_last_3d" | "preserve";

/** A device, or its name. A `Name` that is only known to be a `string` is checked when it is used. */
export type DeviceLike<Name extends string = DeviceName> = Device | CheckedDevice<Name>;

/** Where a tensor lives and what it holds, field by field. */
export interface OptionFields<Name extends string = DeviceName> {
  /** Naming a device commits the tensor to it. */
  device?: DeviceLike<Name>;
  dtype?: DType;
  /** Whether it is a leaf that gradients are found for. */
  grad?: boolean;
  memoryFormat?: MemoryFormat;
}

/** Words such as `"gpu f16 grad"`, fields, a device, or a tensor whose device and dtype to take. */
export type Options = OptionWords | OptionFields | Device | Tensor;

/** {@link Options} as a call takes them. `Text` that is only known to be a `string` is checked then. */
export type OptionsLike<Text extends string> =
  | CheckedOptions<Text>
  | OptionFields<Text>
  | OptionFields
  | DType
  | DeviceName
  | Device
  | Tensor;

/** One of the browser's classes, such as `GPUDevice`, where the program has types for it. */
export type Browser<Name extends string, Otherwise = any> = typeof globalThis extends {
  [_ in Name]: { prototype: infer T };
}
  ? T
  : Otherwise;
