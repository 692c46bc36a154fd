//! Square systems, inverses and determinants, all from the LU factors.

use situ_core::Result;

use super::Triangle::{UnitLower, UnitUpper, Upper};
use super::batch::{Batch, against};
use super::lu::Lu;
use crate::Tensor;
use crate::autograd::with_gradient;

/// The `x` for which `a @ x` is `b`. A singular matrix is an error at the read.
///
/// `b` is a vector if it has one axis, or the shape of `a` without its last. Otherwise it is a
/// matrix of right sides. Batches broadcast.
///
/// ```
/// # use situ::{linalg, prelude::*};
/// let a = Tensor::new([[0.0, 2.0], [4.0, 0.0]])?;
/// assert_eq!(linalg::solve(&a, &Tensor::new([2.0, 8.0])?)?.to_vec::<f32>()?, [2.0, 1.0]);
/// # Ok::<(), Error>(())
/// ```
#[track_caller]
pub fn solve(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    against("solve", [a, b], Batch::of_squares, |a, b| Lu::of(a)?.regular("solve")?.solve(a, b))
}

/// The inverse. A singular matrix is an error at the read. [`solve`] is faster and more accurate
/// than a product with this.
///
/// ```
/// # use situ::{linalg, prelude::*};
/// let inverse = linalg::inv(&Tensor::new([[2.0, 0.0], [1.0, 1.0]])?)?;
/// assert_eq!(inverse.to_vec::<f32>()?, [0.5, 0.0, -0.5, 1.0]);
/// # Ok::<(), Error>(())
/// ```
#[track_caller]
pub fn inv(a: &Tensor) -> Result<Tensor> {
    inverse("inv", a)
}

#[track_caller]
pub(super) fn inverse(op: &'static str, a: &Tensor) -> Result<Tensor> {
    let (batch, a) = Batch::of_squares(op, a)?;
    Ok(batch.restore(&Lu::of(&a)?.regular(op)?.inverse(&a)?))
}

/// The determinant.
///
/// ```
/// # use situ::{linalg, prelude::*};
/// assert_eq!(linalg::det(&Tensor::new([[1.0, 3.0], [2.0, 4.0]])?)?.item::<f32>()?, -2.0);
/// # Ok::<(), Error>(())
/// ```
#[track_caller]
pub fn det(a: &Tensor) -> Result<Tensor> {
    let (batch, a) = Batch::of_squares("det", a)?;
    Ok(batch.restore(&Lu::of(&a)?.determinant(&a)?))
}

/// The determinant's sign, and the logarithm of its magnitude, which does not overflow. For a
/// singular matrix they are 0 and -inf.
///
/// ```
/// # use situ::{linalg, prelude::*};
/// let (sign, log) = linalg::slogdet(&Tensor::new([[0.0, 1.0], [1.0, 0.0]])?)?;
/// assert_eq!((sign.item::<f32>()?, log.item::<f32>()?), (-1.0, 0.0));
/// # Ok::<(), Error>(())
/// ```
#[track_caller]
pub fn slogdet(a: &Tensor) -> Result<(Tensor, Tensor)> {
    let (batch, a) = Batch::of_squares("slogdet", a)?;
    let lu = Lu::of(&a)?;
    let pivots = &lu.pivots;
    let results = [(pivots.sign()?.prod(1)? * lu.parity())?, pivots.abs()?.log()?.sum(1)?];
    let [sign, log] = with_gradient(results, [&a], move |[a], [sign, _], [of_sign, of_log]| {
        let factor = match a.is_complex() {
            true => of_log.complex((of_sign * sign.conj())?.imag())?,
            false => of_log.clone(),
        };
        Ok([(factor.along(0, 3) * lu.held_in_place().inverse(a)?.adjoint())?])
    })?;
    Ok((batch.restore(&sign), batch.restore(&log)))
}

/// In each of these, `a` is the matrix that was factored. It only receives the gradient.
impl Lu {
    pub(super) fn solve(&self, a: &Tensor, b: &Tensor) -> Result<Tensor> {
        let x = self.substitute(&b.detach().rows_in(&self.order)?)?;
        let lu = self.held_in_place();
        let [x] = with_gradient([x], [a, b], move |[a, _], [x], [g]| {
            let of_b = lu.solve_adjoint(a, g)?;
            Ok([of_b.times(&x.adjoint()?)?.neg()?, of_b])
        })?;
        Ok(x)
    }

    pub(super) fn solve_adjoint(&self, a: &Tensor, b: &Tensor) -> Result<Tensor> {
        let x = UnitLower
            .solve_adjoint(&self.packed, &Upper.solve_adjoint(&self.packed, &b.detach())?)?;
        let (x, lu) = (x.rows_in(&self.inverse_order()?)?, self.held_in_place());
        let [x] = with_gradient([x], [a, b], move |[a, _], [x], [g]| {
            let of_b = lu.solve(a, g)?;
            Ok([x.times(&of_b.adjoint()?)?.neg()?, of_b])
        })?;
        Ok(x)
    }

