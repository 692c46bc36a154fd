//! The calls that only `situ/full` has.

mod held;
mod language;
mod onnx;
mod ops;
mod profile;

pub use ops::METHODS;

use crate::calls::Call;

pub const CALLS: &[&[Call]] = &[onnx::CALLS, language::CALLS, profile::CALLS];
