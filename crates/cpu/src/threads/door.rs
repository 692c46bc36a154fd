//! Lets helpers into a job until its owner closes it. `tests/cpu/door.rs` checks every interleaving.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::AtomicUsize;

const CLOSED: usize = 1 << (usize::BITS - 1);

/// Counts the visitors.
#[derive(Default)]
pub struct Door(AtomicUsize);

impl Door {
    /// Does `work`, unless the door has been closed.
    pub fn visit(&self, work: impl FnOnce()) {
        if self.0.fetch_add(1, Acquire) & CLOSED == 0 {
            work();
        }
        self.0.fetch_sub(1, Release);
    }

    pub fn close(&self) {
        self.0.fetch_or(CLOSED, Relaxed);
    }

    /// Whether it is closed and everyone has left. All their work is then visible.
    pub fn is_deserted(&self) -> bool {
        self.0.load(Acquire) == CLOSED
    }
}
