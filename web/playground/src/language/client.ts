// The page's side of a language model.

import type { Activity } from "../activity.ts";
import { Background } from "../background/background.ts";
import { plural } from "../format.ts";
import type { jobs, Written } from "./worker.ts";

export function languageWorker(activity: Activity): Background<typeof jobs> {
  const spawn = () => new Worker(new URL("./worker.ts", import.meta.url), { type: "module" });
  return new Background(activity, spawn);
}

export function speedOf({ tokens, tokensPerSecond, device }: Written): string {
  const rate = tokensPerSecond ? ` at ${tokensPerSecond.toFixed(1)} tokens/s` : "";
  return `${plural(tokens, "token")}${rate} on ${device}.`;
}
