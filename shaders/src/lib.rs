//! Situ's WGSL kernels, and the planner that turns a fused kernel into dispatches of them.
//!
//! This crate is internal and changes without notice. Depend on `situ` instead.

mod custom;
mod kernels;
mod maths;
mod pass;
mod plan;
mod planner;
mod prelude;
mod samples;
mod shader;
mod target;
mod text;

pub use custom::plan_custom;
pub use maths::Maths;
pub use plan::{Binding, Dispatch, MAX_PARAMS_BYTES, Plan, Resource};
pub use planner::{describe, plan};
pub use samples::samples;
pub use shader::Shader;
pub use target::Target;
