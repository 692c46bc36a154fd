// What a program's `nextFrame` shows it: moving shapes, or the user's picture, video or camera.

import { byId, complain, element, messageOf, say } from "../dom.ts";
import { onFiles } from "../picker.ts";

/** A larger frame is scaled down to this, on its longer side. */
const SIDE = 480;

const controls = byId("film");
const status = byId("film-status");
const panel = controls.closest("section") as HTMLElement;
const canvas = new OffscreenCanvas(1, 1);
const context = canvas.getContext("2d") as OffscreenCanvasRenderingContext2D;
let source: HTMLImageElement | HTMLVideoElement | undefined;
/** Counts the choices, since one may be overtaken while it loads. */
let choices = 0;

function drawShapes(seconds: number): void {
  Object.assign(canvas, { width: 320, height: 240 });
  context.fillStyle = "#16323a";
  context.fillRect(0, 0, 320, 240);
  for (let shape = 1; shape <= 7; shape++) {
    const x = 160 + 120 * Math.sin(shape * (0.13 * seconds + 1));
    const y = 120 + 80 * Math.cos(0.6 * seconds + 2 * shape);
    context.fillStyle = `hsl(${50 * shape} 80% 60%)`;
    context.beginPath();
    context.roundRect(x - 30, y - 30, 60, 60, shape % 2 ? 30 : 6);
    context.fill();
  }
}

function drawSource(from: HTMLImageElement | HTMLVideoElement): void {
  const [width, height] =
    "play" in from ? [from.videoWidth, from.videoHeight] : [from.width, from.height];
  const scale = Math.min(1, SIDE / Math.max(width, height));
  [canvas.width, canvas.height] = [width, height].map((side) => Math.ceil(side * scale) || 1);
  context.drawImage(from, 0, 0, canvas.width, canvas.height);
}

/** Behind another panel it waits, so as not to slow that one. */
export async function nextFrame(): Promise<ImageBitmap> {
  controls.hidden = false;
  let time: number;
  do time = await new Promise(requestAnimationFrame);
  while (panel.hidden);
  if (!source) drawShapes(time / 1000);
  else {
    if ("play" in source && source.paused) source.play().catch(() => {});
    drawSource(source);
  }
  return canvas.transferToImageBitmap();
}

function release(old: typeof source): void {
  if (!old) return;
  URL.revokeObjectURL(old.src);
  if (!("play" in old)) return;
  old.pause();
  for (const track of (old.srcObject as MediaStream | null)?.getTracks() ?? []) track.stop();
}

async function choose(what: string, load?: () => Promise<typeof source>): Promise<void> {
  const choice = ++choices;
  say(status, load ? `Opening ${what}…` : "");
  try {
    const loaded = await load?.();
    if (choice !== choices) return release(loaded);
    release(source);
    source = loaded;
    say(status, "");
  } catch (error) {
    if (choice === choices) complain(status, `Cannot show ${what}: ${messageOf(error)}`);
  }
}

async function play(from: { src: string } | { srcObject: MediaStream }): Promise<HTMLVideoElement> {
  const video = Object.assign(
    element("video", { loop: "", playsinline: "" }),
    { muted: true },
    from,
  );
  await video.play();
  if (video.videoWidth > 0) return video;
  release(video);
  throw new Error("it has no picture");
}

async function openFile(file: File): Promise<typeof source> {
  const src = URL.createObjectURL(file);
  const image = element("img", { src });
  const unknown = new Error("it is no picture or video that this browser can read");
  return image
    .decode()
    .then(
      () => image,
      () => play({ src }),
    )
    .catch(() => Promise.reject(unknown));
}

async function openCamera(): Promise<HTMLVideoElement> {
  if (!navigator.mediaDevices) throw new Error("only a secure page may use one");
  return play({ srcObject: await navigator.mediaDevices.getUserMedia({ video: true }) });
}

/** Turns the camera off, and pauses a video until a frame is next asked for. */
export function rest(): void {
  if (source && "play" in source && !source.srcObject) source.pause();
  if (!source || ("play" in source && source.srcObject)) void choose("");
}

export function hideControls(): void {
  rest();
  controls.hidden = true;
}

byId("film-shapes").onclick = () => choose("");
byId("film-camera").onclick = () => choose("the camera", openCamera);
onFiles(byId("film-file"), ([file]) => choose(file.name, () => openFile(file)));
addEventListener("hashchange", rest);
