//! The singular value decomposition.

use situ_core::{Form, Result, ensure};

use super::batch::{Batch, assembled};
use super::iteration::{inverse_gaps, iterated, normalised};
use super::qr::triangularised;
use super::reflections::{applied, reduced};
use crate::Tensor;
use crate::autograd::with_gradient;

/// Orthonormal columns `u`, singular values `s` in falling order, and orthonormal rows `vh`, for
/// which `u @ diag(s) @ vh` is `a`. They meet at the shorter side of `a`. The sign or phase of a
/// pair of vectors may differ between devices.
///
/// ```
/// # use situ::{linalg, prelude::*};
/// let (u, s, vh) = linalg::svd(&Tensor::new([[0.0, 2.0, 0.0], [-3.0, 0.0, 0.0]])?)?;
/// assert_eq!(s.round()?.to_vec::<f32>()?, [3.0, 2.0]);
/// assert_eq!([u.shape(), vh.shape()], [[2, 2], [2, 3]]);
/// # Ok::<(), Error>(())
/// ```
#[track_caller]
pub fn svd(a: &Tensor) -> Result<(Tensor, Tensor, Tensor)> {
    let (batch, a) = Batch::of("svd", a)?;
    Ok(decomposed("svd", &a, Vectors::Reduced)?.map(|x| batch.restore(&x)).into())
}

/// As [`svd`], with `u` and `vh` square. Unless `a` is square too, it has no gradient.
///
/// ```
/// # use situ::{linalg, prelude::*};
/// let (u, s, vh) = linalg::svd_full(&Tensor::ones([4, 2], ())?)?;
/// assert_eq!((u.shape(), s.numel(), vh.shape()), (&[4, 4][..], 2, &[2, 2][..]));
/// # Ok::<(), Error>(())
/// ```
#[track_caller]
pub fn svd_full(a: &Tensor) -> Result<(Tensor, Tensor, Tensor)> {
    let (batch, a) = Batch::of("svd_full", a)?;
    Ok(decomposed("svd_full", &a, Vectors::Full)?.map(|x| batch.restore(&x)).into())
}

/// Only the singular values of [`svd`], which is faster.
///
/// ```
/// # use situ::{linalg, prelude::*};
/// assert_eq!(linalg::svdvals(&Tensor::new([[3.0, 4.0]])?)?.round()?.item::<f32>()?, 5.0);
/// # Ok::<(), Error>(())
/// ```
#[track_caller]
pub fn svdvals(a: &Tensor) -> Result<Tensor> {
    singular_values("svdvals", a)
}

#[track_caller]
pub(super) fn singular_values(op: &'static str, a: &Tensor) -> Result<Tensor> {
    let (batch, a) = Batch::of(op, a)?;
    let vectors = if a.requires_grad() { Vectors::Reduced } else { Vectors::None };
    Ok(batch.restore(&decomposed(op, &a, vectors)?[1]))
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Vectors {
    None,
    Reduced,
    Full,
}

/// `u`, `s` and `vh`. Without vectors, `a` stands in for them.
pub(super) fn decomposed(op: &'static str, a: &Tensor, vectors: Vectors) -> Result<[Tensor; 3]> {
    let [count, rows, cols] = a.sizes();
    if rows < cols {
        let [v, s, uh] = decomposed(op, &a.adjoint()?, vectors)?;
        return Ok([uh.adjoint()?, s, v.adjoint()?]);
    }
    let (unit, scale) = normalised(op, &a.detach())?;
    let (square, to_tall) = if rows > cols { triangularised(&unit)? } else { (unit, Vec::new()) };
    let (bidiagonal, blocks) = reduced(&square, Form::Bidiagonal);
    let (signed, sides) = iterated(op, &bidiagonal, Form::Bidiagonal, vectors != Vectors::None)?;
    let (s, order) = signed.abs()?.sort(1, true)?;
    let s = (s * scale)?;
    let Some(sides) = sides else { return Ok([a.clone(), s, a.clone()]) };

    // The left vector of a negative value is turned round.
    let is_turned = signed.lt(0)?.unsqueeze(1)?.logical_and(a.positions(2).along(0, 2).eq(0))?;
    let sides = is_turned.reshaped(&[2 * count, cols, 1]).where_cond(-&sides, &sides)?;
    let order = order.unsqueeze(1)?.expand([count, 2, cols])?.flatten(0, 1)?;
    let sides = applied(&blocks, sides.rows_in(&order)?.t()?.converted(a.dtype()))?;
    let sides = sides.reshaped(&[count, 2, cols, cols]);
    let (u, vh) = (sides.i((.., 0))?, sides.i((.., 1))?.adjoint()?);
    let u = match vectors {
        Vectors::Full => assembled(
            &[(&u, [0, 0]), (&a.identities(rows - cols, rows - cols)?, [cols, cols])],
            [rows, rows],
        ),
        _ => u.resized(1, rows)?,
    };
    with_gradient([applied(&to_tall, u)?, s, vh], [a], |_, results, gradients| {
        Ok([gradient(results, gradients)?])
    })
}

fn gradient([u, s, vh]: &[Tensor; 3], [of_u, of_s, of_vh]: &[Tensor; 3]) -> Result<Tensor> {
    let ([_, rows, width], cols) = (u.sizes(), vh.shape()[2]);
    ensure!(
        width == cols,
        Unsupported,
        "backward: the further vectors of `svd_full` have no gradient; use `svd`"
    );
    let (left, right) = (u.adjoint()?.times(of_u)?, vh.times(&of_vh.adjoint()?)?);
    let (along, down) = (s.unsqueeze(1)?, s.unsqueeze(2)?);
    let turns = (((&left - left.adjoint())? * &along)? + (&right - right.adjoint())? * &down)?;
    let turns = ((turns * (&along + down)?.reciprocal_or_zero())? * inverse_gaps(s))?;
    let diagonal = match u.is_complex() {
        true => of_s.complex(left.main_diagonal()?.imag()? * s.reciprocal_or_zero())?,
        false => of_s.clone(),
    };
    let mut columns = u.times(&(turns + diagonal.diag_embed(0))?)?;
    if rows > cols {
        columns = (columns + (of_u - u.times(&left))? * along.reciprocal_or_zero())?;
    }
    columns.times(vh)
}
