//! Householder's reductions.

use bytemuck::cast_slice_mut;
use fearless_simd::Simd;
use num_traits::Float;
use situ_core::{Factoring, Form, Result};

use super::Job;
use super::lines::{
    Entry, RUN, Run, added, conjugates, dot, fused, load_columns, parted, runs, scale, subtract,
    total, zipped,
};
use crate::simd::vectorized;
use crate::threads;

/// A step's rows are cut into at most this many tasks, of at least this many runs.
pub(super) const MOST_TASKS: usize = 16;
const FEWEST_RUNS: usize = 4096;

/// `I - tau v vᴴ`, whose adjoint turns a line into `beta` and zeros.
pub(super) struct Reflection<T> {
    pub beta: T,
    pub tau: T,
    /// What the line's tail was multiplied by to give `v`.
    scale: T,
}

impl<T: Entry> Reflection<T> {
    /// Replaces `line` with `v`. Entries before `start` count for nothing, and those in its run are
    /// cleared.
    #[inline(always)]
    pub fn of(simd: impl Simd, line: &mut [Run<T>], start: usize) -> Reflection<T> {
        let (line, lane) = (&mut line[start / RUN..], start % RUN);
        let head = line[0][lane];
        line[0] = parted(simd, lane + 1, [T::zero(); RUN], line[0]);
        let rest = dot(simd, line, line).re() + head.im() * head.im();
        // Past this the squares lose digits, and the tail is nothing beside the matrix.
        let reflection = if rest <= T::Real::min_positive_value() / T::Real::epsilon() {
            Reflection { beta: T::real(head.re()), tau: T::zero(), scale: T::zero() }
        } else {
            let beta = -(rest + head.re() * head.re()).sqrt().copysign(head.re());
            let gap = head - T::real(beta);
            Reflection {
                beta: T::real(beta),
                tau: -gap.scaled(beta.recip()),
                scale: T::one().over(gap),
            }
        };
        scale(simd, line, reflection.scale);
        line[0] =
            parted(simd, lane, [T::zero(); RUN], parted(simd, lane + 1, [T::one(); RUN], line[0]));
        reflection
    }
}

#[inline(always)]
pub(super) fn copy_from<T: Entry>(line: &[Run<T>], start: usize, to: &mut [T]) {
    let entries = line.as_flattened().iter().enumerate();
    to.iter_mut()
        .zip(entries)
        .for_each(|(to, (i, &x))| *to = if i < start { T::zero() } else { x });
}

pub(super) fn one_side<T: Entry>(job: Job<'_>) -> Result<()> {
    let Factoring { rows, cols, .. } = job.factoring;
    let (pitch, used) = (runs(rows), rows.div_ceil(RUN));
    job.each_matrix::<T, 3>(cols * pitch, |matrix, room, results| {
        let [triangle, vectors, taus]: [&mut [T]; 3] = results.map(cast_slice_mut);
        vectorized!(simd => {
            load_columns(job.given(0, matrix), [rows, cols], room);
            for step in 0..cols {
                let (line, later) = room[step * pitch..].split_at_mut(pitch);
                let Reflection { beta, tau, .. } = Reflection::of(simd, &mut line[..used], step);
                (triangle[step * cols + step], taus[step]) = (beta, tau);
                copy_from(line, step, &mut vectors[step * rows..][..rows]);
                let vector = &line[step / RUN..used];
                for (column, col) in later.chunks_exact_mut(pitch).zip(step + 1..) {
                    let column = &mut column[step / RUN..used];
                    subtract(simd, column, tau.conjugate() * dot(simd, vector, column), vector);
                    triangle[step * cols + col] = column[0][step % RUN];
                }
            }
        });
        Ok(())
    })
}

