//! Triangular solves. A task takes a strip of the right side, whose current row stays in registers.

use situ_core::{Factoring, Result};

use super::super::{Cuts, TASK};
use super::Job;
use super::lines::{Entry, RUN, added, copy_short, zipped};
use crate::memory::Scratch;
use crate::simd::vectorized;
use crate::threads;

pub(super) fn substitute<T: Entry>(job: Job<'_>, upper: bool, unit: bool) -> Result<()> {
    // Complex entries get fewer widths here and elsewhere, which keeps the crate quick to build.
    if T::IS_REAL && job.factoring.cols > 2 * RUN {
        return in_strips::<T, { 4 * RUN }>(job, upper, unit);
    }
    match job.factoring.cols {
        1 => in_strips::<T, 1>(job, upper, unit),
        _ => in_strips::<T, RUN>(job, upper, unit),
    }
}

fn in_strips<T: Entry, const WIDTH: usize>(job: Job<'_>, upper: bool, unit: bool) -> Result<()> {
    let Factoring { batch, rows, cols, parts, .. } = job.factoring;
    let (matrices, strips) = (Cuts::new(batch, TASK / 4 / (rows * cols)), Cuts::new(cols, WIDTH));
    threads::share(matrices.count() * strips.count(), &|tasks| {
        let mut room = Scratch::<T>::new(rows * WIDTH)?;
        let solved = room.as_chunks_mut::<WIDTH>().0;
        // SAFETY: a task uses only its own matrices and columns.
        let mut output = unsafe { job.launch.output() }.with_pitch(cols * parts);
        // An upper triangle is a lower one, read from the end.
        let place = |step: usize| if upper { rows - 1 - step } else { step };
        for task in tasks {
            let (first, count) = matrices.piece(task / strips.count());
            let (col, width) = strips.piece(task % strips.count());
            vectorized!(simd => for matrix in first..first + count {
                let (triangle, right) = (job.given::<T>(0, matrix), job.given::<T>(1, matrix));
                for (step, to) in solved.iter_mut().enumerate() {
                    *to = right.padded_row(simd, place(step), col, width);
                }
                for step in 0..rows {
                    let (row, mut rest) = (place(step), solved[step]);
                    for (earlier, known) in solved[..step].iter().enumerate() {
                        rest = added(simd, -triangle.at(row, place(earlier)), *known, rest);
                    }
                    if !unit {
                        let pivot = triangle.at(row, row);
                        rest = match T::IS_REAL {
                            true => zipped(rest, rest, |rest, _| rest.over(pivot)),
                            false => added(simd, T::one().over(pivot), rest, [T::zero(); WIDTH]),
                        };
                    }
                    solved[step] = rest;
                    let mut to = output.at(matrix * rows + row, col * parts);
                    match WIDTH {
                        1 => to.row(0, parts)[0] = rest[0],
                        _ => copy_short(simd, &solved[step], to.row(0, width * parts)),
                    }
                }
            });
        }
        Ok(())
    })
}
