//! The QR iteration on tridiagonal and bidiagonal matrices, in f64.
//!
//! Its rotations are noted, and applied to the vectors many sweeps at a time. Each thread then takes
//! a strip of their columns, which stays in its cache.

use bytemuck::cast_slice_mut;
use fearless_simd::Simd;
use num_traits::Float;
use situ_core::{Form, Result};

use super::Job;
use super::lines::{Entry, RUN, Run, rotated};
use crate::simd::vectorized;
use crate::threads;

/// How many rotations wait at most.
const BACKLOG: usize = 1 << 14;

/// A matrix that starts as the identity, and whose neighbouring rows are rotated.
pub(super) struct Vectors<'a, T: Entry> {
    /// Empty if they are not wanted.
    strips: &'a mut [Run<T>],
    n: usize,
    /// The upper row, the cosine and the sine.
    waiting: Vec<(u32, T::Real, T)>,
}

/// The runs across a strip. Several hide each other's latency.
fn strip_width<T: Entry>(n: usize) -> usize {
    if T::IS_REAL && n > 2 * RUN { 4 } else { 1 }
}

impl<'a, T: Entry> Vectors<'a, T> {
    pub fn room(n: usize, wanted: bool) -> usize {
        if wanted { n * n.div_ceil(RUN).next_multiple_of(strip_width::<T>(n)) } else { 0 }
    }

