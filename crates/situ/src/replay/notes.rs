//! What a step that is being recorded does on the host, which a replay must do too.

use std::cell::RefCell;

use situ_core::LEAN;

use crate::Tensor;
use crate::optim::Rehearsal;

thread_local! {
    static NOTES: RefCell<Option<Notes>> = const { RefCell::new(None) };
}

#[derive(Default)]
pub(crate) struct Notes {
    /// The answers of the trials whose faults are reported later.
    pub watched: Vec<Tensor>,
    pub steps: Vec<OptimizerStep>,
    /// Whether it has asked an optimizer for its count of steps, which a replay would not do again.
    pub reads_count: bool,
}

pub(crate) struct OptimizerStep {
    /// Of the optimizer's state, to find it by.
    pub address: usize,
    pub rehearsal: Rehearsal,
    /// What the kernels read for each cohort.
    pub numbers: Vec<Tensor>,
    /// The place of its trial in `watched`.
    pub trial: usize,
}

#[inline]
pub(crate) fn is_recording() -> bool {
    !LEAN && NOTES.with_borrow(Option::is_some)
}

/// Calls `write` if this thread is recording a step.
#[inline]
pub(crate) fn note(write: impl FnOnce(&mut Notes)) {
    if !LEAN {
        NOTES.with_borrow_mut(|notes| notes.as_mut().map(write));
    }
}

pub(super) fn taken_during<T>(work: impl FnOnce() -> T) -> (T, Notes) {
    struct Stop;
    impl Drop for Stop {
        fn drop(&mut self) {
            NOTES.take();
        }
    }
    let _stop = Stop;
    NOTES.set(Some(Notes::default()));
    (work(), NOTES.take().unwrap_or_default())
}
