/** Situ: a WebGPU-first tensor engine. Await {@link init} before anything else. */

export * from "./create.js";
export * from "./device.js";
export { type ErrorKind, SituError } from "./error.js";
export { type InitOptions, init } from "./init.js";
export * from "./kernel.js";
export { keep, type Memory, memory, tidy } from "./memory.js";
export type * from "./ops.js";
export * from "./safetensors.js";
export { Tensor } from "./tensor.js";
export * from "./training.js";
export type * from "./types.js";