    pub fn new(strips: &'a mut [Run<T>], n: usize) -> Vectors<'a, T> {
        let width = strip_width::<T>(n) * RUN;
        let entries = strips.as_flattened_mut();
        entries.fill(T::zero());
        for i in (0..n).take(entries.len()) {
            entries[(i / width * n + i) * width + i % width] = T::one();
        }
        let waiting = Vec::with_capacity((2 * n * n).min(BACKLOG + n).min(entries.len()));
        Vectors { strips, n, waiting }
    }

    #[inline]
    pub fn rotate(&mut self, row: usize, cosine: T::Real, sine: T) {
        if !self.strips.is_empty() {
            self.waiting.push((row as u32, cosine, sine));
        }
    }

    /// Applies the rotations that wait, if they are at least `backlog`.
    fn catch_up(&mut self, backlog: usize) -> Result<()> {
        if self.waiting.len() >= backlog {
            let (width, waiting) = (strip_width::<T>(self.n), &self.waiting[..]);
            threads::share_out(self.strips.chunks_exact_mut(self.n * width), |strip| {
                let strip = strip.as_flattened_mut();
                vectorized!(simd => if T::IS_REAL && width > 1 {
                    rotate_strip::<T, { 4 * RUN }>(simd, strip.as_chunks_mut().0, waiting);
                } else {
                    rotate_strip::<T, RUN>(simd, strip.as_chunks_mut().0, waiting);
                });
            })?;
            self.waiting.clear();
        }
        Ok(())
    }

    pub fn end_sweep(&mut self) -> Result<()> {
        self.catch_up(BACKLOG)
    }

    pub fn copy_to(mut self, to: &mut [T]) -> Result<()> {
        self.catch_up(1)?;
        let (n, width) = (self.n, strip_width::<T>(self.n) * RUN);
        for (strip, col) in
            self.strips.as_flattened().chunks_exact(n * width).zip((0..).step_by(width))
        {
            for (to, row) in to.chunks_exact_mut(n).zip(strip.chunks_exact(width)) {
                to[col..].iter_mut().zip(row).for_each(|(to, &entry)| *to = entry);
            }
        }
        Ok(())
    }
}

#[inline(always)]
fn rotate_strip<T: Entry, const N: usize>(
    simd: impl Simd,
    rows: &mut [[T; N]],
    rotations: &[(u32, T::Real, T)],
) {
    let (mut at, mut held) = (0, rows[0]);
    for &(row, cosine, sine) in rotations {
        if row as usize != at {
            (rows[at], at) = (held, row as usize);
            held = rows[at];
        }
        let next = rows[at + 1];
        [rows[at], held] = rotated(simd, cosine, sine, [held, next]);
        at += 1;
    }
    rows[at] = held;
}

pub(super) fn iterate<T: Entry>(job: Job<'_>, form: Form, wanted: bool) -> Result<()> {
    let (n, eps): (usize, f64) = (job.factoring.cols, T::Real::epsilon().into());
    let (each, bands) = (Vectors::<T>::room(n, wanted), (2 * n * 8).div_ceil(size_of::<Run<T>>()));
    job.each_matrix::<T, 3>(
        bands + form.sides() * each,
        |matrix, room, [values, vectors, state]| {
            let ((bands, room), given) = (room.split_at_mut(bands), job.given::<T>(0, matrix));
            let (d, e) =
                cast_slice_mut::<T, f64>(bands.as_flattened_mut())[..2 * n].split_at_mut(n);
            for i in 0..n {
                (d[i], e[i]) = (given.at(0, i).re().into(), given.at(1, i).re().into());
            }
            let (left, right) = room.split_at_mut(each);
            let mut sides = [Vectors::new(left, n), Vectors::new(right, n)];
            let (mut high, mut spent, mut stalled) = (n - 1, 0, 0);
            while high > 0 && spent < job.factoring.most_rotations() {
                // No shift can part values that differ only by rounding, so stalling relaxes the test.
                let slack = f64::from(1 << (stalled.clamp(4, 30) - 4));
                let (share, floor) = (0.25 * slack.min(16.0), (eps * slack * slack).min(0.25));
                let is_coupled =
                    |i: usize| e[i].abs() > eps * (share * (d[i].abs() + d[i + 1].abs()) + floor);
                let low = (0..high).rev().find(|&i| !is_coupled(i)).map_or(0, |i| i + 1);
                if low > 0 {
                    e[low - 1] = 0.0;
                }
                if low == high {
                    (high, stalled) = (high - 1, 0);
                    continue;
                }
                let (d, e) = (&mut d[low..=high], &mut e[low..high]);
                let rotate = |side: usize, i: usize, cosine: f64, sine: f64| {
                    sides[side].rotate(low + i, T::nearest(cosine), T::real(T::nearest(sine)));
                };
                match form {
                    Form::Bidiagonal => bidiagonal_sweep(d, e, eps * eps, rotate),
                    _ => tridiagonal_sweep(d, e, rotate),
                }
                sides.iter_mut().try_for_each(Vectors::end_sweep)?;
                (spent, stalled) = (spent + high - low, stalled + 1);
            }
            cast_slice_mut::<_, T>(values)
                .iter_mut()
                .zip(&*d)
                .for_each(|(to, &x)| *to = T::real(T::nearest(x)));
            cast_slice_mut(state)[0] = high as i32;
            let vectors = cast_slice_mut(vectors).chunks_exact_mut(n * n);
            sides.into_iter().zip(vectors).try_for_each(|(side, to)| side.copy_to(to))
        },
    )
}

/// The cosine and sine that turn `(f, g)` into `(r, 0)`, and `r`.
#[inline(always)]
fn givens(f: f64, g: f64) -> (f64, f64, f64) {
    let square = f * f + g * g;
    if square < f64::MIN_POSITIVE / f64::EPSILON {
        return (1.0, 0.0, f);
    }
    let r = square.sqrt();
    // The root and the quotient do not wait for each other.
    let inverse = r * square.recip();
    (f * inverse, g * inverse, r)
}

/// Chases the bulge of Wilkinson's shift down the diagonal `d` and its neighbour `e`.
#[inline(always)]
fn tridiagonal_sweep(d: &mut [f64], e: &mut [f64], mut rotate: impl FnMut(usize, usize, f64, f64)) {
    let last = e.len() - 1;
    let half_gap = (d[last] - d[last + 1]) / 2.0;
    let reach = half_gap + givens(half_gap, e[last]).2.copysign(half_gap);
    let (mut f, mut g) = (d[0] - d[last + 1] + e[last] * (e[last] / reach), e[0]);
    for i in 0..=last {
        let (c, s, r) = givens(f, g);
        rotate(0, i, c, s);
        if i > 0 {
            e[i - 1] = r;
        }
        let q = (d[i + 1] - d[i]) * s + 2.0 * c * e[i];
        (d[i], d[i + 1], f) = (d[i] + s * q, d[i + 1] - s * q, c * q - e[i]);
        if i < last {
            (g, e[i + 1]) = (s * e[i + 1], c * e[i + 1]);
        }
    }
    e[last] = f;
}

/// Golub and Kahan's step. Side 0 has the left vectors.
#[inline(always)]
fn bidiagonal_sweep(
    d: &mut [f64],
    e: &mut [f64],
    negligible: f64,
    mut rotate: impl FnMut(usize, usize, f64, f64),
) {
    let last = e.len() - 1;
    let (a, b) = (d[last].abs(), d[last + 1].abs());
    let shift = 2.0 * a * b / (givens(a + b, e[last]).2 + givens(a - b, e[last]).2);
    if shift <= f64::EPSILON.sqrt() * d[0].abs() || d.iter().any(|d| d.abs() <= negligible) {
        // With no shift, Demmel and Kahan's form has no cancellation, and passes a zero on.
        let (mut c, mut left_c, mut left_s) = (1.0, 1.0, 0.0);
        for i in 0..=last {
            let (s, r);
            (c, s, r) = givens(d[i] * c, e[i]);
            if i > 0 {
                e[i - 1] = left_s * r;
            }
            (left_c, left_s, d[i]) = givens(left_c * r, d[i + 1] * s);
            rotate(1, i, c, s);
            rotate(0, i, left_c, left_s);
        }
        (d[last + 1], e[last]) = (d[last + 1] * c * left_c, d[last + 1] * c * left_s);
        return;
    }
    let (mut f, mut g) = ((d[0].abs() - shift) * (d[0].signum() + shift / d[0]), e[0]);
    for i in 0..=last {
        let (c, s, r) = givens(f, g);
        rotate(1, i, c, s);
        if i > 0 {
            e[i - 1] = r;
        }
        let (beside, below) = (c * e[i] - s * d[i], c * d[i + 1]);
        let (c, s, r) = givens(c * d[i] + s * e[i], s * d[i + 1]);
        rotate(0, i, c, s);
        (d[i], f, d[i + 1]) = (r, c * beside + s * below, c * below - s * beside);
        e[i] = f;
        if i < last {
            (g, e[i + 1]) = (s * e[i + 1], c * e[i + 1]);
        }
    }
}
