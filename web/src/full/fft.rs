//! The calls of `js/full/fft.ts`.

use situ::fft::{self, FftOptions, StftOptions};
use situ::{Options, Tensor};
use wasm_bindgen::JsValue;

use super::ops::{Axes, Made, or_all};
use crate::calls::{Arguments, Call};
use crate::host::Result;
use crate::results::ToJs;

pub const CALLS: &[Call] = calls! {
    [transform: fft = fft::fft, ifft = fft::ifft, rfft = fft::rfft, irfft = fft::irfft,
        hfft = fft::hfft, ihfft = fft::ihfft, fft2 = fft::fft2, ifft2 = fft::ifft2,
        rfft2 = fft::rfft2, irfft2 = fft::irfft2, fftn = fft::fftn, ifftn = fft::ifftn,
        rfftn = fft::rfftn, irfftn = fft::irfftn];
    [window: hannWindow = fft::hann_window, hammingWindow = fft::hamming_window,
        blackmanWindow = fft::blackman_window, bartlettWindow = fft::bartlett_window];

    kaiserWindow(length: i64, periodic: bool = true, beta: f64 = 12.0, options: Options) => fft::kaiser_window(length, periodic, beta, options);
    fftfreq(length: i64, spacing: f64 = 1.0, options: Options) => fft::fftfreq(length, spacing, options);
    rfftfreq(length: i64, spacing: f64 = 1.0, options: Options) => fft::rfftfreq(length, spacing, options);
    fftshift(x: Tensor, axes: Axes) => fft::fftshift(&x, &or_all(axes, &x)[..]);
    ifftshift(x: Tensor, axes: Axes) => fft::ifftshift(&x, &or_all(axes, &x)[..]);
    stft(signal: Tensor, size: i64, options: StftOptions) => fft::stft(&signal, size, options);
    istft(spectra: Tensor, size: i64, options: StftOptions) => fft::istft(&spectra, size, options);
};

#[inline(never)]
fn transform(
    arguments: &mut Arguments<'_>,
    op: fn(&Tensor, FftOptions) -> Made,
) -> Result<JsValue> {
    op(&arguments.next("x")?, arguments.next("options")?).to_js()
}

#[inline(never)]
fn window(arguments: &mut Arguments<'_>, op: fn(i64, bool, Options) -> Made) -> Result<JsValue> {
    let (length, periodic): (_, Option<_>) =
        (arguments.next("length")?, arguments.next("periodic")?);
    op(length, periodic.unwrap_or(true), arguments.next("options")?).to_js()
}
