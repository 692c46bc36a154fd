// Takes the weights out of an ONNX file as it arrives, and sends them to their device. What is left
// is small, and marks them as external data. The engine reads that.

import type { Device } from "../device.js";
import { callAs } from "../engine.js";
import type { SituError } from "../error.js";
import type { ByteReader } from "../stream.js";
import type { Tensor } from "../tensor.js";
import { byteSize } from "../arrays.js";
import { notA, pacer } from "./model-file.js";

/** The keys of the fields that matter: each has its number, and then three bits for its encoding. */
const [GRAPH, INITIALIZER] = [(7 << 3) | 2, (5 << 3) | 2];
const [SIZE, SIZES, DTYPE, NAME] = [1 << 3, (1 << 3) | 2, 2 << 3, (8 << 3) | 2];
const [FLOATS, RAW, EXTERNAL_ENTRY, LOCATION] = [
  (4 << 3) | 2,
  (9 << 3) | 2,
  (13 << 3) | 2,
  14 << 3,
];
const [ENTRY_KEY, LENGTH_DELIMITED] = [(1 << 3) | 2, 2];
/** By ONNX's number. */
const DTYPES: Partial<Record<number, string>> = {
  1: "f32",
  2: "u8",
  3: "i8",
  6: "i32",
  7: "i64",
  9: "bool",
  10: "f16",
  11: "f64",
  12: "u32",
  16: "bf16",
};
/** The engine keeps a tensor with no more elements on the host. */
const HOST_ELEMENTS = 64;

interface Weight {
  name: string;
  dtype?: string;
  shape: number[];
}

/** A weight whose elements lie in another file. */
export interface External extends Weight {
  location: string;
  offset: number;
}

const countOf = ({ shape }: Weight): number => shape.reduce((count, size) => count * size, 1);
const bytesOf = (weight: Weight): number => countOf(weight) * byteSize(weight.dtype ?? "");
const text = (bytes: Uint8Array): string => new TextDecoder().decode(bytes);

function varint(number: number): number[] {
  return number < 128 ? [number] : [(number % 128) | 128, ...varint(Math.floor(number / 128))];
}

/** The copy of a message. */
class Copy {
  readonly parts: Uint8Array[] = [];
  length = 0;

  add(...parts: (Uint8Array | number[])[]): void {
    for (const part of parts) {
      // A view would keep a whole chunk of the download alive.
      this.parts.push(new Uint8Array(part));
      this.length += part.length;
    }
  }

  addMessage(key: number, inner: Copy): void {
    this.add(varint(key), varint(inner.length));
    for (const part of inner.parts) this.parts.push(part);
    this.length += inner.length;
  }
}

export class OnnxFile {
  readonly weights = new Map<string, Tensor>();
  readonly externals: External[] = [];
  readonly #device: Device;
  readonly #pace: (bytes: number) => Promise<void>;
  #reader!: ByteReader;

