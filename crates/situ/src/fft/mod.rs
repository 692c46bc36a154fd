//! Fourier transforms of any length, on any device and with gradients. Names, scaling and defaults
//! are PyTorch's. Integers and half types are transformed as f32.
//!
//! ```
//! # use situ::{fft, prelude::*};
//! let wave = Tensor::new([1.0, 0.0, -1.0, 0.0])?;
//! let spectrum = fft::rfft(&wave, ())?;
//! assert_eq!(spectrum.abs()?.to_vec::<f32>()?, [0.0, 2.0, 0.0]);
//! assert_eq!(fft::irfft(&spectrum, ())?.to_vec::<f32>()?, [1.0, 0.0, -1.0, 0.0]);
//! # Ok::<(), Error>(())
//! ```

mod frequencies;
mod short_time;
mod transform;
mod windows;

pub use frequencies::{fftfreq, fftshift, ifftshift, rfftfreq};
pub use short_time::{StftOptions, istft, stft};
use situ_core::{Result, Transform};
pub(crate) use transform::slope;
use transform::{Direction, transformed};
pub use windows::{bartlett_window, blackman_window, hamming_window, hann_window, kaiser_window};

use crate::ops::builder;
use crate::shape::Integers;
use crate::{IntoShape, Tensor};

/// Which direction of a transform is divided by the number of points.
///
/// ```
/// # use situ::{fft, prelude::*};
/// let options = fft::FftOptions::new().norm(fft::FftNorm::Forward);
/// assert_eq!(fft::rfft(&Tensor::ones([2], ())?, options)?.abs()?.to_vec::<f32>()?, [1.0, 0.0]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum FftNorm {
    /// The inverse transform.
    #[default]
    Backward,
    /// The forward transform.
    Forward,
    /// Both, by its square root, which keeps a signal's energy.
    Ortho,
}

/// The axes, lengths and scaling of a transform. `()` stands for the defaults.
///
/// ```
/// # use situ::{fft, prelude::*};
/// let options = fft::FftOptions::new().axis(0).length(8);
/// assert_eq!(fft::fft(&Tensor::ones([5, 3], ())?, options)?.shape(), [8, 3]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct FftOptions {
    axis: Option<Integers>,
    length: Option<Integers>,
    norm: FftNorm,
}

builder!(FftOptions or () {
    /// The axis to transform, or a list for several dimensions. By default they are the last ones.
    axis(impl IntoShape) = |axes| Some(axes.integers());
    /// The signal's length along each of those. The input is cut, or filled with zeros, to fit.
    /// -1 leaves an axis as it is by default.
    length(impl IntoShape) = |lengths| Some(lengths.integers());
    /// How the result is scaled.
    norm(FftNorm) = |norm| norm;
});