/// A step reads the rest of the matrix once. Each row takes the reflections from the left and from
/// the right, and adds its share to the sum that the next step's left one needs.
pub(super) fn both_sides<T: Entry>(job: Job<'_>, form: Form) -> Result<()> {
    let n = job.factoring.cols;
    let (pitch, used) = (runs(n), n.div_ceil(RUN));
    let tasks = (n * pitch / FEWEST_RUNS).clamp(1, MOST_TASKS);
    job.each_matrix::<T, 3>((n + 4 + tasks) * pitch, |matrix, room, results| {
        let [reduced, vectors, taus]: [&mut [T]; 3] = results.map(cast_slice_mut);
        room.as_flattened_mut().fill(T::zero());
        vectors.fill(T::zero());
        taus.fill(T::zero());
        let (rows, room) = room.split_at_mut(n * pitch);
        let (lines, sums) = room.split_at_mut(4 * pitch);
        let mut lines = lines.chunks_exact_mut(pitch).map(|line| &mut line[..used]);
        let [left, along, right, next] = std::array::from_fn(|_| lines.next().unwrap_or_default());
        for (row, line) in rows.chunks_exact_mut(pitch).enumerate() {
            job.given(0, matrix).copy_row(row, 0, &mut line.as_flattened_mut()[..n]);
        }

        // The first pass reflects nothing, and only prepares the first step.
        let mut right_tau = T::zero();
        for step in 0..n {
            let (start, first) = (step + form.shift(), if form == Form::Hessenberg { 0 } else { step });
            let pass = Pass { left, along, right, right_tau, step, start };
            let count = ((n - first) * (used - step / RUN) / FEWEST_RUNS).clamp(1, tasks);
            let height = (n - first).div_ceil(count);
            let blocks = rows[first * pitch..].chunks_mut(height * pitch);
            let (count, column) = (blocks.len(), next.as_flattened_mut()[first..n].chunks_mut(height));
            let pieces = blocks.zip(column).zip(sums.chunks_exact_mut(pitch)).zip((first..).step_by(height));
            threads::share_out(pieces, |(((rows, column), sum), first)| {
                vectorized!(simd => pass.run(simd, rows.chunks_exact_mut(pitch).zip(column).zip(first..), sum));
            })?;
            for row in first..start.min(n) {
                reduced[row * n + step] = next.as_flattened()[row];
            }
            if start == n {
                break;
            }

            vectorized!(simd => {
                left.copy_from_slice(next);
                left[..start / RUN].fill([T::zero(); RUN]);
                let Reflection { beta, tau, scale: stretch } = Reflection::of(simd, left, start);
                (reduced[start * n + step], taus[step]) = (beta, tau);
                copy_from(left, start, &mut vectors[step * n..][..n]);
                let (head, live) = (&mut rows[start * pitch..][..used], step / RUN);
                along.copy_from_slice(head);
                for sum in sums.chunks_exact(pitch).take(count) {
                    subtract(simd, &mut along[live..], -stretch.conjugate(), &sum[live..]);
                }
                scale(simd, along, tau.conjugate());
                if form != Form::Bidiagonal {
                    right.copy_from_slice(left);
                    right_tau = tau;
                } else if step + 1 < n {
                    for ((to, own), along) in right.iter_mut().zip(&*head).zip(&*along) {
                        *to = zipped(*own, *along, |own, along| (own - along).conjugate());
                    }
                    let Reflection { beta, tau, .. } = Reflection::of(simd, right, step + 1);
                    (reduced[step * n + step + 1], taus[n + step], right_tau) = (beta, tau, tau);
                    copy_from(right, step + 1, &mut vectors[(n + step) * n..][..n]);
                }
            });
        }
        Ok(())
    })
}

/// Finishes the step before `step`, from that column on. Earlier lanes of its run are spoilt.
struct Pass<'a, T> {
    /// The left reflection takes `left[row] * along` from each row.
    left: &'a [Run<T>],
    along: &'a [Run<T>],
    right: &'a [Run<T>],
    right_tau: T,
    step: usize,
    /// The row at which the next left reflection starts.
    start: usize,
}

impl<T: Entry> Pass<'_, T> {
    /// Each of `rows` comes with a place for its entry in column `step`, and with its number.
    #[inline(always)]
    fn run<'r>(
        &self,
        simd: impl Simd,
        rows: impl Iterator<Item = ((&'r mut [Run<T>], &'r mut T), usize)>,
        sum: &mut [Run<T>],
    ) {
        let (live, lane) = (self.step / RUN..self.right.len(), self.step % RUN);
        let (along, right) = (&self.along[live.clone()], &self.right[live.clone()]);
        let sum = &mut sum[live.clone()];
        sum.fill([T::zero(); RUN]);
        for ((row, entry), number) in rows {
            let (row, share) = (&mut row[live.clone()], self.left.as_flattened()[number]);
            // The row is stored only once, and two sums hide each other's latency.
            let (share, mut products) = (-share, [[T::zero(); RUN]; 2]);
            for ((run, along), right) in row.iter().zip(along).zip(right) {
                products = [
                    products[1],
                    fused(simd, added(simd, share, *along, *run), *right, products[0]),
                ];
            }
            let other = -self.right_tau * total(zipped(products[0], products[1], T::add));
            *entry = row[0][lane] + share * along[0][lane] + other * right[0][lane].conjugate();
            let weight = if number > self.start { entry.conjugate() } else { T::zero() };
            for (((run, sum), along), right) in row.iter_mut().zip(&mut *sum).zip(along).zip(right)
            {
                let own = added(simd, other, conjugates(*right), added(simd, share, *along, *run));
                (*run, *sum) = (own, added(simd, weight, own, *sum));
            }
        }
    }
}
