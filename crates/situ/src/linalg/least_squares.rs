//! What depends on a matrix's rank, all from its singular values.

use situ_core::{DType, Result, ensure};

use super::batch::{Batch, against};
use super::svd::{Vectors, decomposed};
use crate::Tensor;
use crate::autograd::with_gradient;

/// The `x` that brings `a @ x` nearest to `b`, and the shortest if there are several. The matrix
/// may have any shape and rank. `b` is as in [`solve`](super::solve()), and `rtol` as in [`pinv`].
///
/// ```
/// # use situ::{linalg, prelude::*};
/// let (a, b) = (Tensor::ones([3, 1], ())?, Tensor::new([1.0, 2.0, 6.0])?);
/// assert_eq!(linalg::lstsq(&a, &b, None)?.round()?.to_vec::<f32>()?, [3.0]);
/// # Ok::<(), Error>(())
/// ```
#[track_caller]
pub fn lstsq(a: &Tensor, b: &Tensor, rtol: impl Into<Option<f64>>) -> Result<Tensor> {
    let rtol = rtol.into();
    against("lstsq", [a, b], Batch::of, |a, b| {
        let factors = Inverted::of("lstsq", a, rtol)?;
        let x = factors.v.times(&factors.uh.times(&b.detach())?)?;
        let [x] = with_gradient([x], [a, b], move |[a, b], [x], [g]| {
            let p = factors.whole(a)?;
            let of_b = p.adjoint()?.times(g)?;
            let by_residual = (b - a.times(x))?.times(&p.times(&of_b)?.adjoint()?)?;
            let unseen = (g - a.adjoint()?.times(&of_b))?;
            let by_kernel = p.adjoint()?.times(x)?.times(&unseen.adjoint()?)?;
            Ok([((by_residual + by_kernel)? - of_b.times(&x.adjoint()?))?, of_b])
        })?;
        Ok(x)
    })
}

/// The pseudo-inverse. Singular values up to `rtol` times the largest count as zero. The default is
/// the dtype's epsilon times the longer side.
///
/// ```
/// # use situ::{linalg, prelude::*};
/// let inverse = linalg::pinv(&Tensor::new([[2.0, 0.0], [0.0, 0.0]])?, None)?;
/// assert_eq!(inverse.to_vec::<f32>()?, [0.5, 0.0, 0.0, 0.0]);
/// # Ok::<(), Error>(())
/// ```
#[track_caller]
pub fn pinv(a: &Tensor, rtol: impl Into<Option<f64>>) -> Result<Tensor> {
    let (batch, a) = Batch::of("pinv", a)?;
    Ok(batch.restore(&Inverted::of("pinv", &a, rtol.into())?.whole(&a)?))
}

/// The number of singular values that count, as i64. `rtol` is as in [`pinv`].
///
/// ```
/// # use situ::{linalg, prelude::*};
/// assert_eq!(linalg::matrix_rank(&Tensor::ones([3, 4], ())?, None)?.item::<i64>()?, 1);
/// # Ok::<(), Error>(())
/// ```
#[track_caller]
pub fn matrix_rank(a: &Tensor, rtol: impl Into<Option<f64>>) -> Result<Tensor> {
    let (batch, a) = Batch::of("matrix_rank", a)?;
    let [_, s, _] = decomposed("matrix_rank", &a.detach(), Vectors::None)?;
    Ok(batch
        .restore(&significant("matrix_rank", &a, &s, rtol.into())?.converted(DType::I64).sum(1)?))
}

/// Which of the singular values `s` of `a` count.
fn significant(op: &str, a: &Tensor, s: &Tensor, rtol: Option<f64>) -> Result<Tensor> {
    let [_, rows, cols] = a.sizes();
    let rtol = rtol.unwrap_or(a.epsilon() * rows.max(cols) as f64);
    ensure!(rtol >= 0.0, Argument, "{op}: rtol is {rtol}; it must be 0 or more");
    s.gt(s.slice(1, ..1)? * rtol)
}

/// The pseudo-inverse as the product of two factors, with the values in the first.
struct Inverted {
    v: Tensor,
    uh: Tensor,
}

impl Inverted {
    fn of(op: &'static str, a: &Tensor, rtol: Option<f64>) -> Result<Inverted> {
        let [u, s, vh] = decomposed(op, &a.detach(), Vectors::Reduced)?;
        let inverses = significant(op, a, &s, rtol)?.where_cond(1.0 / &s, 0)?;
        Ok(Inverted { v: (vh.adjoint()? * inverses.unsqueeze(1))?, uh: u.adjoint()? })
    }

    fn whole(&self, a: &Tensor) -> Result<Tensor> {
        let [p] = with_gradient([self.v.times(&self.uh)?], [a], |[a], [p], [g]| {
            Ok([gradient(a, p, g)?])
        })?;
        Ok(p)
    }
}

/// Golub and Pereyra's, which holds where singular values repeat. No product in it is larger than `a`.
fn gradient(a: &Tensor, p: &Tensor, g: &Tensor) -> Result<Tensor> {
    if a.shape()[1] < a.shape()[2] {
        return gradient(&a.adjoint()?, &p.adjoint()?, &g.adjoint()?)?.adjoint();
    }
    let (ph, gh) = (p.adjoint()?, g.adjoint()?);
    let (outer, inner) = (gh.times(&p.times(&ph)?)?, p.times(&gh)?);
    let by_residual = (&outer - a.times(&p.times(&outer)?))?;
    let rest = ((&inner - inner.times(&p.times(a)?))? - inner.adjoint())?;
    by_residual + ph.times(&rest)
}
