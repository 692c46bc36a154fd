// What a device's kernels are, and how long they take.

import { atMost } from "../checks.js";
import { call } from "../engine.js";
import type { DeviceLike } from "../types.js";

/** The launches of one kernel on operands of the same shapes. */
export interface ProfileRow {
  name: string;
  /** The dtypes and shapes of its operands and results. */
  shapes: string;
  /** How the device ran it, such as the shader and its tile. It may be empty. */
  variant: string;
  calls: number;
  /** The time of all the calls. */
  ms: number;
  /** The bytes that all the calls read and wrote. */
  bytes: number;
  /** The arithmetic of all the calls, or 0 where it is not counted. */
  flops: number;
}

export interface Profile {
  /** The slowest comes first. */
  rows: ProfileRow[];
  /** The time in kernels: the sum of the rows. */
  totalMs: number;
  /** The time from the start of the work until the device had finished it. */
  wallMs: number;
  /** `"host"` on the CPU, and on a GPU that has no timestamp queries. */
  clock: "timestamps" | "host";
  /** The rows as text, for a console. */
  table: string;
  /** Every launch as JSON, for Perfetto or `chrome://tracing`. */
  trace: string;
}

/**
 * Times each kernel that `device` runs until `work`, which may be async, has ended. Ops are lazy, so
 * a tensor that is disposed of before anything reads it costs nothing.
 */
export async function profile<S extends string>(
  device: DeviceLike<S>,
  work: () => unknown,
): Promise<Profile> {
  atMost(2, "profile", arguments);
  return call("profile", device, work);
}