/// Defines transforms by what they do to their last axis, and how many axes they take.
macro_rules! transforms {
    ($($(#[$doc:meta])* $name:ident = $transform:ident, $direction:ident, $count:expr;)*) => {$(
        $(#[$doc])*
        #[track_caller]
        pub fn $name(x: &Tensor, options: impl Into<FftOptions>) -> Result<Tensor> {
            let kind = (Transform::$transform, Direction::$direction);
            transformed(stringify!($name), x, kind, $count, &options.into())
        }
    )*};
}

transforms! {
    /// The discrete Fourier transform along one axis.
    ///
    /// ```
    /// # use situ::{fft, prelude::*};
    /// let spectrum = fft::fft(&Tensor::new([0.0, 1.0, 0.0, 0.0])?, ())?;
    /// assert_eq!(spectrum.imag()?.to_vec::<f32>()?, [0.0, -1.0, 0.0, 1.0]);
    /// # Ok::<(), Error>(())
    /// ```
    fft = Forward, Forward, Some(1);
    /// The inverse of [`fft()`].
    ///
    /// ```
    /// # use situ::{fft, prelude::*};
    /// assert_eq!(fft::ifft(&Tensor::ones([2], ())?, ())?.real()?.to_vec::<f32>()?, [1.0, 0.0]);
    /// # Ok::<(), Error>(())
    /// ```
    ifft = Backward, Inverse, Some(1);
    /// The transform of a real signal of `n` points. It keeps the first `n / 2 + 1` frequencies,
    /// which the rest mirror.
    ///
    /// ```
    /// # use situ::{fft, prelude::*};
    /// assert_eq!(fft::rfft(&Tensor::ones([400], ())?, ())?.shape(), [201]);
    /// # Ok::<(), Error>(())
    /// ```
    rfft = FromReal, Forward, Some(1);
    /// The inverse of [`rfft`]. The signal's length is even, unless the options give it.
    ///
    /// ```
    /// # use situ::{fft, prelude::*};
    /// let spectrum = fft::rfft(&Tensor::ones([5], ())?, ())?;
    /// assert_eq!(fft::irfft(&spectrum, fft::FftOptions::new().length(5))?.shape(), [5]);
    /// # Ok::<(), Error>(())
    /// ```
    irfft = ToReal, Inverse, Some(1);
    /// The real spectrum of a signal that mirrors its conjugate, given the first half of it.
    ///
    /// ```
    /// # use situ::{fft, prelude::*};
    /// assert_eq!(fft::hfft(&Tensor::new([2.0, 1.0])?, ())?.to_vec::<f32>()?, [3.0, 1.0]);
    /// # Ok::<(), Error>(())
    /// ```
    hfft = ToReal, Forward, Some(1);
    /// The inverse of [`hfft`].
    ///
    /// ```
    /// # use situ::{fft, prelude::*};
    /// assert_eq!(fft::ihfft(&Tensor::new([3.0, 1.0])?, ())?.real()?.to_vec::<f32>()?, [2.0, 1.0]);
    /// # Ok::<(), Error>(())
    /// ```
    ihfft = FromReal, Inverse, Some(1);
    /// [`fft()`] along two axes.
    ///
    /// ```
    /// # use situ::{fft, prelude::*};
    /// assert_eq!(fft::fft2(&Tensor::ones([2, 2], ())?, ())?.abs()?.to_vec::<f32>()?, [4.0, 0.0, 0.0, 0.0]);
    /// # Ok::<(), Error>(())
    /// ```
    fft2 = Forward, Forward, Some(2);
    /// The inverse of [`fft2`].
    ///
    /// ```
    /// # use situ::{fft, prelude::*};
    /// assert_eq!(fft::ifft2(&Tensor::ones([2, 2], ())?, ())?.abs()?.to_vec::<f32>()?, [1.0, 0.0, 0.0, 0.0]);
    /// # Ok::<(), Error>(())
    /// ```
    ifft2 = Backward, Inverse, Some(2);
    /// [`rfft`] along two axes. Only the last is halved.
    ///
    /// ```
    /// # use situ::{fft, prelude::*};
    /// assert_eq!(fft::rfft2(&Tensor::ones([3, 8, 8], ())?, ())?.shape(), [3, 8, 5]);
    /// # Ok::<(), Error>(())
    /// ```
    rfft2 = FromReal, Forward, Some(2);
    /// The inverse of [`rfft2`].
    ///
    /// ```
    /// # use situ::{fft, prelude::*};
    /// assert_eq!(fft::irfft2(&Tensor::ones([3, 8, 5], "c64")?, ())?.shape(), [3, 8, 8]);
    /// # Ok::<(), Error>(())
    /// ```
    irfft2 = ToReal, Inverse, Some(2);
    /// [`fft()`] along any number of axes, by default all.
    ///
    /// ```
    /// # use situ::{fft, prelude::*};
    /// assert_eq!(fft::fftn(&Tensor::ones([2, 3, 4], ())?, ())?.abs()?.max(..)?.item::<f32>()?, 24.0);
    /// # Ok::<(), Error>(())
    /// ```
    fftn = Forward, Forward, None;
    /// The inverse of [`fftn`].
    ///
    /// ```
    /// # use situ::{fft, prelude::*};
    /// assert_eq!(fft::ifftn(&Tensor::ones([2, 2, 4], ())?, ())?.abs()?.max(..)?.item::<f32>()?, 1.0);
    /// # Ok::<(), Error>(())
    /// ```
    ifftn = Backward, Inverse, None;
    /// [`rfft`] along any number of axes, by default all. Only the last is halved.
    ///
    /// ```
    /// # use situ::{fft, prelude::*};
    /// assert_eq!(fft::rfftn(&Tensor::ones([4, 4, 4], ())?, ())?.shape(), [4, 4, 3]);
    /// # Ok::<(), Error>(())
    /// ```
    rfftn = FromReal, Forward, None;
    /// The inverse of [`rfftn`].
    ///
    /// ```
    /// # use situ::{fft, prelude::*};
    /// assert_eq!(fft::irfftn(&Tensor::ones([4, 4, 3], "c64")?, ())?.shape(), [4, 4, 4]);
    /// # Ok::<(), Error>(())
    /// ```
    irfftn = ToReal, Inverse, None;
}
