// WebGPU tells of its errors late, so each call to it has a promise of how it went.

/** The kind of a `SituError`, and its message. */
export type Failure = [kind: string, message: string];
export type Check = Promise<Failure | undefined>;

const SCOPES = ["validation", "internal", "out-of-memory"] as const;

export const oneLine = (text: string): string => text.replace(/\s+/g, " ").slice(0, 600);

/** Calls `work`, and keeps its errors from the page's own handlers. */
export function checked<T>(device: GPUDevice, work: () => T): [T, Check] {
  for (const scope of SCOPES) device.pushErrorScope(scope);
  let value: T;
  let errors: Promise<GPUError | null>[];
  try {
    value = work();
  } finally {
    errors = SCOPES.map(() => device.popErrorScope().catch(() => null));
  }
  const check = Promise.all(errors).then(([memory, internal, validation]): Failure | undefined => {
    if (memory)
      return ["OutOfMemory", "the GPU has no memory left; drop tensors or use smaller ones"];
    const other = internal ?? validation;
    return other ? ["Shader", oneLine(other.message)] : undefined;
  });
  return [value, check];
}
