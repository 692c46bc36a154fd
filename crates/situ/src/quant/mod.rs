//! Weights in the block formats of GGUF, which stay that small in memory.
//!
//! ```
//! use situ::prelude::*;
//! use situ::quant::{Format, QuantizedWeight};
//!
//! let weight = QuantizedWeight::quantize(&Tensor::randn([48, 64], "gpu")?, Format::Q4_0)?;
//! assert_eq!(weight.byte_len(), 48 * 64 * 9 / 16);
//! assert_eq!(weight.linear(&Tensor::ones([5, 64], ())?, None)?.shape(), [5, 48]);
//! # Ok::<(), Error>(())
//! ```

mod encode;
mod products;

use std::fmt;
use std::io::Read;

pub use situ_core::{Format, Gate};
use situ_core::{IndexedAxis, Primitive, QuantizedMatrix, RUN, TILE, Value, ensure, error};

use crate::files::read_error;
use crate::place::Role;
use crate::site::Site;
use crate::{DType, Device, ErrorKind, IntoOptions, Place, Result, Tensor, Visitor, VisitorMut};

/// A weight is cut into shards of at most this size, which WebGPU can always bind.
const SHARD_BYTES: usize = 128 << 20;
const LONGEST_ROW: usize = 1 << 20;

/// A constant matrix `[out, in]` in a block [`Format`].
///
/// It is no tensor: it can only multiply, give rows, or be dequantised. It moves with
/// [`move_to`](crate::PlaceExt::move_to), where a dtype leaves it as it is, and a clone shares its memory.
#[derive(Clone)]
pub struct QuantizedWeight {
    format: Format,
    shape: [usize; 2],
    /// The words of each run of [`shard_rows`](QuantizedWeight::shard_rows).
    shards: Vec<Tensor>,
}

impl QuantizedWeight {
    /// Takes `bytes` as GGUF stores them: the blocks of each row in turn. Of `options`, only the
    /// device counts.
    ///
    /// ```
    /// # use situ::{prelude::*, quant::*};
    /// let block = [&situ::f16::from_f32(0.5).to_le_bytes()[..], &[6; 32]].concat();
    /// let weight = QuantizedWeight::from_bytes(&block, Format::Q8_0, [1, 32], ())?;
    /// assert_eq!(weight.dequantize()?.to_vec::<f32>()?, [3.0; 32]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn from_bytes(
        mut bytes: &[u8],
        format: Format,
        shape: [usize; 2],
        options: impl IntoOptions,
    ) -> Result<QuantizedWeight> {
        const OP: &str = "QuantizedWeight::from_bytes";
        let needed =
            QuantizedWeight::unfilled(OP, format, shape)?.row_bytes().saturating_mul(shape[0]);
        let given = bytes.len();
        ensure!(
            given == needed,
            Shape,
            "{OP}: {format}{shape:?} takes {needed} bytes, not {given}"
        );
        QuantizedWeight::read(
            OP,
            format,
            shape,
            &Site::named(OP, &options.into_options()?)?,
            &mut bytes,
        )
    }

    fn unfilled(op: &str, format: Format, shape: [usize; 2]) -> Result<QuantizedWeight> {
        ensure!(
            (1..=i32::MAX as usize).contains(&shape[0]) && (1..=LONGEST_ROW).contains(&shape[1]),
            Shape,
            "{op}: a quantised weight has some rows of 1 to {LONGEST_ROW} elements, unlike {shape:?}"
        );
        let block = format.block_len();
        ensure!(
            format.is_float() || shape[1].is_multiple_of(block),
            Shape,
            "{op}: the rows of {shape:?} are no multiple of {block}, the length of a block of {format}"
        );
        Ok(QuantizedWeight { format, shape, shards: Vec::new() })
    }

    /// Rearranges the rows on their way to the device, so that the host never holds them all.
    pub(crate) fn read(
        op: &str,
        format: Format,
        shape: [usize; 2],
        site: &Site,
        data: &mut dyn Read,
    ) -> Result<QuantizedWeight> {
        let mut weight = QuantizedWeight::unfilled(op, format, shape)?;
        let (row_bytes, tile_bytes) = (weight.row_bytes(), weight.tile_bytes());
        let (mut rows, mut left) = (vec![0; tile_bytes], shape[0]);
        while left > 0 {
            let words = left.min(weight.shard_rows()).div_ceil(TILE) * tile_bytes / 4;
            let fill = |piece: &mut [u8]| {
                for tile in piece.chunks_exact_mut(tile_bytes) {
                    let count = left.min(TILE);
                    if count * row_bytes == tile_bytes {
                        data.read_exact(&mut rows).map_err(read_error)?;
                    } else {
                        rows.fill(0);
                        for row in rows.chunks_exact_mut(tile_bytes / TILE).take(count) {
                            data.read_exact(&mut row[..row_bytes]).map_err(read_error)?;
                        }
                    }
                    situ_cpu::interleave(format, &rows, tile);
                    left -= count;
                }
                Ok(())
            };
            let value = Value::upload_pieces(&site.engine, DType::U32, &[words], tile_bytes, fill)?;
            weight.shards.push(site.tensor(value));
        }
        Ok(weight)
    }

    /// How its elements are stored.
    pub fn format(&self) -> Format {
        self.format
    }

    /// `[out, in]`.
    pub fn shape(&self) -> [usize; 2] {
        self.shape
    }

    /// The device that it is on.
    pub fn device(&self) -> &Device {
        self.shards[0].device()
    }

    /// The memory that it takes: its size in a file, with the rows rounded up to a multiple of 16.
    pub fn byte_len(&self) -> usize {
        self.shards.iter().map(|words| 4 * words.numel()).sum()
    }

    /// All its elements, as f32.
    pub fn dequantize(&self) -> Result<Tensor> {
        let whole = |(matrix, words): (QuantizedMatrix, &Tensor)| {
            self.unpacked("dequantize", matrix, words, &words.positions(matrix.rows))
        };
        // Being committed, the parts are joined where they are.
        let parts = self.matrices().map(whole).map(|part| part.committing(true));
        Ok(self.shards[0].with(Tensor::cat(parts, 0)?.into_value()))
    }

    /// The f32 rows that `index` names, in a new last axis, as [`Tensor::embedding`] gives them.
    ///
    /// ```
    /// # use situ::{prelude::*, quant::*};
    /// let table = QuantizedWeight::quantize(&Tensor::randn([10, 32], ())?, Format::Q8_0)?;
    /// assert_eq!(table.embedding(&Tensor::new([[7, 0, 7]])?)?.shape(), [1, 3, 32]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn embedding(&self, index: &Tensor) -> Result<Tensor> {
        const OP: &str = "embedding";
        let (index, weights) = beside(OP, index, &[self])?;
        let (weight, shape) = (&weights[0], [index.shape(), &self.shape[1..]].concat());
        crate::shape::check(OP, &shape)?;
        let index = index.as_indices(OP)?.reshaped(&[index.numel()]);
        let mut rows: Option<Tensor> = None;
        for (number, (matrix, words)) in weight.matrices().enumerate() {
            // The first shard checks for indices below the range, and the last for those above.
            let (start, is_last) = (number * self.shard_rows(), number + 1 == self.shards.len());
            let own = if number == 0 { index.clone() } else { (&index - start)?.maximum(0)? };
            let own = if is_last { own } else { own.minimum(matrix.rows - 1)? };
            let found = weight.unpacked(OP, matrix, words, &own);
            rows = Some(match rows {
                Some(earlier) => index.ge(start)?.along(0, 2).where_cond(found, earlier)?,
                None => found,
            });
        }
        Ok(rows.unwrap_or(index).reshaped(&shape))
    }

    fn unpacked(
        &self,
        op: &'static str,
        matrix: QuantizedMatrix,
        words: &Tensor,
        index: &Tensor,
    ) -> Tensor {
        let indexed = IndexedAxis { op, size: matrix.rows, stride: self.depth(), refusal: None };
        let (op, shape) = (Primitive::Unpack(self.format, indexed), [index.numel(), self.depth()]);
        let rows = Value::apply(op, &[&words.value, &index.value], DType::F32, &shape);
        words.with(rows).part(1, 0, self.shape[1])
    }

    /// Each shard's size and words.
    fn matrices(&self) -> impl Iterator<Item = (QuantizedMatrix, &Tensor)> {
        let (format, most) = (self.format, self.shard_rows());
        let sizes =
            (0..self.shape[0]).step_by(most).map(move |first| most.min(self.shape[0] - first));
        sizes.map(move |rows| QuantizedMatrix { format, rows }).zip(&self.shards)
    }

    /// The length of a row in memory. Floats are padded with zeros.
    fn depth(&self) -> usize {
        self.shape[1].next_multiple_of(RUN)
    }

    /// The size of a row in a file.
    fn row_bytes(&self) -> usize {
        self.shape[1] * self.format.block_bytes() / self.format.block_len()
    }

    fn tile_bytes(&self) -> usize {
        TILE * self.depth() / self.format.block_len() * self.format.block_bytes()
    }

    fn shard_rows(&self) -> usize {
        SHARD_BYTES / self.tile_bytes() * TILE
    }
}

