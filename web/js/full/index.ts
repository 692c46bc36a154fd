/** All of `situ`, with models, layers, transforms and linear algebra. Await `init` before anything else. */

export * from "../index.js";
export type * from "./ops.js";
export * from "./profile.js";
export { clearCache, isCached } from "./cache.js";
export { download, type DownloadOptions, type DownloadProgress } from "./download.js";
export * from "./language.js";
export * from "./onnx.js";
export * from "./reply.js";
