//! A batch of matrices that are too small to fill a register tile. Vectors run across the batch.

use situ_core::Result;

use super::matmul::Sizes;
use super::{Cuts, Launch};
use crate::element::Float;
use crate::matrix::{Matrix, Target};
use crate::memory::Scratch;
use crate::simd::vectorized;
use crate::threads;
use crate::view::{Source, Span};

/// The matrices that are multiplied side by side.
const ABREAST: usize = 64;

pub(super) fn suits(&Sizes { batches, rows, depth, cols, .. }: &Sizes) -> bool {
    batches >= 16 && rows.max(depth).max(cols) <= 16 && rows * depth * cols <= 512
}

pub(super) fn multiply<T: Float>(launch: Launch<'_>, sizes: &Sizes) -> Result<()> {
    let &Sizes { batches, rows, depth, cols, .. } = sizes;
    let layouts = [0, 1].map(|i| launch.operands[i].layout.coalesced());
    let groups = Cuts::new(batches, ABREAST);
    threads::share(groups.count(), &|tasks| {
        let mut store = launch.store()?;
        let mut left = Scratch::<T>::new(rows * depth * ABREAST)?;
        let mut right = Scratch::<T>::new(depth * cols * ABREAST)?;
        let mut sums = Scratch::<T>::new(rows * cols * ABREAST)?;
        for (first, count) in tasks.map(|task| groups.piece(task)) {
            for (i, to) in [&mut left, &mut right].into_iter().enumerate() {
                let len = to.len() / ABREAST;
                let span = Span { start: first * len, rows: len, cols: count, pitch: 1, step: len };
                Source { layout: &layouts[i], ..launch.operands[i] }
                    .copy_to(span, Target::of(to, ABREAST));
            }
            let (left, right) = (left.as_chunks::<ABREAST>().0, right.as_chunks::<ABREAST>().0);
            let results = sums.as_chunks_mut::<ABREAST>().0;
            vectorized!(_ => for (place, result) in results.iter_mut().enumerate() {
                let mut sum = [T::ZERO; ABREAST];
                for k in 0..depth {
                    let (a, b) = (&left[place / cols * depth + k], &right[k * cols + place % cols]);
                    (0..ABREAST).for_each(|i| sum[i] = sum[i].plus(a[i].times(b[i])));
                }
                *result = sum;
            });
            let span = Span::tile(first * rows * cols, count, rows * cols, rows * cols);
            // SAFETY: a task has its own matrices.
            unsafe { store.put(span, Matrix::of(&sums, ABREAST).transposed()) };
        }
        Ok(())
    })
}
