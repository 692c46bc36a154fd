//! Quantises a tensor on its own device, to the bits that llama.cpp would give.

use situ_core::{RUN, TILE, bail, ensure};

use super::{Format, QuantizedWeight};
use crate::{DType, Result, Tensor, site};

const OP: &str = "quantize";

impl QuantizedWeight {
    /// Rounds a float matrix `[out, in]` to Q8_0, Q4_0, F16, BF16 or F32. The other formats take a
    /// search, for which there is llama.cpp's `llama-quantize`.
    #[track_caller]
    pub fn quantize(matrix: &Tensor, format: Format) -> Result<QuantizedWeight> {
        let [matrix] = site::gather(OP, [matrix])?;
        matrix.require_float(OP)?;
        matrix.require_rank(OP, "weight", &["out", "in"])?;
        ensure!(
            format.is_float() || matches!(format, Format::Q8_0 | Format::Q4_0),
            Unsupported,
            "{OP}: Situ reads {format}, but writes only Q8_0, Q4_0 and floats; use `llama-quantize`"
        );
        let weight = QuantizedWeight::unfilled(OP, format, [0, 1].map(|i| matrix.shape()[i]))?;
        let padded = matrix.pad([0, weight.depth() - weight.shape[1]], 0)?;
        weight.filled([&padded], |[runs]| tiles(&runs, format))
    }

    /// The weight `scales * (codes - zeros)`, in Q4_Z or Q8_Z. The scales and the zeros are
    /// `[out, in / 32]`, and the zeros are whole numbers of u8. The u8 `codes` are `[out, in]`, or for
    /// Q4_Z `[out, in / 2]` with the low nibble first.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// use situ::quant::{Format, QuantizedWeight};
    /// let (codes, zeros) = (Tensor::full([1, 16], 0x91, "u8")?, Tensor::new([[8_u8]])?);
    /// let weight = QuantizedWeight::from_codes(Format::Q4_Z, &codes, &Tensor::new([[0.5_f32]])?, &zeros)?;
    /// assert_eq!(weight.dequantize()?.to_vec::<f32>()?[..2], [-3.5, 0.5]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn from_codes(
        format: Format,
        codes: &Tensor,
        scales: &Tensor,
        zeros: &Tensor,
    ) -> Result<QuantizedWeight> {
        const OP: &str = "from_codes";
        let [codes, scales, zeros] = site::gather(OP, [codes, scales, zeros])?;
        let has_zeros = matches!(format, Format::Q4_Z | Format::Q8_Z);
        ensure!(has_zeros, Argument, "{OP}: it makes Q4_Z or Q8_Z, not {format}; see `from_bytes`");
        let are_bytes = [codes.dtype(), zeros.dtype()] == [DType::U8; 2];
        ensure!(are_bytes, DType, "{OP}: the codes and the zeros must be u8");
        scales.require_float(OP)?;
        scales.require_rank(OP, "scales", &["out", "in / 32"])?;
        let ([rows, runs], words) = ([0, 1].map(|i| scales.shape()[i]), format.block_words() - 1);
        zeros.require_shape(OP, "zeros", &[rows, runs])?;
        codes.require_shape(OP, "codes", &[rows, runs * 4 * words])?;
        let as_words =
            |x: Tensor, shape: &[usize]| x.with(x.value.reinterpreted(DType::U32)).reshaped(shape);
        let parts = [
            &as_words(codes, &[rows, runs * words]),
            &as_words(scales.converted(DType::F32), &[rows, runs]),
            &zeros.converted(DType::F16),
        ];
        QuantizedWeight::unfilled(OP, format, [rows, runs * RUN])?.filled(parts, |parts| {
            let blocks = parts[0].shape()[0] * runs;
            let [codes, scales, zeros] = parts;
            let codes = codes.transpose(2, 3)?.reshaped(&[blocks, words * TILE]);
            let zeros = as_words(zeros, &[blocks, TILE / 2]);
            Tensor::cat([codes, scales.reshaped(&[blocks, TILE]), zeros], 1)
        })
    }

    /// Has `pack` make each shard of its rows of `parts`, which it gets as
    /// `[tiles, runs of a row, TILE, elements of a run]`.
    fn filled<const N: usize>(
        mut self,
        parts: [&Tensor; N],
        pack: impl Fn([Tensor; N]) -> Result<Tensor>,
    ) -> Result<QuantizedWeight> {
        let (rows, runs, most) = (self.shape[0], self.depth() / RUN, self.shard_rows());
        for first in (0..rows).step_by(most) {
            let (count, mut own) = (most.min(rows - first), parts.map(Tensor::detach));
            for part in &mut own {
                let spare = [0, 0, 0, count.wrapping_neg() % TILE];
                let padded = part.part(0, first, count).pad(spare, 0)?;
                *part = padded.reshape((count.div_ceil(TILE), TILE, runs, -1))?.transpose(1, 2)?;
            }
            let words = parts[0].with(pack(own)?.value.reinterpreted(DType::U32));
            words.value.start()?;
            self.shards.push(words);
        }
        Ok(self)
    }
}

/// The memory of `runs`, which is `[tiles, runs of a row, TILE, RUN]`.
fn tiles(runs: &Tensor, format: Format) -> Result<Tensor> {
    let x = runs.converted(DType::F32);
    let per_unit = |scale: &Tensor| scale.eq(0)?.where_cond(0.0, (1.0 / scale)?);
    let (scale, codes) = match format {
        Format::F16 => return runs.converted(DType::F16).transpose(2, 3),
        Format::BF16 => return runs.converted(DType::BF16).transpose(2, 3),
        Format::F32 => return x.transpose(2, 3),
        Format::Q8_0 => {
            let scale = (x.abs()?.max_keepdim(3)? / 127.0)?;
            let exact = (&x * per_unit(&scale)?)?;
            // Halves go away from zero.
            let rounded = (exact.trunc()? + ((&exact - exact.trunc()?)? * 2.0)?.trunc()?)?;
            (scale, rounded.converted(DType::I8).converted(DType::U8))
        }
        Format::Q4_0 => {
            let scale = (x.gather(3, &x.abs()?.argmax(3)?.unsqueeze(3)?)? / -8.0)?;
            let codes = ((&x * per_unit(&scale)?)? + 8.5)?.minimum(15.0)?.converted(DType::U8);
            (scale, (codes.part(3, 0, 16) + (codes.part(3, 16, 16) * 16)?)?)
        }
        _ => bail!(Unsupported, "{OP}: there is no way to write {format}"),
    };
    let blocks = x.shape()[0] * x.shape()[1];
    let words = codes.reshape((blocks, TILE, -1, 4))?.transpose(1, 2)?.reshape((blocks, -1))?;
    let scales = scale.with(scale.converted(DType::F16).value.reinterpreted(DType::U8));
    Tensor::cat([words, scales.reshaped(&[blocks, 2 * TILE])], 1)
}