    fn substitute(&self, permuted: &Tensor) -> Result<Tensor> {
        Upper.solve(&self.packed, &UnitLower.solve(&self.packed, permuted)?)
    }

    fn inverse(&self, a: &Tensor) -> Result<Tensor> {
        let [inverse] =
            with_gradient([self.substitute(&self.permutation()?)?], [a], |_, [x], [g]| {
                Ok([x.adjoint()?.times(g)?.times(&x.adjoint()?)?.neg()?])
            })?;
        Ok(inverse)
    }

    fn parity(&self) -> Result<Tensor> {
        1 - (self.swaps.bitwise_and(1)? * 2)?
    }

    fn determinant(&self, a: &Tensor) -> Result<Tensor> {
        let (det, lu) = ((self.pivots.prod(1)? * self.parity())?, self.held_in_place());
        let [det] = with_gradient([det], [a], move |[a], _, [g]| {
            // A singular matrix has cofactors too, and they are those of a regular neighbour.
            // Beside the smallest pivot, the step to it is lost in rounding on every row's scale.
            let (n, size) = (a.shape()[1], lu.packed.largest(&[1, 2])?);
            let size = size.masked_fill(&size.eq(0)?, a.epsilon())?;
            let pivots = lu.pivots.abs()?.unsqueeze(1)?;
            let least = Tensor::cat([pivots.eq(0)?.where_cond(&size, &pivots)?, size], 2)?;
            let tiny = (least.min_keepdim(2)? * a.epsilon())?;
            let is_gap = lu.packed.eq(0)?.logical_and(a.identity_mask(n, n))?;
            // Several tiny pivots would leave the dtype's range.
            let has_gaps = lu.pivots.eq(0)?.sum(1)?.gt(1)?.along(0, 3);
            let packed = is_gap.where_cond(tiny, &lu.packed)?;
            let near = Lu { pivots: packed.main_diagonal()?, packed, ..lu.clone() };
            let adjugate = (near.determinant(a)?.along(0, 3) * near.inverse(a))?;
            let adjugate = has_gaps.where_cond(lu.adjugate()?, adjugate)?;
            Ok([(g.along(0, 3) * adjugate.adjoint())?])
        })?;
        Ok(det)
    }

    /// The determinant times the inverse, found with no division. Scaling each entry of `U` by the
    /// pivots between its row and its column makes a triangle whose diagonal can count as ones.
    fn adjugate(&self) -> Result<Tensor> {
        let (n, pivots) = (self.packed.shape()[1], &self.pivots);
        let steps = pivots.positions(n);
        let is_past = steps.along(0, 2).lt(&steps)?;
        let up_to = |x: &Tensor| steps.eq(0)?.where_cond(1, x.roll(1, -1))?.cumprod(-1);
        let between = up_to(&is_past.where_cond(pivots.unsqueeze(1), 1)?)?;
        let (before, after) = (up_to(pivots)?, up_to(&pivots.flip(1)?)?.flip(1)?);
        let lower = UnitLower.solve(&self.packed, &self.permutation()?)?;
        let right = (after.unsqueeze(2)? * lower)?;
        let solved = UnitUpper.solve(&(&self.packed * between)?, &right)?;
        (before * self.parity()?.unsqueeze(1))?.unsqueeze(2)? * solved
    }

    fn permutation(&self) -> Result<Tensor> {
        let columns = self.order.positions(self.order.shape()[1]);
        Ok(self.order.unsqueeze(2)?.eq(columns)?.converted(self.packed.dtype()))
    }

    /// The same factors, which fail when they are used if the matrix is singular.
    ///
    /// Rounding often leaves a pivot of a singular matrix just off zero. It then is less than the
    /// rounding of the terms that cancelled in it, where the one before was firm. The pivots of a
    /// matrix that is merely ill-conditioned fade step by step, and it is solved.
    fn regular(self, op: &'static str) -> Result<Lu> {
        // With the batch last, small matrices make long runs.
        let (sizes, eps) = (self.packed.permuted(&[1, 2, 0]).abs()?, self.packed.epsilon());
        let (sizes, steps) =
            (sizes.with(sizes.value.contiguous()), sizes.positions(sizes.shape()[0]));
        let is_earlier = steps.along(1, 3).lt(steps.along(0, 3))?;
        let cancelled = is_earlier.where_cond(&sizes * sizes.transpose(0, 1), 0)?.sum(1)?;
        let pivots = sizes.diagonal(0, 0, 1)?.t()?;
        let follows_firm = pivots.ge(&cancelled * eps.sqrt())?.roll(1, 0)?;
        let is_lost = pivots
            .lt(cancelled * (0.75 * eps))?
            .logical_and(follows_firm)?
            .logical_or(pivots.eq(0))?;
        let refusal =
            "the matrix is singular to the precision of its dtype; see `lstsq` and `pinv`";
        Ok(Lu { order: self.order.provided(&is_lost.logical_not()?, op, refusal)?, ..self })
    }
}
