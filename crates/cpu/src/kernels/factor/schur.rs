//! The eigenvalues and eigenvectors of complex matrices with no symmetry.

use std::array::from_fn;

use bytemuck::cast_slice_mut;
use fearless_simd::Simd;
use num_complex::Complex;
use num_traits::{Float, One};
use situ_core::Result;

use super::Job;
use super::iterate::Vectors;
use super::lines::{Entry, RUN, load_columns, rotated, runs, subtract};
use crate::simd::vectorized;

/// After this many sweeps that split nothing off, one takes an unrelated shift to break a cycle.
const PATIENCE: usize = 10;
/// Rows that take a rotation from the right together, to hide each other's latency.
const ROWS: usize = 8;

/// Only the block that has yet to split is kept up to date, which is all that the diagonal needs.
pub(super) fn iterate<T: Entry>(job: Job<'_>, wanted: bool) -> Result<()> {
    let (n, eps) = (job.factoring.cols, T::Real::epsilon());
    let pitch = runs(n) * RUN;
    let room = n * runs(n) + Vectors::<T>::room(n, wanted);
    job.each_matrix::<T, 3>(room, |matrix, room, [values, basis, state]| {
        let (h, room) = room.split_at_mut(n * runs(n));
        let (h, mut vectors) = (h.as_flattened_mut(), Vectors::new(room, n));
        for (row, to) in h.chunks_exact_mut(pitch).enumerate() {
            job.given(0, matrix).copy_row(row, 0, &mut to[..n]);
        }
        let (mut high, mut spent, mut stalled) = (n - 1, 0, 0);
        let mut rotations = Vec::with_capacity(n);
        while high > 0 && spent < job.factoring.most_rotations() {
            let size = |row: usize, col: usize| h[row * pitch + col].size();
            let floor = T::nearest(1.0 / 16.0);
            let is_coupled =
                |i: usize| size(i + 1, i) > eps * (size(i, i) + size(i + 1, i + 1)).max(floor);
            let low = (0..high).rev().find(|&i| !is_coupled(i)).map_or(0, |i| i + 1);
            if low > 0 {
                h[low * pitch + low - 1] = T::zero();
            }
            if low == high {
                (high, stalled) = (high - 1, 0);
                continue;
            }
            (spent, stalled) = (spent + high - low, stalled + 1);
            let corner = [pitch + 1, pitch, 1, 0].map(|back| h[high * pitch + high - back]);
            let shift = match stalled % PATIENCE {
                0 => corner[3] + T::real(corner[2].size() * T::nearest(0.75)),
                _ => nearer_eigenvalue(corner),
            };
            let block = &mut h[low * pitch + low..];
            vectorized!(simd => sweep(simd, block, pitch, high + 1 - low, shift, &mut rotations));
            for ((cosine, sine), row) in rotations.drain(..).zip(low..) {
                vectors.rotate(row, cosine, sine);
            }
            vectors.end_sweep()?;
        }
        let values: &mut [T] = cast_slice_mut(values);
        (0..n).for_each(|i| values[i * n + i] = h[i * pitch + i]);
        cast_slice_mut(state)[0] = high as i32;
        vectors.copy_to(cast_slice_mut(basis))
    })
}

/// The eigenvalue of `[[a, b], [c, d]]` that is nearer to `d`.
fn nearer_eigenvalue<T: Entry>(corner: [T; 4]) -> T {
    let [a, b, c, d] = corner.map(|x| Complex::<f64>::new(x.re().into(), x.im().into()));
    let half_gap = (a - d) / 2.0;
    let root = (half_gap * half_gap + b * c).sqrt();
    let reach = if (half_gap.conj() * root).re < 0.0 { half_gap - root } else { half_gap + root };
    let value = if reach.l1_norm() == 0.0 { d } else { d - (b * c).over(reach) };
    T::from_parts(T::nearest(value.re), || T::nearest(value.im))
}

