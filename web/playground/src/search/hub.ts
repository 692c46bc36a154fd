// Downloads the model's files from the Hugging Face Hub, and keeps them in the browser's cache.

import type { SituError } from "situ";
import { isDeviceLost, messageOf } from "../dom.ts";

const MODEL = "sentence-transformers/all-MiniLM-L6-v2";
const CACHE = "situ-playground-models-1";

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

/** Gives `file` to `read`, and keeps it only if that succeeds, so a broken file never stays. */
export async function load<T>(file: string, read: (response: Response) => Promise<T>): Promise<T> {
  const url = urlOf(file);
  const cache = await openCache();
  const cached = await cache?.match(url);
  if (cached) {
    try {
      return await read(cached);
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
  const copy = response.clone();
  const value = await read(response).catch((error) => {
    copy.body?.cancel().catch(() => {});
    throw isDeviceLost(error) ? error : fail(messageOf(error));
  });
  // With no room on the disk, it is only downloaded again next time.
  await cache?.put(url, copy).catch(() => {});
  return value;
}
