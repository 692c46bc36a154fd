// The GPU's side of pictures: from a source to a tensor's buffer, and from there to a canvas.

import { callAs } from "../engine.js";
import { SituError } from "../error.js";
import type { Tensor } from "../tensor.js";
import { checked } from "./errors.js";
import { queue } from "./open.js";

const [TEXTURE_COPY_SRC, TEXTURE_COPY_DST, RENDER_ATTACHMENT] = [1, 2, 16];

/** One triangle covers the canvas. The instance's number holds the width and the channels. */
const SHOW = `@group(0)@binding(0)var<storage>bytes:array<u32>;
struct V{@builtin(position)at:vec4f,@location(0)@interpolate(flat,either)form:u32}
@vertex fn v(@builtin(vertex_index)i:u32,@builtin(instance_index)form:u32)->V{
return V(vec4f(f32(i%2)*4-1,f32(i/2)*4-1,0,1),form);}
fn byte(i:u32)->f32{return unpack4x8unorm(bytes[i/4])[i%4];}
@fragment fn f(p:V)->@location(0)vec4f{
let channels=p.form%8;let pixel=u32(p.at.y)*(p.form/8)+u32(p.at.x);let i=pixel*channels;
if channels==4{let c=unpack4x8unorm(bytes[pixel]);return vec4f(c.rgb*c.a,c.a);}
let step=channels/3;return vec4f(byte(i),byte(i+step),byte(i+2*step),1);}`;

/** What is kept from one frame to the next. */
interface Kept {
  texture?: GPUTexture;
  pipeline?: Promise<GPURenderPipeline>;
  /** For canvases that have a 2D context. */
  between?: GPUCanvasContext;
}

const kept = new WeakMap<GPUDevice, Kept>();

function keptFor(call: string, device: GPUDevice, ...sides: number[]): Kept {
  const most = device.limits.maxTextureDimension2D;
  if (Math.max(...sides) > most) {
    const why = `${sides.join(" × ")} pixels are past this GPU's ${most} a side; use a smaller picture, or \`cpu\``;
    throw new SituError("Unsupported", `${call}: ${why}`);
  }
  if (!kept.has(device)) kept.set(device, {});
  return kept.get(device) as Kept;
}

/** Fills a buffer with what `source` shows now, in rows of `row` pixels. */
export function capture(
  source: GPUCopyExternalImageSource,
  id: number,
  width: number,
  height: number,
  row: number,
): void {
  const [{ device }, size] = [queue, [width, height]];
  const own = keptFor("fromImage", device, width, height);
  const copy = (buffer: GPUBuffer): void => {
    if (own.texture?.width !== width || own.texture.height !== height) {
      own.texture?.destroy();
      const usage = TEXTURE_COPY_SRC | TEXTURE_COPY_DST | RENDER_ATTACHMENT;
      own.texture = device.createTexture({ size, usage, format: "rgba8unorm" });
    }
    const [texture, encoder] = [own.texture, device.createCommandEncoder()];
    device.queue.copyExternalImageToTexture({ source }, { texture }, size);
    encoder.copyTextureToBuffer({ texture }, { buffer, bytesPerRow: 4 * row }, size);
    device.queue.submit([encoder.finish()]);
  };
  queue.fill(id, 4 * row * height, (buffer) => checked(device, () => copy(buffer))[1]);
}

/** Shows `bytes`, which are `u8` of shape `[height, width, channels]` on the GPU. */
export async function draw(
  bytes: Tensor,
  target: GPUCanvasContext | OffscreenCanvasRenderingContext2D,
): Promise<void> {
  const [{ device }, [height, width, channels]] = [queue, bytes.shape];
  const [own, size] = [keptFor("toCanvas", device, width, height), 4 * Math.ceil(bytes.size / 4)];
  const format = navigator.gpu.getPreferredCanvasFormat();
  own.pipeline ??= ((module) =>
    device.createRenderPipelineAsync({
      layout: "auto",
      vertex: { module },
      fragment: { module, targets: [{ format }] },
    }))(device.createShaderModule({ code: SHOW }));
  const context =
    "configure" in target
      ? target
      : (own.between ??= new OffscreenCanvas(1, 1).getContext("webgpu") as GPUCanvasContext);
  const known = context.getConfiguration?.();
  if (known?.device !== device || known.format !== format || !(known.usage! & RENDER_ATTACHMENT))
    context.configure({ device, format, alphaMode: "premultiplied" });

  await callAs("toCanvas", "lend", bytes, (id: number, offset: number): void => {
    const entries = [{ binding: 0, resource: { buffer: queue.use(id), offset, size } }];
    let pipeline: GPURenderPipeline;
    const paint = (encoder: GPUCommandEncoder): void => {
      for (const { canvas } of [context, target]) {
        if (canvas.width !== width || canvas.height !== height)
          Object.assign(canvas, { width, height });
      }
      const view = context.getCurrentTexture().createView();
      const pass = encoder.beginRenderPass({
        colorAttachments: [{ view, loadOp: "clear", storeOp: "store" }],
      });
      pass.setPipeline(pipeline);
      pass.setBindGroup(
        0,
        device.createBindGroup({ layout: pipeline.getBindGroupLayout(0), entries }),
      );
      pass.draw(3, 1, 0, 8 * width + channels);
      pass.end();
    };
    queue.record(
      paint,
      own.pipeline?.then(
        (ready) => (pipeline = ready),
        () => {},
      ),
    );
    if ("configure" in target) return;
    queue.afterwards(() => {
      target.reset();
      target.drawImage(context.canvas, 0, 0);
    });
  });
}
