// Pictures as tensors, and tensors as pictures. On the GPU no pixel visits the host.

import { atMost, expected, refuse } from "./checks.js";
import { tensor } from "./create.js";
import { defaultDevice, devices } from "./device.js";
import { callAs } from "./engine.js";
import { SituError } from "./error.js";
import { capture, draw } from "./gpu/textures.js";
import { tidy } from "./memory.js";
import { reason } from "./stream.js";
import { Tensor } from "./tensor.js";
import type { OptionsLike, Browser } from "./types.js";

/** What a tensor can be drawn on. */
export type Canvas = Browser<"HTMLCanvasElement", never> | Browser<"OffscreenCanvas">;

/** What a picture can come from. */
export type ImageSource =
  | Canvas
  | Browser<"HTMLImageElement", never>
  | Browser<"HTMLVideoElement", never>
  | Browser<"VideoFrame">
  | Browser<"ImageBitmap">
  | Browser<"ImageData">;

const SOURCES =
  /^\[object (HTML(Image|Video|Canvas)Element|OffscreenCanvas|VideoFrame|Image(Bitmap|Data))]/;
/** WebGPU copies rows of whole multiples of this many pixels. */
const ROW_STEP = 64;

function sizeOf(source: ImageSource): [width: number, height: number] {
  if (!SOURCES.test(Object.prototype.toString.call(source)))
    expected(
      "fromImage",
      "source",
      "an image, a canvas, a video, a VideoFrame, an ImageBitmap or ImageData",
      source,
    );
  const any = source as unknown as Record<string, number | undefined>;
  const [width, height] = ["Width", "Height"].map(
    (side) =>
      any[`natural${side}`] ??
      any[`video${side}`] ??
      any[`display${side}`] ??
      any[side.toLowerCase()],
  );
  // These have a size already: an image keeps its last one, and a video's comes before its frames.
  const isLoading =
    ("complete" in source && !source.complete) ||
    ("seeking" in source && !source.seeking && source.readyState < source.HAVE_CURRENT_DATA);
  if (!width || !height || isLoading)
    refuse(
      "fromImage",
      "the picture is empty, closed or not loaded; await its `decode()` or its `loadeddata` event",
    );
  return [width, height];
}

function drawn(
  source: ImageSource,
  width: number,
  height: number,
): OffscreenCanvasRenderingContext2D {
  const scratch = new OffscreenCanvas(width, height).getContext(
    "2d",
  ) as OffscreenCanvasRenderingContext2D;
  if ("data" in source) scratch.putImageData(source, 0, 0);
  else scratch.drawImage(source, 0, 0, width, height);
  return scratch;
}

/**
 * The picture that `source` shows now, as `u8` of shape `[height, width, 4]`: red, green, blue and
 * alpha in sRGB, not premultiplied. A dtype in `options` converts the values, which stay 0 to 255.
 * The CPU reads all but `ImageData` through a 2D canvas, which rounds the colours of nearly clear pixels.
 */
export function fromImage<S extends string>(source: ImageSource, options?: OptionsLike<S>): Tensor {
  const call = "fromImage";
  atMost(2, call, arguments);
  const [width, height] = sizeOf(source);
  const place = callAs<string | undefined>(call, "deviceIn", options) ?? defaultDevice().name;
  try {
    if (place === "cpu" || "data" in source) {
      const isPlain =
        "data" in source &&
        source.data.BYTES_PER_ELEMENT === 1 &&
        source.colorSpace !== "display-p3";
      const image = isPlain
        ? source
        : drawn(source, width, height).getImageData(0, 0, width, height);
      return tensor(image.data as Uint8ClampedArray, [height, width, 4], options);
    }
    const row = ROW_STEP * Math.ceil(width / ROW_STEP);
    const fill = (id: number): void => {
      try {
        // WebGPU copies the file's own pixels, which `srcset` makes more than the image's size says.
        const isScaled = "srcset" in source && (source.srcset || source.currentSrc !== source.src);
        capture(isScaled ? drawn(source, width, height).canvas : source, id, width, height, row);
      } catch (error) {
        if (error instanceof SituError) throw error;
        // Firefox's WebGPU takes no video, and Chromium's not every frame.
        capture(drawn(source, width, height).canvas, id, width, height, row);
      }
    };
    return tidy(() =>
      callAs<Tensor>(call, "filled", fill, "u8", [height, row, 4], options).narrow(1, 0, width),
    );
  } catch (cause) {
    if (cause instanceof SituError) throw cause;
    const isForeign = (cause as Error).name === "SecurityError";
    const advice = isForeign
      ? "serve it with CORS, and set its `crossOrigin`"
      : "wait until it has loaded";
    throw new SituError("Argument", `${call}: ${reason(cause)}; ${advice}`, { cause });
  }
}