/// Factors `h - shift` as `Q R` with rotations, and leaves `R Q + shift`.
#[inline(always)]
fn sweep<T: Entry>(
    simd: impl Simd,
    h: &mut [T],
    pitch: usize,
    n: usize,
    shift: T,
    rotations: &mut Vec<(T::Real, T)>,
) {
    (0..n).for_each(|i| h[i * pitch + i] -= shift);
    for i in 0..n - 1 {
        let (upper, lower) = h[i * pitch + i..].split_at_mut(pitch);
        let (f, g) = (upper[0], lower[0]);
        let r = (f.square() + g.square()).sqrt();
        let is_tiny = f.square() < T::Real::min_positive_value() / T::Real::epsilon();
        let phase = if is_tiny { T::one() } else { f.scaled(f.square().sqrt().recip()) };
        let (cosine, sine) = (f.square().sqrt() / r, (phase * g.conjugate()).scaled(r.recip()));
        let (upper, ends) =
            (upper[..n - i].as_chunks_mut::<8>(), lower[..n - i].as_chunks_mut::<8>());
        for (a, b) in upper.0.iter_mut().zip(ends.0) {
            [*a, *b] = rotated(simd, cosine, sine, [*a, *b]);
        }
        for (a, b) in upper.1.iter_mut().zip(ends.1) {
            (*a, *b) = (a.scaled(cosine) + sine * *b, b.scaled(cosine) - sine.conjugate() * *a);
        }
        lower[0] = T::zero();
        rotations.push((cosine, sine));
    }
    for first in (0..n).step_by(ROWS) {
        // Rows past the end repeat the last, and the zeros left of a row's diagonal stay zeros.
        let (starts, from) = (
            from_fn::<_, ROWS, _>(|row| (first + row).min(n - 1) * pitch),
            first.saturating_sub(1),
        );
        let mut held: [T; ROWS] = from_fn(|row| h[starts[row] + from]);
        for (i, &(cosine, sine)) in rotations.iter().enumerate().skip(from) {
            let next = from_fn(|row| h[starts[row] + i + 1]);
            let [done, carried] = rotated(simd, cosine, sine.conjugate(), [held, next]);
            (0..ROWS).for_each(|row| h[starts[row] + i] = done[row]);
            held = carried;
        }
        (0..ROWS).for_each(|row| h[starts[row] + n - 1] = held[row]);
    }
    (0..n).for_each(|i| h[i * pitch + i] += shift);
}

pub(super) fn eigenvectors<T: Entry>(job: Job<'_>) -> Result<()> {
    let (n, eps) = (job.factoring.cols, T::Real::epsilon());
    let pitch = runs(n);
    job.each_matrix::<T, 1>((n + 1) * pitch, |matrix, room, [vectors]| {
        let (columns, line) = room.split_at_mut(n * pitch);
        load_columns(job.given(0, matrix), [n, n], columns);
        let diagonal = |i: usize| columns[i * pitch..].as_flattened()[i];
        vectorized!(simd => for (own, vector) in cast_slice_mut::<_, T>(vectors).chunks_exact_mut(n).enumerate() {
            vector.fill(T::zero());
            line.fill([T::zero(); RUN]);
            for i in (0..=own).rev() {
                let gap = diagonal(i) - diagonal(own);
                let gap = if gap.size() < eps { T::real(eps) } else { gap };
                vector[i] = if i == own { T::one() } else { line.as_flattened()[i].over(gap) };
                // With eigenvalues that repeat, each step can multiply by `1 / eps`.
                if vector[i].size() > T::Real::one() / eps {
                    let scale = vector[i].size().recip();
                    vector.iter_mut().chain(line.as_flattened_mut()).for_each(|x| *x = x.scaled(scale));
                }
                subtract(simd, &mut line[..i.div_ceil(RUN)], vector[i], &columns[i * pitch..]);
            }
        });
        Ok(())
    })
}
