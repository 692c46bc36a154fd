//! Householder's reduction of a Hermitian matrix, of which only the upper blocks are kept.
//!
//! A step reads each of them once. It takes `v wᴴ + w vᴴ` of the step before from them, and multiplies
//! what is left by its own `v`. Rows are dealt out to the tasks in turn, so each keeps its own cached.

use bytemuck::cast_slice_mut;
use fearless_simd::Simd;
use situ_core::Result;

use super::Job;
use super::lines::{Entry, RUN, Run, added, conjugates, dot, fused, runs, scale, subtract, total};
use super::reflect::{MOST_TASKS, Reflection, copy_from};
use crate::simd::vectorized;
use crate::threads;

const FEWEST_ROWS: usize = 128;

pub(super) fn reduce<T: Entry>(job: Job<'_>) -> Result<()> {
    let n = job.factoring.cols;
    let (pitch, used, tasks) = (runs(n), n.div_ceil(RUN), (n / FEWEST_ROWS).clamp(1, MOST_TASKS));
    // A task's part starts with the conjugate of its share of the product.
    let part = (1 + n.div_ceil(tasks)) * pitch;
    let place = |row: usize| row % tasks * part + (1 + row / tasks) * pitch;
    job.each_matrix::<T, 3>(3 * pitch + tasks * part, |matrix, room, results| {
        let [reduced, vectors, taus]: [&mut [T]; 3] = results.map(cast_slice_mut);
        room.as_flattened_mut().fill(T::zero());
        let (lines, parts) = room.split_at_mut(3 * pitch);
        let mut lines = lines.chunks_exact_mut(pitch).map(|line| &mut line[..used]);
        // The first two are kept as their conjugates.
        let [v, w, next] = std::array::from_fn(|_| lines.next().unwrap_or_default());
        for row in 0..n {
            job.given(0, matrix).copy_row(row, 0, &mut parts[place(row)..].as_flattened_mut()[..n]);
        }
        for step in 0..n {
            let live = step / RUN;
            vectorized!(simd => {
                next[live..].copy_from_slice(&parts[place(step)..][live..used]);
                subtract(simd, &mut next[live..], v.as_flattened()[step].conjugate(), &w[live..]);
                subtract(simd, &mut next[live..], w.as_flattened()[step].conjugate(), &v[live..]);
                reduced[step * n + step] = next.as_flattened()[step];
            });
            if step + 1 == n {
                taus[step] = T::zero();
                vectors[step * n..].fill(T::zero());
                break;
            }
            vectorized!(simd => {
                next[live..].iter_mut().for_each(|run| *run = conjugates(*run));
                let Reflection { beta, tau, .. } = Reflection::of(simd, next, step + 1);
                (reduced[(step + 1) * n + step], taus[step]) = (beta, tau);
                copy_from(next, step + 1, &mut vectors[step * n..][..n]);
            });
            let live = (step + 1) / RUN;
            threads::share_out(parts.chunks_exact_mut(part).enumerate(), |(task, part)| {
                let (sum, rows) = part.split_at_mut(pitch);
                let done = (step + tasks - task) / tasks;
                let rows = rows[done * pitch..]
                    .chunks_exact_mut(pitch)
                    .zip((done * tasks + task..n).step_by(tasks));
                vectorized!(simd => {
                    sum[live..used].fill([T::zero(); RUN]);
                    for (line, row) in rows {
                        pass(simd, row, &mut line[..used], [v, w, next], &mut sum[..used]);
                    }
                });
            })?;
            vectorized!(simd => {
                let (v, w, tau) = (&mut v[live..], &mut w[live..], taus[step].conjugate());
                v.iter_mut().zip(&next[live..]).for_each(|(to, run)| *to = conjugates(*run));
                w.copy_from_slice(&parts[live..used]);
                for sum in parts.chunks_exact(part).skip(1) {
                    subtract(simd, w, -T::one(), &sum[live..]);
                }
                scale(simd, w, tau);
                subtract(simd, w, tau.scaled(T::nearest(0.5)) * dot(simd, w, v), v);
            });
        }
        Ok(())
    })
}

/// Brings `line`, which is `row`, up to date. Its product with `next` goes to the sum's own entry,
/// and that of its mirror image to the later ones.
#[inline(always)]
fn pass<T: Entry>(
    simd: impl Simd,
    row: usize,
    line: &mut [Run<T>],
    [v, w, next]: [&[Run<T>]; 3],
    sum: &mut [Run<T>],
) {
    let (first, lane) = (row / RUN, row % RUN);
    let (by_v, by_w) = (-v[first][lane].conjugate(), -w[first][lane].conjugate());
    let weight = next[first][lane].conjugate();
    line[first] = added(simd, by_w, v[first], added(simd, by_v, w[first], line[first]));
    let mut products = fused(simd, line[first], next[first], [T::zero(); RUN]);
    for run in first + 1..line.len() {
        line[run] = added(simd, by_w, v[run], added(simd, by_v, w[run], line[run]));
        products = fused(simd, line[run], next[run], products);
        sum[run] = added(simd, weight, line[run], sum[run]);
    }
    sum[first][lane] += total(products).conjugate();
}
