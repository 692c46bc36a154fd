// Language models from GGUF files.

import { atMost, expected, isPlainObject } from "../checks.js";
import type { Device } from "../device.js";
import { call, callAs } from "../engine.js";
import { SituError } from "../error.js";
import { host } from "../host.js";
import { Hold, Resource } from "../memory.js";
import { type FileSource, unlessAborted } from "../stream.js";
import { deviceFor, type ModelOptions, notA, pacer, readFile } from "./model-file.js";
import { type Ending, Reply } from "./reply.js";
import { render } from "./template.js";

const LOAD = "loadLanguageModel";

export interface LanguageModelOptions<S extends string = string> extends ModelOptions<S> {
  /** The tokens that it has room for, in a prompt and its reply. The default is 2,048. */
  context?: number;
}

/** What is left out is as the model's file says, or else as in llama.cpp. */
export interface GenerateOptions {
  maxTokens?: number;
  /** With 0 it takes the likeliest token each time. */
  temperature?: number;
  topK?: number;
  topP?: number;
  minP?: number;
  repetitionPenalty?: number;
  /** Ends the reply, with no error. */
  signal?: AbortSignal;
}

export interface Message {
  role: "system" | "user" | "assistant";
  content: string;
}

/** The end of each model's last reply. */
const turns = new WeakMap<Hold, Promise<unknown>>();

/** Lets the page paint and handle input. Unlike a timer, it is not slowed in a hidden tab. */
function breathe(): Promise<void> {
  const { port1, port2 } = new MessageChannel();
  return new Promise((resolve) => {
    port1.onmessage = () => resolve(port1.close());
    port2.postMessage(null);
  });
}

/** A model from {@link loadLanguageModel}. Its replies take turns. `tidy` leaves it alone. */
export class LanguageModel extends Resource {
  readonly device: Device;
  /** Its family, as its file names it. */
  readonly architecture: string;
  /** The tokens that it has room for. */
  readonly context: number;
  /** Whether it has a chat template. */
  readonly canChat: boolean;

  /** @internal */
  constructor(hold: Hold, device: Device, context: number) {
    super(hold);
    const facts = call<LanguageModel>("languageFacts", this);
    [this.device, this.context] = [device, Math.min(context, facts.context)];
    [this.architecture, this.canChat] = [facts.architecture, facts.canChat];
  }

  /** The tokens of `text`, after the model's start token if it takes one. Text that spells a control token stays text. */
  encode(text: string): number[] {
    atMost(1, "encode", arguments);
    return call("encode", this, text);
  }

  /** The text of `tokens`. Control tokens, and numbers that are no token, give none. */
  decode(tokens: readonly number[]): string {
    atMost(1, "decode", arguments);
    return call("decode", this, tokens);
  }

  /** Continues a text, or its tokens. */
  generate(prompt: string | readonly number[], options?: GenerateOptions): Reply {
    atMost(2, "generate", arguments);
    if (typeof prompt !== "string" && !(Array.isArray(prompt) && prompt.every(Number.isInteger)))
      expected("generate", "prompt", "a string or an array of tokens", prompt);
    return speak(
      "generate",
      this,
      typeof prompt === "string" ? this.encode(prompt) : [...prompt],
      options,
    );
  }

  /**
   * Answers the last of `messages`, which is the user's. It reads only what differs from the last call,
   * and leaves the oldest turns out if the context is nearly full.
   */
  chat(messages: readonly Message[], options?: GenerateOptions): Reply {
    atMost(2, "chat", arguments);
    const isMessage = (it: Message): boolean =>
      typeof it?.role === "string" && typeof it.content === "string";
    if (!Array.isArray(messages) || messages.length === 0 || !messages.every(isMessage))
      expected("chat", "messages", "an array of some `{ role, content }`", messages);
    return speak(
      "chat",
      this,
      messages.map(({ role, content }) => [role, content]),
      options,
    );
  }
}

function speak(
  caller: string,
  model: LanguageModel,
  prompt: unknown,
  options?: GenerateOptions,
): Reply {
  // This refuses a model that is disposed of already. One that goes later only ends the reply.
  callAs(caller, "languageFacts", model);
  const signal = options?.signal;
  if (signal && !signal.throwIfAborted) expected(caller, "signal", "an AbortSignal", signal);
  // The reply may have to wait, and the caller may change its options meanwhile.
  const settings = isPlainObject(options) ? { ...options } : options;
  return new Reply((hear, isLeft) => {
    const isWanted = (): boolean => !isLeft() && !signal?.aborted && !model.disposed;
    const goesOn = async (): Promise<boolean> => {
      // The CPU works at the call, so nothing else would let the page in.
      if (model.device.kind === "cpu") await breathe();
      return isWanted();
    };
    const start = (): Promise<Ending | undefined> | undefined =>
      isWanted() ? callAs(caller, "speak", model, prompt, settings, hear, goesOn) : undefined;
    const earlier = Promise.resolve(turns.get(model.hold()));
    const ended = earlier.then(start).then((ending) => ending ?? "cancelled");
    turns.set(
      model.hold(),
      ended.catch(() => {}),
    );
    return unlessAborted(earlier, signal).then(
      () => ended,
      () => "cancelled",
    );
  });
}

/**
 * Loads a GGUF file of Llama, Mistral, SmolLM, Qwen or Gemma. Its weights stay quantised, and each
 * goes to the device as its bytes arrive. A URL goes through `download`'s cache.
 */
export async function loadLanguageModel<S extends string>(
  source: FileSource | Promise<FileSource>,
  options?: LanguageModelOptions<S>,
): Promise<LanguageModel> {
  atMost(2, LOAD, arguments);
  options ??= {};
  const [device, { context = 2048 }] = [deviceFor(LOAD, options, ["context"]), options];
  if (!Number.isInteger(context) || context < 2)
    expected(LOAD, "context", "a count of tokens", context);
  Object.assign(host, { render });
  return readFile(LOAD, source, options, async (reader) => {
    const pace = pacer(device);
    const take = async (count: number): Promise<Uint8Array> => {
      const isFirst = reader.position === 0;
      const bytes = await reader.take(count, true);
      if (isFirst && new TextDecoder().decode(bytes.subarray(0, 4)) !== "GGUF")
        throw notA("a GGUF", reader, bytes);
      await pace(bytes.length);
      return bytes;
    };
    const handle = await call<Promise<number>>(LOAD, take, device, context).catch(
      (error: unknown) => {
        const isNameless = error instanceof SituError && !error.message.includes(reader.name);
        throw isNameless
          ? new SituError(error.kind, `cannot load ${reader.name}: ${error.message}`)
          : error;
      },
    );
    return new LanguageModel(new Hold(handle, true), device, context);
  });
}
