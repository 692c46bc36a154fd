//! Situ's CUDA back end. It runs the same WGSL as the wgpu back end, translated to CUDA C++.
//!
//! This crate is internal and changes without notice. Depend on `situ` instead.

pub mod translate;
