//! The QR factorisation, by Householder's reflections.

use situ_core::{Form, Result, ensure};

use super::Triangle::Upper;
use super::batch::{Batch, assembled, halfway};
use super::reflections::{BLOCK, Block, formed, reduced, undone};
use crate::Tensor;
use crate::autograd::with_gradient;

/// The most columns that one kernel reflects.
const LEAF: usize = 32;

/// Orthonormal columns `q` and an upper triangle `r` whose product is `a`. They meet at the shorter
/// side of `a`. The signs are LAPACK's.
///
/// ```
/// # use situ::{linalg, prelude::*};
/// let (q, r) = linalg::qr(&Tensor::new([[3.0], [4.0]])?)?;
/// assert_eq!((q.shape(), r.item::<f32>()?.round()), (&[2, 1][..], -5.0));
/// # Ok::<(), Error>(())
/// ```
#[track_caller]
pub fn qr(a: &Tensor) -> Result<(Tensor, Tensor)> {
    factored("qr", a, false)
}

/// As [`qr`], with a square `q`. For a tall matrix it has no gradient.
///
/// ```
/// # use situ::{linalg, prelude::*};
/// let (q, r) = linalg::qr_complete(&Tensor::ones([5, 2], ())?)?;
/// assert_eq!([q.shape(), r.shape()], [[5, 5], [5, 2]]);
/// # Ok::<(), Error>(())
/// ```
#[track_caller]
pub fn qr_complete(a: &Tensor) -> Result<(Tensor, Tensor)> {
    factored("qr_complete", a, true)
}

#[track_caller]
fn factored(op: &'static str, a: &Tensor, complete: bool) -> Result<(Tensor, Tensor)> {
    let (batch, a) = Batch::of(op, a)?;
    let [_, rows, cols] = a.sizes();
    let [left, beyond] = a.cut_columns(rows.min(cols));
    let width = if complete { rows } else { rows.min(cols) };

    let scales = left.detach().largest(&[1])?.binade()?;
    let (r, blocks) = triangularised(&(left.detach() / &scales)?)?;
    let results = [formed(&blocks, &left, width)?, (r * scales)?.resized(1, width)?];
    let [q, r] = with_gradient(results, [&left], move |_, [q, r], [of_q, of_r]| {
        ensure!(
            width <= cols,
            Unsupported,
            "backward: the further columns of `qr_complete` have no gradient; use `qr`"
        );
        let mixed = (r.times(&of_r.triu(0)?.adjoint()?)? - of_q.adjoint()?.times(q))?;
        Ok([Upper.divide_by_adjoint(&(of_q + q.times(&mixed.mirrored_from_below()?))?, r)?])
    })?;
    let r = if cols > rows { Tensor::cat([r, q.adjoint()?.times(&beyond)?], 2)? } else { r };
    Ok((batch.restore(&q), batch.restore(&r)))
}

/// The square triangle of a matrix that is not wide, and the reflections that lead back to it.
pub(super) fn triangularised(a: &Tensor) -> Result<(Tensor, Vec<Block>)> {
    let [_, _, cols] = a.sizes();
    if cols <= LEAF {
        let (r, blocks) = reduced(a, Form::Triangular);
        return Ok((r.part(1, 0, cols).triu(0)?, blocks));
    }
    let half = if cols > BLOCK { (cols / 2).next_multiple_of(BLOCK) } else { halfway(cols) };
    let [left, right] = a.cut_columns(half);
    let (corner, mut blocks) = triangularised(&left)?;
    let [beside, rest] = undone(&blocks, right)?.cut_rows(half);
    let (rest, mut later) = triangularised(&rest)?;
    later.iter_mut().for_each(|block| block.start += half);
    match cols <= BLOCK {
        true => blocks = vec![blocks[0].joined(&later[0])?],
        false => blocks.append(&mut later),
    }
    Ok((
        assembled(&[(&corner, [0, 0]), (&beside, [0, half]), (&rest, [half, half])], [cols, cols]),
        blocks,
    ))
}

impl Tensor {
    /// The Hermitian matrices that have the lower triangles of these.
    pub(super) fn mirrored_from_below(&self) -> Result<Tensor> {
        let (columns, rows) =
            (self.positions(self.shape()[1]), self.positions(self.shape()[1]).along(0, 2));
        let whole = rows.lt(&columns)?.where_cond(self.adjoint(), self)?;
        if self.is_complex() { rows.eq(columns)?.where_cond(self.real(), whole) } else { Ok(whole) }
    }
}
