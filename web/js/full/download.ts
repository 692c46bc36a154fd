// Brings a file from the network or the cache, with progress, a checksum and no wait without end.

import { atMost, checkOptions, expected } from "../checks.js";
import { call } from "../engine.js";
import { SituError } from "../error.js";
import { dispose, Resource } from "../memory.js";
import { ByteReader, type FileSource, respond, withoutQuery } from "../stream.js";
import { DamagedCopy, type Listing, Shelf, type Writer } from "./cache.js";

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
 * @internal A file that others must go with, as external data must with its graph. Those others are
 * known by their addresses, and told apart by the hashes of their contents.
 */
export interface Lead {
  /** Whether all so far is what the server has now. If not, the rest of the server's may not fit. */
  isCurrent: boolean;
  /** The others that its copy was last read with, until one of them turns out to have changed. */
  known?: Listing["companions"];
  used: Listing["companions"];
}

/** A copy is sound, but is not the one that is needed. The message may say what it lacks. */
class OtherVersion extends Error {}

/**
 * Gives `read` the file at `url` as it arrives, and gives what `read` does. The file is cached only
 * if it came whole, has the checksum, and `read` succeeded. A cached copy is used if the server has no
 * other version, or cannot be reached. If that copy proves damaged or lacks the checksum,
 * `read` is called a second time.
 */
export async function download<T>(
  url: string | URL,
  read: Read<T>,
  options?: DownloadOptions,
): Promise<T> {
  atMost(3, "download", arguments);
  checkOptions("download", options, DOWNLOAD_OPTIONS);
  if (typeof read !== "function") expected("download", "read", "a function", read);
  return obtain("download", url, (response) => read(response), options ?? {});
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
  read: (response: Response, own: Lead) => Promise<T>,
  options: DownloadOptions,
  lead?: Lead,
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

  const tellLead = (kept?: Listing): void => {
    if (!lead || !shelf) return;
    if (kept) lead.used[shelf.href] = kept.hashes.join();
    if (lead.used[shelf.href] !== lead.known?.[shelf.href]) lead.known = undefined;
  };

  let response: Response | undefined;
  let lack = "";
  if (shelf && copy && (!sha256 || !copy.sha256 || sha256 === copy.sha256)) {
    const mayStandIn = !lead || lead.known?.[shelf.href] === copy.hashes.join();
    if (!sha256 && lead?.isCurrent !== false)
      response = await (mayStandIn
        ? ask(PATIENCE_WITH_COPY_MS).catch(() => undefined)
        : ask(PATIENCE_MS));
    if (response ? copy.version && copy.version === versionOf(response) : mayStandIn) {
      const own: Lead = { isCurrent: !!response, known: copy.companions, used: {} };
      if (lead && !response) lead.isCurrent = false;
      void response?.body?.cancel();
      response = undefined;
      try {
        const pieces = shelf.pieces(copy);
        const next = async (): Promise<Uint8Array | undefined> => (await pieces.next()).value;
        const file = { name, next, total: copy.size, mismatch: new OtherVersion() };
        const checks = { onProgress, signal, sha256: copy.sha256 ? undefined : sha256 };
        const result = await pour(file, (body) => read(body, own), checks);
        const companions = { ...own.known, ...own.used };
        await shelf.amend({ ...copy, sha256: copy.sha256 ?? sha256, companions });
        tellLead(copy);
        return result;
      } catch (error) {
        if (error instanceof DamagedCopy) await shelf.clear();
        else if (error instanceof OtherVersion) lack = error.message;
        else throw error;
      }
    }
  }
  // The lead then starts again from the server.
  if (shelf && lead?.isCurrent === false)
    throw new OtherVersion(` (the cache has it, but not the ${name} that goes with it)`);

  response ??= await ask(PATIENCE_MS).catch((error: unknown) => {
    if (error instanceof SituError) error.message += lack;
    throw error;
  });
  const reader = await ByteReader.open(response, signal);
  const own: Lead = { isCurrent: true, used: {} };
  const writer = shelf?.writer({ version: versionOf(response), sha256, companions: own.used });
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
    const result = await pour(file, (body) => read(body, own), { onProgress, signal, sha256 });
    isGood = true;
    return result;
  } finally {
    reader.close();
    await writer?.end(isGood).then(tellLead, () => {});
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
  /** What to throw if it has another checksum, in place of an error for the user. */
  mismatch?: Error;
}

/** Passes a file to `read`, and checks all of it, however much `read` takes. */
async function pour<T>(
  { name, next, total, writer, mismatch }: Flow,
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
      throw (
        mismatch ??
        new SituError(
          "Format",
          `${name} is damaged or is another file, since it has another SHA-256; check the address`,
        )
      );
    return result;
  } catch (error) {
    dispose(result);
    throw failure ? failure[0] : error;
  } finally {
    dispose(digest);
  }
}
