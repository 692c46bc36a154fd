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
        let mut weight = QuantizedWeight::unfilled(OP, format, [0, 1].map(|i| matrix.shape()[i]))?;
        let ([rows, columns], most) = (weight.shape, weight.shard_rows());
        for first in (0..rows).step_by(most) {
            let part = matrix.detach().part(0, first, most.min(rows - first));
            let spare = [0, weight.depth() - columns, 0, part.shape()[0].wrapping_neg() % TILE];
            let runs = part.pad(spare, 0)?.reshape((-1, TILE, weight.depth() / RUN, RUN))?;
            let tiles = tiles(&runs.transpose(1, 2)?, format)?;
            let words = matrix.with(tiles.value.reinterpreted(DType::U32));
            words.value.start()?;
            weight.shards.push(words);
        }
        Ok(weight)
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
