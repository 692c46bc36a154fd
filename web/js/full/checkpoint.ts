// Gives a model values by name, and saves and resumes a run in the format of Rust's checkpoints.

import { atMost, checkModel, expected } from "../checks.js";
import { call, callAs } from "../engine.js";
import { SituError } from "../error.js";
import { members } from "../members.js";
import { dispose } from "../memory.js";
import { loadSafetensors } from "../safetensors.js";
import type { FileSource } from "../stream.js";
import { Tensor } from "../tensor.js";
import { Optimizer } from "../training.js";
import { saveSafetensors } from "./complex.js";

type Named = [name: string, tensor: Tensor][];

function tensorsOf(call: string, model: object): Named {
  checkModel(call, model);
  return [...members(model, Tensor)];
}

/**
 * Gives every tensor in `model` the values that `tensors` has under its dotted path. The model keeps
 * its own devices and dtypes, and `tensors` can be disposed of afterwards.
 *
 * A `Format` error lists every missing, extra and mis-shaped name, and then nothing has changed.
 */
export function loadTensors(
  model: object,
  tensors: ReadonlyMap<string, Tensor> | Readonly<Record<string, Tensor>>,
): void {
  atMost(2, "loadTensors", arguments);
  if (typeof tensors !== "object" || tensors === null || tensors instanceof Promise)
    expected("loadTensors", "tensors", "a map of tensors", tensors);
  call("loadTensors", tensorsOf("loadTensors", model), [...members(tensors, Tensor)]);
}

/**
 * A safetensors file of the model, the optimizer's state and the random generators, which Rust's
 * `checkpoint::load` opens too. The optimizer's settings and schedule are not stored.
 *
 * On a GPU it may first wait for the latest steps, so await it before taking another.
 */
export async function saveCheckpoint(model: object, optimizer: Optimizer): Promise<Blob> {
  const SAVE = "saveCheckpoint";
  atMost(2, SAVE, arguments);
  const own = tensorsOf(SAVE, model);
  checkOptimizer(SAVE, optimizer);
  const take = (): Named => callAs(SAVE, "checkpointContents", own, optimizer);
  let contents: Named | undefined;
  while (!contents) {
    try {
      contents = take();
    } catch (error) {
      if (!(error instanceof SituError && error.kind === "WouldBlock")) throw error;
      // Only the GPU knows yet whether it has skipped the latest steps.
      const { steps } = optimizer;
      for (const device of new Set(own.map(([, tensor]) => tensor.device))) await device.sync();
      if (optimizer.steps === steps) contents = take();
    }
  }
  const file = saveSafetensors(new Map(contents));
  dispose(contents);
  return file;
}

/**
 * Resumes from a checkpoint, or without an optimizer takes only the model from it. The model keeps
 * its own devices and dtypes. It fails as {@link loadTensors} does.
 */
export async function loadCheckpoint(
  source: FileSource | Promise<FileSource>,
  model: object,
  optimizer?: Optimizer,
): Promise<void> {
  const LOAD = "loadCheckpoint";
  atMost(3, LOAD, arguments);
  checkModel(LOAD, model);
  if (optimizer !== undefined) checkOptimizer(LOAD, optimizer);
  const filter = (name: string): boolean => !!optimizer || !name.startsWith("situ.optimizer.");
  const tensors = await loadSafetensors(source, { to: "cpu", filter });
  try {
    call(LOAD, tensorsOf(LOAD, model), optimizer, [...tensors]);
  } finally {
    dispose(tensors);
  }
}

function checkOptimizer(call: string, optimizer: unknown): void {
  if (!(optimizer instanceof Optimizer)) expected(call, "optimizer", "an optimizer", optimizer);
}
