//! Transforms and windows.

use std::f64::consts::TAU;

use situ::fft::{self, FftOptions};
use situ::{DType, Result, Tensor};

use super::{axis, dims, size, table_size};
use crate::host;
use crate::run::Call;

/// A window that is `a - b cos(t) + c cos(2t)`.
pub fn taper(c: &Call<'_>, terms: [f64; 3]) -> Result<Tensor> {
    let count = table_size(&[size(c.integer(0)?)?])?;
    let period = count as f64 - if c.int_or("periodic", 1) != 0 { 0.0 } else { 1.0 };
    let at = |t: f64| terms[0] - terms[1] * t.cos() + terms[2] * (2.0 * t).cos();
    let values = (0..count).map(|n| at(TAU * n as f64 / period)).collect();
    Tensor::from_vec(values, count)?.to(c.dtype_or("output_datatype", DType::F32))
}

pub fn hamming(c: &Call<'_>) -> Result<Tensor> {
    let [alpha, beta] = if c.version < 29 { [25.0 / 46.0, 21.0 / 46.0] } else { [0.54, 0.46] };
    taper(c, [c.float_or("alpha", alpha), c.float_or("beta", beta), 0.0])
}

/// The numbers whose one or two parts lie along the last axis.
fn numbers(x: &Tensor) -> Result<Tensor> {
    if x.size(-1)? == 1 { x.squeeze(-1) } else { x.view_as_complex() }
}

pub fn dft(c: &Call<'_>) -> Result<Tensor> {
    let given = if c.version < 20 { c.int_or("axis", 1) } else { c.integer_or(2, -2)? };
    let mut options = FftOptions::new().axis(axis(given, c.x()?.rank())?);
    if let Some(length) = c.optional(1) {
        options = options.length(host::integer(length)?);
    }
    let x = numbers(c.x()?)?;
    match (c.flag("inverse"), c.flag("onesided")) {
        (false, false) => fft::fft(&x, options)?.view_as_real(),
        (false, true) => fft::rfft(&x, options)?.view_as_real(),
        (true, false) => fft::ifft(&x, options)?.view_as_real(),
        (true, true) => fft::irfft(&x, options)?.unsqueeze(-1),
    }
}

pub fn stft(c: &Call<'_>) -> Result<Tensor> {
    // Exporters leave out the last axis of a real signal.
    let x = if c.x()?.rank() == 2 { c.x()?.unsqueeze(2)? } else { c.x()?.clone() };
    let ([_, steps, _], window) = (dims(&x)?, c.optional(2));
    let length = c.integer_or(3, window.map_or(steps, Tensor::numel) as i64)?;
    let mut frames = x.unfold(1, length, c.integer(1)?)?;
    if let Some(window) = window {
        frames = (frames * window)?;
    }
    let frames = numbers(&frames.t()?)?;
    if c.int_or("onesided", 1) != 0 { fft::rfft(&frames, ()) } else { fft::fft(&frames, ()) }?
        .view_as_real()
}

pub fn mel_weights(c: &Call<'_>) -> Result<Tensor> {
    let (bands, length, rate) = (size(c.integer(0)?)?, size(c.integer(1)?)?, c.integer(2)? as f64);
    let shape = [length / 2 + 1, bands];
    let count = table_size(&shape)?;
    // The mel scale's constant factor cancels out.
    let [low, high] =
        [c.number_or(3, 0.0)?, c.number_or(4, 0.0)?].map(|hertz| (hertz / 700.0).ln_1p());
    let edge = |index: usize| {
        let hertz = 700.0 * (low + (high - low) * index as f64 / (bands + 2) as f64).exp_m1();
        ((length + 1) as f64 * hertz / rate).floor()
    };
    let edges: Vec<f64> = (0..bands + 2).map(edge).collect();
    let weight = |index: usize| {
        let (bin, band) = ((index / bands) as f64, index % bands);
        let (peak, foot) =
            (edges[band + 1], edges[if bin < edges[band + 1] { band } else { band + 2 }]);
        if bin == peak {
            1.0
        } else if foot == peak {
            0.0
        } else {
            ((bin - foot) / (peak - foot)).max(0.0)
        }
    };
    Tensor::from_vec((0..count).map(weight).collect(), shape)?
        .to(c.dtype_or("output_datatype", DType::F32))
}
