//! Page-locked host memory, which a card reads and writes by itself.
//!
//! Situ allocates it and has the driver lock it. Memory from the driver would vanish with a lost
//! context, and take the CPU's pinned tensors along.

use std::alloc::{self, Layout};
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, Weak};

use cudarc::driver::sys::CU_MEMHOSTREGISTER_PORTABLE;
use situ_core::{Pinned, Result, error, lock};

use crate::context::Context;

/// A multiple of every system's page size, so that no two blocks share a page.
const GRANULE: usize = 64 << 10;
/// Locking pages is slow, so this much is kept for reuse.
const MAX_SPARE_BYTES: usize = 512 << 20;

/// The memory of every pinned tensor, by its address.
static TENSORS: Mutex<BTreeMap<usize, Weak<TensorBlock>>> = Mutex::new(BTreeMap::new());

/// Hands out [`Block`]s, and takes them back when they drop.
pub struct Pool {
    context: Arc<Context>,
    /// Oldest first.
    spare: Mutex<Vec<Pages>>,
}

struct Pages {
    context: Arc<Context>,
    start: *mut u8,
    layout: Layout,
    /// Where the driver refuses, copies still work, but may block their caller.
    locked: bool,
}

// SAFETY: it owns its bytes, and whoever writes them through `&self` promises not to race.
unsafe impl Send for Pages {}
// SAFETY: as for `Send`.
unsafe impl Sync for Pages {}

/// Host memory with stale contents. Whoever queues a copy holds it until that is done.
pub struct Block {
    pages: Option<Pages>,
    len: usize,
    pool: Arc<Pool>,
}

/// The elements of a pinned tensor.
pub struct TensorBlock(pub Block);

impl Pool {
    pub fn new(context: Arc<Context>) -> Arc<Pool> {
        Arc::new(Pool { context, spare: Mutex::default() })
    }

    pub fn take(self: &Arc<Pool>, len: usize) -> Result<Block> {
        let size = len.max(1).next_multiple_of(GRANULE.max((1 << len.max(1).ilog2()) / 8));
        let mut spare = lock(&self.spare);
        let found = spare.iter().rposition(|pages| pages.layout.size() == size);
        let found = found.map(|index| spare.remove(index));
        drop(spare);
        let pages = found.map_or_else(|| Pages::new(&self.context, size), Ok)?;
        Ok(Block { pages: Some(pages), len, pool: self.clone() })
    }

    /// Memory for a pinned tensor, if the system grants it.
    pub fn pin(self: &Arc<Pool>, len: usize) -> Option<Arc<TensorBlock>> {
        let is_locked = |block: &Block| block.pages.as_ref().is_some_and(|pages| pages.locked);
        let tensor = Arc::new(TensorBlock(self.take(len).ok().filter(is_locked)?));
        lock(&TENSORS).insert(tensor.0.start().addr(), Arc::downgrade(&tensor));
        Some(tensor)
    }
}

impl Pages {
    fn new(context: &Arc<Context>, size: usize) -> Result<Pages> {
        let no_room = || error!(OutOfMemory, "the host has no room for {size} bytes; drop tensors");
        let layout = Layout::from_size_align(size, GRANULE).map_err(|_| no_room())?;
        let cuda = context.enter()?;
        // SAFETY: the layout is not empty.
        let start = unsafe { alloc::alloc_zeroed(layout) };
        if start.is_null() {
            return Err(no_room());
        }
        // SAFETY: the range is one allocation, which is unregistered before it is freed.
        let status =
            unsafe { (cuda.cuMemHostRegister_v2)(start.cast(), size, CU_MEMHOSTREGISTER_PORTABLE) };
        Ok(Pages { context: context.clone(), start, layout, locked: status.is_success() })
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        // Until a lost context is destroyed, its copies may still be running. Then the pages leak.
        let is_unused = match self.context.enter() {
            // SAFETY: `new` registered this address.
            Ok(cuda) => unsafe {
                !self.locked || (cuda.cuMemHostUnregister)(self.start.cast()).is_success()
            },
            Err(_) => self.context.is_destroyed(),
        };
        if is_unused {
            // SAFETY: `new` allocated it with this layout, and no copy uses it.
            unsafe { alloc::dealloc(self.start, self.layout) };
        }
    }
}

impl Block {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn start(&self) -> *mut u8 {
        self.pages.as_ref().map_or(std::ptr::dangling_mut(), |pages| pages.start)
    }

    /// # Safety
    ///
    /// Nothing may write the block while the slice lives.
    pub unsafe fn bytes(&self) -> &[u8] {
        // SAFETY: the bytes are initialised, and the caller rules out writes.
        unsafe { std::slice::from_raw_parts(self.start(), self.len) }
    }

    /// # Safety
    ///
    /// Nothing else may use the block meanwhile.
    pub unsafe fn write(&self, offset: usize, bytes: &[u8]) {
        // SAFETY: the bytes are initialised, and the caller rules out other uses.
        let all = unsafe { std::slice::from_raw_parts_mut(self.start(), self.len) };
        all[offset..][..bytes.len()].copy_from_slice(bytes);
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        // Pages that are too large to keep must not push all the others out.
        let pages = self.pages.take().filter(|pages| pages.layout.size() <= MAX_SPARE_BYTES);
        let mut spare = lock(&self.pool.spare);
        spare.extend(pages);
        let mut kept = 0;
        let newest_evicted = spare.iter().rposition(|pages| {
            kept += pages.layout.size();
            kept > MAX_SPARE_BYTES
        });
        let evicted: Vec<_> = spare.drain(..newest_evicted.map_or(0, |index| index + 1)).collect();
        drop(spare);
        drop(evicted);
    }
}

impl TensorBlock {
    /// The pinned tensor that `bytes` are part of. It never changes, so holding it keeps them.
    pub fn holding(bytes: &[u8]) -> Option<Arc<TensorBlock>> {
        let wanted = bytes.as_ptr_range();
        let nearest = lock(&TENSORS).range(..=wanted.start.addr()).next_back()?.1.clone();
        let reaches = |block: &Block| wanted.end.addr() <= block.start().addr() + block.len;
        nearest.upgrade().filter(|tensor| reaches(&tensor.0))
    }
}

impl AsRef<[u8]> for TensorBlock {
    fn as_ref(&self) -> &[u8] {
        // SAFETY: `Pinned` memory is filled before anything reads it, and never again.
        unsafe { self.0.bytes() }
    }
}

impl Pinned for TensorBlock {
    unsafe fn fill(&self, offset: usize, bytes: &[u8]) {
        // SAFETY: the caller makes the same promise.
        unsafe { self.0.write(offset, bytes) }
    }
}

impl Drop for TensorBlock {
    fn drop(&mut self) {
        lock(&TENSORS).remove(&self.0.start().addr());
    }
}
