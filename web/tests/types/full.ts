// Which uses of `situ/full` compile, and that `situ` gains none. `full-types.test.js` checks it.

import * as lean from "situ";
import { Adam, fft, linalg, nn, Replay, Schedule, type Tensor, tensor, zeros } from "situ/full";

const [x, plain] = [zeros([2], "gpu c64"), lean.zeros([2])];
const replay = new Replay({}, (a: Tensor, b: Tensor): [Tensor, Tensor] => [a, b]);

export const right: unknown[] = [
  [x.to("complex128"), tensor([1], "c128"), x.dtype === "c64", x.pad([1, 1], "circular")],
  [x.interpolate(2, "bicubicAlignCorners"), x.attention(x, x, { position: 1 })],
  [x.klDiv(x, { reduction: "batchMean" }), x.index([0, { start: 1 }, x]), linalg.svd(x)[2]],
  [new nn.Linear(1, 2, { to: "gpu f16" }), new nn.Linear(1, 2)] satisfies nn.Linear[],
  [new nn.Lstm(1, 2).weight_hh_l0_reverse.shape, new nn.Sequential((y) => y.relu()).eval()[0]],
  [replay.run(x, x)[1].item(), new Adam(1).setSchedule(Schedule.constant(1).warmup(2))],
];

export const wrong: unknown[] = [
  // @ts-expect-error
  plain.mish(),
  // @ts-expect-error
  plain.to("c64"),
  // @ts-expect-error
  plain.pad([1, 1], "circular"),
  // @ts-expect-error
  plain.interpolate(2, "bicubic"),
  // @ts-expect-error
  plain.attention(plain, plain, { position: 1 }),
  // @ts-expect-error
  new lean.Adam(1).setSchedule,
  // @ts-expect-error
  x.l1Loss(x, { logTarget: true }),
  // @ts-expect-error
  fft.fft(x, { norm: "none" }),
  // @ts-expect-error
  linalg.qr(x)[2],
  // @ts-expect-error
  new nn.Linear(1, 2, { to: "gpu f61" }),
  // @ts-expect-error
  new nn.Conv2d(1, 2, 3, { outputPadding: 1 }),
  // @ts-expect-error
  replay.run(x),
];
