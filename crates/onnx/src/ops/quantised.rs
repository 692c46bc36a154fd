//! Eight-bit values. Their products are exact.

use situ::{DType, Result, Tensor};

use super::window::{self, each};
use super::{along, axis, image_dims, joined, plus, product, size, table_size};
use crate::run::Call;

/// This many products of numbers from -255 to 255 sum to below 2²⁴, which f32 holds exactly.
const EXACT_TERMS: usize = 256;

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
fn rounded(steps: &Tensor, zero: Option<&Tensor>, dtype: DType) -> Result<Tensor> {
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

/// `x - zero`, which f32 holds exactly.
fn centred(x: &Tensor, zero: Option<Tensor>) -> Result<Tensor> {
    zero.map_or(x.to(DType::F32), |zero| x.to(DType::F32)? - zero)
}

pub fn dequantize(c: &Call<'_>) -> Result<Tensor> {
    let (scale, zero) = (spread(c, c.input(1)?)?, c.optional(2).map(|x| spread(c, x)).transpose()?);
    (centred(c.x()?, zero)? * &scale)?.to(c.dtype_or("output_dtype", scale.dtype()))
}

pub fn dynamic(c: &Call<'_>) -> Result<Vec<Tensor>> {
    let x = c.x()?;
    let (low, high) = (x.min(..)?.minimum(0.0)?, x.max(..)?.maximum(0.0)?);
    let scale = high.eq(&low)?.where_cond(1.0, (&high - &low)? / 255.0)?;
    let zero = rounded(&(low.neg()? / &scale)?, None, DType::U8)?;
    Ok(vec![rounded(&(x / &scale)?, Some(&zero), DType::U8)?, scale, zero])
}

/// The i32 product of two [`centred`] matrices. The fast float kernels give it, a run at a time.
fn exact_product(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    let (inner, rows) = (a.size(-1)?, if b.rank() == 1 { -1 } else { -2 });
    ensure!(inner == b.size(rows)?, Shape, "cannot multiply {:?} by {:?}", a.shape(), b.shape());
    let run = |start: usize| {
        let terms = start..start + EXACT_TERMS;
        a.slice(-1, terms.clone())?.matmul(&b.slice(rows, terms)?)?.to(DType::I32)
    };
    (EXACT_TERMS..table_size(&[inner])?)
        .step_by(EXACT_TERMS)
        .try_fold(run(0)?, |sum, start| sum + run(start))
}

/// A scale or a zero point of the left matrix, where a vector has one for each row.
fn per_row(factor: &Tensor) -> Result<Tensor> {
    match factor.shape() {
        [1] => factor.reshape(()),
        [_] => factor.unsqueeze(1),
        _ => Ok(factor.clone()),
    }
}

/// The product of the inputs at these places, less their zero points.
fn matmul(c: &Call<'_>, [a, a_zero, b, b_zero]: [usize; 4]) -> Result<Tensor> {
    let a = centred(c.input(a)?, c.optional(a_zero).map(per_row).transpose()?)?;
    exact_product(&a, &centred(c.input(b)?, c.optional(b_zero).cloned())?)
}

pub fn matmul_integer(c: &Call<'_>) -> Result<Tensor> {
    matmul(c, [0, 2, 1, 3])
}

/// Sums in the scale and with the zero point of a `QLinear` op's result.
fn requantized(c: &Call<'_>, sums: &Tensor, [left, right]: [Tensor; 2]) -> Result<Tensor> {
    let factor = ((left.to(DType::F32)? * right)? / c.input(6)?)?;
    rounded(&(sums.to(DType::F32)? * factor)?, c.optional(7), c.input(7)?.dtype())
}

pub fn linear_matmul(c: &Call<'_>) -> Result<Tensor> {
    requantized(c, &matmul(c, [0, 2, 3, 5])?, [per_row(c.input(1)?)?, c.input(4)?.clone()])
}

/// As [`matmul`]. It multiplies patches, since a fast convolution need not be exact.
fn conv(c: &Call<'_>, [x, x_zero, weight, weight_zero]: [usize; 4]) -> Result<Tensor> {
    let x = centred(c.input(x)?, c.optional(x_zero).map(|zero| zero.reshape(())).transpose()?)?;
    let weight_zero = c.optional(weight_zero).map(|zero| along(zero, 0, x.rank())).transpose()?;
    let weight = centred(c.input(weight)?, weight_zero)?;
    let ((batch, _, lengths), (outputs, inputs, kernel)) = (image_dims(&x)?, image_dims(&weight)?);
    let (windows, groups) =
        (window::sliding(c, lengths, kernel)?, size(c.int_or("group", 1))?.max(1));
    let (counts, inner) = (each(&windows, |w| w.count), product(&[inputs, product(kernel)]));
    let patches = window::taps(&x, &windows, 0.into())?.movedim(-1, 2)?;
    let patches = patches.reshape([batch, groups, inner, product(&counts)])?;
    let sums = exact_product(&weight.reshape([groups, outputs / groups, inner])?, &patches)?;
    sums.reshape(joined([&[batch, outputs], &counts]))
}

pub fn conv_integer(c: &Call<'_>) -> Result<Tensor> {
    conv(c, [0, 2, 1, 3])
}

pub fn linear_conv(c: &Call<'_>) -> Result<Tensor> {
    let sums = conv(c, [0, 2, 3, 5])?;
    let per_channel = |x| along(x, 1, sums.rank());
    let (bias, scale) = (c.optional(8).map(per_channel).transpose()?, per_channel(c.input(4)?)?);
    requantized(c, &plus(sums, bias.as_ref())?, [c.input(1)?.clone(), scale])
}
