// Checks of the arguments that the engine never sees. They are worded as the engine's are.

import { SituError } from "./error.js";
import { Resource } from "./memory.js";

/** Such as `Array` or `Promise`. It holds for values from other frames, where `instanceof` does not. */
const classOf = (value: unknown): string => Object.prototype.toString.call(value).slice(8, -1);

export const isPlainObject = (value: unknown): value is object => classOf(value) === "Object";

/** A few words for a wrong argument. */
export function describe(value: unknown): string {
  if (typeof value === "string") return JSON.stringify(value.slice(0, 40));
  if (value !== Object(value)) return String(value);
  const name = classOf(value).replace(/^(Array|Object|Function)$/, (word) => word.toLowerCase());
  if (typeof (value as Resource).hold === "function" && !(value instanceof Resource))
    return `a ${name} of another copy of Situ; import either "situ" or "situ/full", in every file`;
  if (name === "Promise") return "a promise, which needs `await`";
  return `${/^[aeio]/i.test(name) ? "an" : "a"} ${name}`;
}

export function refuse(call: string, why: string): never {
  throw new SituError("Argument", `${call}: ${why}`);
}

export function expected(call: string, name: string, wanted: string, value: unknown): never {
  refuse(call, `\`${name}\` must be ${wanted}, not ${describe(value)}`);
}

/** Refuses the arguments that JavaScript would drop. */
export function atMost(most: number, call: string, given: ArrayLike<unknown>): void {
  let count = given.length;
  while (count > most && given[count - 1] === undefined) count--;
  if (count <= most) return;
  const advice =
    most > 0 && typeof given[most] === "string"
      ? 'options go in one string, such as "cpu f64"'
      : "remove the rest, or if it takes a list, make them one array";
  refuse(call, `takes ${most} argument${most === 1 ? "" : "s"}, not ${count}; ${advice}`);
}

/** As `atMost(1)`, but lets `forEach` and `map` add their key and collection. */
export function oneItem(call: string, given: IArguments): void {
  const [item, key, all] = given;
  const isCallback = all?.forEach && (all.has?.(key) ?? all[key] === item);
  if (!isCallback) atMost(1, call, given);
}

export function checkOptions(call: string, options: unknown, known: string[]): void {
  if (options === undefined || options === null) return;
  if (!isPlainObject(options)) expected(call, "options", "an object", options);
  for (const [name, value] of Object.entries(options)) {
    if (value !== undefined && !known.includes(name))
      refuse(call, `there is no option \`${name}\`; there are: ${known.join(" ")}`);
  }
}

/** An async function or a generator would do the rest of its work after the call had ended. */
export function checkSynchronous(call: string, name: string, work: unknown): void {
  if (typeof work !== "function") expected(call, name, "a function", work);
  if (classOf(work) === "Function") return;
  refuse(
    call,
    `\`${name}\` cannot be async or a generator, since nothing waits for it; \`await\` outside \`${call}\``,
  );
}

export function checkModel(call: string, model: unknown): void {
  if (typeof model !== "object" || model === null || classOf(model) === "Promise")
    expected(call, "model", "an object, an array or a map", model);
}
