//! The short-time Fourier transform and its inverse.

use situ_core::{Result, Transform, ensure};

use super::{Direction, FftNorm, FftOptions, transformed};
use crate::ops::builder;
use crate::{Integer, PadMode, Tensor, shape, site};

/// Where the squares of overlapping windows sum to less, a sample cannot be recovered.
const LEAST_OVERLAP: f64 = 1e-11;

/// The frames of [`stft`] and [`istft`]. `()` stands for the defaults.
///
/// ```
/// # use situ::{fft, prelude::*};
/// let options = fft::StftOptions::new().hop_length(160).window(&fft::hann_window(400, true, ())?);
/// assert_eq!(fft::stft(&Tensor::zeros([16000], ())?, 400, options)?.shape(), [201, 101]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct StftOptions {
    hop_length: Option<i64>,
    window: Option<Tensor>,
    center: Option<bool>,
    pad_mode: Option<PadMode>,
    normalized: bool,
    onesided: Option<bool>,
    length: Option<i64>,
}

builder!(StftOptions or () {
    /// The distance between frames. The default is a quarter of one.
    hop_length(impl Integer) = |hop| Some(hop.widen());
    /// What each frame is multiplied by. A short one is centred between zeros. The default is ones.
    window(&Tensor) = |window| Some(window.clone());
    /// Whether the signal is padded, so that frame `t` has sample `t * hop_length` in its middle.
    /// The default is true.
    center(bool) = |center| Some(center);
    /// What that padding holds. The default is the signal's reflection.
    pad_mode(impl Into<PadMode>) = |mode| Some(mode.into());
    /// Whether each spectrum is divided by the square root of the frame's length.
    normalized(bool) = |normalized| normalized;
    /// Whether only the first half of the frequencies is kept, as it is by default for a real
    /// signal. With `false`, `istft` gives a complex signal.
    onesided(bool) = |onesided| Some(onesided);
    /// How many samples `istft` gives. By default it gives all that the frames cover.
    length(impl Integer) = |length| Some(length.widen());
});

impl StftOptions {
    /// `x` on the device where the op runs, the window in a frame's length, and the hop.
    #[track_caller]
    fn resolve(
        &self,
        op: &'static str,
        x: &Tensor,
        n_fft: usize,
    ) -> Result<(Tensor, Tensor, usize)> {
        shape::check(op, &[n_fft])?;
        let hop = shape::count(op, "hop_length", self.hop_length.unwrap_or(n_fft as i64 / 4), 1)?;
        let Some(window) = &self.window else {
            let [x] = site::gather_any(op, [x])?;
            let ones = x.constant(1, x.dtype().to_real(), &[]).expand([n_fft])?;
            return Ok((x, ones, hop));
        };
        let [x, window] = site::gather_any(op, [x, window])?;
        window.require_rank(op, "window", &["length"])?;
        let len = window.numel();
        ensure!(
            (1..=n_fft).contains(&len),
            Shape,
            "{op}: a window of {len} does not fit a frame of {n_fft}"
        );
        Ok((x, window.pad([(n_fft - len) / 2, (n_fft - len).div_ceil(2)], 0)?, hop))
    }

    fn margin(&self, n_fft: usize) -> usize {
        if self.center == Some(false) { 0 } else { n_fft / 2 }
    }

    fn of_frames(&self, n_fft: usize) -> FftOptions {
        FftOptions::new().length(n_fft).norm(if self.normalized {
            FftNorm::Ortho
        } else {
            FftNorm::Backward
        })
    }
}

