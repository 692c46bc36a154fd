//! The finer controls of training, against `tests/data/controls.json` and against plain training.

mod adapters;
mod derivatives;
mod optimizers;
mod precision;
mod recompute;
mod scaler;

use serde_json::Value;
use situ::nn::{Linear, Param};
use situ::prelude::*;
use situ_tests::*;

/// What PyTorch gave, by a JSON pointer.
fn reference(pointer: &str) -> Value {
    let all: Value = serde_json::from_str(include_str!("../../data/controls.json")).unwrap();
    all.pointer(pointer).unwrap().clone()
}

fn numbers(pointer: &str) -> Vec<f64> {
    serde_json::from_value(reference(pointer)).unwrap()
}

/// The values that `controls.py` starts from.
fn wave(shape: &[usize], phase: usize, device: &Device) -> Result<Tensor> {
    let element = |i: usize| (i as f64 * 1.7 + phase as f64).sin() as f32;
    Tensor::from_vec((0..shape.iter().product()).map(element).collect(), shape)?.to(device)
}

/// A layer whose weights draw nothing from the generators, which all tests share.
fn layer(inputs: usize, outputs: usize, phase: usize, device: &Device) -> Result<Linear> {
    let scaled = (wave(&[outputs, inputs], phase, device)? / (inputs as f64).sqrt())?;
    Linear::from_weights(Param::new(&scaled)?, Some(Param::new(&wave(&[outputs], phase, device)?)?))
}

/// The bits of each tensor.
fn bits(place: &dyn Place) -> Result<Vec<(String, Vec<u8>)>> {
    place.named_tensors().into_iter().map(|(name, x)| Ok((name, x.to_bytes()?))).collect()
}
