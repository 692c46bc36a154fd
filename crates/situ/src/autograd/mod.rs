//! Gradient rules of your own.

mod rule;

pub use rule::with_gradient;
