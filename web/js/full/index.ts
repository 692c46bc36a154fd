/** All of `situ`, with models, layers, transforms and linear algebra. Await `init` before anything else. */

import "./wording.js";

export * from "../index.js";
export type { Interpolation, Padding } from "../ops.js";
export * from "./autocast.js";
export * from "./checkpoint.js";
export { saveSafetensors, tensor } from "./complex.js";
export * from "./create.js";
export * as fft from "./fft.js";
export type * from "./layer-ops.js";
export * as linalg from "./linalg.js";
export * as nn from "./nn/index.js";
export * from "./numpy.js";
export type * from "./ops.js";
export * from "./profile.js";
export { clearCache, isCached } from "./cache.js";
export { download, type DownloadOptions, type DownloadProgress } from "./download.js";
export * from "./language.js";
export * from "./onnx.js";
export * from "./reply.js";
export * from "./quantized.js";
export * from "./replay.js";
export * from "./schedule.js";
