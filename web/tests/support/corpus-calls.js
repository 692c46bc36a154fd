// The call of `situ/full` that each op of the conformance corpus stands for.

const camel = (name) => name.replace(/[_-](.)/g, (_, letter) => letter.toUpperCase());
const each = (names, value) => Object.fromEntries(names.split(" ").map((name) => [name, value]));

const RENAMED = {
  isnan: "isNaN",
  isinf: "isInf",
  isfinite: "isFinite",
  isposinf: "isPosInf",
  isneginf: "isNegInf",
  isclose: "isClose",
  isin: "isIn",
  cast: "to",
  clamp_between: "clip",
  circular_pad: "pad",
  resize: "interpolate",
};

const mode = (a) =>
  camel(a.mode) + (a.alignCorners ? "AlignCorners" : "") + (a.antialias ? "Antialiased" : "");
const rule = (a) => ({ reduce: a.reduce.replace(/^a/, ""), includeSelf: a.includeSelf });
const rnn = ({ numLayers, ...a }) => ({ layers: numLayers, ...a });

/** The arguments that follow `this`, from the other inputs and the args. By default, all in order. */
const ARGUMENTS = {
  ...each("sum prod mean any all logsumexp max min argmax argmin", (_, a) => [a.dim, a.keepdim]),
  ...each("var std", (_, a) => [a.dim, a.keepdim, a.correction]),
  norm: (_, a) => [a.p, a.dim, a.keepdim],
  slice: (_, a) => [a.dim, a.start, a.end, a.step],
  pad: (_, a) => [a.pad, a.mode === "constant" ? a.value : a.mode],
  circular_pad: (_, a) => [a.pad, "circular"],
  ...each("index_select gather scatter scatter_add index_add index_copy", (rest, a) => [
    a.dim,
    ...rest,
  ]),
  index_fill: ([index], a) => [a.dim, index, a.value],
  ...each("scatter_reduce index_reduce", (rest, a) => [a.dim, ...rest, rule(a)]),
  slice_assign: (rest, { dim, ...range }) => [dim, range, ...rest],
  isclose: ([other], a) => [other, a],
  tensordot: ([other], a) => [other, ...a.dims],
  layer_norm: ([w, b], a) => [a.normalizedShape, w, b, a.eps],
  rms_norm: ([w], a) => [a.normalizedShape, w, a.eps],
  group_norm: ([w, b], a) => [a.numGroups, w, b, a.eps],
  batch_norm: ([runningMean, runningVar, weight, bias], a) => [
    { runningMean, runningVar, weight, bias, ...a },
  ],
  attention: ([k, v, mask], a) => [k, v, { mask, causal: a.isCausal, scale: a.scale }],
  ...each(
    "conv1d conv2d conv3d conv_transpose1d conv_transpose2d conv_transpose3d",
    ([w, b], a) => [w, b, a],
  ),
  ...each(
    "max_pool1d max_pool2d max_pool3d avg_pool1d avg_pool2d avg_pool3d unfold2d",
    (_, { kernelSize, ...a }) => [kernelSize, a],
  ),
  fold2d: (_, { outputSize, kernelSize, ...a }) => [outputSize, kernelSize, a],
  ...each("interpolate resize", (_, a) => [a.size, mode(a)]),
  grid_sample: ([grid], { paddingMode, ...a }) => [grid, { padding: paddingMode, ...a }],
  lstm: ([lengths, h, c, ...weights], a) => [weights, h && [h, c], lengths, rnn(a)],
  gru: ([lengths, h, ...weights], a) => [weights, h, lengths, rnn(a)],
  ...each(
    "mse_loss l1_loss soft_margin_loss multilabel_soft_margin_loss cross_entropy nll_loss binary_cross_entropy binary_cross_entropy_with_logits",
    ([target, weight, posWeight], a) => [target, { weight, posWeight, ...a }],
  ),
  kl_div: ([target], a) => [target, { ...a, reduction: a.reduction.replace("hmean", "hMean") }],
  smooth_l1_loss: ([target], { beta, ...a }) => [target, beta, a],
  huber_loss: ([target], { delta, ...a }) => [target, delta, a],
  multi_margin_loss: ([target, weight], { margin, ...a }) => [target, margin, { weight, ...a }],
  ...each(
    "hinge_embedding_loss margin_ranking_loss cosine_embedding_loss triplet_margin_loss",
    (rest, { margin, ...a }) => [...rest, margin, a],
  ),
  ctc_loss: ([targets], { inputLengths, targetLengths, ...a }) => [
    targets,
    inputLengths,
    targetLengths,
    a,
  ],
};

