// The one door to the wasm module: each call has a name and at most five arguments.

import { invoke } from "#wasm";
import { SituError } from "./error.js";

/** The index of each call in the module's table. It is empty until `init` has finished. */
export const table = new Map<string, number>();

export function call<T>(
  name: string,
  a?: unknown,
  b?: unknown,
  c?: unknown,
  d?: unknown,
  e?: unknown,
): T {
  const index = table.get(name);
  if (index === undefined) {
    throw new SituError("Uninitialized", `${name}: Situ is not loaded yet; \`await init()\` first`);
  }
  return invoke(index, a, b, c, d, e);
}
