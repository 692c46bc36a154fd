// Finds the line of a program that an error came from.

import { Tensor } from "situ/full";

/** The stack of the call that began each failed read. The read's own error has none of it. */
const starts = new WeakMap<object, Error>();

/** Call it after `init`, and before the program. */
export function watchLines(): void {
  // The program's own line may lie under many of the engine's.
  Object.assign(Error, { stackTraceLimit: 100 });
  const methods = Tensor.prototype as unknown as Record<string, (...args: unknown[]) => unknown>;
  for (const name of ["data", "toArray", "item", "ready"]) {
    const read = methods[name];
    methods[name] = function (...args) {
      const start = new Error();
      return (read.apply(this, args) as Promise<unknown>).catch((error) => {
        starts.set(error, start);
        throw error;
      });
    };
  }
}

/** A syntax error has no stack, so its line comes from the browser's `event`. */
export function lineOf(error: unknown, programUrl: string, event?: ErrorEvent): number | undefined {
  for (const each of [error as Error | null, starts.get(error as object)]) {
    const place = String(each?.stack).split(`${programUrl}:`)[1];
    if (place) return Number.parseInt(place);
  }
  return event?.filename === programUrl ? event.lineno : undefined;
}
