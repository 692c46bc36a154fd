// Passes the conformance corpus through the bindings of either build. It runs in a page as in Node.

import { corpusCaller } from "./corpus-calls.js";

export const BASIC_FAMILIES =
  "creation unary binary reduction shape indexing linalg nn singular".split(" ");
/** Those that only `situ/full` has the ops for. */
export const FURTHER_FAMILIES = "arrays layers complex fourier algebra".split(" ");

const RUST_NAME = /(?<!(weight|bias)_?[ih]{0,2})(?<=[a-z])_[a-z]|::/;
const SPECIAL = { nan: Number.NaN, inf: Infinity, "-inf": -Infinity };
const parse = (line) =>
  JSON.parse(line, (key, value) =>
    key !== "name" && Object.hasOwn(SPECIAL, value) ? SPECIAL[value] : value,
  );

const isInexact = (x) => /^(b?f|c)/.test(x?.dtype);

/** JavaScript cannot write `2.0` apart from `2` as an operand, nor a number on the left, nor all of an i64. */
function isExpressible(line, { op, inputs = [] }, stored) {
  const call = line.split(/"outputs"|"error"/)[0];
  const areFloats = inputs.length
    ? inputs.some((input) => isInexact(stored.get(input?.tensor)))
    : op !== "arange" && op !== "full";
  const hasWholeFloat = /\d\.0\b|e\+\d/.test(call) && !areFloats;
  return !hasWholeFloat && !/[^.\d]\d{16}/.test(call) && !(inputs[0] && "scalar" in inputs[0]);
}

/** One run of one case. It holds what it makes, since `tidy` cannot span a read. */
class Trial {
  held = [];

  constructor({ situ, device, stored, apply }, spec) {
    Object.assign(this, { situ, device, stored, apply, spec });
  }

  hold(work) {
    const made = this.situ.tidy(() => this.situ.withDefaultDevice(this.device, work));
    this.held.push(made);
    return made;
  }

  /** The stored inputs on the device. Those that `grads` has an entry for are leaves. */
  place(grads = []) {
    const options = (i) => ({ device: this.device, grad: Boolean(grads[i]) });
    const { inputs = [] } = this.spec;
    return this.hold(() =>
      inputs.map((input, i) => this.stored.get(input?.tensor)?.to(options(i))),
    );
  }

  async outputs(placed) {
    const { op, inputs = [], args } = this.spec;
    const viewed = (input, i) =>
      (input?.view ?? []).reduce(
        (x, step) => this.apply(step.op, [x], step.args),
        placed[i] ?? input?.scalar,
      );
    // Beside integers, only a bigint means what Python's integer does.
    const asPython = (value, _, [first]) =>
      Number.isInteger(value) && !isInexact(first) ? BigInt(value) : value;
    const outputs = [
      await this.hold(() => this.apply(op, inputs.map(viewed).map(asPython), args)),
    ].flat();
    this.held.push(outputs);
    return this.hold(() => outputs.map((y) => (y.isComplex?.() ? y.viewAsReal() : y)));
  }

  async compare(role, tensors, expectations) {
    if (tensors.length !== expectations.length)
      throw new Error(`there are ${tensors.length} ${role}s, not ${expectations.length}`);
    for (const [place, expectation] of expectations.entries()) {
      if (!expectation) continue;
      const { tensor, tol, open = [] } = expectation;
      const [got, want] = [tensors[place], this.stored.get(tensor)];
      const [form, wantedForm] = [got, want].map(({ dtype, shape }) => `${dtype}[${shape}]`);
      if (form !== wantedForm) throw new Error(`${role} ${place} is ${form}, not ${wantedForm}`);
      const [values, wanted] = await Promise.all([got.data(), want.data()]);
      const isClose = (a, b) =>
        tol && Number.isFinite(b) && Math.abs(a - b) <= tol.atol + tol.rtol * Math.abs(b);
      const at = wanted.findIndex(
        (b, i) => !Object.is(values[i], b) && !isClose(values[i], b) && !open.includes(i),
      );
      if (at >= 0)
        throw new Error(`element ${at} of ${role} ${place} is ${values[at]}, not ${wanted[at]}`);
    }
  }

  async checkError() {
    const read = async () => Promise.all((await this.outputs(this.place())).map((y) => y.bytes()));
    const error = await read().then(
      () => new Error("it gave values"),
      (thrown) => thrown,
    );
    if (error.kind?.toLowerCase() !== this.spec.error)
      throw new Error(`expected a ${this.spec.error} error, but: ${error.kind} ${error.message}`);
    if (RUST_NAME.test(error.message)) throw new Error(`it has a name of Rust's: ${error.message}`);
  }

  async checkGradients() {
    const { grads, cotangents } = this.spec;
    const leaves = this.place(grads);
    const outputs = await this.outputs(leaves);
    const slopes = this.hold(() => {
      const term = (y, i) => {
        const wide = { device: this.device, dtype: y.dtype === "f64" ? "f64" : "f32" };
        return cotangents[i] ? [y.to(wide).mul(this.stored.get(cotangents[i]).to(wide)).sum()] : [];
      };
      const gradients = outputs
        .flatMap(term)
        .reduce((sum, x) => sum.add(x))
        .backward();
      return grads.map((expectation, i) => expectation && gradients.get(leaves[i]));
    });
    await this.compare("gradient", slopes, grads);
  }

  async check() {
    try {
      if (this.spec.error) return await this.checkError();
      await this.compare("output", await this.outputs(this.place()), this.spec.outputs);
      if (this.spec.grads) await this.checkGradients();
    } finally {
      this.situ.dispose(this.held);
    }
  }
}

/**
 * Checks the values, errors and first derivatives of one family's cases, or of every `every`th.
 *
 * `read(file)` gives a file of `crates/conformance/cases`, as a response, a blob or bytes. A case is
 * skipped if JavaScript cannot write it or the device lacks its dtype, and `untried` lists the ops
 * of which none ran.
 */
export async function passFamily(situ, device, read, family, { every = 1 } = {}) {
  const file = await read(`${family}.jsonl`);
  const lines = (await (file instanceof Response ? file : new Response(file)).text())
    .trim()
    .split("\n");
  const stored = await situ.loadSafetensors(read(`${family}.safetensors`), { to: "cpu" });
  const context = { situ, device, stored, apply: corpusCaller(situ) };
  const [report, tried, all] = [{ passed: 0, skipped: 0, failures: [] }, new Set(), new Set()];
  const isSupported = (entry) => !entry?.tensor || device.supports(stored.get(entry.tensor).dtype);
  for (const line of lines.filter((_, place) => place % every === 0)) {
    const spec = parse(line);
    all.add(spec.op);
    const entries = [...(spec.inputs ?? []), ...(spec.outputs ?? [])];
    if (!isExpressible(line, spec, stored) || !entries.every(isSupported)) {
      report.skipped++;
      continue;
    }
    tried.add(spec.op);
    await new Trial(context, spec).check().then(
      () => report.passed++,
      (error) => report.failures.push(`${spec.name}: ${error.message}`),
    );
  }
  situ.dispose(stored);
  return { ...report, untried: [...all].filter((op) => !tried.has(op)) };
}
