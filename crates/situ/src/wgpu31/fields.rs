//! Formats whose channels are no dtype, but fields of 32-bit words: 16-bit integers, and HDR.

use situ_core::{DType, Result};
use wgpu::TextureFormat;

use crate::Tensor;

/// Fields follow each other from the lowest bit. The last has what is left of the word, if less.
#[derive(Clone, Copy)]
pub struct Fields {
    bits: usize,
    per_word: usize,
    meaning: Meaning,
}

#[derive(Clone, Copy, PartialEq)]
enum Meaning {
    Uint,
    Sint,
    Unorm,
    Snorm,
    /// A float with no sign, and the five bits of exponent that f16 has.
    Ufloat,
    /// A mantissa. The word's top five bits are the exponent of all three.
    Mantissa,
}

/// The least exponent of a normal `Ufloat`.
const LEAST_EXPONENT: i32 = -14;
/// Where the shared exponent lies, and what it is for a mantissa that counts ones.
const SHARED_SHIFT: u32 = 27;
const SHARED_BIAS: i32 = 24;

impl Fields {
    pub fn of(format: TextureFormat) -> Option<Fields> {
        use {Meaning::*, TextureFormat::*};
        let (bits, per_word, meaning) = match format {
            R16Uint | Rg16Uint | Rgba16Uint => (16, 2, Uint),
            R16Sint | Rg16Sint | Rgba16Sint => (16, 2, Sint),
            R16Unorm | Rg16Unorm | Rgba16Unorm | Depth16Unorm => (16, 2, Unorm),
            R16Snorm | Rg16Snorm | Rgba16Snorm => (16, 2, Snorm),
            Rgb10a2Uint => (10, 4, Uint),
            Rgb10a2Unorm => (10, 4, Unorm),
            Rg11b10Ufloat => (11, 3, Ufloat),
            Rgb9e5Ufloat => (9, 3, Mantissa),
            _ => return None,
        };
        Some(Fields { bits, per_word, meaning })
    }

    /// The dtype of a channel in a tensor.
    pub fn dtype(self) -> DType {
        match self.meaning {
            Meaning::Uint => DType::U32,
            Meaning::Sint => DType::I32,
            _ => DType::F32,
        }
    }

    pub fn is_normalized(self) -> bool {
        matches!(self.meaning, Meaning::Unorm | Meaning::Snorm)
    }

    /// The words that hold a row of this many channels.
    pub fn words(self, channels: usize) -> usize {
        channels.div_ceil(self.per_word)
    }

    /// The image of `shape` in `words`, which is `[.., rows, words, 1]`.
    pub fn unpack(self, words: &Tensor, shape: &[usize]) -> Result<Tensor> {
        let Places { shifts, bits, most } = self.places(words)?;
        let fields = ((words >> shifts)? & most.to(DType::U32))?.to(DType::I32)?;
        let signed = || (&fields << 16)? >> 16;
        let values = match self.meaning {
            Meaning::Uint => fields.to(DType::U32)?,
            Meaning::Sint => signed()?,
            Meaning::Unorm => (fields / most)?,
            Meaning::Snorm => (signed()? / i32::from(i16::MAX))?.maximum(-1)?,
            Meaning::Ufloat => from_small_floats(&fields, &(bits - 5)?)?,
            Meaning::Mantissa => {
                let exponent = ((words >> SHARED_SHIFT)?.to(DType::I32)? - SHARED_BIAS)?;
                (fields * exponent.exp2())?
            }
        };
        let row = shape[shape.len() - 2..].iter().product::<usize>();
        values.flatten(-2, -1)?.narrow(-1, 0, row)?.reshape(shape)
    }

