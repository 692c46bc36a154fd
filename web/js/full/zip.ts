// As much of zip as `.npz` needs: members that are stored or deflated, listed at the end.

import { SituError } from "../error.js";

type Bytes = Uint8Array<ArrayBuffer>;

export interface ZipMember {
  path: string;
  /** Its bytes, unpacked and checked. */
  read(): Promise<Bytes>;
}

const [LOCAL, CENTRAL, END, LOCATOR_64] = [0x04034b50, 0x02014b50, 0x06054b50, 0x07064b50];
const [STORED, DEFLATED] = [0, 8];
/** A field with this value has its true one among the 64-bit ones. */
const OVERFLOW = 0xffffffff;
const END_BYTES = 22;
/** The most that deflate can shrink data by. */
const MAX_RATIO = 1032;

let crcTable: Uint32Array | undefined;

function crc32(parts: Uint8Array[]): number {
  const table = (crcTable ??= new Uint32Array(256).map((_, byte) => {
    for (let bit = 0; bit < 8; bit++) byte = (byte >>> 1) ^ (byte & 1 ? 0xedb88320 : 0);
    return byte;
  }));
  let crc = -1;
  for (const part of parts)
    for (let i = 0; i < part.length; i++) crc = (crc >>> 8) ^ table[(crc ^ part[i]) & 255];
  return ~crc >>> 0;
}

/** It stops at `length`, so that a damaged archive cannot fill the memory. */
async function inflate(packed: Bytes, length: number): Promise<Bytes> {
  const stream = new Blob([packed]).stream().pipeThrough(new DecompressionStream("deflate-raw"));
  const [bytes, chunks] = [new Uint8Array(length), stream.getReader()];
  for (let at = 0, next; !(next = await chunks.read()).done; at += next.value.length)
    bytes.set(next.value, at);
  return bytes;
}

/** `name` is what errors call the file. */
export function listZip(file: Bytes, name: string): ZipMember[] {
  const damaged = (how: string): SituError =>
    new SituError("Format", `${name} is truncated or damaged: ${how}; write or download it again`);
  const cut = (at: number, length: number): Bytes => {
    if (at + length > file.length) throw damaged("a record points past its end");
    return file.subarray(at, at + length);
  };
  const field = (at: number, size: number): number =>
    cut(at, size).reduceRight((value, byte) => value * 256 + byte, 0);

  // A comment of up to 65,535 bytes may follow the last record.
  let end = file.length - END_BYTES;
  const earliest = Math.max(0, end - 0xffff);
  while (end >= earliest && field(end, 4) !== END) end--;
  if (end < earliest) throw damaged("it does not end as a zip archive does");
  let [count, at] = [field(end + 10, 2), field(end + 16, 4)];
  if (end >= 20 && field(end - 20, 4) === LOCATOR_64) {
    const record = field(end - 12, 8);
    [count, at] = [field(record + 32, 8), field(record + 48, 8)];
  }

  const members: ZipMember[] = [];
  while (members.length < count) {
    if (field(at, 4) !== CENTRAL)
      throw damaged(`it lists ${count} files, but has ${members.length}`);
    const [method, crc, extras] = [
      field(at + 10, 2),
      field(at + 16, 4),
      at + 46 + field(at + 28, 2),
    ];
    const path = new TextDecoder().decode(cut(at + 46, extras - at - 46));
    const extrasEnd = extras + field(at + 30, 2);
    let wide = extras;
    while (wide < extrasEnd && field(wide, 2) !== 1) wide += 4 + field(wide + 2, 2);
    const [length, packedLength, local] = [24, 20, 42].map((offset) =>
      field(at + offset, 4) === OVERFLOW ? field((wide += 8) - 4, 8) : field(at + offset, 4),
    );
    at = extrasEnd + field(at + 32, 2);

    const read = async (): Promise<Bytes> => {
      const quoted = JSON.stringify(path);
      if (method !== STORED && method !== DEFLATED) {
        const why = `${quoted} is packed by zip's method ${method}; use \`np.savez_compressed\``;
        throw new SituError("Unsupported", `${name}: ${why}`);
      }
      if (field(local, 4) !== LOCAL || length > packedLength * MAX_RATIO)
        throw damaged(`${quoted} is not as it is listed`);
      const packed = cut(local + 30 + field(local + 26, 2) + field(local + 28, 2), packedLength);
      const bytes = method === STORED ? packed : await inflate(packed, length).catch(() => {});
      if (!bytes || crc32([bytes]) !== crc) throw damaged(`the checksum of ${quoted} is wrong`);
      return bytes;
    };
    members.push({ path, read });
  }
  return members;
}

/** Little-endian fields, each a size in bytes and a value. */
function record(...fields: [size: number, value: number][]): Bytes {
  const bytesOf = ([size, value]: [number, number]): number[] =>
    Array.from({ length: size }, (_, i) => Math.floor(value / 256 ** i) % 256);
  return Uint8Array.from(fields.flatMap(bytesOf));
}

/** An archive that stores these files, each a path and its bytes in parts. `call` opens errors. */
export function writeZip(files: [path: string, parts: Bytes[]][], call: string): Blob {
  const total = (parts: Bytes[]): number => parts.reduce((sum, part) => sum + part.length, 0);
  const [body, list]: Bytes[][] = [[], []];
  let offset = 0;
  for (const [path, parts] of files) {
    const [name, length] = [new TextEncoder().encode(path), total(parts)];
    // Version 2.0, a name in UTF-8, no packing, and the first day of 1980.
    const opening = record([2, 20], [2, 1 << 11], [2, STORED], [2, 0], [2, 33]);
    const sizes = record([4, crc32(parts)], [4, length], [4, length], [2, name.length], [2, 0]);
    const member = [record([4, LOCAL]), opening, sizes, name, ...parts];
    list.push(record([4, CENTRAL], [2, 20]), opening, sizes, record([10, 0], [4, offset]), name);
    body.push(...member);
    offset += total(member);
  }
  const count = files.length;
  if (offset >= OVERFLOW || count >= 0xffff) {
    const why = "the limits are 4 GiB and 65,534 arrays; use `saveSafetensors`";
    throw new SituError("Unsupported", `${call}: ${why}`);
  }
  const end = record(
    [4, END],
    [4, 0],
    [2, count],
    [2, count],
    [4, total(list)],
    [4, offset],
    [2, 0],
  );
  return new Blob([...body, ...list, end]);
}
