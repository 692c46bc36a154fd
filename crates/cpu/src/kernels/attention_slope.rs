//! `AttentionSlope`: the weights of a block of keys and queries are worked out again, and used at once.

use std::ops::Range;

use fearless_simd::prelude::*;
use situ_core::{Attending, Lane, Result};

use super::attention::{biases, hide};
use super::{Cuts, Launch};
use crate::element::{Float, with_lane};
use crate::matrix::{Matrix, Target};
use crate::memory::Scratch;
use crate::product::{Panels, TILE_ROWS, Terms, TileShape, multiply_scattered};
use crate::simd::{slices, vectorized};
use crate::threads::{self, Resources};

const QUERIES: usize = 16 * TILE_ROWS;
const KEYS: usize = 128;

pub(super) fn attention_slope(launch: Launch<'_>, attending: Attending) -> Result<()> {
    with_lane!(float T = launch.operands[0].memory.lane() => run::<T>(launch, attending))
}

/// Blocks of the keys and queries that share one KV head, and the gradients that it gives.
struct Task {
    keys: Range<usize>,
    queries: Range<usize>,
    of_queries: bool,
    of_keys: bool,
}

impl Task {
    /// Part 0 of 1 is everything. Else each block has a part, which repeats two of five products.
    /// Every sum has the same order either way.
    fn new(part: usize, parts: usize, [keys, queries]: [usize; 2]) -> Task {
        let whole = Task { keys: 0..keys, queries: 0..queries, of_queries: true, of_keys: true };
        match part.checked_sub(keys) {
            _ if parts == 1 => whole,
            None => Task { keys: part..part + 1, of_queries: false, ..whole },
            Some(block) => Task { queries: block..block + 1, of_keys: false, ..whole },
        }
    }
}

