//! Long copies of host memory, shared among the threads.

use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

use bytemuck::Pod;
use situ_core::Result;

use crate::threads::{self, Resources};

/// One huge page, so that no two threads wait for the same page fault.
const PIECE: usize = 2 << 20;

/// # Safety
///
/// `to` has room for `bytes`, and nothing else touches it until this returns.
pub unsafe fn copy(resources: Resources, bytes: &[u8], to: *mut u8) -> Result<()> {
    let to = AtomicPtr::new(to);
    resources.run(bytes.len() / 8, &|| {
        threads::share(bytes.len().div_ceil(PIECE), &|tasks| {
            for start in tasks.map(|task| task * PIECE) {
                let piece = &bytes[start..bytes.len().min(start + PIECE)];
                // SAFETY: the caller's promise, and the pieces are disjoint.
                unsafe { to.load(Relaxed).add(start).copy_from(piece.as_ptr(), piece.len()) };
            }
            Ok(())
        })
    })
}

/// Appends the elements in `bytes`, which may have any alignment.
pub fn append<T: Pod>(values: &mut Vec<T>, bytes: &[u8]) -> Result<()> {
    let count = bytes.len() / size_of::<T>();
    values.reserve(count);
    let (bytes, end) = (&bytes[..count * size_of::<T>()], values.spare_capacity_mut().as_mut_ptr());
    // SAFETY: there is room for `count` more, which the copy fills, and any bits are a `T`.
    unsafe {
        copy(Resources::detect(), bytes, end.cast())?;
        values.set_len(values.len() + count);
    }
    Ok(())
}
