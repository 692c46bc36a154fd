// Brings a file from the network or the cache, with progress, a checksum and no wait without end.

import { atMost, checkOptions, expected } from "../checks.js";
import { call } from "../engine.js";
import { SituError } from "../error.js";
import { dispose, Resource } from "../memory.js";
import { ByteReader, type FileSource, respond, withoutQuery } from "../stream.js";
import { DamagedCopy, Shelf, type Writer } from "./cache.js";

/** How long a server may stay silent. It gets less time to say whether a cached copy is current. */
const [PATIENCE_MS, PATIENCE_WITH_COPY_MS] = [30_000, 4000];

export interface DownloadProgress {
  /** The bytes so far. */
  loaded: number;
  /** The size of the file, if that is known. */
  total?: number;
}

export interface DownloadOptions {
  onProgress?: (progress: DownloadProgress) => void;
  /** Stops it. The promise then rejects with the signal's reason. */
  signal?: AbortSignal;
  /** The file's checksum, in hexadecimal. A cached copy that has it is used with no request. */
  sha256?: string;
  /** Whether the browser keeps a copy. The default is true. */
  cache?: boolean;
}

/** @internal */
export const DOWNLOAD_OPTIONS = ["onProgress", "signal", "sha256", "cache"];

type Read<T> = (response: Response) => Promise<T>;

/**
 * Gives `read` the file at `url` as it arrives, and gives what `read` does. The file is cached only
 * if it came whole, has the checksum, and `read` succeeded. A cached copy is used if the server has no
 * other version, or cannot be reached. If that copy proves damaged, `read` is called a second time.
 */
export async function download<T>(
  url: string | URL,
  read: Read<T>,
  options?: DownloadOptions,
): Promise<T> {
  atMost(3, "download", arguments);
  checkOptions("download", options, DOWNLOAD_OPTIONS);
  if (typeof read !== "function") expected("download", "read", "a function", read);
  return obtain("download", url, read, options ?? {});
}

/** @internal */
export function checkProgress(caller: string, onProgress: unknown): void {
  if (onProgress && typeof onProgress !== "function")
    expected(caller, "onProgress", "a function", onProgress);
}

/** @internal As `download`, for a file from anywhere. Only one with an address is cached. */
export async function obtain<T>(
  caller: string,
  source: FileSource | Promise<FileSource>,
  read: Read<T>,
  options: DownloadOptions,
): Promise<T> {
  const { onProgress, signal, cache = true } = options;
  checkProgress(caller, onProgress);
  if (signal && !signal.throwIfAborted) expected(caller, "signal", "an AbortSignal", signal);
  if (!/^([\da-f]{64})?$/i.test(options.sha256 ?? ""))
    expected(caller, "sha256", "64 hexadecimal digits", options.sha256);
  const sha256 = options.sha256?.toLowerCase();
  const url = typeof source === "string" || source instanceof URL ? source : undefined;
  const shelf = url && cache ? await Shelf.of(url) : undefined;
  const copy = await shelf?.listing();
  const name = url ? withoutQuery(String(url)) : (source as File)?.name;
  // The HTTP cache would hold a second copy, and could serve a broken one again.
  const ask = (ms: number): Promise<Response> => {
    const silence = new AbortController();
    const init: RequestInit = {
      signal: signal ? AbortSignal.any([signal, silence.signal]) : silence.signal,
      cache: shelf ? "no-store" : undefined,
    };
    const asking = respond(source, "the file", init);
    return url ? within(ms, asking, `${name} did not answer`, () => silence.abort()) : asking;
  };

  let response: Response | undefined;
  if (shelf && copy && (!sha256 || !copy.sha256 || sha256 === copy.sha256)) {
    const unproven = copy.sha256 ? undefined : sha256;
    if (!sha256 || unproven) response = await ask(PATIENCE_WITH_COPY_MS).catch(() => undefined);
    if (!response || (copy.version && copy.version === versionOf(response))) {
      void response?.body?.cancel();
      response = undefined;
      try {
        const pieces = shelf.pieces(copy);
        const next = async (): Promise<Uint8Array | undefined> => (await pieces.next()).value;
        const file = { name, next, total: copy.size };
        return await pour(file, read, { onProgress, signal, sha256: unproven });
      } catch (error) {
        if (!(error instanceof DamagedCopy)) throw error;
        await shelf.clear();
      }
    }
  }

  response ??= await ask(PATIENCE_MS);
  const reader = await ByteReader.open(response, signal);
  const writer = shelf?.writer(versionOf(response), sha256);
  const length = response.headers.has("content-encoding")
    ? 0
    : response.headers.get("content-length");
  const total = Number(length) || (source as Blob).size || (source as Uint8Array).byteLength;
  const chunk = async (): Promise<Uint8Array | undefined> =>
    (await reader.isAtEnd()) ? undefined : reader.take((await reader.peek()).length);
  const stalled = `the download of ${name ?? reader.name} stalled`;
  const next = response.url ? () => within(PATIENCE_MS, chunk(), stalled) : chunk;
  let isGood = false;
  try {
    const file = { name: name ?? reader.name, next, total, writer };
    const result = await pour(file, read, { onProgress, signal, sha256 });
    isGood = true;
    return result;
  } finally {
    reader.close();
    await writer?.end(isGood).catch(() => {});
  }
}

