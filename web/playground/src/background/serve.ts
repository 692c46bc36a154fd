// The worker's side of `Background`.

import { type DownloadOptions, init, setDefaultDevice } from "situ/full";
import { breathe, messageOf } from "../dom.ts";

/** The parts of the engine's messages that the page's user can do nothing with. */
const FOR_PROGRAMMERS =
  /^(load\w+|chat|generate|run): |, in `externalData`|; check the address$|, or take a larger context/g;

/** What a job is given beside its input. */
export interface Context<Result = never> {
  signal: AbortSignal;
  report(text: string, share?: number): void;
  /** Sends the result so far. */
  show(soFar: Result): void;
  /** Lets a Stop arrive, and throws if one has. */
  pause(): Promise<void>;
}

export type Jobs = Record<string, (input: never, context: never) => Promise<unknown>>;

export interface Call {
  name: string;
  input: unknown;
  wasm?: WebAssembly.Module;
  device: string;
  /** Takes the answers. A message in the other direction means Stop. */
  port: MessagePort;
}

export type Answer =
  | { text: string; share?: number }
  | { soFar: unknown }
  | { result: unknown }
  | { error: { message: string; kind?: string } };

export function serve(jobs: Jobs): void {
  addEventListener("message", async ({ data }: MessageEvent<Call>) => {
    const send = (answer: Answer) => data.port.postMessage(answer);
    const controller = new AbortController();
    const { signal } = controller;
    data.port.onmessage = () => controller.abort();
    const context: Context<unknown> = {
      signal,
      report: (text, share) => send({ text, share }),
      show: (soFar) => send({ soFar }),
      pause: () => breathe().then(() => signal.throwIfAborted()),
    };
    try {
      await init({ wasm: data.wasm });
      setDefaultDevice(data.device);
      send({ result: await jobs[data.name](data.input as never, context as never) });
    } catch (error) {
      const { kind, name } = Object(error);
      send({
        error: { message: messageOf(error).replace(FOR_PROGRAMMERS, ""), kind: kind ?? name },
      });
    }
  });
}

/** Options that show the progress of a model's file, and let it be stopped. */
export function watched({ signal, report }: Context): DownloadOptions {
  const megabytes = (bytes: number) => Math.round(bytes / 1e6);
  let shown: number | undefined;
  report("Loading the model…");
  return {
    signal,
    onProgress({ loaded, total }) {
      if (megabytes(loaded) === shown) return;
      shown = megabytes(loaded);
      const whole = total ? ` of ${megabytes(total)}` : "";
      report(`Loading the model: ${shown}${whole} MB`, total ? loaded / total : undefined);
    },
  };
}
