//! The outcome of work that a device has yet to finish.

use std::pin::Pin;
use std::sync::{Arc, Mutex, OnceLock};
use std::task::{Context, Poll, Waker};

use crate::{Result, lock};

/// Resolves once, to success or an error. Clones share the outcome, and any executor can await it.
#[derive(Clone, Default)]
pub struct Event(Arc<Shared>);

#[derive(Default)]
struct Shared {
    outcome: OnceLock<Result<()>>,
    wakers: Mutex<Vec<Waker>>,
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
            let wakers = std::mem::take(&mut *lock(&self.0.wakers));
            wakers.into_iter().for_each(Waker::wake);
        }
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
