//! The calls that only `situ/full` has.

mod fft;
mod held;
mod language;
mod layers;
mod linalg;
mod members;
mod onnx;
mod ops;
mod options;
mod profile;
mod quantized;
mod replay;
mod training;

pub use ops::METHODS;

use crate::calls::Call;

pub const CALLS: &[&[Call]] = &[
    ops::FUNCTIONS,
    fft::CALLS,
    language::CALLS,
    layers::CALLS,
    linalg::CALLS,
    onnx::CALLS,
    profile::CALLS,
    quantized::CALLS,
    replay::CALLS,
    training::CALLS,
];
