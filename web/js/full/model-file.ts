// What the loaders of models share.

import { checkOptions } from "../checks.js";
import { type Device, defaultDevice, device } from "../device.js";
import { callAs } from "../engine.js";
import { SituError } from "../error.js";
import { ByteReader, diagnose, type FileSource } from "../stream.js";
import type { DeviceLike } from "../types.js";
import { DOWNLOAD_OPTIONS, type DownloadOptions, type Lead, obtain } from "./download.js";

/** Reading pauses for the device after this much, so that uploads do not pile up. */
const MAX_UNSYNCED_BYTES = 32 << 20;

export interface ModelOptions<S extends string = string> extends DownloadOptions {
  /** Where it runs, by default on the default device. */
  device?: DeviceLike<S>;
}

/** Checks a loader's options, of which `own` are its alone, and gives the model's device. */
export function deviceFor(
  caller: string,
  options: ModelOptions | undefined,
  own: string[],
): Device {
  checkOptions(caller, options, ["device", ...own, ...DOWNLOAD_OPTIONS]);
  return options?.device
    ? device(callAs<string>(caller, "device", options.device))
    : defaultDevice();
}

/** @internal */
export function readFile<T>(
  caller: string,
  source: FileSource | Promise<FileSource>,
  options: DownloadOptions,
  read: (reader: ByteReader, own: Lead) => Promise<T>,
  lead?: Lead,
): Promise<T> {
  const open = async (response: Response, own: Lead): Promise<T> => {
    const reader = await ByteReader.open(response, options.signal);
    return read(reader, own).finally(reader.close);
  };
  return obtain(caller, source, open, options, lead);
}

export function notA(format: string, reader: ByteReader, first: Uint8Array): SituError {
  const isGguf = new TextDecoder().decode(first.subarray(0, 4)) === "GGUF";
  const why =
    (first.length === 0 ? "it is empty" : diagnose(first)) ??
    (isGguf
      ? "it is GGUF; use `loadLanguageModel`"
      : "it starts with something else; check the address");
  return new SituError("Format", `${reader.name} is not ${format} file: ${why}`);
}

/** Gives a function to await after each upload, with its size. */
export function pacer(target: Device): (bytes: number) => Promise<void> {
  let unsynced = 0;
  return async (bytes) => {
    if ((unsynced += bytes) < MAX_UNSYNCED_BYTES) return;
    unsynced = 0;
    await target.sync();
  };
}
