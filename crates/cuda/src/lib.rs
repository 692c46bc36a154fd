//! Situ's CUDA back end. It runs the same WGSL as the wgpu back end, translated to CUDA C++.
//!
//! This crate is internal and changes without notice. Depend on `situ` instead.

mod blas;
mod card;
mod context;
mod copies;
mod device;
mod flights;
mod gemm;
mod graphs;
mod kernels;
mod library;
mod marker;
mod memory;
mod pinned;
mod stopwatch;
mod stream;
pub mod translate;

use std::panic::{AssertUnwindSafe, catch_unwind};

use situ_core::{Result, error};

pub use blas::set_tf32;
pub use card::{Card, TARGET, discover, libraries};
pub use device::Cuda;

/// Turns a panic in the planner or the translator into an error.
fn catch<T>(call: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(call)).unwrap_or_else(|_| {
        Err(error!(Shader, "a kernel could not be made for CUDA; use `cpu`, and report this"))
    })
}
