// Safetensors: a length, a JSON header of that length, and the tensors' data end to end.
// They are read here rather than in the engine, so that a file streams and is never whole in memory.

import {
  atMost,
  checkModel,
  checkOptions,
  checkSynchronous,
  expected,
  oneItem,
  refuse,
} from "./checks.js";
import { callAs } from "./engine.js";
import { SituError } from "./error.js";
import { members } from "./members.js";
import { dispose } from "./memory.js";
import { SIZES } from "./sizes.js";
import { ByteReader, diagnose, type FileSource } from "./stream.js";
import { Tensor } from "./tensor.js";
import type { OptionsLike } from "./types.js";

/** The format's own limit. */
const MAX_HEADER = 100_000_000;
/** Reading pauses for the device after this much, so that uploads do not pile up. */
const MAX_UNSYNCED_BYTES = 32 << 20;
const LOAD = "loadSafetensors";
const SAVE = "saveSafetensors";
const METADATA = "__metadata__";

export interface LoadProgress {
  /** The bytes read so far. */
  loaded: number;
  /** The size of the file, as its header gives it. */
  total: number;
}

export interface LoadOptions<S extends string = string> {
  /** Where the tensors go, as for `tensor.to`. A dtype applies only to floats. */
  to?: OptionsLike<S>;
  /** Which tensors to load, by default all. */
  filter?: (name: string) => boolean;
  onProgress?: (progress: LoadProgress) => void;
  /** Stops the download. The promise then rejects with the signal's reason. */
  signal?: AbortSignal;
}

interface Entry {
  name: string;
  dtype: string;
  shape: number[];
  start: number;
  end: number;
}

/**
 * Reads a safetensors file. Each tensor goes to its device as soon as its bytes have arrived.
 *
 * A failed download is an `Io` error, and a truncated or damaged file a `Format` error. No tensor
 * is left behind by either.
 */
export async function loadSafetensors<S extends string>(
  source: FileSource | Promise<FileSource>,
  options?: LoadOptions<S>,
): Promise<Map<string, Tensor>> {
  atMost(2, LOAD, arguments);
  checkOptions(LOAD, options, ["to", "filter", "onProgress", "signal"]);
  const { to, filter, onProgress, signal } = options ?? {};
  if (filter) checkSynchronous(LOAD, "filter", filter);
  if (onProgress && typeof onProgress !== "function")
    expected(LOAD, "onProgress", "a function", onProgress);
  if (signal && !signal.throwIfAborted) expected(LOAD, "signal", "an AbortSignal", signal);
  const reader = await ByteReader.open(source, signal);
  const tensors = new Map<string, Tensor>();
  try {
    const placeOnly =
      to instanceof Tensor ? to.device : callAs<string | undefined>(LOAD, "deviceIn", to);
    const entries = await readHeader(reader);
    const wanted = new Set(entries.filter(({ name }) => !filter || filter(name)));
    for (const entry of wanted) checkDtype(entry, reader);
    const total = (reader.total = reader.position + (entries.at(-1)?.end ?? 0));
    reader.onProgress = (loaded) => onProgress?.({ loaded: Math.min(loaded, total), total });
    reader.onProgress(reader.position);

    let synced = 0;
    for (const entry of entries) {
      if (!wanted.has(entry)) {
        await reader.skip(entry.end - entry.start);
        continue;
      }
      const bytes = await reader.take(entry.end - entry.start);
      const tensor = callAs<Tensor>(
        LOAD,
        "fromBytes",
        bytes,
        entry.dtype,
        entry.shape,
        entry.dtype.includes("f") ? to : placeOnly,
      );
      tensors.set(entry.name, tensor);
      if (entry.end - synced > MAX_UNSYNCED_BYTES) {
        await tensor.ready();
        synced = entry.end;
      }
    }
    if (!(await reader.isAtEnd()))
      throw reader.damaged(`it goes on past the ${total} bytes that its header lists`);
    reader.onProgress(total);
    return tensors;
  } catch (error) {
    dispose(tensors);
    throw error;
  } finally {
    reader.close();
  }
}

