import { atMost, checkSynchronous } from "../checks.js";
import { call } from "../engine.js";

/**
 * Runs `work`, which cannot be async, with its products in half precision and its sums, norms and
 * losses in `f32`. `"f32"` turns that off again for a part.
 */
export function autocast<T>(dtype: "f16" | "bf16" | "f32", work: () => T): T {
  atMost(2, "autocast", arguments);
  checkSynchronous("autocast", "work", work);
  return call("autocast", dtype, work);
}
