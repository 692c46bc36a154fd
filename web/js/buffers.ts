// Copies between tensors and the page's own `GPUBuffer`s. They stay on the GPU.

import { atMost, checkOptions, expected, refuse } from "./checks.js";
import { device } from "./device.js";
import { callAs } from "./engine.js";
import { SituError } from "./error.js";
import { type Check, checked } from "./gpu/errors.js";
import { queue } from "./gpu/open.js";
import { COPY_DST, COPY_SRC, STORAGE } from "./gpu/queue.js";
import { tidy } from "./memory.js";
import { Tensor } from "./tensor.js";
import { byteSize } from "./arrays.js";
import type { DType, Browser } from "./types.js";

export interface BufferOptions {
  /** Where the elements start in the buffer, in bytes. It is a multiple of four. */
  offset?: number;
}

/** Gives the offset, and the size in whole words. */
function checkBuffer(
  call: string,
  buffer: GPUBuffer,
  usage: number,
  bytes: number,
  options?: BufferOptions,
): [number, number] {
  checkOptions(call, options, ["offset"]);
  const [offset, size] = [options?.offset ?? 0, 4 * Math.ceil(bytes / 4)];
  if (!buffer?.mapAsync) expected(call, "buffer", "a GPUBuffer", buffer);
  if (!(offset >= 0 && offset % 4 === 0)) expected(call, "offset", "a multiple of 4", offset);
  if (!(buffer.usage & usage))
    refuse(
      call,
      `the buffer lacks the usage COPY_${usage === COPY_SRC ? "SRC" : "DST"}; create it with that`,
    );
  if (buffer.mapState !== "unmapped") refuse(call, "the buffer is mapped; `unmap` it first");
  if (offset + size > buffer.size)
    throw new SituError(
      "Shape",
      `${call}: the buffer has ${buffer.size} bytes, but needs ${offset + size}`,
    );
  return [offset, size];
}

/** Copies at once, in a submission of its own, so that a bad buffer spoils no other work. */
function copy(call: string, ...copied: [GPUBuffer, number, GPUBuffer, number, number]): Check {
  const [, check] = checked(queue.device, () => {
    const encoder = queue.device.createCommandEncoder();
    encoder.copyBufferToBuffer(...copied);
    queue.device.queue.submit([encoder.finish()]);
  });
  const advice = 'the buffer must be of `device("gpu").webgpu`, and not destroyed';
  return check.then((failure) => failure && ["Argument", `${call}: ${advice} (${failure[1]})`]);
}

/**
 * A tensor on the GPU with a copy of the elements in `buffer`, as the commands submitted so far
 * leave them. The buffer needs the usage `COPY_SRC`, and is the page's again at once.
 */
export function fromGpuBuffer(
  buffer: Browser<"GPUBuffer">,
  dtype: DType,
  shape: readonly number[],
  options?: BufferOptions,
): Tensor {
  const call = "fromGpuBuffer";
  atMost(4, call, arguments);
  const fill = (id: number): void => {
    const bytes = shape.reduce((count, size) => count * size, byteSize(dtype));
    const [offset, size] = checkBuffer(call, buffer, COPY_SRC, bytes, options);
    queue.fill(id, size, (target) => copy(call, buffer, offset, target, 0, size));
  };
  if (!Array.isArray(shape) || shape.includes(-1))
    expected(call, "shape", "an array of all its sizes", shape);
  return callAs(call, "filled", fill, dtype, shape, device("gpu"));
}

/**
 * Copies a tensor's elements, in row-major order and padded with zeros to four bytes, into `buffer`,
 * which needs the usage `COPY_DST`. With no buffer it makes one, for storage, vertices, indices and
 * copies, which is the page's to destroy. Use the buffer once the promise has given it.
 */
export async function toGpuBuffer(
  tensor: Tensor,
  buffer?: Browser<"GPUBuffer">,
  options?: BufferOptions,
): Promise<Browser<"GPUBuffer">> {
  const [call, INDEX_AND_VERTEX] = ["toGpuBuffer", 16 | 32];
  atMost(3, call, arguments);
  if (!(tensor instanceof Tensor)) expected(call, "tensor", "a tensor", tensor);
  const [bytes, usage] = [tensor.size * byteSize(tensor.dtype), STORAGE | COPY_SRC | COPY_DST];
  const gpu = device("gpu");
  const target =
    buffer ??
    queue.device.createBuffer({ size: 4 * Math.ceil(bytes / 4), usage: usage | INDEX_AND_VERTEX });
  const [offset, size] = checkBuffer(call, target, COPY_DST, bytes, options);
  let check: Check | undefined;
  const take = (id: number, start: number): void => {
    const source = queue.use(id);
    queue.afterwards(() => (check = copy(call, source, start, target, offset, size)));
  };
  // What follows the last element in its own buffer may be anything.
  const padded = (x: Tensor): Tensor =>
    size > bytes ? x.reshape([-1]).pad([0, (size - bytes) / byteSize(x.dtype)]) : x;
  if (size > 0) await tidy(() => callAs(call, "lend", padded(tensor.detach().to(gpu)), take));
  const failure = await check;
  if (failure) throw new SituError(...failure);
  return target;
}
