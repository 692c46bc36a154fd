// Turns a program's values into text and pictures.

import { Device, Tensor, tidy } from "situ/full";

/** Of a longer axis, this many elements show at each end. */
const EDGE = 3;
const MAX_AXIS = 10;
const MAX_TEXT = 20_000;

/** The read of a tensor starts at once, so the program may dispose of it. */
export function describe(value: unknown): string | Promise<string> {
  if (value instanceof Tensor && !value.disposed) return describeTensor(value);
  const text = isPlain(value) ? toJson(value) : String(value);
  return text.length > MAX_TEXT ? `${text.slice(0, MAX_TEXT)}…` : text;
}

function isPlain(value: unknown): boolean {
  const hasOwnText = [Tensor, Device, Error, Promise].some((type) => value instanceof type);
  return typeof value === "object" && value !== null && !hasOwnText;
}

function toJson(value: unknown): string {
  try {
    return JSON.stringify(value, simplify);
  } catch {
    return "(an object that contains itself)";
  }
}

/** Spares what JSON would lose. */
function simplify(_: string, value: unknown): unknown {
  if (value instanceof Map) return Object.fromEntries(value);
  if (value instanceof Set || ArrayBuffer.isView(value)) return [...(value as Iterable<unknown>)];
  const fits = isPlain(value) || Number.isFinite(value) || typeof value === "boolean";
  return fits || value === null ? value : String(value);
}

async function describeTensor(tensor: Tensor): Promise<string> {
  const { shape, dtype } = tensor;
  const footer = `${dtype}[${shape.join(", ")}] on ${tensor.device}`;
  const values = await tensor.data();
  const cell = (value: number | bigint) => {
    if (dtype === "bool") return String(value === 1);
    if (typeof value === "bigint" || Number.isSafeInteger(value)) return String(value);
    // Five digits, or all that come before the point.
    const digits = Math.abs(value) < 1e16 ? Math.abs(value).toFixed(0).length : 0;
    return String(Number(value.toPrecision(Math.max(5, digits))));
  };
  const block = (axis: number, index: number): string => {
    if (axis === shape.length) return cell(values[index]);
    const size = shape[axis];
    const range = (start: number, length: number) =>
      Array.from({ length }, (_, at) => block(axis + 1, index * size + start + at));
    const items =
      size > MAX_AXIS ? [...range(0, EDGE), "…", ...range(size - EDGE, EDGE)] : range(0, size);
    return `[${items.join(axis === shape.length - 1 ? ", " : `,\n${" ".repeat(axis + 1)}`)}]`;
  };
  return `${block(0, 0)}  ${footer}`;
}

/** A `[height, width]` tensor of greys, or `[height, width, 3]` of colours, from 0 to 1. */
export async function toImage(tensor: Tensor): Promise<ImageData> {
  const [height, width, channels = 3] = tensor.shape;
  if (tensor.rank < 2 || tensor.rank > 3 || channels !== 3 || tensor.size === 0) {
    throw new Error(`draw: needs [height, width] or [height, width, 3], not ${tensor}`);
  }
  const rgba = await tidy(() => {
    const rgb = tensor.detach().to("f32").reshape([height, width, -1]).expand([height, width, 3]);
    return rgb.mul(255).pad([0, 1], 255).data<Float32Array>();
  });
  return new ImageData(Uint8ClampedArray.from(rgba), width);
}
