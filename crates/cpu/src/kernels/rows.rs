//! `Softmax` and `Normalize`: a few passes over each row, while it is in the cache.

use fearless_simd::prelude::*;
use situ_core::{BinaryOp, Instruction, Result, Rows};
use smallvec::SmallVec;

use super::{Cuts, Launch};
use crate::element::{Float, with_lane};
use crate::interpreter::transposed_pitch;
use crate::matrix::{Matrix, Target};
use crate::memory::Scratch;
use crate::simd::{Ahead, slices, vectorized};
use crate::threads;
use crate::view::Span;

/// Short rows are taken together, up to this many elements.
const BLOCK: usize = 4096;
/// A smaller variance may have lost squares to underflow.
const SMALLEST: f64 = 1e-30;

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
    let affine = affine(launch, op, Span::tile(0, rows, cols, cols));
    threads::share(groups.count(), &|tasks| {
        let (mut loader, mut store) = (launch.loader()?, launch.store()?);
        let is_direct = affine.is_some() || store.is_plain(dtype);
        let size = groups.size * cols * dtype.size();
        let (mut space, mut results) = (Scratch::<u8>::new(size)?, Scratch::<u8>::new(size)?);
        for (first, count) in tasks.map(|task| groups.piece(task)) {
            let span = Span::tile(first * cols, count, cols, cols);
            let values = loader.read(span, &mut space);
            let next = values.bytes.as_ptr().wrapping_add(count * values.row_stride * dtype.size());
            let mut ahead = Ahead([next, store.address(span.start)]);
            let mut to = match is_direct {
                // SAFETY: a task has its own rows.
                true => unsafe { launch.output() }.skip(span.start).with_pitch(cols),
                false => Target::rows(&mut results, dtype, cols),
            };
            if is_direct && matches!(op, RowOp::Softmax { .. }) {
                // Its long pass writes these rows, so the next ones are what to fetch.
                ahead.0[1] = store.address(span.start + count * cols);
            }
            with_lane!(float T = lane => {
                let affine = affine.map(|both| both.map(|vector| vector.row::<T>(0, cols)));
                vectorized!(simd => for r in 0..count {
                    transform(simd, op, values.row(r, cols), affine, to.row(r, cols), &mut ahead);
                })
            });
            if !is_direct {
                // SAFETY: a task has its own rows.
                unsafe { store.put(span, Matrix::rows(&results, dtype, cols)) };
            }
        }
        Ok(())
    })
}

/// A layer norm's weight and bias, if the store program does no more than apply them.
fn affine(launch: Launch<'_>, op: RowOp, all: Span) -> Option<[Matrix<'_>; 2]> {
    use Instruction::{Binary, Input};
    let steps: SmallVec<[_; 5]> = launch.kernel.store.steps.iter().map(|x| x.instruction).collect();
    let [_, Input(weight), Binary(BinaryOp::Mul, 0, 1), Input(bias), Binary(BinaryOp::Add, 2, 3)] =
        steps[..]
    else {
        return None;
    };
    let dtype = launch.kernel.output.dtype;
    let is_one_row = |x: &Matrix<'_>| x.row_stride == 0 && x.is_dense() && x.dtype == dtype;
    let row = |input: u16| launch.inputs[usize::from(input)].find(all).filter(is_one_row);
    let is_norm = matches!(op, RowOp::Normalize { .. }) && steps[0] == Instruction::Result;
    Some([row(weight)?, row(bias)?]).filter(|_| is_norm)
}

#[inline(always)]
fn transform<S: Simd, T: Float>(
    simd: S,
    op: RowOp,
    row: &[T],
    affine: Option<[&[T]; 2]>,
    to: &mut [T],
    ahead: &mut Ahead<2>,
) {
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
            if 2.0 * mean * mean >= squares * share {
                shift = T::nearest(mean);
                let again = slices::moments(simd, row, shift, &mut ahead.clone());
                (mean, squares) = (if center { again.0 * share } else { 0.0 }, again.1);
            }
            let variance = squares * share - mean * mean;
            let square = if variance < 0.0 { 0.0 } else { variance } + eps;
            if !(SMALLEST..f64::INFINITY).contains(&square) {
                return normalize_extreme(row, center, eps, affine, to);
            }
            (shift, 1.0 / square.sqrt(), -mean)
        }
    };
    let (factor, offset) = (T::nearest(factor), T::nearest(offset));
    let mut done = 0;
    slices::map(
        simd,
        row,
        T::ZERO,
        to,
        #[inline(always)]
        |x| {
            let y = (x - shift + offset) * factor;
            let Some([weight, bias]) = affine else { return y };
            let at = done;
            done += T::Vector::<S>::LEN;
            y * slices::head(simd, &weight[at..]) + slices::head(simd, &bias[at..])
        },
    );
}

/// Normalises a row whose squares overflow or vanish, in units of its largest element.
#[cold]
fn normalize_extreme<T: Float>(
    row: &[T],
    center: bool,
    eps: f64,
    affine: Option<[&[T]; 2]>,
    to: &mut [T],
) {
    let largest = row.iter().fold(eps.sqrt(), |size, &x| size.max(x.into().abs()));
    // Dividing by a power of two is exact.
    let unit = f64::from_bits(largest.clamp(f64::MIN_POSITIVE, f64::MAX).to_bits() >> 52 << 52);
    let first = if center { row[0].into() / unit } else { 0.0 };
    let gaps = || row.iter().map(|&x| x.into() / unit - first);
    let mean = if center { gaps().sum::<f64>() / row.len() as f64 } else { 0.0 };
    let variance = gaps().map(|gap| (gap - mean).powi(2)).sum::<f64>() / row.len() as f64;
    // However large the unit, a constant row is not divided by zero.
    let spread = (variance + (eps / unit / unit).max(eps.min(f64::MIN_POSITIVE))).sqrt();
    for (i, (to, gap)) in to.iter_mut().zip(gaps()).enumerate() {
        let y = T::nearest((gap - mean) / spread);
        *to = affine.map_or(y, |[weight, bias]| y.times(weight[i]).plus(bias[i]));
    }
}
