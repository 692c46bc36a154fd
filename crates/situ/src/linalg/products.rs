//! Products that need no factorisation.

use situ_core::{DType, Result, ensure};

use super::solve::inverse;
use crate::{Integer, Tensor, axes, shape, site};

/// The cross product of vectors of 3 along `axis`. The other axes broadcast.
///
/// ```
/// # use situ::{linalg, prelude::*};
/// let z = linalg::cross(&Tensor::new([1, 0, 0])?, &Tensor::new([0, 1, 0])?, -1)?;
/// assert_eq!(z.to_vec::<i32>()?, [0, 0, 1]);
/// # Ok::<(), Error>(())
/// ```
#[track_caller]
pub fn cross(a: &Tensor, b: &Tensor, axis: impl Integer) -> Result<Tensor> {
    let ([x, y], axis) = aligned("cross", [a, b], axis)?;
    let (left, right) = (a.shape(), b.shape());
    let are_spatial = x.shape()[axis] == 3 && y.shape()[axis] == 3;
    ensure!(are_spatial, Shape, "cross: {left:?} and {right:?} must both have 3 along axis {axis}");
    let term =
        |i: usize, j: usize| x.part(axis, i % 3, 1).widened() * y.part(axis, j % 3, 1).widened();
    let [first, second, third] = [1, 2, 3].map(|i| term(i, i + 1)? - term(i + 1, i));
    Ok(Tensor::cat([first?, second?, third?], axis)?.converted(a.dtype()))
}

/// The sums of `conj(a) * b` along `axis`. The operands broadcast.
///
/// ```
/// # use situ::{linalg, prelude::*};
/// let rows = Tensor::new([[1.0, 2.0], [3.0, 4.0]])?;
/// assert_eq!(linalg::vecdot(&rows, &rows, -1)?.to_vec::<f32>()?, [5.0, 25.0]);
/// # Ok::<(), Error>(())
/// ```
#[track_caller]
pub fn vecdot(a: &Tensor, b: &Tensor, axis: impl Integer) -> Result<Tensor> {
    let ([x, y], axis) = aligned("vecdot", [a, b], axis)?;
    Ok((x.conj()?.widened() * y.widened())?.sum(axis)?.converted(a.dtype()))
}

/// A square matrix times itself, to any whole power. A negative one is of the inverse.
///
/// ```
/// # use situ::{linalg, prelude::*};
/// let step = Tensor::new([[1, 1], [1, 0]])?;
/// assert_eq!(linalg::matrix_power(&step, 10)?.to_vec::<i32>()?, [89, 55, 55, 34]);
/// # Ok::<(), Error>(())
/// ```
#[track_caller]
pub fn matrix_power(a: &Tensor, power: impl Integer) -> Result<Tensor> {
    let ([a], power) = (site::gather_any("matrix_power", [a])?, power.widen());
    let shape = a.shape();
    ensure!(
        matches!(*shape, [.., rows, cols] if rows == cols),
        Shape,
        "matrix_power: {shape:?} is no square matrix"
    );
    if power == 0 {
        let n = a.size(-1)?;
        return a.identity_mask(n, n)?.expand(shape)?.converted(a.dtype()).flat_in(&[&a]);
    }
    let base = if power < 0 { inverse("matrix_power", &a)? } else { a.clone() };
    base.repeated_by(power.unsigned_abs(), |x, y| {
        Ok(x.product("matrix_power", y)?.converted(a.dtype()))
    })
}

/// Two operands of one dtype that broadcast, given the same rank, and an axis of theirs.
#[track_caller]
fn aligned(
    op: &'static str,
    operands: [&Tensor; 2],
    axis: impl Integer,
) -> Result<([Tensor; 2], usize)> {
    let [a, b] = site::gather_any(op, operands)?;
    a.require_same_dtype(op, &b)?;
    let are_numbers = a.dtype() != DType::Bool;
    ensure!(are_numbers, DType, "{op}: bools are not numbers; use `.to(\"i32\")`");
    let rank = shape::broadcast(op, a.shape(), b.shape())?.len();
    ensure!(rank > 0, Shape, "{op}: scalars are no vectors; reshape them to [1]");
    let raised = |x: Tensor| x.reshaped(&[&vec![1; rank - x.rank()], x.shape()].concat());
    Ok(([a, b].map(raised), axes::one(op, axis, rank)?))
}
