// Schedules, checkpoints, replays and profiles.

import assert from "node:assert/strict";
import { test } from "node:test";
import * as situ from "situ/full";
import { assertClose, assertFails, assertNoLeak, read, snapshot } from "./support/full.js";

const { nn, Param, Replay, Schedule, tensor, tidy } = situ;

/** A run in which every kind of state matters: draws, statistics, moments and a schedule. */
function startRun(seed) {
  situ.setSeed(seed);
  const model = new nn.Sequential(
    new nn.Linear(4, 8),
    new nn.BatchNorm(8),
    new nn.Dropout(0.2),
    new nn.Linear(8, 3),
  );
  const optimizer = new situ.AdamW(0);
  optimizer.setSchedule(Schedule.cosine(0.05, 20).warmup(3));
  const step = (x, labels) => {
    const loss = model.forward(x).crossEntropy(labels);
    optimizer.step(model, loss.backward());
    return loss;
  };
  return { model, optimizer, step };
}

async function losses(count, step) {
  const all = [];
  while (all.length < count)
    all.push(await tidy(() => step(situ.randn([6, 4]), situ.randint(0, 3, [6])).item()));
  return all;
}

test("a cosine schedule takes PyTorch's steps", async () => {
  const [a, b] = [
    [1, -0.5, 0.25],
    [0.1, -2],
  ].map((x) => new Param(tensor(x)));
  const optimizer = new situ.Sgd(1);
  optimizer.setSchedule(Schedule.cosine(0.05, 6).floor(0.01));
  for (let i = 0; i < 6; i++)
    optimizer.step([a, b], a.pow(4).sum().add(b.mul(3).sin().sum()).backward());
  const file = await situ.loadSafetensors(read("tests/data/layers.safetensors"));
  await assertClose(situ.cat([a, b]), file.get("optim/cosine"), 1e-6);

  const warm = Schedule.cosine(0.1, 110).warmup(10);
  assert.deepEqual(
    [0, 9, 60, 500].map((step) => warm.at(step)),
    [0.01, 0.1, 0.05, 0],
  );
  await assertFails(() => Schedule.cosine(0.1), "Argument", /^cosine: `steps` must be an integer/);
  await assertFails(() => optimizer.setSchedule(0.1), "Argument", /must be a `Schedule`, not 0.1/);
});

test("a resumed run continues bit for bit", () =>
  assertNoLeak(async () => {
    const first = startRun(1);
    await losses(4, first.step);
    const saving = situ.saveCheckpoint(first.model, first.optimizer);
    const want = await losses(4, first.step);

    const second = startRun(2);
    await situ.loadCheckpoint(saving, second.model, second.optimizer);
    assert.equal(second.optimizer.steps, 4);
    assert.deepEqual(await losses(4, second.step), want);
    assert.deepEqual(await snapshot(second.model), await snapshot(first.model));
    situ.dispose([first, second]);
  }));

function fixtureModel() {
  const tied = {
    embedding: new nn.Embedding(5, 3, { to: "f16" }),
    head: new nn.Linear(3, 5, { to: "f16" }),
  };
  tied.head.weight = tied.embedding.weight;
  return [tied, new nn.BatchNorm(5)];
}

for (const version of [1, 2]) {
  test(`the checkpoint that Rust wrote in format ${version} opens, and is written back the same`, async () => {
    const bytes = read(`tests/fixtures/checkpoint-${version}.safetensors`);
    const [model, served, optimizer] = [fixtureModel(), fixtureModel(), new situ.Adam(0.1)];
    await situ.loadCheckpoint(bytes, model, optimizer);
    await situ.loadCheckpoint(bytes, served);
    assert.equal(optimizer.steps, 3);
    assert.deepEqual(await snapshot(served), await snapshot(model));

    const want = await situ.loadSafetensors(bytes);
    const got = await situ.loadSafetensors(situ.saveCheckpoint(model, optimizer));
    if (version === 2) assert.deepEqual([...got.keys()].sort(), [...want.keys()].sort());
    for (const [name, x] of got) {
      // The fixture's model was on a GPU, which had a generator of its own.
      if (name === "situ.version" || name === "situ.generator.cpu") continue;
      assert.equal(x.dtype, want.get(name).dtype, name);
      await assertClose(x, want.get(name), 0, name);
    }
  });
}

