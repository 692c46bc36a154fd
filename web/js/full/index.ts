/** All of `situ`, with models, layers, transforms and linear algebra. Await `init` before anything else. */

export * from "../index.js";
export type * from "./ops.js";
export * from "./profile.js";
