// What every layer does with its arguments: checks them, and makes parameters.

import { atMost, checkOptions, expected } from "../../checks.js";
import { callAs } from "../../engine.js";
import { tidy } from "../../memory.js";
import { Tensor } from "../../tensor.js";
import { moveTo, Param } from "../../training.js";
import type { OptionsLike, Shape } from "../../types.js";

export interface LayerOptions<S extends string = string> {
  /** The device and dtype of the parameters, as for `tensor.to`. `"nograd"` freezes them. */
  to?: OptionsLike<S>;
}

/** Reads the arguments of one layer's constructor. Its errors bear the layer's name. */
export class Maker {
  readonly layer: string;
  readonly options: Record<string, unknown>;

  /** `known` names the options, with spaces between. */
  constructor(layer: string, options: unknown, known: string) {
    checkOptions(layer, options, known.split(" "));
    this.layer = layer;
    this.options = (options ?? {}) as Record<string, unknown>;
  }

  count(name: string, value: unknown, least = 0): number {
    if (!Number.isSafeInteger(value) || (value as number) < least)
      expected(this.layer, name, `an integer of ${least} or more`, value);
    return value as number;
  }

  counts(name: string, value: Shape, least = 0): number[] {
    return [value].flat().map((size) => this.count(name, size, least));
  }

  flag(name: string, otherwise: boolean): boolean {
    const value = this.options[name] ?? otherwise;
    if (typeof value !== "boolean") expected(this.layer, name, "a boolean", value);
    return value;
  }

  number(name: string, otherwise: number, most = Infinity): number {
    const value = this.options[name] ?? otherwise;
    if (typeof value !== "number" || !(value >= 0 && value <= most)) {
      const range = most === Infinity ? "of 0 or more" : `from 0 to ${most}`;
      expected(this.layer, name, `a number ${range}`, value);
    }
    return value;
  }

  /** PyTorch's default: uniform within one over the root of the inputs that each output sums. */
  uniform(shape: number[], inputs: number): Param {
    return this.param(shape, "uniform", inputs === 0 ? 0 : 1 / Math.sqrt(inputs));
  }

  filled(shape: number[], value: number): Param {
    return this.param(shape, "full", value);
  }

  /** `number` is the bound of a uniform draw, or the value that fills it. */
  param(shape: number[], kind: "uniform" | "normal" | "full", number = 0): Param {
    return tidy(() => {
      const value = this.value(shape, kind, number);
      const param = new Param(value);
      if (!value.requiresGrad) moveTo([param], "nograd");
      return param;
    });
  }

  value(shape: number[], kind: "uniform" | "normal" | "full", number: number): Tensor {
    return callAs(this.layer, "initialValue", shape, kind, number, this.options.to);
  }
}

/** Checks the arguments of a `forward`, and frees what `work` makes on its way. */
export function applying<T>(
  layer: string,
  given: ArrayLike<unknown>,
  most: number,
  work: () => T,
): T {
  atMost(most, layer, given);
  if (!(given[0] instanceof Tensor)) expected(layer, "x", "a tensor", given[0]);
  return tidy(work);
}
