// Users' own WGSL, run on tensors.

import { atMost, checkOptions } from "./checks.js";
import { call, callAs } from "./engine.js";
import { dispose, Hold, Resource, tidy } from "./memory.js";
import { Tensor } from "./tensor.js";
import type { DeviceLike, Shape } from "./types.js";

type Word = "f32" | "i32" | "u32";
type Element = Word | "i64" | "f64" | `vec${2 | 4}${"f" | "i" | "u" | `<${Word}>`}`;

/** WGSL types by name. One that is only known to be a `string` is checked when the kernel is made. */
type Types<S extends string, Allowed> = Record<
  string,
  string extends S ? S : Allowed | (S & Allowed)
>;

/** The names that a kernel's WGSL uses, in order, each with a WGSL type such as `"f32"`. */
export interface KernelDeclarations<S extends string = string> {
  /** Read-only arrays. */
  inputs?: Types<S, Element>;
  /** Writable arrays, which start as zeros. */
  outputs: Types<S, Element | `atomic<${"i32" | "u32"}>`>;
  /** The fields of `params`: `"f32"`, `"i32"` or `"u32"`. */
  params?: Types<S, Word>;
}

/** From the gradient of each output, that of each input, or `null` for one that has none. */
export type GradientRule = (
  inputs: Tensor[],
  outputs: Tensor[],
  gradients: Tensor[],
) => readonly (Tensor | null | undefined)[];

export interface KernelRunOptions<S extends string = string> {
  /** The shape of each output. */
  outputs: readonly Shape[];
  /** The count of workgroups along one to three axes. */
  workgroups: number | readonly number[];
  params?: Record<string, number>;
  /** Where it runs if it has no inputs to tell. */
  device?: DeviceLike<S>;
  /** What `backward` calls, in a `tidy` of its own. */
  gradient?: GradientRule;
}

/** A compute shader with a `main` and no bindings: Situ declares them. `tidy` leaves it alone. */
export class Kernel<Declared extends string = string> extends Resource {
  constructor(name: string, wgsl: string, declarations: KernelDeclarations<Declared>) {
    atMost(3, "Kernel", arguments);
    checkOptions("Kernel", declarations, ["inputs", "outputs", "params"]);
    const { inputs, outputs, params } = declarations ?? {};
    super(new Hold(callAs("Kernel", "newKernel", name, wgsl, inputs, outputs, params), true));
  }

  /** Gives the outputs at once. A mistake in the WGSL is a `Shader` error when one is awaited. */
  run<S extends string>(inputs: readonly Tensor[], options: KernelRunOptions<S>): Tensor[] {
    atMost(2, "run", arguments);
    const rule = options?.gradient;
    return call(
      "run",
      this,
      inputs,
      typeof rule === "function" ? { ...options, gradient: lending(rule) } : options,
    );
  }
}

/** Frees the handles that the engine made for `rule`, and gives the engine handles of its own. */
function lending(rule: GradientRule): GradientRule {
  return (...lists) => {
    try {
      return tidy(() => {
        const gradients = rule(...lists);
        return Array.isArray(gradients)
          ? gradients.map((x) => (x instanceof Tensor ? x.clone() : x))
          : gradients;
      });
    } finally {
      dispose(lists);
    }
  };
}
