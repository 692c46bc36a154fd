// Recurrent layers.

import { atMost } from "../../checks.js";
import { callAs } from "../../engine.js";
import type { Tensor } from "../../tensor.js";
import type { Param } from "../../training.js";
import type { LstmState, RnnOptions } from "../layer-ops.js";
import { applying, type LayerOptions, Maker } from "./arguments.js";
import { Module } from "./module.js";

export interface RecurrentOptions<S extends string = string> extends RnnOptions, LayerOptions<S> {
  /** The probability of dropout between layers, in training. The default is 0. */
  dropout?: number;
}

type WeightName = `${"weight" | "bias"}_${"ih" | "hh"}_l${number}${"" | "_reverse"}`;

/** What `Lstm` and `Gru` share. The weights have PyTorch's names, such as `weight_ih_l0`. */
export abstract class Recurrent extends Module {
  [name: WeightName]: Param;
  readonly arrangement: Readonly<Required<RnnOptions>>;
  readonly dropout: number;
  private readonly kind: "Lstm" | "Gru";
  private readonly names: WeightName[] = [];

  /** `given` are the sizes of the input and of the hidden state, and the options. */
  protected constructor(kind: "Lstm" | "Gru", given: ArrayLike<unknown>) {
    super();
    atMost(3, kind, given);
    const make = new Maker(kind, given[2], "layers bias batchFirst bidirectional dropout to");
    const [inputs, hidden] = [make.count("inputs", given[0]), make.count("hidden", given[1], 1)];
    [this.kind, this.dropout] = [kind, make.number("dropout", 0, 1)];
    const { layers, bias, bidirectional } = (this.arrangement = {
      layers: make.count("layers", make.options.layers ?? 1, 1),
      bias: make.flag("bias", true),
      batchFirst: make.flag("batchFirst", false),
      bidirectional: make.flag("bidirectional", false),
    });
    const rows = hidden * (kind === "Lstm" ? 4 : 3);
    const directions = bidirectional ? ["", "_reverse"] : [""];
    for (let layer = 0; layer < layers; layer++) {
      const width = layer === 0 ? inputs : hidden * directions.length;
      const shapes = {
        weight_ih: [rows, width],
        weight_hh: [rows, hidden],
        ...(bias && { bias_ih: [rows], bias_hh: [rows] }),
      };
      for (const direction of directions) {
        for (const [role, shape] of Object.entries(shapes)) {
          const name = `${role}_l${layer}${direction}` as WeightName;
          this.names.push(name);
          this[name] = make.uniform(shape, hidden);
        }
      }
    }
  }

  /** The last layer's hidden state at each step, starting from zeros. */
  forward(x: Tensor): Tensor {
    return applying(this.kind, arguments, 1, () => this.recur([x])[0]);
  }

  /** The outputs, then each tensor of the final state. `given` are the arguments of `run`. */
  protected recur(given: readonly unknown[]): Tensor[] {
    const { kind, arrangement: options } = this;
    const weights = this.names.map((name) => this[name]);
    const stack = { weights, options, dropout: this.training ? this.dropout : 0 };
    return applying(kind, given, 3, () =>
      callAs(kind, `run${kind}`, given[0], stack, given[1], given[2]),
    );
  }
}

/** A long short-term memory over `[steps, batch, inputs]`. */
export class Lstm<S extends string = string> extends Recurrent {
  constructor(...given: [inputs: number, hidden: number, options?: RecurrentOptions<S>]) {
    super("Lstm", given);
  }

  /** The outputs and the final state. `lengths` has the steps of each sequence in a padded batch. */
  run(
    ...given: [x: Tensor, state?: LstmState | null, lengths?: Tensor | null]
  ): [Tensor, LstmState] {
    const [y, hidden, cell] = this.recur(given);
    return [y, [hidden, cell]];
  }
}

/** Gated recurrent units over `[steps, batch, inputs]`. */
export class Gru<S extends string = string> extends Recurrent {
  constructor(...given: [inputs: number, hidden: number, options?: RecurrentOptions<S>]) {
    super("Gru", given);
  }

  /** The outputs and the final state. `lengths` has the steps of each sequence in a padded batch. */
  run(...given: [x: Tensor, state?: Tensor | null, lengths?: Tensor | null]): [Tensor, Tensor] {
    return this.recur(given) as [Tensor, Tensor];
  }
}
