// Times a workload on several engines, which take turns so that a change in load hits them all.

import { breathe } from "../dom.ts";
import { seeded } from "../random.ts";
import type { Op, Workload } from "./workloads.ts";

/** A tensor library on one device. No function but `free` consumes a tensor. */
export interface Engine<T = unknown> {
  name: string;
  upload(values: Float32Array<ArrayBuffer>, shape: number[]): T;
  /** Returns once the device holds the value. */
  ready(tensor: T): Promise<unknown>;
  read(tensor: T): Promise<Float32Array>;
  free(tensor: T): void;
  run(op: Op, inputs: T[]): T;
  /** Rearranges the inputs as the engine likes them, and frees those that it replaces. Untimed. */
  arrange?(op: Op, inputs: T[]): T[];
  /** Undoes `arrange` on a result, in the same way. */
  restore?(op: Op, result: T): T;
}

const TURN_MS = 60;
const CHECKED_ELEMENTS = 251;
/** Relative to the largest checked element. */
const TOLERANCE = 2e-4;

export function median(values: number[]): number {
  const sorted = values.toSorted((a, b) => a - b);
  return (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;
}

export function formatMs(ms: number): string {
  return ms.toFixed(ms < 10 ? 2 : ms < 100 ? 1 : 0);
}

/** A workload's inputs, and a sample of its right results. */
export class Problem {
  readonly workload: Workload;
  readonly inputs: Float32Array<ArrayBuffer>[];
  readonly #expected: [at: number, value: number][];

  constructor(workload: Workload) {
    this.workload = workload;
    this.inputs = workload.shapes.map((shape, index) => {
      const random = seeded(index);
      const values = new Float32Array(shape.reduce((a, b) => a * b));
      return values.map(() => random() * (workload.spread ?? 1));
    });
    const formula = workload.expected(this.inputs);
    const count = Math.min(CHECKED_ELEMENTS, workload.outputs);
    this.#expected = Array.from({ length: count }, (_, index) => {
      const at = Math.floor(((index + 1) * workload.outputs) / count) - 1;
      return [at, formula(at)];
    });
  }

  check(engine: string, got: Float32Array): void {
    const who = `${this.workload.name} on ${engine}`;
    if (got.length !== this.workload.outputs) throw new Error(`${who} gave ${got.length} values`);
    const allowed = TOLERANCE * Math.max(...this.#expected.map(([, value]) => Math.abs(value)));
    for (const [at, value] of this.#expected) {
      if (Math.abs(got[at] - value) <= allowed) continue;
      throw new Error(`${who} gave ${got[at]} at index ${at}, not ${value}`);
    }
  }
}

/** Puts the problem on the device, runs it for at least `ms`, and checks the last result. */
export async function turn<T>(engine: Engine<T>, problem: Problem, ms: number): Promise<number> {
  const { op, shapes, reads } = problem.workload;
  const upload = (index = 0) => engine.upload(problem.inputs[index], shapes[index]);
  const computes = op !== "upload" && op !== "download";
  let inputs = computes ? shapes.map((_, index) => upload(index)) : [];
  if (computes && engine.arrange) inputs = engine.arrange(op, inputs);
  let result: T | undefined;
  try {
    for (const input of inputs) await engine.ready(input);
    let [elapsed, runs] = [0, 0];
    let values: Float32Array | undefined;
    do {
      if (result) engine.free(result);
      result = undefined;
      // A new tensor each time, since an engine may remember what it has read.
      if (op === "download") {
        result = upload();
        await engine.ready(result);
      }
      const start = performance.now();
      result ??= computes ? engine.run(op, inputs) : upload();
      if (reads || op === "download") values = await engine.read(result);
      else await engine.ready(result);
      elapsed += performance.now() - start;
      runs += 1;
    } while (elapsed < ms);
    if (computes && engine.restore) result = engine.restore(op, result);
    problem.check(engine.name, values ?? (await engine.read(result)));
    return elapsed / runs;
  } finally {
    for (const tensor of [...inputs, result]) if (tensor) engine.free(tensor);
  }
}

/**
 * Each engine's median time in milliseconds, over one turn at each problem.
 * The first problem only warms the engines up.
 */
export async function measure(
  engines: Engine[],
  problems: Problem[],
  { turnMs = TURN_MS, signal }: { turnMs?: number; signal?: AbortSignal } = {},
): Promise<number[]> {
  const times = engines.map((): number[] => []);
  for (const [round, problem] of problems.entries()) {
    for (let place = 0; place < engines.length; place++) {
      await breathe();
      signal?.throwIfAborted();
      const index = (place + round) % engines.length;
      times[index].push(await turn(engines[index], problem, round === 0 ? 0 : turnMs));
    }
  }
  return times.map((all) => median(all.slice(1)));
}
