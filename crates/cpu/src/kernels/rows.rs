//! `Softmax` and `Normalize`: a few passes over each row, while it is in the cache.

use fearless_simd::prelude::*;
use situ_core::{Result, Rows};

use super::{Cuts, Launch};
use crate::element::{Float, with_lane};
use crate::interpreter::transposed_pitch;
use crate::matrix::Matrix;
use crate::memory::Scratch;
use crate::simd::{Ahead, slices, vectorized};
use crate::threads;
use crate::view::Span;

/// Short rows are taken together, up to this many elements.
const BLOCK: usize = 4096;

#[derive(Clone, Copy)]
enum RowOp {
    Softmax { log: bool },
    Normalize { center: bool, eps: f64 },
}

pub(super) fn softmax(launch: Launch<'_>, rows: Rows, log: bool) -> Result<()> {
    each_row(launch, rows, RowOp::Softmax { log })
}

pub(super) fn normalize(launch: Launch<'_>, rows: Rows, center: bool, eps: f64) -> Result<()> {
    each_row(launch, rows, RowOp::Normalize { center, eps })
}

fn each_row(launch: Launch<'_>, Rows { rows, cols }: Rows, op: RowOp) -> Result<()> {
    let lane = launch.kernel.load.lane().expect("the op has a load program");
    let dtype = lane.dtype();
    let transposes = launch.inputs.iter().any(|&input| transposed_pitch(input) == Some(cols));
    let fewest = if transposes && cols <= 8 * BLOCK { 16 } else { 1 };
    let groups = Cuts::new(rows, (BLOCK / cols).max(fewest));
    threads::share(groups.count(), &|tasks| {
        let (mut loader, mut store) = (launch.loader()?, launch.store()?);
        let size = groups.size * cols * dtype.size();
        let (mut space, mut results) = (Scratch::<u8>::new(size)?, Scratch::<u8>::new(size)?);
        for (first, count) in tasks.map(|task| groups.piece(task)) {
            let span = Span::tile(first * cols, count, cols, cols);
            let values = loader.read(span, &mut space);
            let next = values.bytes.as_ptr().wrapping_add(count * values.row_stride * dtype.size());
            let mut ahead = Ahead([next, store.address(span.start)]);
            with_lane!(float T = lane => {
                let results: &mut [T] = &mut bytemuck::cast_slice_mut(&mut results)[..count * cols];
                vectorized!(simd => for (r, to) in results.chunks_exact_mut(cols).enumerate() {
                    transform(simd, op, values.row(r, cols), to, &mut ahead);
                })
            });
            // SAFETY: a task has its own rows.
            unsafe { store.put(span, Matrix::rows(&results, dtype, cols)) };
        }
        Ok(())
    })
}

#[inline(always)]
fn transform<S: Simd, T: Float>(simd: S, op: RowOp, row: &[T], to: &mut [T], ahead: &mut Ahead<2>) {
    // Both ops end in `(x - shift + offset) * factor`.
    let (shift, factor, offset) = match op {
        RowOp::Softmax { log } => {
            let max = slices::max(simd, row);
            let sum = slices::exponentials(simd, row, max, to, ahead);
            if !log {
                return slices::scale(simd, to, T::nearest(1.0 / sum));
            }
            (max, 1.0, -sum.ln())
        }
        RowOp::Normalize { center, eps } => {
            let share = 1.0 / row.len() as f64;
            let (sum, mut squares) = slices::moments(simd, row, T::ZERO, ahead);
            let (mut shift, mut mean) = (T::ZERO, if center { sum * share } else { 0.0 });
            // One pass is enough, unless the mean is so large that the variance would cancel.
            if 2.0 * mean * mean >= squares * share || squares.is_infinite() {
                shift = T::nearest(mean);
                let again = slices::moments(simd, row, shift, &mut ahead.clone());
                (mean, squares) = (if center { again.0 * share } else { 0.0 }, again.1);
            }
            let variance = squares * share - mean * mean;
            let factor = 1.0 / (if variance < 0.0 { 0.0 } else { variance } + eps).sqrt();
            (shift, factor, -mean)
        }
    };
    let (factor, offset) = (T::nearest(factor), T::nearest(offset));
    slices::map(
        simd,
        row,
        T::ZERO,
        to,
        #[inline(always)]
        |x| (x - shift + offset) * factor,
    );
}
