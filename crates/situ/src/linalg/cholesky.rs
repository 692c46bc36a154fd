//! Cholesky's factorisation.

use situ_core::{FactorStep, Result};

use super::Triangle::Lower;
use super::batch::{Batch, against, assembled, halfway, run};
use super::triangular::provided_regular;
use crate::Tensor;
use crate::autograd::with_gradient;

/// The largest side that one kernel factors.
const LEAF: usize = 64;

/// The lower triangle `l` for which `l @ l.adjoint()` is `a`. Only the lower half of `a` is read.
/// A matrix that is not positive definite is an error at the read.
///
/// ```
/// # use situ::{linalg, prelude::*};
/// let l = linalg::cholesky(&Tensor::new([[4.0, 2.0], [2.0, 10.0]])?)?;
/// assert_eq!(l.to_vec::<f32>()?, [2.0, 0.0, 1.0, 3.0]);
/// # Ok::<(), Error>(())
/// ```
#[track_caller]
pub fn cholesky(a: &Tensor) -> Result<Tensor> {
    let (batch, a) = Batch::of_squares("cholesky", a)?;
    let l = factor(&a.detach())?;
    let refusal =
        "the matrix is not positive definite; add a little to its diagonal, or use `lu` or `eigh`";
    let l = l.provided(&l.main_diagonal()?.real()?.gt(0)?, "cholesky", refusal)?;
    let [l] = with_gradient([l], [&a], |_, [l], [g]| {
        let lower = l.adjoint()?.times(g)?.tril(0)?;
        let middle = ((&lower + lower.tril(-1)?.adjoint())? * 0.5)?;
        Ok([Lower.solve_adjoint(l, &Lower.solve_adjoint(l, &middle.adjoint()?)?.adjoint()?)?])
    })?;
    Ok(batch.restore(&l))
}

/// Solves `a @ x = b`, given the [`cholesky`] factor `l` of `a`. The order of the arguments is
/// PyTorch's, and `b` is as in [`solve_triangular`](super::solve_triangular()).
///
/// ```
/// # use situ::{linalg, prelude::*};
/// let l = linalg::cholesky(&Tensor::new([[4.0, 2.0], [2.0, 5.0]])?)?;
/// assert_eq!(linalg::cholesky_solve(&Tensor::new([6.0, 7.0])?, &l)?.to_vec::<f32>()?, [1.0, 1.0]);
/// # Ok::<(), Error>(())
/// ```
#[track_caller]
pub fn cholesky_solve(b: &Tensor, l: &Tensor) -> Result<Tensor> {
    against("cholesky_solve", [l, b], Batch::of_squares, |l, b| {
        Lower.solve_adjoint(l, &Lower.solve(l, &provided_regular("cholesky_solve", l, b)?)?)
    })
}

fn factor(a: &Tensor) -> Result<Tensor> {
    let [_, n, _] = a.sizes();
    if n <= LEAF {
        let [l] = run(FactorStep::Cholesky, &[a], [(a.dtype(), &[n, n])]);
        return Ok(l);
    }
    let half = halfway(n);
    let [[corner, _], [below, rest]] = a.cut_rows(half).map(|rows| rows.cut_columns(half));
    let corner = factor(&corner)?;
    let below = Lower.divide_by_adjoint(&below, &corner)?;
    let rest = factor(&(rest - below.times(&below.adjoint()?))?)?;
    Ok(assembled(&[(&corner, [0, 0]), (&below, [half, 0]), (&rest, [half, half])], [n, n]))
}
