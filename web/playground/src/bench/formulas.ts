// Plain loops in f64, against which every engine's results are checked.

type Values = Float32Array | Float64Array;

/** The width of one attention head in the encoder layer, as in MiniLM. */
export const HEAD = 32;
export const EPSILON = 1e-5;

export function sum(count: number, term: (at: number) => number): number {
  let total = 0;
  for (let at = 0; at < count; at++) total += term(at);
  return total;
}

function tabulate(count: number, value: (at: number) => number): Float64Array {
  return Float64Array.from({ length: count }, (_, at) => value(at));
}

/** One element of a batch of `[m, k]` by `[k, n]` products. */
export function product(a: Values, b: Values, [m, k, n]: number[], at: number): number {
  const row = Math.floor(at / n) * k;
  const column = Math.floor(at / (m * n)) * k * n + (at % n);
  return sum(k, (i) => a[row + i] * b[column + i * n]);
}

/** Through the power series of the normal distribution, whose terms all have one sign. */
export function gelu(x: number): number {
  if (Math.abs(x) > 8) return Math.max(x, 0);
  let series = 0;
  for (let n = 1, term = x; series + term !== series; n += 2, term *= (x * x) / n) series += term;
  return x * (0.5 + (series * Math.exp((-x * x) / 2)) / Math.sqrt(2 * Math.PI));
}

export function softmax(x: Values, width: number, at: number): number {
  const row = at - (at % width);
  return Math.exp(x[at]) / sum(width, (i) => Math.exp(x[row + i]));
}

export function layerNorm([x, gain, shift]: Values[], at: number): number {
  const width = gain.length;
  const row = at - (at % width);
  const mean = sum(width, (i) => x[row + i]) / width;
  const variance = sum(width, (i) => (x[row + i] - mean) ** 2) / width;
  return ((x[at] - mean) / Math.sqrt(variance + EPSILON)) * gain[at % width] + shift[at % width];
}

/** One element of a 3 × 3 convolution with padding 1, over 64 square channels. */
export function convolution([image, filters]: Values[], side: number, at: number): number {
  const filter = Math.floor(at / side ** 2) * 64 * 9;
  return sum(64 * 9, (tap) => {
    const row = (Math.floor(at / side) % side) + (Math.floor(tap / 3) % 3) - 1;
    const column = (at % side) + (tap % 3) - 1;
    if (Math.min(row, column) < 0 || Math.max(row, column) >= side) return 0;
    return filters[filter + tap] * image[(Math.floor(tap / 9) * side + row) * side + column];
  });
}

/** A BERT layer. Weights are `[from, to]`, and both norms have the same gain and shift. */
export function encoderLayer(inputs: Values[]): Float64Array {
  const [x, qkvWeight, qkvBias, outWeight, outBias, ...rest] = inputs;
  const [upWeight, upBias, downWeight, downBias, gain, shift] = rest;
  const width = gain.length;
  const length = x.length / width;
  const linear = (from: Values, weight: Values, bias: Values) => {
    const sizes = [length, weight.length / bias.length, bias.length];
    const cell = (at: number) => product(from, weight, sizes, at) + bias[at % bias.length];
    return tabulate(length * bias.length, cell);
  };
  const addAndNorm = (a: Values, b: Values) => {
    const both = tabulate(a.length, (at) => a[at] + b[at]);
    return both.map((_, at) => layerNorm([both, gain, shift], at));
  };

  const qkv = linear(x, qkvWeight, qkvBias);
  const mixed = new Float64Array(x.length);
  for (let at = 0; at < x.length; at += HEAD) {
    const [token, head] = [Math.floor(at / width), at % width];
    const part = (which: number, of: number, i: number) => qkv[(of * 3 + which) * width + head + i];
    const score = (key: number) => sum(HEAD, (i) => part(0, token, i) * part(1, key, i));
    const scores = tabulate(length, (key) => score(key) / Math.sqrt(HEAD));
    const shares = scores.map((_, key) => softmax(scores, length, key));
    const value = (i: number) => sum(length, (key) => shares[key] * part(2, key, i));
    mixed.set(tabulate(HEAD, value), at);
  }
  const hidden = addAndNorm(x, linear(mixed, outWeight, outBias));
  const inner = linear(hidden, upWeight, upBias).map(gelu);
  return addAndNorm(hidden, linear(inner, downWeight, downBias));
}
