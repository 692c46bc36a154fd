// Devices, and the choice among them.

import { atMost, checkSynchronous, expected, oneItem, refuse } from "./checks.js";
import { call, callAs } from "./engine.js";
import { SituError } from "./error.js";
import { adoptGpu, openGpu, queue } from "./gpu/open.js";
import type { Browser, DeviceLike, DeviceName, DType } from "./types.js";
import type { CheckedDevice } from "./words.js";

/** A device's hardware and limits. */
export interface DeviceInfo {
  api: "cpu" | "webgpu" | (string & {});
  /** The adapter as far as the browser tells, or a description of the CPU. */
  adapter: string;
  /** `"software"` for an adapter that imitates a GPU on the CPU. It is never the default device. */
  type: "cpu" | "software" | "other" | (string & {});
  /** The size of the largest tensor. */
  maxBufferBytes: number;
  /** The most of a tensor that a `Kernel` can be given. */
  maxBindingBytes: number;
}

/** A device's totals since it was opened, and its memory now. */
export interface DeviceStats {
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

type WebGpuDevice = Browser<"GPUDevice">;

const known = new Map<string, Device>();

/** A place where tensors live and ops run. There is one object for each, so `===` compares them. */
export class Device {
  /** `"cpu"` or `"gpu:0"`. */
  readonly name: DeviceName;
  readonly #listeners = new Set<(error: SituError) => void>();
  #watched?: WebGpuDevice;
  #reopening?: Promise<void>;

  private constructor(name: string, key: unknown) {
    if (key !== known) refuse("new Device", "only Situ calls this; use `device(name)`");
    this.name = name as DeviceName;
    this.#watch();
    // Frameworks do not wrap a frozen object in a proxy, which `===` would tell from it.
    Object.freeze(this);
  }

  /** @internal The device itself, for a method whose `this` may be a proxy with no private fields. */
  static named(name: string): Device {
    if (!known.has(name)) known.set(name, new Device(name, known));
    return known.get(name) as Device;
  }

  get kind(): "cpu" | "gpu" {
    return this.name === "cpu" ? "cpu" : "gpu";
  }

  get info(): DeviceInfo {
    const info = call<DeviceInfo>("info", this);
    // Browsers mostly leave the description empty.
    const { description, vendor = "", architecture = "" } = this.webgpu?.adapterInfo ?? {};
    return {
      ...info,
      adapter:
        info.adapter || description || `${vendor} ${architecture}`.trim() || "an unnamed adapter",
    };
  }

  /** The `GPUDevice` that it has open, with its limits and features. The CPU has none. */
  get webgpu(): WebGpuDevice | undefined {
    return this.kind === "gpu" ? queue.device : undefined;
  }

  /** Whether it can hold tensors of this dtype. */
  supports(dtype: DType): boolean {
    atMost(1, "supports", arguments);
    return call("supports", this, dtype);
  }

  stats(): DeviceStats {
    atMost(0, "stats", arguments);
    return call("stats", this);
  }

  /** Sends the device its pending work, which is every live tensor that no op has consumed. */
  submit(): void {
    atMost(0, "submit", arguments);
    call("submit", this);
  }

  /** Sends the pending work, and waits for all that the device has been given. */
  async sync(): Promise<void> {
    atMost(0, "sync", arguments);
    return call("sync", this);
  }

  /** Restarts this device's generator. */
  setSeed(seed: number | bigint): void {
    atMost(1, "setSeed", arguments);
    callAs("setSeed", "seedDevice", this, seed);
  }

  /** Limits the bytes that it holds, or lifts the limit. Work that needs more is `OutOfMemory`. */
  setMemoryBudget(bytes?: number): void {
    atMost(1, "setMemoryBudget", arguments);
    call("setMemoryBudget", this, bytes);
  }

  /** Destroys the free buffers that are kept for reuse. */
  emptyCache(): void {
    atMost(0, "emptyCache", arguments);
    call("emptyCache", this);
  }

  /** Calls `listener` each time the device is lost. Returns a function that stops the calls. */
  onLost(listener: (error: SituError) => void): () => void {
    atMost(1, "onLost", arguments);
    if (typeof listener !== "function") expected("onLost", "listener", "a function", listener);
    const listeners = Device.named(this.name).#listeners;
    listeners.add(listener);
    return () => void listeners.delete(listener);
  }

  /**
   * Gives a lost device a fresh start. Its old tensors stay lost. A healthy device is unchanged.
   * A page that gave `init` its own `GPUDevice` gives the new one here.
   */
  reopen(webgpu?: WebGpuDevice): Promise<void> {
    atMost(1, "reopen", arguments);
    const self = Device.named(this.name);
    return (self.#reopening ??= self.#reopen(webgpu).finally(() => (self.#reopening = undefined)));
  }

  toString(): DeviceName {
    return this.name;
  }

  async #reopen(webgpu?: WebGpuDevice): Promise<void> {
    if (!call("loss", this)) return;
    const isOwn = queue.isAdopted || webgpu?.createBuffer;
    const why = isOwn ? adoptGpu("reopen", webgpu as GPUDevice) : await openGpu();
    if (why) throw new SituError("NoSuchDevice", why);
    await call("reopen", this);
    this.#watch();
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

/** The device with this name. A missing one is a `NoSuchDevice` error that says why. */
export function device<S extends string>(name: CheckedDevice<S>): Device {
  oneItem("device", arguments);
  return known.get(name) ?? Device.named(call("device", name));
}

/** The CPU, then the GPU if there is one. */
export function devices(): Device[] {
  atMost(0, "devices", arguments);
  return call<string[]>("devices").map(Device.named);
}

/** Why there is no GPU and the way out, or `undefined` if there is one. */
export function whyNoGpu(): string | undefined {
  atMost(0, "whyNoGpu", arguments);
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
  atMost(0, "defaultDevice", arguments);
  return Device.named(call("defaultDevice"));
}

/** Chooses where uncommitted tensors are made and computed from now on. */
export function setDefaultDevice<S extends string>(device: DeviceLike<S>): void {
  atMost(1, "setDefaultDevice", arguments);
  call("setDefaultDevice", device);
}

/** Runs `work`, which cannot be async, with another default device. */
export function withDefaultDevice<T, S extends string = string>(
  device: DeviceLike<S>,
  work: () => T,
): T {
  atMost(2, "withDefaultDevice", arguments);
  checkSynchronous("withDefaultDevice", "work", work);
  return call("withDefaultDevice", device, work);
}

/**
 * Runs `work`, which cannot be async. With `"deny"`, an op in it that would copy an operand to
 * another device is a `Transfer` error.
 */
export function withTransferGuard<T>(guard: "deny" | "allow", work: () => T): T {
  atMost(2, "withTransferGuard", arguments);
  checkSynchronous("withTransferGuard", "work", work);
  return call("withTransferGuard", guard, work);
}

/** Restarts every device's generator. */
export function setSeed(seed: number | bigint): void {
  atMost(1, "setSeed", arguments);
  call("setSeed", seed);
}
