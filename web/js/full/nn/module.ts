// Modules, their two modes, and the ones that have no parameters of their own.

import { atMost, checkModel, expected } from "../../checks.js";
import { members } from "../../members.js";
import { Tensor } from "../../tensor.js";
import { applying } from "./arguments.js";

/** A step from one tensor to another: a function, or an object with a `forward`. */
export type Layer = ((x: Tensor) => Tensor) | { forward(x: Tensor): Tensor };

/**
 * A part of a model that knows whether it is in training. Any object can be a model, so extend this
 * only for `training`, `train` and `eval`.
 */
export abstract class Module {
  training = true;

  /** Puts this module and all those inside it in training, as they are at first. */
  train(): this {
    atMost(0, "train", arguments);
    setTraining(this, true);
    return this;
  }

  /** Takes them out of it: dropout stops, and batch norms use their running statistics. */
  eval(): this {
    atMost(0, "eval", arguments);
    setTraining(this, false);
    return this;
  }
}

/** `train` or `eval` for every module in `model`, which may be any object, array or map. */
export function setTraining(model: object, training: boolean): void {
  atMost(2, "setTraining", arguments);
  checkModel("setTraining", model);
  if (typeof training !== "boolean") expected("setTraining", "training", "a boolean", training);
  const found = new Set(members(model, Module).values());
  for (const module of found) {
    module.training = training;
    for (const inner of members(Object.values(module), Module).values()) found.add(inner);
  }
}

/** Layers in a row. Their names are their places, as in PyTorch, and a function takes a place too. */
export class Sequential extends Module {
  readonly [place: number]: Layer;
  readonly length: number;

  constructor(...layers: Layer[]) {
    super();
    for (const [place, layer] of layers.entries()) {
      if (typeof layer !== "function" && typeof layer?.forward !== "function")
        expected("Sequential", `layer ${place}`, "a function or an object with `forward`", layer);
    }
    Object.assign(this, layers);
    this.length = layers.length;
  }

  forward(x: Tensor): Tensor {
    return applying("Sequential", arguments, 1, () =>
      Array.from(this).reduce<Tensor>((y, layer, place) => {
        const next: unknown = typeof layer === "function" ? layer(y) : layer.forward(y);
        if (next instanceof Tensor) return next;
        expected("Sequential", `the result of layer ${place}`, "a tensor", next);
      }, x.clone()),
    );
  }
}

/** In training, zeroes each element with this probability and scales the rest up. */
export class Dropout extends Module {
  readonly probability: number;

  constructor(probability = 0.5) {
    super();
    atMost(1, "Dropout", arguments);
    if (typeof probability !== "number" || !(probability >= 0 && probability <= 1))
      expected("Dropout", "probability", "a number from 0 to 1", probability);
    this.probability = probability;
  }

  forward(x: Tensor): Tensor {
    return applying("Dropout", arguments, 1, () => x.dropout(this.training ? this.probability : 0));
  }
}
