import type { Point } from "./points.ts";

const COLOURS = [
  [240, 138, 36],
  [15, 148, 136],
];

/** Paints a square grid of the chances of label 1, and the points over it. */
export function drawBoundary(canvas: HTMLCanvasElement, chances: number[], points: Point[]): void {
  const side = Math.sqrt(chances.length);
  const pixels = chances.flatMap((chance) => [
    ...COLOURS[chance > 0.5 ? 1 : 0],
    230 * Math.abs(chance - 0.5),
  ]);
  const grid = new OffscreenCanvas(side, side);
  grid.getContext("2d")?.putImageData(new ImageData(Uint8ClampedArray.from(pixels), side), 0, 0);

  const context = canvas.getContext("2d");
  if (!context) return;
  const size = canvas.width;
  context.clearRect(0, 0, size, size);
  context.imageSmoothingQuality = "high";
  context.drawImage(grid, 0, 0, size, size);
  context.strokeStyle = "white";
  context.lineWidth = 2;
  for (const { x, y, label } of points) {
    context.fillStyle = `rgb(${COLOURS[label].join()})`;
    context.beginPath();
    context.arc(((x + 1) * size) / 2, ((y + 1) * size) / 2, 7, 0, 2 * Math.PI);
    context.fill();
    context.stroke();
  }
}

function svg(tag: string, attributes: object, ...children: (Node | string)[]): SVGElement {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, String(value));
  made.append(...children);
  return made;
}

/** Plots the losses of the steps so far, on a logarithmic axis. */
export function drawLossCurve(parent: HTMLElement, losses: number[]): void {
  const decades = Math.min(6, Math.max(2, Math.ceil(-Math.log10(Math.min(1, ...losses)))));
  const steps = Math.max(100, Math.ceil(losses.length / 100) * 100);
  // In percent of the picture, so that it stretches while its text does not.
  const x = (step: number) => 12 + (87 * step) / steps;
  const y = (loss: number) => 3 + 87 * Math.min(1, Math.max(-0.03, -Math.log10(loss) / decades));

  const rules = Array.from({ length: decades + 1 }, (_, decade) => {
    const at = `${y(10 ** -decade)}%`;
    const label = decade < 4 ? (10 ** -decade).toFixed(decade) : `1e-${decade}`;
    return [
      svg("line", { x1: `${x(0)}%`, x2: `${x(steps)}%`, y1: at, y2: at }),
      svg("text", { x: `${x(0)}%`, y: at, dx: -6, dy: 4, "text-anchor": "end" }, label),
    ];
  });
  const curve = svg("polyline", {
    points: losses.map((loss, step) => `${x(step)},${y(loss)}`).join(" "),
    "vector-effect": "non-scaling-stroke",
  });
  parent.replaceChildren(
    svg(
      "svg",
      { role: "img", "aria-label": "The loss at each step" },
      ...rules.flat(),
      svg("text", { x: `${x(0)}%`, y: "99%" }, "0"),
      svg("text", { x: `${x(steps)}%`, y: "99%", "text-anchor": "end" }, `${steps} steps`),
      svg("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none" }, curve),
    ),
  );
}
