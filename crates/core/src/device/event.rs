//! The outcome of work that a device has yet to finish.

use std::pin::Pin;
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::task::{Context, Poll, Waker};

use crate::device::Backend;
use crate::kernel::Buffer;
use crate::{Result, lock};

/// Resolves once, to success or an error. Clones share the outcome, and any executor can await it.
#[derive(Clone, Default)]
pub struct Event(Arc<Shared>);

#[derive(Default)]
struct Shared {
    outcome: OnceLock<Result<()>>,
    wakers: Mutex<Vec<Waker>>,
    witnesses: Mutex<Vec<Witness>>,
}

/// A word on a device that tells later work there whether a launch has failed.
#[derive(Clone)]
pub(crate) struct Witness {
    pub buffer: Buffer,
    /// In bytes.
    pub offset: usize,
    /// The buffer's owner, which the engine fills in.
    pub backend: Option<Weak<dyn Backend>>,
}

impl Event {
    /// An event that has resolved already.
    pub fn resolved(outcome: Result<()>) -> Event {
        let event = Event::default();
        event.resolve(outcome);
        event
    }

    /// Sets the outcome and wakes those who wait. Only the first call counts.
    pub fn resolve(&self, outcome: Result<()>) {
        if self.0.outcome.set(outcome).is_ok() {
            drop(std::mem::take(&mut *lock(&self.0.witnesses)));
            let wakers = std::mem::take(&mut *lock(&self.0.wakers));
            wakers.into_iter().for_each(Waker::wake);
        }
    }

    /// Notes that the `u32` at byte `offset` of `buffer` is not zero once this event's launch has
    /// failed. It must stay as the launch left it for as long as anything else holds the buffer.
    /// The event does so until it resolves, which must not have happened yet.
    pub fn add_witness(&self, buffer: Buffer, offset: usize) {
        lock(&self.0.witnesses).push(Witness { buffer, offset, backend: None });
    }

    pub(crate) fn witnesses(&self) -> Vec<Witness> {
        lock(&self.0.witnesses).clone()
    }

    pub(crate) fn locate_witnesses(&self, backend: &Arc<dyn Backend>) {
        lock(&self.0.witnesses).iter_mut().for_each(|x| x.backend = Some(Arc::downgrade(backend)));
    }

    /// The outcome, if it is known.
    pub fn outcome(&self) -> Option<&Result<()>> {
        self.0.outcome.get()
    }

    /// Whether both are clones of one event.
    pub fn is(&self, other: &Event) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Future for Event {
    type Output = Result<()>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<()>> {
        // The outcome is read under the lock, so `resolve` cannot miss this waker.
        let mut wakers = lock(&self.0.wakers);
        if let Some(outcome) = self.outcome() {
            return Poll::Ready(outcome.clone());
        }
        if !wakers.iter().any(|waker| waker.will_wake(context.waker())) {
            wakers.push(context.waker().clone());
        }
        Poll::Pending
    }
}
