//! Times kernels, while somebody is watching.

use std::pin::Pin;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, LazyLock, Mutex, Weak};
use std::task::{Context, Wake, Waker};

use web_time::Instant;

use crate::{Backend, CustomKernel, Engine, Event, Kernel, Result, block_on, lock};

/// What a profile's times were read from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Clock {
    /// The GPU's own timestamps, around each dispatch.
    Timestamps,
    /// CUDA events.
    Events,
    /// The host's clock. On a GPU each kernel is submitted alone, and its time includes that trip.
    Host,
}

/// A kernel of either kind.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub enum Work<'a> {
    Fused(&'a Kernel),
    Custom(&'a CustomKernel),
}

/// One of the shaders, or library calls, that carry out a kernel.
pub struct ShaderInfo {
    /// Its name and the choices that set it apart.
    pub variant: String,
    /// The WGSL, if it was asked for and there is any.
    pub source: Option<String>,
}

/// Where a back end leaves the times of one launch, before the launch's event resolves.
#[derive(Clone, Default)]
pub struct Timer(Arc<Mutex<Vec<[u64; 2]>>>);

impl Timer {
    /// Adds the span of the launch, or of its next dispatch, in nanoseconds from any fixed origin.
    pub fn record(&self, start: u64, end: u64) {
        lock(&self.0).push([start, end]);
    }

    /// The starts and ends so far.
    pub fn spans(&self) -> Vec<[u64; 2]> {
        lock(&self.0).clone()
    }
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

/// The host's clock, in nanoseconds.
pub fn now() -> u64 {
    static ORIGIN: LazyLock<Instant> = LazyLock::new(Instant::now);
    ORIGIN.elapsed().as_nanos() as u64
}

impl Engine {
    /// Times launches and shows them to `observer`, for as long as it lives.
    pub fn observe(&self, observer: Weak<dyn Observer>) {
        let mut all = lock(&self.observers.all);
        all.push(observer);
        self.observers.any.store(true, Relaxed);
    }

    /// The timer for `work`, if it is observed.
    pub(crate) fn timer(&self, work: Work<'_>) -> Option<Timer> {
        if !self.observers.any.load(Relaxed) {
            return None;
        }
        let (mut all, timer) = (lock(&self.observers.all), Timer::default());
        let show = |observer: Arc<dyn Observer>| observer.launching(self.backend(), work, &timer);
        all.retain(|observer| observer.upgrade().map(show).is_some());
        self.observers.any.store(!all.is_empty(), Relaxed);
        (!all.is_empty()).then_some(timer)
    }

    /// Calls `launch`, with the timer if there is one and the back end has a clock of its own.
    pub(crate) fn timed(
        &self,
        timer: Option<Timer>,
        launch: impl FnOnce(Option<&Timer>) -> Result<Event>,
    ) -> Result<Event> {
        let backend = self.backend();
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
