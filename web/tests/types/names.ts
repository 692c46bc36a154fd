// Which names of dtypes, devices and options compile. `package.test.js` checks it, and never runs it.

import * as situ from "situ";
import { arange, device, Kernel, loadSafetensors, moveTo, tensor, zeros } from "situ";

declare const [typed, index, flag]: [string, number, boolean];
declare const [dtype, name, options]: [situ.DType, situ.DeviceName, situ.Options | undefined];
const [x, gpu] = [zeros([2]), device("gpu")];

export const right: unknown[] = [
  [x.to("f16"), x.to("gpu:0 bf16 grad"), x.to("nograd channels_last cpu i64"), x.to("gpu:1")],
  [x.to("float32"), x.to(" CPU, half "), x.to(flag ? "cpu" : "gpu f16"), x.copyTo(options)],
  [x.to(typed), x.to(`${typed} f16`), x.to(`gpu:${index}`), x.to(`${name} ${dtype}`)],
  [x.to(gpu), x.to(x), x.to(x.dtype), x.to(gpu.name), x.to(`${gpu} f16`), x.to(gpu.kind)],
  [x.to({ device: typed }), x.to({ device: "gpu", dtype }), x.to({ device: gpu, grad: true })],
  [x.to({ device: name }), zeros([1], { device: flag ? "gpu" : "cpu", dtype })],
  <D extends situ.DType, N extends situ.DeviceName>(own: D, at: N) => zeros([1], at).to(own),
  x.data().then((values): ArrayBuffer => values.buffer),
  [tensor([1], "i32"), tensor([1], [1], "gpu"), tensor([1], [1]), arange(1, 5, "u8"), arange(1, 5)],
  [device(typed), device(name), ["cpu", "gpu"].map(device), situ.setDefaultDevice(gpu)],
  situ.withDefaultDevice<number>("cpu", () => 1),
  [loadSafetensors("file", { to: "gpu f16" }), moveTo([x], "grad")],
  ["gpu f16 grad", "i32 cpu", { device: "gpu:0" }] satisfies situ.Options[],
  new Kernel("k", "", { inputs: { x: "vec4<f32>" }, outputs: { y: "atomic<u32>", z: "vec2f" } }),
  new Kernel("k", "", { outputs: { y: typed }, params: { n: "u32" } }) satisfies Kernel,
];

const kernel: Kernel = new Kernel("k", "", { outputs: { y: "f32" } });

export const wrong: unknown[] = [
  // @ts-expect-error
  x.matmul(2),
  // @ts-expect-error
  x.to("f33"),
  // @ts-expect-error
  x.to("gup"),
  // @ts-expect-error
  x.to("gpu f61"),
  // @ts-expect-error
  x.to("gpu:first"),
  // @ts-expect-error
  x.to("cpu gpu"),
  // @ts-expect-error
  x.to("f16 f32"),
  // @ts-expect-error
  x.to("cuda"),
  // @ts-expect-error
  x.to(flag ? "cpu" : "gup"),
  // @ts-expect-error
  x.to(`${typed} f61`),
  // @ts-expect-error
  x.to({ device: "f32" }),
  // @ts-expect-error
  x.to({ dtype: "f33" }),
  // @ts-expect-error
  x.copyTo("gard"),
  // @ts-expect-error
  zeros([2], "i16"),
  // @ts-expect-error
  tensor([1], "flaot"),
  // @ts-expect-error
  tensor([1], [1], "flaot"),
  // @ts-expect-error
  arange(5, "gup"),
  // @ts-expect-error
  situ.randint(0, 2, [2], "gup"),
  // @ts-expect-error
  device("gup"),
  // @ts-expect-error
  device("gpu f16"),
  // @ts-expect-error
  situ.setDefaultDevice("gup"),
  // @ts-expect-error
  situ.withDefaultDevice("gup", () => 1),
  // @ts-expect-error
  moveTo([x], "gup"),
  // @ts-expect-error
  loadSafetensors("file", { to: "gup" }),
  // @ts-expect-error
  "gpu f61" satisfies situ.Options,
  // @ts-expect-error
  kernel.run([], { outputs: [], workgroups: 1, device: "gup" }),
  // @ts-expect-error
  new Kernel("k", "", { outputs: { y: "f33" } }),
  // @ts-expect-error
  new Kernel("k", "", { outputs: { y: "f32" }, params: { n: "vec2f" } }),
];
