//! Times kernels, while somebody is watching.

use std::pin::Pin;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, Weak};
use std::task::{Context, Wake, Waker};

use crate::device::{Backend, Clock, Event, Timer, block_on, now};
use crate::kernel::{CustomKernel, Kernel};
use crate::{Result, lock};

/// A kernel of either kind.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub enum Work<'a> {
    Fused(&'a Kernel),
    Custom(&'a CustomKernel),
}

/// Sees each of a device's launches, in order.
pub trait Observer: Send + Sync {
    /// `work` is about to be launched. If that fails, `timer` stays empty.
    fn launching(&self, backend: &dyn Backend, work: Work<'_>, timer: &Timer);
}

/// The observers of one device.
#[derive(Default)]
pub(crate) struct Observers {
    /// Spares an unobserved launch the lock.
    any: AtomicBool,
    all: Mutex<Vec<Weak<dyn Observer>>>,
}

impl Observers {
    /// Times launches and shows them to `observer`, for as long as it lives.
    pub fn add(&self, observer: Weak<dyn Observer>) {
        let mut all = lock(&self.all);
        all.push(observer);
        self.any.store(true, Relaxed);
    }

    pub fn is_empty(&self) -> bool {
        !self.any.load(Relaxed)
    }

    /// The timer for `work`, if it is observed.
    pub fn timer(&self, backend: &dyn Backend, work: Work<'_>) -> Option<Timer> {
        if self.is_empty() {
            return None;
        }
        let (mut all, timer) = (lock(&self.all), Timer::default());
        let show = |observer: Arc<dyn Observer>| observer.launching(backend, work, &timer);
        all.retain(|observer| observer.upgrade().map(show).is_some());
        self.any.store(!all.is_empty(), Relaxed);
        (!all.is_empty()).then_some(timer)
    }

    /// Calls `launch`, with the timer if there is one and the back end has a clock of its own.
    pub fn timed(
        &self,
        backend: &dyn Backend,
        timer: Option<Timer>,
        launch: impl FnOnce(Option<&Timer>) -> Result<Event>,
    ) -> Result<Event> {
        if timer.is_none() || backend.clock() != Clock::Host {
            return launch(timer.as_ref());
        }
        _ = block_on("profile_async", backend.submit_and_help());
        let before = now();
        let event = launch(None)?;
        // Unless the work was done on the spot, the launch only planned and compiled it.
        let start = if event.outcome().is_some() { before } else { now() };
        let stop = Waker::from(Arc::new(Stop { timer: timer.unwrap_or_default(), start }));
        let mut done = backend.submit_and_help();
        _ = block_on("profile_async", done.clone());
        // A browser could not wait, so there the event stops the timer.
        if Pin::new(&mut done).poll(&mut Context::from_waker(&stop)).is_ready() {
            stop.wake();
        }
        Ok(event)
    }
}

struct Stop {
    timer: Timer,
    start: u64,
}

impl Wake for Stop {
    fn wake(self: Arc<Self>) {
        self.timer.record(self.start, now());
    }
}
