//! Exact products of 8-bit values that have zero points.
//!
//! The bytes are multiplied as they are, and the zero points are accounted for afterwards:
//! `Σ (x - a)(w - b) = Σ xw - b Σ x - a Σ (w - b)`.

use situ::{ConvOptions, DType, MemoryFormat, Result, Tensor};

use super::window::{self, Window, each};
use super::{along, conv, image_dims, joined, product, size};
use crate::host;
use crate::run::{Call, Value};

/// Which inputs are the data, its zero point, the weight and its zero point.
type Places = [usize; 4];

pub const PLAIN: Places = [0, 2, 1, 3];
/// For ops that have a scale after each operand.
pub const SCALED: Places = [0, 2, 3, 5];
/// An input that only loading adds: `Σ (w - b)` for each result.
const WEIGHT_SUMS: usize = 9;

/// This many products of numbers from -255 to 255 sum to below 2²⁴, which f32 holds exactly.
const EXACT_TERMS: usize = 256;

/// Bytes, and their i32 zero point unless it is known to be 0.
struct Operand {
    bytes: Tensor,
    zero: Option<Tensor>,
}

impl Operand {
    /// Shifts both into the range of `dtype`, since u8 data and i8 weights are the quickest.
    fn of(c: &Call<'_>, [bytes, zero]: [usize; 2], dtype: DType) -> Result<Operand> {
        let (mut bytes, mut zero) = (c.input(bytes)?.clone(), c.optional(zero).cloned());
        let is_byte = matches!(bytes.dtype(), DType::U8 | DType::I8);
        ensure!(is_byte, DType, "it takes u8 or i8, not {}", bytes.dtype());
        zero = zero.map(|zero| zero.to(DType::I32)).transpose()?;
        if bytes.dtype() != dtype {
            let shift: i32 = if dtype == DType::U8 { 128 } else { -128 };
            bytes = (bytes.to(DType::I32)? + shift)?.to(dtype)?;
            zero = Some(zero.map_or_else(|| Tensor::new(shift), |zero| zero + shift)?);
        }
        Ok(Operand { bytes, zero: zero.filter(|zero| !host::holds(zero) || !vanishes(zero)) })
    }

    fn data(c: &Call<'_>, [x, zero, ..]: Places) -> Result<Operand> {
        Operand::of(c, [x, zero], DType::U8)
    }

    fn weight(c: &Call<'_>, [.., weight, zero]: Places) -> Result<Operand> {
        Operand::of(c, [weight, zero], DType::I8)
    }

    fn ones(&self, shape: &[usize], dtype: DType) -> Result<Tensor> {
        Tensor::ones(shape, (&self.bytes, dtype))
    }

    /// `Σ (w - b)` down each column of a matrix.
    fn column_sums(&self) -> Result<Tensor> {
        let depth = self.bytes.size(-2)?;
        let sums = self.ones(&[1, depth], DType::U8)?.int_matmul(&self.bytes)?;
        self.zero.as_ref().map_or(Ok(sums.clone()), |zero| sums - (zero * depth)?)
    }

    /// `Σ (w - b)` over each filter.
    fn filter_sums(&self) -> Result<Tensor> {
        let bytes = self.bytes.flatten(1, -1)?.t()?;
        Operand { bytes, zero: self.zero.clone() }.column_sums()?.squeeze(0)
    }

    /// The inputs that stand for this weight.
    fn inputs(self, [.., weight, zero]: Places, sums: Tensor) -> Vec<(usize, Value)> {
        let own = self.zero.filter(|zero| !vanishes(zero));
        vec![(weight, self.bytes.into()), (zero, own.into()), (WEIGHT_SUMS, sums.into())]
    }
}

/// A browser cannot wait for the answer, and then the zero point is kept.
fn vanishes(zero: &Tensor) -> bool {
    zero.to_vec::<i32>().is_ok_and(|all| all.iter().all(|&zero| zero == 0))
}

/// `x - zero`, which f32 holds exactly.
pub fn centred(x: &Tensor, zero: Option<&Tensor>) -> Result<Tensor> {
    zero.map_or(x.to(DType::F32), |zero| x.to(DType::F32)? - zero)
}

/// A scale or a zero point of the left matrix, where a vector has one for each row.
pub fn per_row(factor: &Tensor) -> Result<Tensor> {
    match factor.shape() {
        [1] => factor.reshape(()),
        [_] => factor.unsqueeze(1),
        _ => Ok(factor.clone()),
    }
}

/// Only a weight that came from `Gemm` or `QGemm` may be transposed.
fn matrix(c: &Call<'_>, places: Places) -> Result<Operand> {
    let Operand { bytes, zero } = Operand::weight(c, places)?;
    Ok(Operand { bytes: if c.flag("transB") { bytes.t()? } else { bytes }, zero })
}

pub fn arrange_matrix(c: &Call<'_>, places: Places) -> Result<Vec<(usize, Value)>> {
    let mut weight = matrix(c, places)?;
    let rows = weight.bytes.t()?.contiguous()?;
    weight.bytes = rows.t()?;
    let sums = weight.column_sums()?;
    if c.flag("transB") {
        weight.bytes = rows;
    }
    Ok(weight.inputs(places, sums))
}

