// Loads and saves NumPy's files: `.npy` for one array, and `.npz` for a zip archive of them.

import {
  atMost,
  checkModel,
  checkOptions,
  checkSynchronous,
  expected,
  oneItem,
  refuse,
} from "../checks.js";
import { callAs } from "../engine.js";
import { SituError } from "../error.js";
import { members } from "../members.js";
import { dispose, tidy } from "../memory.js";
import type { LoadOptions } from "../safetensors.js";
import { diagnose, type FileSource, reason, respond, withoutQuery } from "../stream.js";
import { Tensor } from "../tensor.js";
import { decodeNpy, encodeNpy, isNpy, type StoredArray } from "./npy.js";
import { listZip, writeZip } from "./zip.js";

type Source = FileSource | Promise<FileSource>;

/** The whole file, and what errors call it. */
async function download(
  source: Source,
  signal?: AbortSignal,
): Promise<[Uint8Array<ArrayBuffer>, string]> {
  const response = await respond(source, "the file", { signal });
  const name = withoutQuery(response.url) || "the file";
  const bytes = await response.arrayBuffer().catch((cause: unknown) => {
    signal?.throwIfAborted();
    throw new SituError("Io", `cannot read ${name}: ${reason(cause)}`, { cause });
  });
  signal?.throwIfAborted();
  return [new Uint8Array(bytes), name];
}

const isZip = (file: Uint8Array): boolean => file[0] === 0x50 && file[1] === 0x4b;

/** The error for a file that is not of the kind that was asked for. */
function mistaken(file: Uint8Array, name: string, kind: string): SituError {
  let why = diagnose(file) ?? (file.length < 6 ? "it is empty or truncated" : "check the URL");
  if (isNpy(file)) why = "it is one array; use `loadNpy`";
  else if (isZip(file)) why = "it is a zip archive; use `loadNpz`";
  return new SituError("Format", `${name} is not a ${kind} file: ${why}`);
}

/** A dtype in `to` applies to floats, as in `loadSafetensors`, and a complex one to complex numbers. */
function upload(call: string, { dtype, shape, bytes }: StoredArray, to: unknown): Tensor {
  const device = to instanceof Tensor ? to.device : callAs(call, "deviceIn", to);
  const wanted = (): string => tidy(() => callAs<Tensor>(call, "zeros", [0], to).dtype);
  const converts = dtype[0] === "f" || (dtype[0] === "c" && wanted()[0] === "c");
  return callAs(call, "fromBytes", bytes, dtype, shape, converts ? to : device);
}

async function encode(
  call: string,
  name: string,
  tensor: Tensor,
): Promise<Uint8Array<ArrayBuffer>[]> {
  const array = { dtype: callAs<StoredArray["dtype"]>(call, "dtype", tensor), shape: tensor.shape };
  return encodeNpy({ ...array, bytes: await tensor.bytes() }, `${call}: ${name}`);
}

/**
 * Reads a `.npy` file, in either byte order and either order of axes. 16-bit integers become `i32`,
 * and `u64` becomes `i64`. NumPy's floats are `f64` by default, so for a GPU give `to: "gpu f32"`,
 * or `"gpu c64"` for complex numbers.
 */
export async function loadNpy<S extends string>(
  source: Source,
  options?: Pick<LoadOptions<S>, "to" | "signal">,
): Promise<Tensor> {
  atMost(2, "loadNpy", arguments);
  checkOptions("loadNpy", options, ["to", "signal"]);
  const [file, name] = await download(source, options?.signal);
  if (!isNpy(file)) throw mistaken(file, name, ".npy");
  return upload("loadNpy", decodeNpy(file, name), options?.to);
}

/** Reads a `.npz` file, compressed or not, as {@link loadNpy} does. An error leaves no tensor behind. */
export async function loadNpz<S extends string>(
  source: Source,
  options?: Pick<LoadOptions<S>, "to" | "filter" | "signal">,
): Promise<Map<string, Tensor>> {
  atMost(2, "loadNpz", arguments);
  checkOptions("loadNpz", options, ["to", "filter", "signal"]);
  const { to, filter, signal } = options ?? {};
  if (filter) checkSynchronous("loadNpz", "filter", filter);
  const [file, name] = await download(source, signal);
  if (!isZip(file)) throw mistaken(file, name, ".npz");
  const all = listZip(file, name);
  // macOS adds a twin of each file when it makes an archive.
  const arrays = all.filter(({ path }) => path.endsWith(".npy") && !path.startsWith("__MACOSX/"));
  if (arrays.length === 0 && all.length > 0) {
    const isPickle = all.some(({ path }) => path.endsWith("data.pkl"));
    const why = isPickle ? "is a PyTorch pickle; save it as safetensors" : "holds no .npy file";
    throw new SituError("Format", `${name} ${why}`);
  }
  const tensors = new Map<string, Tensor>();
  try {
    for (const { path, read } of arrays) {
      const key = path.slice(0, -".npy".length);
      if (filter && !filter(key)) continue;
      const array = decodeNpy(await read(), `${JSON.stringify(key)} in ${name}`);
      signal?.throwIfAborted();
      tensors.get(key)?.dispose();
      tensors.set(key, upload("loadNpz", array, to));
    }
    return tensors;
  } catch (error) {
    dispose(tensors);
    throw error;
  }
}

/** A `.npy` file of `tensor`. NumPy has every dtype but `bf16`. */
export async function saveNpy(tensor: Tensor): Promise<Blob> {
  oneItem("saveNpy", arguments);
  if (!(tensor instanceof Tensor)) expected("saveNpy", "tensor", "a tensor", tensor);
  return new Blob(await encode("saveNpy", "the tensor", tensor));
}

/** An uncompressed `.npz` file of every tensor in `model`, each under its dotted path. */
export async function saveNpz(model: object): Promise<Blob> {
  const SAVE = "saveNpz";
  oneItem(SAVE, arguments);
  checkModel(SAVE, model);
  if (model instanceof Tensor) refuse(SAVE, "a tensor needs a name; pass `{ name: tensor }`");
  const tensors = [...members(model, Tensor)];
  if (tensors.length === 0)
    refuse(SAVE, "`model` holds no tensor; arrays need `tensor`, and #private fields are not seen");
  const parts = await Promise.all(
    tensors.map(([name, x]) => encode(SAVE, JSON.stringify(name), x)),
  );
  return writeZip(
    tensors.map(([name], i) => [`${name}.npy`, parts[i]]),
    SAVE,
  );
}
