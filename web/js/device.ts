// Devices, and the choice among them.

import { call } from "./engine.js";
import { SituError } from "./error.js";
import type { DType } from "./types.js";

/** A device's hardware and limits. */
export interface DeviceInfo {
  api: "cpu" | "webgpu" | (string & {});
  /** The adapter as far as the browser tells, or a description of the CPU. */
  adapter: string;
  /** `"software"` for an adapter that imitates a GPU on the CPU. It is never the default device. */
  type: "cpu" | "software" | "other" | (string & {});
  /** The size of the largest tensor. */
  maxBufferBytes: number;
  maxBindingBytes: number;
}

/** A device's totals since it was opened, and its memory now. */
export interface Stats {
  dispatches: number;
  submits: number;
  /** Shaders compiled. */
  pipelines: number;
  /** Buffers that were taken from the driver rather than from the pool. */
  allocations: number;
  bytesIn: number;
  bytesOut: number;
  /** Bytes in buffers that tensors hold. */
  liveBytes: number;
  /** Bytes in free buffers that are kept for reuse. */
  cachedBytes: number;
  peakBytes: number;
}

/** WebGPU's `GPUDevice` where the program has types for it. */
export type WebGpuDevice = typeof globalThis extends { GPUDevice: { prototype: infer T } }
  ? T
  : any;

/** A place where tensors live and ops run. There is one object for each, so `===` compares them. */
export class Device {
  /** `"cpu"` or `"gpu:0"`. */
  readonly name: string;
  readonly #listeners = new Set<(error: SituError) => void>();
  #watched?: WebGpuDevice;
  #reopening?: Promise<void>;

  /** @internal */
  constructor(name: string) {
    this.name = name;
    this.#watch();
  }

  get kind(): "cpu" | "gpu" {
    return this.name === "cpu" ? "cpu" : "gpu";
  }

  get info(): DeviceInfo {
    const info = call<DeviceInfo>("info", this);
    // Browsers mostly leave the description empty.
    const { vendor = "", architecture = "" } = this.webgpu?.adapterInfo ?? {};
    return {
      ...info,
      adapter: info.adapter || `${vendor} ${architecture}`.trim() || "an unnamed adapter",
    };
  }

  /** The `GPUDevice` that it has open, with its limits and features. The CPU has none. */
  get webgpu(): WebGpuDevice | undefined {
    return call("webgpu", this);
  }

  supports(dtype: DType): boolean {
    return call("supports", this, dtype);
  }

  stats(): Stats {
    return call("stats", this);
  }

  /** Sends the device its pending work, which is every live tensor that no op has consumed. */
  submit(): void {
    call("submit", this);
  }

  /** Sends the pending work, and waits for all that the device has been given. */
  async sync(): Promise<void> {
    return call("sync", this);
  }

  /** Restarts this device's generator. */
  setSeed(seed: number | bigint): void {
    call("seedDevice", this, seed);
  }

  /** Limits the bytes that it holds, or lifts the limit. Work that needs more is `OutOfMemory`. */
  setMemoryBudget(bytes?: number): void {
    call("setMemoryBudget", this, bytes);
  }

  /** Destroys the free buffers that are kept for reuse. */
  emptyCache(): void {
    call("emptyCache", this);
  }

  /** Calls `listener` each time the device is lost. Returns a function that stops the calls. */
  onLost(listener: (error: SituError) => void): () => void {
    this.#listeners.add(listener);
    return () => void this.#listeners.delete(listener);
  }

  /** Gives a lost device a fresh start. Its old tensors stay lost. A healthy device is unchanged. */
  reopen(): Promise<void> {
    return (this.#reopening ??= call<Promise<void>>("reopen", this)
      .then(() => this.#watch())
      .finally(() => (this.#reopening = undefined)));
  }

  toString(): string {
    return this.name;
  }

  #watch(): void {
    const { webgpu } = this;
    if (webgpu === this.#watched) return;
    this.#watched = webgpu;
    // The engine asked first, so it knows of the loss by the time that this runs.
    void webgpu?.lost.then(() => {
      const error = call<SituError | undefined>("loss", this);
      if (error) for (const listener of this.#listeners) queueMicrotask(() => listener(error));
    });
  }
}

const known = new Map<string, Device>();

/** The device with this name. A missing one is a `NoSuchDevice` error that says why. */
export function device(name: string): Device {
  const canonical = known.has(name) ? name : call<string>("device", name);
  if (!known.has(canonical)) known.set(canonical, new Device(canonical));
  return known.get(canonical) as Device;
}

/** The CPU, then the GPU if there is one. */
export function devices(): Device[] {
  return call<string[]>("devices").map(device);
}

/** Why there is no GPU and the way out, or `undefined` if there is one. */
export function whyNoGpu(): string | undefined {
  try {
    device("gpu");
    return undefined;
  } catch (error) {
    if (error instanceof SituError && error.kind === "NoSuchDevice") return error.message;
    throw error;
  }
}

/** Where uncommitted tensors are made and computed: at first a hardware GPU, or else the CPU. */
export function defaultDevice(): Device {
  return device(call("defaultDevice"));
}

export function setDefaultDevice(chosen: Device | string): void {
  call("setDefaultDevice", chosen);
}

/** Runs `work` with another default device. It does not reach past an `await`. */
export function withDefaultDevice<T>(chosen: Device | string, work: () => T): T {
  return call("withDefaultDevice", chosen, work);
}

/** Runs `work`, in which an op that would copy an operand to another device is a `Transfer` error. */
export function withTransferGuard<T>(guard: "deny" | "allow", work: () => T): T {
  return call("withTransferGuard", guard, work);
}

/** Restarts every device's generator. */
export function setSeed(seed: number | bigint): void {
  call("setSeed", seed);
}
