//! Products with one tile of a quantised weight. A run is unpacked into registers once, and then
//! meets each row of the activations, so one loop serves one row and many.

mod instructions;
mod interleave;
mod unpack;

use std::array::{from_mut, from_ref};

use bytemuck::{Pod, Zeroable};
use fearless_simd::prelude::*;
use situ_core::{Format, RUN, TILE};

pub use self::instructions::add_byte_products;
use self::instructions::{dot, has_sdot, takes_unsigned};
pub use self::interleave::interleave;
use self::unpack::{Blocks, Run};
use crate::simd::{prefetch, vectorized};

/// The processor stops fetching ahead at each page's end, so the loop asks this many bytes ahead.
const LEAD: usize = 4096;

/// A run of activations, as the weights of some formats want it.
pub trait Activations: Pod + Send + Sync {
    fn fill<'a>(runs: impl Iterator<Item = (&'a [f32; RUN], &'a mut Self)>);

    /// Adds a `tile`'s products to the first columns of each row of `sums`. For each run, `x` has
    /// one item for each row.
    fn add_products(format: Format, tile: &[u8], x: &[Self], sums: &mut [Sums], column: usize);
}

/// The results of one row for a few tiles.
pub type Sums = [f32; 4 * TILE];

/// Activations in 8 bits.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Rounded {
    quads: [i32; RUN / 4],
    scale: f32,
    /// Of the first half, the second and the whole, after rounding.
    sums: [f32; 3],
}

// SAFETY: it is all numbers, with no padding.
unsafe impl Zeroable for Rounded {}
// SAFETY: as for `Zeroable`.
unsafe impl Pod for Rounded {}

impl Activations for Rounded {
    fn fill<'a>(runs: impl Iterator<Item = (&'a [f32; RUN], &'a mut Rounded)>) {
        /// Adding this leaves a small number's nearest integer in the low bits.
        const ROUNDER: f32 = 12_582_912.0;
        vectorized!(_ => for (x, to) in runs {
            // By their bits, so that a NaN reaches the scale.
            let peak = f32::from_bits(x.iter().fold(0, |peak, x| peak.max(x.abs().to_bits())));
            let inverse = if peak > 1e-36 { 127.0 / peak } else { 0.0 };
            let (mut codes, mut sums) = ([0i8; RUN], [0; 2]);
            for (code, x) in codes.iter_mut().zip(x) {
                *code = (x * inverse + ROUNDER).to_bits() as i8;
            }
            for (sum, half) in sums.iter_mut().zip(codes.as_chunks::<16>().0) {
                *sum = half.iter().fold(0, |sum, &code| sum + i32::from(code));
            }
            let (scale, [a, b]) = (peak / 127.0, sums);
            let sums = [a as f32 * scale, b as f32 * scale, (a + b) as f32 * scale];
            *to = Rounded { quads: bytemuck::cast(codes), scale, sums };
        })
    }

    fn add_products(format: Format, tile: &[u8], x: &[Rounded], sums: &mut [Sums], column: usize) {
        let has_sdot = has_sdot();
        macro_rules! specialised {
            ($($name:ident)*) => {
                match format {
                    $(Format::$name => vectorized!(simd => {
                        add_codes((simd, has_sdot), Format::$name, tile, x, sums, column)
                    }),)*
                    _ => unreachable!("floats take floats"),
                }
            };
        }
        specialised!(Q8_0 Q4_0 Q4_1 Q5_0 Q5_1 Q2_K Q3_K Q4_K Q5_K Q6_K IQ4_NL IQ4_XS MXFP4)
    }
}

impl Activations for [f32; RUN] {
    fn fill<'a>(runs: impl Iterator<Item = (&'a [f32; RUN], &'a mut Self)>) {
        runs.for_each(|(x, to)| *to = *x);
    }

    fn add_products(format: Format, tile: &[u8], x: &[Self], sums: &mut [Sums], column: usize) {
        match format {
            Format::F16 => vectorized!(s => add_floats(s, Format::F16, tile, x, sums, column)),
            Format::BF16 => vectorized!(s => add_floats(s, Format::BF16, tile, x, sums, column)),
            Format::Q4_Z => vectorized!(s => add_floats(s, Format::Q4_Z, tile, x, sums, column)),
            Format::Q8_Z => vectorized!(s => add_floats(s, Format::Q8_Z, tile, x, sums, column)),
            _ => vectorized!(s => add_floats(s, Format::F32, tile, x, sums, column)),
        }
    }
}

/// Asks for a run's share of the memory that follows its block.
#[inline(always)]
fn fetch_ahead(format: Format, block: &[u8], run: usize) {
    let share = TILE * format.block_bytes() * RUN / format.block_len();
    for line in 0..share.div_ceil(64) {
        prefetch(block.as_ptr().wrapping_add(LEAD + run * share + 64 * line));
    }
}

