// The one door to the wasm module: each call has a name and at most five arguments.

import { invoke } from "#wasm";
import { SituError } from "./error.js";
import { reword } from "./wording.js";

/** The index of each call in the module's table. It is empty until `init` has finished. */
export const table = new Map<string, number>();

let caller: string | undefined;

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
    throw engineError("Uninitialized", `${name}: Situ is not loaded yet; \`await init()\` first`);
  }
  return invoke(index, a, b, c, d, e);
}

/** Makes a call whose errors bear `shown`, the name that the user knows it by. */
export function callAs<T>(shown: string, ...args: Parameters<typeof call>): T {
  caller = shown;
  try {
    return call(...args);
  } finally {
    caller = undefined;
  }
}

export function engineError(kind: string, message: string): SituError {
  return new SituError(kind, reword(message, caller));
}
