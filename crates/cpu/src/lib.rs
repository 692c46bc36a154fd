//! Situ's threaded SIMD back end.
//!
//! This crate is internal and changes without notice. Depend on `situ` instead.

mod bulk;
#[cfg(any(target_os = "linux", target_os = "android"))]
mod container;
mod element;
mod interpreter;
mod kernels;
mod matrix;
mod memory;
mod product;
mod quant;
mod remap;
mod simd;
mod stream;
mod threads;
mod view;

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use situ_core::{
    Backend, Buffer, Capabilities, Counters, Download, Event, HostData, Kernel, Result, Scratch,
    ensure,
};

pub use bulk::append;
#[cfg(any(target_os = "linux", target_os = "android"))]
pub use container::read_limits_under;
use memory::Memory;
pub use memory::{advise_huge_pages, require_room};
pub use quant::interleave;
use stream::{Stream, Work};
use threads::Resources;

/// Once uploads of this much have been queued, one waits rather than hold a second copy of its bytes.
const QUEUED_UPLOAD_BYTES: usize = 1 << 20;

/// The host's processor as a device.
pub struct Cpu {
    stream: Stream,
    counters: Counters,
    queued_bytes: AtomicUsize,
}

/// The instruction set and threads in use, such as "AVX-512, 2 threads".
pub fn describe() -> String {
    let Resources { level, threads } = Resources::detect();
    format!("{}, {threads} thread{}", simd::name(level), if threads == 1 { "" } else { "s" })
}

impl Cpu {
    /// Opens the device. Threads start when they are first needed.
    pub fn new() -> Cpu {
        Cpu::using(Resources::detect())
    }

    /// A named device for each instruction set that this processor has, from the best down.
    pub fn variants(threads: usize) -> Vec<(&'static str, Cpu)> {
        let open = |level| (simd::name(level), Cpu::using(Resources { level, threads }));
        simd::levels().into_iter().map(open).collect()
    }

    fn using(resources: Resources) -> Cpu {
        Cpu {
            stream: Stream::new(resources),
            counters: Counters::default(),
            queued_bytes: 0.into(),
        }
    }
}

impl Default for Cpu {
    fn default() -> Cpu {
        Cpu::new()
    }
}

impl Backend for Cpu {
    fn capabilities(&self) -> Capabilities {
        let bytes = memory::largest();
        Capabilities { f64: true, buffer_bytes: bytes, binding_bytes: usize::MAX, bindings: 16 }
    }

    fn counters(&self) -> &Counters {
        &self.counters
    }

    fn allocate(&self, bytes: usize) -> Result<Buffer> {
        Memory::allocate(bytes)
    }

    fn adopt(&self, data: &HostData) -> Option<Buffer> {
        Some(Memory::adopt(data))
    }

    fn upload(&self, buffer: &Buffer, offset: usize, bytes: &[u8]) -> Result<Event> {
        check_range(buffer, offset..offset.saturating_add(bytes.len()))?;
        if self.queued_bytes.load(Relaxed) + bytes.len() > QUEUED_UPLOAD_BYTES {
            self.queued_bytes.store(0, Relaxed);
            return Ok(self.stream.upload_now(buffer, offset, bytes));
        }
        let event =
            self.stream.push(Work::Upload { buffer: buffer.clone(), offset, bytes: bytes.into() });
        if !cfg!(target_family = "wasm") && event.outcome().is_none() {
            self.queued_bytes.fetch_add(bytes.len(), Relaxed);
        }
        Ok(event)
    }

    fn download(&self, buffer: &Buffer, bytes: Range<usize>) -> Result<Box<dyn Download>> {
        check_range(buffer, bytes.clone())?;
        Ok(Box::new(InPlace { buffer: buffer.clone(), bytes, event: self.stream.push(Work::Mark) }))
    }

    fn launch(&self, kernel: Kernel, _: Scratch<'_>) -> Result<Event> {
        self.counters.dispatches.add(1);
        Ok(self.stream.push(Work::Kernel(kernel)))
    }

    fn submit(&self) -> Event {
        self.counters.submits.add(1);
        self.stream.submit()
    }

    fn poll(&self) {}

    fn submit_and_help(&self) -> Event {
        self.counters.submits.add(1);
        self.stream.help()
    }
}

fn check_range(buffer: &Buffer, range: Range<usize>) -> Result<()> {
    let size = Memory::of(buffer).size();
    let fits = range.start <= range.end && range.end <= size;
    ensure!(fits, Argument, "bytes {range:?} lie outside a cpu buffer of {size} bytes");
    Ok(())
}

/// A download that reads the buffer itself.
struct InPlace {
    buffer: Buffer,
    bytes: Range<usize>,
    event: Event,
}

impl Download for InPlace {
    fn event(&self) -> Event {
        self.event.clone()
    }

    fn read(&self, sink: &mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()> {
        ensure!(self.event.outcome().is_some(), WouldBlock, "a download was read before its event");
        // SAFETY: earlier work has finished, and the caller queues no write while `self` lives.
        sink(&unsafe { Memory::of(&self.buffer).bytes() }[self.bytes.clone()])
    }
}
