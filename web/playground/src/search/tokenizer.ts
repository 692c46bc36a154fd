import { load } from "./hub.ts";

/** The model was trained on texts of at most this many tokens. */
export const MAX_TOKENS = 256;

export type Tokenize = (text: string) => { ids: number[]; cut: boolean };

export async function loadTokenizer(): Promise<Tokenize> {
  const { Tokenizer } = await import("@huggingface/tokenizers");
  const tokenizer = await load("tokenizer.json", async (response) => {
    const description = await response.json().catch(() => {
      throw new Error("it is cut short, or is not JSON");
    });
    return new Tokenizer(description, {});
  });
  return (text) => {
    const { ids } = tokenizer.encode(text);
    // The last token marks the end, so it stays.
    const dropped = ids.splice(MAX_TOKENS - 1, Math.max(0, ids.length - MAX_TOKENS));
    return { ids, cut: dropped.length > 0 };
  };
}
