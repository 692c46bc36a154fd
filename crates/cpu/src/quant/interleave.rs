//! Rearranges the rows of a file into a tile, as a weight is loaded for any device.

use fearless_simd::{prelude::*, u8x16, u16x8, u32x4};
use situ_core::{Format, TILE};

use crate::simd::vectorized;

/// Interleaves [`TILE`] `rows` of whole blocks into a `tile` of the same size.
pub fn interleave(format: Format, rows: &[u8], tile: &mut [u8]) {
    vectorized!(simd => run(simd, format, rows, tile));
}

#[inline(always)]
fn run<S: Simd>(simd: S, format: Format, rows: &[u8], tile: &mut [u8]) {
    let (bytes, words, pitch) = (format.block_bytes(), format.word_bytes(), rows.len() / TILE);
    let rest = if words.start == 0 { words.end } else { 0 };
    for (number, to) in tile.chunks_exact_mut(TILE * bytes).enumerate() {
        let (from, (of_words, of_rest)) =
            (&rows[number * bytes..], to.split_at_mut(TILE * words.len()));
        transpose::<S, u32x4<S>, 4, 4>(simd, &from[words.start..], pitch, of_words);
        match format {
            Format::MXFP4 => transpose::<S, u8x16<S>, 1, 16>(simd, from, pitch, of_rest),
            _ => transpose::<S, u16x8<S>, 2, 8>(simd, &from[rest..], pitch, of_rest),
        }
        if matches!(format, Format::Q5_0 | Format::Q5_1) {
            for word in &mut of_words.as_chunks_mut().0[..TILE] {
                *word = by_quad(u32::from_le_bytes(*word)).to_le_bytes();
            }
        }
    }
}

/// Fills `to` with field 0 of each row, then field 1, and so on. A vector holds `N` fields of `SIZE` bytes.
#[inline(always)]
fn transpose<S: Simd, V: SimdBase<S, ByteVector = u8x16<S>>, const SIZE: usize, const N: usize>(
    simd: S,
    rows: &[u8],
    pitch: usize,
    to: &mut [u8],
) {
    let fields = to.as_chunks_mut::<SIZE>().0.as_chunks_mut::<TILE>().0;
    let (squares, rest) = fields.as_chunks_mut::<N>();
    for (number, fields) in squares.iter_mut().enumerate() {
        for first in (0..TILE).step_by(N) {
            let load = |row: usize| &rows[(first + row) * pitch + 16 * number..][..16];
            let mut square: [V; N] = [u8x16::splat(simd, 0).bitcast(); N];
            for (row, vector) in square.iter_mut().enumerate() {
                *vector = u8x16::from_slice(simd, load(row)).bitcast();
            }
            for _ in 0..N.ilog2() {
                let old = square;
                for i in 0..N / 2 {
                    (square[2 * i], square[2 * i + 1]) = old[i].interleave(old[i + N / 2]);
                }
            }
            for (field, &vector) in fields.iter_mut().zip(&square) {
                vector.bitcast::<u8x16<S>>().store_slice(field[first..][..N].as_flattened_mut());
            }
        }
    }
    for (number, field) in rest.iter_mut().enumerate() {
        let from = &rows[16 * squares.len() + SIZE * number..];
        for (row, to) in field.iter_mut().enumerate() {
            to.copy_from_slice(&from[row * pitch..][..SIZE]);
        }
    }
}

/// Moves the fifth bit of weight `4 * quad + i` to bit `quad` of byte `i`, as the K formats have it.
fn by_quad(bits: u32) -> u32 {
    let spread = |quad: u32| (((bits >> (4 * quad) & 15) * 0x0020_4081) & 0x0101_0101) << quad;
    (0..8).map(spread).sum()
}
