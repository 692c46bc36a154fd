//! Submitted work, and the resolving of its events in order.

use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

use situ_core::{ErrorKind, Event, IndexedAxis, Result, ensure, lock};

use crate::WEB;
use crate::context::Context;
use crate::readback::Staging;
use crate::stamps::Stamps;

/// New work waits while more than this many submissions are unfinished,
const MAX_FLIGHTS: usize = 16;
/// or while their uploads hold more than this much staging memory.
const MAX_UPLOADED_BYTES: usize = 8 << 20;
/// A frame loop should never meet those bounds, so on its device they are this many times wider.
const FRAME_LOOP_SLACK: usize = 16;
/// The pause between looks at a device that an application shares.
const NAP: Duration = Duration::from_micros(200);
/// A browser cannot wait, so it refuses new kernels instead, but only past this many.
const MAX_BROWSER_FLIGHTS: usize = 1024;
/// How long a wait for the driver goes on before it looks for a loss.
const PATIENCE: Duration = Duration::from_millis(100);

/// The offset of a launch's fault word in the receipt, and the axis that it speaks of.
pub type Fault = (usize, IndexedAxis);

/// An event that depends on a submission.
pub struct Outcome {
    pub event: Event,
    pub fault: Option<Fault>,
    /// False if the work goes on in the next submission, so that this one can only fail it.
    pub is_last: bool,
}

/// One submission.
pub struct Flight {
    serial: u32,
    outcomes: Vec<Outcome>,
    uploaded_bytes: usize,
    /// Error scopes, then mappings. The first to fail is the cause.
    pub checks: Vec<Event>,
    pub index: Option<wgpu::SubmissionIndex>,
    /// Where the submission leaves its serial number and fault words as its last act.
    pub receipt: Option<Staging>,
    /// Kept out of the pool until they are written, even if nobody wants them any more.
    pub downloads: Vec<Arc<Staging>>,
    pub stamps: Option<Stamps>,
    #[cfg(not(target_family = "wasm"))]
    _busy: crate::exit::Busy,
}

impl Flight {
    pub fn new(serial: u32, outcomes: Vec<Outcome>, uploaded_bytes: usize) -> Flight {
        Flight {
            serial,
            outcomes,
            uploaded_bytes,
            checks: Vec::new(),
            index: None,
            receipt: None,
            downloads: Vec::new(),
            stamps: None,
            #[cfg(not(target_family = "wasm"))]
            _busy: crate::exit::Busy::new(),
        }
    }

    /// How the checks came out, once that is known.
    fn verdict(&self) -> Option<Result<()>> {
        let mut outcomes = self.checks.iter().map(|check| check.outcome().cloned());
        outcomes.find(|outcome| *outcome != Some(Ok(()))).unwrap_or(Some(Ok(())))
    }

    fn land(mut self, context: &Context, verdict: Result<()>) {
        let verdict = verdict.and_then(|()| self.stamps.take().map_or(Ok(()), Stamps::deliver));
        let receipt = self.receipt.take();
        let read = |bytes: &[u8]| {
            let is_set = |offset: usize| bytes[offset..offset + 4] != [0; 4];
            let faults = self.outcomes.iter().map(|o| o.fault.filter(|fault| is_set(fault.0)));
            (bytes[..4] == self.serial.to_le_bytes()).then(|| faults.collect::<Vec<_>>())
        };
        let faults =
            verdict.and_then(|()| receipt.map(|r| r.read(read)).transpose()).and_then(|faults| {
                faults.flatten().ok_or_else(|| context.lose("the driver abandoned some work"))
            });
        if faults.as_ref().is_err_and(|error| error.kind() == ErrorKind::DeviceLost) {
            context.lose("a result could not be mapped");
        }
        // Whoever wakes may read again at once, and should find these in the pool.
        self.downloads.clear();
        for (place, outcome) in self.outcomes.iter().enumerate() {
            match faults.as_ref().map(|faults| faults[place]) {
                Err(error) => outcome.event.resolve(Err(error.clone())),
                Ok(Some((_, axis))) => outcome.event.resolve(Err(axis.out_of_range())),
                Ok(None) if outcome.is_last => outcome.event.resolve(Ok(())),
                Ok(None) => {}
            }
        }
    }
}

/// A device's unfinished submissions, oldest first.
pub struct Flights {
    context: Arc<Context>,
    queue: Mutex<Queue>,
    changed: Condvar,
    /// Held while events are resolved, to keep them in order.
    landing: Mutex<()>,
}

#[derive(Default)]
struct Queue {
    flights: VecDeque<Flight>,
    /// The event of the newest submission.
    newest: Option<Event>,
    closed: bool,
}

impl Flights {
    pub fn new(context: Arc<Context>) -> Flights {
        Flights {
            context,
            queue: Mutex::default(),
            changed: Condvar::new(),
            landing: Mutex::new(()),
        }
    }

