//! Triangular systems.

use situ_core::{FactorStep, Result};

use super::batch::{Batch, against, assembled, halfway, run};
use crate::autograd::with_gradient;
use crate::{DeviceKind, Tensor};

/// Which half of a matrix [`solve_triangular`] reads.
///
/// ```
/// # use situ::{linalg, prelude::*};
/// let (a, b) = (Tensor::full([2, 2], 3.0, ())?, Tensor::new([1.0, 5.0])?);
/// let x = linalg::solve_triangular(&a, &b, linalg::Triangle::UnitLower)?;
/// assert_eq!(x.to_vec::<f32>()?, [1.0, 2.0]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Triangle {
    /// The diagonal and what is below it.
    Lower,
    /// The diagonal and what is above it.
    Upper,
    /// What is below the diagonal, which counts as ones.
    UnitLower,
    /// What is above the diagonal, which counts as ones.
    UnitUpper,
}

/// The `x` for which `a @ x` is `b`, where only a triangle of `a` counts. `b` is a vector if it
/// has one axis, and otherwise a matrix of right sides. Batches broadcast. A zero on the diagonal is
/// an error at the read.
///
/// ```
/// # use situ::{linalg, prelude::*};
/// let (a, b) = (Tensor::new([[2.0, 0.0], [1.0, 1.0]])?, Tensor::new([2.0, 3.0])?);
/// let x = linalg::solve_triangular(&a, &b, linalg::Triangle::Lower)?;
/// assert_eq!(x.to_vec::<f32>()?, [1.0, 2.0]);
/// # Ok::<(), Error>(())
/// ```
#[track_caller]
pub fn solve_triangular(a: &Tensor, b: &Tensor, triangle: Triangle) -> Result<Tensor> {
    against("solve_triangular", [a, b], Batch::of_squares, |a, b| match triangle.is_unit() {
        true => triangle.solve(a, b),
        false => triangle.solve(a, &provided_regular("solve_triangular", a, b)?),
    })
}

/// `b`, which fails when it is read if the triangle `a` is singular.
pub(super) fn provided_regular(op: &'static str, a: &Tensor, b: &Tensor) -> Result<Tensor> {
    let refusal = "the matrix is singular, as its diagonal has a zero; see `lstsq`";
    b.provided(&a.main_diagonal()?.ne(0)?, op, refusal)
}

impl Triangle {
    fn is_upper(self) -> bool {
        matches!(self, Triangle::Upper | Triangle::UnitUpper)
    }

    fn is_unit(self) -> bool {
        matches!(self, Triangle::UnitLower | Triangle::UnitUpper)
    }

    fn transposed(self) -> Triangle {
        match self {
            Triangle::Lower => Triangle::Upper,
            Triangle::Upper => Triangle::Lower,
            Triangle::UnitLower => Triangle::UnitUpper,
            Triangle::UnitUpper => Triangle::UnitLower,
        }
    }

    /// `a⁻¹ b`.
    pub(super) fn solve(self, a: &Tensor, b: &Tensor) -> Result<Tensor> {
        let x = self.substitute(&a.detach(), &b.detach())?;
        let [x] = with_gradient([x], [a, b], move |[a, _], [x], [g]| {
            let of_b = self.solve_adjoint(a, g)?;
            let (of_a, gap) = (of_b.times(&x.adjoint()?)?.neg()?, i32::from(self.is_unit()));
            Ok([if self.is_upper() { of_a.triu(gap)? } else { of_a.tril(-gap)? }, of_b])
        })?;
        Ok(x)
    }

    /// `a⁻ᴴ b`.
    pub(super) fn solve_adjoint(self, a: &Tensor, b: &Tensor) -> Result<Tensor> {
        self.transposed().solve(&a.adjoint()?, b)
    }

    /// `b a⁻ᴴ`.
    pub(super) fn divide_by_adjoint(self, b: &Tensor, a: &Tensor) -> Result<Tensor> {
        self.solve(a, &b.adjoint()?)?.adjoint()
    }

    /// Halves the triangle until a kernel can take it, so that most of the work is in products.
    fn substitute(self, a: &Tensor, b: &Tensor) -> Result<Tensor> {
        let [_, rows, cols] = b.sizes();
        let (upper, unit) = (self.is_upper(), self.is_unit());
        if rows <= if b.device().kind() == DeviceKind::Cpu { 64 } else { 32 } {
            let [x] =
                run(FactorStep::Substitute { upper, unit }, &[a, b], [(b.dtype(), &[rows, cols])]);
            return Ok(x);
        }
        let half = halfway(rows);
        let (a, b) = (a.cut_rows(half).map(|rows| rows.cut_columns(half)), b.cut_rows(half));
        let (first, second) = (usize::from(upper), usize::from(!upper));
        let known = self.substitute(&a[first][first], &b[first])?;
        let rest =
            self.substitute(&a[second][second], &(&b[second] - a[second][first].times(&known))?)?;
        let starts = [0, half];
        Ok(assembled(&[(&known, [starts[first], 0]), (&rest, [starts[second], 0])], [rows, cols]))
    }
}
