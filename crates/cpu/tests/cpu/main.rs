//! Kernels against plain f64 loops, at every SIMD level of this processor and two thread counts.

mod door;
mod indexing;
mod maths;
mod products;
mod programs;
mod quant;
mod reductions;
mod slopes;
mod stream;
mod support;
