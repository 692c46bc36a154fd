// The types of the methods that only `situ/full` has. Each is one line of `src/full/ops.rs`.

import type { Tensor } from "../tensor.js";

declare module "../ops.js" {
  interface Ops extends FullOps {}
}

export interface FullOps {
  mish(): Tensor;
}
