// Gradients, parameters and optimizers. A model is any object, array or map that holds parameters.

import { atMost, checkModel, checkSynchronous, expected, oneItem, refuse } from "./checks.js";
import { call, callAs } from "./engine.js";
import { members } from "./members.js";
import { Hold, Resource } from "./memory.js";
import { Tensor } from "./tensor.js";
import type { OptionsLike } from "./types.js";

/** The gradients of one loss, by leaf or parameter. */
export class Gradients extends Resource {
  /** The gradient of `leaf`, in its dtype and on its device. It is zero if the loss ignores it. */
  get(leaf: Tensor): Tensor {
    atMost(1, "get", arguments);
    return callAs("get", "gradient", this, leaf);
  }

  /** Whether the loss depends on `leaf`. */
  has(leaf: Tensor): boolean {
    atMost(1, "has", arguments);
    return callAs("has", "hasGradient", this, leaf);
  }

  /** Adds `other`, as when a batch is taken in parts. */
  accumulate(other: Gradients): void {
    atMost(1, "accumulate", arguments);
    call("accumulate", this, other);
  }

  /** Scales all alike so that their joint 2-norm is at most `max`. Returns the norm that they had. */
  clipNorm(max: number): Tensor {
    atMost(1, "clipNorm", arguments);
    return call("clipNorm", this, max);
  }

  /** Limits each element to `±max`. */
  clipValue(max: number): void {
    atMost(1, "clipValue", arguments);
    call("clipValue", this, max);
  }
}

/** Runs `work`, which cannot be async, without recording it for gradients. */
export function noGrad<T>(work: () => T): T {
  oneItem("noGrad", arguments);
  checkSynchronous("noGrad", "work", work);
  return call("noGrad", work);
}

/** A tensor that is trained: an optimizer gives it new values. `tidy` leaves it alone. */
export class Param extends Tensor {
  /** A parameter that starts from `value`, which must be floats. */
  constructor(value: Tensor) {
    atMost(1, "Param", arguments);
    super(new Hold(callAs("Param", "newParam", value), true));
  }

  /** Gives it new values of the same shape, on its own device and in its own dtype. */
  set(value: Tensor): void {
    atMost(1, "set", arguments);
    callAs("set", "setParam", this, value);
  }
}

/** Each parameter in `model` once, by its dotted path. */
export function parameters(model: object): Map<string, Param> {
  oneItem("parameters", arguments);
  checkModel("parameters", model);
  const seen = new Set<Hold>();
  return new Map(
    [...members(model, Param)].filter(([, { hold }]) => !seen.has(hold()) && seen.add(hold())),
  );
}

/**
 * Moves every tensor in `model` in place, or none if any fails. Beside parameters, a dtype applies
 * only to floats. `"nograd"` freezes parameters, and `"grad"` thaws them.
 */
export function moveTo<S extends string>(model: object, options: OptionsLike<S>): void {
  atMost(2, "moveTo", arguments);
  checkModel("moveTo", model);
  call("moveTo", [...new Set(members(model, Tensor).values())], options);
}

/** What every optimizer does. Its state follows each parameter's device. `tidy` leaves it alone. */
export abstract class Optimizer extends Resource {
  /**
   * Updates each parameter in `model` that has a gradient. It is an error if a tensor there has a
   * gradient but is no `Param`, since that one would not learn. A step that is refused changes nothing.
   *
   * Nor does one whose gradients carry a fault that only the device finds, such as a label out of
   * range. `device.sync()` or a later `step` throws that fault once. The later step is still taken.
   */
  step(model: object, gradients: Gradients): void {
    atMost(2, "step", arguments);
    checkModel("step", model);
    if (!(gradients instanceof Gradients))
      expected("step", "gradients", "what `backward` gave", gradients);
    const params: Param[] = [];
    for (const [path, tensor] of members(model, Tensor)) {
      if (tensor instanceof Param) params.push(tensor);
      else if (!tensor.disposed && !gradients.disposed && gradients.has(tensor)) {
        refuse(
          "step",
          `the tensor ${JSON.stringify(path)} has a gradient, but only a \`Param\` is trained; make it one with \`new Param\`, or \`detach\` it`,
        );
      }
    }
    call("step", this, params, gradients);
  }

  /** The steps taken so far, without those that are known to have been skipped. */
  get steps(): number {
    return call("steps", this);
  }

  /** The rate of the next step. Set it between steps to follow a schedule. */
  get learningRate(): number {
    return call("learningRate", this);
  }

  set learningRate(rate: number) {
    callAs("learningRate", "setLearningRate", this, rate);
  }
}

export interface SgdOptions {
  momentum?: number;
  nesterov?: boolean;
  weightDecay?: number;
}

export interface AdamOptions {
  betas?: readonly [number, number];
  eps?: number;
  weightDecay?: number;
}

/** Stochastic gradient descent, with PyTorch's formula and defaults. */
export class Sgd extends Optimizer {
  /** `rate` is the learning rate. The model is given to each `step`. */
  constructor(rate: number, options?: SgdOptions) {
    atMost(2, "Sgd", arguments);
    super(new Hold(callAs("Sgd", "newSgd", rate, options), true));
  }
}

/** Adam, with PyTorch's formula and defaults. */
export class Adam extends Optimizer {
  /** `rate` is the learning rate. The model is given to each `step`. */
  constructor(rate: number, options?: AdamOptions) {
    atMost(2, "Adam", arguments);
    super(new Hold(callAs("Adam", "newAdam", rate, options), true));
  }
}

/** Adam with decoupled weight decay, with PyTorch's formula and defaults. */
export class AdamW extends Optimizer {
  /** `rate` is the learning rate. The model is given to each `step`. */
  constructor(rate: number, options?: AdamOptions) {
    atMost(2, "AdamW", arguments);
    super(new Hold(callAs("AdamW", "newAdamW", rate, options), true));
  }
}
