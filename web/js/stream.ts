// Exact runs of bytes from a download, with errors that name it.

import { describe } from "./checks.js";
import { SituError } from "./error.js";

/** A file: its address, a response or a stream that brings it, or its bytes. Node takes `file:` URLs. */
export type FileSource =
  | string
  | URL
  | Response
  | Blob
  | ReadableStream<Uint8Array>
  | ArrayBuffer
  | Uint8Array;

interface NodeFiles {
  open(url: URL): Promise<{ createReadStream(): BodyInit }>;
}

const EMPTY = new Uint8Array();

/** Node cannot fetch a file. It is asked for its module in a way that bundlers leave alone. */
const nodeFiles = (): NodeFiles | undefined =>
  (
    globalThis as { process?: { getBuiltinModule?(name: string): NodeFiles } }
  ).process?.getBuiltinModule?.("node:fs/promises");

/** What `work` gives, or else the signal's reason as soon as it is aborted. */
export function unlessAborted<T>(work: T | Promise<T>, signal?: AbortSignal | null): Promise<T> {
  return new Promise((resolve, reject) => {
    const abort = (): void => reject(signal?.reason);
    if (signal?.aborted) abort();
    signal?.addEventListener("abort", abort);
    Promise.resolve(work)
      .then(resolve, reject)
      .finally(() => signal?.removeEventListener("abort", abort));
  });
}

/** The response for `source`, if it is a success. `what` names the file until it has an address. */
export async function respond(
  source: FileSource | Promise<FileSource>,
  what: string,
  init?: RequestInit,
): Promise<Response> {
  const files = nodeFiles();
  let advice = files
    ? "check the connection and the address; give a local file as a file: URL, with no `fetch`"
    : "check the connection, the address, and that CORS and the page's `connect-src` allow it";
  let response: Response;
  try {
    const given = await unlessAborted(source, init?.signal);
    if (typeof given === "string" || given instanceof URL) {
      what = withoutQuery(String(given));
      const isLocal = what.startsWith("file:");
      if (isLocal) advice = files ? "check the path" : "serve it over HTTP";
      response =
        isLocal && files
          ? new Response((await files.open(new URL(given))).createReadStream())
          : await fetch(given, init);
    } else if (Object(given) !== given || Array.isArray(given) || given.constructor === Object) {
      advice = "give a URL, a response, a blob, a stream or bytes";
      throw new TypeError(`the source is ${describe(given)}`);
    } else {
      response = given instanceof Response ? given : new Response(given as BodyInit);
    }
  } catch (cause) {
    init?.signal?.throwIfAborted();
    throw new SituError("Io", `cannot fetch ${what}: ${reason(cause)}; ${advice}`, { cause });
  }
  if (!response.ok) {
    void response.body?.cancel().catch(() => {});
    const status = `${response.status} ${response.statusText}`.trim();
    throw new SituError(
      "Io",
      `cannot fetch ${withoutQuery(response.url) || what}: the server answered ${status}; check the address`,
    );
  }
  return response;
}

/** A query may hold a signature, which does not belong in a message. */
export function withoutQuery(url: string): string {
  return url.split("?")[0].slice(0, 200);
}

export function reason(cause: unknown): string {
  return cause instanceof Error ? cause.message : String(cause);
}

/** What a file that starts with these bytes is likely to be. */
export function diagnose(first: Uint8Array): string | undefined {
  const start = new TextDecoder().decode(first.subarray(0, 64)).trimStart();
  if (start.startsWith("<"))
    return "it is a web page, as servers send for a wrong address or a login; check the URL";
  if (start.startsWith("version"))
    return "it is a Git LFS pointer; fetch the file that it points to";
  if (start.startsWith("PK"))
    return "it is a zip archive, as .npz and PyTorch files are; convert it";
  if (first[0] === 0x1f && first[1] === 0x8b)
    return "it is gzipped; unpack it, or serve it with Content-Encoding";
}

export class ByteReader {
  /** What errors call the file. */
  readonly name: string;
  /** The bytes taken so far. */
  position = 0;
  /** The bytes that the file should have, once that is known. */
  total?: number;
  onProgress: (received: number) => void = () => {};
  readonly #chunks?: ReadableStreamDefaultReader<Uint8Array>;
  readonly #signal?: AbortSignal;
  #chunk: Uint8Array = EMPTY;

  static async open(
    source: FileSource | Promise<FileSource>,
    signal?: AbortSignal,
  ): Promise<ByteReader> {
    return new ByteReader(await respond(source, "the file", { signal }), signal);
  }

  private constructor(response: Response, signal?: AbortSignal) {
    this.name = withoutQuery(response.url) || "the file";
    if (response.bodyUsed || response.body?.locked) {
      throw new SituError(
        "Argument",
        `${this.name} has been read already; pass a \`clone()\` of the response`,
      );
    }
    this.#chunks = response.body?.getReader();
    this.#signal = signal;
    signal?.addEventListener("abort", this.close);
  }

  /** Some of the next bytes, which stay to be taken. */
  async peek(): Promise<Uint8Array> {
    await this.isAtEnd();
    return this.#chunk;
  }

  /** The next `count` bytes. If the file `mayEnd` before them, those that it has. */
  async take(count: number, mayEnd = false): Promise<Uint8Array> {
    if (count <= this.#chunk.length) return this.#cut(count);
    // Pieces are gathered first, so that a damaged header cannot ask for memory that no data fills.
    const pieces: Uint8Array[] = [];
    const start = this.position;
    await this.#read(count, (piece) => pieces.push(piece), mayEnd);
    const bytes = new Uint8Array(this.position - start);
    pieces.reduce((at, piece) => (bytes.set(piece, at), at + piece.length), 0);
    return bytes;
  }

  skip(count: number): Promise<void> {
    return this.#read(count, () => {});
  }

  async isAtEnd(): Promise<boolean> {
    while (this.#chunk.length === 0) {
      this.#signal?.throwIfAborted();
      const next = await this.#chunks?.read().catch((cause: unknown) => {
        this.#signal?.throwIfAborted();
        if (cause instanceof SituError) throw cause;
        throw new SituError(
          "Io",
          `the download of ${this.name} broke off ${this.#extent()} (${reason(cause)}); try again`,
          { cause },
        );
      });
      this.#signal?.throwIfAborted();
      if (!next || next.done) return true;
      this.#chunk = next.value;
      this.onProgress(this.position + this.#chunk.length);
    }
    return false;
  }

  damaged(how: string): SituError {
    return new SituError("Format", `${this.name} is damaged: ${how}; write or download it again`);
  }

  /** Ends the download, if it has not ended. */
  readonly close = (): void => {
    this.#signal?.removeEventListener("abort", this.close);
    this.#chunks?.cancel().catch(() => {});
  };

  async #read(count: number, sink: (piece: Uint8Array) => void, mayEnd = false): Promise<void> {
    for (const end = this.position + count; this.position < end;) {
      if (await this.isAtEnd()) {
        if (mayEnd) return;
        throw new SituError(
          "Format",
          `${this.name} is truncated: it ends ${this.#extent()}; download it again`,
        );
      }
      sink(this.#cut(end - this.position));
    }
  }

  #cut(most: number): Uint8Array {
    const piece = this.#chunk.subarray(0, most);
    this.#chunk = this.#chunk.subarray(piece.length);
    this.position += piece.length;
    return piece;
  }

  #extent(): string {
    return `after ${this.position}${this.total === undefined ? "" : ` of ${this.total}`} bytes`;
  }
}
