//! Attention by blocks of keys, with a running maximum and sum for each query, so that only a few
//! rows of scores ever exist.

use bytemuck::cast_slice_mut;
use fearless_simd::prelude::*;
use situ_core::{Attending, DType, LEAN, Lane, Result};

use super::{Cuts, Launch};
use crate::element::{Float, with_lane};
use crate::matrix::{Matrix, Target};
use crate::memory::Scratch;
use crate::product::{Panels, TILE_ROWS, Terms, TileShape, vector};
use crate::simd::{Ahead, slices, vectorized};
use crate::threads;
use crate::view::{Source, Span};

/// The most queries of a task, which packs all the keys and values that they see.
const QUERIES: usize = 192;
const KEYS: usize = 256;
/// After this many keys the weighted sums move into f64, so that rounding errors do not pile up.
const RUN: usize = 32 * KEYS;
/// The queries whose scores exist together.
const STRIP: usize = 2 * TILE_ROWS;
/// Packing does not pay for this many queries, or fewer.
const FEW_QUERIES: usize = 4;

pub(super) fn attention(launch: Launch<'_>, attending: Attending) -> Result<()> {
    with_lane!(float T = launch.operands[0].memory.lane() => run::<T>(launch, attending))
}

/// The softmax of a query so far.
#[derive(Clone, Copy)]
struct Running<T> {
    max: T,
    sum: f64,
    /// What the sums that were set aside must be multiplied by.
    fade: f64,
}

fn run<'a, T: Float>(launch: Launch<'a>, attending: Attending) -> Result<()> {
    let (scale, causal) = (T::nearest(attending.scale), attending.causal.is_some());
    let [q, k, v] = [0, 1, 2].map(|i| launch.operands[i]);
    let [batch, heads, queries, d] = [0, 1, 2, 3].map(|i| q.layout.shape[i]);
    let [kv_heads, keys, dv] = [1, 2, 3].map(|i| v.layout.shape[i]);
    // With one query each, the heads that share their keys go together, and read them once.
    let folded = if queries == 1 && !causal { heads / kv_heads } else { 1 };
    let (heads, queries) = (heads / folded, queries * folded);
    let rows_of = |operand: Source<'a>, head: usize| match folded {
        1 => operand.matrix(head),
        _ => Matrix { row_stride: operand.layout.strides[1], ..operand.matrix(head * folded) },
    };
    let (lane, size) = (Lane::of(T::DTYPE), size_of::<T>());
    let pitch = TileShape::of(lane).padded(dv);
    let blocks = Cuts::even(queries, QUERIES, STRIP);
    let packs = queries > FEW_QUERIES;

    threads::share(batch * heads * blocks.count(), &|tasks| {
        let mut store = launch.store()?;
        let packed = if packs { KEYS } else { 0 };
        let (mut k_panels, mut v_panels) =
            (Panels::new(Terms::of(lane), d, packed)?, Panels::new(Terms::of(lane), packed, dv)?);
        let mut scaled = Scratch::<T>::new(blocks.size * d)?;
        let mut space = Scratch::<u8>::new(vector::SPACE * size)?;
        let (mut scores, mut weights) =
            (Scratch::<T>::new(STRIP * KEYS)?, Scratch::<T>::new(STRIP * KEYS)?);
        let mut sums = Scratch::<T>::new(blocks.size * pitch + 16)?;
        let mut aside = Scratch::<f64>::new(if keys > RUN { blocks.size * pitch } else { 0 })?;
        for task in tasks {
            let (head, (first, count)) =
                (task / blocks.count(), blocks.piece(task % blocks.count()));
            let kv_head = head / (heads / kv_heads);
            rows_of(q, head).at(first, 0).copy_to(count, d, Target::of(&mut scaled, d));
            vectorized!(simd => slices::scale(simd, &mut scaled[..count * d], scale));
            let q = Matrix::of(&scaled, d);
            let mask = launch.operands.get(3).map(|&mask| rows_of(mask, head));
            let mut running = [Running { max: T::LOWEST, sum: 0.0, fade: 1.0 }; QUERIES];
            sums.fill(T::ZERO);
            aside.fill(0.0);

            let seen_by = |query: usize| attending.seen_by(query, keys);
            for (key, len) in Cuts::new(seen_by(first + count - 1), KEYS).pieces() {
                if key % RUN == 0 {
                    set_aside(&mut running, &mut sums, &mut aside, pitch);
                }
                let (k, v) =
                    (k.matrix(kv_head).at(key, 0).transposed(), v.matrix(kv_head).at(key, 0));
                if packs {
                    k_panels.pack_matrix(k, d, len);
                    v_panels.pack_matrix(v, len, dv);
                }
                for (row, rows) in Cuts::new(count, if packs { STRIP } else { 1 }).pieces() {
                    let visible = |r: usize| seen_by(first + row + r).saturating_sub(key).min(len);
                    let (len, sums) = (visible(rows - 1), &mut sums[row * pitch..]);
                    if len == 0 {
                        continue;
                    }
                    if packs {
                        k_panels.multiply(
                            q.at(row, 0),
                            [rows, d, len],
                            Target::of(&mut scores, KEYS),
                            false,
                        );
                    } else {
                        scores[..len].fill(T::ZERO);
                        vector::add_product(q.row(row, d), k, &mut scores[..len], &mut space);
                    }
                    let mask = mask
                        .map(|mask| biases::<T>(mask.at(first + row, key), rows, len, &mut space));
                    let running = &mut running[row..row + rows];
                    let (scores, sums) = (&mut scores[..], &mut sums[..rows * pitch]);
                    // Two loops, so that one row's exponentials need not wait for its maximum.
                    vectorized!(simd => {
                        for (r, sums) in sums.chunks_mut(pitch).enumerate() {
                            let scores = &mut scores[r * KEYS..][..len];
                            hide(simd, scores, mask.map(|mask| mask.row(r, len)), visible(r));
                            running[r].raise(simd, slices::max(simd, scores), sums);
                        }
                        for (r, weights) in weights.chunks_mut(KEYS).take(rows).enumerate() {
                            running[r].weigh(simd, &scores[r * KEYS..][..len], weights);
                        }
                    });
                    if packs {
                        v_panels.multiply(
                            Matrix::of(&weights, KEYS),
                            [rows, len, dv],
                            Target::of(sums, pitch),
                            true,
                        );
                    } else {
                        vector::add_product(&weights[..len], v, &mut sums[..dv], &mut space);
                    }
                }
            }

            set_aside(&mut running, &mut sums, &mut aside, pitch);
            sums.iter_mut().zip(aside.iter()).for_each(|(sum, &total)| *sum = T::nearest(total));
            let rows = sums.chunks_mut(pitch).zip(&running[..count]);
            vectorized!(simd => for (sums, running) in rows {
                match running.sum {
                    0.0 => sums.fill(T::ZERO),
                    sum => slices::scale(simd, sums, T::nearest(1.0 / sum)),
                }
            });
            let span = match folded {
                1 => {
                    let start = (head / heads * queries + first) * heads + head % heads;
                    Span::tile(start * dv, count, dv, heads * dv)
                }
                _ => Span::tile((head * folded + first) * dv, count, dv, dv),
            };
            if !LEAN && !launch.kernel.extras.is_empty() {
                for (r, &Running { max, sum, .. }) in running[..count].iter().enumerate() {
                    // SAFETY: a task has its own queries of one head.
                    let mut to = unsafe { launch.result(1) }.skip(2 * (span.index(r, 0) / dv));
                    to.row(0, 2).copy_from_slice(&[max.larger(T::LEAST), T::nearest(sum)]);
                }
            }
            // SAFETY: a task has its own queries of one head.
            unsafe { store.put(span, Matrix::of(&sums, pitch)) };
        }
        Ok(())
    })
}

