// Turns texts into vectors: loads the model when it is first needed, and remembers its answers.

import { defaultDevice, dispose, loadSafetensors, moveTo, tidy } from "situ";
import { breathe } from "../dom.ts";
import { embed, type Weights, WIDTH } from "./bert.ts";
import { load } from "./hub.ts";
import { loadTokenizer, type Tokenize } from "./tokenizer.ts";

export const WEIGHTS_FILE = "model.safetensors";
/** Tokens in a batch, padding included. More would keep a page on the CPU from answering. */
const BATCH_TOKENS = 256;

export interface Embedding {
  vector: Float32Array;
  /** Whether the text was longer than the model reads. */
  cut: boolean;
}

export type Report = (text: string, share?: number) => void;

export class Embedder {
  #tokenize?: Tokenize;
  #weights?: Weights;
  #known = new Map<string, Embedding>();

  get isLoaded(): boolean {
    return this.#weights !== undefined;
  }

  unload(): void {
    dispose(this.#weights);
    this.#weights = undefined;
  }

  async embed(texts: string[], report: Report): Promise<Embedding[]> {
    const tokenize = (this.#tokenize ??= await loadTokenizer());
    const fresh = [...new Set(texts)].filter((text) => !this.#known.has(text));
    // Texts of like length share a batch, so that little of it is padding.
    const waiting = fresh.map((text) => ({ text, ...tokenize(text) }));
    waiting.sort((a, b) => b.ids.length - a.ids.length);
    while (waiting.length > 0) {
      const weights = (this.#weights ??= await loadWeights(report));
      const done = fresh.length - waiting.length;
      if (fresh.length > 1) report(`Reading ${done + 1} of ${fresh.length}…`, done / fresh.length);
      await breathe();

      const longest = waiting[0].ids.length;
      const alike = waiting.filter(({ ids }) => ids.length >= 0.7 * longest).length;
      const batch = waiting.splice(0, Math.min(alike, Math.floor(BATCH_TOKENS / longest)));
      const tokens = batch.map(({ ids }) => ids);
      moveTo(weights, defaultDevice());
      const vectors = await tidy(() => embed(weights, tokens).data<Float32Array>());
      for (const [row, { text, cut }] of batch.entries()) {
        this.#known.set(text, { vector: vectors.slice(row * WIDTH, (row + 1) * WIDTH), cut });
      }
    }
    return texts.map((text) => this.#known.get(text) as Embedding);
  }
}

function loadWeights(report: Report): Promise<Weights> {
  const megabytes = (bytes: number) => Math.round(bytes / 1e6);
  return load(WEIGHTS_FILE, (response) =>
    loadSafetensors(response, {
      to: defaultDevice(),
      onProgress: ({ loaded, total }) =>
        report(`Loading the model: ${megabytes(loaded)} of ${megabytes(total)} MB`, loaded / total),
    }),
  );
}
