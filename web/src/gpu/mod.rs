//! The package's WebGPU back end. It plans and keeps the events, and `js/gpu` calls the browser.
//!
//! wgpu cannot compile a shader in the background, or take bytes, a buffer or a device from a page.

mod batch;
pub mod interop;
mod launch;
mod queue;

use std::ops::Range;
use std::sync::{Arc, Mutex};

use js_sys::Uint8Array;
use rustc_hash::FxHashMap;
use situ_core::{Backend, Buffer, Capabilities, Clock, Counters, CustomKernel, Download, Error};
use situ_core::{ErrorKind, Event, Kernel, LEAN, Prepared, Result, Scratch, ShaderInfo, Timer};
use situ_core::{error, lock};
use situ_shaders::{Plans, Shader, Target};

use batch::{Batch, MAX_COST};
use launch::Pipeline;
pub use queue::Queue;

/// A batch is sent once it has uploaded this much, since the browser holds the bytes until then.
const UPLOAD_BYTES: u64 = 2 << 20;
/// The bytes of a download pass through wasm's memory in pieces of this size.
const PIECE_BYTES: usize = 1 << 20;

pub struct Gpu {
    queue: Queue,
    target: Target,
    counters: Counters,
    pipelines: Mutex<FxHashMap<Shader, Pipeline>>,
    plans: Plans<Pipeline>,
    batch: Mutex<Batch>,
    /// Buffers for fault words.
    statuses: Mutex<Vec<Buffer>>,
    /// Each unfinished batch holds a clone.
    flights: Arc<()>,
    /// The event of the newest batch.
    newest: Mutex<Option<Event>>,
}

/// What a [`Buffer`] of this back end holds.
struct Storage(Queue, u32);

impl Drop for Storage {
    fn drop(&mut self) {
        self.0.free(self.1);
    }
}

/// What the queue knows `buffer` by.
fn number(buffer: &Buffer) -> u32 {
    buffer.downcast_ref::<Storage>().expect("the engine keeps a buffer on its device").1
}

impl Gpu {
    pub fn new(queue: Queue) -> Gpu {
        let (counters, pipelines, plans, batch, statuses, flights, newest) = Default::default();
        let target = queue.target();
        Gpu { queue, target, counters, pipelines, plans, batch, statuses, flights, newest }
    }

    fn buffer(&self, bytes: usize) -> Buffer {
        Arc::new(Storage(self.queue.clone(), self.queue.allocate(bytes)))
    }

    /// The event of a call that has been recorded, and that uploaded so many bytes.
    fn end_call(&self, batch: &mut Batch, uploaded: usize) -> Event {
        batch.cost = batch.cost.saturating_add(uploaded as u64 * (MAX_COST / UPLOAD_BYTES));
        let event = batch.event();
        if batch.is_full() {
            self.flush(batch);
        }
        event
    }

    /// Queues a copy to an array outside wasm's memory.
    fn read(&self, buffer: &Buffer, bytes: Range<usize>) -> Result<Readback> {
        self.health()?;
        let len = bytes.len();
        let bytes = self.queue.read(number(buffer), bytes.start, len);
        let bytes =
            bytes.map_err(|_| error!(OutOfMemory, "the page has no room for {len} bytes"))?;
        Ok(Readback { event: self.end_call(&mut lock(&self.batch), 0), bytes })
    }
}

impl Backend for Gpu {
    fn capabilities(&self) -> Capabilities {
        self.queue.capabilities(&self.target)
    }

    fn counters(&self) -> &Counters {
        &self.counters
    }

    fn allocate(&self, bytes: usize) -> Result<Buffer> {
        self.health().map(|()| self.buffer(bytes))
    }

    fn upload(&self, buffer: &Buffer, offset: usize, bytes: &[u8]) -> Result<Event> {
        self.health()?;
        self.queue.write(number(buffer), offset, bytes);
        Ok(self.end_call(&mut lock(&self.batch), bytes.len()))
    }

    fn download(&self, buffer: &Buffer, bytes: Range<usize>) -> Result<Box<dyn Download>> {
        Ok(Box::new(self.read(buffer, bytes)?))
    }

    fn launch(&self, kernel: Kernel, scratch: Scratch<'_>) -> Result<Event> {
        self.run(&kernel, scratch, None)
    }

    fn prepare(&self, kernel: &Kernel) -> Option<Box<dyn Prepared>> {
        if LEAN { None } else { self.plan_ahead(kernel) }
    }

    fn prepare_custom(&self, kernel: &CustomKernel) -> Result<()> {
        self.compile_custom(kernel).map(drop)
    }

    fn launch_custom(&self, kernel: &CustomKernel, timer: Option<&Timer>) -> Result<Event> {
        self.run_custom(kernel, timer)
    }

    fn clock(&self) -> Clock {
        if !LEAN && self.queue.has("timestamp-query") { Clock::Timestamps } else { Clock::Host }
    }

    fn launch_timed(&self, kernel: Kernel, scratch: Scratch<'_>, timer: &Timer) -> Result<Event> {
        self.run(&kernel, scratch, Some(timer))
    }

    fn describe(&self, kernel: &Kernel, with_source: bool) -> Vec<ShaderInfo> {
        if LEAN { Vec::new() } else { situ_shaders::describe(kernel, &self.target, with_source) }
    }

    fn submit(&self) -> Event {
        let batch = &mut *lock(&self.batch);
        if !batch.is_empty() {
            self.flush(batch);
        }
        let unresolved = lock(&self.newest).clone().filter(|event| event.outcome().is_none());
        unresolved.unwrap_or_else(|| Event::resolved(self.health()))
    }

    fn poll(&self) {}

    fn health(&self) -> Result<()> {
        self.queue.loss().map_or(Ok(()), |advice| Err(Error::new(ErrorKind::DeviceLost, advice)))
    }
}

struct Readback {
    event: Event,
    bytes: Uint8Array,
}

impl Download for Readback {
    fn event(&self) -> Event {
        self.event.clone()
    }

    fn read(&self, sink: &mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()> {
        let mut starts = (0..self.bytes.length()).step_by(PIECE_BYTES);
        starts.try_for_each(|at| sink(&self.bytes.subarray(at, at + PIECE_BYTES as u32).to_vec()))
    }
}
