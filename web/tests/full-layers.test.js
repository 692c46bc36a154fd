// The layers of `nn`, against PyTorch's in `tests/data/layers.safetensors`.

import assert from "node:assert/strict";
import { test } from "node:test";
import * as situ from "situ/full";
import { assertClose, assertFails, assertNoLeak, read, snapshot } from "./support/full.js";

const { nn, randn, tensor, tidy } = situ;
const file = await situ.loadSafetensors(read("tests/data/layers.safetensors"));
const under = (prefix) =>
  new Map(
    [...file]
      .filter(([name]) => name.startsWith(prefix))
      .map(([name, x]) => [name.slice(prefix.length), x]),
  );

class CrossAttention extends nn.MultiheadAttention {
  forward(x) {
    return tidy(() => this.attend(x, x.slice(1, 0, 3), x.slice(1, 0, 3).mul(2)));
  }
}

const LAYERS = {
  linear: () => new nn.Linear(4, 3),
  embedding: () => new nn.Embedding(4, 3),
  conv1d: () => new nn.Conv1d(2, 3, 3, { stride: 2, bias: false }),
  conv2d: () => new nn.Conv2d(4, 6, [2, 3], { padding: 1, groups: 2 }),
  conv_transpose2d: () => new nn.ConvTranspose2d(4, 2, 3, { stride: 2, groups: 2 }),
  layer_norm: () => new nn.LayerNorm([3, 4]),
  rms_norm: () => new nn.RmsNorm(4, { eps: 0.01 }),
  group_norm: () => new nn.GroupNorm(2, 4),
  batch_norm: () => new nn.BatchNorm(3, { momentum: 0.3 }),
  self_attention: () => new nn.MultiheadAttention(8, 2),
  cross_attention: () => new CrossAttention(8, 2),
  sequential: () => new nn.Sequential(new nn.Linear(4, 3), (x) => x.tanh(), new nn.BatchNorm(3)),
};

for (const [name, make] of Object.entries(LAYERS)) {
  test(`${name} takes PyTorch's state, and gives its outputs, gradients and statistics`, () =>
    assertNoLeak(async () => {
      const [layer, want] = [make(), under(`${name}/`)];
      situ.loadTensors(layer, under(`${name}/before/`));
      const y = layer.forward(want.get("x"));
      const gradients = tidy(() => y.sin().sum().backward());
      await assertClose(y, want.get("train"), 1e-5, "train");

      const parameters = situ.parameters(layer);
      assert.deepEqual([...parameters.keys()].sort(), [...under(`${name}/grad/`).keys()].sort());
      for (const [path, parameter] of parameters) {
        const gradient = gradients.get(parameter);
        await assertClose(gradient, want.get(`grad/${path}`), 1e-4, path);
        gradient.dispose();
      }
      for (const [path, after] of under(`${name}/after/`))
        await assertClose(
          path.split(".").reduce((part, key) => part[key], layer),
          after,
          1e-6,
          path,
        );
      const evaluated = layer.eval().forward(want.get("x"));
      await assertClose(evaluated, want.get("eval"), 1e-5, "eval");
      situ.dispose([layer, y, gradients, evaluated]);
    }));
}

