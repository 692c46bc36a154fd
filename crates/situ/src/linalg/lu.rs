//! Gaussian elimination with partial pivoting.

use situ_core::{DType, FactorStep, Factoring, Result};

use super::Triangle::{UnitLower, Upper};
use super::batch::{Batch, assembled, halfway, run};
use crate::Tensor;
use crate::autograd::with_gradient;

/// A permutation, a lower triangle with a diagonal of ones, and an upper triangle, whose product
/// `p @ l @ u` is `a`. The matrix may have any shape, and may be singular.
///
/// ```
/// # use situ::{linalg, prelude::*};
/// let (p, l, u) = linalg::lu(&Tensor::new([[1.0, 3.0], [2.0, 4.0]])?)?;
/// assert_eq!(u.to_vec::<f32>()?, [2.0, 4.0, 0.0, 1.0]);
/// assert_eq!(p.matmul(&l)?.matmul(&u)?.to_vec::<f32>()?, [1.0, 3.0, 2.0, 4.0]);
/// # Ok::<(), Error>(())
/// ```
#[track_caller]
pub fn lu(a: &Tensor) -> Result<(Tensor, Tensor, Tensor)> {
    let (batch, a) = Batch::of("lu", a)?;
    let ([_, rows, cols], factors) = (a.sizes(), Lu::of(&a)?);
    let (side, packed) = (rows.min(cols), &factors.packed);
    let p = a.positions(rows).along(0, 2).eq(factors.order.unsqueeze(1))?.converted(a.dtype());
    let l = (packed.part(2, 0, side).tril(-1)? + a.identities(rows, side))?;
    let u = packed.part(1, 0, side).triu(0)?;
    let [l, u] = with_gradient([l, u], [&a], move |_, [l, u], [of_l, of_u]| {
        let (of_l, of_u) = (of_l.tril(-1)?, of_u.triu(0)?);
        let mixed = (l.adjoint()?.times(&of_l)? - of_u.times(&u.adjoint()?))?;
        let (square_l, square_u) = (l.part(1, 0, side), u.part(2, 0, side));
        let permuted = if rows <= cols {
            let left = Upper.divide_by_adjoint(&mixed.tril(-1)?, &square_u)?;
            UnitLower.solve_adjoint(l, &(left.resized(2, cols)? + of_u)?)?
        } else {
            let top = UnitLower.solve_adjoint(&square_l, &mixed.neg()?.triu(0)?)?;
            Upper.divide_by_adjoint(&(top.resized(1, rows)? + of_l)?, u)?
        };
        Ok([permuted.rows_in(&factors.held_in_place().inverse_order()?)?])
    })?;
    Ok((batch.restore(&p), batch.restore(&l), batch.restore(&u)))
}

/// The factors of a batch. No gradient flows through them.
#[derive(Clone)]
pub(super) struct Lu {
    /// `L` below the diagonal, and `U` from it.
    pub packed: Tensor,
    /// Its diagonal. Reading only this spares putting the rest together.
    pub pivots: Tensor,
    /// The row of the matrix that each row of the factors stands for.
    pub order: Tensor,
    pub swaps: Tensor,
}

impl Lu {
    /// Halves the columns until a kernel can take them, so that most of the work is in products.
    pub fn of(a: &Tensor) -> Result<Lu> {
        let (a, [count, rows, cols]) = (a.detach(), a.sizes());
        if a.numel() == 0 {
            let order = a.positions(rows).expand([count, rows])?;
            return Ok(Lu {
                pivots: a.main_diagonal()?,
                swaps: a.constant(0, DType::I32, &[count]),
                packed: a,
                order,
            });
        }
        if cols <= Factoring::MOST_ELIMINATED {
            let results =
                [(a.dtype(), &[rows, cols][..]), (DType::I32, &[rows]), (DType::I32, &[])];
            let [packed, order, swaps] = run(FactorStep::Lu, &[&a], results);
            return Ok(Lu { pivots: packed.main_diagonal()?, packed, order, swaps });
        }
        let half = halfway(cols).min(rows);
        let [left, right] = a.cut_columns(half);
        let left = Lu::of(&left)?;
        let ([corner, below], [beside, rest]) =
            (left.packed.cut_rows(half), right.rows_in(&left.order)?.cut_rows(half));
        let beside = UnitLower.solve(&corner, &beside)?;
        if half == rows {
            return Ok(Lu { packed: Tensor::cat([corner, beside], 2)?, ..left });
        }
        let rest = Lu::of(&(rest - below.times(&beside))?)?;
        let below = below.rows_in(&rest.order)?;
        let blocks = [
            (&corner, [0, 0]),
            (&beside, [0, half]),
            (&below, [half, 0]),
            (&rest.packed, [half, half]),
        ];
        let [settled, unsettled] = left.order.cut_rows(half);
        Ok(Lu {
            packed: assembled(&blocks, [rows, cols]),
            pivots: Tensor::cat([left.pivots, rest.pivots], 1)?,
            order: Tensor::cat([settled, unsettled.gather(1, &rest.order)?], 1)?,
            swaps: (left.swaps + rest.swaps)?,
        })
    }

    /// For a rule, which runs beside its inputs whatever the default device is by then.
    pub fn held_in_place(&self) -> Lu {
        let [packed, pivots, order, swaps] =
            [&self.packed, &self.pivots, &self.order, &self.swaps].map(Tensor::held_in_place);
        Lu { packed, pivots, order, swaps }
    }

    /// The row of the factors that stands for each row of the matrix.
    pub fn inverse_order(&self) -> Result<Tensor> {
        let rows = self.order.positions(self.order.shape()[1]).expand(self.order.shape())?;
        rows.scatter(1, &self.order, &rows)
    }
}
