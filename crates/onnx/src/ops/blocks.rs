//! `MatMulNBits`: a weight whose rows are blocks of small codes, each with a scale and a zero.

use situ::quant::{Format, QuantizedWeight};
use situ::{DType, Result, Tensor};

use super::{positions, product};
use crate::graph::Node;
use crate::run::{Call, Value};

/// The elements of a row that share a scale in a [`QuantizedWeight`].
const RUN: usize = 32;

pub fn limit(node: &Node) -> Option<&'static str> {
    node.input_slot(4).map(|_| "reordered groups")
}

/// The node's attributes.
struct Form {
    rows: usize,
    blocks: usize,
    block: usize,
    bits: usize,
}

impl Form {
    fn of(c: &Call<'_>) -> Result<Form> {
        let (rows, block, bits) = (c.count("N")?, c.count("block_size")?, c.int_or("bits", 4));
        Ok(Form { rows, blocks: c.count("K")?.div_ceil(block), block, bits: bits as usize })
    }

    /// The first `count` numbers of each row. A byte has its first in its lowest bits.
    fn unpacked(&self, bytes: &Tensor, count: usize) -> Result<Tensor> {
        let shifts = (positions(8 / self.bits, bytes)? * self.bits)?.to(DType::U8)?;
        let shifted = bytes.reshape((self.rows, -1, 1))?.shift_right(shifts)?;
        (shifted & ((1 << self.bits) - 1))?.flatten(1, 2)?.narrow(1, 0, count)
    }

    /// The scales and the zeros, as `[rows, blocks, 1]`.
    fn factors(&self, c: &Call<'_>) -> Result<[Tensor; 2]> {
        let shape = [self.rows, self.blocks, 1];
        let scales = c.input(2)?.reshape(shape)?;
        let zeros = match c.optional(3) {
            Some(zeros) if zeros.dtype().is_float() => zeros.clone(),
            Some(zeros) => self.unpacked(zeros, self.blocks)?,
            None => Tensor::full(shape, 1 << (self.bits - 1), (&scales, DType::U8))?,
        };
        Ok([scales, zeros.reshape(shape)?])
    }
}

/// Makes a [`QuantizedWeight`] of the node's, if one can hold it exactly.
pub fn arrange(c: &Call<'_>) -> Result<Vec<(usize, Value)>> {
    let form @ Form { rows, blocks, block, bits } = Form::of(c)?;
    let [scales, zeros] = form.factors(c)?;
    if bits < 4 || block % RUN != 0 || zeros.dtype() != DType::U8 {
        return Ok(Vec::new());
    }
    let by_run = |x: Tensor| x.expand([rows, blocks, block / RUN])?.flatten(1, 2)?.to(c.device);
    let format = if bits == 4 { Format::Q4_Z } else { Format::Q8_Z };
    let codes = c.input(1)?.reshape((rows, -1))?;
    let weight = QuantizedWeight::from_codes(format, &codes, &by_run(scales)?, &by_run(zeros)?)?;
    Ok(vec![(1, Value::Quantized(weight)), (2, Value::Absent), (3, Value::Absent)])
}

pub fn matmul(c: &Call<'_>) -> Result<Tensor> {
    let (x, depth, form) = (c.x()?, c.count("K")?, Form::of(c)?);
    ensure!(x.size(-1)? == depth, Shape, "{:?} must have rows of {depth}", x.shape());
    if let Value::Quantized(weight) = c.value(1) {
        return weight.linear(&x.pad([0, weight.shape()[1] - depth], 0)?, c.optional(5));
    }
    // Any other weight stays packed too, and is expanded for each product.
    let (Form { rows, blocks, block, .. }, [scales, zeros]) = (&form, form.factors(c)?);
    let codes = form.unpacked(c.input(1)?, product(&[*blocks, *block]))?;
    let steps = (codes.reshape([*rows, *blocks, *block])?.to(x.dtype())? - zeros)?;
    x.linear(&(steps * scales)?.flatten(1, 2)?.narrow(1, 0, depth)?, c.optional(5))
}
