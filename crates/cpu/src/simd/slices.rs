//! The passes over a row of floats that softmax, normalisation and attention are made of.

use fearless_simd::prelude::*;

use super::{Ahead, load_short, store_short};
use crate::element::{Element, Float};

/// Sums run in a lane for this many elements, and in f64 from there.
const RUN: usize = 1024;

/// Folds `values` into four vectors, so that no step waits for the one before it.
#[inline(always)]
pub fn fold<S: Simd, T: Element, A: Copy>(
    simd: S,
    values: &[T],
    padding: T,
    start: A,
    mut step: impl FnMut(A, T::Vector<S>) -> A,
) -> [A; 4] {
    let width = T::Vector::<S>::LEN;
    let mut totals = [start; 4];
    let mut groups = values.chunks_exact(4 * width);
    for group in &mut groups {
        for i in 0..4 {
            totals[i] = step(totals[i], SimdBase::from_slice(simd, &group[i * width..][..width]));
        }
    }
    let mut vectors = groups.remainder().chunks_exact(width);
    for vector in &mut vectors {
        totals[0] = step(totals[0], SimdBase::from_slice(simd, vector));
    }
    if !vectors.remainder().is_empty() {
        totals[1] = step(totals[1], load_short(simd, vectors.remainder(), padding));
    }
    totals
}

/// The largest value. Whether a NaN counts is left open.
#[inline(always)]
pub fn max<S: Simd, T: Float>(simd: S, values: &[T]) -> T {
    let lowest = T::Vector::<S>::splat(simd, T::LOWEST);
    let [a, b, c, d] = fold(
        simd,
        values,
        T::LOWEST,
        lowest,
        #[inline(always)]
        |max, x| max.max(x),
    );
    a.max(b).max(c.max(d)).reduce_max()
}

/// The sums of `x - center` and of its square.
#[inline(always)]
pub fn moments<S: Simd, T: Float>(
    simd: S,
    values: &[T],
    center: T,
    ahead: &mut Ahead<2>,
) -> (f64, f64) {
    let zero = T::Vector::<S>::splat(simd, T::ZERO);
    let (mut first, mut second) = (0.0, 0.0);
    for run in values.chunks(RUN) {
        let [a, b, c, d] = fold(
            simd,
            run,
            center,
            (zero, zero),
            #[inline(always)]
            |sums, x| {
                ahead.fetch(S::u8s::LEN);
                let x = x - center;
                (sums.0 + x, T::fma(x, x, sums.1))
            },
        );
        first += ((a.0 + b.0) + (c.0 + d.0)).reduce_sum().into();
        second += ((a.1 + b.1) + (c.1 + d.1)).reduce_sum().into();
    }
    (first, second)
}

/// The first vector of `values`, with zeros past their end.
#[inline(always)]
pub fn head<S: Simd, T: Float>(simd: S, values: &[T]) -> T::Vector<S> {
    match values.get(..T::Vector::<S>::LEN) {
        Some(whole) => SimdBase::from_slice(simd, whole),
        None => load_short(simd, values, T::ZERO),
    }
}

/// Sets `to[i] = f(from[i])`. Lanes past the end hold `padding`.
#[inline(always)]
pub fn map<S: Simd, T: Float>(
    simd: S,
    from: &[T],
    padding: T,
    to: &mut [T],
    mut f: impl FnMut(T::Vector<S>) -> T::Vector<S>,
) {
    let width = T::Vector::<S>::LEN;
    let mut to = to[..from.len()].chunks_exact_mut(width);
    let from = from.chunks_exact(width);
    let rest = from.remainder();
    for (to, from) in (&mut to).zip(from) {
        f(SimdBase::from_slice(simd, from)).store_slice(to);
    }
    if !rest.is_empty() {
        store_short(f(load_short(simd, rest, padding)), to.into_remainder());
    }
}

/// Sets `to[i] = exp(from[i] - max)`, and returns their sum.
#[inline(always)]
pub fn exponentials<S: Simd, T: Float, const N: usize>(
    simd: S,
    from: &[T],
    max: T,
    to: &mut [T],
    ahead: &mut Ahead<N>,
) -> f64 {
    let mut total = 0.0;
    for (from, to) in from.chunks(RUN / 2).zip(to.chunks_mut(RUN / 2)) {
        let mut sum = T::Vector::<S>::splat(simd, T::ZERO);
        map(
            simd,
            from,
            T::LOWEST,
            to,
            #[inline(always)]
            |x| {
                ahead.fetch(S::u8s::LEN);
                let weight = T::decay(x - max);
                sum += weight;
                weight
            },
        );
        total += sum.reduce_sum().into();
    }
    total
}

#[inline(always)]
pub fn scale<S: Simd, T: Float>(simd: S, values: &mut [T], factor: T) {
    let mut vectors = values.chunks_exact_mut(T::Vector::<S>::LEN);
    for vector in &mut vectors {
        (T::Vector::<S>::from_slice(simd, vector) * factor).store_slice(vector);
    }
    let rest = vectors.into_remainder();
    if !rest.is_empty() {
        store_short(load_short::<S, T::Vector<S>>(simd, rest, T::ZERO) * factor, rest);
    }
}

/// Sets `values[i] = f(values[i], others[i])`.
#[inline(always)]
pub fn update<S: Simd, T: Element>(
    simd: S,
    values: &mut [T],
    others: &[T],
    f: impl Fn(T::Vector<S>, T::Vector<S>) -> T::Vector<S>,
) {
    let width = T::Vector::<S>::LEN;
    let others = others[..values.len()].chunks_exact(width);
    let (mut values, rest) = (values.chunks_exact_mut(width), others.remainder());
    for (values, others) in (&mut values).zip(others) {
        f(SimdBase::from_slice(simd, values), SimdBase::from_slice(simd, others))
            .store_slice(values);
    }
    if !rest.is_empty() {
        let values = values.into_remainder();
        store_short(f(load_short(simd, values, T::ZERO), load_short(simd, rest, T::ZERO)), values);
    }
}
