// Checks and times shaders once. Ending the worker is the way to stop one.

import instantiate, { Bench } from "../../../build/situ_web_shader_bench.js";
import wasm from "../../../build/situ_web_shader_bench_bg.wasm?url";
import { messageOf } from "../dom.ts";
import type { Report } from "./results.ts";

export interface Job {
  /** The text of each shader or pipeline to rank, by its name. */
  shaders: Record<string, string>;
  /** What they and the options may name. */
  files: File[];
  options: string;
}

export type Answer = { report: Report } | { error: string };

async function pixelsOf(file: File): Promise<ImageData> {
  const bitmap = await createImageBitmap(file, { colorSpaceConversion: "none" }).catch(() => {
    throw new Error(`cannot read the picture ${file.name}; save it again as PNG or JPEG`);
  });
  const context = new OffscreenCanvas(bitmap.width, bitmap.height).getContext("2d");
  if (!context) throw new Error(`${file.name} is too large for this browser; use a smaller one`);
  context.drawImage(bitmap, 0, 0);
  return context.getImageData(0, 0, bitmap.width, bitmap.height);
}

async function rank({ shaders, files, options }: Job): Promise<Report> {
  await instantiate({ module_or_path: wasm });
  const bench = new Bench();
  for (const file of files) {
    if (file.type.startsWith("image/")) {
      const { width, height, data } = await pixelsOf(file);
      bench.addPicture(file.name, width, height, new Uint8Array(data.buffer));
    } else bench.add(file.name, new Uint8Array(await file.arrayBuffer()));
  }
  for (const [name, text] of Object.entries(shaders)) {
    bench.add(name, new TextEncoder().encode(text));
  }
  return JSON.parse(await bench.rank(Object.keys(shaders), options));
}

// The module may trap between two awaits, where no caller can catch it.
onunhandledrejection = ({ reason }) => reportError(reason);

onmessage = async ({ data }: MessageEvent<Job>) => {
  const answer: Answer = await rank(data).then(
    (report) => ({ report }),
    (error: unknown) => ({ error: messageOf(error) }),
  );
  postMessage(answer);
};
