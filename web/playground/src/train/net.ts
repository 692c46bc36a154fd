// A small classifier of points in the plane, and its training.

import * as situ from "situ/full";
import { Param, type Tensor, tidy } from "situ/full";
import type { Point } from "./points.ts";

const SIZES = [2, 32, 32, 1];
/** The side of the grid on which predictions are drawn. */
const GRID = 56;

export class Net {
  readonly #layers = tidy(() =>
    SIZES.slice(1).map((size, index) => ({
      weight: new Param(
        situ.randn([size, SIZES[index]]).mul(index === 0 ? 2 : SIZES[index] ** -0.5),
      ),
      bias: new Param(situ.randn(size).mul(0.5)),
    })),
  );
  readonly #optimizer = new situ.Adam(0.01);
  readonly #data: { places: Tensor; labels: Tensor; grid: Tensor };

  constructor(points: Point[]) {
    this.#data = tidy(() => {
      const across = situ.linspace(1 / GRID - 1, 1 - 1 / GRID, GRID).expand([GRID, GRID]);
      return {
        places: situ.tensor(points.map(({ x, y }) => [x, y])),
        labels: situ.tensor(points.map(({ label }) => [label])),
        grid: situ.stack([across, across.t()], -1).reshape([-1, 2]),
      };
    });
    this.moveTo(situ.defaultDevice());
  }

  #logits(places: Tensor): Tensor {
    return this.#layers.reduce(
      (x, { weight, bias }, index) => (index === 0 ? x : x.tanh()).linear(weight, bias),
      places,
    );
  }

  /** Takes some steps, and gives the loss before each. */
  train(steps: number): Promise<number[]> {
    const step = () => {
      const loss = this.#logits(this.#data.places).binaryCrossEntropyWithLogits(this.#data.labels);
      this.#optimizer.step(this.#layers, loss.backward());
      return loss.item();
    };
    return Promise.all(Array.from({ length: steps }, () => tidy(step)));
  }

  /** The share of the points that it gets right, and the chance of label 1 across the grid. */
  predict(): Promise<[accuracy: number, chances: number[]]> {
    const { places, labels, grid } = this.#data;
    const read = () =>
      Promise.all([
        this.#logits(places).gt(0).eq(labels).to("f32").mean().item(),
        this.#logits(grid).sigmoid().flatten().toArray<number[]>(),
      ]);
    return situ.noGrad(() => tidy(read));
  }

  moveTo(device: situ.Device): void {
    situ.moveTo([this.#layers, this.#data], device);
  }

  dispose(): void {
    situ.dispose([this.#layers, this.#data, this.#optimizer]);
  }
}
