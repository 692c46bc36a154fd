//! The buffer pool of one device.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use rustc_hash::FxHashMap;

use crate::{Backend, Buffer, ErrorKind, HostData, Result, Stats, block_on, ensure, lock};

/// Free buffers may always take this much, and otherwise twice the most that was ever live.
const MIN_CACHE_BYTES: usize = 256 << 20;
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

#[derive(Default)]
struct Books {
    /// By size, each with the time it came back, oldest first.
    free: FxHashMap<usize, VecDeque<(Buffer, u64)>>,
    clock: u64,
    allocations: u64,
    live: usize,
    cached: usize,
    peak: usize,
    budget: Option<usize>,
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
            None => self.allocate_fresh(bytes).inspect_err(|_| lock(&self.books).live -= bytes)?,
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
    fn reserve(&self, bytes: usize, reuse: bool) -> Result<Option<Buffer>> {
        let mut books = lock(&self.books);
        let (device, live, budget) = (&self.device, books.live, books.budget.unwrap_or(usize::MAX));
        ensure!(
            bytes <= budget.saturating_sub(live),
            OutOfMemory,
            "{bytes} more bytes would pass the memory budget of {device}: {live} of {budget} are \
             in use; drop tensors or raise it with `set_memory_budget`"
        );
        books.live += bytes;
        if reuse && let Some((buffer, _)) = books.free.get_mut(&bytes).and_then(VecDeque::pop_back)
        {
            books.cached -= bytes;
            return Ok(Some(buffer));
        }
        let room = MIN_CACHE_BYTES.max(books.peak.saturating_mul(2)).min(budget - books.live);
        let evicted = books.evict_down_to(room);
        drop(books);
        drop(evicted);
        Ok(None)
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

    pub fn empty_cache(&self) {
        let evicted = lock(&self.books).evict_down_to(0);
        drop(evicted);
    }

    pub fn set_budget(&self, budget: Option<usize>) {
        lock(&self.books).budget = budget;
        if budget.is_some() {
            self.empty_cache();
        }
    }

    /// The pool's part of the device's stats.
    pub fn stats(&self) -> Stats {
        let books = lock(&self.books);
        Stats {
            allocations: books.allocations,
            live_bytes: books.live as u64,
            cached_bytes: books.cached as u64,
            peak_bytes: books.peak as u64,
            ..Stats::default()
        }
    }
}

impl Books {
    /// Removes the buffers that have been free longest. The caller drops them outside the lock.
    fn evict_down_to(&mut self, bytes: usize) -> Vec<Buffer> {
        let mut evicted = Vec::new();
        while self.cached > bytes {
            self.free.retain(|_, buffers| !buffers.is_empty());
            let oldest = self.free.iter_mut().min_by_key(|(_, buffers)| buffers[0].1);
            let Some((size, buffers)) = oldest else { break };
            evicted.extend(buffers.pop_front().map(|(buffer, _)| buffer));
            self.cached -= size;
        }
        evicted
    }
}

impl Drop for Storage {
    fn drop(&mut self) {
        let books = &mut *lock(&self.pool.books);
        books.live -= self.bytes;
        if self.writable {
            books.clock += 1;
            books.cached += self.bytes;
            books.free.entry(self.bytes).or_default().push_back((self.buffer.clone(), books.clock));
        }
    }
}
