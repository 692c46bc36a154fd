import { Activity } from "../activity.ts";
import { byId, complain, element, messageOf, say } from "../dom.ts";
import { onFiles } from "../picker.ts";
import { ggufFormat } from "./gguf.ts";
import type { Files } from "./onnx-worker.ts";
import { onnxFormat } from "./onnx.ts";

/** A model that has loaded. */
interface Opened {
  about: Element[];
  /** The fields that say what to run it on. */
  labels: Element[];
  /** Gives its results to `show`, and returns a last word for the status. */
  run(signal: AbortSignal, show: (...results: Element[]) => void): Promise<string>;
}

export interface Format {
  open(files: Files, signal: AbortSignal): Promise<Opened>;
  close(): void;
}

const runButton = byId<HTMLButtonElement>("model-run");
const [about, fields, results] = ["about", "fields", "results"].map((id) => byId(`model-${id}`));
const activity = new Activity("model");
const formats = { onnx: onnxFormat(activity), gguf: ggufFormat(activity) };
/** The files of an ONNX model that did not open, perhaps for lack of its data. */
let incomplete: File[] = [];
let opened: Opened | undefined;

const isModel = ({ name }: File) => /\.(onnx|gguf)$/i.test(name);

async function open(files: Files, signal: AbortSignal): Promise<void> {
  const { name } = files.model;
  [opened, incomplete] = [undefined, []];
  runButton.disabled = true;
  for (const format of Object.values(formats)) format.close();
  for (const part of [about, fields, results]) part.replaceChildren();
  try {
    const isGguf = /\.gguf$/i.test(name) || (await files.model.slice(0, 4).text()) === "GGUF";
    opened = await formats[isGguf ? "gguf" : "onnx"].open(files, signal);
  } catch (error) {
    if (!signal.aborted && /\.onnx$/i.test(name)) incomplete = [files.model, ...files.data];
    const why = messageOf(error).replace(/^cannot load [^:]*: /, "");
    throw new Error(why.startsWith(`${name} `) ? why : `Cannot open ${name}: ${why}`);
  }
  about.append(element("h3", {}, name), ...opened.about);
  fields.append(...opened.labels);
  runButton.disabled = false;
  say(activity.status, `${name} is ready to run.`);
}

function choose(files: File[]): void {
  // A phone picks one file at a time, so a model that lacks its data can be given that next.
  const all = files.some(isModel) ? files : [...incomplete, ...files];
  const models = all.filter(isModel);
  if (models.length !== 1) {
    const names = files.map(({ name }) => name).join(", ");
    return complain(activity.status, `Choose one .onnx or .gguf file, not ${names}.`);
  }
  const data = all.filter((file) => !isModel(file));
  void activity.run((signal) => open({ model: models[0], data }, signal));
}

onFiles(byId("model-files"), choose);
byId("model-form").onsubmit = (event) => {
  event.preventDefault();
  void activity.run(async (signal) => {
    results.replaceChildren();
    const show = (...parts: Element[]) => results.replaceChildren(...parts);
    if (opened) say(activity.status, await opened.run(signal, show));
  });
};
