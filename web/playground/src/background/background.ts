// Runs a model's jobs in a worker, since on the CPU a call blocks its thread. A worker loads its
// model when a job needs it, so it can be ended at any time.

import { defaultDevice } from "situ/full";
import type { Activity } from "../activity.ts";
import { onDeviceChange } from "../devices.ts";
import { isDeviceLost } from "../dom.ts";
import { wasm } from "../wasm.ts";
import type { Answer, Call, Jobs } from "./serve.ts";

/** A worker that has not heard a Stop by then is in one long call, and is ended. */
const PATIENCE_MS = 1000;
/** After these, an engine is of no more use, or holds memory that only its end gives back. */
const FATAL = ["DeviceLost", "OutOfMemory", "RuntimeError"];

export class Background<Api extends Jobs> {
  readonly #spawn: () => Worker;
  readonly #activity: Activity;
  #worker?: Worker;
  #isStale = false;

  constructor(activity: Activity, spawn: () => Worker) {
    [this.#activity, this.#spawn] = [activity, spawn];
    onDeviceChange(() => (this.#isStale = true));
  }

  /** Frees the model. No job may be running. */
  close(): void {
    this.#worker?.terminate();
    this.#worker = undefined;
  }

  /** Runs a job on the chosen device, and once more if the GPU is lost. One at a time. */
  run<Name extends keyof Api & string, Result = Awaited<ReturnType<Api[Name]>>>(
    name: Name,
    input: Parameters<Api[Name]>[0],
    signal: AbortSignal,
    show?: (soFar: NoInfer<Result>) => void,
  ): Promise<Result> {
    const attempt = () => this.#attempt(name, input, signal, show);
    return attempt().catch((error) => (isDeviceLost(error) ? attempt() : Promise.reject(error)));
  }

  async #attempt<Result>(
    name: string,
    input: unknown,
    signal: AbortSignal,
    show?: (soFar: Result) => void,
  ): Promise<Result> {
    signal.throwIfAborted();
    if (this.#isStale) this.close();
    this.#isStale = false;
    if (!this.#worker) this.#activity.report("Starting…");
    const worker = (this.#worker ??= this.#spawn());
    const { port1, port2: port } = new MessageChannel();
    let timer: number | undefined;

    const answered = new Promise<Result>((resolve, reject) => {
      const end = (error: unknown) => {
        this.close();
        reject(error);
      };
      worker.onerror = () => end(new Error("The model’s worker failed. Reload the page."));
      signal.onabort = () => {
        port1.postMessage("stop");
        timer = setTimeout(end, PATIENCE_MS, signal.reason);
      };
      port1.onmessage = ({ data }: MessageEvent<Answer>) => {
        if ("text" in data) this.#activity.report(data.text, data.share);
        else if ("soFar" in data) show?.(data.soFar as Result);
        else if ("result" in data) resolve(data.result as Result);
        else (FATAL.includes(data.error.kind ?? "") ? end : reject)(revive(data.error));
      };
    });
    const call: Call = { name, input, wasm, device: defaultDevice().name, port };
    worker.postMessage(call, [port]);
    return answered.finally(() => {
      clearTimeout(timer);
      signal.onabort = null;
      port1.close();
    });
  }
}

function revive({ message, kind }: { message: string; kind?: string }): Error {
  const crash = `The engine stopped, perhaps for lack of memory (${message}).`;
  return Object.assign(new Error(kind === "RuntimeError" ? crash : message), { kind });
}
