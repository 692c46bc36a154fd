// Reads and writes the parts of wasm's binary format that the other files here change.

export const [CUSTOM, TYPE, IMPORT, FUNCTION, EXPORT, CODE] = [0, 1, 2, 3, 7, 10];
const HEADER_BYTES = 8;

export class Reader {
  at = 0;

  constructor(bytes) {
    this.bytes = bytes;
  }

  get isAtEnd() {
    return this.at >= this.bytes.length;
  }

  byte() {
    return this.bytes[this.at++];
  }

  number() {
    const byte = this.byte();
    return byte < 128 ? byte : byte - 128 + 128 * this.number();
  }

  take(count) {
    return this.bytes.subarray(this.at, (this.at += count));
  }

  sized() {
    return this.take(this.number());
  }

  vector(readItem) {
    return Array.from({ length: this.number() }, () => readItem(this));
  }
}

export const number = (value) =>
  value < 128 ? [value] : [(value & 127) | 128, ...number(value >> 7)];
export const sized = (bytes) => [...number(bytes.length), ...bytes];
export const vector = (items) => number(items.length).concat(...items);

export function sectionsOf(module) {
  const [reader, sections] = [new Reader(module.subarray(HEADER_BYTES)), []];
  while (!reader.isAtEnd) sections.push({ id: reader.byte(), body: reader.sized() });
  return sections;
}

export function withSections(module, sections) {
  const parts = sections.map(({ id, body }) => Buffer.from([id, ...sized(body)]));
  return Buffer.concat([module.subarray(0, HEADER_BYTES), ...parts]);
}

export function itemsIn(module, id, readItem) {
  return new Reader(sectionsOf(module).find((each) => each.id === id).body).vector(readItem);
}

export function withItems(module, id, items) {
  const replace = (section) => (section.id === id ? { id, body: vector(items) } : section);
  return withSections(module, sectionsOf(module).map(replace));
}

export const bodiesIn = (module) => itemsIn(module, CODE, (reader) => reader.sized());
