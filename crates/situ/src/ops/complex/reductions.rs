//! The reductions and scans of a complex tensor. The axes stay, with size 1.

use situ_core::{DType, Result};

use crate::Tensor;

pub(in crate::ops) fn sum(z: &Tensor, axes: &[usize]) -> Result<Tensor> {
    Ok(z.pairs().sum_keepdim(axes)?.paired(true))
}

pub(in crate::ops) fn mean(z: &Tensor, axes: &[usize]) -> Result<Tensor> {
    Ok(z.pairs().mean_keepdim(axes)?.paired(true))
}

pub(in crate::ops) fn any(z: &Tensor, axes: &[usize]) -> Result<Tensor> {
    z.converted(DType::Bool).any_keepdim(axes)
}

pub(in crate::ops) fn all(z: &Tensor, axes: &[usize]) -> Result<Tensor> {
    z.converted(DType::Bool).all_keepdim(axes)
}

pub(in crate::ops) fn norm(z: &Tensor, axes: &[usize], p: f64) -> Result<Tensor> {
    z.abs()?.norm_keepdim(p, axes)
}

pub(in crate::ops) fn var(z: &Tensor, axes: &[usize]) -> Result<Tensor> {
    z.pairs().var_keepdim(axes)?.sum(-1)
}

pub(in crate::ops) fn std(z: &Tensor, axes: &[usize]) -> Result<Tensor> {
    z.pairs().std_keepdim(axes)?.norm(2.0, -1)
}

/// Multiplies the halves of each axis, until one element is left.
pub(in crate::ops) fn prod(z: &Tensor, axes: &[usize]) -> Result<Tensor> {
    let mut rows = z.axes_last(axes);
    let last = rows.rank() - 1;
    while let len @ (0 | 2..) = rows.shape()[last] {
        let half = len.div_ceil(2).max(1);
        let even = rows.pad([0, 2 * half - len], 1)?;
        rows = (even.part(last, 0, half) * even.part(last, half, half))?;
    }
    Ok(rows.reshaped(&z.collapsed_shape(axes)))
}

/// Each round doubles the number of elements that a result has taken in.
pub(in crate::ops) fn cumprod(z: &Tensor, axis: usize) -> Result<Tensor> {
    let len = z.shape()[axis];
    (0..len.next_power_of_two().ilog2()).try_fold(z.clone(), |z, round| {
        let reach = 1 << round;
        let later = (z.part(axis, reach, len - reach) * z.part(axis, 0, len - reach))?;
        Tensor::cat([z.part(axis, 0, reach), later], axis)
    })
}
