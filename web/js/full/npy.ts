// NumPy's `.npy`: a signature, a Python dictionary that describes the array, and its data.

import { SituError } from "../error.js";
import type { DType } from "../types.js";

/** An array as Situ holds it: row-major and little-endian. */
export interface StoredArray {
  dtype: DType;
  shape: readonly number[];
  bytes: Uint8Array<ArrayBuffer>;
}

const MAGIC = "\x93NUMPY";
/** NumPy's codes, each a kind and a size. Those from `i2` on are widened. */
const DTYPES = new Map(
  Object.entries<DType>({
    b1: "bool",
    u1: "u8",
    i1: "i8",
    i4: "i32",
    u4: "u32",
    i8: "i64",
    f2: "f16",
    f4: "f32",
    f8: "f64",
    c8: "c64",
    c16: "c128",
    i2: "i32",
    u2: "i32",
    u8: "i64",
  }),
);

export const isNpy = (file: Uint8Array): boolean =>
  String.fromCharCode(...file.subarray(0, MAGIC.length)) === MAGIC;

/** `name` is what errors call the file. */
export function decodeNpy(file: Uint8Array<ArrayBuffer>, name: string): StoredArray {
  const damaged = (how: string): SituError =>
    new SituError("Format", `${name} is ${how}; write or download it again`);
  if (!isNpy(file)) throw damaged("damaged: it does not start as a NumPy array does");
  const textStart = file[6] === 1 ? 10 : 12;
  const start = textStart + file.subarray(8, textStart).reduceRight((n, byte) => n * 256 + byte, 0);
  if (file.length < start) throw damaged("truncated inside its header");
  if (file[6] < 1 || file[6] > 3)
    throw new SituError("Unsupported", `${name} has version ${file[6]}, and Situ reads 1 to 3`);

  const text = new TextDecoder().decode(file.subarray(textStart, start));
  const header = text.replaceAll('"', "'").replace(/\s/g, "");
  if (header.includes("'descr':[")) {
    const advice = "save each field as an array of its own";
    throw new SituError("Unsupported", `${name} is a structured array; ${advice}`);
  }
  const [, order, code] = /'descr':'([<>|=]?)([^']*)'/.exec(header) ?? [];
  const [, fortran] = /'fortran_order':(True|False)/.exec(header) ?? [];
  // Python 2 wrote long integers as `3L`.
  const [, sizes] = /'shape':\(([\dL,]*)\)/.exec(header) ?? [];
  if (!code || !fortran || sizes === undefined)
    throw damaged("damaged: its header lacks a valid descr, fortran_order or shape");
  const dtype = DTYPES.get(code);
  if (!dtype) {
    const what = code[0] === "O" ? "pickled Python objects" : `the type ${JSON.stringify(code)}`;
    throw new SituError("Unsupported", `${name} holds ${what}; save it as plain numbers`);
  }
  const [shape, size] = [(sizes.match(/\d+/g) ?? []).map(Number), Number(code.slice(1))];
  const needed = shape.reduce((count, axis) => count * axis, size);
  let bytes = file.subarray(start);
  if (bytes.length !== needed) {
    const how = bytes.length < needed ? "truncated" : "damaged";
    throw damaged(
      `${how}: ${code}[${shape.join(", ")}] takes ${needed} bytes, but it has ${bytes.length}`,
    );
  }

  if (fortran === "True") bytes = toRowMajor(bytes, shape, size);
  if (order === ">") bytes = swapped(bytes, code[0] === "c" ? size / 2 : size);
  if (code === "u8" && bytes.some((byte, i) => i % 8 === 7 && byte > 127))
    throw new SituError("Unsupported", `${name} has u64 values too large for i64; save it as f64`);
  if (code === "i2" || code === "u2") {
    const narrow = new (code === "i2" ? Int16Array : Uint16Array)(bytes.slice().buffer);
    bytes = new Uint8Array(new Int32Array(narrow).buffer);
  }
  return { dtype, shape, bytes };
}

function toRowMajor(bytes: Uint8Array, shape: number[], size: number): Uint8Array<ArrayBuffer> {
  const rows = new Uint8Array(bytes.length);
  let next = 0;
  const copy = (axis: number, from: number, stride: number): void => {
    if (axis === shape.length) for (let i = 0; i < size; i++) rows[next++] = bytes[from + i];
    else
      for (let i = 0; i < shape[axis]; i++) copy(axis + 1, from + i * stride, stride * shape[axis]);
  };
  if (bytes.length > 0) copy(0, 0, size);
  return rows;
}

/** Each run of `size` bytes, a power of two, in reverse. */
function swapped(bytes: Uint8Array, size: number): Uint8Array<ArrayBuffer> {
  return bytes.map((_, i) => bytes[i ^ (size - 1)]);
}

/** The header, then the data. `name` is what errors call the array. */
export function encodeNpy(
  { dtype, shape, bytes }: StoredArray,
  name: string,
): Uint8Array<ArrayBuffer>[] {
  const [code] = [...DTYPES].find(([, own]) => own === dtype) ?? [];
  if (!code) {
    const advice = 'cast it with `.to("f32")`, or use safetensors';
    throw new SituError("DType", `${name} is ${dtype}, which NumPy lacks; ${advice}`);
  }
  const descr = (code.slice(1) === "1" ? "|" : "<") + code;
  const sizes = shape.join(", ") + (shape.length === 1 ? "," : "");
  const text = `{'descr': '${descr}', 'fortran_order': False, 'shape': (${sizes}), }`;
  // Ten bytes precede the text and a newline ends it. The data starts at a multiple of 64.
  const length = Math.ceil((text.length + 11) / 64) * 64 - 10;
  const header = `${MAGIC}${String.fromCharCode(1, 0, length & 255, length >> 8)}${text.padEnd(length - 1)}\n`;
  return [Uint8Array.from(header, (letter) => letter.charCodeAt(0)), bytes];
}
