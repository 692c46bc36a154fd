//! The calls that only `situ/full` has.

mod held;
mod ops;
mod profile;

pub use ops::METHODS;

use crate::calls::Call;

pub const CALLS: &[&[Call]] = &[profile::CALLS];
