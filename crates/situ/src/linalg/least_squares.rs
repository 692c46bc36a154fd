//! What depends on a matrix's rank, all from its singular values.

use situ_core::{DType, Result, ensure};

use super::batch::{Batch, against};
use super::iteration::normalised;
use super::qr::triangularised;
use super::reflections::undone;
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
        let rtol = tolerance("lstsq", a, rtol)?;
        let x = least_squares(&a.detach(), &b.detach(), rtol)?;
        let [x] = with_gradient([x], [a, b], move |[a, b], [x], [g]| {
            let p = pseudo_inverse("lstsq", a, rtol)?;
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
    Ok(batch.restore(&pseudo_inverse("pinv", &a, tolerance("pinv", &a, rtol.into())?)?))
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
    let rtol = tolerance("matrix_rank", &a, rtol.into())?;
    let [_, s, _] = decomposed("matrix_rank", &a.detach(), Vectors::None)?;
    Ok(batch.restore(&significant(&s, rtol)?.converted(DType::I64).sum(1)?))
}

fn tolerance(op: &str, a: &Tensor, rtol: Option<f64>) -> Result<f64> {
    let [_, rows, cols] = a.sizes();
    let rtol = rtol.unwrap_or(a.epsilon() * rows.max(cols) as f64);
    ensure!(rtol >= 0.0, Argument, "{op}: rtol is {rtol}; it must be 0 or more");
    Ok(rtol)
}

/// Which of the singular values count.
fn significant(s: &Tensor, rtol: f64) -> Result<Tensor> {
    s.gt(s.slice(1, ..1)? * rtol)
}

/// Two factors of the pseudo-inverse.
fn inverted(op: &'static str, a: &Tensor, rtol: f64) -> Result<[Tensor; 2]> {
    let [u, s, vh] = decomposed(op, &a.detach(), Vectors::Reduced)?;
    let inverses = significant(&s, rtol)?.where_cond(1.0 / &s, 0)?;
    Ok([(vh.adjoint()? * inverses.unsqueeze(1))?, u.adjoint()?])
}

fn pseudo_inverse(op: &'static str, a: &Tensor, rtol: f64) -> Result<Tensor> {
    let [v, uh] = inverted(op, a, rtol)?;
    let [p] = with_gradient([v.times(&uh)?], [a], |[a], [p], [g]| Ok([gradient(a, p, g)?]))?;
    Ok(p)
}

fn least_squares(a: &Tensor, b: &Tensor, rtol: f64) -> Result<Tensor> {
    let [_, rows, cols] = a.sizes();
    if rows > cols {
        // Reflecting `b` too spares forming the long vectors.
        let (unit, scale) = normalised("lstsq", a)?;
        let (r, blocks) = triangularised(&unit)?;
        return least_squares(&r, &undone(&blocks, b.clone())?.part(1, 0, cols), rtol)?
            / scale.unsqueeze(2);
    }
    let [v, uh] = inverted("lstsq", a, rtol)?;
    v.times(&uh.times(b)?)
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
