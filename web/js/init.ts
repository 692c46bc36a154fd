// Loads the wasm module, and gives tensors its ops.

import instantiate, { invoke, start } from "#wasm";
import { atMost, checkOptions, refuse } from "./checks.js";
import { type Device, defaultDevice, setDefaultDevice } from "./device.js";
import { table } from "./engine.js";
import { SituError } from "./error.js";
import { adoptGpu, openGpu, queue } from "./gpu/open.js";
import { isFirefox } from "./gpu/readback.js";
import { host } from "./host.js";
import { reason, respond, type FileSource } from "./stream.js";
import { Tensor } from "./tensor.js";
import type { Browser } from "./types.js";

/** A digit for each method of `ops.ts`, in alphabetical order. `bundle.js` supplies it. */
declare const ARGUMENT_COUNTS: string;
/** `./situ.wasm` or `./full.wasm`, from there too. */
declare const WASM_FILE: string;

export interface InitOptions {
  /** Where `situ.wasm` or `full.wasm` is, or the module itself. By default it lies beside this script. */
  wasm?: FileSource | Promise<FileSource> | WebAssembly.Module;
  /** The page's own `GPUDevice`, to share its buffers. It becomes `"gpu"`, and the default device. */
  device?: Browser<"GPUDevice">;
}

let loading: Promise<void> | undefined;

/**
 * Loads the engine and opens the GPU, once, and gives the default device. Having no GPU is not an
 * error: work then runs on the CPU, and `whyNoGpu` says why. After a failure it can be called again.
 */
export async function init(options?: InitOptions): Promise<Device> {
  atMost(1, "init", arguments);
  checkOptions("init", options, ["wasm", "device"]);
  await (loading ??= load(options?.wasm ?? ownWasm(), options?.device).catch((error: unknown) => {
    loading = undefined;
    throw error;
  }));
  if (options?.device && options.device !== queue?.device)
    refuse("init", "Situ has started without this `device`; give it to the first call of `init`");
  return defaultDevice();
}

/** The wasm file that lies beside this script, or that a bundler has put elsewhere. */
async function ownWasm(): Promise<URL> {
  const beside = new URL(WASM_FILE, import.meta.url);
  const vite = (import.meta as { env?: { DEV: boolean; BASE_URL: string } }).env;
  if (!vite?.DEV || !beside.pathname.endsWith(`/deps${WASM_FILE.slice(1)}`)) return beside;
  // Before version 8, Vite's dev server copies the script alone into its cache. It can find the file.
  const module = `${vite.BASE_URL}@id/situ${WASM_FILE.slice(1)}?url`;
  const found = await import(/* @vite-ignore */ /* webpackIgnore: true */ module);
  return new URL(found.default, beside);
}

/** A content security policy can forbid all wasm, which an empty module shows. */
function checkPolicy(): void {
  try {
    void new WebAssembly.Module(Uint8Array.of(0, 97, 115, 109, 1, 0, 0, 0));
  } catch (cause) {
    const advice = "add 'wasm-unsafe-eval' to `script-src` in its content security policy";
    throw new SituError("Unsupported", `this page may not compile wasm; ${advice}`, { cause });
  }
}

async function load(wasm: NonNullable<InitOptions["wasm"]>, own?: GPUDevice): Promise<void> {
  const whyNoGpu = own ? adoptGpu("init", own) : openGpu();
  const loaded = compile(wasm).then((module) => instantiate({ module_or_path: module }));
  await loaded.catch((error: unknown) => {
    checkPolicy();
    throw error;
  });
  const names = start(host, await whyNoGpu);
  names.forEach((name, index) => table.set(name.replace(".", ""), index));
  const methods = names.filter((name) => name.startsWith(".")).sort();
  methods.forEach((name, place) => addMethod(name.slice(1), Number(ARGUMENT_COUNTS[place])));
  if (own) setDefaultDevice("gpu");
}

function addMethod(name: string, most: number): void {
  const index = table.get(name) as number;
  function method(this: Tensor, b: unknown, c: unknown, d: unknown, e: unknown): unknown {
    if (arguments.length > most) atMost(most, name, arguments);
    return invoke(index, this, b, c, d, e);
  }
  Object.defineProperty(Tensor.prototype, name, {
    value: method,
    writable: true,
    configurable: true,
  });
}

async function compile(wasm: NonNullable<InitOptions["wasm"]>): Promise<WebAssembly.Module> {
  if (wasm instanceof WebAssembly.Module) return wasm;
  const response = await respond(wasm, WASM_FILE.slice(2));
  try {
    // Only a streamed module is cached by the browser, but streaming needs the right media type.
    // In Firefox 150, ending a worker while it streams one hangs all later ones of the page.
    const mayHang = isFirefox() && !globalThis.document;
    if (response.headers.get("content-type") === "application/wasm" && !mayHang)
      return await WebAssembly.compileStreaming(response);
    return await WebAssembly.compile(await response.arrayBuffer());
  } catch (cause) {
    const advice =
      "it must be the whole file from this version of the package, and the browser must have wasm SIMD";
    throw new SituError(
      "Io",
      `cannot load ${response.url || WASM_FILE.slice(2)} (${reason(cause)}); ${advice}`,
      { cause },
    );
  }
}