/// The spectrum of each frame of `n_fft` samples along the last axis, as `[.., frequencies, frames]`.
///
/// ```
/// # use situ::{fft, prelude::*};
/// assert_eq!(fft::stft(&Tensor::ones([2, 64], ())?, 16, ())?.shape(), [2, 9, 17]);
/// # Ok::<(), Error>(())
/// ```
#[track_caller]
pub fn stft(
    signal: &Tensor,
    n_fft: impl Integer,
    options: impl Into<StftOptions>,
) -> Result<Tensor> {
    let (options, n_fft) = (options.into(), shape::count("stft", "n_fft", n_fft, 1)?);
    let (signal, window, hop) = options.resolve("stft", signal, n_fft)?;
    let last = signal.real_axis("stft", -1)?;
    let (len, margin) = (signal.shape()[last], options.margin(n_fft));
    let mode = options.pad_mode.unwrap_or(PadMode::Reflect);
    let fewest = if mode == PadMode::Reflect { margin + 1 } else { 0 }.max(n_fft - 2 * margin);
    ensure!(
        len >= fewest,
        Shape,
        "stft: frames of {n_fft} need {fewest} samples, but there are {len}; pad the signal"
    );
    let padded = if margin > 0 { signal.pad([margin, margin], mode)? } else { signal };
    let frames = (padded.unfold(last, n_fft, hop)? * window)?;
    let is_halved = options.onesided.unwrap_or(!frames.is_complex());
    let kind =
        (if is_halved { Transform::FromReal } else { Transform::Forward }, Direction::Forward);
    transformed("stft", &frames, kind, Some(1), &options.of_frames(n_fft))?.t()
}

/// The signal that [`stft`] with the same arguments turns into `spectra`, or else into the nearest
/// thing to them.
///
/// # Errors
///
/// [`Numerical`](crate::ErrorKind::Numerical) at the read, if no window covers some sample.
///
/// ```
/// # use situ::{fft, prelude::*};
/// let signal = Tensor::arange(64.0, ())?;
/// let back = fft::istft(&fft::stft(&signal, 16, ())?, 16, ())?;
/// assert!((back - signal)?.abs()?.max(..)?.item::<f32>()? < 1e-4);
/// # Ok::<(), Error>(())
/// ```
#[track_caller]
pub fn istft(
    spectra: &Tensor,
    n_fft: impl Integer,
    options: impl Into<StftOptions>,
) -> Result<Tensor> {
    let (options, n_fft) = (options.into(), shape::count("istft", "n_fft", n_fft, 1)?);
    let (spectra, window, hop) = options.resolve("istft", spectra, n_fft)?;
    let (shape, dtype) = (spectra.shape(), spectra.dtype());
    ensure!(spectra.is_complex(), DType, "istft: the spectra are {dtype}, not complex");
    let is_whole = |bins: usize| options.onesided.map_or(bins == n_fft, |onesided| !onesided);
    let wanted = |bins: usize| if is_whole(bins) { n_fft } else { n_fft / 2 + 1 };
    let fits = matches!(*shape, [.., bins, frames] if frames > 0 && bins == wanted(bins));
    ensure!(
        fits,
        Shape,
        "istft: {shape:?} is not [.., {}, frames], with a frame or more",
        wanted(0)
    );
    ensure!(hop <= n_fft, Argument, "istft: a hop of {hop} leaves gaps between frames of {n_fft}");

    let (last, count) = (shape.len() - 2, shape[shape.len() - 1]);
    let kind = (
        if options.onesided == Some(false) { Transform::Backward } else { Transform::ToReal },
        Direction::Inverse,
    );
    let frames = transformed("istft", &spectra.t()?, kind, Some(1), &options.of_frames(n_fft))?;
    let sums = (frames * window.conj())?.overlap_added(hop)?;
    let overlap = window.abs()?.pow(2)?.expand([count, n_fft])?.overlap_added(hop)?;

    let (covered, margin) = (overlap.numel(), options.margin(n_fft));
    let len = options
        .length
        .map_or(Ok(covered - 2 * margin), |len| shape::count("istft", "the length", len, 0))?;
    shape::check("istft", &[&shape[..last], &[len]].concat())?;
    let kept = len.min(covered - margin);
    let overlap = overlap.part(0, margin, kept);
    let refusal = "the windows leave a sample out; use a shorter hop, another window, or `center`";
    let overlap = overlap.provided(&overlap.gt(LEAST_OVERLAP)?, "istft", refusal)?;
    (sums.part(last, margin, kept) / overlap)?.resized(last, len)
}
