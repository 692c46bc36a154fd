//! Ops that make new tensors.

use situ::{DType, Options, Result, Tensor};

use super::{along, axis, dims, positions, size, sizes, widened};
use crate::graph::Attribute;
use crate::host;
use crate::run::Call;

pub fn shape(c: &Call<'_>) -> Result<Tensor> {
    let shape = c.x()?.shape();
    let rank = shape.len() as i64;
    let place = |at: i64| (if at < 0 { at + rank } else { at }).clamp(0, rank) as usize;
    let part =
        shape.get(place(c.int_or("start", 0))..place(c.int_or("end", rank))).unwrap_or_default();
    Tensor::from_vec(part.iter().map(|&size| size as i64).collect(), part.len())
}

pub fn constant_of_shape(c: &Call<'_>) -> Result<Tensor> {
    let shape = sizes(&c.integers(0)?)?;
    match c.attribute("value") {
        Some(Attribute::Tensor(value)) if host::holds(value) => {
            Tensor::full(shape, host::scalar(value)?, c.place(value.dtype()))
        }
        Some(_) => bail!(Format, "its `value` must have one element"),
        None => Tensor::zeros(shape, c.place(DType::F32)),
    }
}

pub fn range(c: &Call<'_>) -> Result<Tensor> {
    let (dtype, [start, limit, step]) = (c.x()?.dtype(), [c.x()?, c.input(1)?, c.input(2)?]);
    ensure!(host::float(step)? != 0.0, Argument, "its step is zero");
    if dtype.is_float() {
        let count = host::float(&((limit - start)? / step)?.ceil()?)?.max(0.0);
        let steps = Tensor::arange(size(count as i64)?, c.place(dtype))?;
        return (steps * host::float(step)?)? + host::float(start)?;
    }
    let [start, limit, step] = [c.integer(0)?, c.integer(1)?, c.integer(2)?];
    let distance = (i128::from(limit) - i128::from(start)) * i128::from(step.signum());
    let count = (distance.max(0) as u128).div_ceil(step.unsigned_abs().into());
    let steps = Tensor::arange(size(count.try_into().unwrap_or(i64::MAX))?, c.place(DType::I64))?;
    ((steps * step)? + start)?.to(dtype)
}

pub fn eye_like(c: &Call<'_>) -> Result<Tensor> {
    let (x, [rows, columns]) = (c.x()?, dims(c.x()?)?);
    let diagonals = (positions(columns, x)? - positions(rows, x)?.unsqueeze(1))?;
    diagonals.eq(c.int_or("k", 0))?.to(c.dtype_or("dtype", x.dtype()))
}

pub fn one_hot(c: &Call<'_>) -> Result<Tensor> {
    let (indices, depth, values) = (c.x()?.to(DType::I64)?, size(c.integer(1)?)?, c.input(2)?);
    let rank = indices.rank() + 1;
    let axis = axis(c.int_or("axis", -1), rank)?;
    let indices = if c.version < 11 { indices } else { super::index::wrapped(&indices, depth)? };
    let is_hot = indices.unsqueeze(axis)?.eq(along(&positions(depth, &indices)?, axis, rank))?;
    is_hot.where_cond(values.i(1), values.i(0))
}

/// The shape and the place of a draw. It is never on the host, so that the device's seed counts.
fn draw(c: &Call<'_>) -> Result<(Vec<usize>, Options, DType)> {
    let (shape, dtype) = match c.optional(0) {
        Some(x) => (x.shape().to_vec(), x.dtype()),
        None => (sizes(c.ints("shape").unwrap_or_default())?, DType::F32),
    };
    let dtype = c.dtype_or("dtype", dtype);
    let drawn = if dtype == DType::F64 { dtype } else { DType::F32 };
    Ok((shape, Options::new().device(c.device).dtype(drawn), dtype))
}

pub fn normal(c: &Call<'_>) -> Result<Tensor> {
    let (shape, options, dtype) = draw(c)?;
    let scaled = (Tensor::randn(shape, options)? * c.float_or("scale", 1.0))?;
    (scaled + c.float_or("mean", 0.0))?.to(dtype)
}

pub fn uniform(c: &Call<'_>) -> Result<Tensor> {
    let ((shape, options, dtype), low) = (draw(c)?, c.float_or("low", 0.0));
    ((Tensor::rand(shape, options)? * (c.float_or("high", 1.0) - low))? + low)?.to(dtype)
}

pub fn bernoulli(c: &Call<'_>) -> Result<Tensor> {
    let (shape, options, dtype) = draw(c)?;
    Tensor::rand(shape, options)?.lt(c.x()?)?.to(dtype)
}

pub fn multinomial(c: &Call<'_>) -> Result<Tensor> {
    let chances = widened(c.x()?)?.to(c.device)?.softmax(-1)?;
    chances.multinomial(c.int_or("sample_size", 1), true)?.to(c.dtype_or("dtype", DType::I32))
}

pub fn dropout(c: &Call<'_>) -> Result<Vec<Tensor>> {
    let (x, ratio) = (c.x()?, c.number_or(1, 0.5)?);
    // Until opset 10 the mask had the dtype of the data.
    let mask_dtype = if c.version < 10 { x.dtype() } else { DType::Bool };
    if c.integer_or(2, 0)? == 0 {
        return Ok(vec![x.clone(), Tensor::ones(x.shape(), (x, mask_dtype))?]);
    }
    ensure!((0.0..1.0).contains(&ratio), Argument, "its ratio is {ratio}, not from 0 to below 1");
    let is_kept = Tensor::rand(x.shape(), c.device)?.ge(ratio)?;
    Ok(vec![is_kept.where_cond(x / (1.0 - ratio), 0.0)?, is_kept])
}
