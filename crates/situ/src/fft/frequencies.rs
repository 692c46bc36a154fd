//! Which frequency a transform puts where.

use situ_core::{DType, Result, ensure};

use crate::{Integer, IntoAxes, IntoOptions, Tensor, axes, shape};

/// The frequency of each result of [`fft`](super::fft()) on `len` samples that are `spacing` apart.
///
/// ```
/// # use situ::{fft, prelude::*};
/// assert_eq!(fft::fftfreq(4, 0.25, ())?.to_vec::<f32>()?, [0.0, 1.0, -2.0, -1.0]);
/// # Ok::<(), Error>(())
/// ```
#[track_caller]
pub fn fftfreq(len: impl Integer, spacing: f64, options: impl IntoOptions) -> Result<Tensor> {
    let len = shape::count("fftfreq", "the length", len, 0)?;
    let signed =
        |bin: usize| if bin < len.div_ceil(2) { bin as f64 } else { -((len - bin) as f64) };
    tabulated("fftfreq", len, options, |bin| signed(bin) / (len as f64 * spacing))
}

/// As [`fftfreq`], for the results of [`rfft`](super::rfft).
///
/// ```
/// # use situ::{fft, prelude::*};
/// assert_eq!(fft::rfftfreq(4, 0.25, ())?.to_vec::<f32>()?, [0.0, 1.0, 2.0]);
/// # Ok::<(), Error>(())
/// ```
#[track_caller]
pub fn rfftfreq(len: impl Integer, spacing: f64, options: impl IntoOptions) -> Result<Tensor> {
    let len = shape::count("rfftfreq", "the length", len, 1)?;
    tabulated("rfftfreq", len / 2 + 1, options, |bin| bin as f64 / (len as f64 * spacing))
}

/// Moves the frequency 0 to the middle of `axes`.
///
/// ```
/// # use situ::{fft, prelude::*};
/// assert_eq!(fft::fftshift(&Tensor::new([0, 1, -2, -1])?, ..)?.to_vec::<i32>()?, [-2, -1, 0, 1]);
/// # Ok::<(), Error>(())
/// ```
#[track_caller]
pub fn fftshift(x: &Tensor, axes: impl IntoAxes) -> Result<Tensor> {
    shifted(x, &axes::many("fftshift", &axes, x.rank())?, 1)
}

/// The inverse of [`fftshift`].
///
/// ```
/// # use situ::{fft, prelude::*};
/// assert_eq!(fft::ifftshift(&Tensor::new([-1, 0, 1])?, ..)?.to_vec::<i32>()?, [0, 1, -1]);
/// # Ok::<(), Error>(())
/// ```
#[track_caller]
pub fn ifftshift(x: &Tensor, axes: impl IntoAxes) -> Result<Tensor> {
    shifted(x, &axes::many("ifftshift", &axes, x.rank())?, -1)
}

#[track_caller]
fn shifted(x: &Tensor, axes: &[usize], sign: i64) -> Result<Tensor> {
    let shifts: Vec<i64> = axes.iter().map(|&axis| sign * (x.shape()[axis] / 2) as i64).collect();
    if axes.is_empty() { Ok(x.clone()) } else { x.roll(shifts, axes) }
}

/// A vector of floats that are worked out in f64, so that each device gets the same ones.
#[track_caller]
pub(super) fn tabulated(
    op: &str,
    len: usize,
    options: impl IntoOptions,
    entry: impl Fn(usize) -> f64,
) -> Result<Tensor> {
    let options = options.into_options()?;
    let dtype = options.dtype.unwrap_or(DType::F32);
    ensure!(dtype.is_float(), DType, "{op}: {dtype} is not a float dtype");
    let (stored, mut bytes) = (if dtype == DType::F64 { dtype } else { DType::F32 }, Vec::new());
    let fits = bytes.try_reserve_exact(len.saturating_mul(stored.size())).is_ok();
    ensure!(fits, OutOfMemory, "{op}: {len} elements do not fit in memory");
    (0..len).map(entry).for_each(|value| match stored {
        DType::F64 => bytes.extend(value.to_le_bytes()),
        _ => bytes.extend((value as f32).to_le_bytes()),
    });
    Tensor::from_bytes(&bytes, stored, [len], options.dtype(dtype))
}
