import { init, linspace } from "situ";

const device = await init();

async function cost(length) {
  const x = linspace(-3, 3, length);
  await x.ready();
  const before = device.stats();

  // Six ops, which run as one kernel. There is no jit to call.
  await x.mul(2).add(1).tanh().mul(x).abs().sqrt().ready();

  const after = device.stats();
  const kernels = after.dispatches - before.dispatches;
  const shaders = after.pipelines - before.pipelines;
  console.log(`length ${length}: ${kernels} kernel, ${shaders} compiled`);
}

// Sizes are not part of a shader, so a new length compiles nothing.
for (const length of [1000, 2400, 65536]) await cost(length);