  constructor(device: Device) {
    [this.#device, this.#pace] = [device, pacer(device)];
  }

  /** Reads the model's own file, and gives what is left of it. */
  async read(reader: ByteReader): Promise<Uint8Array> {
    const [first, copy] = [await reader.peek(), new Copy()];
    // Every exporter starts with the version of the format.
    if (first[0] !== 1 << 3) throw notA("an ONNX", reader, first);
    this.#reader = reader;
    while (!(await reader.isAtEnd())) {
      const [key, number, head] = await this.#field(Infinity);
      if (key === GRAPH) copy.addMessage(key, await this.#graph(reader.position + number));
      else copy.add(head, await this.#body(key, number));
    }
    const bytes = new Uint8Array(copy.length);
    copy.parts.reduce((at, part) => (bytes.set(part, at), at + part.length), 0);
    return bytes;
  }

  /** Reads the weights that lie in one file of external data. */
  async readExternal(reader: ByteReader, externals: External[]): Promise<void> {
    const first = await reader.peek();
    // Weights may start with any byte, so only whole words count.
    if (/^\s*(<!doctype|<html|<\?xml|version https:)/i.test(text(first.subarray(0, 64))))
      throw notA("a weights", reader, first);
    let last: [External, Tensor] | undefined;
    for (const weight of externals.toSorted((a, b) => a.offset - b.offset)) {
      if (weight.offset >= reader.position) {
        await reader.skip(weight.offset - reader.position);
        last = [weight, await this.#upload(weight, await reader.take(bytesOf(weight)))];
      } else if (
        last?.[0].offset === weight.offset &&
        last[0].dtype === weight.dtype &&
        bytesOf(last[0]) === bytesOf(weight)
      ) {
        // Tied weights share their bytes.
        this.#keep(weight, last[1].reshape(weight.shape));
      } else throw reader.damaged(`${JSON.stringify(weight.name)} overlaps another weight`);
    }
  }

  async #graph(end: number): Promise<Copy> {
    const [reader, copy] = [this.#reader, new Copy()];
    while (reader.position < end) {
      const [key, number, head] = await this.#field(end);
      if (key === INITIALIZER) copy.addMessage(key, await this.#weight(reader.position + number));
      else copy.add(head, await this.#body(key, number));
    }
    return copy;
  }

  async #weight(end: number): Promise<Copy> {
    const [reader, copy, entries] = [this.#reader, new Copy(), new Map<string, string>()];
    const weight: Weight = { name: "", shape: [] };
    let elements: [key: number, head: number[], bytes: Uint8Array] | undefined;
    let isExternal = false;
    while (reader.position < end) {
      const [key, number, head] = await this.#field(end);
      if (key === SIZES) {
        for (const stop = reader.position + number; reader.position < stop;)
          weight.shape.push(await this.#varint(head));
        copy.add(head);
      } else if (key === EXTERNAL_ENTRY) {
        const pair = ["", ""];
        for (const stop = reader.position + number; reader.position < stop;) {
          const [part, length] = await this.#field(stop);
          pair[part === ENTRY_KEY ? 0 : 1] = text(await this.#body(part, length));
        }
        entries.set(pair[0], pair[1]);
      } else {
        const body = await this.#body(key, number);
        if ((key === RAW || key === FLOATS) && !elements) elements = [key, head, body];
        else copy.add(head, body);
        if (key === SIZE) weight.shape.push(number);
        if (key === DTYPE) weight.dtype = DTYPES[number];
        if (key === NAME) weight.name = text(body);
        if (key === LOCATION) isExternal = number === 1;
      }
    }
    // What is odd about a weight is left for the engine to report.
    if (isExternal && weight.dtype) {
      const [location, offset] = [
        entries.get("location") ?? "",
        Number(entries.get("offset") ?? 0),
      ];
      if (
        !Number.isSafeInteger(offset) ||
        Number(entries.get("length") ?? bytesOf(weight)) !== bytesOf(weight)
      )
        throw reader.damaged(`the place of ${JSON.stringify(weight.name)} does not fit its shape`);
      this.externals.push({ ...weight, location, offset });
    } else if (elements) {
      const [key, head, bytes] = elements;
      const isPlain =
        weight.dtype && (key === RAW || weight.dtype === "f32") && bytes.length === bytesOf(weight);
      if (isPlain && countOf(weight) > HOST_ELEMENTS) {
        await this.#upload(weight, bytes);
        copy.add([LOCATION, 1]);
      } else copy.add(head, bytes);
    }
    return copy;
  }

  async #upload(weight: Weight, bytes: Uint8Array): Promise<Tensor> {
    const place = countOf(weight) > HOST_ELEMENTS ? this.#device : "cpu";
    const tensor = callAs<Tensor>(
      "loadOnnx",
      "fromBytes",
      bytes,
      weight.dtype,
      weight.shape,
      place,
    );
    this.#keep(weight, tensor);
    await this.#pace(bytes.length);
    return tensor;
  }

  #keep({ name }: Weight, tensor: Tensor): void {
    this.weights.get(name)?.dispose();
    this.weights.set(name, tensor);
  }

  /** The key, the value or the length, and their bytes, of a field that stops by `end`. */
  async #field(end: number): Promise<[number, number, number[]]> {
    const head: number[] = [];
    const key = await this.#varint(head);
    const encoding = key % 8;
    const number = encoding === 1 ? 8 : encoding === 5 ? 4 : await this.#varint(head);
    const isKnown = key >= 8 && [0, 1, LENGTH_DELIMITED, 5].includes(encoding);
    if (!isKnown || this.#reader.position + (encoding === 0 ? 0 : number) > end)
      throw this.#garbled();
    return [key, number, head];
  }

  #body(key: number, length: number): Promise<Uint8Array> {
    return this.#reader.take(key % 8 === 0 ? 0 : length);
  }

  async #varint(bytes: number[]): Promise<number> {
    for (let number = 0, scale = 1; scale < 2 ** 70; scale *= 128) {
      const [digit] = await this.#reader.take(1);
      bytes.push(digit);
      number += (digit & 127) * scale;
      if (digit < 128) return number;
    }
    throw this.#garbled();
  }

  #garbled(): SituError {
    return this.#reader.damaged(`it is not ONNX from byte ${this.#reader.position} on`);
  }
}