test("recurrent layers take PyTorch's weights by name, and give its outputs", async () => {
  const stored = await situ.loadSafetensors(read("crates/conformance/cases/layers.safetensors"));
  const cases = String(read("crates/conformance/cases/layers.jsonl"))
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line));
  const recurrent = cases.filter(({ op, error }) => (op === "lstm" || op === "gru") && !error);
  assert.ok(recurrent.some(({ args }) => args.num_layers > 1 && args.bidirectional));
  for (const { name, op, inputs, args, outputs } of recurrent) {
    if (inputs.some((input) => input?.view)) continue;
    const [x, lengths, ...weights] = inputs.map((input) => stored.get(input?.tensor));
    const state = weights.splice(0, op === "lstm" ? 2 : 1);
    const { num_layers: layers, batch_first: batchFirst, bias, bidirectional } = args;
    const options = { layers, batchFirst, bias, bidirectional, to: x };
    const layer = new nn[op === "lstm" ? "Lstm" : "Gru"](x.shape[2], weights[1].shape[1], options);
    const roles = ["weight_ih", "weight_hh", ...(bias ? ["bias_ih", "bias_hh"] : [])];
    const names = Array.from({ length: layers }, (_, l) =>
      (bidirectional ? ["", "_reverse"] : [""]).map((way) =>
        roles.map((role) => `${role}_l${l}${way}`),
      ),
    ).flat(2);
    situ.loadTensors(layer, new Map(names.map((key, i) => [key, weights[i]])));
    const got = layer.run(x, op === "lstm" ? state[0] && state : state[0], lengths).flat();
    for (const [i, { tensor: key, tol }] of outputs.entries())
      await assertClose(got[i], stored.get(key), tol.atol + tol.rtol, name);
    assert.ok(got[0].sum().backward().has(layer.weight_hh_l0));
  }
});

test("parameters start within PyTorch's bounds, placed as `to` says", async () => {
  const bounds = [
    [new nn.Linear(100, 50).weight, 0.1],
    [new nn.Conv3d(4, 50, [1, 5, 5]).weight, 0.1],
    [new nn.ConvTranspose1d(50, 20, 5).weight, 0.1],
    [new nn.Gru(3, 100).weight_hh_l0, 0.1],
    [new nn.MultiheadAttention(24, 2).in_proj_weight, 0.25],
  ];
  for (const [weight, bound] of bounds) {
    const [low, high] = [await weight.min().item(), await weight.max().item()];
    assert.ok(
      Math.abs(low / bound + 1) < 0.02 && Math.abs(high / bound - 1) < 0.02,
      `${low} to ${high}`,
    );
  }
  assert.equal(await new nn.MultiheadAttention(4, 2).out_proj.bias.abs().sum().item(), 0);
  const frozen = new nn.BatchNorm(2, { to: "cpu f16 nograd" });
  assert.deepEqual(
    [frozen.weight.dtype, frozen.weight.requiresGrad, frozen.weight.committed],
    ["f16", false, true],
  );
  assert.deepEqual([frozen.running_var.dtype, frozen.num_batches_tracked.dtype], ["f16", "i64"]);
  assert.equal(new nn.Linear(2, 2).weight.committed, false);
});

test("a batch norm outlives the `tidy` that made it, moves whole, and needs no parameters", async () => {
  let norm;
  tidy(() => void (norm = new nn.BatchNorm(1, { affine: false, momentum: 0.5 })));
  for (let i = 0; i < 2; i++) tidy(() => void norm.forward(tensor([[1], [3]])));
  const statistics = [norm.running_mean, norm.running_var, norm.num_batches_tracked];
  assert.deepEqual(await Promise.all(statistics.map((x) => x.item())), [1.5, 1.75, 2]);
  const whole = new nn.BatchNorm(1);
  situ.moveTo(whole, "f64");
  assert.deepEqual([whole.running_mean.dtype, whole.num_batches_tracked.dtype], ["f64", "i64"]);
});

test("dropout stops in every module of a model that leaves training", async () => {
  const model = { blocks: [new nn.Sequential(new nn.Sequential(new nn.Dropout(0.75)))] };
  const x = situ.ones([4000]);
  const dropped = model.blocks[0].forward(x);
  assert.deepEqual(await (await dropped.unique()).values.toArray(), [0, 4]);
  assert.ok(Math.abs((await dropped.mean().item()) - 1) < 0.15);
  nn.setTraining(model, false);
  const kept = model.blocks[0].forward(x);
  assert.ok(await kept.equal(x));
  kept.dispose();
  assert.equal(x.disposed, false);
});

test("an adapter starts at nothing, and then adds alpha / rank times its product", async () => {
  const lora = new nn.Lora(2, 1, 2, { alpha: 4 });
  assert.equal(await lora.forward(tensor([1, 1])).item(), 0);
  situ.loadTensors(lora, {
    "lora_A.weight": tensor([
      [1, 2],
      [3, 4],
    ]),
    "lora_B.weight": tensor([[1, 10]]),
  });
  assert.deepEqual(await lora.delta().toArray(), [[62, 84]]);
  const y = lora.forward(tensor([1, 1], "f16"));
  assert.deepEqual([y.dtype, await y.item()], ["f16", 146]);
});

