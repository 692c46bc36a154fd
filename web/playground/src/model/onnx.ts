import type { Activity } from "../activity.ts";
import { Background } from "../background/background.ts";
import { formatTime } from "../format.ts";
import { inputFields, typeOf } from "./inputs.ts";
import type { Files, jobs } from "./onnx-worker.ts";
import type { Format } from "./panel.ts";
import { factList, kernelTable, outputList } from "./results.ts";

export function onnxFormat(activity: Activity): Format {
  const spawn = () => new Worker(new URL("./onnx-worker.ts", import.meta.url), { type: "module" });
  const worker = new Background<typeof jobs>(activity, spawn);

  async function open(files: Files, opening: AbortSignal): ReturnType<Format["open"]> {
    const ports = await worker.run("describe", files, opening);
    const list = (title: string, all: typeof ports.inputs) =>
      factList(
        title,
        all.map((port) => [port.name, typeOf(port)]),
      );
    const { labels, read } = inputFields(ports.inputs);
    return {
      about: [...list("Inputs", ports.inputs), ...list("Outputs", ports.outputs)],
      labels,
      async run(signal, show) {
        const ran = await worker.run("run", { files, inputs: read() }, signal);
        show(...ran.outputs.flatMap(outputList), ...kernelTable("Kernels of one run", ran.profile));
        const [first, later] = [ran.firstMs, ran.ms].map(formatTime);
        return `Ran in ${later} on ${ran.device}. The first run took ${first}.`;
      },
    };
  }
  return { open, close: () => worker.close() };
}
