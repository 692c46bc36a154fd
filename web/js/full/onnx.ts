// ONNX models.

import { atMost, checkOptions, expected, isPlainObject, refuse } from "../checks.js";
import { zeros } from "../create.js";
import type { Device } from "../device.js";
import { call, callAs } from "../engine.js";
import { SituError } from "../error.js";
import { dispose, Hold, Resource, tidy } from "../memory.js";
import type { ByteReader, FileSource } from "../stream.js";
import type { Tensor } from "../tensor.js";
import type { DType } from "../types.js";
import { checkProgress, type DownloadProgress } from "./download.js";
import { deviceFor, type ModelOptions, readFile } from "./model-file.js";
import { OnnxFile } from "./onnx-file.js";

const LOAD = "loadOnnx";

export interface OnnxOptions<S extends string = string> extends ModelOptions<S> {
  /** Files of external data, by the names that the model has for them. Others are sought beside its URL. */
  externalData?: Record<string, FileSource>;
}

/** An input or an output, as the model's file describes it. */
export interface Port {
  readonly name: string;
  readonly dtype?: DType;
  /** An axis that may have any size has a name, or else is `null`. */
  readonly shape?: readonly (number | string | null)[];
}

/** A model from {@link loadOnnx}. `tidy` leaves it alone. */
export class OnnxModel extends Resource {
  readonly inputs: readonly Port[] = call("onnxInputs", this);
  readonly outputs: readonly Port[] = call("onnxOutputs", this);
  readonly device: Device;

  /** @internal */
  constructor(hold: Hold, device: Device) {
    super(hold);
    this.device = device;
  }

  /**
   * Gives the outputs by name, which are the caller's to dispose of. Like an op, it does not wait for
   * them, unless a shape depends on the data. The inputs may be disposed of as soon as it has been called.
   */
  async run(inputs: Record<string, Tensor>): Promise<Record<string, Tensor>> {
    atMost(1, "run", arguments);
    if (!isPlainObject(inputs))
      expected("run", "inputs", "an object with a tensor for each name", inputs);
    for (const [name, input] of Object.entries(inputs))
      if (!((input as unknown) instanceof Resource)) expected("run", name, "a tensor", input);
    const running = callAs<Promise<Tensor[]>>(
      "run",
      "runOnnx",
      this,
      Object.keys(inputs),
      Object.values(inputs),
    );
    return Object.fromEntries((await running).map((output, at) => [this.outputs[at].name, output]));
  }

  /**
   * Compiles its shaders ahead of their first use, by one run on zeros. `sizes` are those of the named
   * axes, which are else 1. Other sizes later need few new shaders or none.
   */
  async warmUp(sizes: Record<string, number> = {}): Promise<void> {
    atMost(1, "warmUp", arguments);
    const named = this.inputs
      .flatMap(({ shape = [] }) => shape)
      .filter((it) => typeof it === "string");
    checkOptions("warmUp", sizes, [...new Set(named)]);
    const input = ({ name, dtype, shape = [] }: Port): [string, Tensor] => {
      const axes = shape.map((size) =>
        typeof size === "number" ? size : (sizes[size ?? ""] ?? 1),
      );
      return [name, zeros(axes, { dtype, device: this.device })];
    };
    const outputs = await tidy(() => this.run(Object.fromEntries(this.inputs.map(input))));
    await this.device.sync().finally(() => dispose(outputs));
  }
}

/**
 * Loads an ONNX model. Each weight goes to the device as its bytes arrive, and a URL goes through
 * `download`'s cache. An `Unsupported` error lists every op that stands in the way.
 */
export async function loadOnnx<S extends string>(
  source: FileSource | Promise<FileSource>,
  options?: OnnxOptions<S>,
): Promise<OnnxModel> {
  atMost(2, LOAD, arguments);
  options ??= {};
  checkProgress(LOAD, options.onProgress);
  const device = deviceFor(LOAD, options, ["externalData"]);
  // Progress counts on through the files of external data.
  let [before, seen] = [0, 0];
  const { onProgress: report, signal, cache, externalData = {} } = options;
  const onProgress = ({ loaded, total }: DownloadProgress): void =>
    report?.({ loaded: (seen = before + loaded), total: total && before + total });

  return readFile(LOAD, source, { ...options, onProgress }, async (reader, graph) => {
    const file = new OnnxFile(device);
    try {
      before = 0;
      const bytes = await file.read(reader);
      for (const location of new Set(file.externals.map((weight) => weight.location))) {
        const data = Object.hasOwn(externalData, location)
          ? externalData[location]
          : beside(source, location);
        const own = file.externals.filter((weight) => weight.location === location);
        before = seen;
        const read = (part: ByteReader): Promise<void> => file.readExternal(part, own);
        await readFile(LOAD, data, { onProgress, signal, cache }, read, graph);
      }
      const { weights } = file;
      const handle = call<number>(LOAD, bytes, [...weights.keys()], [...weights.values()], device);
      return new OnnxModel(new Hold(handle, true), device);
    } finally {
      dispose(file.weights);
    }
  });
}

/** The address of external data, which may only lie in or below the model's folder. */
function beside(source: unknown, location: string): URL {
  const quoted = JSON.stringify(location);
  if (typeof source !== "string" && !(source instanceof URL))
    refuse(LOAD, `the model has weights in the file ${quoted}; give that too, in \`externalData\``);
  const parts = location.split(/[/\\]/);
  if (parts.includes("..") || parts.includes(""))
    throw new SituError(
      "Format",
      `the model's external data is in ${quoted}, but only files in or below its folder may be named`,
    );
  return new URL(
    parts.map(encodeURIComponent).join("/"),
    new URL(source, globalThis.location?.href),
  );
}
