//! Attention of one query a head, as for each new token of a decoder. Memory bounds it, so the
//! heads that share their keys read those together, as they are stored. Threads take slices of the keys.

use std::sync::Mutex;

use fearless_simd::prelude::*;
use situ_core::{Attending, DType, Result, lock};

use super::{Cuts, Launch};
use crate::matrix::{Matrix, Target};
use crate::memory::Scratch;
use crate::simd::{Ahead, halves, prefetch, slices, vectorized};
use crate::threads;
use crate::view::{Source, Span};

const SLICE: usize = 256;
/// The keys of one step.
const BLOCK: usize = 16;
/// A slice's result for one head is its largest score and the sum of its weights, then the values' sums.
const STATS: usize = 2;

pub(super) fn suits(launch: Launch<'_>, attending: Attending) -> bool {
    let &[q, k, v] = launch.operands else { return false };
    let is_plain = |x: Source<'_>| x.layout.strides[3] == 1 && x.layout.shape[3].is_multiple_of(32);
    (q.layout.shape[2], attending.causal, launch.kernel.extras.len()) == (1, None, 0)
        && matches!(
            [k, v].map(|x| x.memory.dtype),
            [DType::F16, DType::F16] | [DType::F32, DType::F32]
        )
        && is_plain(k)
        && is_plain(v)
}

pub(super) fn attend(launch: Launch<'_>, scale: f32) -> Result<()> {
    let [q, k, v] = [0, 1, 2].map(|i| launch.operands[i]);
    let [batch, heads, _, d] = [0, 1, 2, 3].map(|i| q.layout.shape[i]);
    let [kv_heads, keys, dv] = [1, 2, 3].map(|i| v.layout.shape[i]);
    let (sharing, slices, pitch) = (heads / kv_heads, Cuts::even(keys, SLICE, BLOCK), STATS + dv);
    let mut partials = Scratch::<f32>::new(batch * heads * slices.count() * pitch)?;
    let targets: Vec<_> = partials.chunks_mut(sharing * pitch).map(Mutex::new).collect();
    threads::share(targets.len(), &|tasks| {
        let (mut queries, mut scores) =
            (Scratch::<f32>::new(4 * d)?, Scratch::<f32>::new(8 * SLICE)?);
        for task in tasks {
            let (group, (key, len)) = (task / slices.count(), slices.piece(task % slices.count()));
            let [k, v] = [k, v].map(|x| x.matrix(group).at(key, 0));
            for (first, to) in (0..).step_by(4).zip(lock(&targets[task]).chunks_mut(4 * pitch)) {
                for (i, query) in queries.chunks_mut(d).enumerate() {
                    let head = group * sharing + (first + i).min(sharing - 1);
                    q.matrix(head).copy_to(1, d, Target::of(query, d));
                }
                vectorized!(simd => slices::scale(simd, &mut queries, scale));
                let slice = Slice { queries: &queries, k, v, len, d, dv };
                macro_rules! with {
                    ($heads:literal) => {
                        match k.dtype {
                            DType::F16 => vectorized!(s => slice.run::<_, $heads, 2>(s, &mut scores, to)),
                            _ => vectorized!(s => slice.run::<_, $heads, 4>(s, &mut scores, to)),
                        }
                    };
                }
                match to.len() / pitch {
                    1 => with!(1),
                    2 => with!(2),
                    _ => with!(4),
                }
            }
        }
        Ok(())
    })?;
    drop(targets);

    let mut merged = Scratch::<f32>::new(batch * heads * dv)?;
    vectorized!(_ => for (head, to) in merged.chunks_mut(dv).enumerate() {
        let own = &partials[(head / sharing * slices.count() * sharing + head % sharing) * pitch..];
        merge(own.chunks(sharing * pitch).take(slices.count()), to);
    });
    // SAFETY: the other threads have finished.
    unsafe { launch.store()?.put(Span::line(0, merged.len()), Matrix::of(&merged, 0)) };
    Ok(())
}

#[inline(always)]
fn merge<'a>(partials: impl Iterator<Item = &'a [f32]> + Clone, to: &mut [f32]) {
    let peak = partials.clone().fold(f32::MIN, |peak, partial| peak.max(partial[0]));
    let total: f64 = partials.clone().map(|x| f64::from(x[1] * (x[0] - peak).exp())).sum();
    for (start, to) in (STATS..).step_by(32).zip(to.as_chunks_mut::<32>().0) {
        let mut sums = [0.0; 32];
        for partial in partials.clone().filter(|_| total != 0.0) {
            let share = f64::from((partial[0] - peak).exp()) / total;
            sums.iter_mut()
                .zip(&partial[start..])
                .for_each(|(sum, &x)| *sum += share * f64::from(x));
        }
        *to = sums.map(|sum| sum as f32);
    }
}

