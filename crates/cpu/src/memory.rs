//! Buffers, and the scratch memory that each thread keeps for its kernels.

use std::alloc::{self, Layout};
use std::cell::RefCell;
use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};

use bytemuck::Pod;
use situ_core::{Buffer, HostData, Result, error};

const CACHE_LINE: usize = 64;
const HUGE_PAGE: usize = 2 << 20;
/// A thread keeps this many scratch allocations, of at most this size.
const SPARES: usize = 12;
const SPARE_BYTES: usize = 2 << 20;

/// The bytes in all allocations. A system that overcommits would grant more than it has, and
/// kill the process when they are touched.
static ALLOCATED: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    static SPARE: RefCell<Vec<Allocation>> = const { RefCell::new(Vec::new()) };
}

/// The most memory that this process could ever use.
pub fn capacity() -> usize {
    static CAPACITY: LazyLock<usize> = LazyLock::new(|| {
        usable_bytes().and_then(|bytes| bytes.try_into().ok()).unwrap_or(usize::MAX)
    });
    *CAPACITY
}

/// The size of the largest buffer.
pub fn largest() -> usize {
    capacity().min(isize::MAX as usize) & !(CACHE_LINE - 1)
}

/// Refuses memory that a container's limit leaves no room for. The caller fills it at once.
pub fn require_room(bytes: usize) -> Result<()> {
    cfg_select! {
        any(target_os = "linux", target_os = "android") => {
            crate::container::current().map_or(Ok(()), |container| container.grant(bytes, || ()))
        }
        _ => {
            let _ = bytes;
            Ok(())
        }
    }
}

/// Physical memory and swap, or a container's share, where the allocator does not keep to them.
fn usable_bytes() -> Option<u64> {
    cfg_select! {
        any(target_os = "linux", target_os = "android") => {
            let (memory, swap) = crate::container::installed()?;
            Some(crate::container::current().map_or(memory + swap, |container| container.limit()))
        }
        target_os = "macos" => {
            // SAFETY: `sysconf` has no preconditions.
            let (pages, page) = unsafe {
                (libc::sysconf(libc::_SC_PHYS_PAGES), libc::sysconf(libc::_SC_PAGESIZE))
            };
            // Swap grows on demand there, so it is taken to be as large again.
            Some(2 * u64::try_from(pages).ok()? * u64::try_from(page).ok()?)
        }
        _ => { None }
    }
}

/// Asks for huge pages under large memory that is still untouched. Filling it is then several
/// times faster, as it takes far fewer page faults.
pub fn advise_huge_pages<T>(memory: &[MaybeUninit<T>]) {
    let skipped = memory.as_ptr().addr().wrapping_neg() % HUGE_PAGE;
    let size = size_of_val(memory).saturating_sub(skipped) / HUGE_PAGE * HUGE_PAGE;
    if size > 0 {
        // SAFETY: the range lies within `memory`, and the advice changes none of its contents.
        #[cfg(target_os = "linux")]
        unsafe {
            libc::madvise(
                memory.as_ptr().byte_add(skipped).cast_mut().cast(),
                size,
                libc::MADV_HUGEPAGE,
            );
        }
    }
}

/// Initialised bytes that start on a cache line.
pub struct Allocation {
    base: *mut u8,
    layout: Layout,
    start: *mut u8,
    size: usize,
}

// SAFETY: it owns its bytes, and whoever reaches them through `&self` promises not to race.
unsafe impl Send for Allocation {}
// SAFETY: as for `Send`.
unsafe impl Sync for Allocation {}

impl Allocation {
    fn new(size: usize) -> Result<Allocation> {
        #[cfg(any(target_os = "linux", target_os = "android"))]
        if let Some(container) = crate::container::current() {
            // A container counts only the pages that have been touched.
            let touch = |allocation: &Allocation| {
                for offset in (0..size).step_by(4096) {
                    // SAFETY: the byte lies within the allocation, which nothing else has yet.
                    unsafe { allocation.start.add(offset).write_volatile(0) };
                }
            };
            return container.grant(size, || Allocation::untouched(size).inspect(touch))?;
        }
        Allocation::untouched(size)
    }

