//! Cholesky's and Gauss's eliminations.

use std::hint::select_unpredictable;

use bytemuck::cast_slice_mut;
use fearless_simd::Simd;
use num_traits::{Float, Zero};
use situ_core::{Factoring, Result};

use super::Job;
use super::lines::{
    Entry, RUN, added, copy_short, fused, load_columns, parted, runs, scale, subtract,
};
use crate::simd::vectorized;

/// Each column is finished from those before it.
pub(super) fn cholesky<T: Entry>(job: Job<'_>) -> Result<()> {
    let n = job.factoring.cols;
    let (pitch, used) = (runs(n), n.div_ceil(RUN));
    job.each_matrix::<T, 1>(n * pitch, |matrix, room, [factor]| {
        let factor: &mut [T] = cast_slice_mut(factor);
        vectorized!(simd => {
            load_columns(job.given(0, matrix), [n, n], room);
            for col in 0..n {
                let (done, rest) = room.split_at_mut(col * pitch);
                let column = &mut rest[col / RUN..used];
                for earlier in done.chunks_exact(pitch) {
                    subtract(simd, column, earlier.as_flattened()[col].conjugate(), &earlier[col / RUN..]);
                }
                let root = column[0][col % RUN].re().max(T::Real::zero()).sqrt();
                scale(simd, column, T::real(root.recip()));
                // What lies above the diagonal stays in lanes that nothing reads.
                let row = &mut factor[col * n..][..n];
                row.fill(T::zero());
                for (to, earlier) in row.iter_mut().zip(done.chunks_exact(pitch)) {
                    *to = earlier.as_flattened()[col];
                }
                row[col] = T::real(root);
            }
        });
        Ok(())
    })
}

pub(super) fn lu<T: Entry>(job: Job<'_>) -> Result<()> {
    if T::IS_REAL && job.factoring.cols <= RUN {
        return in_rows::<T, RUN>(job);
    }
    in_rows::<T, { Factoring::MOST_ELIMINATED }>(job)
}

fn in_rows<T: Entry, const WIDTH: usize>(job: Job<'_>) -> Result<()> {
    let Factoring { rows, cols, .. } = job.factoring;
    job.each_matrix::<T, 3>(rows * WIDTH / RUN, |matrix, room, [factors, order, swaps]| {
        let (lines, given) =
            (room.as_flattened_mut().as_chunks_mut::<WIDTH>().0, job.given(0, matrix));
        vectorized!(simd => {
            for (row, line) in lines.iter_mut().enumerate() {
                *line = given.padded_row(simd, row, 0, cols);
            }
            cast_slice_mut(swaps)[0] = eliminate(simd, lines, cols, cast_slice_mut(order));
            for (to, line) in cast_slice_mut(factors).chunks_exact_mut(cols).zip(&*lines) {
                copy_short(simd, line, to);
            }
        });
        Ok(())
    })
}

/// Returns the number of swaps. Only whole rows are stored, which the next load need not wait for.
#[inline(always)]
fn eliminate<T: Entry, const WIDTH: usize>(
    simd: impl Simd,
    lines: &mut [[T; WIDTH]],
    cols: usize,
    order: &mut [i32],
) -> i32 {
    order.iter_mut().zip(0..).for_each(|(place, row)| *place = row);
    let (mut swaps, mut inverses) = (0, [T::one(); WIDTH]);
    for step in 0..cols.min(lines.len()) {
        let (mut chosen, mut largest) = (step, lines[step][step].size());
        for (row, line) in lines.iter().enumerate().skip(step + 1) {
            let size = line[step].size();
            (chosen, largest) =
                select_unpredictable(size > largest, (row, size), (chosen, largest));
        }
        let (pivot, head) = (lines[chosen][step], lines[chosen]);
        (lines[chosen], lines[step]) = (lines[step], head);
        order.swap(step, chosen);
        swaps += i32::from(chosen != step);
        if !pivot.is_zero() {
            inverses = parted(simd, step, inverses, [T::one().over(pivot); WIDTH]);
            let beyond = parted(simd, step + 1, [T::zero(); WIDTH], head);
            for line in &mut lines[step + 1..] {
                *line = added(simd, -line[step].over(pivot), beyond, *line);
            }
        }
    }
    // What is left under a pivot has yet to be divided by it.
    for (row, line) in lines.iter_mut().enumerate() {
        *line = parted(simd, row, fused(simd, *line, inverses, [T::zero(); WIDTH]), *line);
    }
    swaps
}
