// Learning rates that change with the step.

import { atMost, expected, refuse } from "../checks.js";
import { callAs } from "../engine.js";
import { Optimizer } from "../training.js";

declare module "../training.js" {
  interface Optimizer {
    /** Follows `schedule` from now on, reading it at `steps`. Setting `learningRate` ends that. */
    setSchedule(schedule: Schedule): void;
  }
}

/** The engine reads them in this order. */
interface Settings {
  peak: number;
  steps?: number;
  warmup?: number;
  floor?: number;
}

function checkedRate(call: string, name: string, rate: number): number {
  if (!(Number.isFinite(rate) && rate >= 0)) expected(call, name, "a number of 0 or more", rate);
  return rate;
}

function checkedSteps(call: string, steps: number): number {
  if (!(Number.isSafeInteger(steps) && steps >= 0))
    expected(call, "steps", "an integer of 0 or more", steps);
  return steps;
}

/** A learning rate for each step, such as `Schedule.cosine(0.1, 1000).warmup(50)`. */
export class Schedule {
  /** @internal */
  readonly settings: Settings;

  private constructor(settings: Settings) {
    if (settings?.peak === undefined)
      refuse("new Schedule", "use `Schedule.constant` or `Schedule.cosine`");
    this.settings = settings;
  }

  /** One rate throughout. */
  static constant(rate: number): Schedule {
    atMost(1, "constant", arguments);
    return new Schedule({ peak: checkedRate("constant", "rate", rate) });
  }

  /** Half a cosine from `peak` down to the floor, which it reaches after `steps` in all. */
  static cosine(peak: number, steps: number): Schedule {
    atMost(2, "cosine", arguments);
    return new Schedule({
      peak: checkedRate("cosine", "peak", peak),
      steps: checkedSteps("cosine", steps),
    });
  }

  /** The same, but with the first `steps` spent rising evenly to the peak. */
  warmup(steps: number): Schedule {
    atMost(1, "warmup", arguments);
    return new Schedule({ ...this.settings, warmup: checkedSteps("warmup", steps) });
  }

  /** The same, but with a cosine that ends at `rate` and not at 0. */
  floor(rate: number): Schedule {
    atMost(1, "floor", arguments);
    return new Schedule({ ...this.settings, floor: checkedRate("floor", "rate", rate) });
  }

  /** The rate of a step, counted from 0. */
  at(step: number): number {
    atMost(1, "at", arguments);
    return callAs("at", "scheduleAt", this.settings, step);
  }
}

Object.defineProperty(Optimizer.prototype, "setSchedule", {
  value(this: Optimizer, schedule: Schedule): void {
    atMost(1, "setSchedule", arguments);
    if (!(schedule instanceof Schedule))
      expected("setSchedule", "schedule", "a `Schedule`", schedule);
    callAs("setSchedule", "setSchedule", this, schedule.settings);
  },
  writable: true,
  configurable: true,
});
