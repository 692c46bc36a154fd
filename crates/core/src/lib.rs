//! Situ's graph, fusion, memory pool and back-end contract.
//!
//! Work flows from `graph` through `plan` to `run` and `replay`, in the terms of `kernel` and
//! `device`. No folder imports from a later one, which a test checks.
//!
//! This crate is internal and changes without notice. Depend on `situ` instead.

mod device;
mod error;
mod graph;
mod kernel;
mod plan;
mod replay;
mod run;
pub mod wgsl;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use device::*;
pub use error::{Error, ErrorKind, Result};
pub use graph::*;
pub use kernel::*;
pub use replay::*;
pub use run::*;

/// Locks `mutex` even if a thread panicked while holding it, so that one panic cannot spread.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
