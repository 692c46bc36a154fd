//! Stands for `cards` in a build without CUDA.

use super::discovery::Gpus;
use crate::cuda::Library;

pub(super) fn find() -> Gpus {
    Gpus::none(match cfg!(target_family = "wasm") {
        true => "a browser has no CUDA; use `gpu`",
        false => "this build lacks the `cuda` feature",
    })
}

pub fn libraries() -> Vec<Library> {
    Vec::new()
}

pub fn set_tf32(_allowed: bool) {}
