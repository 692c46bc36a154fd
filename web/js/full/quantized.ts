// Weights that stay packed on their device, in llama.cpp's formats.

import { atMost } from "../checks.js";
import { type Device, device } from "../device.js";
import { callAs } from "../engine.js";
import { Hold, Resource } from "../memory.js";
import type { Tensor } from "../tensor.js";
import type { DeviceLike } from "../types.js";

/** The formats that {@link QuantizedWeight.quantize} writes. */
export type WritableFormat = "Q8_0" | "Q4_0" | "F16" | "BF16" | "F32";

export type QuantizedFormat =
  | WritableFormat
  | ("Q4_1" | "Q5_0" | "Q5_1" | `Q${2 | 3 | 4 | 5 | 6}_K` | "IQ4_NL" | "IQ4_XS" | "MXFP4")
  | ("Q4_Z" | "Q8_Z");

/** A matrix `[outputs, inputs]` that is unpacked as it is used. `tidy` and `moveTo` leave it alone. */
export class QuantizedWeight extends Resource {
  /** Rounds a matrix of floats, on its own device. */
  static quantize(matrix: Tensor, format: WritableFormat): QuantizedWeight {
    atMost(2, "quantize", arguments);
    return new QuantizedWeight(new Hold(callAs("quantize", "quantize", matrix, format), true));
  }

  /** Takes `bytes` as GGUF stores them: the blocks of each row in turn. */
  static fromBytes<S extends string>(
    bytes: Uint8Array,
    format: QuantizedFormat,
    shape: readonly [outputs: number, inputs: number],
    device?: DeviceLike<S>,
  ): QuantizedWeight {
    atMost(4, "fromBytes", arguments);
    const handle = callAs<number>("fromBytes", "quantizedFromBytes", bytes, format, shape, {
      device,
    });
    return new QuantizedWeight(new Hold(handle, true));
  }

  get shape(): [outputs: number, inputs: number] {
    return callAs("shape", "quantizedShape", this);
  }

  get format(): QuantizedFormat {
    return callAs("format", "quantizedFormat", this);
  }

  get device(): Device {
    return device(callAs<string>("device", "quantizedDevice", this));
  }

  /** The bytes that it takes on its device. */
  get byteLength(): number {
    return callAs("byteLength", "quantizedBytes", this);
  }

  /** The same weight on `device`, to be disposed of separately. */
  to<S extends string>(device: DeviceLike<S>): QuantizedWeight {
    atMost(1, "to", arguments);
    return new QuantizedWeight(new Hold(callAs("to", "quantizedTo", this, device), true));
  }

  /** `x @ this.t() + bias`. */
  linear(x: Tensor, bias?: Tensor | null): Tensor {
    atMost(2, "linear", arguments);
    return callAs("linear", "quantizedLinear", this, x, bias);
  }

  /** The rows at these indices. */
  embedding(index: Tensor): Tensor {
    atMost(1, "embedding", arguments);
    return callAs("embedding", "quantizedEmbedding", this, index);
  }

  /** The whole matrix, unpacked. */
  dequantize(): Tensor {
    atMost(0, "dequantize", arguments);
    return callAs("dequantize", "dequantize", this);
  }
}
