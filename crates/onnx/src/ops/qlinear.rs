//! Microsoft's ops on 8-bit values. An operand is three inputs: its bytes, scale and zero point.

use situ::{DType, Result, Tensor};

use super::integer::{self, SCALED, centred};
use super::plus;
use super::quantised::rounded;
use crate::run::{Call, Value};

/// The floats of the operand that starts at input `first`.
fn operand(c: &Call<'_>, first: usize) -> Result<Tensor> {
    centred(c.input(first)?, c.optional(first + 2))? * c.input(first + 1)?
}

/// `y` in the scale at input `scale` and the zero point after it, as bytes like input `like`.
fn result(c: &Call<'_>, y: Tensor, scale: usize, like: usize) -> Result<Tensor> {
    rounded(&(y / c.input(scale)?)?, c.optional(scale + 1), c.input(like)?.dtype())
}

/// Does what the float op `plain` does.
pub fn unary(c: &Call<'_>, plain: fn(&Call<'_>) -> Result<Tensor>) -> Result<Tensor> {
    result(c, plain(&c.with(&[Value::from(operand(c, 0)?)]))?, 3, 0)
}

pub fn binary(c: &Call<'_>, plain: fn(Tensor, Tensor) -> Result<Tensor>) -> Result<Tensor> {
    result(c, plain(operand(c, 0)?, operand(c, 3)?)?, 6, 0)
}

/// Its `opset` says which `Softmax` it stands for.
pub fn softmax(c: &Call<'_>) -> Result<Tensor> {
    let (x, axis) = (c.x()?, c.int_or("axis", -1));
    match c.int_or("opset", 13) {
        13.. => x.softmax(axis),
        _ => super::arrange::matrix(x, axis)?.softmax(1)?.reshape(x.shape()),
    }
}

pub fn concat(c: &Call<'_>) -> Result<Tensor> {
    let parts = (2..c.values.len()).step_by(3).map(|first| operand(c, first));
    result(c, Tensor::cat(parts.collect::<Result<Vec<_>>>()?, c.int_or("axis", 1))?, 0, 2)
}

/// Without a scale for its result, that is of floats.
pub fn gemm(c: &Call<'_>) -> Result<Tensor> {
    let sums = plus(integer::matmul(c, SCALED)?, c.optional(6))?.to(DType::F32)?;
    let y = (sums * ((c.input(1)? * c.input(4)?)? * c.float_or("alpha", 1.0))?)?;
    if c.optional(7).is_some() { result(c, y, 7, 8) } else { Ok(y) }
}
