import { ARRAYS, nest } from "./arrays.js";
import { type Device, device } from "./device.js";
import { call } from "./engine.js";
import { SituError } from "./error.js";
import { Resource, tidy } from "./memory.js";
import type { Ops } from "./ops.js";
import type { DType, TypedArray } from "./types.js";

// oxlint-disable no-unsafe-declaration-merging -- `init` adds the ops to the prototype.
export interface Tensor extends Ops {}

/** An immutable array of numbers on one device. Ops return at once, and run when a result is read. */
export class Tensor extends Resource {
  #shape?: readonly number[];

  /** The size of each axis. */
  get shape(): readonly number[] {
    if (this.disposed) this.#shape = undefined;
    return (this.#shape ??= Object.freeze(call<number[]>("shape", this)));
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
    return device(call("deviceOf", this));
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
  async data<T extends TypedArray = TypedArray>(): Promise<T> {
    const { dtype } = this;
    const isHalf = dtype === "f16" || dtype === "bf16";
    const bytes = await tidy(() => (isHalf ? this.detach().to("f32") : this).bytes());
    return new ARRAYS[isHalf ? "f32" : dtype](bytes.buffer) as T;
  }

  /** The elements as nested arrays, of booleans for `bool` and of numbers for every other dtype. */
  async toArray<T = unknown>(): Promise<T> {
    const { shape, dtype } = this;
    return nest(await this.data(), shape, dtype) as T;
  }

  /** The only element, as a number. */
  async item(): Promise<number> {
    if (this.size !== 1) {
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

  /** @internal */
  [Symbol.for("nodejs.util.inspect.custom")](): string {
    return this.toString();
  }
}
