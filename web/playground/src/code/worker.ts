// Runs one program as a module, and sends what it prints and draws to the page.

import * as situ from "situ";
import { lineOf, watchLines } from "./lines.ts";
import { track, watchPending } from "./pending.ts";
import { describe, toImage } from "./print.ts";

export interface Job {
  source: string;
  device: string;
  /** Takes the messages. The worker's own port would drop those on their way when it is stopped. */
  port: MessagePort;
}

export type Output = { text: string; error?: boolean; isPending?: boolean } | { image: ImageData };

/** An output takes the place of an earlier one with the same `place`. */
export type Message =
  | { place: number; output: Output }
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
function link(source: string): string {
  const modules: Record<string, object> = { situ, playground: { draw } };
  Object.assign(globalThis, { playgroundModules: modules });
  return source.replace(/(?<=\b(?:from|import)[\s(]*)(["'])(situ|playground)\1/g, (_, __, name) => {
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

async function run({ source, device, port }: Job): Promise<void> {
  send = (message) => port.postMessage(message);
  for (const level of ["log", "info", "debug", "warn", "error"] as const) {
    console[level] = (...values) => emit(() => print(values, level === "error"));
  }
  const starting = situ.init().then(() => situ.setDefaultDevice(device));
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
  programUrl = moduleUrl(link(source));
  await track(starting.then(() => import(/* @vite-ignore */ programUrl)).catch(reportError));
}

addEventListener("message", ({ data }) => run(data), { once: true });
addEventListener("unhandledrejection", ({ reason }) => fail(reason));
addEventListener("error", (event) => {
  event.preventDefault();
  fail(event.error, event);
});
