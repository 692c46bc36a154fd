// Runs an ONNX model on made-up inputs.

import * as situ from "situ/full";
import { type Context, serve, watched } from "../background/serve.ts";
import { plural } from "../format.ts";
import { seeded } from "../random.ts";

const [MAX_ELEMENTS, SHOWN_VALUES] = [2 ** 26, 5];

export interface Files {
  model: File;
  /** The files that may hold its weights. */
  data: File[];
}

export interface Input {
  name: string;
  dtype: situ.DType;
  shape: number[];
  /** Its elements, repeated as often as it takes. With none they are random. */
  fill: number[];
}

export interface Summary {
  name: string;
  type: string;
  first: number[];
  /** Of the finite values, if there are any. */
  range?: { least: number; mean: number; most: number };
  size: number;
  notFinite: number;
}

let loaded: situ.OnnxModel | undefined;

/** A model names its data by paths, but a browser tells only the last part of each. */
function byPath(files: File[]): Record<string, File> {
  const get = (_: object, path: PropertyKey) =>
    files.find(({ name }) => name === String(path).split(/[/\\]/).at(-1));
  const getOwnPropertyDescriptor = (_: object, path: PropertyKey) =>
    get(_, path) && { value: get(_, path), configurable: true };
  return new Proxy({}, { get, getOwnPropertyDescriptor });
}

/** The page gives one worker only one set of files. */
async function load({ model, data }: Files, context: Context): Promise<situ.OnnxModel> {
  const externalData = byPath(data);
  return (loaded ??= await situ.loadOnnx(model, { externalData, ...watched(context) }));
}

/** Random integers are 0 or 1, which any table of ids has. */
function make({ name, dtype, shape, fill }: Input, seed: number): situ.Tensor {
  const size = shape.reduce((a, b) => a * b, 1);
  if (size > MAX_ELEMENTS) {
    throw new Error(`${name} would have ${size} elements, and the limit is ${MAX_ELEMENTS}.`);
  }
  if (fill.length > Math.max(1, size)) {
    throw new Error(`${name} has ${plural(size, "element")}, but ${fill.length} values are given.`);
  }
  const isFloat = /^b?f/.test(dtype);
  const odd = fill.find((value) => !isFloat && !Number.isInteger(value));
  if (odd !== undefined) throw new Error(`${name} takes whole numbers, not ${odd}.`);
  if (!isFloat && !fill.every(Number.isSafeInteger))
    throw new Error(`Fill ${name} with numbers up to ±${Number.MAX_SAFE_INTEGER}.`);
  if (fill.length > 0) {
    const once = situ.tensor(dtype === "bool" ? fill.map(Boolean) : fill, dtype);
    return once
      .repeat([Math.ceil(size / fill.length)])
      .narrow(0, 0, size)
      .reshape(shape);
  }
  const values = situ.tensor(new Float32Array(size).map(seeded(seed)), shape);
  return (isFloat ? values : values.gt(0)).to(dtype);
}

async function summarise([name, tensor]: [string, situ.Tensor]): Promise<Summary> {
  const values = await tensor.data();
  let [least, most, total, count] = [Infinity, -Infinity, 0, 0];
  for (const each of values) {
    const value = Number(each);
    if (!Number.isFinite(value)) continue;
    least = Math.min(least, value);
    most = Math.max(most, value);
    total += value;
    count += 1;
  }
  return {
    name,
    type: `${tensor.dtype}[${tensor.shape.join(", ")}]`,
    first: Array.from<number | bigint, number>(values.slice(0, SHOWN_VALUES), Number),
    range: count > 0 ? { least, mean: total / count, most } : undefined,
    size: values.length,
    notFinite: values.length - count,
  };
}

/** Gives the outputs once the device holds them, and how long that took. */
async function timed(model: situ.OnnxModel, inputs: Record<string, situ.Tensor>) {
  const start = performance.now();
  const outputs = await model.run(inputs);
  await Promise.all(Object.values(outputs).map((tensor) => tensor.ready()));
  return { outputs, ms: performance.now() - start };
}

export const jobs = {
  async describe(files: Files, context: Context) {
    const { inputs, outputs } = await load(files, context);
    return { inputs, outputs };
  },

  async run({ files, inputs }: { files: Files; inputs: Input[] }, context: Context) {
    const model = await load(files, context);
    const given = situ.tidy(() =>
      Object.fromEntries(inputs.map((input, seed) => [input.name, make(input, seed)])),
    );
    const made: unknown[] = [given];
    async function again(text: string, share: number) {
      context.report(text, share);
      await context.pause();
      const result = await timed(model, given);
      made.push(result.outputs);
      return result;
    }
    try {
      const first = await again("Running…", 0);
      const outputs = await Promise.all(Object.entries(first.outputs).map(summarise));
      const { ms } = await again("Running again…", 1 / 3);
      const profile = await situ.profile(model.device, () => again("Timing each kernel…", 2 / 3));
      return { outputs, firstMs: first.ms, ms, profile, device: model.device.name };
    } finally {
      situ.dispose(made);
    }
  },
};
serve(jobs);
