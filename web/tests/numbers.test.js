// Plain numbers beside tensors of integers and bools. BigInt arithmetic gives the right values.

import assert from "node:assert/strict";
import { test } from "node:test";
import * as situ from "situ";

await situ.init();
const { tensor } = situ;

const floorDivide = (a, b) => a / b - BigInt(a % b !== 0n && a < 0n !== b < 0n);
const OPS = {
  add: (a, b) => a + b,
  sub: (a, b) => a - b,
  mul: (a, b) => a * b,
  floorDivide,
  remainder: (a, b) => a - floorDivide(a, b) * b,
  maximum: (a, b) => (a > b ? a : b),
  minimum: (a, b) => (a < b ? a : b),
  bitwiseAnd: (a, b) => a & b,
  bitwiseOr: (a, b) => a | b,
  bitwiseXor: (a, b) => a ^ b,
  eq: (a, b) => a === b,
  lt: (a, b) => a < b,
  ge: (a, b) => a >= b,
};
const POWERS = { pow: (a, b) => a ** b, shiftLeft: (a, b) => a << b, shiftRight: (a, b) => a >> b };
const ELEMENTS = {
  bool: [0, 1],
  u8: [0, 1, 100, 255],
  i8: [-128, -1, 0, 127],
  u32: [0, 100, 2 ** 31, 2 ** 32 - 1],
  // It keeps its dtype, so its own ends would wrap.
  i32: [-1, 0, 1],
};
const NUMBERS = [1, 2, 127, 128, 255, 256, 2 ** 23, 2 ** 30, 2 ** 31 + 1, 2 ** 32, 2 ** 45];

for (const [dtype, elements] of Object.entries(ELEMENTS)) {
  test(`a whole number gives the exact result with ${dtype}, or an error that says to convert`, async () => {
    const x = tensor(elements, dtype);
    const cases = [
      ...Object.entries(OPS).flatMap((op) =>
        NUMBERS.flatMap((n) => [
          [...op, n],
          [...op, -n],
        ]),
      ),
      ...Object.entries(POWERS).flatMap((op) => [0, 1, 2, 4, 8, 24, 30].map((n) => [...op, n])),
    ];
    for (const [op, exact, number] of cases) {
      const name = `${dtype}.${op}(${number})`;
      let result;
      try {
        result = x[op](number);
      } catch ({ message }) {
        assert.match(message, /\.to\("(f32|i32)"\)/, name);
        assert.ok(["mul", "pow"].includes(op) || (dtype === "bool" && op === "sub"), name);
        continue;
      }
      const wanted = elements.map((element) => BigInt(exact(BigInt(element), BigInt(number))));
      assert.deepEqual(Array.from(await result.data(), BigInt), wanted, name);
    }
  });
}

test("pixels are normalised as they would be in floats", async () => {
  const pixels = tensor(Uint8Array.of(0, 100, 255));
  assert.deepEqual(await pixels.sub(128.0).toArray(), [-128, -28, 127]);
  assert.deepEqual(
    await pixels.mul(2.0).sub(255.0).div(256.0).toArray(),
    [-255, -55, 255].map((x) => x / 256),
  );
  assert.deepEqual(await tensor([2, 4], "i32").pow(-1.0).toArray(), [0.5, 0.25]);
  assert.deepEqual(await pixels.sub(128n).toArray(), [128, 228, 127]);
});

test("a tensor keeps its dtype where it can, and its place always", () => {
  const [ids, pixels] = [tensor([1], "i32"), tensor([1], "u8")];
  const mask = ids.gt(0);
  const dtypes = {
    i32: [ids.mul(2), ids.add(-0), ids.clamp(-0, 0), situ.where(mask, ids, -0), pixels.add(1)],
    u8: [pixels.add(1n), pixels.shiftRight(1), pixels.bitwiseAnd(15), pixels.clamp(1, 9)],
    i64: [ids.add(2 ** 31), mask.mul(2), pixels.to("u32").sub(1)],
    f32: [ids.mul(2.5), ids.div(2), pixels.add(0.5)],
  };
  for (const [dtype, results] of Object.entries(dtypes))
    assert.deepEqual(new Set(results.map((x) => x.dtype)), new Set([dtype]));
  assert.deepEqual([pixels.add(1).committed, pixels.to("cpu").add(1).committed], [false, true]);
});

test("a number that is stored must fit", () => {
  const [x, mask, index] = [tensor([1], "u8"), tensor([true]), tensor([0n])];
  const stores = [
    (number) => x.maskedFill(mask, number),
    (number) => situ.where(mask, x, number),
    (number) => x.scatter(0, index, number),
    (number) => x.pad([1, 0], number),
    (number) => x.clamp(number),
    (number) => situ.full([1], number, "u8"),
    (number) => situ.arange(number, number + 1, "u8"),
    (number) => tensor([number], "u8"),
  ];
  for (const store of stores)
    for (const number of [-1, 256]) assert.throws(() => store(number), /u8/, String(store));
});
