//! Situ's back end for Vulkan, Metal, DX12 and WebGPU.
//!
//! This crate is internal and changes without notice. Depend on `situ` instead.

mod adapter;
mod batch;
#[cfg(target_family = "wasm")]
mod browser;
mod context;
mod custom;
mod flights;
mod gpu;
mod limits;
mod memory;
mod pipelines;
mod readback;
#[cfg(not(target_family = "wasm"))]
mod saved;
mod stamps;

#[cfg(not(target_family = "wasm"))]
use situ_core::exit;

pub use adapter::{Adapter, AdapterKind, Api, Discovery, discover};
pub use context::catch;
pub use custom::crash;
#[cfg(not(target_family = "wasm"))]
pub use custom::lavapipe::complaint as lavapipe_complaint;
#[cfg(not(target_family = "wasm"))]
pub use custom::parse::parse;
pub use gpu::Gpu;
#[cfg(not(target_family = "wasm"))]
pub use gpu::tuning::tuning_is_allowed;
pub use limits::Limits;
pub use situ_shaders::MAX_PARAMS_BYTES;
#[cfg(not(target_family = "wasm"))]
pub use situ_shaders::{offset_with_aliases, without_aliases};
pub use wgpu;

/// Whether this build runs in a browser, where nothing may wait.
const WEB: bool = cfg!(target_family = "wasm");