function versionOf({ headers }: Response): string | undefined {
  const stamp = headers.get("etag") ?? headers.get("last-modified");
  return stamp ? `${stamp} ${headers.get("content-length")}` : undefined;
}

function within<T>(ms: number, work: Promise<T>, what: string, giveUp?: () => void): Promise<T> {
  return new Promise((resolve, reject) => {
    const timer = setTimeout(() => {
      reject(
        new SituError("Io", `${what} for ${ms / 1000} s; check the connection, and try again`),
      );
      giveUp?.();
    }, ms);
    work.then(resolve, reject).finally(() => clearTimeout(timer));
  });
}

interface Flow {
  name: string;
  next(): Promise<Uint8Array | undefined>;
  total?: number;
  writer?: Writer;
}

/** Passes a file to `read`, and checks all of it, however much `read` takes. */
async function pour<T>(
  { name, next, total, writer }: Flow,
  read: Read<T>,
  { onProgress, signal, sha256 }: DownloadOptions,
): Promise<T> {
  const digest = sha256 && Resource.of(call("newSha256"));
  let loaded = 0;
  let failure: [unknown] | undefined;
  const step = async (): Promise<Uint8Array | undefined> => {
    signal?.throwIfAborted();
    const chunk = await next();
    if (!chunk) return undefined;
    if (digest) call("addToSha256", digest, chunk);
    await writer?.add(chunk);
    loaded += chunk.length;
    onProgress?.({ loaded, total: total && Math.max(total, loaded) });
    return chunk;
  };
  // One step runs at a time. `read` may report a failure in its own words, so the cause is kept.
  let last: Promise<Uint8Array | undefined> = Promise.resolve(undefined);
  const pull = (): typeof last =>
    (last = last.then(step).catch((error: unknown) => {
      failure ??= [error];
      throw error;
    }));
  const body = new ReadableStream<Uint8Array>(
    { pull: (into) => pull().then((chunk) => (chunk ? into.enqueue(chunk) : into.close())) },
    { highWaterMark: 0 },
  );
  let result: T | undefined;
  try {
    result = await read(Object.defineProperty(new Response(body), "url", { value: name }));
    while (await pull());
    if (digest && call("sha256", digest) !== sha256)
      throw new SituError(
        "Format",
        `${name} is damaged or is another file, since it has another SHA-256; check the address`,
      );
    return result;
  } catch (error) {
    dispose(result);
    throw failure ? failure[0] : error;
  } finally {
    dispose(digest);
  }
}
