// Shortens the names that wasm-bindgen gives to imports and exports, which hold hashes.

import { EXPORT, IMPORT, itemsIn, number, sized, withItems } from "./binary.js";

const GENERATED = /\b(__wb|__externref_|wasm_bindgen_)\w+/g;
const FUNCTION_KIND = 0;

/** Gives the module, and the script that goes with it, with the new names. */
export function shortenNames(module, script) {
  const short = new Map();
  const shorten = (text) =>
    text.replace(GENERATED, (name) => {
      if (!short.has(name)) short.set(name, `$${short.size.toString(36)}`);
      return short.get(name);
    });
  const entry = (reader) => {
    const [name, kind, index] = [String(reader.sized()), reader.byte(), reader.number()];
    return { kind, bytes: [...sized(Buffer.from(shorten(name))), kind, ...number(index)] };
  };
  const imports = itemsIn(module, IMPORT, (reader) => {
    const [from, { kind, bytes }] = [reader.sized(), entry(reader)];
    if (kind !== FUNCTION_KIND) throw new Error("an import is not a function");
    return [...sized(from), ...bytes];
  });
  const exports = itemsIn(module, EXPORT, (reader) => entry(reader).bytes);
  return [withItems(withItems(module, IMPORT, imports), EXPORT, exports), shorten(script)];
}