    /// The words of `image`, in the shape that `unpack` takes.
    pub fn pack(self, image: &Tensor) -> Result<Tensor> {
        let Places { shifts, bits, most } = self.places(image)?;
        let rows = image.flatten(-2, -1)?;
        let (row, words) = (rows.size(-1)?, self.words(rows.size(-1)?));
        let shape = [&rows.shape()[..rows.rank() - 1], &[words, self.per_word]].concat();
        let values = rows.pad([0, words * self.per_word - row], 0)?.reshape(&shape[..])?;
        let mut top = None;
        // A cast makes 0 of NaN.
        let fields = match self.meaning {
            Meaning::Uint => values.minimum(most.to(DType::U32)?)?,
            Meaning::Sint => values.clamp(i32::from(i16::MIN), i32::from(i16::MAX))?,
            Meaning::Unorm => (values.clamp(0, 1)? * &most)?.round()?,
            Meaning::Snorm => (values.clamp(-1, 1)? * i32::from(i16::MAX))?.round()?,
            Meaning::Ufloat => to_small_floats(&values, &(bits - 5)?)?,
            Meaning::Mantissa => {
                let (mantissas, exponent) = with_shared_exponent(&values)?;
                top = Some(((exponent + SHARED_BIAS)?.to(DType::U32)? << SHARED_SHIFT)?);
                mantissas
            }
        };
        let placed = ((fields.to(DType::I32)? & most)?.to(DType::U32)? << shifts)?;
        let mut parts = placed.split(1, -1)?.into_iter().chain(top);
        parts.try_fold(image.constant(0, DType::U32, &[]), |word, part| word | part)
    }

    /// They are made on the device of `like`, so that nothing is uploaded.
    fn places(self, like: &Tensor) -> Result<Places> {
        let shifts = (like.positions(self.per_word) * self.bits)?;
        let bits = (32 - &shifts)?.minimum(self.bits)?;
        let most = ((1 << &bits)? - 1)?;
        Ok(Places { shifts: shifts.to(DType::U32)?, bits, most })
    }
}

/// For each field of a word: its first bit as u32, and its size and its largest value as i32.
struct Places {
    shifts: Tensor,
    bits: Tensor,
    most: Tensor,
}

/// `precision` is the number of bits below the exponent.
fn from_small_floats(fields: &Tensor, precision: &Tensor) -> Result<Tensor> {
    let steps = ((fields >> precision)? - 1)?.maximum(0)?;
    let mantissa = (fields - (&steps << precision))?;
    let finite = (mantissa * ((steps + LEAST_EXPONENT)? - precision)?.exp2())?;
    let infinity = (31 << precision)?;
    finite
        .masked_fill(&fields.eq(&infinity)?, f32::INFINITY)?
        .masked_fill(&fields.gt(&infinity)?, f32::NAN)
}

/// A finite value stays finite.
fn to_small_floats(values: &Tensor, precision: &Tensor) -> Result<Tensor> {
    let (size, infinity) = (values.clamp(0, 1 << 16)?, (31 << precision)?);
    let exponent = size.log2()?.floor()?.maximum(LEAST_EXPONENT)?.to(DType::I32)?;
    // One that rounds up to the next power of two carries into the exponent.
    let mantissa = (size * (precision - &exponent)?.exp2())?.round()?.to(DType::I32)?;
    let finite =
        (((exponent - LEAST_EXPONENT)? << precision)? + mantissa)?.minimum(&infinity - 1)?;
    let number = values.eq(f32::INFINITY)?.where_cond(&infinity, finite)?;
    values.isnan()?.where_cond(&infinity + 1, number)
}

/// Mantissas of nine bits, and the power of two that those of each texel count.
fn with_shared_exponent(values: &Tensor) -> Result<(Tensor, Tensor)> {
    let values = values.nan_to_num()?.clamp(0, 511 << 7)?;
    let largest = values.max_keepdim(-1)?;
    let counted = |x: &Tensor, exponent: &Tensor| ((x * (-exponent)?.exp2())? + 0.5)?.floor();
    let exponent = (largest.log2()?.floor()? - 8)?.maximum(-SHARED_BIAS)?;
    let exponent = (&exponent + counted(&largest, &exponent)?.ge(512))?;
    Ok((counted(&values, &exponent)?, exponent))
}
