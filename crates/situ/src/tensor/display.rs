//! Prints tensors as NumPy does, except that whole numbers keep all their digits.

use std::fmt;

use half::{bf16, f16};
use situ_core::{DType, Dims, Layout, Result};

use crate::{Element, Tensor};

/// A larger tensor shows only `EDGE` elements at each end of each axis.
const MOST_SHOWN: usize = 1000;
const EDGE: usize = 3;
const LINE_WIDTH: usize = 75;
const DEFAULT_PRECISION: usize = 8;
/// Floats take scientific form from this size, or from its square if all are whole.
const SCIENTIFIC: f64 = 1e8;

/// Shows the values, then the shape, dtype and device. It computes the tensor, and shows any fault
/// in place of the values. A precision, as in `{x:.3}`, limits the digits after the point.
impl fmt::Display for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let cut = |&size: &usize| self.numel() > MOST_SHOWN && size > 2 * EDGE;
        let cuts: Vec<bool> = self.shape().iter().map(cut).collect();
        match words(&self.edges(&cuts), f.precision().unwrap_or(DEFAULT_PRECISION)) {
            Ok(words) if words.is_empty() => f.write_str("[]")?,
            Ok(words) => Grid { shape: self.shape(), cuts: &cuts }.write(f, 0, &words)?,
            Err(error) => write!(f, "<{error}>")?,
        }
        write!(f, "\nshape={:?}, dtype={}, device={}", self.shape(), self.dtype(), self.device)
    }
}

impl Tensor {
    /// A view of only the elements that are shown, so that no more are read back.
    fn edges(&self, cuts: &[bool]) -> Tensor {
        let layout = self.value.layout();
        let (mut shape, mut strides) = (Dims::new(), Dims::new());
        for ((size, stride), &is_cut) in layout.axes().zip(cuts) {
            if is_cut {
                shape.push(2);
                strides.push((size - EDGE) * stride);
            }
            shape.push(if is_cut { EDGE } else { size });
            strides.push(stride);
        }
        self.element_view(Layout { shape, strides, offset: layout.offset })
    }
}

/// The elements as text of one width.
fn words(x: &Tensor, precision: usize) -> Result<Vec<String>> {
    fn plain<T: Element + ToString>(x: &Tensor) -> Result<Vec<String>> {
        Ok(x.to_vec::<T>()?.iter().map(T::to_string).collect())
    }
    fn floats<T: Element + Into<f64>>(x: &Tensor, round: fn(f64) -> T) -> Result<Vec<f64>> {
        let values: Vec<f64> = x.to_vec::<T>()?.into_iter().map(T::into).collect();
        let in_full = if are_whole(&values) { f64::INFINITY } else { SCIENTIFIC };
        // The fewest digits that still name the value in its own dtype.
        let shorten = |value: f64| {
            if value.fract() == 0.0 && value.abs() < in_full {
                return value;
            }
            let candidates = (0..17).filter_map(|n| format!("{value:.n$e}").parse::<f64>().ok());
            candidates.into_iter().find(|&short| round(short).into() == value).unwrap_or(value)
        };
        Ok(values.into_iter().map(shorten).collect())
    }
    let words = match x.dtype() {
        DType::Bool => plain::<bool>(x)?,
        DType::U8 => plain::<u8>(x)?,
        DType::I8 => plain::<i8>(x)?,
        DType::I32 => plain::<i32>(x)?,
        DType::U32 => plain::<u32>(x)?,
        DType::I64 => plain::<i64>(x)?,
        DType::F16 => float_words(&floats(x, f16::from_f64)?, precision),
        DType::BF16 => float_words(&floats(x, bf16::from_f64)?, precision),
        _ if x.is_complex() => {
            let [re, im] = x.parts().map(|part| self::words(&part, precision));
            let join = |(re, im): (String, String)| {
                let sign = if im.trim().starts_with('-') { "" } else { "+" };
                format!("{re}{:>1$}", format!("{sign}{}j", im.trim()), im.len() + 2)
            };
            re?.into_iter().zip(im?).map(join).collect()
        }
        DType::F32 => float_words(&floats(x, |value| value as f32)?, precision),
        _ => float_words(&floats(x, |value| value)?, precision),
    };
    let width = words.iter().map(String::len).max().unwrap_or(0);
    Ok(words.iter().map(|word| format!("{word:>width$}")).collect())
}

/// Whether the finite values are all whole numbers that are short enough to show in full.
fn are_whole(values: &[f64]) -> bool {
    values.iter().all(|x| !x.is_finite() || x.fract() == 0.0 && x.abs() < SCIENTIFIC * SCIENTIFIC)
}

/// Floats with their points in line, in scientific form if their sizes differ much.
fn float_words(values: &[f64], precision: usize) -> Vec<String> {
    let sizes = || values.iter().map(|x| x.abs()).filter(|&x| x.is_finite() && x > 0.0);
    let (min, max) = (sizes().fold(f64::INFINITY, f64::min), sizes().fold(0.0, f64::max));
    let is_scientific = !are_whole(values) && (max >= SCIENTIFIC || min < 1e-4 || max / min > 1e3);
    let split = |value: f64| {
        let (shortest, rounded) = match is_scientific {
            true => (format!("{value:e}"), format!("{value:.precision$e}")),
            false => (format!("{value}"), format!("{value:.precision$}")),
        };
        let text = if shortest.len() <= rounded.len() { shortest } else { rounded };
        let (digits, exponent) = text.split_once('e').unwrap_or((&text, "0"));
        let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
        let exponent: i32 = exponent.parse().unwrap_or(0);
        (whole.to_string(), fraction.trim_end_matches('0').to_string(), exponent)
    };
    let finite = values.iter().filter(|value| value.is_finite());
    let places = finite.map(|&value| split(value).1.len()).max().unwrap_or(0);
    let word = |&value: &f64| match split(value) {
        _ if !value.is_finite() => value.to_string().to_lowercase(),
        (whole, fraction, exponent) if is_scientific => {
            format!("{whole}.{fraction:0<places$}e{exponent:+03}")
        }
        (whole, fraction, _) => format!("{whole}.{fraction:<places$}"),
    };
    values.iter().map(word).collect()
}

struct Grid<'a> {
    shape: &'a [usize],
    cuts: &'a [bool],
}

impl Grid<'_> {
    fn write(&self, f: &mut fmt::Formatter<'_>, axis: usize, words: &[String]) -> fmt::Result {
        let Some(&size) = self.shape.get(axis) else { return f.write_str(&words[0]) };
        let shown = if self.cuts[axis] { 2 * EDGE } else { size };
        let mut parts: Vec<_> = words.chunks(words.len() / shown).map(Some).collect();
        if self.cuts[axis] {
            parts.insert(EDGE, None);
        }
        let (indent, inner_axes) = (axis + 1, self.shape.len() - axis - 1);
        let mut column = indent;
        f.write_str("[")?;
        for (position, part) in parts.into_iter().enumerate() {
            let width = part.map_or(3, |words| words[0].len());
            if position > 0 && (inner_axes > 0 || column + width + indent > LINE_WIDTH) {
                write!(f, "{}{:indent$}", "\n".repeat(inner_axes.max(1)), "")?;
                column = indent;
            } else if position > 0 {
                f.write_str(" ")?;
            }
            column += width + 1;
            match part {
                Some(words) => self.write(f, axis + 1, words)?,
                None => f.write_str("...")?,
            }
        }
        f.write_str("]")
    }
}