#[inline(always)]
fn add_codes<S: Simd>(
    machine @ (simd, _): (S, bool),
    format: Format,
    tile: &[u8],
    x: &[Rounded],
    sums: &mut [Sums],
    column: usize,
) {
    assert!(column <= 3 * TILE);
    let mut runs = x.chunks_exact(sums.len());
    for bytes in tile.chunks_exact(TILE * format.block_bytes()) {
        for (r, x) in (0..format.block_len() / RUN).zip(&mut runs) {
            fetch_ahead(format, bytes, r);
            for part in 0..TILE / S::f32s::LEN {
                let first_row = part * S::f32s::LEN;
                let Run { mut codes, largest, mut zero, is_halved, scales, offsets } =
                    Blocks { simd, format, bytes, first_row }.run(r);
                if largest.is_none() && takes_unsigned::<S>() {
                    codes.iter_mut().for_each(|codes| *codes ^= 0x8080_8080);
                    zero = 128.0;
                }
                let offsets =
                    offsets.or((zero > 0.0).then_some([scales[0] * -zero, scales[1] * -zero]));
                let (pieces, len) = if is_halved { (2, 4) } else { (1, 8) };
                for (x, sums) in x.iter().zip(&mut *sums) {
                    let sums = &mut sums[column + first_row..][..S::f32s::LEN];
                    let mut total = S::f32s::from_slice(simd, sums);
                    for piece in 0..pieces {
                        let (codes, quads) =
                            (&codes[piece * len..][..len], &x.quads[piece * len..][..len]);
                        let product: S::f32s = dot(machine, codes, largest, quads).to_float();
                        if let Some(offsets) = offsets {
                            total = offsets[piece]
                                .mul_add(x.sums[if is_halved { piece } else { 2 }], total);
                        }
                        total = product.mul_add(scales[piece] * x.scale, total);
                    }
                    total.store_slice(sums);
                }
            }
        }
    }
}

#[inline(always)]
fn add_floats<S: Simd>(
    simd: S,
    format: Format,
    tile: &[u8],
    x: &[[f32; RUN]],
    sums: &mut [Sums],
    column: usize,
) {
    assert!(column <= 3 * TILE);
    let (zero, held) = (S::f32s::splat(simd, 0.0), if S::f32s::LEN == 16 { 16 } else { 8 });
    let blocks = tile.chunks_exact(TILE * format.block_bytes());
    for (bytes, x) in blocks.zip(x.chunks_exact(sums.len())) {
        fetch_ahead(format, bytes, 0);
        for first in (0..RUN).step_by(held) {
            for part in 0..TILE / S::f32s::LEN {
                let (first_row, mut weights) = (part * S::f32s::LEN, [zero; 16]);
                for (i, weight) in weights[..held].iter_mut().enumerate() {
                    *weight = Blocks { simd, format, bytes, first_row }.float(first + i);
                }
                // Several rows at once, so that no multiply-add waits for the one before it.
                let (weights, at) = (&weights[..held], [first, column + first_row]);
                let ((x, x_rest), (sums, rest)) = (x.as_chunks::<4>(), sums.as_chunks_mut::<4>());
                for (x, sums) in x.iter().zip(sums) {
                    add_terms(simd, weights, at, x, sums);
                }
                for (x, sums) in x_rest.iter().zip(rest) {
                    add_terms(simd, weights, at, from_ref(x), from_mut(sums));
                }
            }
        }
    }
}

/// Adds the terms of `weights`, from the `first` of a run on, to the sums at `column`.
#[inline(always)]
fn add_terms<S: Simd, const N: usize>(
    simd: S,
    weights: &[S::f32s],
    [first, column]: [usize; 2],
    x: &[[f32; RUN]; N],
    sums: &mut [Sums; N],
) {
    let mut totals = [S::f32s::splat(simd, 0.0); N];
    for (i, weight) in weights.iter().enumerate() {
        for (total, x) in totals.iter_mut().zip(x) {
            *total = weight.mul_add(x[first + i], *total);
        }
    }
    for (total, sums) in totals.into_iter().zip(sums) {
        let sums = &mut sums[column..][..S::f32s::LEN];
        (S::f32s::from_slice(simd, sums) + total).store_slice(sums);
    }
}

/// Writes the weights of one `row` of a `tile`.
pub fn dequantize(format: Format, tile: &[u8], row: usize, to: &mut [f32]) {
    let blocks = tile.chunks_exact(TILE * format.block_bytes());
    vectorized!(simd => for (bytes, to) in blocks.zip(to.chunks_exact_mut(format.block_len())) {
        dequantize_block(Blocks { simd, format, bytes, first_row: 0 }, row, to);
    })
}

#[inline(always)]
fn dequantize_block<S: Simd>(blocks: Blocks<'_, S>, row: usize, to: &mut [f32]) {
    let lane = row % S::f32s::LEN;
    let blocks = Blocks { first_row: row - lane, ..blocks };
    if blocks.format.meets_floats() {
        for (i, to) in to.iter_mut().enumerate() {
            *to = blocks.float(i).as_slice()[lane];
        }
        return;
    }
    for (r, to) in to.chunks_exact_mut(RUN).enumerate() {
        let Run { codes, zero, scales, offsets, .. } = blocks.run(r);
        for (q, to) in to.chunks_exact_mut(4).enumerate() {
            let scale = scales[q / 4].as_slice()[lane];
            let offset = offsets.map_or(-0.0, |offsets| offsets[q / 4].as_slice()[lane]);
            for (to, code) in to.iter_mut().zip(codes[q].as_slice()[lane].to_le_bytes()) {
                *to = scale * (f32::from(code as i8) - zero) + offset;
            }
        }
    }
}