    fn untouched(size: usize) -> Result<Allocation> {
        let refusal = || {
            let used = ALLOCATED.load(Relaxed);
            error!(
                OutOfMemory,
                "cpu: cannot allocate {size} bytes beside the {used} in use; \
                 drop some tensors or use smaller ones"
            )
        };
        // Aligning by hand lets the allocator use `calloc`, which need not touch fresh pages.
        let is_huge = cfg!(target_os = "linux") && size >= 2 * HUGE_PAGE;
        let align = if is_huge { HUGE_PAGE } else { CACHE_LINE };
        let layout = Layout::array::<u8>(size.saturating_add(align)).map_err(|_| refusal())?;
        let grown = |used: usize| used.checked_add(size).filter(|&total| total <= capacity());
        ALLOCATED.try_update(Relaxed, Relaxed, grown).map_err(|_| refusal())?;
        // SAFETY: the layout is not empty.
        let base = unsafe { alloc::alloc_zeroed(layout) };
        if base.is_null() {
            ALLOCATED.fetch_sub(size, Relaxed);
            return Err(refusal());
        }
        let start = base.map_addr(|address| address.next_multiple_of(align));
        // SAFETY: the range lies within the allocation, which nothing else has yet.
        advise_huge_pages::<u8>(unsafe { std::slice::from_raw_parts(start.cast(), size) });
        Ok(Allocation { base, layout, start, size })
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        // SAFETY: `new` allocated `base` with this layout.
        unsafe { alloc::dealloc(self.base, self.layout) };
        ALLOCATED.fetch_sub(self.size, Relaxed);
    }
}

/// What a [`Buffer`] of this back end is.
pub enum Memory {
    Owned(Allocation),
    Adopted(HostData),
}

impl Memory {
    pub fn allocate(size: usize) -> Result<Buffer> {
        Ok(Arc::new(Memory::Owned(Allocation::new(size)?)))
    }

    pub fn adopt(data: &HostData) -> Buffer {
        Arc::new(Memory::Adopted(data.clone()))
    }

    pub fn of(buffer: &Buffer) -> &Memory {
        buffer.downcast_ref().expect("the buffer belongs to the cpu")
    }

    pub fn size(&self) -> usize {
        match self {
            Memory::Owned(allocation) => allocation.size,
            Memory::Adopted(data) => (**data).as_ref().len(),
        }
    }

    /// # Safety
    ///
    /// Nothing may write the buffer while the slice lives.
    pub unsafe fn bytes(&self) -> &[u8] {
        match self {
            // SAFETY: the bytes are initialised, and the caller rules out writes.
            Memory::Owned(own) => unsafe { std::slice::from_raw_parts(own.start, own.size) },
            Memory::Adopted(data) => (**data).as_ref(),
        }
    }

    /// The bytes, for writing.
    pub fn raw(&self) -> *mut [u8] {
        match self {
            Memory::Owned(own) => std::ptr::slice_from_raw_parts_mut(own.start, own.size),
            Memory::Adopted(_) => panic!("adopted memory is never written"),
        }
    }
}

/// Aligned elements with stale contents, which the thread uses again after they are dropped.
pub struct Scratch<T> {
    allocation: Option<Allocation>,
    start: *mut u8,
    len: usize,
    element: PhantomData<T>,
}

impl<T: Pod> Scratch<T> {
    pub fn new(len: usize) -> Result<Scratch<T>> {
        let size = len.saturating_mul(size_of::<T>());
        let spare = SPARE.try_with(|spares| {
            let mut spares = spares.borrow_mut();
            let fitting = (0..spares.len()).filter(|&i| spares[i].size >= size);
            fitting.min_by_key(|&i| spares[i].size).map(|i| spares.swap_remove(i))
        });
        let allocation = match spare {
            Ok(Some(spare)) => spare,
            _ if size <= SPARE_BYTES => Allocation::new(size.next_power_of_two())?,
            _ => Allocation::new(size)?,
        };
        let start = allocation.start;
        Ok(Scratch { allocation: Some(allocation), start, len, element: PhantomData })
    }
}

impl<T: Pod> Deref for Scratch<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        // SAFETY: the allocation is ours, aligned and large enough, and any bits are a `T`.
        unsafe { std::slice::from_raw_parts(self.start.cast(), self.len) }
    }
}

impl<T: Pod> DerefMut for Scratch<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as in `deref`.
        unsafe { std::slice::from_raw_parts_mut(self.start.cast(), self.len) }
    }
}

impl<T> Drop for Scratch<T> {
    fn drop(&mut self) {
        if let Some(allocation) = self.allocation.take().filter(|own| own.size <= SPARE_BYTES) {
            keep(allocation);
        }
    }
}

fn keep(allocation: Allocation) {
    // A thread that is ending has no spares.
    let _ = SPARE.try_with(|spares| {
        let mut spares = spares.borrow_mut();
        if spares.len() < SPARES {
            spares.push(allocation);
        } else if let Some(smallest) = spares.iter_mut().min_by_key(|spare| spare.size)
            && smallest.size < allocation.size
        {
            *smallest = allocation;
        }
    });
}
