//! The block formats of quantised weights, and how they lie in memory.
//!
//! A block keeps the bits that GGUF gives it, but the blocks of a *tile* of 16 rows are interleaved:
//! first word 0 of each row, then word 1, and so on, and then likewise the fields that fill no word.
//! So one vector load gives one field of several rows, and no sum crosses a vector's lanes.

use std::fmt;
use std::ops::Range;

/// The rows of a tile.
pub const TILE: usize = 16;
/// A block is made of *runs* of this many weights.
pub const RUN: usize = 32;

/// How the elements of a quantised weight are stored. Except for the last two, the names and the
/// bits are GGUF's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(non_camel_case_types, missing_docs)]
#[non_exhaustive]
pub enum Format {
    Q8_0,
    Q4_0,
    Q4_1,
    Q5_0,
    Q5_1,
    Q2_K,
    Q3_K,
    Q4_K,
    Q5_K,
    Q6_K,
    IQ4_NL,
    IQ4_XS,
    MXFP4,
    F16,
    BF16,
    F32,
    /// `scale * (code - zero)`, as ONNX has it: 32 codes in order with the low nibble first, an f32
    /// scale and an f16 zero.
    Q4_Z,
    /// The same with codes of a byte each.
    Q8_Z,
}

impl Format {
    /// Every format that Situ reads from GGUF.
    pub const ALL: &[Format] = {
        use Format::*;
        &[
            Q8_0, Q4_0, Q4_1, Q5_0, Q5_1, Q2_K, Q3_K, Q4_K, Q5_K, Q6_K, IQ4_NL, IQ4_XS, MXFP4, F16,
            BF16, F32,
        ]
    };

    /// A block's weights, its bytes, and those of them that are read as words.
    #[inline(always)]
    const fn block(self) -> (usize, usize, Range<usize>) {
        match self {
            Format::Q8_0 => (32, 34, 2..34),
            Format::Q4_0 | Format::IQ4_NL => (32, 18, 2..18),
            Format::Q4_1 => (32, 20, 4..20),
            Format::Q5_0 => (32, 22, 2..22),
            Format::Q5_1 => (32, 24, 4..24),
            Format::Q2_K => (256, 84, 0..80),
            Format::Q3_K => (256, 110, 0..108),
            Format::Q4_K => (256, 144, 4..144),
            Format::Q5_K => (256, 176, 4..176),
            Format::Q6_K => (256, 210, 0..208),
            Format::IQ4_XS => (256, 136, 4..136),
            Format::MXFP4 => (32, 17, 1..17),
            Format::F16 | Format::BF16 => (32, 64, 0..0),
            Format::F32 => (32, 128, 0..128),
            Format::Q4_Z => (32, 22, 0..20),
            Format::Q8_Z => (32, 38, 0..36),
        }
    }

    /// The weights in one block. A row is a whole number of blocks, unless it holds floats.
    #[inline(always)]
    pub const fn block_len(self) -> usize {
        self.block().0
    }

    /// The size of one block.
    #[inline(always)]
    pub const fn block_bytes(self) -> usize {
        self.block().1
    }

    /// Whether it holds plain floats.
    #[inline(always)]
    pub const fn is_float(self) -> bool {
        matches!(self, Format::F16 | Format::BF16 | Format::F32)
    }

    /// Whether the CPU multiplies it by floats, and not by their rounding to 8 bits.
    #[doc(hidden)]
    #[inline(always)]
    pub const fn meets_floats(self) -> bool {
        self.is_float() || matches!(self, Format::Q4_Z | Format::Q8_Z)
    }

    /// The bytes of a block that are read as words. Its other fields are of 16 bits, or in MXFP4
    /// one byte.
    #[doc(hidden)]
    #[inline(always)]
    pub const fn word_bytes(self) -> Range<usize> {
        self.block().2
    }

    /// How many words those are.
    #[doc(hidden)]
    #[inline(always)]
    pub const fn block_words(self) -> usize {
        (self.block().2.end - self.block().2.start) / 4
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

/// The activation of a gated product.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Gate {
    /// `x * sigmoid(x)`.
    Silu,
    /// GELU's tanh approximation.
    GeluTanh,
}

/// A quantised matrix. Its last tile is padded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub struct Matrix {
    pub format: Format,
    pub rows: usize,
}

/// The products of some rows with up to three matrices, which all [meet floats](Format::meets_floats) or none.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Projection {
    /// Their results lie side by side in each row.
    pub matrices: [Option<Matrix>; 3],
    /// The `eps` of an RMS norm that the rows go through first.
    pub norm: Option<f64>,
    /// With one, the result is this of the first matrix's product, times the second's.
    pub gate: Option<Gate>,
}

impl Projection {
    /// Only a projection of at most this many rows has a norm, a gate or several matrices.
    pub const FEW_ROWS: usize = 8;

    /// Its matrices.
    pub fn each(&self) -> impl Iterator<Item = Matrix> + use<> {
        self.matrices.into_iter().flatten()
    }

    /// The matrices that have columns of their own in the result.
    pub fn sections(&self) -> impl Iterator<Item = Matrix> + use<> {
        self.each().take(if self.gate.is_some() { 1 } else { 3 })
    }

    /// The length of a row of the result.
    pub fn width(&self) -> usize {
        self.sections().map(|matrix| matrix.rows).sum()
    }
}
