// Each engine as a page uses it. `open` loads it and a model, and gives a function that runs that.

import { error, feed } from "../../tests/support/answers.js";

const PEERS = "/web/bench/models/node_modules";
const ARRAYS = { float32: Float32Array, int64: BigInt64Array };
const CONTEXT = 512;

async function situOnnx(url, device, inputs) {
  const situ = await import("/web/dist/full.js");
  await situ.init();
  const model = await situ.loadOnnx(url, { device, cache: false });
  const given = feed(situ, inputs);
  return async () => {
    const outputs = await model.run(given);
    return Object.values(outputs)[0]
      .data()
      .finally(() => situ.dispose(outputs));
  };
}

/** `build` names one of its scripts. */
const onnxRuntime = (build) => async (url, device, inputs) => {
  const ort = await import(`${PEERS}/onnxruntime-web/dist/${build}.min.mjs`);
  Object.assign(ort.env, { logLevel: "error" }).wasm.numThreads = 1;
  const executionProviders = [device === "gpu" ? "webgpu" : "wasm"];
  const session = await ort.InferenceSession.create(url, {
    executionProviders,
    logSeverityLevel: 3,
  });
  const given = {};
  for (const [name, { dtype, data, shape }] of Object.entries(inputs))
    given[name] = new ort.Tensor(
      dtype,
      ARRAYS[dtype].from(dtype === "int64" ? data.map(BigInt) : data),
      shape,
    );
  return async () => Object.values(await session.run(given))[0].data;
};

async function situLanguage(url, device) {
  const situ = await import("/web/dist/full.js");
  await situ.init();
  const model = await situ.loadLanguageModel(url, { device, context: CONTEXT, cache: false });
  return (prompt, maxTokens) => model.generate(prompt, { maxTokens, temperature: 0 }).text();
}

async function wllama(url, device) {
  const { Wllama } = await import(`${PEERS}/@wllama/wllama/esm/index.min.js`);
  const lines = [];
  const note = (...words) => lines.push(words.join(" "));
  const logger = { debug: note, log: note, warn: note, error: note };
  const wasm = new URL(`${PEERS}/@wllama/wllama/esm/wasm/wllama.wasm`, location.href).href;
  const engine = new Wllama({ default: wasm }, { logger, skipVersionCheck: true });
  // It would else fetch another build from a CDN.
  engine.setCompat(null);
  const settings = { n_ctx: CONTEXT, n_threads: 1, n_gpu_layers: device === "gpu" ? 999 : 0 };
  await engine.loadModel([await (await fetch(url)).blob()], { ...settings, warmup: false });
  globalThis.lines = lines;
  if (device === "gpu" && !lines.some((line) => /WebGPU.*model buffer/.test(line)))
    throw new Error("it did not take this adapter");
  return async (prompt, max_tokens) =>
    (await engine.createCompletion({ prompt, max_tokens, temperature: 0 })).choices[0].text;
}

const ENGINES = {
  situOnnx,
  situLanguage,
  wllama,
  ortWasm: onnxRuntime("ort.wasm"),
  ortJsep: onnxRuntime("ort"),
  ortNative: onnxRuntime("ort.jspi"),
};

async function timed(work) {
  const start = performance.now();
  const result = await work();
  return [performance.now() - start, result];
}

let turn;

/** Gives the time from a new page to the first result, which is checked. */
export async function start(engine, name, device, reference) {
  if (reference) {
    const [ms, [run, text]] = await timed(async () => {
      const run = await ENGINES[engine](`/models/${name}.gguf`, device);
      return [run, await run(reference.prompt, 1)];
    });
    if (text !== " Tokyo") throw new Error(`it said ${JSON.stringify(text)}`);
    let round = 0;
    // Each prompt starts with another word, so that no cache holds it.
    turn = async (tokens) => {
      const prompt = `${"abcdefghijklmnopqrstuvwxyz"[round++ % 26]} ${reference.text.slice(0, 280)}`;
      const [reading] = await timed(() => run(prompt, 1));
      const [again] = await timed(() => run(prompt, 1));
      const [writing] = await timed(() => run(prompt, 1 + tokens));
      return [reading, (writing - again) / tokens];
    };
    return ms;
  }
  const { inputs, outputs } = await (await fetch(`/models/${name}.json`)).json();
  const [ms, [run, first]] = await timed(async () => {
    const run = await ENGINES[engine](`/models/${name}.onnx`, device, inputs);
    return [run, await run()];
  });
  const off = error(first, Object.values(outputs)[0]);
  if (!(off < 1e-2)) throw new Error(`its answer is off by ${off}`);
  turn = async () => [(await timed(run))[0]];
  return ms;
}

/** The times of one more run. */
export const again = (tokens) => turn(tokens);