test("a file that is not this run's checkpoint is refused, and changes nothing", async () => {
  const { model, optimizer } = startRun(1);
  const [before, other] = [await snapshot(model), read("tests/fixtures/checkpoint-2.safetensors")];
  await assertNoLeak(async () => {
    const load = (file) => () => situ.loadCheckpoint(file, model, optimizer);
    await assertFails(
      load(before),
      "Format",
      /^loadCheckpoint: the file is not a checkpoint; .* use `loadTensors`/,
    );
    await assertFails(load(other), "Format", /do not fit the model; missing: "0.weight"/);
    await assertFails(load(other.subarray(0, -1)), "Format", /truncated/);
    await assertFails(
      () => situ.saveCheckpoint(model),
      "Argument",
      /`optimizer` must be an optimizer/,
    );
  });
  assert.deepEqual(await snapshot(model), before);
});

test("replays give the bits of plain code, and notice a new rate and a new mode", () =>
  assertNoLeak(async () => {
    const course = async ({ model, optimizer }, step) => {
      const all = await losses(8, step);
      optimizer.learningRate = 0.5;
      all.push(...(await losses(4, step)));
      model.eval();
      return [...all, ...(await losses(4, step)), optimizer.steps, await snapshot(model)];
    };
    const plain = startRun(3);
    const want = await course(plain, plain.step);

    const run = startRun(3);
    let calls = 0;
    const replay = new Replay([run.model, run.optimizer], (x, y) => (calls++, run.step(x, y)));
    assert.deepEqual(await course(run, (x, y) => replay.run(x, y)), want);
    assert.deepEqual([replay.obstacle, replay.replays, calls], [undefined, 9, 7]);
    situ.dispose([plain, run, replay]);
  }));

test("a step that a replay would get wrong stays plain code, and says why", async () => {
  const [state, hidden] = [{ count: 0 }, situ.randn([2])];
  await hidden.ready();
  const counting = new Replay(state, (x) => [x.add(state.count++)]);
  const capturing = new Replay({}, (x) => x.mul(hidden));
  for (let i = 0; i < 5; i++) {
    assert.equal(await counting.run(tensor(1))[0].item(), 1 + i);
    capturing.run(situ.randn([2]));
  }
  assert.deepEqual([counting.replays, capturing.replays], [0, 0]);
  assert.match(counting.obstacle, /the step changes "count" in its state/);
  assert.match(capturing.obstacle, /state/);

  const [factors, optimizer] = [Float32Array.of(1), new situ.Sgd(1)];
  const scaling = new Replay({ factors }, (x) => x.mul(factors[0]));
  const asking = new Replay({ optimizer }, (x) => x.mul(optimizer.steps));
  for (const factor of [2, 2, 2, 2, 100]) {
    factors[0] = factor;
    assert.equal(await scaling.run(situ.ones([])).item(), factor);
    asking.run(situ.ones([]));
  }
  assert.deepEqual([scaling.replays > 0, asking.replays], [true, 0]);
  assert.match(asking.obstacle, /count of steps/);

  const thrown = new RangeError("mine");
  assert.throws(() => new Replay({}, () => assert.fail(thrown)).run(), thrown);
  await assertFails(
    () => new Replay({}, () => 3).run(),
    "Argument",
    /result` must be a tensor.* not 3/,
  );
  await assertFails(() => new Replay({}, async () => {}), "Argument", /cannot be async/);
  await assertFails(() => counting.run(1), "Argument", /^run: `inputs` must be a tensor, not 1/);
});

test("a profile counts the kernels of async work, slowest first", async () => {
  const x = situ.randn([32, 32]);
  await x.ready();
  const { rows, totalMs, trace } = await situ.profile("cpu", async () => {
    for (let i = 0; i < 3; i++) await tidy(() => x.matmul(x).sum().item());
  });
  const product = rows.find(({ name }) => name === "matmul");
  assert.deepEqual([product.calls, product.flops], [3, 3 * 2 * 32 ** 3]);
  const times = rows.map(({ ms }) => ms);
  assert.deepEqual(
    times,
    times.toSorted((a, b) => b - a),
  );
  assert.ok(Math.abs(times.reduce((sum, ms) => sum + ms) - totalMs) < 1e-6);
  assert.ok(JSON.parse(trace).traceEvents.length > 3);
  await assert.rejects(
    situ.profile("cpu", () => Promise.reject(new RangeError("mine"))),
    RangeError,
  );
});

test("autocast multiplies in half precision, and sums in f32", () => {
  const x = situ.randn([2, 2]);
  const dtypes = situ.autocast("f16", () => [x.matmul(x).dtype, x.matmul(x).sum().dtype]);
  assert.deepEqual([...dtypes, x.matmul(x).dtype], ["f16", "f32", "f32"]);
});
