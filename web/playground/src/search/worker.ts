// Turns texts into vectors: loads the model when it is first needed, and remembers its answers.

import { defaultDevice, loadSafetensors, tidy } from "situ/full";
import { type Context, serve, watched } from "../background/serve.ts";
import { embed, type Weights, WIDTH } from "./bert.ts";
import { type HubFile, load } from "./files.ts";
import { loadTokenizer, type Tokenize } from "./tokenizer.ts";

/** Tokens in a batch, padding included. With more, progress and Stop would be slow on the CPU. */
const BATCH_TOKENS = 256;

export interface Embedding {
  vector: Float32Array;
  /** Whether the text was longer than the model reads. */
  cut: boolean;
}

const known = new Map<string, Embedding>();
let tokenize: Tokenize | undefined;
let weights: Weights | undefined;

function loadWeights(file: HubFile, context: Context): Promise<Weights> {
  const read = (response: Response) => loadSafetensors(response, { to: defaultDevice() });
  return load(file, read, watched(context));
}

async function embedAll(
  { texts, files }: { texts: string[]; files: { tokenizer: HubFile; weights: HubFile } },
  context: Context,
): Promise<{ found: Embedding[]; ms: number; device: string }> {
  const split = (tokenize ??= await loadTokenizer(files.tokenizer, watched(context)));
  const model = (weights ??= await loadWeights(files.weights, context));
  const start = performance.now();
  const fresh = [...new Set(texts)].filter((text) => !known.has(text));
  // Texts of like length share a batch, so that little of it is padding.
  const waiting = fresh.map((text) => ({ text, ...split(text) }));
  waiting.sort((a, b) => b.ids.length - a.ids.length);
  while (waiting.length > 0) {
    const done = fresh.length - waiting.length;
    if (fresh.length > 1) {
      context.report(`Reading ${done + 1} of ${fresh.length}…`, done / fresh.length);
    }
    await context.pause();

    const longest = waiting[0].ids.length;
    const alike = waiting.filter(({ ids }) => ids.length >= 0.7 * longest).length;
    const batch = waiting.splice(0, Math.min(alike, Math.floor(BATCH_TOKENS / longest)));
    const tokens = batch.map(({ ids }) => ids);
    const vectors = await tidy(() => embed(model, tokens).data<Float32Array>());
    for (const [row, { text, cut }] of batch.entries()) {
      known.set(text, { vector: vectors.slice(row * WIDTH, (row + 1) * WIDTH), cut });
    }
  }
  const found = texts.map((text) => known.get(text) as Embedding);
  return { found, ms: performance.now() - start, device: defaultDevice().name };
}

export const jobs = { embed: embedAll };
serve(jobs);
