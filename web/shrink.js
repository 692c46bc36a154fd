// Two changes that make a wasm module compress better, and leave its behaviour alone.

const [CUSTOM, IMPORT, CODE] = [0, 2, 10];
const FUNCTION = 0;
/** Functions are alike if they share runs of this many bytes. */
const RUN = 6;
/** A run that more functions have than this is always near, and tells nothing. */
const COMMON = 60;
/** Most of the 32 KB that gzip looks back. */
const WINDOW = 24_000;

function* sections(bytes) {
  for (let at = 8; at < bytes.length;) {
    const [size, start] = readNumber(bytes, at + 1);
    yield {
      id: bytes[at],
      whole: bytes.subarray(at, start + size),
      body: bytes.subarray(start, start + size),
    };
    at = start + size;
  }
}

function readNumber(bytes, at) {
  let value = 0;
  for (let shift = 0; ; shift += 7) {
    value |= (bytes[at] & 127) << shift;
    if (bytes[at++] < 128) return [value, at];
  }
}

const number = (value) => (value < 128 ? [value] : [(value & 127) | 128, ...number(value >> 7)]);
const sized = (bytes) => [...number(bytes.length), ...bytes];

function bodiesIn(code) {
  let [count, at] = readNumber(code, 0);
  return Array.from({ length: count }, () => {
    const [size, start] = readNumber(code, at);
    return code.subarray(start, (at = start + size));
  });
}

/** Greedily takes the function that has the largest share of its runs in the window behind it. */
function similarOrder(bodies) {
  const runs = bodies.map(
    (body) =>
      new Set(Array.from({ length: body.length - RUN + 1 }, (_, i) => body.readUIntLE(i, RUN))),
  );
  const owners = new Map();
  runs.forEach((own, index) =>
    own.forEach((run) => owners.get(run)?.push(index) ?? owners.set(run, [index])),
  );
  const shared = bodies.map(() => 0);
  const inWindow = new Map();
  const count = (index, change) => {
    for (const run of runs[index]) {
      if (owners.get(run).length > COMMON) continue;
      const before = inWindow.get(run) ?? 0;
      inWindow.set(run, before + change);
      if (before === 0 || before + change === 0)
        for (const owner of owners.get(run)) shared[owner] += change;
    }
  };
  const score = (index) => shared[index] / (runs[index].size + 20);
  const [order, left] = [[], new Set(bodies.keys())];
  for (let oldest = 0, bytes = 0; left.size > 0;) {
    const next = [...left].reduce((best, index) => (score(index) > score(best) ? index : best));
    left.delete(next);
    order.push(next);
    count(next, 1);
    for (
      bytes += bodies[next].length;
      bytes > WINDOW && oldest < order.length - 1;
      bytes -= bodies[order[oldest++]].length
    )
      count(order[oldest], -1);
  }
  return order;
}

/** Names the functions so that, once Binaryen has sorted them by name, similar ones lie together. */
export function nameInOrder(bytes) {
  const all = [...sections(bytes)];
  const imported = WebAssembly.Module.imports(new WebAssembly.Module(bytes)).filter(
    ({ kind }) => kind === "function",
  ).length;
  const order = similarOrder(bodiesIn(all.find(({ id }) => id === CODE).body));
  const ranks = [];
  order.forEach((index, rank) => (ranks[index] = rank));
  const entries = ranks.flatMap((rank, index) => [
    ...number(imported + index),
    ...sized(Buffer.from(`f${String(rank).padStart(6, "0")}`)),
  ]);
  const names = [...sized(Buffer.from("name")), 1, ...sized([...number(ranks.length), ...entries])];
  const kept = all
    .filter(({ id, body }) => id !== CUSTOM || body.includes("target_features"))
    .map(({ whole }) => whole);
  return Buffer.concat([bytes.subarray(0, 8), ...kept, Buffer.from([CUSTOM, ...sized(names)])]);
}

/** Renames the imports, whose names hold hashes, in a module and in the script that supplies them. */
export function shortenImports(bytes, script) {
  const short = new Map();
  const rewrite = ({ id, whole, body }) => {
    if (id !== IMPORT) return whole;
    let [count, at] = readNumber(body, 0);
    const take = () => {
      const [size, start] = readNumber(body, at);
      return body.subarray(start, (at = start + size));
    };
    const entries = Array.from({ length: count }, (_, index) => {
      const [module, name] = [take(), take()];
      if (body[at] !== FUNCTION) throw new Error(`the import ${name} is not a function`);
      short.set(String(name), `$${index.toString(36)}`);
      const type = body.subarray(at, (at = readNumber(body, at + 1)[1]));
      return [...sized(module), ...sized(Buffer.from(short.get(String(name)))), ...type];
    });
    return Buffer.from([id, ...sized([...number(count), ...entries.flat()])]);
  };
  const module = Buffer.concat([bytes.subarray(0, 8), ...[...sections(bytes)].map(rewrite)]);
  return [module, script.replace(/\b__wb\w+/g, (name) => short.get(name) ?? name)];
}
