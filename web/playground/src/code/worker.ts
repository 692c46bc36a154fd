// Runs one program as a module, and sends what it prints and draws to the page.

import * as situ from "situ/full";
import { lineOf, watchLines } from "./lines.ts";
import { track, watchPending } from "./pending.ts";
import { describe, toImage } from "./print.ts";

export interface Job {
  source: string;
  wasm?: WebAssembly.Module;
  device: string;
  /** Takes the messages. The worker's own port would drop those on their way when it is stopped. */
  port: MessagePort;
  /** Stands for a canvas of the page, which shows once the program asks for it. */
  canvas: OffscreenCanvas;
}

export type Output =
  | { text: string; error?: boolean; isPending?: boolean }
  | { image: ImageData }
  | { screen: true };

/** An output takes the place of an earlier one with the same `place`. */
export type Message =
  | { place: number; output: Output }
  | { wantsFrame: true }
  | { state: "running" }
  | { state: "finished" | "failed"; ms: number };

const MAX_OUTPUTS = 1000;
let send: (message: Message) => void;
let count = 0;
let hasFailed = false;
let programUrl = "no program";
/** The name that the program gave for each module's address. */
const linked = new Map<string, string>();

/** Shows an output at once, so that none waits behind a tensor, and `whole` in its place later. */
function emit(make: () => [now: Output, whole?: Promise<Output>]): void {
  if (count > MAX_OUTPUTS) return;
  const limit = { text: `Only the first ${MAX_OUTPUTS} outputs are shown.`, error: true };
  const [output, whole] = count < MAX_OUTPUTS ? make() : [limit];
  const place = count++;
  send({ place, output });
  if (whole) void track(whole.catch(failure).then((output) => send({ place, output })));
}

function print(values: unknown[], error: boolean): [Output, Promise<Output>?] {
  const parts = values.map(describe);
  const soFar = parts.map((part, at) => (typeof part === "string" ? part : String(values[at])));
  if (parts.every((part) => typeof part === "string")) return [{ text: soFar.join(" "), error }];
  const whole = Promise.all(parts).then((texts) => ({ text: texts.join(" "), error }));
  return [{ text: soFar.join(" "), error, isPending: true }, whole];
}

function draw(tensor: situ.Tensor): void {
  emit(() => [
    { text: `A picture of ${String(tensor)}`, isPending: true },
    toImage(tensor).then((image) => ({ image })),
  ]);
}

/** The module `playground`. The page answers each wish for a frame with one, in order. */
function playground({ port, canvas }: Job): object {
  const waiting: ((frame: ImageBitmap) => void)[] = [];
  port.onmessage = ({ data }) => waiting.shift()?.(data);
  let isShown = false;
  return {
    draw,
    screen(): OffscreenCanvas {
      if (!isShown) emit(() => [{ screen: true }]);
      isShown = true;
      return canvas;
    },
    nextFrame(): Promise<ImageBitmap> {
      send({ wantsFrame: true });
      return track(new Promise((resolve) => waiting.push(resolve)));
    },
  };
}

function failure(error: unknown, event?: ErrorEvent): Output {
  hasFailed = true;
  const line = lineOf(error, programUrl, event);
  let text = String(error);
  for (const [url, name] of linked) text = text.replaceAll(url, name);
  return { text: (line ? `Line ${line}: ` : "") + text, error: true };
}

function moduleUrl(source: string): string {
  return URL.createObjectURL(new Blob([source], { type: "text/javascript" }));
}

/** A worker has no import map, so this points the program's imports at this bundle's modules. */
function link(source: string, modules: Record<string, object>): string {
  Object.assign(globalThis, { playgroundModules: modules });
  const imported = /(?<=\b(?:from|import)[\s(]*)(["'])(situ|situ\/full|playground)\1/g;
  return source.replace(imported, (_, __, name) => {
    const names = Object.keys(modules[name]).join();
    const url = moduleUrl(`export const { ${names} } = playgroundModules["${name}"];`);
    linked.set(url, name);
    return `"${url}"`;
  });
}

/** An error is shown even past the limit on outputs. The worker goes on, as a page would. */
function fail(error: unknown, event?: ErrorEvent): void {
  const isFirst = !hasFailed;
  const output = failure(error, event);
  if (isFirst && count >= MAX_OUTPUTS) send({ place: -1, output });
  else emit(() => [output]);
  // If the program seemed to be over, its state is told again.
  void track(Promise.resolve());
}

async function run(job: Job): Promise<void> {
  send = (message) => job.port.postMessage(message);
  for (const level of ["log", "info", "debug", "warn", "error"] as const) {
    console[level] = (...values) => emit(() => print(values, level === "error"));
  }
  const starting = situ.init({ wasm: job.wasm }).then(() => situ.setDefaultDevice(job.device));
  await Promise.allSettled([starting]);

  watchLines();
  const start = performance.now();
  let wasBusy = true;
  watchPending((isBusy) => {
    const state = hasFailed ? "failed" : "finished";
    if (!isBusy) send({ state, ms: performance.now() - start });
    else if (!wasBusy) send({ state: "running" });
    wasBusy = isBusy;
  });
  const modules = { situ, "situ/full": situ, playground: playground(job) };
  programUrl = moduleUrl(link(job.source, modules));
  await track(starting.then(() => import(/* @vite-ignore */ programUrl)).catch(reportError));
}

addEventListener("message", ({ data }) => run(data), { once: true });
addEventListener("unhandledrejection", ({ reason }) => fail(reason));
addEventListener("error", (event) => {
  event.preventDefault();
  fail(event.error, event);
});