function indexOf(entries, tensors) {
  const left = [...tensors];
  const range = ([start, end, step]) => ({ start, end, step });
  return entries.map((x) => (x === "tensor" ? left.shift() : Array.isArray(x) ? range(x) : x));
}

const hasMask = (tensors) => tensors.some(({ dtype }) => dtype === "bool");
const allOf = ({ values, indices, inverse, counts }) => [values, indices, inverse, counts];
const frames = (window, { nFft, padMode, ...a }) => [
  nFft,
  { window, padMode: padMode === "constant" ? 0 : padMode, ...a },
];

/** Where vectors have no one sign or order, the corpus has functions of them that do not mind. */
function decompositions({ arange, linalg }) {
  const weighted = (vectors) => vectors.mul(arange(1, vectors.shape.at(-1) + 1, vectors.device));
  const order = (values) => values.real().add(values.imag().mul(0.3)).argsort();
  return {
    eigh([x]) {
      const [values, vectors] = linalg.eigh(x);
      return [values, weighted(vectors).matmul(vectors.adjoint())];
    },
    svd([x]) {
      const [u, s, vh] = linalg.svd(x);
      return [s, weighted(u).matmul(vh)];
    },
    svd_full([x]) {
      const [u, s, vh] = linalg.svdFull(x);
      return [s, u.matmul(u.adjoint()), vh.matmul(vh.adjoint())];
    },
    eigvals([x]) {
      const values = linalg.eigvals(x);
      return values.gather(-1, order(values));
    },
    eig([x]) {
      const [values, vectors] = linalg.eig(x);
      const columns = order(values).unsqueeze(-2).expand(vectors.shape);
      return [values.gather(-1, order(values)), vectors.abs().gather(-1, columns)];
    },
  };
}

/** The ops that are not one method, or one function of their inputs and args in order. */
const calls = (situ) => ({
  ...decompositions(situ),
  arange: (_, a) => situ.arange(a.start, a.end, a.step, { dtype: a.dtype }),
  eye: (_, a) => situ.eye([a.n, a.m ?? a.n], a.dtype),
  full: (_, a) =>
    situ.full(a.shape, Number.isInteger(a.value) ? BigInt(a.value) : a.value, a.dtype),
  gelu: ([x], a) => (a.approximate === "tanh" ? x.geluTanh() : x.gelu()),
  cat: (inputs, a) => situ.cat(inputs, a.dim),
  stack: (inputs, a) => situ.stack(inputs, a.dim),
  hstack: (inputs) => situ.hstack(inputs),
  vstack: (inputs) => situ.vstack(inputs),
  broadcast_tensors: (inputs) => situ.broadcastTensors(inputs),
  meshgrid: (inputs, a) => situ.meshgrid(inputs, a.indexing),
  einsum: (inputs, a) => situ.einsum(a.equation, inputs),
  repeat_interleave: ([x, n], a) =>
    n.dtype ? x.repeatInterleaveBy(n, a.dim) : x.repeatInterleave(n, a.dim),
  index: ([x, ...rest], a) => x[hasMask(rest) ? "indexAsync" : "index"](indexOf(a.index, rest)),
  index_put: ([x, values, ...rest], a) =>
    x[hasMask(rest) ? "indexPutAsync" : "indexPut"](indexOf(a.index, rest), values, a.accumulate),
  unique: ([x], a) => x.unique(a.dim).then(allOf),
  unique_consecutive: ([x]) => x.uniqueConsecutive().then(allOf),
  stft: ([x, window], a) => situ.fft.stft(x, ...frames(window, a)),
  istft: ([x, window], a) => situ.fft.istft(x, ...frames(window, a)),
  solve_triangular: ([x, b], { unit, upper }) =>
    situ.linalg.solveTriangular(x, b, camel((unit ? "unit_" : "") + (upper ? "upper" : "lower"))),
});

/** A function from an op's name, inputs and args to its outputs, or to a promise of them. */
export function corpusCaller(situ) {
  const special = calls(situ);
  return (spelled, inputs, args = {}) => {
    // The prefix only gives an op the tolerance that it needs with complex numbers.
    const op = spelled.replace(/^complex_/, "");
    const a = Object.fromEntries(Object.entries(args).map(([key, value]) => [camel(key), value]));
    if (special[op]) return special[op](inputs, a);
    const [name, [x, ...rest]] = [RENAMED[op] ?? camel(op), inputs];
    if (name in situ.Tensor.prototype)
      return x[name](...(ARGUMENTS[op]?.(rest, a) ?? [...rest, ...Object.values(a)]));
    if ("norm" in a) return situ.fft[name](x, { length: a.s, axis: a.dim, norm: a.norm });
    return (situ.fft?.[name] ?? situ.linalg?.[name] ?? situ[name])(...inputs, ...Object.values(a));
  };
}
