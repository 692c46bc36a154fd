// Runs one program as a module, and sends what it prints and draws to the page.

import * as situ from "situ";
import { describe, toImage } from "./print.ts";

export interface Job {
  source: string;
  device: string;
}

export type Message =
  | { text: string; error: boolean }
  | { image: ImageData }
  | { ms: number; failed: boolean };

const MAX_MESSAGES = 1000;
let count = 0;
let unsent = 0;
let queue = Promise.resolve();
let programUrl = "no program";

/** Keeps messages in order, though some wait for a tensor. The others go at once if they can. */
function send(message: Message | Promise<Message>): void {
  if (unsent === 0 && !(message instanceof Promise)) return postMessage(message);
  const settled = Promise.resolve(message).catch(failure);
  unsent += 1;
  queue = queue.then(async () => {
    postMessage(await settled);
    unsent -= 1;
  });
}

function emit(make: () => Message | Promise<Message>): void {
  count += 1;
  if (count <= MAX_MESSAGES) send(make());
  if (count !== MAX_MESSAGES + 1) return;
  send({ text: `Only the first ${MAX_MESSAGES} outputs are shown.`, error: true });
}

function print(values: unknown[], error: boolean): Message | Promise<Message> {
  const parts = values.map(describe);
  const join = (texts: string[]) => ({ text: texts.join(" "), error });
  return parts.every((part) => typeof part === "string")
    ? join(parts)
    : Promise.all(parts).then(join);
}

function failure(error: unknown): Message {
  const line = (error as Error | null)?.stack?.split(`${programUrl}:`)[1]?.split(":")[0];
  return { text: (line ? `Line ${line}: ` : "") + String(error), error: true };
}

function moduleUrl(source: string): string {
  return URL.createObjectURL(new Blob([source], { type: "text/javascript" }));
}

/** A worker has no import map, so this points the program's imports at this bundle's modules. */
function link(source: string): string {
  const draw = (tensor: situ.Tensor) => emit(async () => ({ image: await toImage(tensor) }));
  const modules: Record<string, object> = { situ, playground: { draw } };
  Object.assign(globalThis, { playgroundModules: modules });
  return source.replace(/(?<=\b(?:from|import)[\s(]*)(["'])(situ|playground)\1/g, (_, __, name) => {
    const names = Object.keys(modules[name]).join();
    return `"${moduleUrl(`export const { ${names} } = playgroundModules.${name};`)}"`;
  });
}

async function run({ source, device }: Job): Promise<void> {
  for (const level of ["log", "info", "debug", "warn", "error"] as const) {
    console[level] = (...values) => emit(() => print(values, level === "error"));
  }
  let [start, failed] = [0, false];
  try {
    await situ.init();
    situ.setDefaultDevice(device);
    programUrl = moduleUrl(link(source));
    start = performance.now();
    await import(/* @vite-ignore */ programUrl);
  } catch (error) {
    failed = true;
    send(failure(error));
  }
  await queue;
  send({ ms: performance.now() - start, failed });
}

addEventListener("message", ({ data }) => run(data), { once: true });
addEventListener("unhandledrejection", ({ reason }) => emit(() => failure(reason)));
addEventListener("error", (event) => {
  event.preventDefault();
  emit(() => failure(event.error));
});
