// Convolution layers.

import { atMost, refuse } from "../../checks.js";
import type { ConvOptions, Pair } from "../../ops.js";
import type { Tensor } from "../../tensor.js";
import type { Param } from "../../training.js";
import { applying, Maker } from "./arguments.js";
import type { LinearOptions } from "./dense.js";
import { Module } from "./module.js";

export interface ConvTransposeLayerOptions<S extends string = string>
  extends ConvOptions, LinearOptions<S> {}
export type ConvLayerOptions<S extends string = string> = Omit<
  ConvTransposeLayerOptions<S>,
  "outputPadding"
>;

type Op = `conv${"" | "Transpose"}${1 | 2 | 3}d`;

/** What the six convolution layers share. Their inputs are `[batch, channels, ..]`. */
export abstract class Convolution extends Module {
  /** `[outputs, inputs / groups, ..]`, or if transposed, `[inputs, outputs / groups, ..]`. */
  weight: Param;
  bias?: Param;
  readonly geometry: Readonly<ConvOptions>;
  private readonly op: Op;

  /** `given` are the channels going in and out, the kernel's size, and the options. */
  protected constructor(op: Op, given: ArrayLike<unknown>) {
    super();
    const [layer, axes, isTransposed] = [`C${op.slice(1)}`, Number(op.at(-2)), op.includes("T")];
    const known = `stride padding dilation ${isTransposed ? "outputPadding " : ""}groups bias to`;
    atMost(4, layer, given);
    const make = new Maker(layer, given[3], known);
    const [inputs, outputs] = [make.count("inputs", given[0]), make.count("outputs", given[1])];
    const kernel = make.counts("size", given[2] as Pair, 1);
    if (kernel.length !== 1 && kernel.length !== axes)
      refuse(layer, `the kernel size [${kernel.join(", ")}] is not for ${axes} axes`);
    const groups = make.count("groups", make.options.groups ?? 1, 1);
    if (inputs % groups || outputs % groups)
      refuse(layer, `${inputs} and ${outputs} channels do not both make ${groups} groups`);

    const { stride, padding, dilation, outputPadding } = make.options as ConvOptions;
    [this.op, this.geometry] = [op, { stride, padding, dilation, outputPadding, groups }];
    const [first, second] = isTransposed ? [inputs, outputs] : [outputs, inputs];
    const rest = [
      second / groups,
      ...Array.from({ length: axes }, (_, i) => kernel[i] ?? kernel[0]),
    ];
    const [taps, hasBias] = [rest.reduce((count, size) => count * size), make.flag("bias", true)];
    this.weight = make.uniform([first, ...rest], taps);
    if (hasBias) this.bias = make.uniform([outputs], taps);
  }

  forward(x: Tensor): Tensor {
    return applying(this.op, arguments, 1, () => x[this.op](this.weight, this.bias, this.geometry));
  }
}

export class Conv1d<S extends string = string> extends Convolution {
  constructor(
    ...given: [inputs: number, outputs: number, size: Pair, options?: ConvLayerOptions<S>]
  ) {
    super("conv1d", given);
  }
}

export class Conv2d<S extends string = string> extends Convolution {
  constructor(
    ...given: [inputs: number, outputs: number, size: Pair, options?: ConvLayerOptions<S>]
  ) {
    super("conv2d", given);
  }
}

export class Conv3d<S extends string = string> extends Convolution {
  constructor(
    ...given: [inputs: number, outputs: number, size: Pair, options?: ConvLayerOptions<S>]
  ) {
    super("conv3d", given);
  }
}

export class ConvTranspose1d<S extends string = string> extends Convolution {
  constructor(
    ...given: [inputs: number, outputs: number, size: Pair, options?: ConvTransposeLayerOptions<S>]
  ) {
    super("convTranspose1d", given);
  }
}

export class ConvTranspose2d<S extends string = string> extends Convolution {
  constructor(
    ...given: [inputs: number, outputs: number, size: Pair, options?: ConvTransposeLayerOptions<S>]
  ) {
    super("convTranspose2d", given);
  }
}

export class ConvTranspose3d<S extends string = string> extends Convolution {
  constructor(
    ...given: [inputs: number, outputs: number, size: Pair, options?: ConvTransposeLayerOptions<S>]
  ) {
    super("convTranspose3d", given);
  }
}
