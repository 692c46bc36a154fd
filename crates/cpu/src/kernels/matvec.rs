//! `Matmul` of floats when one operand is a single row or column.
//!
//! Each task reads one unbroken stretch of the matrix if it can. Where that means cutting the sums
//! into parts, a reduction adds them up.

use situ_core::{Along, Lane, ReduceOp, Result};

use super::matmul::Sizes;
use super::{Cuts, Launch, reduce};
use crate::element::{Float, with_lane};
use crate::matrix::Matrix;
use crate::memory::Scratch;
use crate::product::vector;
use crate::threads;
use crate::view::Span;

/// About this many elements of the matrix make a task.
const STRETCH: usize = 128 << 10;
/// The sums are cut into parts of about this length or more, and only to reach this many tasks.
const FEWEST_TERMS: usize = 128;
const ENOUGH_TASKS: usize = 64;
/// No result takes many more terms than this in one task. Dot products take 32 times as many.
const MOST_TERMS: usize = 2048;
/// The longest piece of either vector, which stays in the L1 cache.
const PIECE: usize = 4096;

pub(super) fn matvec(launch: Launch<'_>, lane: Lane, sizes: &Sizes) -> Result<()> {
    let (len, depth) = (sizes.rows * sizes.cols, sizes.depth);
    let (widest, deepest) = match vector::takes_dots(operands(launch, sizes, 0).1, len) {
        true => ((STRETCH / depth).min(len.div_ceil(4)).min(PIECE), 32 * MOST_TERMS),
        false => (PIECE, MOST_TERMS),
    };
    let pieces = Cuts::even(len, widest.max(16), 16);
    // A power of two divides evenly among the usual numbers of threads.
    let wanted = (pieces.size * depth / STRETCH).min(depth / FEWEST_TERMS).next_power_of_two();
    let parts = wanted.min(ENOUGH_TASKS / (sizes.batches * pieces.count())).max(1);
    let parts = Cuts::even(depth, depth.div_ceil(parts.max(depth / deepest)), 16);
    let along = Along { outer: sizes.batches, len: parts.count(), inner: len };
    reduce::in_parts(
        launch,
        ReduceOp::Sum,
        along,
        lane,
        &|launch| with_lane!(float T = lane => run::<T>(launch, sizes, pieces, parts)),
    )
}

/// The vector as a row, and the matrix that it multiplies.
fn operands<'a>(launch: Launch<'a>, sizes: &Sizes, batch: usize) -> (Matrix<'a>, Matrix<'a>) {
    let (left, right) = (launch.operands[0].matrix(batch), launch.operands[1].matrix(batch));
    if sizes.rows == 1 { (left, right) } else { (right.transposed(), left.transposed()) }
}

fn run<T: Float>(launch: Launch<'_>, sizes: &Sizes, pieces: Cuts, parts: Cuts) -> Result<()> {
    threads::share(sizes.batches * parts.count() * pieces.count(), &|tasks| {
        let mut store = launch.store()?;
        let mut copy = Scratch::<u8>::new(PIECE * size_of::<T>())?;
        let mut space = Scratch::<u8>::new(vector::SPACE * size_of::<T>())?;
        let mut sums = Scratch::<T>::new(pieces.size)?;
        for task in tasks {
            let (row, (col, cols)) = (task / pieces.count(), pieces.piece(task % pieces.count()));
            let (first, terms) = parts.piece(row % parts.count());
            let ((x, matrix), sums) =
                (operands(launch, sizes, row / parts.count()), &mut sums[..cols]);
            sums.fill(T::ZERO);
            for (k, depth) in Cuts::new(terms, PIECE).pieces() {
                let x = x.at(0, first + k).dense(1, depth, &mut copy).row(0, depth);
                vector::add_product(x, matrix.at(first + k, col), sums, &mut space);
            }
            // SAFETY: a task has its own piece of one part of one product.
            unsafe { store.put(Span::line(row * pieces.len + col, cols), Matrix::of(sums, 0)) };
        }
        Ok(())
    })
}
