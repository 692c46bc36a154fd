//! Cholesky's and Gauss's eliminations. Each column is finished from those before it.

use bytemuck::cast_slice_mut;
use num_traits::{Float, Zero};
use situ_core::{Factoring, Result};

use super::Job;
use super::lines::{Entry, RUN, Run, load_columns, runs, subtract, zipped};
use crate::simd::vectorized;

pub(super) fn cholesky<T: Entry>(job: Job<'_>) -> Result<()> {
    let n = job.factoring.cols;
    let (pitch, used) = (runs(n), n.div_ceil(RUN));
    job.each_matrix::<T, 1>(n * pitch, |matrix, room, [factor]| {
        let factor: &mut [T] = cast_slice_mut(factor);
        vectorized!(_ => {
            load_columns(job.given(0, matrix), [n, n], room);
            for col in 0..n {
                let (done, rest) = room.split_at_mut(col * pitch);
                let column = &mut rest[col / RUN..used];
                for earlier in done.chunks_exact(pitch) {
                    subtract(column, earlier.as_flattened()[col].conjugate(), &earlier[col / RUN..]);
                }
                let root = column[0][col % RUN].re().max(T::Real::zero()).sqrt();
                let scale = root.recip();
                column.iter_mut().for_each(|run| *run = zipped(*run, *run, |x, _| x.scaled(scale)));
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
    let Factoring { rows, cols, .. } = job.factoring;
    job.each_matrix::<T, 3>(cols * runs(rows), |matrix, room, [factors, order, swaps]| {
        vectorized!(_ => {
            load_columns(job.given(0, matrix), [rows, cols], room);
            cast_slice_mut(swaps)[0] =
                eliminate(room, cols, cast_slice_mut(factors), cast_slice_mut(order));
        });
        Ok(())
    })
}

/// Returns the number of swaps. An entry of `U` is copied out before its lane can be spoilt.
#[inline(always)]
fn eliminate<T: Entry>(
    room: &mut [Run<T>],
    cols: usize,
    factors: &mut [T],
    order: &mut [i32],
) -> i32 {
    let (rows, mut swaps) = (order.len(), 0);
    let (pitch, used) = (runs(rows), rows.div_ceil(RUN));
    order.iter_mut().zip(0..).for_each(|(place, row)| *place = row);
    for col in 0..cols {
        let (done, rest) = room.split_at_mut(col * pitch);
        let column = &mut rest[..used];
        for (step, earlier) in done.chunks_exact(pitch).take(rows).enumerate() {
            let upper = column.as_flattened()[step];
            factors[step * cols + col] = upper;
            subtract(&mut column[step / RUN..], upper, &earlier[step / RUN..]);
        }
        if col >= rows {
            continue;
        }
        let (mut chosen, mut pivot) = (col, column.as_flattened()[col]);
        for (&entry, row) in column.as_flattened()[col..rows].iter().zip(col..) {
            if entry.size() > pivot.size() {
                (chosen, pivot) = (row, entry);
            }
        }
        if chosen != col {
            room.chunks_exact_mut(pitch).for_each(|line| line.as_flattened_mut().swap(col, chosen));
            order.swap(col, chosen);
            swaps += 1;
        }
        factors[col * cols + col] = pivot;
        let column = &mut room[col * pitch..][col / RUN..used];
        if !pivot.is_zero() {
            column.iter_mut().for_each(|run| *run = zipped(*run, *run, |x, _| x.over(pivot)));
        }
    }
    for (row, to) in factors.chunks_exact_mut(cols).enumerate() {
        for (to, column) in to.iter_mut().zip(room.chunks_exact(pitch)).take(row) {
            *to = column.as_flattened()[row];
        }
    }
    swaps
}
