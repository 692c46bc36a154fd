// Batch normalisation, with its running statistics.

import { atMost } from "../../checks.js";
import { zeros } from "../../create.js";
import { callAs } from "../../engine.js";
import { keep, tidy } from "../../memory.js";
import type { Tensor } from "../../tensor.js";
import type { Param } from "../../training.js";
import { applying, Maker } from "./arguments.js";
import { Module } from "./module.js";
import type { NormOptions } from "./norm.js";

export interface BatchNormLayerOptions<S extends string = string> extends NormOptions<S> {
  /** The share of each batch in the running statistics. The default is 0.1. */
  momentum?: number;
}

/**
 * Normalises each channel of `[batch, channels, ..]`. In training it uses the batch's statistics and
 * updates the running ones in place, and after `eval` it uses those.
 */
export class BatchNorm<S extends string = string> extends Module {
  weight?: Param;
  bias?: Param;
  readonly running_mean: Tensor;
  readonly running_var: Tensor;
  readonly num_batches_tracked: Tensor;
  readonly momentum: number;
  readonly eps: number;

  constructor(channels: number, options?: BatchNormLayerOptions<S>) {
    super();
    atMost(2, "BatchNorm", arguments);
    const make = new Maker("BatchNorm", options, "momentum eps affine to");
    const shape = [make.count("channels", channels)];
    [this.momentum, this.eps] = [make.number("momentum", 0.1, 1), make.number("eps", 1e-5)];
    if (make.flag("affine", true))
      [this.weight, this.bias] = [make.filled(shape, 1), make.filled(shape, 0)];
    const statistics = tidy(() => {
      const [mean, variance] = [0, 1].map((value) => make.value(shape, "full", value).detach());
      const count = zeros([], { device: mean.committed ? mean.device : undefined, dtype: "i64" });
      return keep([mean, variance, count]);
    });
    [this.running_mean, this.running_var, this.num_batches_tracked] = statistics;
  }

  forward(x: Tensor): Tensor {
    const { weight, bias, running_mean: runningMean, running_var: runningVar, eps } = this;
    return applying("BatchNorm", arguments, 1, () => {
      if (!this.training) return x.batchNorm({ runningMean, runningVar, weight, bias, eps });
      const statistics = [runningMean, runningVar, this.num_batches_tracked];
      const affine = weight || bias ? [weight, bias] : [];
      return callAs<Tensor>(
        "BatchNorm",
        "trainBatchNorm",
        x,
        affine,
        statistics,
        this.momentum,
        eps,
      );
    });
  }
}
