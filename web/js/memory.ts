// Who frees what the engine holds: `dispose`, a `tidy` scope, or at last the garbage collector.

/// <reference lib="esnext.disposable" preserve="true" />

import { release } from "#wasm";
import { call } from "./engine.js";
import { members } from "./members.js";

// Where the symbol is missing, this is the one that compilers of `using` look for.
(Symbol as { dispose: symbol }).dispose ??= Symbol.for("Symbol.dispose");

export const DISPOSED = -1;

const collector = new FinalizationRegistry(release);
/** What the innermost `tidy` will dispose of. */
let scope: Resource[] | undefined;

/** Something that the engine holds on behalf of JavaScript. */
export class Resource {
  /** @internal Its place in the engine's list. */
  handle: number;
  /** @internal Whether a scope frees it. If not, the collector watches it, which costs more. */
  scoped = false;

  /** @internal */
  constructor(handle: number, outlivesScopes = false) {
    this.handle = handle;
    adopt(this, outlivesScopes ? undefined : scope);
  }

  /** Whether it has been disposed of. Any other use is then a `Disposed` error. */
  get disposed(): boolean {
    return this.handle === DISPOSED;
  }

  /** Lets go of it. What was computed from it stays good, and a second call does nothing. */
  dispose(): void {
    if (this.handle === DISPOSED) return;
    if (!this.scoped) collector.unregister(this);
    release(this.handle);
    this.handle = DISPOSED;
  }

  /** Disposes of it at the end of a `using` block. */
  [Symbol.dispose](): void {
    this.dispose();
  }
}

function adopt(resource: Resource, owner: Resource[] | undefined): void {
  resource.scoped = owner !== undefined;
  if (owner) owner.push(resource);
  else collector.register(resource, resource.handle, resource);
}

/**
 * Runs `work`, then disposes of the tensors and gradients that it made, except those in its result.
 *
 * The scope ends when `work` returns, so it does not reach past an `await`. A read that has been
 * started is safe: `await tidy(() => x.add(1).sum().item())`.
 */
export function tidy<T>(work: () => T): T {
  const outer = scope;
  const made: Resource[] = (scope = []);
  let returned: Resource[] = [];
  try {
    const result = work();
    returned = result instanceof Resource ? [result] : [...members(result, Resource).values()];
    return result;
  } finally {
    scope = outer;
    const spared = new Set(returned);
    for (const resource of made) {
      if (!resource.scoped || resource.disposed) continue;
      if (spared.has(resource)) adopt(resource, outer);
      else resource.dispose();
    }
  }
}

/** Takes `value`, or every tensor inside it, out of the care of all `tidy` scopes. */
export function keep<T>(value: T): T {
  for (const resource of members(value, Resource).values()) {
    if (resource.scoped && !resource.disposed) adopt(resource, undefined);
  }
  return value;
}

/** What the engine holds on the host. `device.stats()` tells of a device's buffers. */
export interface Memory {
  /** Tensors, gradients and optimizers that have not been disposed of. */
  handles: number;
  /** The size of the wasm memory, which never shrinks. */
  wasmBytes: number;
}

/** Counts what the engine holds, to find a leak. */
export function memory(): Memory {
  return call("memory");
}
