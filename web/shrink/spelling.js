// Spells like code alike in every function, so that gzip finds longer repeats.
//
// A third of all instructions reach into a function's stack frame, through a local whose number
// follows from the count of parameters. Here that local gets the same number everywhere. And no load
// or store states its alignment, which is only a hint.

import { bodiesIn, CODE, FUNCTION, itemsIn, number, Reader, sized } from "./binary.js";
import { TYPE, vector, withItems } from "./binary.js";

/** The frame's local. Few functions have so many parameters. */
const FRAME = 16;
const I32 = 0x7f;
const [LOCAL_GET, LOCAL_TEE, GLOBAL_GET, I32_CONST, I32_SUB] = [0x20, 0x22, 0x23, 0x41, 0x6b];
const OPENS_FRAME = [GLOBAL_GET, I32_CONST, I32_SUB, LOCAL_TEE];
const [BULK, SIMD] = [0xfc, 0xfd];

const within = (value, first, last) => value >= first && value <= last;

/** Reads an instruction as the standard's binary format lays it out, and drops its alignment. */
function readInstruction(reader) {
  const start = reader.at;
  const op = reader.byte();
  const code = op === BULK || op === SIMD ? reader.number() : undefined;
  const is = (...ranges) => ranges.some(([first, last = first]) => within(code ?? op, first, last));
  const skip = (count) => Array.from({ length: count }, () => reader.number());
  const skipAddress = () => {
    reader.bytes[reader.at] = 0;
    skip(2);
  };
  if (within(op, LOCAL_GET, LOCAL_TEE)) return { op, local: reader.number() };

  if (op === SIMD) {
    if (is([0, 11], [84, 93])) skipAddress();
    if (is([21, 34], [84, 91])) reader.take(1);
    if (is([12, 13])) reader.take(16);
  } else if (op === BULK) skip(is([0, 7]) ? 0 : is([8], [10], [12], [14]) ? 2 : 1);
  else if (is([0x28, 0x3e])) skipAddress();
  else if (is([2, 4], [0x0c, 0x0d], [0x10], [0x23, 0x26], [0x3f, 0x42], [0xd0], [0xd2])) skip(1);
  else if (op === 0x11) skip(2);
  else if (op === 0x0e) skip(reader.number() + 1);
  else if (op === 0x1c) skip(reader.number());
  else if (is([0x43, 0x44])) reader.take(op === 0x43 ? 4 : 8);
  else if (!is([0, 1], [5], [0x0b], [0x0f], [0x1a, 0x1b], [0x45, 0xc4], [0xd1]))
    throw new Error(`the instruction 0x${op.toString(16)} is not known here`);
  return { op, bytes: reader.bytes.subarray(start, reader.at) };
}

function respellFunction(body, parameters) {
  const reader = new Reader(Buffer.from(body));
  const types = reader.vector(() => Array(reader.number()).fill(reader.byte())).flat();
  const instructions = [];
  while (!reader.isAtEnd) instructions.push(readInstruction(reader));

  const opening = instructions.findIndex((_, start) =>
    OPENS_FRAME.every((op, at) => instructions[start + at]?.op === op),
  );
  const frame = opening < 0 ? -1 : instructions[opening + OPENS_FRAME.length - 1].local;
  /** The old number of each local, by its new number. A gap is a local that nothing uses. */
  const locals = Array.from({ length: parameters + types.length }, (_, local) => local);
  if (frame >= parameters && parameters <= FRAME) {
    locals.splice(frame, 1);
    while (locals.length < FRAME) locals.push(undefined);
    locals.splice(FRAME, 0, frame);
  }

  const runs = [];
  for (const local of locals.slice(parameters)) {
    const type = types[local - parameters] ?? I32;
    if (runs.at(-1)?.type === type) runs.at(-1).count += 1;
    else runs.push({ type, count: 1 });
  }
  return sized([
    ...vector(runs.map(({ count, type }) => [...number(count), type])),
    ...instructions.flatMap(({ op, local, bytes }) =>
      bytes ? [...bytes] : [op, ...number(locals.indexOf(local))],
    ),
  ]);
}

export function respell(module) {
  const parameterCounts = itemsIn(module, TYPE, (reader) => {
    const [_form, parameters, _results] = [reader.byte(), reader.sized(), reader.sized()];
    return parameters.length;
  });
  const counts = itemsIn(module, FUNCTION, (reader) => parameterCounts[reader.number()]);
  const bodies = bodiesIn(module).map((body, index) => respellFunction(body, counts[index]));
  return withItems(module, CODE, bodies);
}
