import { ARRAYS, nest } from "./arrays.js";
import { atMost, refuse } from "./checks.js";
import { type Device, device } from "./device.js";
import { call, callAs } from "./engine.js";
import { SituError } from "./error.js";
import { Resource, tidy } from "./memory.js";
import type { Ops } from "./ops.js";
import type { DType, TypedArray } from "./types.js";

// oxlint-disable no-unsafe-declaration-merging -- `init` adds the ops to the prototype.
export interface Tensor extends Ops {}

/**
 * An immutable array of numbers on one device. Ops return at once, and run when a result is read.
 * Make one with `tensor`, `zeros` and the like.
 */
export class Tensor extends Resource {
  /** The size of each axis. */
  get shape(): readonly number[] {
    return (this.hold().shape ??= Object.freeze(call<number[]>("shape", this)));
  }

  /** The number of axes. */
  get rank(): number {
    return this.shape.length;
  }

  /** The number of elements. */
  get size(): number {
    return this.shape.reduce((count, size) => count * size, 1);
  }

  get dtype(): DType {
    return call("dtype", this);
  }

  get device(): Device {
    return device(callAs<string>("device", "deviceOf", this));
  }

  /** Whether its device was named. If not, it follows the other operands of an op. */
  get committed(): boolean {
    return call("committed", this);
  }

  /** Whether it is a leaf, or was computed from one. */
  get requiresGrad(): boolean {
    return call("requiresGrad", this);
  }

  /** The elements in row-major order. Bools are 0 or 1, and `f16` and `bf16` come as `f32`. */
  async data<T extends TypedArray = TypedArray>(): Promise<T & { buffer: ArrayBuffer }> {
    atMost(0, "data", arguments);
    const dtype = callAs<DType>("data", "dtype", this);
    const isHalf = dtype === "f16" || dtype === "bf16";
    const bytes = await tidy(() => (isHalf ? this.detach().to("f32") : this).bytes());
    return new ARRAYS[(isHalf ? "f32" : dtype) as keyof typeof ARRAYS](bytes.buffer) as never;
  }

  /** The elements as nested arrays, of booleans for `bool` and of numbers for every other dtype. */
  async toArray<T = unknown>(): Promise<T> {
    atMost(0, "toArray", arguments);
    const dtype = callAs<DType>("toArray", "dtype", this);
    const { shape } = this;
    return nest(await this.data(), shape, dtype) as T;
  }

  /** The only element, as a number. */
  async item(): Promise<number> {
    atMost(0, "item", arguments);
    if (callAs<number[]>("item", "shape", this).some((size) => size !== 1)) {
      throw new SituError(
        "Shape",
        `item: the tensor has ${this.size} elements, not one; use \`toArray\``,
      );
    }
    return nest(await this.data(), [], "f64") as number;
  }

  /** Its dtype, shape and device. Values need `toArray`, since a GPU cannot be waited for here. */
  override toString(): string {
    if (this.disposed) return "Tensor (disposed)";
    return `Tensor ${this.dtype}[${this.shape.join(", ")}] on ${this.device}`;
  }

  /** What `toString` gives. To store the values, use `toArray` or `saveSafetensors`. */
  toJSON(): string {
    return this.toString();
  }

  /** @internal Without this, `loss > 0` would compare a string. */
  override valueOf(): never {
    refuse(
      String(this),
      "operators such as + and > do not work on a tensor; use `add` or `gt`, `await x.item()` for a number, or `String(x)`",
    );
  }

  /** @internal */
  [Symbol.for("nodejs.util.inspect.custom")](): string {
    return this.toString();
  }
}
