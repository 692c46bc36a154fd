//! Submissions that the device has yet to finish, and the thread that waits for them.

use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex, PoisonError};

use situ_core::exit::Busy;
use situ_core::{Buffer, Event, IndexedAxis, lock};

use crate::context::Context;
use crate::marker::Marker;
use crate::pinned::Block;
use crate::stopwatch::{Lap, Stopwatch};

/// New work waits while more submissions than this are unfinished,
const MAX_FLIGHTS: usize = 64;
/// or while they hold more staging memory than this.
const MAX_STAGED_BYTES: usize = 32 << 20;

/// What the calls since the last submission wait for.
#[derive(Default)]
pub struct Batch {
    /// Shared by all the calls that cannot meet a bad index.
    pub event: Event,
    pub calls: usize,
    /// The launches that can, in the order of their fault words.
    pub faults: Vec<(Event, IndexedAxis)>,
    /// Host memory that the queued copies use.
    pub held: Vec<Buffer>,
    pub staged_bytes: usize,
    /// Submissions of other devices that this one's stream waits for.
    pub after: Vec<(Arc<Flights>, u64)>,
    pub laps: Mutex<Vec<Lap>>,
}

/// A batch that has been submitted.
pub struct Flight {
    pub serial: u64,
    pub batch: Batch,
    /// Its end in the stream, unless the device is lost.
    pub marker: Option<Marker>,
    /// The fault words, once the marker is reached.
    receipt: Option<Block>,
    /// Whether the thread that submitted it also waits for it.
    attended: bool,
    _busy: Busy,
}

pub struct Flights {
    context: Arc<Context>,
    queue: Mutex<Queue>,
    wanted: Condvar,
    stopwatch: Stopwatch,
}

#[derive(Default)]
struct Queue {
    flights: VecDeque<Arc<Flight>>,
    serial: u64,
    staged_bytes: usize,
    closed: bool,
}

impl Flights {
    pub fn new(context: Arc<Context>) -> Flights {
        Flights {
            context,
            queue: Mutex::default(),
            wanted: Condvar::new(),
            stopwatch: Stopwatch::default(),
        }
    }

    pub fn push(
        &self,
        batch: Batch,
        marker: Option<Marker>,
        receipt: Option<Block>,
        attended: bool,
    ) -> Arc<Flight> {
        let mut queue = lock(&self.queue);
        queue.serial += 1;
        queue.staged_bytes += batch.staged_bytes;
        let (serial, _busy) = (queue.serial, Busy::new());
        let flight = Arc::new(Flight { serial, batch, marker, receipt, attended, _busy });
        queue.flights.push_back(flight.clone());
        drop(queue);
        if !attended {
            self.wanted.notify_one();
        }
        flight
    }

    pub fn newest(&self) -> Option<Arc<Flight>> {
        lock(&self.queue).flights.back().cloned()
    }

    fn oldest(&self) -> Option<Arc<Flight>> {
        lock(&self.queue).flights.front().cloned()
    }

    /// Waits for `flight`, and resolves its events and all earlier ones.
    pub fn wait(&self, flight: &Flight) {
        // A failure loses the device, which landing then reports.
        _ = flight.marker.as_ref().map(Marker::wait);
        self.land_through(flight.serial);
    }

    /// Resolves the events of what has finished.
    pub fn poll(&self) {
        let is_over = |flight: &Arc<Flight>| flight.marker.as_ref().is_none_or(Marker::is_reached);
        while let Some(flight) = self.oldest().filter(is_over) {
            self.land_through(flight.serial);
        }
    }

    /// Waits until there is room for more work.
    pub fn throttle(&self) {
        loop {
            let queue = lock(&self.queue);
            if queue.flights.len() <= MAX_FLIGHTS && queue.staged_bytes <= MAX_STAGED_BYTES {
                return;
            }
            drop(queue);
            self.oldest().inspect(|flight| self.wait(flight));
        }
    }

    /// Threads may land one flight at once. So events resolve in order, and yet under no lock.
    fn land_through(&self, serial: u64) {
        while let Some(flight) = self.oldest().filter(|flight| flight.serial <= serial) {
            self.resolve(&flight);
            let mut queue = lock(&self.queue);
            if queue.flights.pop_front_if(|front| front.serial == flight.serial).is_some() {
                queue.staged_bytes -= flight.batch.staged_bytes;
            }
        }
    }

    fn resolve(&self, flight: &Flight) {
        let (batch, health) = (&flight.batch, self.context.health());
        let mut words: &[u32] = &[];
        if health.is_ok() {
            batch.after.iter().for_each(|(flights, serial)| flights.land_through(*serial));
            self.stopwatch.read(&batch.laps);
            if let Some(receipt) = &flight.receipt {
                // SAFETY: the marker has been reached, so the copy to the receipt is done.
                words = bytemuck::cast_slice(unsafe { receipt.bytes() });
            }
        }
        for (index, (event, axis)) in batch.faults.iter().enumerate() {
            let is_bad = words.get(index).is_some_and(|&word| word != 0);
            event.resolve(if is_bad { Err(axis.out_of_range()) } else { health.clone() });
        }
        batch.event.resolve(health);
    }

    /// The completion thread: waits for the flights that nobody else does, until `close`.
    pub fn serve(&self) {
        while let Some(flight) = self.next_unattended() {
            self.wait(&flight);
        }
    }

    fn next_unattended(&self) -> Option<Arc<Flight>> {
        let mut queue = lock(&self.queue);
        loop {
            match queue.flights.iter().find(|flight| !flight.attended) {
                None if !queue.closed => {}
                found => return found.cloned(),
            }
            queue = self.wanted.wait(queue).unwrap_or_else(PoisonError::into_inner);
        }
    }

    pub fn close(&self) {
        lock(&self.queue).closed = true;
        self.wanted.notify_one();
    }
}
