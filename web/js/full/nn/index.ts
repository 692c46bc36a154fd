/** Layers, with PyTorch's initial values and names of parameters. */

export type { LayerOptions } from "./arguments.js";
export * from "./attention.js";
export * from "./batch-norm.js";
export * from "./conv.js";
export * from "./decoding.js";
export * from "./dense.js";
export * from "./module.js";
export * from "./norm.js";
export * from "./recurrent.js";
