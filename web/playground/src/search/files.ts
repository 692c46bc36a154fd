// Brings MiniLM's files from the browser's cache, or else from the Hub.

import { clearCache, download, type DownloadOptions, isCached } from "situ/full";
import { isDeviceLost } from "../dom.ts";

/** Storage format 1 kept each file whole, under its address. */
const FORMAT_1 = "situ-playground-models-1";

export interface HubFile {
  url: string;
  /** A file with changed bytes may still parse, and would then give wrong answers. */
  sha256: string;
}

async function wholeCopy({ url }: HubFile): Promise<Response | undefined> {
  return globalThis.caches?.match(url, { cacheName: FORMAT_1 }).catch(() => undefined);
}

export async function isKept(file: HubFile): Promise<boolean> {
  return (await isCached(file.url)) || (await wholeCopy(file)) !== undefined;
}

export async function forget(file: HubFile): Promise<void> {
  await clearCache(file.url);
  if (await wholeCopy(file)) await (await caches.open(FORMAT_1)).delete(file.url);
}

export async function load<T>(
  file: HubFile,
  read: (response: Response) => Promise<T>,
  options: DownloadOptions,
): Promise<T> {
  const from = (url: string) => download(url, read, { sha256: file.sha256, ...options });
  const copy = await wholeCopy(file);
  if (!copy) return from(file.url);
  let url = "";
  try {
    url = URL.createObjectURL(await copy.blob());
    return await from(url);
  } catch (error) {
    // These are no fault of the copy.
    const isFull = Object(error).kind === "OutOfMemory";
    if (options.signal?.aborted || isDeviceLost(error) || isFull) throw error;
    await forget(file);
    return from(file.url);
  } finally {
    URL.revokeObjectURL(url);
  }
}