pub fn matmul(c: &Call<'_>, places: Places) -> Result<Tensor> {
    let (mut x, mut weight) = (Operand::data(c, places)?, matrix(c, places)?);
    let (is_row, is_column) = (x.bytes.rank() == 1, weight.bytes.rank() == 1);
    if is_row {
        x.bytes = x.bytes.unsqueeze(0)?;
    }
    if is_column {
        weight.bytes = weight.bytes.unsqueeze(1)?;
    }
    let mut sums = x.bytes.int_matmul(&weight.bytes)?;
    if let Some(zero) = &weight.zero {
        let ones = x.ones(&[x.bytes.size(-1)?, 1], DType::I8)?;
        sums = (sums - (x.bytes.int_matmul(&ones)? * zero)?)?;
    }
    if let Some(zero) = &x.zero {
        let columns = c.optional(WEIGHT_SUMS).cloned().map_or_else(|| weight.column_sums(), Ok)?;
        sums = (sums - (per_row(zero)? * columns)?)?;
    }
    let sums = if is_row { sums.squeeze(-2)? } else { sums };
    if is_column { sums.squeeze(-1) } else { Ok(sums) }
}

pub fn arrange_filters(c: &Call<'_>, places: Places) -> Result<Vec<(usize, Value)>> {
    let mut weight = Operand::weight(c, places)?;
    let sums = weight.filter_sums()?;
    if weight.bytes.rank() == 4 && c.int_or("group", 1) == 1 {
        weight.bytes = weight.bytes.to(MemoryFormat::ChannelsLast)?;
    }
    Ok(weight.inputs(places, sums))
}

pub fn conv(c: &Call<'_>, places: Places) -> Result<Tensor> {
    let (x, weight) = (Operand::data(c, places)?, Operand::weight(c, places)?);
    let ((_, _, lengths), (_, inputs, kernel)) =
        (image_dims(&x.bytes)?, image_dims(&weight.bytes)?);
    let (mut windows, rank) = (window::sliding(c, lengths, kernel)?, x.bytes.rank());
    let groups = size(c.int_or("group", 1))?;
    let x_zero = x.zero.as_ref().map(|zero| zero.reshape(())).transpose()?;
    if groups > 1 && product(&[inputs, product(kernel)]) <= EXACT_TERMS {
        // The float kernels are the quick ones for filters this shallow.
        let zero = weight.zero.map(|zero| along(&zero, 0, rank)).transpose()?;
        let floats = [centred(&x.bytes, x_zero.as_ref())?, centred(&weight.bytes, zero.as_ref())?];
        return conv::conv(&c.with(&floats.map(Value::from)))?.to(DType::I32);
    }

    let mut bytes = x.bytes.clone();
    let is_padded = windows.iter().any(|w| w.before + w.after > 0);
    if is_padded && (x_zero.is_some() || windows.iter().any(|w| w.before != w.after)) {
        let padded = |x: &Tensor| window::padded(x, &windows, |w| [w.before, w.after], 0.into());
        bytes = padded(&bytes)?;
        if let Some(zero) = &x_zero {
            bytes =
                padded(&x.ones(lengths, DType::Bool)?)?.where_cond(bytes, zero.to(DType::U8)?)?;
        }
        for w in &mut windows {
            (w.length, w.before, w.after) = (w.before + w.length + w.after, 0, 0);
        }
    }
    let mut sums = slid(&bytes, &weight.bytes, &windows, groups)?;
    if let Some(zero) = &weight.zero {
        let ones = x.ones(&joined([&[groups, inputs], kernel]), DType::I8)?;
        let totals = slid(&bytes, &ones, &windows, groups)?.unsqueeze(2)?;
        let shape = joined([&[sums.size(0)?, groups, sums.size(1)? / groups], &sums.shape()[2..]]);
        sums = (sums - (totals.expand(shape)?.flatten(1, 2)? * along(zero, 1, rank)?)?)?;
    }
    if let Some(zero) = x_zero {
        let filters = c.optional(WEIGHT_SUMS).cloned().map_or_else(|| weight.filter_sums(), Ok)?;
        sums = (sums - (zero * along(&filters, 1, rank)?)?)?;
    }
    Ok(sums)
}

/// The sums of a convolution of bytes whose padding is even.
fn slid(x: &Tensor, weight: &Tensor, windows: &[Window], groups: usize) -> Result<Tensor> {
    match windows {
        [w] => {
            let row = Window { length: 1, kernel: 1, before: 0, after: 0, count: 1, ..*w };
            slid(&x.unsqueeze(2)?, &weight.unsqueeze(2)?, &[row, *w], groups)?.squeeze(2)
        }
        [_, _] => {
            let options = ConvOptions::new().groups(groups).padding(each(windows, |w| w.before));
            let options = options.stride(each(windows, |w| w.stride));
            x.int_conv2d(weight, options.dilation(each(windows, |w| w.dilation)))
        }
        // The taps of the first axis become channels, and its windows become images.
        _ => {
            let planes = window::taps(&x.movedim(2, -1)?, &windows[..1], 0.into())?;
            let planes = planes.movedim(-1, 2)?.movedim(-1, 1)?.flatten(2, 3)?.flatten(0, 1)?;
            let sums = slid(&planes, &weight.flatten(1, 2)?, &windows[1..], groups)?;
            sums.unflatten(0, [x.size(0)?, windows[0].count as usize])?.transpose(1, 2)
        }
    }
}
