// Downloads the model's files from the Hugging Face Hub, and keeps them in the browser's cache.

import { dispose, type SituError } from "situ";
import { isDeviceLost, messageOf } from "../dom.ts";

const MODEL = "sentence-transformers/all-MiniLM-L6-v2";
const CACHE = "situ-playground-models-1";
/** A file with changed bytes may still parse, and would then give wrong answers. */
const SHA256 = {
  "model.safetensors": "53aa51172d142c89d9012cce15ae4d6cc0ca6895895114379cacb4fab128d9db",
  "tokenizer.json": "be50c3628f2bf5bb5e3a7f17b1f74611b2561a3a27eeab05e5aa30f411572037",
};

type File = keyof typeof SHA256;
type Read<T> = (response: Response) => Promise<T>;

/** `?hub=URL` in the page's address names a mirror. */
export const hub = new URLSearchParams(location.search).get("hub") || "https://huggingface.co";

const urlOf = (file: string) => `${hub.replace(/\/+$/, "")}/${MODEL}/resolve/main/${file}`;

/** There is no cache outside a secure context, and a private window may refuse one. */
async function openCache(): Promise<Cache | undefined> {
  return globalThis.caches?.open(CACHE).catch(() => undefined);
}

export async function isCached(file: string): Promise<boolean> {
  return (await (await openCache())?.match(urlOf(file))) !== undefined;
}

export async function clearCache(): Promise<void> {
  await caches.delete(CACHE);
}

/** Outside a secure context there is no hash to be had. */
async function isIntact(file: File, bytes: ArrayBuffer): Promise<boolean> {
  if (!crypto.subtle) return true;
  const hash = new Uint8Array(await crypto.subtle.digest("SHA-256", bytes));
  return Array.from(hash, (byte) => byte.toString(16).padStart(2, "0")).join("") === SHA256[file];
}

/** Reads the file as it arrives, and then checks it. Gives what was read, and the bytes. */
async function readChecked<T>(
  file: File,
  response: Response,
  read: Read<T>,
): Promise<[T, ArrayBuffer]> {
  const copy = response.clone();
  const value = await read(response).catch((error) => {
    copy.body?.cancel().catch(() => {});
    throw error;
  });
  const bytes = await copy.arrayBuffer();
  if (await isIntact(file, bytes)) return [value, bytes];
  dispose(value);
  throw new Error("it is damaged or is another file, since its checksum is not the model’s");
}

/** Gives `file` to `read`. A damaged file is never cached, and one in the cache is replaced. */
export async function load<T>(file: File, read: Read<T>): Promise<T> {
  const url = urlOf(file);
  const cache = await openCache();
  const cached = await cache?.match(url);
  if (cached) {
    try {
      return (await readChecked(file, cached, read))[0];
    } catch (error) {
      // These are no fault of the file, so another download would not help.
      if (isDeviceLost(error) || (error as SituError).kind === "OutOfMemory") throw error;
      await cache?.delete(url);
    }
  }

  const fail = (why: string) =>
    new Error(`Cannot load ${file} from ${hub}: ${why}. Search again to retry.`);
  // The HTTP cache would hold a second copy, and could serve a broken one again.
  const response = await fetch(url, { cache: "no-store" }).catch(() => {
    throw fail("no answer came; check your connection");
  });
  if (!response.ok) throw fail(`the server answered ${response.status}`);
  const [value, bytes] = await readChecked(file, response, read).catch((error) => {
    throw isDeviceLost(error) ? error : fail(messageOf(error));
  });
  // With no room on the disk, it is only downloaded again next time.
  await cache?.put(url, new Response(bytes)).catch(() => {});
  return value;
}
