// The editor. Each run gets a new worker, so a program can be stopped and leaves nothing behind.

import { createEditor } from "prism-code-editor";
import { defaultKeymap, editHistory, editorCommands } from "prism-code-editor/commands";
import "prism-code-editor/languages/clike";
import "prism-code-editor/prism/languages/javascript";
import { defaultDevice } from "situ";
import { byId, complain, element, say } from "../dom.ts";
import { Draft } from "../drafts.ts";
import { formatTime } from "../format.ts";
import { showVersions } from "../versions.ts";
import { type Example, EXAMPLES } from "./examples.ts";
import type { Job, Message, Output } from "./worker.ts";

const output = byId("code-output");
const status = byId("code-status");
const restore = byId("code-restore");
const drafts = new Map(EXAMPLES.map((each) => [each, new Draft(`code/${each.id}`, each.source)]));
const draft = () => drafts.get(example) as Draft;
let example = EXAMPLES[0];
let opened: AbortController | undefined;
let running: { worker: Worker; port: MessagePort; isStopped?: boolean } | undefined;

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
  draft().save(source);
  restore.hidden = source === example.source;
});

function clear(): void {
  running?.worker.terminate();
  running?.port.close();
  output.replaceChildren();
  output.classList.remove("stopped");
  say(status, "");
}

function run(): void {
  clear();
  say(status, "Running…");
  const worker = new Worker(new URL("./worker.ts", import.meta.url), { type: "module" });
  const { port1, port2: port } = new MessageChannel();
  const shown = new Map<number, HTMLElement>();
  running = { worker, port: port1 };
  port1.onmessage = ({ data }: MessageEvent<Message>) => receive(data, shown);
  worker.onerror = () => complain(status, "The program’s worker did not start. Reload the page.");
  const job: Job = { source: editor.value, device: defaultDevice().name, port };
  worker.postMessage(job, [port]);
}

function receive(message: Message, shown: Map<number, HTMLElement>): void {
  if ("output" in message) {
    const [made, earlier] = [render(message.output), shown.get(message.place)];
    if (earlier) earlier.replaceWith(made);
    else output.append(made);
    shown.set(message.place, made);
  } else if (running?.isStopped) return;
  else if (message.state === "running") say(status, "Running…");
  else if (message.state === "failed") complain(status, "Failed");
  else say(status, `Finished in ${formatTime(message.ms)}`);
}

function render(shown: Output): HTMLElement {
  if ("text" in shown) {
    const made = element("pre", {}, shown.text);
    made.classList.toggle("error", shown.error === true);
    made.classList.toggle("pending", shown.isPending === true);
    return made;
  }
  const { width, height } = shown.image;
  const canvas = element("canvas", { role: "img", "aria-label": "The program’s picture" });
  Object.assign(canvas, { width, height }).getContext("2d")?.putImageData(shown.image, 0, 0);
  return canvas;
}

function stop(): void {
  if (!running) return;
  running.worker.terminate();
  running.isStopped = true;
  output.classList.add("stopped");
  if (status.textContent === "Running…") say(status, "Stopped");
}

function show(source: string): void {
  editor.setOptions({ value: source });
  editor.container.scrollTop = 0;
  if (source === example.source) run();
  else clear();
}

function open(chosen: Example): void {
  example = chosen;
  for (const [index, chip] of chips.entries())
    chip.ariaPressed = String(EXAMPLES[index] === chosen);
  show(draft().load());
  opened?.abort();
  opened = new AbortController();
  const field = { get: () => editor.value, set: show };
  showVersions(byId("code-versions"), draft(), field, opened.signal);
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
  draft().replace(example.source);
  show(example.source);
  byId("code-run").focus();
};
open(example);
