//! Writes down the kernels that a step launches, so that they can be launched again with no graph.

mod capture;
mod rooms;
mod script;

pub use capture::Capture;
pub use script::{Replayed, Script};
