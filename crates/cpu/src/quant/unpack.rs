//! Reads the blocks of each format. Every lane of a vector is another row of the tile.

use std::array::from_fn;

use fearless_simd::prelude::*;
use situ_core::{Format, TILE};

use crate::simd::halves;

const IQ4_VALUES: [i8; 16] =
    [-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113];
/// Twice the values of MXFP4, plus 12.
const MXFP4_CODES: [i8; 16] = [12, 13, 14, 15, 16, 18, 20, 24, 12, 11, 10, 9, 8, 6, 4, 0];

/// 32 weights of each row. A weight is `scale * (code - zero) + offset`.
pub struct Run<S: Simd> {
    /// Four to a lane, as signed bytes.
    pub codes: [S::u32s; 8],
    /// No code is negative or larger, unless this is `None`.
    pub largest: Option<u8>,
    pub zero: f32,
    /// Whether each half of the run has a scale and an offset of its own.
    pub is_halved: bool,
    pub scales: [S::f32s; 2],
    pub offsets: Option<[S::f32s; 2]>,
}

/// One block of as many rows as a vector has lanes.
#[derive(Clone, Copy)]
pub struct Blocks<'a, S> {
    pub simd: S,
    pub format: Format,
    /// The blocks of the whole tile.
    pub bytes: &'a [u8],
    pub first_row: usize,
}

/// An array of `$value` for each `$index`, with no call left in it.
macro_rules! each {
    (|$index:ident| $value:expr) => {{
        let $index = 0;
        let mut all = [$value; _];
        for ($index, one) in all.iter_mut().enumerate().skip(1) {
            *one = $value;
        }
        all
    }};
}

impl<'a, S: Simd> Blocks<'a, S> {
    /// Run `r` of a block of integer codes.
    #[inline(always)]
    pub fn run(self, r: usize) -> Run<S> {
        match self.format {
            Format::Q8_0 => self.whole(each!(|q| self.word(q)), None, 0.0, self.half(0)),
            Format::Q4_0 => self.whole(self.nibbles(0), Some(15), 8.0, self.half(0)),
            Format::Q5_0 => self.whole(self.five_bits(), Some(31), 16.0, self.half(0)),
            Format::Q4_1 => self.offset(self.nibbles(0), 15, self.half(0), self.half(1)),
            Format::Q5_1 => self.offset(self.five_bits(), 31, self.half(0), self.half(1)),
            Format::Q2_K => self.q2_k(r),
            Format::Q3_K => self.q3_k(r),
            Format::Q4_K => self.q4_or_q5_k(r, false),
            Format::Q5_K => self.q4_or_q5_k(r, true),
            Format::Q6_K => self.q6_k(r),
            Format::IQ4_NL => self.whole(self.looked_up(0, IQ4_VALUES), None, 0.0, self.half(0)),
            Format::IQ4_XS => self.iq4_xs(r),
            Format::MXFP4 => self.mxfp4(),
            _ => unreachable!("floats have no codes"),
        }
    }

    /// Weight `i` of a block that meets floats.
    #[inline(always)]
    pub fn float(self, i: usize) -> S::f32s {
        match self.format {
            Format::F16 => self.half(i),
            Format::BF16 => (self.short(i) << 16).bitcast(),
            Format::Q4_Z => self.about_zero(i, 4),
            Format::Q8_Z => self.about_zero(i, 8),
            _ => self.word(i).bitcast(),
        }
    }

    /// The codes fill as many words as each has `bits`, and the scale follows.
    #[inline(always)]
    fn about_zero(self, i: usize, bits: usize) -> S::f32s {
        let code = self.word(i * bits / 32) >> (i * bits % 32) as u32 & ((1 << bits) - 1);
        (float::<S>(code) - self.half(0)) * self.word(bits).bitcast::<S::f32s>()
    }

    #[inline(always)]
    fn q2_k(self, r: usize) -> Run<S> {
        let bytes: [_; 2] = each!(|half| self.byte(0, 2 * r + half));
        Run {
            codes: each!(|q| self.bits(4 + r / 4 * 8 + q, r % 4 * 2, 3)),
            largest: Some(3),
            zero: 0.0,
            is_halved: true,
            scales: each!(|half| self.half(0) * float::<S>(bytes[half] & 15)),
            offsets: Some(each!(|half| -self.half(1) * float::<S>(bytes[half] >> 4))),
        }
    }

    #[inline(always)]
    fn q3_k(self, r: usize) -> Run<S> {
        let low: [_; 2] = each!(|half| self.byte(24, r % 4 * 2 + half) >> (r / 4 * 4) as u32 & 15);
        let high: [_; 2] = each!(|half| self.byte(26, r % 2 * 2 + half) >> (r / 2 * 2) as u32 & 3);
        Run {
            codes: each!(|q| self.bits(8 + r / 4 * 8 + q, r % 4 * 2, 3) | self.bits(q, r, 1) << 2),
            largest: Some(7),
            zero: 4.0,
            is_halved: true,
            scales: each!(|half| self.half(0) * (float::<S>(low[half] | high[half] << 4) - 32.0)),
            offsets: None,
        }
    }

