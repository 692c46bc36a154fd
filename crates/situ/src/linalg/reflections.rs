//! Products of Householder's reflections, applied many at a time.

use situ_core::{FactorStep, Form, Result};

use super::Triangle::{UnitLower, UnitUpper};
use super::batch::{assembled, run};
use crate::Tensor;

/// The most reflections in a block.
pub(super) const BLOCK: usize = 128;

/// Reflections `I - tau v vᴴ` that leave the rows before `start` alone.
pub(super) struct Block {
    pub start: usize,
    /// Each `v` as a row, from `start` on.
    vectors: Tensor,
    taus: Tensor,
}

/// Reduces `a` to `form`, and gives the reflections that lead back. Those of the two sides of a
/// bidiagonal form alternate in a batch of twice the size.
pub(super) fn reduced(a: &Tensor, form: Form) -> (Tensor, Vec<Block>) {
    let ([count, rows, cols], sides, dtype) = (a.sizes(), form.sides(), a.dtype());
    let results =
        [(dtype, &[rows, cols][..]), (dtype, &[sides, cols, rows]), (dtype, &[sides, cols])];
    let [reduced, vectors, taus] = run(FactorStep::Reflect(form), &[a], results);
    let (vectors, taus) =
        (vectors.reshaped(&[count * sides, cols, rows]), taus.reshaped(&[count * sides, cols, 1]));
    let block = |start: usize| {
        let len = BLOCK.min(cols - start);
        let vectors = vectors.part(1, start, len).part(2, start, rows - start);
        Block { start, vectors, taus: taus.part(1, start, len) }
    };
    (reduced, (0..cols).step_by(BLOCK).map(block).collect())
}

/// The product of all `blocks` and `x`.
pub(super) fn applied(blocks: &[Block], x: Tensor) -> Result<Tensor> {
    blocks.iter().rev().try_fold(x, |x, block| block.apply(&x, false))
}

/// The adjoint of that product, times `x`.
pub(super) fn undone(blocks: &[Block], x: Tensor) -> Result<Tensor> {
    blocks.iter().try_fold(x, |x, block| block.apply(&x, true))
}

/// The first `cols` columns of the product of `blocks`, which reflect columns of `a`.
pub(super) fn formed(blocks: &[Block], a: &Tensor, cols: usize) -> Result<Tensor> {
    // A block meets only ones and zeros in the columns before its start, so the corner grows.
    let (rows, mut corner) = (a.shape()[1], None::<Tensor>);
    for block in blocks.iter().rev() {
        let size = [rows - block.start, cols - block.start];
        let grown = match corner {
            None => a.identities(size[0], size[1])?,
            Some(corner) => {
                let len = block.taus.shape()[1];
                assembled(&[(&corner, [len, len]), (&a.identities(len, len)?, [0, 0])], size)
            }
        };
        corner = Some(block.reflect(&grown, false)?);
    }
    corner.map_or_else(|| a.identities(rows, cols), Ok)
}

impl Block {
    /// These reflections, and then those of `next`.
    pub fn joined(&self, next: &Block) -> Result<Block> {
        let ([_, len, width], more) = (self.vectors.sizes(), next.taus.shape()[1]);
        let parts = [(&self.vectors, [0, 0]), (&next.vectors, [len, next.start - self.start])];
        let taus = Tensor::cat([&self.taus, &next.taus], 1)?;
        Ok(Block { start: self.start, vectors: assembled(&parts, [len + more, width]), taus })
    }

    fn apply(&self, x: &Tensor, adjoint: bool) -> Result<Tensor> {
        let [kept, rest] = x.cut_rows(self.start);
        let rest = self.reflect(&rest, adjoint)?;
        if self.start == 0 { Ok(rest) } else { Tensor::cat([kept, rest], 1) }
    }

    /// How much of each `v` is taken from `x` depends on what was taken before, by a triangle.
    fn reflect(&self, x: &Tensor, adjoint: bool) -> Result<Tensor> {
        let (rows, columns) = (self.vectors.conj()?, self.vectors.t()?);
        let (triangle, taus) =
            if adjoint { (UnitLower, self.taus.conj()?) } else { (UnitUpper, self.taus.clone()) };
        let shares =
            triangle.solve(&(rows.times(&columns)? * &taus)?, &(rows.times(x)? * &taus)?)?;
        x - columns.times(&shares)
    }
}
