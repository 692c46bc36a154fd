//! Situ's graph, fusion, memory pool and back-end contract.
//!
//! This crate is internal and changes without notice. Depend on `situ` instead.

mod backend;
mod backlog;
mod custom;
mod dtype;
mod engine;
mod error;
mod evaluate;
mod event;
#[cfg(not(target_family = "wasm"))]
pub mod exit;
mod formula;
mod fusion;
mod graph;
mod index_map;
mod kernel;
mod layout;
mod loan;
mod lower;
mod memory;
mod node;
mod outline;
mod plans;
mod program;
mod random;
mod remap;
mod stats;
mod tape;
mod timing;
mod transfer;
mod upload;
mod value;
mod variable;
mod verdict;
mod wait;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use backend::{Backend, Buffer, Capabilities, Download, HostData, Pinned, Scratch};
pub use custom::{CustomKernel, CustomShader};
pub use dtype::{DTYPES, DType, Lane, Number};
pub use engine::Engine;
pub use error::{Error, ErrorKind, Result};
pub use event::Event;
pub use index_map::{AxisMap, Beyond, IndexMap};
pub use kernel::{Along, Convolution, IndexedAxis, Kernel, PoolOp, Pooling, Primitive};
pub use kernel::{ReduceOp, Rows, View};
pub use layout::{Dims, Layout, broadcast_shapes, inverse};
pub use loan::Loan;
pub use node::Elementwise;
pub use program::{BinaryOp, Instruction, Program, Register, Step, UnaryOp};
pub use random::{random_bits, threefry};
pub use stats::{Counter, Counters, Stats};
pub use tape::{CustomRecord, Origin, Record, Recorded, Tape, next_tape_id, with_recording};
pub use timing::{Clock, Observer, ShaderInfo, Timer, Work, now};
pub use value::Value;
pub use verdict::Verdict;
pub use wait::{Batch, Waiting, block_on, now_or_never};

/// Locks `mutex` even if a thread panicked while holding it, so that one panic cannot spread.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
