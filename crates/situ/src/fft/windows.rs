//! Windows that taper a frame. A `periodic` one, which [`stft`](super::stft) wants, is the
//! symmetric one of one more point without its last.

use std::f64::consts::TAU;

use situ_core::{Result, ensure};

use super::frequencies::tabulated;
use crate::{Integer, IntoOptions, Tensor, shape};

/// Beyond this, the Bessel function of a Kaiser window overflows.
const LARGEST_BETA: f64 = 700.0;

/// Defines windows by their height at `$x`, which runs from 0 to 1.
macro_rules! windows {
    ($($(#[$doc:meta])* $name:ident($x:ident) = $height:expr;)*) => {$(
        $(#[$doc])*
        #[track_caller]
        pub fn $name(len: impl Integer, periodic: bool, options: impl IntoOptions) -> Result<Tensor> {
            window(stringify!($name), len, periodic, options, |$x| $height)
        }
    )*};
}

windows! {
    /// The Hann window. A `periodic` one is for spectra, and a symmetric one for filters.
    ///
    /// ```
    /// # use situ::{fft, prelude::*};
    /// assert_eq!(fft::hann_window(4, true, ())?.to_vec::<f32>()?, [0.0, 0.5, 1.0, 0.5]);
    /// # Ok::<(), Error>(())
    /// ```
    hann_window(x) = 0.5 - 0.5 * (TAU * x).cos();
    /// The Hamming window.
    ///
    /// ```
    /// # use situ::{fft, prelude::*};
    /// assert_eq!(fft::hamming_window(3, false, ())?.to_vec::<f32>()?, [0.08, 1.0, 0.08]);
    /// # Ok::<(), Error>(())
    /// ```
    hamming_window(x) = 0.54 - 0.46 * (TAU * x).cos();
    /// The Blackman window.
    ///
    /// ```
    /// # use situ::{fft, prelude::*};
    /// assert_eq!(fft::blackman_window(4, true, ())?.i(1)?.item::<f32>()?, 0.34);
    /// # Ok::<(), Error>(())
    /// ```
    blackman_window(x) = 0.42 - 0.5 * (TAU * x).cos() + 0.08 * (2.0 * TAU * x).cos();
    /// The triangular window.
    ///
    /// ```
    /// # use situ::{fft, prelude::*};
    /// assert_eq!(fft::bartlett_window(4, true, ())?.to_vec::<f32>()?, [0.0, 0.5, 1.0, 0.5]);
    /// # Ok::<(), Error>(())
    /// ```
    bartlett_window(x) = 1.0 - (2.0 * x - 1.0).abs();
}

/// The Kaiser window, which narrows as `beta` grows. PyTorch's default is 12.
///
/// ```
/// # use situ::{fft, prelude::*};
/// assert_eq!(fft::kaiser_window(3, false, 0.0, ())?.to_vec::<f32>()?, [1.0; 3]);
/// # Ok::<(), Error>(())
/// ```
#[track_caller]
pub fn kaiser_window(
    len: impl Integer,
    periodic: bool,
    beta: f64,
    options: impl IntoOptions,
) -> Result<Tensor> {
    ensure!(
        beta.abs() <= LARGEST_BETA,
        Argument,
        "kaiser_window: beta is {beta}, but may be {LARGEST_BETA} at most"
    );
    let peak = bessel(beta);
    window("kaiser_window", len, periodic, options, |x| {
        bessel(2.0 * beta * (x * (1.0 - x)).sqrt()) / peak
    })
}

#[track_caller]
fn window(
    op: &str,
    len: impl Integer,
    periodic: bool,
    options: impl IntoOptions,
    height: impl Fn(f64) -> f64,
) -> Result<Tensor> {
    let len = shape::count(op, "the length", len, 0)?;
    let span = len as f64 - if periodic { 0.0 } else { 1.0 };
    tabulated(op, len, options, |at| if len == 1 { 1.0 } else { height(at as f64 / span) })
}

/// The modified Bessel function of the first kind and of order 0, by its series.
fn bessel(x: f64) -> f64 {
    let (mut sum, mut term, mut k) = (1.0, 1.0, 1.0);
    while term > sum * f64::EPSILON {
        term *= (x / (2.0 * k)).powi(2);
        sum += term;
        k += 1.0;
    }
    sum
}