test("a rotation turns each pair by its position, and a cache attends as one pass does", async () => {
  const turned = new nn.Rotary(4, { base: 100 }).forward(tensor([[1, 1, 0, 0]]), 3);
  await assertClose(
    turned,
    tensor([[Math.cos(3), Math.cos(0.3), Math.sin(3), Math.sin(0.3)]]),
    1e-6,
  );

  const [q, k, v] = [0, 1, 2].map(() => randn([1, 2, 5, 4]));
  const cache = new nn.KvCache([1, 2, 5, 4]);
  const parts = [
    [0, 3],
    [3, 5],
  ].map(([start, end]) => cache.attend(...[q, k, v].map((x) => x.slice(2, start, end))));
  await assertClose(situ.cat(parts, 2), q.attention(k, v, { causal: true }), 1e-5);
  await assertClose(q.slice(2, 3).attention(k, v, { causal: true, position: 3 }), parts[1], 1e-5);
  await assertFails(() => cache.append(k, v), "Argument", /5 more do not fit after 5 of 5/);
  cache.truncate(2);
  assert.deepEqual([cache.length, cache.capacity, cache.contents()[0].shape], [2, 5, [1, 2, 2, 4]]);
});

test("tensors that do not fit are all listed, and change nothing", async () => {
  const model = { fc: new nn.Linear(2, 3), norm: new nn.RmsNorm(3) };
  const before = await snapshot(model);
  const tensors = {
    "fc.weight": situ.ones([2, 3]),
    "norm.weight": situ.zeros([3]),
    step: tensor(1),
  };
  const listed =
    /^loadTensors: .* missing: "fc.bias"; extra: "step"; wrong shape: "fc.weight" is \[2, 3\], not \[3, 2\]$/;
  await assertFails(() => situ.loadTensors(model, tensors), "Format", listed);
  await assertFails(() => situ.loadTensors(model, Promise.resolve()), "Argument", /needs `await`/);
  assert.deepEqual(await snapshot(model), before);
});

test("a layer that is misused names itself and the cause", async () => {
  const misuses = [
    [() => new nn.Linear(2), /^Linear: `outputs` must be an integer of 0 or more, not undefined/],
    [() => new nn.Linear(2, 3, "gpu"), /^Linear: `options` must be an object, not "gpu"/],
    [() => new nn.Linear(2, 3, { device: "cpu" }), /no option `device`; there are: bias to/],
    [() => new nn.Linear(2, 3).forward([1, 2]), /^Linear: `x` must be a tensor, not an array/],
    [
      () => new nn.Conv2d(3, 4, 3, { groups: 2 }),
      /^Conv2d: 3 and 4 channels do not both make 2 groups/,
    ],
    [
      () => new nn.Conv2d(3, 4, [3, 3, 3]),
      /^Conv2d: the kernel size \[3, 3, 3\] is not for 2 axes/,
    ],
    [() => new nn.MultiheadAttention(10, 4), /a width of 10 does not make 4 heads/],
    [() => new nn.Dropout(2), /^Dropout: `probability` must be a number from 0 to 1, not 2/],
    [() => new nn.Sequential([new nn.Dropout()]), /^Sequential: `layer 0` must be .* not an array/],
    [
      () => new nn.Lstm(2, 2).run(randn([1, 1, 2]), [randn([1, 1, 2])]),
      /^Lstm: `state` must be two tensors/,
    ],
  ];
  for (const [work, message] of misuses) await assertFails(work, "Argument", message);
  await assertFails(
    () => new nn.Linear(2, 3, { to: "i32" }),
    "DType",
    /^Linear: parameters are real floats/,
  );
  await assertFails(
    () => new nn.BatchNorm(3).forward(randn([1, 3])),
    "Shape",
    /^BatchNorm: .* use `eval`/,
  );
});