/** `image` as bytes, in three axes. */
function pixels(image: Tensor): Tensor {
  if (!(image instanceof Tensor)) expected("toCanvas", "image", "a tensor", image);
  const { shape, dtype } = image;
  if (
    !(shape.length === 2 || (shape.length === 3 && [1, 3, 4].includes(shape[2]))) ||
    !image.size
  ) {
    const advice = "it must be [height, width], or have a last axis of 1, 3 or 4 channels";
    throw new SituError("Shape", `toCanvas: the image is [${shape.join(", ")}], but ${advice}`);
  }
  const x = image.detach().reshape([shape[0], shape[1], -1]);
  if (dtype === "u8") return x;
  const isShare = /f|bool/.test(dtype);
  return (isShare ? x.to("f32").mul(255).round() : x.to("f32")).clamp(0, 255).to("u8");
}

/**
 * Shows an image of shape `[height, width]` or `[height, width, channels]`, with 1, 3 or 4 channels, and
 * gives the canvas that size. Integers go from 0 to 255, and floats from 0 to 1; others are clamped.
 */
export async function toCanvas(image: Tensor, canvas: Canvas): Promise<void> {
  atMost(2, "toCanvas", arguments);
  if (!canvas?.getContext) expected("toCanvas", "canvas", "a canvas", canvas);
  return tidy(() => show(pixels(image), canvas)).catch((cause: Error) => {
    if (cause.name !== "InvalidStateError") throw cause;
    refuse("toCanvas", "the canvas has been transferred; draw on its OffscreenCanvas");
  });
}

/** The end of the GPU's last drawing on each canvas. */
const drawings = new WeakMap<Canvas, Promise<void>>();

/** It takes all that it needs of `bytes` before it first waits. */
async function show(bytes: Tensor, canvas: Canvas): Promise<void> {
  const [height, width, channels] = bytes.shape;
  // A canvas keeps the kind of context that it was first asked for.
  const flat = (): OffscreenCanvasRenderingContext2D | null =>
    (canvas as OffscreenCanvas).getContext("2d");
  const gpu = bytes.device.kind === "gpu" ? bytes.device : flat() ? undefined : devices()[1];
  const context = (gpu && (canvas.getContext("webgpu") as GPUCanvasContext | null)) || flat();
  if (!context)
    refuse(
      "toCanvas",
      'the canvas is in use by WebGL or the like; give one that is new, "2d" or "webgpu"',
    );
  if (gpu) {
    const drawing = draw(bytes.to(gpu), context);
    drawings.set(canvas, drawing);
    return drawing;
  }
  const earlier = drawings.get(canvas);
  const [values, data] = [await bytes.data(), new Uint8ClampedArray(4 * width * height).fill(255)];
  for (let from = 0, to = 0; to < data.length; from += channels, to += 4) {
    for (let channel = 0; channel < Math.max(3, channels); channel++)
      data[to + channel] = values[from + (channels > 1 ? channel : 0)] as number;
  }
  // The picture of the last call is the one that stays.
  await earlier?.catch(() => {});
  if (drawings.get(canvas) !== earlier) return;
  Object.assign(canvas, { width, height });
  (context as OffscreenCanvasRenderingContext2D).putImageData(new ImageData(data, width), 0, 0);
}
