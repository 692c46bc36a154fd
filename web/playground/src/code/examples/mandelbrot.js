import { draw } from "playground";
import { dispose, init, linspace, tensor, tidy, zeros } from "situ";

await init();

// Try -0.745, 0.186 and 0.02, with 200 steps.
const [centreX, centreY, radius, steps] = [-0.65, 0, 1.45, 32];
const size = 360;
const axis = linspace(-radius, radius, size);
const x = axis.add(centreX);
const y = axis.add(centreY).unsqueeze(1);

// z ← z² + c for every pixel at once, adding up how long z stays near 0.
function step([re, im, stay]) {
  const [re2, im2] = [re.mul(re), im.mul(im)];
  return [
    re2.sub(im2).add(x).clamp(-99, 99),
    re.mul(im).mul(2).add(y).clamp(-50, 50),
    stay.add(re2.add(im2).div(-8).exp()),
  ];
}

let state = [0, 0, 0].map(() => zeros([size, size]));
for (let count = 0; count < steps; count++) {
  const next = tidy(() => step(state));
  dispose(state);
  state = next;
  await Promise.all(state.map((part) => part.ready()));
}

const [re, , stay] = state.map((part) => part.unsqueeze(-1));
const phases = tensor([1.2, 2, 2.4]); // red, green and blue
const wave = stay.div(steps).sqrt().mul(7).add(phases).cos();
draw(wave.add(1).div(2).mul(re.abs().gt(2)));
