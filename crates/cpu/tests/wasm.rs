//! The quantised kernels on wasm's SIMD, which the npm package leaves out. `scripts/test wasm` runs it.

#![cfg(target_family = "wasm")]

#[path = "cpu/quant.rs"]
mod quant;
#[path = "cpu/support.rs"]
#[allow(dead_code, reason = "the other tests use the rest")]
mod support;
