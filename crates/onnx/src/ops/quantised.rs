//! Between floats and 8-bit values.

use situ::{DType, Result, Tensor};

use super::integer::{self, SCALED, centred, per_row};
use super::{along, axis, plus, size};
use crate::run::Call;

/// A scale or a zero point, laid out to broadcast against the node's data.
fn spread(c: &Call<'_>, factor: &Tensor) -> Result<Tensor> {
    let (x, block) = (c.x()?, size(c.int_or("block_size", 0))?);
    if factor.numel() == 1 && block == 0 {
        return factor.reshape(());
    }
    let axis = axis(c.int_or("axis", 1), x.rank())?;
    match block {
        0 => along(factor, axis, x.rank()),
        _ => factor.repeat_interleave(block, axis)?.narrow(axis, 0, x.shape()[axis]),
    }
}

/// Rounds `steps`, adds `zero`, and saturates.
pub fn rounded(steps: &Tensor, zero: Option<&Tensor>, dtype: DType) -> Result<Tensor> {
    let limits = situ::iinfo(dtype)?;
    plus(steps.to(DType::F32)?.round()?, zero)?
        .clamp(limits.min as f64, limits.max as f64)?
        .to(dtype)
}

pub fn quantize(c: &Call<'_>) -> Result<Tensor> {
    let (scale, zero) = (spread(c, c.input(1)?)?, c.optional(2).map(|x| spread(c, x)).transpose()?);
    let precision =
        c.dtype_or("precision", if scale.dtype().is_float() { scale.dtype() } else { DType::F32 });
    let dtype = zero.as_ref().map_or(c.dtype_or("output_dtype", DType::U8), Tensor::dtype);
    rounded(&(c.x()?.to(precision)? / scale.to(precision))?, zero.as_ref(), dtype)
}

pub fn dequantize(c: &Call<'_>) -> Result<Tensor> {
    let (scale, zero) = (spread(c, c.input(1)?)?, c.optional(2).map(|x| spread(c, x)).transpose()?);
    (centred(c.x()?, zero.as_ref())? * &scale)?.to(c.dtype_or("output_dtype", scale.dtype()))
}

pub fn dynamic(c: &Call<'_>) -> Result<Vec<Tensor>> {
    let x = c.x()?;
    let (low, high) = (x.min(..)?.minimum(0.0)?, x.max(..)?.maximum(0.0)?);
    let scale = high.eq(&low)?.where_cond(1.0, (&high - &low)? / 255.0)?;
    let zero = (low.neg()? / &scale)?.round()?.clamp(0, 255)?;
    Ok(vec![rounded(&(x / &scale)?, Some(&zero), DType::U8)?, scale, zero.to(DType::U8)?])
}

/// The product of a matrix and a weight, which come with their scales and zero points. Any bias of
/// floats is the ninth input.
pub fn scaled_matmul(c: &Call<'_>) -> Result<Tensor> {
    let factor = (per_row(c.input(1)?)?.to(DType::F32)? * c.input(4)?)?;
    let y = (integer::matmul(c, SCALED)?.to(DType::F32)? * factor)?;
    plus(y, c.optional(8))?.to(c.input(1)?.dtype())
}

/// As [`scaled_matmul`].
pub fn scaled_conv(c: &Call<'_>) -> Result<Tensor> {
    let sums = integer::conv(c, SCALED)?.to(DType::F32)?;
    let per_channel = |x| along(x, 1, c.x()?.rank());
    let factor = (c.input(1)?.to(DType::F32)?.reshape(())? * per_channel(c.input(4)?)?)?;
    let bias = c.optional(8).map(per_channel).transpose()?;
    plus((sums * factor)?, bias.as_ref())?.to(c.input(1)?.dtype())
}

/// Sums in the scale and with the zero point of a `QLinear` op's result.
fn requantized(c: &Call<'_>, sums: &Tensor, [left, right]: [Tensor; 2]) -> Result<Tensor> {
    let factor = ((left.to(DType::F32)? * right)? / c.input(6)?)?;
    rounded(&(sums.to(DType::F32)? * factor)?, c.optional(7), c.input(7)?.dtype())
}

pub fn linear_matmul(c: &Call<'_>) -> Result<Tensor> {
    requantized(c, &integer::matmul(c, SCALED)?, [per_row(c.input(1)?)?, c.input(4)?.clone()])
}

pub fn linear_conv(c: &Call<'_>) -> Result<Tensor> {
    let sums = integer::conv(c, SCALED)?;
    let per_channel = |x| along(x, 1, sums.rank());
    let (bias, scale) = (c.optional(8).map(per_channel).transpose()?, per_channel(c.input(4)?)?);
    requantized(c, &plus(sums, bias.as_ref())?, [c.input(1)?.clone(), scale])
}