#[derive(Clone, Copy)]
struct Slice<'a> {
    queries: &'a [f32],
    k: Matrix<'a>,
    v: Matrix<'a>,
    len: usize,
    d: usize,
    dv: usize,
}

/// Vector `i` of a row of elements of `SIZE` bytes.
#[inline(always)]
fn load<S: Simd, const SIZE: usize>(simd: S, row: &[u8], i: usize) -> S::f32s {
    let bytes = &row[i * SIZE * S::f32s::LEN..][..SIZE * S::f32s::LEN];
    if SIZE == 2 { halves::load(simd, bytes) } else { S::u8s::from_slice(simd, bytes).bitcast() }
}

impl Slice<'_> {
    /// Fills `to` with the partial results of up to `HEADS` heads.
    #[inline(always)]
    fn run<S: Simd, const HEADS: usize, const SIZE: usize>(
        self,
        simd: S,
        space: &mut [f32],
        to: &mut [f32],
    ) {
        let (scores, weights) = space.split_at_mut(4 * SLICE);
        self.score::<S, HEADS, SIZE>(simd, scores);
        for (head, to) in to.chunks_mut(STATS + self.dv).enumerate() {
            let (scores, weights) =
                (&scores[head * SLICE..][..self.len], &mut weights[head * SLICE..]);
            to[0] = slices::max(simd, scores).max(f32::MIN);
            to[1] = slices::exponentials(simd, scores, to[0], weights, &mut Ahead([])) as f32;
        }
        let (lanes, weights) = (S::f32s::LEN, &weights[..HEADS * SLICE]);
        for column in (0..self.dv).step_by(2 * lanes) {
            let mut sums = [[S::f32s::splat(simd, 0.0); 2]; HEADS];
            for key in 0..self.len.min(SLICE) {
                let row =
                    &self.v.bytes[(key * self.v.row_stride + column) * SIZE..][..2 * lanes * SIZE];
                let values = [load::<S, SIZE>(simd, row, 0), load::<S, SIZE>(simd, row, 1)];
                // The next slice's keys arrive meanwhile.
                prefetch(
                    self.k
                        .bytes
                        .as_ptr()
                        .wrapping_add(((self.len + key) * self.k.row_stride + column) * SIZE),
                );
                for (head, sums) in sums.iter_mut().enumerate() {
                    let weight = weights[head * SLICE + key];
                    *sums =
                        [values[0].mul_add(weight, sums[0]), values[1].mul_add(weight, sums[1])];
                }
            }
            for (to, sums) in to.chunks_mut(STATS + self.dv).zip(sums) {
                sums[0].store_slice(&mut to[STATS + column..][..lanes]);
                sums[1].store_slice(&mut to[STATS + column + lanes..][..lanes]);
            }
        }
    }

    #[inline(always)]
    fn score<S: Simd, const HEADS: usize, const SIZE: usize>(self, simd: S, scores: &mut [f32]) {
        let (lanes, zero) = (S::f32s::LEN, S::f32s::splat(simd, 0.0));
        for first in (0..self.len).step_by(lanes) {
            let mut dots = [[zero; BLOCK / 2]; HEADS];
            for pair in 0..lanes / 2 {
                let [a, b] = [0, 1].map(|i| (first + 2 * pair + i).min(self.len - 1));
                let [a, b] = [a, b]
                    .map(|key| &self.k.bytes[key * self.k.row_stride * SIZE..][..self.d * SIZE]);
                let values = self
                    .v
                    .bytes
                    .as_ptr()
                    .wrapping_add((first + 2 * pair) * self.v.row_stride * SIZE);
                let mut sums = [[zero; 2]; HEADS];
                for i in 0..self.d / lanes {
                    prefetch(values.wrapping_add(2 * i * lanes * SIZE));
                    let keys = [load::<S, SIZE>(simd, a, i), load::<S, SIZE>(simd, b, i)];
                    for (head, sums) in sums.iter_mut().enumerate() {
                        let query = S::f32s::from_slice(
                            simd,
                            &self.queries[head * self.d + i * lanes..][..lanes],
                        );
                        *sums = [keys[0].mul_add(query, sums[0]), keys[1].mul_add(query, sums[1])];
                    }
                }
                for (dots, [a, b]) in dots.iter_mut().zip(sums) {
                    dots[pair] = a.unzip_low(b) + a.unzip_high(b);
                }
            }
            // Each round halves the lanes of a key's sum, and the vectors.
            for (head, dots) in dots.iter_mut().enumerate() {
                for round in 2..=lanes.ilog2() {
                    for i in 0..lanes >> round {
                        dots[i] = dots[2 * i].unzip_low(dots[2 * i + 1])
                            + dots[2 * i].unzip_high(dots[2 * i + 1]);
                    }
                }
                dots[0].store_slice(&mut scores[head * SLICE + first..][..lanes]);
            }
        }
    }
}