/// `x` and the weights, all on the device where `op` runs.
#[track_caller]
fn beside(
    op: &'static str,
    x: &Tensor,
    weights: &[&QuantizedWeight],
) -> Result<(Tensor, Vec<QuantizedWeight>)> {
    let site = Site::of(op, [x].into_iter().chain(weights.iter().flat_map(|w| &w.shards)));
    let site = site.map_err(|cause| match cause.kind() {
        ErrorKind::IncompatibleDevices => error!(
            IncompatibleDevices,
            "{op}: the input is {}, beside {weights:?}; use its `.to(device)` or a weight's `move_to`",
            x.summary()
        ),
        _ => cause,
    })?;
    let (mut x, mut weights) = (x.clone(), weights.iter().copied().cloned().collect::<Vec<_>>());
    site.bring(&mut x)?;
    weights.iter_mut().flat_map(|w| &mut w.shards).try_for_each(|words| site.bring(words))?;
    Ok((x, weights))
}

/// Its tensors are named by the format and the shape, so that no checkpoint can be taken for another's.
impl Place for QuantizedWeight {
    fn visit(&self, visitor: &mut Visitor<'_>) {
        let (format, [rows, columns]) = (self.format, self.shape);
        for (number, words) in self.shards.iter().enumerate() {
            visitor.member(format_args!("{format}_{rows}x{columns}.{number}"), &Words(words));
        }
    }

    fn visit_mut(&mut self, visitor: &mut VisitorMut<'_>) {
        self.shards.iter_mut().for_each(|words| visitor.tensor(words));
    }
}

/// As a module's own data, a shard is never cast.
struct Words<'a>(&'a Tensor);

impl Place for Words<'_> {
    fn visit(&self, visitor: &mut Visitor<'_>) {
        visitor.tensor(self.0, Role::Buffer);
    }

    fn visit_mut(&mut self, _: &mut VisitorMut<'_>) {}
}

impl fmt::Debug for QuantizedWeight {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "QuantizedWeight({}{:?} on {})", self.format, self.shape, self.device())
    }
}