fn run<T: Float>(launch: Launch<'_>, attending: Attending) -> Result<()> {
    let [q, k, v, g, stats] = [0, 1, 2, 3, 4].map(|i| launch.operands[i]);
    let [batch, heads, queries, d] = [0, 1, 2, 3].map(|i| q.layout.shape[i]);
    let [kv_heads, keys, dv] = [1, 2, 3].map(|i| v.layout.shape[i]);
    let stats: &[T] = stats.memory.skip(stats.layout.offset).row(0, stats.layout.numel());
    let (key_blocks, query_blocks) =
        (Cuts::new(keys, KEYS), Cuts::even(queries, QUERIES, TILE_ROWS));
    let counts = [key_blocks.count(), query_blocks.count()];
    let is_split = 2 * batch * kv_heads <= Resources::current().threads;
    let parts = if is_split { counts[0] + counts[1] } else { 1 };
    let (lane, scale) = (Lane::of(T::DTYPE), T::nearest(attending.scale));
    let (tile, sharing) = (TileShape::of(lane), heads / kv_heads);
    let starts: Vec<usize> = (0..QUERIES).map(|row| row * KEYS).collect();

    threads::share(batch * kv_heads * parts, &|tasks| {
        let room = |len: usize| Scratch::<T>::new(len + 16);
        let (mut keys_across, mut values_across, mut keys_down) = (
            Panels::new(Terms::of(lane), d, KEYS)?,
            Panels::new(Terms::of(lane), dv, KEYS)?,
            Panels::new(Terms::of(lane), KEYS, d)?,
        );
        let (mut weights, mut slopes) = (room(QUERIES * KEYS)?, room(QUERIES * KEYS)?);
        let (mut of_k, mut of_v) = (room(d * KEYS)?, room(dv * KEYS)?);
        let (mut own_q, mut own_g) = (room(QUERIES * d)?, room(QUERIES * dv)?);
        let mut spare = room(QUERIES * tile.padded(d.max(dv)))?;
        let mut space = Scratch::<u8>::new(2 * QUERIES * KEYS * size_of::<T>())?;
        // SAFETY: a task has its own queries of the first, and its own keys of the others.
        let [mut q_out, mut k_out, mut v_out] = [0, 1, 2].map(|i| unsafe { launch.result(i) });
        for task in tasks {
            let (group, task) = (task / parts, Task::new(task % parts, parts, counts));
            for (key, len) in task.keys.clone().map(|block| key_blocks.piece(block)) {
                keys_across.pack_matrix(k.matrix(group).at(key, 0).transposed(), d, len);
                values_across.pack_matrix(v.matrix(group).at(key, 0).transposed(), dv, len);
                keys_down.pack_matrix(k.matrix(group).at(key, 0), len, d);
                of_k.fill(T::ZERO);
                of_v.fill(T::ZERO);
                let blocks =
                    |head| task.queries.clone().map(move |x| (head, query_blocks.piece(x)));
                for (head, (first, rows)) in (group * sharing..).take(sharing).flat_map(blocks) {
                    let visible =
                        |r| attending.seen_by(first + r, keys).saturating_sub(key).min(len);
                    let (len, place) =
                        (visible(rows - 1), head / heads * queries * heads + head % heads);
                    if len == 0 {
                        continue;
                    }
                    q.matrix(head).at(first, 0).copy_to(rows, d, Target::of(&mut own_q, d));
                    g.matrix(head).at(first, 0).copy_to(rows, dv, Target::of(&mut own_g, dv));
                    vectorized!(simd => slices::scale(simd, &mut own_q[..rows * d], scale));
                    let (q, g) = (Matrix::of(&own_q, d), Matrix::of(&own_g, dv));
                    keys_across.multiply(q, [rows, d, len], Target::of(&mut weights, KEYS), false);
                    values_across.multiply(
                        g,
                        [rows, dv, len],
                        Target::of(&mut slopes, KEYS),
                        false,
                    );
                    let mask = launch.operands.get(5).map(|mask| mask.matrix(head).at(first, key));
                    let mask = mask.map(|mask| biases::<T>(mask, rows, len, &mut space));
                    let lines = weights.chunks_mut(KEYS).zip(slopes.chunks_mut(KEYS)).take(rows);
                    vectorized!(simd => for (r, (weights, slopes)) in lines.enumerate() {
                        hide(simd, &mut weights[..len], mask.map(|x| x.row(r, len)), visible(r));
                        weigh(simd, &stats[4 * (place + (first + r) * heads)..], weights, slopes, len);
                    });

                    if task.of_keys {
                        let sides = [(q, d, &slopes, &mut of_k), (g, dv, &weights, &mut of_v)];
                        for (left, size, right, sums) in sides {
                            left.transposed().copy_to(size, rows, Target::of(&mut spare, QUERIES));
                            let (left, to) = (Matrix::of(&spare, QUERIES), Target::of(sums, KEYS));
                            multiply_scattered::<T>(
                                left,
                                right,
                                &starts[..rows],
                                [size, len],
                                to,
                                true,
                            );
                        }
                    }
                    if task.of_queries {
                        let (left, pitch) = (Matrix::of(&slopes, KEYS), tile.padded(d));
                        keys_down.multiply(
                            left,
                            [rows, len, d],
                            Target::of(&mut spare, pitch),
                            false,
                        );
                        vectorized!(_ => for (r, from) in spare.chunks(pitch).take(rows).enumerate() {
                            let mut to = q_out.at(0, (place + (first + r) * heads) * d);
                            for (to, &from) in to.row::<T>(0, d).iter_mut().zip(from) {
                                *to = from.times(scale).plus(if key == 0 { T::ZERO } else { *to });
                            }
                        });
                    }
                }
                let place = (group / kv_heads * keys + key) * kv_heads + group % kv_heads;
                for (sums, size, to) in [(&of_k, d, &mut k_out), (&of_v, dv, &mut v_out)] {
                    let to = to.at(0, place * size).with_pitch(kv_heads * size);
                    let len = if task.of_keys { len } else { 0 };
                    Matrix::of(sums, KEYS).transposed().copy_to(len, size, to);
                }
            }
        }
        Ok(())
    })
}

/// Turns a query's first `len` scores into weights, and their gradients into the scores'. The rest
/// become zero.
#[inline(always)]
fn weigh<S: Simd, T: Float>(simd: S, stats: &[T], scores: &mut [T], slopes: &mut [T], len: usize) {
    let (peak, share, mean, width) = (stats[0], stats[1], stats[2], T::Vector::<S>::LEN);
    let vectors = scores.chunks_exact_mut(width).zip(slopes.chunks_exact_mut(width));
    for (scores, slopes) in vectors.take(len.div_ceil(width)) {
        let gap = T::Vector::<S>::from_slice(simd, scores) - peak;
        let weight = T::decay(gap.min(T::ZERO)) * share;
        weight.store_slice(scores);
        ((T::Vector::<S>::from_slice(simd, slopes) - mean) * weight).store_slice(slopes);
    }
    scores[len..].fill(T::ZERO);
    slopes[len..].fill(T::ZERO);
}
