// Counts what a program has started and may still hear from: timers, and the browser's promises.
// Any other promise waits for one of those, or for ever.

/** The classes whose methods give promises that the browser settles. */
const ASYNC_CLASSES =
  /^(GPU(Adapter|Device|Queue|Buffer|ShaderModule)?|WorkerGlobalScope|Response|Blob|ReadableStream\w*|WritableStream\w*|SubtleCrypto|Cache(Storage)?|OffscreenCanvas|Scheduler|LockManager|WebAssembly)$/;

type Method = (...args: unknown[]) => unknown;
const scope = globalThis as unknown as Record<string, Method>;
const { setTimeout: later } = globalThis;

const pending = new Set<unknown>();
let onChange: (isBusy: boolean) => void;
let changes = 0;

function begin(work: unknown): void {
  changes += 1;
  pending.add(work);
  onChange(true);
}

function end(work: unknown): void {
  if (!pending.delete(work) || pending.size > 0) return;
  const seen = (changes += 1);
  // What the work resumed runs first, and a rejection that nothing handles is reported a task later.
  later(() => later(() => seen === changes && onChange(false)));
}

/** Counts `work` until it settles. The result stands in for it, and so rejects if it does. */
export function track<T>(work: Promise<T>): Promise<T> {
  begin(work);
  return work.finally(() => end(work));
}

function watchTimers(start: string, cancel: string, kind: string, repeats = false): void {
  const [set, clear] = [scope[start], scope[cancel]];
  if (!set) return;
  scope[start] = (callback, ...rest) => {
    const fire = (...args: unknown[]) => {
      if (!repeats) end(kind + id);
      (callback as Method)(...args);
    };
    const id = set(fire, ...rest);
    begin(kind + id);
    return id;
  };
  scope[cancel] = (id) => {
    clear(id);
    end(kind + id);
  };
}

function watchPromises(owner: Record<string, Method>): void {
  for (const [name, { value, writable }] of Object.entries(
    Object.getOwnPropertyDescriptors(owner),
  )) {
    if (typeof value !== "function" || !writable || !/^(?!constructor)[a-z]/.test(name)) continue;
    owner[name] = function (this: unknown, ...args) {
      const result = value.apply(this, args);
      return result instanceof Promise ? track(result) : result;
    };
  }
}

/** From now on, tells `listener` when the worker has work pending, and when it has none left. */
export function watchPending(listener: (isBusy: boolean) => void): void {
  onChange = listener;
  for (const name of Object.getOwnPropertyNames(scope)) {
    if (ASYNC_CLASSES.test(name)) watchPromises(scope[name].prototype ?? scope[name]);
  }
  watchTimers("setTimeout", "clearTimeout", "timer");
  watchTimers("setInterval", "clearInterval", "timer", true);
  watchTimers("requestAnimationFrame", "cancelAnimationFrame", "frame");
}
