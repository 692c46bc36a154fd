// Gradients, parameters and optimizers. A model is any object, array or map that holds parameters.

import { call } from "./engine.js";
import { members } from "./members.js";
import { Resource } from "./memory.js";
import { Tensor } from "./tensor.js";
import type { Options } from "./types.js";

/** The gradients of one loss, by leaf or parameter. */
export class Gradients extends Resource {
  /** The gradient of `leaf`, in its dtype and on its device. It is zero if the loss ignores it. */
  get(leaf: Tensor): Tensor {
    return call("gradient", this, leaf);
  }

  /** Whether the loss depends on `leaf`. */
  has(leaf: Tensor): boolean {
    return call("hasGradient", this, leaf);
  }

  /** Adds `other`, as when a batch is taken in parts. */
  accumulate(other: Gradients): void {
    call("accumulate", this, other);
  }

  /** Scales all alike so that their joint 2-norm is at most `max`. Returns the norm that they had. */
  clipNorm(max: number): Tensor {
    return call("clipNorm", this, max);
  }

  /** Limits each element to `±max`. */
  clipValue(max: number): void {
    call("clipValue", this, max);
  }
}

/** Runs `work` without recording it for gradients. It does not reach past an `await`. */
export function noGrad<T>(work: () => T): T {
  return call("noGrad", work);
}

/** A tensor that is trained: an optimizer gives it new values. `tidy` leaves it alone. */
export class Param extends Tensor {
  /** A parameter that starts from `value`, which must be floats. */
  constructor(value: Tensor) {
    super(call("newParam", value), true);
  }

  /** Gives it new values of the same shape, on its own device and in its own dtype. */
  set(value: Tensor): void {
    call("setParam", this, value);
  }
}

/** Each parameter in `model` once, by its dotted path. */
export function parameters(model: object): Map<string, Param> {
  const seen = new Set<Param>();
  return new Map(
    [...members(model, Param)].filter(([, param]) => !seen.has(param) && seen.add(param)),
  );
}

/**
 * Moves every tensor in `model` in place, or none if any fails. Beside parameters, a dtype applies
 * only to floats. `"nograd"` freezes parameters, and `"grad"` thaws them.
 */
export function moveTo(model: object, options: Options): void {
  call("moveTo", [...new Set(members(model, Tensor).values())], options);
}

/** Disposes of every tensor, parameter and optimizer in `value`. */
export function dispose(value: unknown): void {
  for (const resource of members(value, Resource).values()) resource.dispose();
}

/** What every optimizer does. Its state follows each parameter's device. `tidy` leaves it alone. */
export abstract class Optimizer extends Resource {
  /** Updates each parameter in `model` that has a gradient. If it fails, nothing has changed. */
  step(model: object, gradients: Gradients): void {
    call("step", this, [...parameters(model).values()], gradients);
  }

  /** The steps taken so far. */
  get steps(): number {
    return call("steps", this);
  }

  /** The rate of the next step. Set it between steps to follow a schedule. */
  get learningRate(): number {
    return call("learningRate", this);
  }

  set learningRate(rate: number) {
    call("setLearningRate", this, rate);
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
  constructor(learningRate: number, options?: SgdOptions) {
    super(call("newSgd", learningRate, options), true);
  }
}

/** Adam, with PyTorch's formula and defaults. */
export class Adam extends Optimizer {
  constructor(learningRate: number, options?: AdamOptions) {
    super(call("newAdam", learningRate, options), true);
  }
}

/** Adam with decoupled weight decay, with PyTorch's formula and defaults. */
export class AdamW extends Optimizer {
  constructor(learningRate: number, options?: AdamOptions) {
    super(call("newAdamW", learningRate, options), true);
  }
}
