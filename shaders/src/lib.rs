//! Situ's WGSL kernels, and the planner that turns a fused kernel into dispatches of them.
//!
//! This crate is internal and changes without notice. Depend on `situ` instead.

#![forbid(unsafe_code)]

mod aliases;
#[cfg(not(target_family = "wasm"))]
mod cache;
mod cost;
mod custom;
mod kernels;
mod maths;
mod pass;
mod plan;
mod planner;
mod plans;
mod prelude;
mod samples;
mod shader;
mod target;
mod text;
#[cfg(not(target_family = "wasm"))]
pub mod tuning;

#[cfg(not(target_family = "wasm"))]
pub use aliases::custom::{offset_in as offset_with_aliases, write_out as without_aliases};
#[cfg(not(target_family = "wasm"))]
pub use cache::Cache;
pub use custom::plan_custom;
pub use maths::Maths;
pub use plan::{Binding, Compiled, Dispatch, MAX_PARAMS_BYTES, Plan, Resource, Step};
pub use planner::{describe, plan};
pub use plans::Plans;
pub use samples::{all_samples, samples};
pub use shader::Shader;
pub use target::{Choice, Compiler, Target};

/// Whether a page has to download this build. It then leaves out what a browser cannot use.
const WASM: bool = cfg!(target_family = "wasm");
