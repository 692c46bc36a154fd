// Shaders, which the browser compiles in the background and side by side.

import { checked, oneLine } from "./errors.js";

const COMPUTE_STAGE = 4;

/** The offset in bytes and the words of what the browser refused. */
type Mistake = [offset: number | undefined, message: string];

export type Pipeline = Promise<Mistake | undefined> & {
  /** A 1 or a 0 for each storage binding, by whether it is written. */
  writable: string;
  layout: GPUBindGroupLayout;
  /** It is set once the shader has compiled. */
  raw?: GPUComputePipeline;
};

export class Pipelines {
  readonly #device: GPUDevice;
  readonly #layouts = new Map<string, GPUBindGroupLayout>();

  constructor(device: GPUDevice) {
    this.#device = device;
  }

  /** Starts on a shader with its parameters at binding 0, and then its storage buffers. */
  compile(label: string, code: string, writable: string): Pipeline {
    const [device, layout] = [this.#device, this.#layout(writable)];
    const [module] = checked(device, () => device.createShaderModule({ label, code }));
    const compiled = device
      .createComputePipelineAsync({
        label,
        layout: device.createPipelineLayout({ bindGroupLayouts: [layout] }),
        compute: { module, entryPoint: "main" },
      })
      .then((raw) => void (pipeline.raw = raw))
      .catch((refusal: Error) => diagnose(module, code, refusal));
    const settled = Promise.race([compiled, device.lost.then(() => undefined)]);
    const pipeline: Pipeline = Object.assign(settled, { writable, layout });
    return pipeline;
  }

  #layout(writable: string): GPUBindGroupLayout {
    const storage = Array.from(writable, (flag): GPUBufferBindingLayout => ({
      type: flag === "1" ? "storage" : "read-only-storage",
    }));
    const entries = [{ hasDynamicOffset: true }, ...storage].map((buffer, binding) => ({
      binding,
      buffer,
      visibility: COMPUTE_STAGE,
    }));
    const layout = this.#layouts.get(writable) ?? this.#device.createBindGroupLayout({ entries });
    this.#layouts.set(writable, layout);
    return layout;
  }
}

async function diagnose(module: GPUShaderModule, code: string, refusal: Error): Promise<Mistake> {
  const info = await module.getCompilationInfo().catch(() => undefined);
  // With no error here the text is sound, but the pipeline is not: its workgroup is too large, say.
  const error = info?.messages.find(({ type }) => type === "error");
  const offset = error?.lineNum ? new Blob([code.slice(0, error.offset)]).size : undefined;
  return [offset, oneLine((error ?? refusal).message.trim().split("\n")[0])];
}
