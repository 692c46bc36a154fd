//! Indexing by positions, ranges and tensors.

use situ_core::{Result, bail, ensure};

use crate::Tensor;
use crate::slice::sealed::Selection;

impl Tensor {
    pub(super) fn indexed(&self, op: &'static str, selections: Vec<Selection>) -> Result<Tensor> {
        let (given, rank) = (selections.len(), self.rank());
        ensure!(given <= rank, Axis, "{op}: {given} indices are too many for {rank} axes");
        selections.into_iter().enumerate().rev().try_fold(self.clone(), |x, (axis, selection)| {
            let size = x.shape()[axis] as i64;
            match selection {
                Selection::Some(range) => x.slice(axis, range),
                Selection::One(at) if (-size..size).contains(&at) => {
                    Ok(x.part(axis, at.rem_euclid(size) as usize, 1).without(&[axis]))
                }
                Selection::One(at) => {
                    bail!(Index, "{op}: {at} is outside axis {axis} of size {size}")
                }
                Selection::By(index) => x.index_select(axis, &index),
            }
        })
    }
}
