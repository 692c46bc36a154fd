// The editor. Each run gets a new worker, so a program can be stopped and leaves nothing behind.

import { createEditor } from "prism-code-editor";
import { defaultKeymap, editHistory, editorCommands } from "prism-code-editor/commands";
import "prism-code-editor/languages/clike";
import "prism-code-editor/prism/languages/javascript";
import { defaultDevice } from "situ";
import { byId, complain, element, say } from "../dom.ts";
import { loadDraft, saveDraft } from "../drafts.ts";
import { type Example, EXAMPLES } from "./examples.ts";
import type { Job, Message } from "./worker.ts";

const output = byId("code-output");
const status = byId("code-status");
const restore = byId("code-restore");
let example = EXAMPLES[0];
let worker: Worker | undefined;

// Tab is left to the browser, so that the keyboard can leave the editor.
const keys = Object.entries(defaultKeymap).filter(([key]) => !/tab$|\+enter$/i.test(key));
const editor = createEditor(
  "#editor",
  { language: "javascript", value: "", wordWrap: true },
  editorCommands(Object.fromEntries(keys)),
  editHistory(),
);
editor.textarea.ariaLabel = "Program";
editor.textarea.setAttribute("aria-describedby", "editor-keys");
editor.textarea.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) run();
});
editor.on("update", (source) => {
  saveDraft(`code/${example.id}`, source, example.source);
  restore.hidden = source === example.source;
});

function run(): void {
  worker?.terminate();
  output.replaceChildren();
  say(status, "Running…");
  worker = new Worker(new URL("./worker.ts", import.meta.url), { type: "module" });
  worker.onmessage = ({ data }: MessageEvent<Message>) => receive(data);
  worker.onerror = () => complain(status, "The program’s worker did not start. Reload the page.");
  worker.postMessage({ source: editor.value, device: defaultDevice().name } satisfies Job);
}

function receive(message: Message): void {
  if ("text" in message) {
    output.append(element("pre", message.error ? { class: "error" } : {}, message.text));
  } else if ("image" in message) {
    const { width, height } = message.image;
    const canvas = element("canvas", { role: "img", "aria-label": "The program’s picture" });
    Object.assign(canvas, { width, height }).getContext("2d")?.putImageData(message.image, 0, 0);
    output.append(canvas);
  } else if (message.failed) complain(status, "Failed");
  else say(status, `Finished in ${Math.round(message.ms)} ms`);
}

function stop(): void {
  worker?.terminate();
  if (status.textContent === "Running…") say(status, "Stopped");
}

function open(chosen: Example, source = loadDraft(`code/${chosen.id}`) ?? chosen.source): void {
  example = chosen;
  for (const [index, chip] of chips.entries())
    chip.ariaPressed = String(EXAMPLES[index] === chosen);
  editor.setOptions({ value: source });
  editor.container.scrollTop = 0;
  if (source === chosen.source) return run();
  stop();
  output.replaceChildren();
  say(status, "");
}

const chips = EXAMPLES.map((each) => {
  const chip = element("button", { type: "button" }, each.title);
  chip.onclick = () => open(each);
  return chip;
});
byId("examples").append(...chips);
byId("code-run").onclick = run;
byId("code-stop").onclick = stop;
restore.onclick = () => {
  open(example, example.source);
  byId("code-run").focus();
};
open(example);
