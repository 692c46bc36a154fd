//! Reductions and running totals.

use situ::{DType, Result, Scalar, Tensor};

use super::arrange::pad_axis;
use super::{axes, axis, elementwise, product};
use crate::run::Call;

/// Applies `reduce`, which keeps the axes, to those that the node names.
pub fn over(c: &Call<'_>, reduce: fn(&Tensor, &[usize]) -> Result<Tensor>) -> Result<Tensor> {
    let (x, given) = (c.x()?, c.list("axes", 1)?.unwrap_or_default());
    let means_all = given.is_empty() && !c.flag("noop_with_empty_axes");
    let axes = axes((!means_all).then_some(&given), x.rank())?;
    let y = reduce(x, &axes)?.to(x.dtype())?;
    if c.int_or("keepdims", 1) != 0 { Ok(y) } else { y.squeeze(axes) }
}

/// The least and the greatest value of a dtype.
pub fn limits(dtype: DType) -> [Scalar; 2] {
    match situ::iinfo(dtype) {
        Ok(limits) => [limits.min.into(), limits.max.into()],
        Err(_) if dtype == DType::Bool => [false.into(), true.into()],
        Err(_) => [f64::NEG_INFINITY.into(), f64::INFINITY.into()],
    }
}

fn count(x: &Tensor, axes: &[usize]) -> usize {
    product(&axes.iter().map(|&axis| x.shape()[axis]).collect::<Vec<_>>())
}

/// What a reduction of no elements gives.
fn neutral(x: &Tensor, axes: &[usize], value: Scalar) -> Result<Tensor> {
    let mut shape = x.shape().to_vec();
    axes.iter().for_each(|&axis| shape[axis] = 1);
    Tensor::full(shape, value, x)
}

pub fn max(x: &Tensor, axes: &[usize]) -> Result<Tensor> {
    if count(x, axes) == 0 { neutral(x, axes, limits(x.dtype())[0]) } else { x.max_keepdim(axes) }
}

pub fn min(x: &Tensor, axes: &[usize]) -> Result<Tensor> {
    if count(x, axes) == 0 { neutral(x, axes, limits(x.dtype())[1]) } else { x.min_keepdim(axes) }
}

pub fn mean(x: &Tensor, axes: &[usize]) -> Result<Tensor> {
    match x.dtype().is_float() {
        true => x.mean_keepdim(axes),
        false => elementwise::quotient(&x.sum_keepdim(axes)?, count(x, axes) as i64),
    }
}

pub fn position(c: &Call<'_>, first: fn(&Tensor, usize) -> Result<Tensor>) -> Result<Tensor> {
    let x = c.x()?;
    let axis = axis(c.int_or("axis", 0), x.rank())?;
    let y = match c.flag("select_last_index") {
        true => (x.shape()[axis] as i64 - 1 - first(&x.flip(axis)?, axis)?)?,
        false => first(x, axis)?,
    };
    if c.int_or("keepdims", 1) != 0 { Ok(y) } else { y.squeeze(axis) }
}

pub fn running(
    c: &Call<'_>,
    neutral: i64,
    scan: fn(&Tensor, usize) -> Result<Tensor>,
) -> Result<Tensor> {
    let (x, axis) = (c.x()?, axis(c.integer(1)?, c.x()?.rank())?);
    let turned = |x: Tensor| if c.flag("reverse") { x.flip(axis) } else { Ok(x) };
    let mut y = scan(&turned(x.clone())?, axis)?.to(x.dtype())?;
    if c.flag("exclusive") {
        y = pad_axis(&y, axis, [1, 0], neutral)?.narrow(axis, 0, x.shape()[axis])?;
    }
    turned(y)
}
