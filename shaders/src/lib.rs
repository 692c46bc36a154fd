//! Situ's WGSL kernels, and the planner that turns a fused kernel into dispatches of them.
//!
//! This crate is internal and changes without notice. Depend on `situ` instead.

mod maths;
mod plan;
mod target;

pub use maths::Maths;
pub use plan::{Binding, Dispatch, MAX_PARAMS_BYTES, Plan, Resource};
pub use target::Target;
