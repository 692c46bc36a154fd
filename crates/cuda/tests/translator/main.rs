//! The translator's output means what the WGSL means, and NVRTC compiles it well.
#![cfg(target_os = "linux")]

mod errors;
mod kernels;
mod numbers;
mod nvrtc;
mod programs;
mod random;
mod rig;
mod subgroups;
