//! The calls whose events resolve together.

use std::sync::Arc;

use js_sys::{Array, Uint8Array};
use situ_core::{Buffer, Error, ErrorKind, Event, IndexedAxis, LEAN, Result, Timer, error, lock};
use wasm_bindgen::{JsCast, JsValue};
use wasm_bindgen_futures::{JsFuture, spawn_local};

use super::{Gpu, number};

/// Enough to spread the cost of a submission, and few enough to start the GPU early.
const MAX_DISPATCHES: usize = 64;
/// Multiply-adds that a slow GPU finishes well within a watchdog's two seconds.
pub const MAX_COST: u64 = 1 << 33;
/// The distance between fault words, which suits every device's alignment of bindings.
const SLOT_BYTES: usize = 256;

#[derive(Default)]
pub struct Batch {
    /// Each with the axis that its fault word speaks of. The last of those without is shared.
    events: Vec<(Event, Option<IndexedAxis>)>,
    /// The buffer of the fault words, a slot for each event that has an axis.
    status: Option<Buffer>,
    /// Of pipelines that are still being compiled, or were refused.
    pub checks: Vec<Event>,
    pub timers: Vec<Timer>,
    pub dispatches: usize,
    pub cost: u64,
}

impl Batch {
    /// An event for what is recorded so far, shared with its neighbours.
    pub fn event(&mut self) -> Event {
        match self.events.last() {
            Some((shared, None)) => shared.clone(),
            _ => self.events.push_mut((Event::default(), None)).0.clone(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.events.is_empty()
    }

    pub fn is_full(&self) -> bool {
        self.dispatches >= MAX_DISPATCHES || self.cost >= MAX_COST
    }

    fn slots(&self) -> usize {
        self.events.iter().filter(|(_, axis)| axis.is_some()).count()
    }
}

impl Gpu {
    /// An event for one launch, with the buffer and the offset of its fault word.
    pub fn watch(&self, batch: &mut Batch, axis: IndexedAxis) -> (Event, [u32; 2]) {
        let offset = batch.slots() * SLOT_BYTES;
        let status = batch.status.get_or_insert_with(|| {
            // Later work may read a word for as long as it holds the buffer.
            let mut all = lock(&self.statuses);
            let status = match all.iter().find(|status| Arc::strong_count(status) == 1) {
                Some(free) => free.clone(),
                None => all.push_mut(self.buffer(MAX_DISPATCHES * SLOT_BYTES)).clone(),
            };
            self.queue.clear(number(&status));
            status
        });
        let event = Event::default();
        event.add_witness(status.clone(), offset);
        batch.events.push((event.clone(), Some(axis)));
        (event, [number(status), offset as u32])
    }

    /// Ends the open batch, whose events then resolve with no further call.
    pub fn flush(&self, batch: &mut Batch) {
        *lock(&self.newest) = Some(batch.event());
        let read = |status| self.queue.read(number(status), 0, batch.slots() * SLOT_BYTES).ok();
        let words = batch.status.as_ref().and_then(read);
        let stamps = (!LEAN && !batch.timers.is_empty()).then(|| self.queue.stamps());
        let (finished, flight) = (JsFuture::from(self.queue.finish()), self.flights.clone());
        let Batch { events, checks, timers, .. } = std::mem::take(batch);
        self.counters.submits.add(1);
        spawn_local(async move {
            let mut verdict = outcome(finished.await);
            for check in checks {
                // A pipeline is settled before any batch that uses it is sent.
                verdict = verdict.and(check.outcome().cloned().unwrap_or(Ok(())));
            }
            drop(flight);
            stamps.filter(|_| verdict.is_ok()).inspect(|stamps| deliver(stamps, &timers));
            let mut offsets = (0..).step_by(SLOT_BYTES);
            for (event, axis) in events {
                let mut is_set = || words.as_ref().zip(offsets.next()).is_some_and(is_not_zero);
                let fault = axis.filter(|_| is_set()).map(|axis| axis.out_of_range());
                event.resolve(verdict.clone().and(fault.map_or(Ok(()), Err)));
            }
        });
    }
}

fn is_not_zero((words, offset): (&Uint8Array, u32)) -> bool {
    (offset..offset + 4).any(|at| words.get_index(at) != 0)
}

fn deliver(stamps: &Uint8Array, timers: &[Timer]) {
    let stamps = stamps.to_vec();
    for (timer, pair) in timers.iter().zip(stamps.as_chunks::<8>().0.chunks_exact(2)) {
        timer.record(u64::from_le_bytes(pair[0]), u64::from_le_bytes(pair[1]));
    }
}

/// The two parts of the failure that one of the queue's promises gave, if it did.
pub fn failure(settled: Result<JsValue, JsValue>) -> Option<(JsValue, String)> {
    let parts: Array = settled.ok()?.dyn_into().ok()?;
    Some((parts.get(0), parts.get(1).as_string()?))
}

fn outcome(settled: Result<JsValue, JsValue>) -> Result<()> {
    let Some((kind, message)) = failure(settled) else { return Ok(()) };
    Err(match kind.as_string().as_deref() {
        Some("OutOfMemory") => Error::new(ErrorKind::OutOfMemory, message),
        Some("Argument") => Error::new(ErrorKind::Argument, message),
        Some("DeviceLost") => Error::new(ErrorKind::DeviceLost, message),
        _ => error!(Shader, "the GPU refused some work: {message}; use `cpu`, and report this"),
    })
}
