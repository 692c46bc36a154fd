import type { DownloadOptions } from "situ/full";
import { type HubFile, load } from "./files.ts";

/** The model was trained on texts of at most this many tokens. */
export const MAX_TOKENS = 256;

export type Tokenize = (text: string) => { ids: number[]; cut: boolean };

export async function loadTokenizer(file: HubFile, options: DownloadOptions): Promise<Tokenize> {
  const { Tokenizer } = await import("@huggingface/tokenizers");
  async function read(response: Response) {
    const text = await response.text();
    try {
      return new Tokenizer(JSON.parse(text), {});
    } catch {
      throw new Error(`${file.url} is cut short, or is not a tokenizer`);
    }
  }
  const tokenizer = await load(file, read, options);
  return (text) => {
    const { ids } = tokenizer.encode(text);
    // The last token marks the end, so it stays.
    const dropped = ids.splice(MAX_TOKENS - 1, Math.max(0, ids.length - MAX_TOKENS));
    return { ids, cut: dropped.length > 0 };
  };
}
