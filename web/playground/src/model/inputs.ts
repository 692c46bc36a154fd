// The fields that give an ONNX model's inputs their sizes and values.

import type { OnnxModel } from "situ/full";
import { element } from "../dom.ts";
import { keepValue } from "../fields.ts";
import type { Input } from "./onnx-worker.ts";

type Port = OnnxModel["inputs"][number];

/** A guess from an open size's name and place. */
function usualSize(name: string, axis: number, shape: NonNullable<Port["shape"]>): number {
  if (/batch/i.test(name) || (axis === 0 && shape.length > 1)) return 1;
  // With no past tokens, a total length is that of the new ones.
  if (/^past[^+]*$/i.test(name)) return 0;
  if (/channel/i.test(name)) return 3;
  const isPicture = shape.length === 4 && shape[1] === 3;
  return isPicture || /height|width/i.test(name) ? 224 : 16;
}

/** A list may be pasted with its brackets. */
function numbersIn(text: string, input: string): number[] {
  return (text.match(/[^\s,[\]]+/g) ?? []).map((word) => {
    if (!Number.isNaN(Number(word))) return Number(word);
    throw new Error(`Fill ${input} with numbers, such as 1, 0.5, -2. “${word}” is not one.`);
  });
}

export function typeOf({ dtype, shape }: Port): string {
  return `${dtype ?? "?"}[${shape?.map((size) => size ?? "?").join(", ") ?? "…"}]`;
}

/** The labelled fields, and a function that reads them. */
export function inputFields(ports: readonly Port[]): { labels: Element[]; read(): Input[] } {
  const fields = new Map<string, HTMLInputElement>();
  function field(label: string, attributes: Record<string, string>): HTMLInputElement {
    const made = fields.get(label) ?? keepValue(element("input", attributes), `model/${label}`);
    fields.set(label, made);
    return made;
  }

  function shapeReader({ name, shape }: Port): () => number[] {
    if (!shape) {
      const about = { pattern: "[\\d, ]*", title: "Sizes, such as 1, 3, 224", value: "1" };
      const whole = field(`Shape of ${name}`, about);
      return () => (whole.value.match(/\d+/g) ?? []).map(Number);
    }
    const sizes = shape.map((size, axis) => {
      if (typeof size === "number") return size;
      const value = String(usualSize(size ?? "", axis, shape));
      const label = `Size of ${size ?? `${name}[${axis}]`}`;
      return field(label, { type: "number", min: "0", required: "", value });
    });
    return () => sizes.map((size) => (typeof size === "number" ? size : size.valueAsNumber));
  }

  const shapes = ports.map(shapeReader);
  const fills = ports.map(({ name }) => {
    const value = /mask/i.test(name) ? "1" : "";
    return field(`Fill ${name} with`, { placeholder: "random", autocomplete: "off", value });
  });
  return {
    labels: [...fields].map(([label, input]) => element("label", {}, label, input)),
    read: () =>
      ports.map(({ name, dtype = "f32" }, at) => {
        return { name, dtype, shape: shapes[at](), fill: numbersIn(fills[at].value, name) };
      }),
  };
}
