export interface Example {
  id: string;
  title: string;
  source: string;
}

const TITLES = {
  placement: "Placement",
  tensors: "Tensors",
  fusion: "Fusion",
  gradients: "Gradients",
  mandelbrot: "Mandelbrot",
  memory: "Memory",
  video: "Video",
};

const sources = import.meta.glob<string>("./examples/*.js", {
  query: "?raw",
  import: "default",
  eager: true,
});

export const EXAMPLES: Example[] = Object.entries(TITLES).map(([id, title]) => ({
  id,
  title,
  source: sources[`./examples/${id}.js`],
}));
