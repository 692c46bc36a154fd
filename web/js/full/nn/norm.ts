// Norms that keep no statistics. Their weights start at 1 and their biases at 0.

import { atMost, refuse } from "../../checks.js";
import type { Tensor } from "../../tensor.js";
import type { Param } from "../../training.js";
import type { Shape } from "../../types.js";
import { applying, type LayerOptions, Maker } from "./arguments.js";
import { Module } from "./module.js";

const EPS = 1e-5;

export interface NormOptions<S extends string = string> extends LayerOptions<S> {
  /** What is added under the square root. The default is 1e-5, or for `RmsNorm`, 2⁻²³. */
  eps?: number;
  /** Whether it has parameters. The default is true, but for `InstanceNorm`. */
  affine?: boolean;
}

/** Normalises the last axes, which have this shape. */
export class LayerNorm<S extends string = string> extends Module {
  weight?: Param;
  bias?: Param;
  readonly shape: readonly number[];
  readonly eps: number;

  constructor(shape: Shape, options?: NormOptions<S> & { bias?: boolean }) {
    super();
    atMost(2, "LayerNorm", arguments);
    const make = new Maker("LayerNorm", options, "eps affine bias to");
    const [sizes, hasBias] = [make.counts("shape", shape), make.flag("bias", true)];
    [this.shape, this.eps] = [sizes, make.number("eps", EPS)];
    if (make.flag("affine", true)) this.weight = make.filled(sizes, 1);
    if (this.weight && hasBias) this.bias = make.filled(sizes, 0);
  }

  forward(x: Tensor): Tensor {
    return applying("LayerNorm", arguments, 1, () =>
      x.layerNorm(this.shape, this.weight, this.bias, this.eps),
    );
  }
}

/** Divides the last axes, which have this shape, by their root mean square. */
export class RmsNorm<S extends string = string> extends Module {
  weight?: Param;
  readonly shape: readonly number[];
  readonly eps: number;

  constructor(shape: Shape, options?: NormOptions<S>) {
    super();
    atMost(2, "RmsNorm", arguments);
    const make = new Maker("RmsNorm", options, "eps affine to");
    const sizes = make.counts("shape", shape);
    [this.shape, this.eps] = [sizes, make.number("eps", 2 ** -23)];
    if (make.flag("affine", true)) this.weight = make.filled(sizes, 1);
  }

  forward(x: Tensor): Tensor {
    return applying("RmsNorm", arguments, 1, () => x.rmsNorm(this.shape, this.weight, this.eps));
  }
}

/** Normalises each group of channels of `[batch, channels, ..]`. */
export class GroupNorm<S extends string = string> extends Module {
  weight?: Param;
  bias?: Param;
  readonly groups: number;
  readonly eps: number;

  constructor(groups: number, channels: number, options?: NormOptions<S>) {
    super();
    atMost(3, "GroupNorm", arguments);
    const make = new Maker("GroupNorm", options, "eps affine to");
    [this.groups, this.eps] = [make.count("groups", groups, 1), make.number("eps", EPS)];
    if (make.count("channels", channels) % groups)
      refuse("GroupNorm", `${channels} channels do not make ${groups} groups`);
    if (make.flag("affine", true))
      [this.weight, this.bias] = [make.filled([channels], 1), make.filled([channels], 0)];
  }

  forward(x: Tensor): Tensor {
    return applying("GroupNorm", arguments, 1, () =>
      x.groupNorm(this.groups, this.weight, this.bias, this.eps),
    );
  }
}

/** Normalises each channel of each sample of `[batch, channels, length, ..]` by itself. */
export class InstanceNorm<S extends string = string> extends Module {
  weight?: Param;
  bias?: Param;
  readonly eps: number;

  constructor(channels: number, options?: NormOptions<S>) {
    super();
    atMost(2, "InstanceNorm", arguments);
    const make = new Maker("InstanceNorm", options, "eps affine to");
    const shape = [make.count("channels", channels)];
    this.eps = make.number("eps", EPS);
    if (make.flag("affine", false))
      [this.weight, this.bias] = [make.filled(shape, 1), make.filled(shape, 0)];
  }

  forward(x: Tensor): Tensor {
    return applying("InstanceNorm", arguments, 1, () =>
      x.instanceNorm(this.weight, this.bias, this.eps),
    );
  }
}