    /// Adds a submission. Unless it is `attended`, it lands with no further call.
    pub fn push(self: &Arc<Self>, flight: Flight, attended: bool) {
        #[cfg(target_family = "wasm")]
        {
            let (flights, checks) = (self.clone(), flight.checks.clone());
            wasm_bindgen_futures::spawn_local(async move {
                for check in checks {
                    if check.await.is_err() {
                        break;
                    }
                }
                flights.land();
            });
        }
        let mut queue = lock(&self.queue);
        queue.newest = flight.outcomes.last().map(|outcome| outcome.event.clone());
        queue.flights.push_back(flight);
        drop(queue);
        if !attended {
            self.changed.notify_one();
        }
    }

    /// Resolves when everything submitted so far is done.
    pub fn newest(&self) -> Event {
        let unresolved = lock(&self.queue).newest.clone().filter(|event| event.outcome().is_none());
        unresolved.unwrap_or_else(|| Event::resolved(self.context.health()))
    }

    /// Resolves the events of the submissions that are over, and tells whether there were any.
    pub fn land(&self) -> bool {
        let _landing = lock(&self.landing);
        let mut landed = false;
        while let Some((flight, verdict)) = self.pop_finished() {
            flight.land(&self.context, verdict);
            landed = true;
        }
        landed
    }

    fn pop_finished(&self) -> Option<(Flight, Result<()>)> {
        let flights = &mut lock(&self.queue).flights;
        let verdict = match self.context.health() {
            Ok(()) => flights.front()?.verdict()?,
            lost => lost,
        };
        Some((flights.pop_front()?, verdict))
    }

    pub fn poll(&self) {
        if !lock(&self.queue).flights.is_empty() {
            self.poll_device(wgpu::PollType::Poll);
            self.land();
        }
    }

    /// Fails in a browser if there is no room for another kernel.
    pub fn admit(&self) -> Result<()> {
        ensure!(
            !WEB || lock(&self.queue).flights.len() < MAX_BROWSER_FLIGHTS,
            WouldBlock,
            "the GPU has {MAX_BROWSER_FLIGHTS} unfinished submissions, and a browser cannot wait \
             for room; await a result or the device now and then"
        );
        Ok(())
    }

    /// Waits until there is room for more work. A browser cannot wait.
    pub fn throttle(&self) {
        let slack = if self.context.is_shared { FRAME_LOOP_SLACK } else { 1 };
        self.wait_while(|| {
            let flights = &lock(&self.queue).flights;
            let uploaded: usize = flights.iter().map(|flight| flight.uploaded_bytes).sum();
            flights.len() > slack * MAX_FLIGHTS || uploaded > slack * MAX_UPLOADED_BYTES
        });
    }

    /// Lands submissions on this thread while `condition` holds, except in a browser.
    ///
    /// No lock of Situ's is held during the wait, so other threads go on submitting.
    pub fn wait_while(&self, condition: impl Fn() -> bool) {
        while !WEB && condition() {
            // A waiting poll holds a lock of wgpu's that the application needs to present a frame.
            if self.context.is_shared {
                self.poll_device(wgpu::PollType::Poll);
                if !self.land() {
                    std::thread::sleep(NAP);
                }
                continue;
            }
            let oldest = lock(&self.queue).flights.front().map(|f| (f.verdict(), f.index.clone()));
            if let Some((None, submission_index)) = oldest {
                self.poll_device(wgpu::PollType::Wait {
                    submission_index,
                    timeout: Some(PATIENCE),
                });
            }
            if !self.land() {
                // Another thread is running the callbacks.
                std::thread::yield_now();
            }
        }
    }

    fn poll_device(&self, how: wgpu::PollType) {
        match self.context.guarded(|| self.context.device.poll(how)) {
            Ok(Ok(_) | Err(wgpu::PollError::Timeout)) | Err(_) => {}
            Ok(Err(cause)) => drop(self.context.lose(&cause.to_string())),
        }
    }

    /// The completion thread's work: natively, wgpu reports nothing unless some thread polls.
    #[cfg(not(target_family = "wasm"))]
    pub fn serve(&self) {
        loop {
            let idle = |queue: &mut Queue| queue.flights.is_empty() && !queue.closed;
            let queue = self.changed.wait_while(lock(&self.queue), idle);
            let queue = queue.unwrap_or_else(std::sync::PoisonError::into_inner);
            if queue.flights.is_empty() {
                return;
            }
            let _busy = crate::exit::Busy::new();
            drop(queue);
            self.wait_while(|| !lock(&self.queue).flights.is_empty());
        }
    }

    /// Lets the completion thread end once everything has landed.
    pub fn close(&self) {
        lock(&self.queue).closed = true;
        self.changed.notify_one();
    }
}
