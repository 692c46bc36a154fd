// Downloaded files in the browser's Cache Storage.
//
// A file is kept in pieces, so that it is never whole in memory, and a list of their hashes is written
// last. So a file that was cut short has no list, and a piece that has rotted is found before its use.
// A download holds a lock by its id, which the browser lets go of if the page is closed.

import { atMost } from "../checks.js";

const BUCKET = "situ-files-1";
const PIECE_BYTES = 4 << 20;

/** What is known of a file that is cached whole. */
export interface Listing {
  /** Sets its pieces apart from those of another download of the address. */
  id: string;
  hashes: string[];
  size: number;
  /** What the server said of the file's version, if anything. */
  version?: string;
  /** The checksum that it was seen to have. */
  sha256?: string;
  /** The files that it was read with, by address: the `hashes` of each, joined. */
  companions: Record<string, string>;
}

export class DamagedCopy extends Error {}

async function hash(bytes: BufferSource): Promise<string> {
  return btoa(String.fromCharCode(...new Uint8Array(await crypto.subtle.digest("SHA-256", bytes))));
}

/** The cache's entries for one address. */
export class Shelf {
  readonly href: string;
  readonly #cache: Cache;
  /** Keys must be URLs. No request is ever made for these. */
  readonly #key: string;

  /** There is none in Node or on an insecure page, and a private window may refuse one. */
  static async of(url: string | URL): Promise<Shelf | undefined> {
    try {
      const { href, protocol } = new URL(url, location.href);
      return protocol.startsWith("http") ? new Shelf(await caches.open(BUCKET), href) : undefined;
    } catch {
      return undefined;
    }
  }

  private constructor(cache: Cache, href: string) {
    [this.href, this.#cache] = [href, cache];
    this.#key = `https://situ.invalid/${encodeURIComponent(href)}/`;
  }

  async listing(key = this.#key): Promise<Listing | undefined> {
    const listing = await this.#cache
      .match(key)
      .then((entry) => entry?.json())
      .catch(() => {});
    return Array.isArray(listing?.hashes) ? listing : undefined;
  }

  /** Keeps what has been learnt of a copy, unless another has taken its place. */
  async amend(listing: Listing): Promise<void> {
    const kept = await this.listing();
    if (kept?.id === listing.id && JSON.stringify(kept) !== JSON.stringify(listing))
      await this.#cache.put(this.#key, Response.json(listing)).catch(() => {});
  }

  async *pieces({ id, hashes }: Listing): AsyncGenerator<Uint8Array<ArrayBuffer>> {
    for (const [index, wanted] of hashes.entries()) {
      const entry = this.#cache.match(`${this.#key}${id}/${index}`);
      const bytes = await entry.then((found) => found?.arrayBuffer()).catch(() => {});
      if (!bytes || (await hash(bytes)) !== wanted) throw new DamagedCopy();
      yield new Uint8Array(bytes);
    }
  }

  /** Starts a new copy. With no room on the disk it does nothing, and the file is downloaded again. */
  writer(facts: Pick<Listing, "version" | "sha256" | "companions">): Writer {
    const listing: Listing = { id: crypto.randomUUID(), hashes: [], size: 0, ...facts };
    const [folder, piece] = [`${this.#key}${listing.id}/`, new Uint8Array(PIECE_BYTES)];
    let unlocked: Promise<void>;
    let [filled, unlock] = [0, (): void => {}];
    const locked = new Promise<boolean>((granted) => {
      const hold = (): Promise<void> => new Promise((end) => ((unlock = end), granted(true)));
      unlocked = navigator.locks.request(folder, hold).catch(() => granted(false));
    });
    let stored = this.#sweep().then(
      () => locked,
      () => false,
    );
    // One piece is stored while the next arrives.
    const store = async (): Promise<void> => {
      const bytes = piece.slice(0, filled);
      filled = 0;
      if (!(await stored)) return;
      const put = this.#cache.put(folder + listing.hashes.length, new Response(bytes));
      stored = Promise.all([hash(bytes), put]).then(
        ([own]) => listing.hashes.push(own) > 0,
        () => false,
      );
    };
    const isOwn = (key: string): boolean => key.startsWith(folder);
    return {
      add: async (chunk) => {
        listing.size += chunk.length;
        for (let rest = chunk; rest.length > 0;) {
          const part = rest.subarray(0, PIECE_BYTES - filled);
          piece.set(part, filled);
          [filled, rest] = [filled + part.length, rest.subarray(part.length)];
          if (filled === PIECE_BYTES) await store();
        }
      },
      end: async (isGood) => {
        try {
          if (isGood) await store();
          // `clearCache` may have taken pieces away.
          const isWhole =
            (await stored) && (await this.#keys()).filter(isOwn).length === listing.hashes.length;
          if (!isGood || !isWhole) return undefined;
          await this.#cache.put(this.#key, Response.json(listing));
          return listing;
        } finally {
          await locked;
          unlock();
          await unlocked;
          await this.#sweep();
        }
      },
    };
  }

  async clear(): Promise<void> {
    await Promise.all((await this.#keys()).map((key) => this.#cache.delete(key)));
  }

  /** Removes the pieces, of any file, that are neither listed nor being written. */
  async #sweep(): Promise<void> {
    // In this order, since a download writes its list before it lets go of its lock.
    const keys = (await this.#cache.keys()).map(({ url }) => url);
    const live = new Set((await navigator.locks.query()).held?.map(({ name }) => name));
    const folders = keys.map((key) => key.replace(/\d+$/, ""));
    const lists = new Set(folders.map((folder) => folder.replace(/(?<=\.invalid\/[^/]*\/).*/, "")));
    for (const list of lists) live.add(list).add(`${list}${(await this.listing(list))?.id}/`);
    await Promise.all(keys.map((key, at) => live.has(folders[at]) || this.#cache.delete(key)));
  }

  async #keys(): Promise<string[]> {
    return (await this.#cache.keys())
      .map(({ url }) => url)
      .filter((url) => url.startsWith(this.#key));
  }
}

export interface Writer {
  add(chunk: Uint8Array): Promise<void>;
  /** Makes it the cached copy and gives its listing, or else removes it. */
  end(isGood: boolean): Promise<Listing | undefined>;
}

/** Whether `download` has a copy of this file. */
export async function isCached(url: string | URL): Promise<boolean> {
  atMost(1, "isCached", arguments);
  return (await (await Shelf.of(url))?.listing()) !== undefined;
}

/** Removes the copy of one file, or of all. */
export async function clearCache(url?: string | URL): Promise<void> {
  atMost(1, "clearCache", arguments);
  await (url === undefined ? globalThis.caches?.delete(BUCKET) : (await Shelf.of(url))?.clear());
}