/// Moves each row of `sums` into its row of `aside`, if that has any.
fn set_aside<T: Float>(
    running: &mut [Running<T>],
    sums: &mut [T],
    aside: &mut [f64],
    pitch: usize,
) {
    for (i, (total, sum)) in aside.iter_mut().zip(sums).enumerate() {
        *total = *total * running[i / pitch].fade + std::mem::replace(sum, T::ZERO).into();
    }
    running[..aside.len() / pitch].iter_mut().for_each(|running| running.fade = 1.0);
}

/// A block of the mask as dense numbers to add.
pub(super) fn biases<'a, T: Float>(
    mask: Matrix<'a>,
    rows: usize,
    cols: usize,
    space: &'a mut [u8],
) -> Matrix<'a> {
    if mask.dtype != DType::Bool {
        assert_eq!(mask.lane(), Lane::of(T::DTYPE));
        return mask.dense(rows, cols, space);
    }
    let (rows, pitch) = if mask.row_stride == 0 { (1, 0) } else { (rows, cols) };
    let (biases, copy) = space.split_at_mut(rows * cols * size_of::<T>());
    let (biases, mask): (&mut [T], _) = (cast_slice_mut(biases), mask.dense(rows, cols, copy));
    vectorized!(_ => for (r, biases) in biases.chunks_mut(cols).enumerate() {
        for (bias, &keep) in biases.iter_mut().zip(mask.row::<u8>(r, cols)) {
            *bias = if keep != 0 { T::ZERO } else { T::LOWEST };
        }
    });
    Matrix::of(biases, pitch)
}

/// Adds the biases, and hides all but the first `visible` scores. A hidden NaN is hidden too.
#[inline(always)]
pub(super) fn hide<S: Simd, T: Float>(
    simd: S,
    scores: &mut [T],
    biases: Option<&[T]>,
    visible: usize,
) {
    if let Some(biases) = biases {
        slices::update(
            simd,
            scores,
            biases,
            #[inline(always)]
            |score, bias| bias.simd_eq(T::LOWEST).select(bias, score + bias),
        );
    }
    scores[visible..].fill(T::LOWEST);
}

impl<T: Float> Running<T> {
    /// Takes note of a score, and brings the weighted `sums` so far to the new maximum's scale.
    #[inline(always)]
    fn raise<S: Simd>(&mut self, simd: S, score: T, sums: &mut [T]) {
        if self.max > T::LOWEST && score > self.max {
            let factor = self.max.minus(score).into().exp();
            slices::scale(simd, sums, T::nearest(factor));
            self.sum *= factor;
            self.fade *= factor;
        }
        self.max = self.max.larger(score);
    }

    #[inline(always)]
    fn weigh<S: Simd>(&mut self, simd: S, scores: &[T], weights: &mut [T]) {
        // While every score is hidden, any finite shift gives weights of zero.
        let shift = if self.max == T::LOWEST { T::ZERO } else { self.max };
        self.sum += slices::exponentials(simd, scores, shift, weights, &mut Ahead([]));
    }
}
