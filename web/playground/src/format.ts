// Numbers for people to read.

/** A browser's clock is coarse, so a very short time is not given as exact. */
export function formatTime(ms: number): string {
  if (ms < 0.1) return "under 0.1 ms";
  return ms < 10_000 ? `${ms.toFixed(ms < 10 ? 1 : 0)} ms` : `${(ms / 1000).toFixed(1)} s`;
}

export function plural(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? "" : "s"}`;
}
