use std::f64::consts::TAU;

use proptest::prelude::*;
use situ::fft::{self, FftOptions, StftOptions};
use situ::prelude::*;
use situ_tests::{
    alone, assert_close, assert_fails, cost, gpu, on_every_device, seeded, seeded_cases,
    test_devices, values,
};

/// The transform along the middle of `[outer, len, inner, 2]`, by its definition.
fn summed(pairs: &[f32], len: usize, inner: usize) -> Vec<f64> {
    let entry = |at: usize| {
        let bin = at / (2 * inner) % len;
        let term = |time: usize| {
            let place = at / 2 * 2 + time * 2 * inner - bin * 2 * inner;
            let (re, im) = (f64::from(pairs[place]), f64::from(pairs[place + 1]));
            let (sin, cos) = (TAU * (time * bin % len) as f64 / len as f64).sin_cos();
            [re * cos + im * sin, im * cos - re * sin][at % 2]
        };
        (0..len).map(term).sum()
    };
    (0..pairs.len()).map(entry).collect()
}

proptest! {
    #![proptest_config(seeded_cases(12))]

    #[test]
    fn any_length_along_any_axis_is_the_definition(outer in 1..4usize, len in 1..300usize, inner in 1..4usize) {
        let pairs = seeded(outer * len * inner * 2, len as u64);
        let (want, options) = (summed(&pairs, len, inner), FftOptions::new().axis(1).length(len));
        for device in test_devices() {
            let z = Tensor::from_vec(pairs.clone(), [outer, len, inner, 2])?.to(&device)?.view_as_complex()?;
            assert_close(&fft::fft(&z, options.clone())?.view_as_real()?, &want, 1e-4);
            let back = fft::irfft(&fft::rfft(&z.imag()?, options.clone())?, options.clone())?;
            assert_close(&back, &values(&z.imag()?)?, 1e-5);
        }
    }
}

on_every_device! {
    fn whispers_log_mel_spectrogram_is_that_of_transformers(device) {
        let recorded = situ::files::load(concat!(env!("CARGO_MANIFEST_DIR"), "/data/whisper.safetensors"), device)?;
        let samples = (&recorded["samples"] / 32768.0)?;
        let options = StftOptions::new().hop_length(160).window(&fft::hann_window(400, true, device)?);
        let power = fft::stft(&samples, 400, options)?.slice(-1, ..-1)?.abs()?.pow(2)?;
        let log = (recorded["filters"].matmul(&power)?.maximum(1e-10)?.log()? / 10f64.ln())?;
        let features = ((log.maximum(log.max(..)? - 8.0)? + 4.0)? / 4.0)?;
        assert_close(&features, &values(&recorded["features"])?, 2e-5);
    }

    fn absurd_lengths_are_refused_and_empty_batches_pass(device) {
        let x = Tensor::ones([4], device)?;
        assert_fails(fft::fft(&x, FftOptions::new().length(i64::MAX)), ErrorKind::OutOfMemory, &["fft"]);
        assert_fails(fft::hann_window(i64::MAX, true, device), ErrorKind::OutOfMemory, &["hann_window"]);
        assert!(fft::stft(&x, i64::MAX, ()).is_err());
        assert_eq!(x.unfold(0, 2, i64::MAX)?.shape(), [1, 2]);
        let none = fft::rfft(&Tensor::ones([0, 6], device)?, ())?;
        assert_eq!((none.shape(), none.to_bytes()?.len()), (&[0, 4][..], 0));
    }
}

#[test]
fn a_prime_length_costs_a_few_passes_for_each_doubling() {
    alone(&[], || {
        let gpu = gpu();
        for len in [1009, 100_003usize] {
            let z = Tensor::from_vec(seeded(2 * len, 1), [len, 2])?.to(&gpu)?.view_as_complex()?;
            let spent = cost(&gpu, || fft::fft(&z, ())?.block_until_ready())?;
            assert!(spent.dispatches <= 2 * u64::from(len.ilog2()) + 8, "{len}: {spent:?}");
            assert!(spent.peak_bytes as usize <= 40 * 8 * len + (1 << 16), "{len}: {spent:?}");
        }
        Ok(())
    });
}
