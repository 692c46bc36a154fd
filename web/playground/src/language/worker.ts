// Runs a language model from a GGUF file.

import * as situ from "situ/full";
import { type Context, serve, watched } from "../background/serve.ts";

/** Each kernel is timed over this many tokens. */
const PROFILED_TOKENS = 8;

export type Source = string | File;

export interface Message {
  role: "user" | "assistant";
  content: string;
}

export interface Written {
  text: string;
  tokens: number;
  /** From the first piece on, so that reading the prompt does not count. */
  tokensPerSecond?: number;
  ending?: situ.Reply["ending"];
  /** The oldest messages, for which the model had no room. */
  forgotten: number;
  device: string;
}

let loaded: situ.LanguageModel | undefined;

/** The page gives one worker only one source. */
async function load(source: Source, context: Context): Promise<situ.LanguageModel> {
  return (loaded ??= await situ.loadLanguageModel(source, watched(context)));
}

async function follow(begin: () => situ.Reply, context: Context<Written>): Promise<Written> {
  context.report("Reading…");
  const reply = begin();
  let text = "";
  let first: { time: number; tokens: number } | undefined;
  function soFar(): Written {
    const [time, tokens] = [performance.now(), reply.tokens.length];
    first ??= { time, tokens };
    const rate = (1000 * (tokens - first.tokens)) / (time - first.time);
    const tokensPerSecond = rate > 0 && Number.isFinite(rate) ? rate : undefined;
    const { ending, forgotten } = reply;
    return { text, tokens, tokensPerSecond, ending, forgotten, device: situ.defaultDevice().name };
  }
  for await (const piece of reply) {
    text += piece;
    context.show(soFar());
    await context.pause();
  }
  context.signal.throwIfAborted();
  return soFar();
}

export const jobs = {
  async describe(source: Source, context: Context) {
    const { architecture, context: length, canChat } = await load(source, context);
    return { architecture, length, canChat };
  },

  async chat(
    input: { source: Source; messages: Message[]; options: situ.GenerateOptions },
    context: Context<Written>,
  ) {
    const model = await load(input.source, context);
    if (!model.canChat) {
      throw new Error("This file has no chat template. “Your model” can continue a text with it.");
    }
    const options = { ...input.options, signal: context.signal };
    return follow(() => model.chat(input.messages, options), context);
  },

  async generate(
    { source, prompt, maxTokens }: { source: Source; prompt: string; maxTokens: number },
    context: Context<Written>,
  ) {
    const model = await load(source, context);
    const options = { maxTokens, temperature: 0, signal: context.signal };
    return follow(() => model.generate(prompt, options), context);
  },

  async profile({ source, prompt }: { source: Source; prompt: string }, context: Context) {
    const model = await load(source, context);
    context.report("Timing each kernel…");
    const options = { maxTokens: PROFILED_TOKENS, temperature: 0, signal: context.signal };
    const reply = model.generate(prompt, options);
    const profile = await situ.profile(model.device, () => reply.text());
    context.signal.throwIfAborted();
    return { ...profile, tokens: reply.tokens.length };
  },
};
serve(jobs);
