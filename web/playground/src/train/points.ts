import { seeded } from "../random.ts";

export interface Point {
  x: number;
  y: number;
  label: 0 | 1;
}

const COUNT = 256;

/** Each gives a point of a label, from how far `along` the set it is and a source of noise. */
const SETS: Record<string, (label: number, along: number, random: () => number) => number[]> = {
  Spirals(label, along, random) {
    const radius = 0.1 + 0.8 * along + 0.035 * random();
    return polar(radius, 10 * along + Math.PI * label);
  },
  Rings(label, along, random) {
    const ring = 2 * Math.floor(2 * along) + label;
    return polar(0.14 + 0.24 * ring + 0.05 * random(), Math.PI * random());
  },
  Squares(label, _, random) {
    const [column, row] = [random(), random()].map((at) => Math.floor(2 * at));
    const square = [column, (row & ~1) + ((column + label) & 1)];
    return square.map((at) => 0.46 * (at + 0.5 + 0.42 * random()));
  },
};

export const setNames = Object.keys(SETS);

function polar(radius: number, angle: number): number[] {
  return [radius * Math.cos(angle), radius * Math.sin(angle)];
}

/** Points in [-1, 1]², half of each label. */
export function makePoints(setName: string): Point[] {
  const random = seeded(1);
  return Array.from({ length: COUNT }, (_, index) => {
    const label = index % 2 === 0 ? 0 : 1;
    const [x, y] = SETS[setName](label, index / COUNT, random);
    return { x, y, label };
  });
}
