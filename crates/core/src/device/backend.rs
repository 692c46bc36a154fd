//! What a back end does. It knows nothing of graphs, placement or gradients.

use std::any::Any;
use std::ops::Range;
use std::sync::Arc;

use crate::device::{Clock, Counters, Event, ShaderInfo, Timer};
use crate::kernel::{Buffer, CustomKernel, Kernel};
use crate::{Result, error};

/// Elements on the host that never change, aligned for their dtype.
pub type HostData = Arc<dyn AsRef<[u8]> + Send + Sync>;

/// Page-locked host memory, which is filled once and is [`HostData`] from then on.
pub trait Pinned: Any + AsRef<[u8]> + Send + Sync {
    /// Copies `bytes` to `offset`.
    ///
    /// # Safety
    ///
    /// Nothing else may use the memory meanwhile.
    unsafe fn fill(&self, offset: usize, bytes: &[u8]);
}

/// Gives a buffer of at least this many bytes, for use within one launch.
pub type Scratch<'a> = &'a mut dyn FnMut(usize) -> Result<Buffer>;

/// The limits that the planner keeps to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Capabilities {
    /// Whether the device computes in f64.
    pub f64: bool,
    /// The size of the largest buffer.
    pub buffer_bytes: usize,
    /// How much of a buffer one binding reaches. A larger view takes several bindings.
    pub binding_bytes: usize,
    /// The bindings that one kernel may use. Fusion leaves one free beside any primitive but
    /// `Map`, for scratch memory or a fault flag.
    pub bindings: usize,
}

/// An ordered stream of work on one device.
///
/// Uploads, launches and downloads take effect in the order of the calls. That lets the pool hand
/// a buffer out again while earlier work on it is still queued. No call panics, and none waits
/// for the device except to bound the work in flight. Events resolve in the order of the calls,
/// and after a [`submit`](Backend::submit) they do so with no further call.
pub trait Backend: Any + Send + Sync {
    /// The device's limits.
    fn capabilities(&self) -> Capabilities;

    /// The back end's running totals.
    fn counters(&self) -> &Counters;

    /// Makes a buffer with unspecified contents. `bytes` is a positive multiple of 16.
    fn allocate(&self, bytes: usize) -> Result<Buffer>;

    /// Wraps host data as a buffer without a copy, if the device can. It is never written.
    fn adopt(&self, _data: &HostData) -> Option<Buffer> {
        None
    }

    /// Host memory that the device reaches by itself, if it has such memory and the system agrees.
    fn allocate_pinned(&self, _bytes: usize) -> Option<Arc<dyn Pinned>> {
        None
    }

    /// Copies `bytes`, of any length, into `buffer` at `offset`, which is a multiple of 16.
    fn upload(&self, buffer: &Buffer, offset: usize, bytes: &[u8]) -> Result<Event>;

    /// Queues a copy of `bytes` to the host. The caller keeps the buffer unchanged until it has
    /// dropped the download.
    fn download(&self, buffer: &Buffer, bytes: Range<usize>) -> Result<Box<dyn Download>>;

    /// As `download`, for bytes that are bound for `target`. If the device puts them there by
    /// itself, [`Download::read`] passes nothing.
    fn download_pinned(
        &self,
        buffer: &Buffer,
        bytes: Range<usize>,
        _target: &Arc<dyn Pinned>,
    ) -> Result<Box<dyn Download>> {
        self.download(buffer, bytes)
    }

    /// Queues a copy of `bytes` from a buffer of `source` to the start of `target`, if that needs
    /// no stop on the host. It keeps its place in the order of both, and submits `source`.
    fn fetch(
        &self,
        _source: &dyn Backend,
        _buffer: &Buffer,
        _bytes: Range<usize>,
        _target: &Buffer,
    ) -> Option<Result<Event>> {
        None
    }

    /// Queues a kernel. Launches may share an event, but a bad index fails only its own launch,
    /// whose event has a [witness](Event::add_witness) until it resolves.
    fn launch(&self, kernel: Kernel, scratch: Scratch<'_>) -> Result<Event>;

    /// Plans `kernel` once for many launches, if that saves time. Its buffers are placeholders.
    fn prepare(&self, _kernel: &Kernel) -> Option<Box<dyn Prepared>> {
        None
    }

    /// Ends a series of [`Prepared`] launches, which the back end may have held back to issue as one.
    fn end_replay(&self) {}

    /// Checks a user's kernel against the device's limits and compiles it, so that a mistake shows
    /// at the call. Its buffers are placeholders.
    fn prepare_custom(&self, kernel: &CustomKernel) -> Result<()> {
        let name = kernel.shader.name.escape_debug();
        Err(error!(
            Unsupported,
            "kernel `{name}`: WGSL runs only on a GPU; move an input with `.to(\"gpu\")`"
        ))
    }

    /// Queues a user's kernel, with bounds checks and zeroed workgroup memory. There is a timer
    /// only as for [`launch_timed`](Backend::launch_timed).
    fn launch_custom(&self, kernel: &CustomKernel, _timer: Option<&Timer>) -> Result<Event> {
        self.prepare_custom(kernel).map(|()| self.submit())
    }

    /// The clock of a profile. With the host's, the engine does the timing.
    fn clock(&self) -> Clock {
        Clock::Host
    }

    /// As `launch`, for a back end with a [`clock`](Backend::clock) of its own.
    fn launch_timed(&self, kernel: Kernel, scratch: Scratch<'_>, _timer: &Timer) -> Result<Event> {
        self.launch(kernel, scratch)
    }

    /// What each dispatch of `kernel` would run. Its buffers may be placeholders.
    fn describe(&self, _kernel: &Kernel, _with_source: bool) -> Vec<ShaderInfo> {
        Vec::new()
    }

    /// Starts all queued work. The event resolves when it is done; a bad index does not fail it.
    fn submit(&self) -> Event;

    /// Resolves the events of work that has finished, without waiting.
    fn poll(&self);

    /// As `submit`, from a thread that is about to block, so the back end may work on that thread.
    fn submit_and_help(&self) -> Event {
        self.submit()
    }

    /// An error if the device is lost. All its other calls and unresolved events then fail too.
    fn health(&self) -> Result<()> {
        Ok(())
    }
}

/// A kernel that a back end has [planned](Backend::prepare).
pub trait Prepared: Send + Sync {
    /// As [`Backend::launch`] on the same `backend`, with a buffer for each of the kernel's
    /// [views](Kernel::views).
    fn launch(
        &self,
        backend: &dyn Backend,
        buffers: &[&Buffer],
        constants: &[u64],
        scratch: Scratch<'_>,
    ) -> Result<Event>;
}

/// Bytes on their way to the host.
pub trait Download: Send + Sync {
    /// Resolves when the bytes have arrived.
    fn event(&self) -> Event;

    /// Passes the bytes to `sink` in order, once the event has succeeded. Every piece but the last
    /// is a multiple of 16 bytes long.
    fn read(&self, sink: &mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()>;
}
