// The editor. Each run gets a new worker, so a program can be stopped and leaves nothing behind.

import { createEditor } from "prism-code-editor";
import { defaultKeymap, editHistory, editorCommands } from "prism-code-editor/commands";
import "prism-code-editor/languages/clike";
import "prism-code-editor/prism/languages/javascript";
import { defaultDevice } from "situ/full";
import { onDeviceChange } from "../devices.ts";
import { byId, complain, element, say } from "../dom.ts";
import { Draft } from "../drafts.ts";
import { formatTime } from "../format.ts";
import { showVersions } from "../versions.ts";
import { wasm } from "../wasm.ts";
import { type Example, EXAMPLES } from "./examples.ts";
import * as film from "./film.ts";
import type { Job, Message, Output } from "./worker.ts";

interface Run {
  worker: Worker;
  port: MessagePort;
  screen: HTMLCanvasElement;
  /** The element at each place of the output. */
  shown: Map<number, HTMLElement>;
  isStopped?: boolean;
}

const output = byId("code-output");
const status = byId("code-status");
const restore = byId("code-restore");
const drafts = new Map(EXAMPLES.map((each) => [each, new Draft(`code/${each.id}`, each.source)]));
const draft = () => drafts.get(example) as Draft;
let example = EXAMPLES[0];
let opened: AbortController | undefined;
let running: Run | undefined;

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
  // Firefox still delivers what is on its way to a closed port.
  if (running) running.port.onmessage = null;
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
  const screen = element("canvas", { role: "img", "aria-label": "The program’s screen" });
  const started = (running = { worker, port: port1, screen, shown: new Map() });
  port1.onmessage = ({ data }: MessageEvent<Message>) => receive(data, started);
  worker.onerror = () => complain(status, "The program’s worker did not start. Reload the page.");
  const canvas = screen.transferControlToOffscreen();
  const job: Job = { source: editor.value, wasm, device: defaultDevice().name, port, canvas };
  worker.postMessage(job, [port, canvas]);
}

function receive(message: Message, { port, screen, shown, isStopped }: Run): void {
  if ("output" in message) {
    const [made, earlier] = [render(message.output, screen), shown.get(message.place)];
    if (earlier) earlier.replaceWith(made);
    else output.append(made);
    shown.set(message.place, made);
  } else if (isStopped) return;
  else if ("wantsFrame" in message) {
    void film.nextFrame().then((frame) => port.postMessage(frame, [frame]));
  } else if (message.state === "running") say(status, "Running…");
  else {
    film.rest();
    if (message.state === "failed") complain(status, "Failed");
    else say(status, `Finished in ${formatTime(message.ms)}`);
  }
}

function render(shown: Output, screen: HTMLCanvasElement): HTMLElement {
  if ("screen" in shown) return screen;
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
  film.rest();
  output.classList.add("stopped");
  if (status.textContent === "Running…") say(status, "Stopped");
}

function show(source: string): void {
  editor.setOptions({ value: source });
  editor.container.scrollTop = 0;
  film.hideControls();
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
// An example that goes on, as Video does, would else stay on the device that it began on.
onDeviceChange(() => {
  if (status.textContent === "Running…" && editor.value === example.source) run();
});
open(example);
