// What the wasm module asks of JavaScript: the `Host` of `src/host.rs`.

import { describe, isPlainObject } from "./checks.js";
import { Device } from "./device.js";
import { engineError } from "./engine.js";
import { queue } from "./gpu/open.js";
import type { Queue } from "./gpu/queue.js";
import { dispose, Resource } from "./memory.js";
import { Tensor } from "./tensor.js";
import { Gradients } from "./training.js";

export const host = {
  handleOf: (value: unknown): number => (value instanceof Resource ? value.hold().handle : -2),
  tensor: (handle: number): Resource => Tensor.of(handle),
  gradients: (handle: number): Resource => Gradients.of(handle),
  error: engineError,
  dispose,
  nameOf: (value: unknown): string | undefined =>
    value instanceof Device ? value.name : undefined,
  keysOf: (value: unknown): string[] | undefined =>
    isPlainObject(value) ? Object.keys(value) : undefined,
  describe,
  queue: (): Queue => queue,
};
