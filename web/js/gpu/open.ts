// Asks the browser for a GPU, or takes the page's own.

import { expected } from "../checks.js";
import { SituError } from "../error.js";
import { reason } from "../stream.js";
import { Queue } from "./queue.js";

const FEATURES = ["shader-f16", "subgroups", "timestamp-query"] as const;
/** The limits that Situ can use more of, with the least that it needs. A browser refuses a name that it lacks. */
const LIMITS = {
  maxBufferSize: 16 << 20,
  maxStorageBufferBindingSize: 16 << 20,
  maxStorageBuffersPerShaderStage: 8,
  maxComputeWorkgroupStorageSize: 16 << 10,
  maxComputeInvocationsPerWorkgroup: 256,
  maxComputeWorkgroupSizeX: 256,
  maxComputeWorkgroupSizeY: 1,
  maxComputeWorkgroupSizeZ: 1,
  maxComputeWorkgroupsPerDimension: 65_535,
  maxTextureDimension2D: 1,
};
const NAMES = Object.keys(LIMITS) as (keyof typeof LIMITS)[];

/** The GPU that was opened last. */
export let queue: Queue;

/** Sets {@link queue}, or else tells why there is no GPU and the way out. */
export async function openGpu(): Promise<string | undefined> {
  if (!("Window" in globalThis || "WorkerGlobalScope" in globalThis))
    return "this JavaScript runtime is not a browser; use `cpu`, or run in a page";
  if (!navigator.gpu) {
    return isSecureContext
      ? "this browser has no WebGPU; use a newer one, or turn it on in its settings"
      : "WebGPU needs a secure page; serve this one over https or from localhost";
  }
  try {
    const adapter = await navigator.gpu.requestAdapter({ powerPreference: "high-performance" });
    if (!adapter)
      return "this browser offers no WebGPU adapter; turn on its hardware acceleration, or use another";
    const device = await adapter.requestDevice({
      label: "situ",
      requiredFeatures: FEATURES.filter((name) => adapter.features.has(name)),
      requiredLimits: Object.fromEntries(NAMES.map((name) => [name, adapter.limits[name]])),
    });
    queue = new Queue(device, false);
  } catch (cause) {
    return `cannot open the GPU: ${reason(cause)}; update its driver or use \`cpu\``;
  }
}

export function adoptGpu(call: string, device: GPUDevice): undefined {
  if (!device?.createBuffer) expected(call, "device", "a GPUDevice", device);
  for (const name of NAMES) {
    if (device.limits[name] >= LIMITS[name]) continue;
    const why = `the device's ${name} is ${device.limits[name]}; request it with ${LIMITS[name]} or more`;
    throw new SituError("Unsupported", `${call}: ${why}`);
  }
  queue = new Queue(device, true);
}
