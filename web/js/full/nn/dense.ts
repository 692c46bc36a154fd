// Dense layers, lookup tables and low-rank adapters.

import { atMost } from "../../checks.js";
import { tidy } from "../../memory.js";
import type { Tensor } from "../../tensor.js";
import type { Param } from "../../training.js";
import { applying, type LayerOptions, Maker } from "./arguments.js";
import { Module } from "./module.js";

export interface LinearOptions<S extends string = string> extends LayerOptions<S> {
  /** The default is true. */
  bias?: boolean;
}

/** `x @ weight.t() + bias`, over the last axis. */
export class Linear<S extends string = string> extends Module {
  /** `[outputs, inputs]`. */
  weight: Param;
  bias?: Param;

  constructor(inputs: number, outputs: number, options?: LinearOptions<S>) {
    super();
    atMost(3, "Linear", arguments);
    const make = new Maker("Linear", options, "bias to");
    const hasBias = make.flag("bias", true);
    this.weight = make.uniform(
      [make.count("outputs", outputs), make.count("inputs", inputs)],
      inputs,
    );
    if (hasBias) this.bias = make.uniform([outputs], inputs);
  }

  forward(x: Tensor): Tensor {
    return applying("Linear", arguments, 1, () => x.linear(this.weight, this.bias));
  }
}

/** A table whose rows are looked up by index. They start as standard normal values. */
export class Embedding<S extends string = string> extends Module {
  /** `[rows, size]`. */
  weight: Param;

  constructor(rows: number, size: number, options?: LayerOptions<S>) {
    super();
    atMost(3, "Embedding", arguments);
    const make = new Maker("Embedding", options, "to");
    this.weight = make.param([make.count("rows", rows), make.count("size", size)], "normal");
  }

  forward(indices: Tensor): Tensor {
    return applying("Embedding", arguments, 1, () => indices.embedding(this.weight));
  }
}

export interface LoraOptions<S extends string = string> extends LayerOptions<S> {
  /** The result is scaled by `alpha / rank`. The default is the rank. */
  alpha?: number;
}

/** A low-rank change to a linear layer: add its result to that layer's. It has PEFT's names, and starts at zero. */
export class Lora<S extends string = string> extends Module {
  /** `[rank, inputs]`. */
  readonly lora_A: { weight: Param };
  /** `[outputs, rank]`. */
  readonly lora_B: { weight: Param };
  readonly scale: number;

  constructor(inputs: number, outputs: number, rank: number, options?: LoraOptions<S>) {
    super();
    atMost(4, "Lora", arguments);
    const make = new Maker("Lora", options, "alpha to");
    const shape = [make.count("outputs", outputs), make.count("rank", rank, 1)];
    this.scale = make.number("alpha", rank) / rank;
    this.lora_A = { weight: make.uniform([rank, make.count("inputs", inputs)], inputs) };
    this.lora_B = { weight: make.filled(shape, 0) };
  }

  forward(x: Tensor): Tensor {
    return applying("Lora", arguments, 1, () => {
      // Adapters are usually f32, whatever the model is.
      const isNarrow = x.dtype.endsWith("f16") && this.lora_A.weight.dtype === "f32";
      const inner = (isNarrow ? x.to("f32") : x).linear(this.lora_A.weight).mul(this.scale);
      return inner.linear(this.lora_B.weight).to(x.dtype);
    });
  }

  /** What to add to the layer's weight, to do without the adapter. */
  delta(): Tensor {
    atMost(0, "delta", arguments);
    return tidy(() => this.lora_B.weight.matmul(this.lora_A.weight).mul(this.scale));
  }
}
