import { nextFrame, screen } from "playground";
import { fromImage, init, stack, tensor, tidy, toCanvas } from "situ";

await init();

// Sobel's filters: how fast a picture changes across, and down.
const across = tensor([-1, 0, 1, -2, 0, 2, -1, 0, 1], [3, 3]);
const sobel = stack([across, across.t()]).unsqueeze(1);

function outline(frame) {
  const rgb = fromImage(frame).narrow(2, 0, 3).div(255);
  const grey = rgb.mean(-1).unsqueeze(0).unsqueeze(0);
  const slopes = grey.conv2d(sobel, null, { padding: 1 }).at(0);
  const edges = slopes.norm(2, 0).unsqueeze(-1);
  return rgb.mul(0.3).add(edges).clamp(0, 1);
}

// On a GPU, the pixels are never read back.
const canvas = screen();
for (;;) {
  const frame = await nextFrame();
  const picture = tidy(() => outline(frame));
  await toCanvas(picture, canvas);
  await picture.ready(); // so that frames do not queue up
  picture.dispose();
  frame.close();
}
