// Multi-head attention.

import { atMost, refuse } from "../../checks.js";
import { zeros } from "../../create.js";
import { callAs } from "../../engine.js";
import { tidy } from "../../memory.js";
import type { AttentionOptions } from "../../ops.js";
import type { Tensor } from "../../tensor.js";
import type { Param } from "../../training.js";
import { applying, Maker } from "./arguments.js";
import { Linear, type LinearOptions } from "./dense.js";
import { Module } from "./module.js";

const NAME = "MultiheadAttention";

/** Attention over `[.., length, width]`, as PyTorch's with `batch_first`. A mask of bools keeps where it is true. */
export class MultiheadAttention<S extends string = string> extends Module {
  /** The projections of queries, keys and values, one below another. */
  in_proj_weight: Param;
  in_proj_bias?: Param;
  out_proj: Linear;
  readonly heads: number;

  constructor(width: number, heads: number, options?: LinearOptions<S>) {
    super();
    atMost(3, NAME, arguments);
    const make = new Maker(NAME, options, "bias to");
    if (make.count("width", width, 1) % make.count("heads", heads, 1))
      refuse(NAME, `a width of ${width} does not make ${heads} heads`);
    const hasBias = make.flag("bias", true);
    this.heads = heads;
    this.out_proj = new Linear(width, width, options) as Linear;
    tidy(() => this.out_proj.bias?.set(zeros([width])));
    this.in_proj_weight = make.param([3 * width, width], "uniform", Math.sqrt(1.5 / width));
    if (hasBias) this.in_proj_bias = make.filled([3 * width], 0);
  }

  /** Attends from a sequence to itself. */
  forward(x: Tensor, options?: AttentionOptions): Tensor {
    return applying(NAME, arguments, 2, () =>
      this.mix(x.linear(this.in_proj_weight, this.in_proj_bias).chunk(3, -1), options),
    );
  }

  /** Attends from one sequence to another. */
  attend(queries: Tensor, keys: Tensor, values: Tensor, options?: AttentionOptions): Tensor {
    return applying(NAME, arguments, 4, () => {
      const [weights, biases] = [this.in_proj_weight.chunk(3), this.in_proj_bias?.chunk(3)];
      const project = (x: Tensor, i: number): Tensor =>
        callAs(NAME, "linear", x, weights[i], biases?.[i]);
      return this.mix([queries, keys, values].map(project), options);
    });
  }

  private mix(projected: Tensor[], options?: AttentionOptions): Tensor {
    const [q, k, v] = projected.map((x) =>
      x.unflatten(-1, [this.heads, x.shape[x.rank - 1] / this.heads]).transpose(-3, -2),
    );
    return this.out_proj.forward(q.attention(k, v, options).transpose(-3, -2).flatten(-2, -1));
  }
}
