//! The calls of `js/full/quantized.ts`.

use js_sys::Uint8Array;
use situ::Tensor;
use situ::quant::{Format, QuantizedWeight};
use situ::{Options, PlaceExt};
use situ_core::bail;

use super::held::{Handle, hold};
use super::ops::Maybe;
use crate::calls::Call;
use crate::objects::Object;

type Weight = Handle<QuantizedWeight>;

pub const CALLS: &[Call] = calls! {
    quantize(matrix: Tensor, format: Format) => hold(QuantizedWeight::quantize(&matrix, format)?);
    quantizedFromBytes(bytes: Uint8Array, format: Format, shape: Vec<usize>, options: Options) => from_bytes(&bytes.to_vec(), format, &shape, options);
    quantizedTo(this: Weight, device: situ::Device) => {
        let mut moved = this.0.borrow().clone();
        moved.move_to(device)?;
        hold(moved)
    };
    quantizedShape(this: Weight) => this.0.borrow().shape().to_vec();
    quantizedFormat(this: Weight) => this.0.borrow().format().to_string();
    quantizedDevice(this: Weight) => this.0.borrow().device().clone();
    quantizedBytes(this: Weight) => this.0.borrow().byte_len();
    quantizedLinear(this: Weight, x: Tensor, bias: Maybe) => this.0.borrow().linear(&x, bias.as_ref());
    quantizedEmbedding(this: Weight, index: Tensor) => this.0.borrow().embedding(&index);
    dequantize(this: Weight) => this.0.borrow().dequantize();
};

fn from_bytes(
    bytes: &[u8],
    format: Format,
    shape: &[usize],
    options: Options,
) -> situ::Result<Object> {
    let Ok(shape) = shape.try_into() else {
        bail!(Shape, "fromBytes: {shape:?} is not [outputs, inputs]");
    };
    Ok(hold(QuantizedWeight::from_bytes(bytes, format, shape, options)?))
}
