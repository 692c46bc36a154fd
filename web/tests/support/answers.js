// Runs the models of `models.js` against their references. It imports nothing, so that a page, a
// worker and Node can all use it.

/** Tensors of the `inputs` of a model's JSON file. */
export const feed = (situ, inputs) =>
  Object.fromEntries(
    Object.entries(inputs).map(([name, { data, shape, dtype }]) => [
      name,
      situ.tensor(data, shape, dtype),
    ]),
  );

/** The largest error of `got`, as a share of the largest value that is wanted. */
export function error(got, { data }) {
  const most = (values) => values.reduce((a, b) => Math.max(a, Math.abs(b)), 0);
  return got.length === data.length
    ? most(data.map((x, at) => Number(got[at]) - x)) / most(data)
    : 1;
}

/** Loads `NAME.onnx` from the folder at this URL, and gives the largest error of its outputs. */
export async function onnxError(situ, folder, name, options) {
  const { inputs, outputs } = await (await fetch(`${folder}/${name}.json`)).json();
  const model = await situ.loadOnnx(`${folder}/${name}.onnx`, { cache: false, ...options });
  const got = await situ.tidy(() => model.run(feed(situ, inputs)));
  let worst = 0;
  for (const [output, want] of Object.entries(outputs)) {
    const fits = String(got[output].shape) === String(want.shape);
    worst = Math.max(worst, fits ? error(await got[output].data(), want) : 1);
  }
  situ.dispose([model, got]);
  return worst;
}

/** What the real models give on `device`. */
export async function realAnswers(situ, folder, device, prompt, maxTokens) {
  const errors = {};
  for (const name of ["minilm", "resnet18", "piper"])
    errors[name] = await onnxError(situ, folder, name, { device });
  const options = { device, context: 64, cache: false };
  const model = await situ.loadLanguageModel(`${folder}/smollm2.gguf`, options);
  const reply = model.generate(prompt, { temperature: 0, maxTokens });
  await reply.text();
  const ids = model.encode(prompt);
  model.dispose();
  return { errors, ids, tokens: reply.tokens, ...situ.memory() };
}
