// Who frees what the engine holds: `dispose`, a `tidy` scope, or at last the garbage collector.

/// <reference lib="esnext.disposable" preserve="true" />

import { release } from "#wasm";
import { atMost, checkSynchronous, oneItem, refuse } from "./checks.js";
import { call } from "./engine.js";
import { members } from "./members.js";

// Where the symbol is missing, this is the one that compilers of `using` look for.
(Symbol as { dispose: symbol }).dispose ??= Symbol.for("Symbol.dispose");

const DISPOSED = -1;

const collector = new FinalizationRegistry(release);
/** What the innermost `tidy` will dispose of. */
let scope: Hold[] | undefined;

/** @internal A resource's state. It lies apart, so that freezing or proxying the resource spares it. */
export class Hold {
  /** Its place in the engine's list. */
  handle: number;
  /** Whether a scope frees it. If not, the collector watches it, which costs more. */
  scoped = false;
  /** A tensor's shape, once it has been asked for. */
  shape?: readonly number[];

  constructor(handle: number, outlivesScopes = false) {
    this.handle = handle;
    this.giveTo(outlivesScopes ? undefined : scope);
  }

  giveTo(owner: Hold[] | undefined): void {
    this.scoped = owner !== undefined;
    if (owner) owner.push(this);
    else collector.register(this, this.handle, this);
  }

  free(): void {
    if (this.handle === DISPOSED) return;
    if (!this.scoped) collector.unregister(this);
    release(this.handle);
    this.handle = DISPOSED;
    this.scoped = false;
    this.shape = undefined;
  }
}

/** Something that the engine holds on behalf of JavaScript. */
export class Resource {
  /** @internal A function, since deep proxies leave those alone and `structuredClone` refuses them. */
  readonly hold: () => Hold;

  protected constructor(hold: unknown) {
    if (!(hold instanceof Hold)) {
      refuse(
        `new ${new.target.name}`,
        "only Situ calls this; use `tensor(data)`, `loss.backward()` or an optimizer such as `Adam`",
      );
    }
    this.hold = () => hold;
  }

  /** @internal */
  static of(handle: number): Resource {
    return new this(new Hold(handle));
  }

  /** Whether it has been disposed of. Any other use is then a `Disposed` error. */
  get disposed(): boolean {
    return this.hold().handle === DISPOSED;
  }

  /** Lets go of it. What was computed from it stays good, and a second call does nothing. */
  dispose(): void {
    this.hold().free();
  }

  /** Disposes of it at the end of a `using` block. */
  [Symbol.dispose](): void {
    this.dispose();
  }

  /** @internal It tells errors, and frameworks that wrap plain objects, that this is not one. */
  get [Symbol.toStringTag](): string {
    return this.constructor.name;
  }
}

const holdsIn = (value: unknown): Hold[] =>
  value instanceof Resource
    ? [value.hold()]
    : Array.from(members(value, Resource).values(), (resource) => resource.hold());

/**
 * Runs `work`, then disposes of the tensors and gradients that it made, except those in its result.
 *
 * The scope ends when `work` returns, so an async function is refused. A read that has been started
 * is safe: `await tidy(() => x.add(1).sum().item())`.
 */
export function tidy<T>(work: () => T): T {
  oneItem("tidy", arguments);
  checkSynchronous("tidy", "work", work);
  const outer = scope;
  const made: Hold[] = (scope = []);
  let returned: Hold[] = [];
  try {
    const result = work();
    returned = holdsIn(result);
    return result;
  } finally {
    scope = outer;
    const spared = new Set(returned);
    for (const hold of made) {
      if (!hold.scoped) continue;
      if (spared.has(hold)) hold.giveTo(outer);
      else hold.free();
    }
  }
}

/** Takes `value`, or every tensor inside it, out of the care of all `tidy` scopes. */
export function keep<T>(value: T): T {
  oneItem("keep", arguments);
  for (const hold of holdsIn(value)) if (hold.scoped) hold.giveTo(undefined);
  return value;
}

/** Disposes of every tensor, parameter, gradient, optimizer and kernel in `value`. */
export function dispose(value: unknown): void {
  oneItem("dispose", arguments);
  for (const resource of members(value, Resource).values()) resource.dispose();
}

/** What the engine holds on the host. `device.stats()` tells of a device's buffers. */
export interface MemoryStats {
  /** Tensors, gradients, optimizers and kernels that have not been disposed of. */
  handles: number;
  /** The size of the wasm memory, which never shrinks. */
  wasmBytes: number;
}

/** Counts what the engine holds, to find a leak. */
export function memory(): MemoryStats {
  atMost(0, "memory", arguments);
  return call("memory");
}
