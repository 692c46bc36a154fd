// Which model answers: SmolLM2 from the Hub, or the user's own file.

import { clearCache, isCached } from "situ/full";
import { byId } from "../dom.ts";
import { hub, hubUrl } from "../hub.ts";
import type { Source } from "../language/worker.ts";
import { onFiles } from "../picker.ts";

const NAME = "SmolLM2-135M-Instruct";
const SMOLLM2 = hubUrl(`bartowski/${NAME}-GGUF`, `${NAME}-Q8_0.gguf`);

const picker = byId<HTMLInputElement>("chat-file");
const [about, useDefault, forget] = ["about", "default", "forget"].map((id) => byId(`chat-${id}`));
let own: File | undefined;

export const source = (): Source => own ?? SMOLLM2;

/** Shows which model it is, and tells what sending a message will download. */
export async function showSource(): Promise<string> {
  forget.hidden = !(await isCached(SMOLLM2));
  useDefault.hidden = !own;
  about.textContent = own?.name ?? `${NAME}, in 8 bits. It is small, and often wrong.`;
  if (own) return `The first message loads ${own.name}.`;
  if (forget.hidden) return `The first message downloads the model, 145 MB, from ${hub}.`;
  return "The first message loads the model from this browser’s cache.";
}

/** Calls `listener` when the model that is loaded is no longer wanted. */
export function onSourceChange(listener: () => void): void {
  const choose = (file?: File) => {
    own = file;
    picker.focus();
    listener();
  };
  onFiles(picker, ([file]) => choose(file));
  useDefault.onclick = () => choose();
  forget.onclick = () => clearCache(SMOLLM2).then(() => choose(own));
}
