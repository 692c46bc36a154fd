// Complex numbers on their way in and out. JavaScript has none, so they come out as pairs.

import { flatten } from "../arrays.js";
import { atMost, oneItem } from "../checks.js";
import { tensor as realTensor } from "../create.js";
import { callAs } from "../engine.js";
import { SituError } from "../error.js";
import { members } from "../members.js";
import { tidy } from "../memory.js";
import { saveSafetensors as saveOthers } from "../safetensors.js";
import { SIZES } from "../sizes.js";
import { Tensor } from "../tensor.js";
import type { DType, TensorData } from "../types.js";

declare module "../more.js" {
  interface MoreDTypes {
    c64: "cfloat" | "complex64";
    c128: "cdouble" | "complex128";
  }
}

/** The dtype of each part. */
const PARTS: Partial<Record<DType, DType>> = { c64: "f32", c128: "f64" };

SIZES.set("c64", 8);

const isComplex = (x: Tensor): boolean => !x.disposed && x.dtype in PARTS;

for (const name of ["data", "toArray", "item"] as const) {
  const read: (this: Tensor, ...args: unknown[]) => Promise<unknown> = Tensor.prototype[name];
  async function readPairs(this: Tensor, ...args: unknown[]): Promise<unknown> {
    if (!isComplex(this)) return read.apply(this, args);
    if (name !== "item") return tidy(() => read.apply(this.detach().viewAsReal(), args));
    const advice = "use `toArray` for both parts, or first take `real()`, `imag()` or `abs()`";
    throw new SituError("DType", `item: a number cannot hold ${this.dtype}; ${advice}`);
  }
  Object.defineProperty(Tensor.prototype, name, { value: readPairs });
}

/**
 * A tensor with a copy of `data`: a scalar, a typed array or nested arrays. Unless `options` name a
 * dtype, numbers give `f32`, bigints `i64`, booleans `bool`, and a typed array its own type. With a
 * complex dtype they are the real parts; for pairs, use `viewAsComplex`.
 */
export const tensor = function (data: TensorData, second?: unknown, third?: unknown): Tensor {
  const [shape, options] = Array.isArray(second) ? [second, third] : [undefined, second ?? third];
  atMost(Array.isArray(second ?? []) ? 3 : 2, "tensor", arguments);
  const make = realTensor as (...args: unknown[]) => Tensor;
  const dtype = callAs<DType>("tensor", options instanceof Tensor ? "dtype" : "dtypeIn", options);
  if (!PARTS[dtype]) return make(data, second, third);
  const flat = flatten(data, PARTS[dtype]);
  return make(flat.values, shape ?? flat.shape, options);
} as typeof realTensor;

/** A safetensors file of every tensor in `model`, each under its dotted path. An optimizer's state is left out. */
export async function saveSafetensors(model: object): Promise<Blob> {
  oneItem("saveSafetensors", arguments);
  for (const [name, x] of members(model, Tensor)) {
    if (x.disposed || x.dtype !== "c128") continue;
    const why = `safetensors has no c128, as ${JSON.stringify(name)} is`;
    throw new SituError("DType", `saveSafetensors: ${why}; use \`saveNpz\`, c64 or \`viewAsReal\``);
  }
  return saveOthers(model);
}
