// Loads the wasm module, and gives it what it needs from JavaScript.

import instantiate, { invoke, start } from "#wasm";
import { Device, defaultDevice } from "./device.js";
import { table } from "./engine.js";
import { SituError } from "./error.js";
import { Resource } from "./memory.js";
import { reason, respond, type Source } from "./stream.js";
import { Tensor } from "./tensor.js";
import { dispose, Gradients } from "./training.js";

export interface InitOptions {
  /** Where `situ.wasm` is, or the module itself. By default it lies beside this script. */
  wasm?: Source | Promise<Source> | WebAssembly.Module;
}

let loading: Promise<void> | undefined;

/**
 * Loads the engine and opens the GPU, once, and gives the default device. Having no GPU is not an
 * error: work then runs on the CPU, and `whyNoGpu` says why. After a failure it can be called again.
 */
export async function init(options: InitOptions = {}): Promise<Device> {
  await (loading ??= load(options.wasm ?? new URL("./situ.wasm", import.meta.url)).catch(
    (error: unknown) => {
      loading = undefined;
      throw error;
    },
  ));
  return defaultDevice();
}

async function load(wasm: NonNullable<InitOptions["wasm"]>): Promise<void> {
  await instantiate({ module_or_path: await compile(wasm) });
  const names: string[] = await start(host);
  names.forEach((entry, index) => {
    const name = entry.replace(".", "");
    table.set(name, index);
    if (name === entry) return;
    const method = function (
      this: Tensor,
      b: unknown,
      c: unknown,
      d: unknown,
      e: unknown,
    ): unknown {
      return invoke(index, this, b, c, d, e);
    };
    Object.defineProperty(Tensor.prototype, name, {
      value: method,
      writable: true,
      configurable: true,
    });
  });
}

async function compile(wasm: NonNullable<InitOptions["wasm"]>): Promise<WebAssembly.Module> {
  if (wasm instanceof WebAssembly.Module) return wasm;
  const response = await respond(readLocal(wasm) ?? (wasm as Source), "situ.wasm");
  try {
    // Only a streamed module is cached by the browser, but streaming needs the right media type.
    if (response.headers.get("content-type") === "application/wasm")
      return await WebAssembly.compileStreaming(response);
    return await WebAssembly.compile(await response.arrayBuffer());
  } catch (cause) {
    const advice =
      "it must be the whole file from this version of the package, and the browser must have wasm SIMD";
    throw new SituError(
      "Io",
      `cannot load ${response.url || "situ.wasm"} (${reason(cause)}); ${advice}`,
      { cause },
    );
  }
}

/** Node cannot fetch a file. It is asked for its module in a way that bundlers leave alone. */
function readLocal(wasm: unknown): Promise<Uint8Array> | undefined {
  type Files = { readFile(url: URL): Promise<Uint8Array> };
  const { process } = globalThis as { process?: { getBuiltinModule?(name: string): Files } };
  const isLocal = wasm instanceof URL && wasm.protocol === "file:";
  return isLocal ? process?.getBuiltinModule?.("node:fs/promises").readFile(wasm) : undefined;
}

/** The `Host` of `src/host.rs`. */
const host = {
  handleOf: (value: unknown): number => (value instanceof Resource ? value.handle : -2),
  tensor: (handle: number): Tensor => new Tensor(handle),
  gradients: (handle: number): Gradients => new Gradients(handle),
  error: (kind: string, message: string): SituError =>
    // The engine names a line of Rust there. Here the stack tells.
    new SituError(kind, kind === "Transfer" ? message.replace(/ at \S+;/, ";") : message),
  dispose,
  nameOf: (value: unknown): string | undefined =>
    value instanceof Device ? value.name : undefined,
  keysOf: (value: unknown): string[] | undefined =>
    Object.prototype.toString.call(value) === "[object Object]" && !(value instanceof Resource)
      ? Object.keys(value as object)
      : undefined,
  describe(value: unknown): string {
    if (value instanceof Resource)
      return value instanceof Tensor ? "a tensor" : "another of Situ's objects";
    if (value instanceof Promise) return "a promise, which needs `await`";
    if (Array.isArray(value)) return "an array";
    if (typeof value === "string") return JSON.stringify(value.slice(0, 40));
    return value === Object(value)
      ? `${typeof value === "object" ? "an" : "a"} ${typeof value}`
      : String(value);
  },
};