    #[inline(always)]
    fn q4_or_q5_k(self, r: usize, has_five_bits: bool) -> Run<S> {
        let [first, second, third] = each!(|word| self.byte(word, r % 4));
        let (scale, least) = match r {
            ..4 => (first & 63, second & 63),
            _ => ((third & 15) | first >> 6 << 4, third >> 4 | second >> 6 << 4),
        };
        let (start, shift) = (r / 2 * 8, r % 2 * 4);
        let (codes, largest) = match has_five_bits {
            true => {
                (each!(|q| self.bits(11 + start + q, shift, 15) | self.bits(3 + q, r, 1) << 4), 31)
            }
            false => (each!(|q| self.bits(3 + start + q, shift, 15)), 15),
        };
        let [scale, least] = [float::<S>(scale), float::<S>(least)];
        self.offset(codes, largest, self.half(0) * scale, -self.half(1) * least)
    }

    #[inline(always)]
    fn q6_k(self, r: usize) -> Run<S> {
        let (low, high) = (r / 4 * 16 + r % 2 * 8, 32 + r / 4 * 8);
        let scales: [_; 2] = each!(|half| float::<S>(self.byte(48, 2 * r + half) ^ 128) - 128.0);
        Run {
            codes: each!(|q| {
                self.bits(low + q, r % 4 / 2 * 4, 15) | self.bits(high + q, r % 4 * 2, 3) << 4
            }),
            largest: Some(63),
            zero: 32.0,
            is_halved: true,
            scales: each!(|half| self.half(0) * scales[half]),
            offsets: None,
        }
    }

    #[inline(always)]
    fn iq4_xs(self, r: usize) -> Run<S> {
        let (low, high) =
            (self.word(0) >> (4 * r) as u32 & 15, self.short(1) >> (2 * r) as u32 & 3);
        let scale = self.half(0) * (float::<S>(low | high << 4) - 32.0);
        self.whole(self.looked_up(1 + 4 * r, IQ4_VALUES), None, 0.0, scale)
    }

    #[inline(always)]
    fn mxfp4(self) -> Run<S> {
        let (bytes, simd) = (self.field(0, 1), self.simd);
        let exponent = S::u32s::from_fn(simd, |row| bytes[row].into());
        let tiny = (exponent + 1) << 21;
        let scale = exponent.simd_lt(2).select(tiny, (exponent - 1) << 23);
        self.whole(self.looked_up(0, MXFP4_CODES), Some(24), 12.0, scale.bitcast())
    }

    #[inline(always)]
    fn whole(self, codes: [S::u32s; 8], largest: Option<u8>, zero: f32, scale: S::f32s) -> Run<S> {
        Run { codes, largest, zero, is_halved: false, scales: [scale; 2], offsets: None }
    }

    #[inline(always)]
    fn offset(self, codes: [S::u32s; 8], largest: u8, scale: S::f32s, offset: S::f32s) -> Run<S> {
        Run { offsets: Some([offset; 2]), ..self.whole(codes, Some(largest), 0.0, scale) }
    }

    /// The low nibbles of four words from `first`, and then the high ones.
    #[inline(always)]
    fn nibbles(self, first: usize) -> [S::u32s; 8] {
        each!(|q| self.bits(first + q % 4, q / 4 * 4, 15))
    }

    #[inline(always)]
    fn five_bits(self) -> [S::u32s; 8] {
        let low = self.nibbles(1);
        each!(|q| low[q] | self.bits(0, q, 1) << 4)
    }

    #[inline(always)]
    fn looked_up(self, first: usize, table: [i8; 16]) -> [S::u32s; 8] {
        let table = fearless_simd::u8x16::load_array(self.simd, from_fn(|i| table[i] as u8));
        let (table, nibbles) = (S::u8s::block_splat(table), self.nibbles(first));
        each!(|q| table.swizzle_dyn_within_blocks(nibbles[q].bitcast::<S::u8s>()).bitcast())
    }

    /// The same bits of each byte of a word.
    #[inline(always)]
    fn bits(self, word: usize, shift: usize, mask: u32) -> S::u32s {
        self.word(word) >> shift as u32 & (mask * 0x0101_0101)
    }

    /// Byte `i` from the start of word `first`.
    #[inline(always)]
    fn byte(self, first: usize, i: usize) -> S::u32s {
        self.word(first + i / 4) >> (i % 4 * 8) as u32 & 255
    }

    #[inline(always)]
    fn word(self, i: usize) -> S::u32s {
        let bytes = &self.bytes[4 * (TILE * i + self.first_row)..][..S::u8s::LEN];
        S::u8s::from_slice(self.simd, bytes).bitcast()
    }

    #[inline(always)]
    fn short(self, i: usize) -> S::u32s {
        let pairs = self.field(i, 2).as_chunks().0;
        S::u32s::from_fn(self.simd, |row| u16::from_le_bytes(pairs[row]).into())
    }

    #[inline(always)]
    fn half(self, i: usize) -> S::f32s {
        halves::load(self.simd, self.field(i, 2))
    }

    /// Field `i` of those that follow the words.
    #[inline(always)]
    fn field(self, i: usize, size: usize) -> &'a [u8] {
        let start = 4 * TILE * self.format.block_words() + size * (TILE * i + self.first_row);
        &self.bytes[start..][..size * S::u32s::LEN]
    }
}

#[inline(always)]
fn float<S: Simd>(small: S::u32s) -> S::f32s {
    small.bitcast::<S::i32s>().to_float()
}
