/** Situ: a WebGPU-first tensor engine. Await {@link init} before anything else. */

export * from "./buffers.js";
export * from "./create.js";
export * from "./device.js";
export { type ErrorKind, SituError } from "./error.js";
export * from "./images.js";
export { type InitOptions, init } from "./init.js";
export * from "./kernel.js";
export { dispose, keep, type MemoryStats, memory, tidy } from "./memory.js";
export type {
  AttentionOptions,
  BackwardOptions,
  BatchNormOptions,
  ConvOptions,
  LossOptions,
  Pair,
  PoolOptions,
  Slice,
} from "./ops.js";
export * from "./safetensors.js";
export type { FileSource } from "./stream.js";
export { Tensor } from "./tensor.js";
export * from "./training.js";
export type * from "./types.js";
