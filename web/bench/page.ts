// What run.js calls in the browser.

import { type Engine, measure, Problem, turn } from "../playground/src/bench/measure.ts";
import { encoderLayer, matmul, type Scale, workloads } from "../playground/src/bench/workloads.ts";

async function openSitu(): Promise<Engine> {
  const [situ, { situOn }] = await Promise.all([
    import("situ"),
    import("../playground/src/bench/situ.ts"),
  ]);
  await situ.init();
  return situOn(situ.device("gpu"), "Situ");
}

const OPENERS: (() => Promise<Engine>)[] = [
  openSitu,
  async () => (await import("./jax.ts")).open(),
  async () => (await import("./tfjs.ts")).open(),
];

let opened: Promise<Engine[]> | undefined;
const engines = () => (opened ??= Promise.all(OPENERS.map((open) => open())));

const bench = {
  async describe(scale: Scale) {
    const info = (await navigator.gpu.requestAdapter())?.info;
    return {
      adapter: `${info?.vendor} ${info?.architecture}`,
      engines: (await engines()).map(({ name }) => name),
      workloads: workloads(scale).map(({ name, about }) => ({ name, about })),
    };
  },

  async workload(scale: Scale, index: number, rounds: number): Promise<number[]> {
    const problem = new Problem(workloads(scale)[index]);
    return measure(await engines(), Array<Problem>(rounds + 1).fill(problem));
  },

  /** Each engine runs a narrow BERT layer once at each of several lengths that it has never seen. */
  async newLength(rounds: number): Promise<number[]> {
    const lengths = Array.from({ length: rounds + 1 }, (_, round) => 17 + 3 * round);
    const problems = lengths.map((length) => new Problem(encoderLayer("new_length", length, 64)));
    return measure(await engines(), problems, { turnMs: 0 });
  },

  /** The time to load an engine, and have it multiply two matrices. Only a new page can tell. */
  async start(index: number): Promise<number> {
    const problem = new Problem(matmul("start", [], 256, 256, 256));
    const start = performance.now();
    await turn(await OPENERS[index](), problem, 0);
    return performance.now() - start;
  },
};

Object.assign(globalThis, { bench });
