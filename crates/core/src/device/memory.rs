//! The buffer pool of one device.

mod allowance;
mod books;

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use self::books::Books;
use crate::device::{Backend, HostData, Stats, block_on};
use crate::kernel::Buffer;
use crate::{ErrorKind, Result, ensure, lock};

const SNUG_STEP: usize = 64 << 10;

/// Hands out buffers, and takes them back when their [`Storage`] drops.
///
/// A back end runs work in order, so a buffer is free as soon as its last use has been issued.
pub(crate) struct Pool {
    backend: Arc<dyn Backend>,
    device: String,
    books: Mutex<Books>,
    /// The data made since the engine last reset this.
    pub new_bytes: AtomicUsize,
}

/// A buffer in use.
pub(crate) struct Storage {
    pub buffer: Buffer,
    /// Adopted host data and borrowed buffers are never written or pooled.
    pub writable: bool,
    bytes: usize,
    pool: Arc<Pool>,
}

/// Rounds up by at most a sixteenth. Only equal sizes are reused, so a repeated sequence of
/// requests finds all its buffers the second time.
fn size_class(bytes: usize, max_step: usize) -> usize {
    let step = (1 << bytes.max(1).ilog2()) / 16;
    bytes.max(1).next_multiple_of(usize::clamp(step, 256, max_step))
}

impl Pool {
    pub fn new(backend: Arc<dyn Backend>, device: String) -> Arc<Pool> {
        Arc::new(Pool { backend, device, books: Mutex::default(), new_bytes: AtomicUsize::new(0) })
    }

    pub fn allocate(self: &Arc<Pool>, wanted: usize) -> Result<Storage> {
        self.allocate_within(wanted, usize::MAX)
    }

    /// For data from elsewhere. It is mostly weights, which would waste their slack for good.
    pub fn allocate_snug(self: &Arc<Pool>, wanted: usize) -> Result<Storage> {
        self.allocate_within(wanted, SNUG_STEP)
    }

    fn allocate_within(self: &Arc<Pool>, wanted: usize, max_step: usize) -> Result<Storage> {
        let (device, limit) = (&self.device, self.backend.capabilities().buffer_bytes / 16 * 16);
        ensure!(
            wanted <= limit,
            OutOfMemory,
            "a tensor of {wanted} bytes is past the largest buffer of {device}, {limit} bytes; \
             split it or use a narrower dtype"
        );
        let bytes = size_class(wanted, max_step).min(limit);
        let buffer = match self.reserve(bytes, true)? {
            Some(buffer) => buffer,
            None => self
                .allocate_fresh(bytes)
                .inspect_err(|_| lock(&self.books).live -= bytes as u64)?,
        };
        Ok(self.lend(buffer, bytes, true))
    }

    /// Uses `data` where it is, if the device can.
    pub fn adopt(self: &Arc<Pool>, data: &HostData) -> Result<Option<Storage>> {
        let Some(buffer) = self.backend.adopt(data) else { return Ok(None) };
        let bytes = (**data).as_ref().len();
        self.reserve(bytes, false)?;
        Ok(Some(self.lend(buffer, bytes, false)))
    }

    /// Uses an application's buffer, whose memory is not the pool's to count.
    pub fn borrow(self: &Arc<Pool>, buffer: Buffer) -> Storage {
        self.lend(buffer, 0, false)
    }

    /// Counts `bytes` as live. Returns a free buffer of that size, or makes room for a new one.
    fn reserve(&self, size: usize, reuse: bool) -> Result<Option<Buffer>> {
        let (mut books, bytes) = (lock(&self.books), size as u64);
        let (device, live, budget) = (&self.device, books.live, books.budget.unwrap_or(u64::MAX));
        ensure!(
            bytes <= budget.saturating_sub(live),
            OutOfMemory,
            "{bytes} more bytes would pass the memory budget of {device}: {live} of {budget} are \
             in use; drop tensors or raise it with `set_memory_budget`"
        );
        let (buffer, evicted) = books.take(size, reuse);
        drop(books);
        drop(evicted);
        Ok(buffer)
    }

    fn allocate_fresh(&self, bytes: usize) -> Result<Buffer> {
        let buffer = match self.backend.allocate(bytes) {
            Err(error) if error.kind() == ErrorKind::OutOfMemory => {
                self.empty_cache();
                // Freed buffers go back to the driver only once the work on them is done.
                _ = block_on("allocate", self.backend.submit_and_help());
                self.backend.allocate(bytes)
            }
            other => other,
        }?;
        lock(&self.books).allocations += 1;
        Ok(buffer)
    }

    fn lend(self: &Arc<Pool>, buffer: Buffer, bytes: usize, writable: bool) -> Storage {
        let mut books = lock(&self.books);
        books.peak = books.peak.max(books.live);
        self.new_bytes.fetch_add(bytes, Relaxed);
        Storage { buffer, writable, bytes, pool: self.clone() }
    }

    /// Until the result is dropped, the buffers that are freed are not evicted, within bounds.
    pub fn keep_buffers(self: &Arc<Pool>) -> impl Drop + Send + Sync + use<> {
        struct Keeping(Arc<Pool>);
        impl Drop for Keeping {
            fn drop(&mut self) {
                lock(&self.0.books).stop_keeping();
            }
        }
        lock(&self.books).start_keeping();
        Keeping(self.clone())
    }

    pub fn empty_cache(&self) {
        let evicted = lock(&self.books).empty();
        drop(evicted);
    }

    pub fn set_budget(&self, budget: Option<usize>) {
        lock(&self.books).budget = budget.map(|bytes| bytes as u64);
        if budget.is_some() {
            self.empty_cache();
        }
    }

    /// The pool's part of the device's stats.
    pub fn stats(&self) -> Stats {
        let books = lock(&self.books);
        Stats {
            allocations: books.allocations,
            live_bytes: books.live,
            cached_bytes: books.cached,
            peak_bytes: books.peak,
            ..Stats::default()
        }
    }
}

impl Storage {
    /// Whether the buffer is an application's.
    pub fn is_lent(&self) -> bool {
        !self.writable && self.bytes == 0
    }
}

impl Drop for Storage {
    fn drop(&mut self) {
        let kept = self.writable.then(|| self.buffer.clone());
        lock(&self.pool.books).give_back(self.bytes, kept);
    }
}