async function readHeader(reader: ByteReader): Promise<Entry[]> {
  const first = await reader.take(8);
  const length = Number(new DataView(first.buffer, first.byteOffset).getBigUint64(0, true));
  const isPlausible = length > 0 && length <= MAX_HEADER;
  const opening = isPlausible ? String.fromCharCode(...(await reader.take(1))) : "";
  if (!/[{\s]/.test(opening)) {
    const why = diagnose(first) ?? "it does not start with the length of a header; check the URL";
    throw new SituError("Format", `${reader.name} is not a safetensors file: ${why}`);
  }
  const text = opening + new TextDecoder().decode(await reader.take(length - 1));
  let items: [string, { dtype?: unknown; shape?: unknown; data_offsets?: unknown } | null][];
  try {
    items = Object.entries(JSON.parse(text));
  } catch {
    throw reader.damaged("its header is not a JSON object");
  }
  const entries = items.flatMap(([name, item]): Entry[] => {
    if (name === METADATA) return [];
    const { dtype, shape, data_offsets: offsets } = item ?? {};
    if (
      typeof dtype !== "string" ||
      !areCounts(shape) ||
      !areCounts(offsets) ||
      offsets.length !== 2
    ) {
      throw reader.damaged(`${JSON.stringify(name)} lacks a valid dtype, shape or offsets`);
    }
    return [{ name, dtype: dtype.toLowerCase(), shape, start: offsets[0], end: offsets[1] }];
  });
  entries.sort((a, b) => a.start - b.start || a.end - b.end);
  let used = 0;
  for (const { name, start, end } of entries) {
    if (start !== used || end < start) {
      throw reader.damaged(
        `it puts ${JSON.stringify(name)} at bytes ${start} to ${end}, but the tensor before it ends at ${used}`,
      );
    }
    used = end;
  }
  return entries;
}

function areCounts(value: unknown): value is number[] {
  return Array.isArray(value) && value.every((count) => Number.isSafeInteger(count) && count >= 0);
}

function checkDtype({ name, dtype, shape, start, end }: Entry, reader: ByteReader): void {
  const size = SIZES.get(dtype);
  const quoted = JSON.stringify(name);
  if (size === undefined) {
    throw new SituError(
      "Unsupported",
      `${reader.name}: ${quoted} has the dtype ${dtype}, which Situ lacks; convert it, or \`filter\` it out`,
    );
  }
  const needed = shape.reduce((count, axis) => count * axis, size);
  if (needed !== end - start)
    throw reader.damaged(`${quoted} takes ${needed} bytes, but has ${end - start}`);
}

/** A safetensors file of every tensor in `model`, each under its dotted path. An optimizer's state is left out. */
export async function saveSafetensors(model: object): Promise<Blob> {
  oneItem(SAVE, arguments);
  checkModel(SAVE, model);
  if (model instanceof Tensor) refuse(SAVE, "a tensor needs a name; pass `{ name: tensor }`");
  const tensors = [...members(model, Tensor)].map(([name, tensor]) => {
    if (name === METADATA) refuse(SAVE, `the format reserves the name ${name}; rename it`);
    return { name, tensor, size: SIZES.get(callAs(SAVE, "dtype", tensor)) as number };
  });
  if (tensors.length === 0)
    refuse(SAVE, "`model` holds no tensor; arrays need `tensor`, and #private fields are not seen");
  // Wide elements go first, so that every tensor is aligned for readers that map the file.
  tensors.sort((a, b) => b.size - a.size);
  let used = 0;
  const entries = tensors.map(({ name, tensor, size }) => {
    const offsets = [used, (used += tensor.size * size)];
    return [
      name,
      { dtype: tensor.dtype.toUpperCase(), shape: tensor.shape, data_offsets: offsets },
    ];
  });
  const header = new TextEncoder().encode(JSON.stringify(Object.fromEntries(entries)));
  const padding = " ".repeat(-header.length & 7);
  const data = await Promise.all(tensors.map(({ tensor }) => tensor.bytes()));
  return new Blob([
    BigUint64Array.of(BigInt(header.length + padding.length)),
    header,
    padding,
    ...data,
  ]);
}
