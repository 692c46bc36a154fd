//! A device's one stream of work.
//!
//! Calls reach the card at once. A submission only puts a marker behind them, so that their events
//! can resolve.

use std::sync::{Arc, Mutex};

use cudarc::driver::sys::{CUdeviceptr, CUstream, CUstream_st};
use situ_core::{Counters, Event, IndexedAxis, Result, error, lock};

use crate::context::{Context, Entered};
use crate::flights::{Batch, Flight, Flights};
use crate::graphs::Graphs;
use crate::library::Handle;
use crate::marker::{Kind, Marker, Markers};
use crate::memory::Memory;
use crate::pinned::{self, Block};

/// A batch is submitted after this many calls, each of which may take a fault word,
const MAX_CALLS: usize = 256;
/// or once it holds this much staging memory.
const MAX_STAGED_BYTES: usize = 4 << 20;

pub struct Stream {
    pub context: Arc<Context>,
    pub markers: Arc<Markers>,
    pub pinned: Arc<pinned::Pool>,
    pub flights: Arc<Flights>,
    pub counters: Counters,
    /// For reading what has been computed already, without waiting behind later work.
    pub side: Handle<CUstream_st>,
    raw: Handle<CUstream_st>,
    /// Held while the stream is given work, so that a marker follows all the calls of its batch.
    open: Mutex<Batch>,
    /// It is taken after `open`.
    pub graphs: Mutex<Graphs>,
    /// The last is the open batch's: zero, except where a launch has met a bad index. The others
    /// are earlier batches', which later work may read for as long as they are held.
    fault_words: Mutex<Vec<Arc<Memory>>>,
}

/// One call's turn on the stream.
pub struct Turn<'a> {
    pub cuda: &'a Entered<'a>,
    pub stream: CUstream,
    pub batch: &'a mut Batch,
    pub markers: &'a Arc<Markers>,
    /// What a kernel sets when it meets a bad index.
    pub fault_word: CUdeviceptr,
}

impl Stream {
    pub fn new(context: Context) -> Result<Stream> {
        let context = Arc::new(context);
        let (cuda, fault_words) = (context.enter()?, Memory::new(&context, 4 * MAX_CALLS)?);
        let (raw, side) = (cuda.new_stream()?, cuda.new_stream()?);

        let flights = Arc::new(Flights::new(context.clone()));
        let served = flights.clone();
        situ_core::exit::wait_at_exit();
        std::thread::Builder::new()
            .name("situ-cuda".into())
            .spawn(move || served.serve())
            .map_err(|cause| {
                error!(OutOfMemory, "cannot start a thread for CUDA: {cause}; raise the limits")
            })?;
        Ok(Stream {
            markers: Markers::new(context.clone()),
            pinned: pinned::Pool::new(context.clone()),
            context: context.clone(),
            counters: Counters::default(),
            open: Mutex::default(),
            graphs: Mutex::default(),
            flights,
            side,
            raw,
            fault_words: Mutex::new(vec![Arc::new(fault_words)]),
        })
    }

    /// Lets `work` queue calls, and gives their event. A set fault word fails it as `indexed` says.
    pub fn queue(
        &self,
        indexed: Option<IndexedAxis>,
        work: impl FnOnce(&mut Turn) -> Result<()>,
    ) -> Result<Event> {
        self.take_turn(indexed, |turn| {
            self.release_held();
            turn.batch.calls += 1;
            work(turn)
        })
    }

    /// Queues the launches that were held back for a graph. The caller has the turn.
    fn release_held(&self) {
        lock(&self.graphs).release(&self.context, self.raw.0);
    }

    /// As `queue`, for `work` that only adds to the `graphs`. All of one graph count as one call.
    pub fn take_turn(
        &self,
        indexed: Option<IndexedAxis>,
        work: impl FnOnce(&mut Turn) -> Result<()>,
    ) -> Result<Event> {
        self.flights.throttle();
        let cuda = self.context.enter()?;
        let batch = &mut *lock(&self.open);
        let event = if indexed.is_some() { Event::default() } else { batch.event.clone() };
        let mut fault_word = 0;
        if let Some(axis) = indexed {
            let (words, offset) = (self.words_of(&cuda, batch)?, 4 * batch.faults.len());
            fault_word = words.address + offset as CUdeviceptr;
            event.add_witness(words, offset);
            batch.faults.push((event.clone(), axis));
        }
        let (stream, markers) = (self.raw.0, &self.markers);
        let queued = work(&mut Turn { cuda: &cuda, stream, batch, markers, fault_word });
        batch.calls = batch.calls.max(batch.faults.len()).max(1);
        if batch.calls >= MAX_CALLS || batch.staged_bytes >= MAX_STAGED_BYTES {
            self.flush(batch, false);
        }
        queued.map(|()| event)
    }

    /// The fault words of the open batch. Its first launch that may fault takes some, and clears them.
    fn words_of(&self, cuda: &Entered, batch: &Batch) -> Result<Arc<Memory>> {
        let all = &mut *lock(&self.fault_words);
        if batch.faults.is_empty() {
            let words = match all.iter().position(|words| Arc::strong_count(words) == 1) {
                Some(free) => all.swap_remove(free),
                None => Arc::new(Memory::new(&self.context, 4 * MAX_CALLS)?),
            };
            let address = all.push_mut(words).address;
            // SAFETY: the words and the stream are of the current context.
            cuda.insist(unsafe { (cuda.cuMemsetD32Async)(address, 0, MAX_CALLS, self.raw.0) })?;
        }
        Ok(all[all.len() - 1].clone())
    }

    /// Submits the open batch. Gives the newest flight, unless all have landed.
    pub fn submit(&self) -> Option<Arc<Flight>> {
        let batch = &mut *lock(&self.open);
        if batch.calls > 0 { Some(self.flush(batch, false)) } else { self.flights.newest() }
    }

    /// Submits the open batch, and waits on this thread until everything has landed.
    pub fn finish(&self) {
        let mut batch = lock(&self.open);
        if batch.calls > 0 || self.flights.newest().is_some() {
            let flight = self.flush(&mut batch, true);
            drop(batch);
            self.flights.wait(&flight);
        }
    }

    fn flush(&self, batch: &mut Batch, attended: bool) -> Arc<Flight> {
        self.release_held();
        let batch = std::mem::take(batch);
        self.counters.submits.add(usize::from(batch.calls > 0));
        let mut receipt = None;
        let marker = self.seal(batch.faults.len(), &mut receipt, attended);
        let marker = marker.map_err(|error| self.context.lose(&error.to_string())).ok();
        self.flights.push(batch, marker, receipt, attended)
    }

    /// Queues the end of a batch: its fault words go to a receipt.
    fn seal(&self, faults: usize, receipt: &mut Option<Block>, attended: bool) -> Result<Marker> {
        let (cuda, stream) = (self.context.enter()?, self.raw.0);
        if let Some(words) = lock(&self.fault_words).last().filter(|_| faults > 0) {
            let target = receipt.insert(self.pinned.take(4 * faults)?).start().cast();
            // SAFETY: both ranges hold this many words, and the flight keeps the receipt.
            cuda.insist(unsafe {
                (cuda.cuMemcpyDtoHAsync_v2)(target, words.address, 4 * faults, stream)
            })?;
        }
        self.markers.record(&cuda, stream, if attended { Kind::Spinning } else { Kind::Sleeping })
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        self.submit();
        self.flights.close();
    }
}
