// A step that is recorded once, and then launched again without running its code.

import { atMost, checkModel, checkSynchronous, expected } from "../checks.js";
import { call, callAs } from "../engine.js";
import type { SituError } from "../error.js";
import { members } from "../members.js";
import { dispose, Hold, Resource, tidy } from "../memory.js";
import { Tensor } from "../tensor.js";
import { KvCache } from "./nn/decoding.js";

export type StepResult = Tensor | readonly Tensor[] | void;

/** What a step's code can see of its state, but for the tensors' values: each leaf, by its path. */
type Outline = [path: string, leaf: unknown][];

function outline(state: object): Outline {
  const [leaves, seen]: [Outline, Set<object>] = [[], new Set()];
  const visit = (value: unknown, path: string): void => {
    if (value instanceof KvCache && !value.disposed) leaves.push([`${path}.length`, value.length]);
    if (value instanceof Resource) leaves.push([path, value.hold()]);
    else if (typeof value !== "object" || !value) leaves.push([path, value]);
    else if (ArrayBuffer.isView(value))
      leaves.push([path, new Uint8Array(value.buffer, value.byteOffset, value.byteLength).slice()]);
    else if (!seen.has(value)) {
      seen.add(value);
      const entries =
        value instanceof Map ? value : Object.entries(value instanceof Set ? [...value] : value);
      for (const [key, member] of entries) visit(member, `${path}.${String(key)}`);
    }
  };
  visit(state, "");
  return leaves;
}

function isSame(a: unknown, b: unknown): boolean {
  if (!(a instanceof Uint8Array && b instanceof Uint8Array)) return Object.is(a, b);
  return a.length === b.length && a.every((byte, at) => byte === b[at]);
}

/** The path of the first leaf that differs. */
function difference(before: Outline, after: Outline): string | undefined {
  const place = after.findIndex(
    ([path, leaf], i) => path !== before[i]?.[0] || !isSame(leaf, before[i][1]),
  );
  return (after[place] ?? before[after.length])?.[0].slice(1);
}

/** The user's step, and what is known of its last run as plain code. */
class Step {
  readonly state: object;
  readonly code: (...inputs: Tensor[]) => unknown;
  /** The state as that run found it. */
  before: Outline = [];
  /** The member of the state that it changed, as a replay would not. */
  changed?: string;
  /** Gives tensors the form of its result. */
  wrap: (results: Tensor[]) => unknown = () => {};

  constructor(state: object, code: Step["code"]) {
    this.state = state;
    this.code = code;
  }

  isStale(): boolean {
    return (this.changed ?? difference(this.before, outline(this.state))) !== undefined;
  }

  /** The engine gives it handles to dispose of, and disposes of those that it returns. */
  readonly runPlain = (inputs: Tensor[]): Tensor[] => {
    this.before = outline(this.state);
    try {
      return tidy(() => {
        const result = this.code(...inputs);
        const results: unknown[] = result === undefined ? [] : [result].flat();
        if (!results.every((x) => x instanceof Tensor))
          expected("run", "the step's result", "a tensor, an array of them or nothing", result);
        this.wrap = Array.isArray(result) ? (all) => all : ([only]) => only;
        return results.map((x) => x.clone());
      });
    } finally {
      dispose(inputs);
      this.changed = difference(this.before, outline(this.state));
    }
  };
}

/**
 * A step of a loop, such as one of training, that costs the host little when it is repeated.
 *
 * The step runs as plain code, in a `tidy`, until two runs on inputs of one shape have launched the
 * same kernels. From then on `run` launches those itself, and the step's code is not called. So all
 * that changes from run to run must be an input or in the state. `tidy` leaves a replay alone.
 */
export class Replay<
  Inputs extends Tensor[] = Tensor[],
  Result extends StepResult = StepResult,
> extends Resource {
  /** A function, so that `parameters` and the like do not look into the state. */
  private readonly step: () => Step;

  /** `state` holds what `step` reads or changes besides its inputs: models and optimizers. */
  constructor(state: object, step: (...inputs: Inputs) => Result) {
    atMost(2, "Replay", arguments);
    checkModel("Replay", state);
    checkSynchronous("Replay", "step", step);
    super(new Hold(callAs("Replay", "newReplay"), true));
    const own = new Step(state, step as Step["code"]);
    this.step = () => own;
  }

  /** Takes one step, and does not wait for it. The results need no gradient. */
  run(...inputs: Inputs): Result {
    const step = this.step();
    const state = [...members(step.state, Resource)].filter(([, x]) => !(x instanceof Replay));
    const results = callAs<Tensor[]>(
      "run",
      "runReplay",
      this,
      state,
      inputs,
      step.runPlain,
      step.isStale(),
    );
    return step.wrap(results) as Result;
  }

  /** How many runs have been replays. */
  get replays(): number {
    return call("replays", this);
  }

  /** Why the last run that was plain code cannot be replayed, if it cannot. */
  get obstacle(): string | undefined {
    const { changed } = this.step();
    if (changed === undefined) return call<SituError | undefined>("obstacle", this)?.message;
    const advice = "keep what changes in a `Param` and `set` it, or change it outside the step";
    return `the step changes ${JSON.stringify(changed)} in its state; ${advice}`;
  }
}
