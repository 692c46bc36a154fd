import { atMost } from "./checks.js";
import { call } from "./engine.js";

/** Gives a type to one of the engine's calls, which takes `most` arguments. */
export const bind = <F extends (...args: never[]) => unknown>(
  name: string,
  most: Required<Parameters<F>>["length"],
): F =>
  ((...args: unknown[]): unknown => {
    atMost(most, name, args);
    return call(name, ...args);
  }) as unknown as F;
