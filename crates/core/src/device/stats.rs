//! What a device has done, and the memory that it holds.

use std::sync::atomic::{AtomicU64, Ordering};

/// A device's totals since it was opened, and its memory now.
///
/// Take one before and one after some work to see what the work cost.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Kernels issued.
    pub dispatches: u64,
    /// Batches of work sent to the device's queue.
    pub submits: u64,
    /// Shaders compiled. The CPU compiles none.
    pub pipelines: u64,
    /// Buffers taken from the driver or the system rather than from the pool.
    pub allocations: u64,
    /// Bytes copied to the device.
    pub bytes_in: u64,
    /// Bytes copied from the device.
    pub bytes_out: u64,
    /// Bytes in buffers that tensors hold.
    pub live_bytes: u64,
    /// Bytes in free buffers that are kept for reuse.
    pub cached_bytes: u64,
    /// The most that `live_bytes` has been.
    pub peak_bytes: u64,
}

/// A total that any thread may add to.
#[derive(Debug, Default)]
pub struct Counter(AtomicU64);

impl Counter {
    /// Adds `amount`.
    pub fn add(&self, amount: usize) {
        self.0.fetch_add(amount as u64, Ordering::Relaxed);
    }

    /// The total so far.
    pub fn get(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }
}

/// The [`Stats`] that a back end counts.
#[derive(Debug, Default)]
#[allow(missing_docs)]
pub struct Counters {
    pub dispatches: Counter,
    pub submits: Counter,
    pub pipelines: Counter,
}
