//! Memory on the device.

use std::ops::Range;
use std::sync::Arc;

use cudarc::driver::sys::CUdeviceptr;
use situ_core::{Buffer, Result, ensure, error};

use crate::context::Context;

/// What a [`Buffer`] of this back end is.
pub struct Memory {
    context: Arc<Context>,
    pub address: CUdeviceptr,
    size: usize,
}

impl Memory {
    pub fn new(context: &Arc<Context>, size: usize) -> Result<Memory> {
        let (cuda, mut address) = (context.enter()?, 0);
        // SAFETY: the call writes one address.
        let status = unsafe { (cuda.cuMemAlloc_v2)(&mut address, size) };
        cuda.check(&format!("{size} bytes"), status)?;
        Ok(Memory { context: context.clone(), address, size })
    }

    /// The address of these bytes of `buffer`, if they exist and belong to `context`.
    pub fn locate(context: &Context, buffer: &Buffer, bytes: Range<usize>) -> Result<CUdeviceptr> {
        let memory = buffer.downcast_ref::<Memory>();
        let Memory { address, size, .. } = memory
            .filter(|memory| std::ptr::eq(&*memory.context, context))
            .ok_or_else(|| error!(Argument, "a buffer belongs to another device"))?;
        let fits = bytes.start <= bytes.end && bytes.end <= *size;
        ensure!(fits, Argument, "bytes {bytes:?} lie outside a cuda buffer of {size} bytes");
        Ok(address + bytes.start as CUdeviceptr)
    }
}

// The pool keeps buffers for reuse, so this wait is rare. A lost context frees its own memory.
impl Drop for Memory {
    fn drop(&mut self) {
        let Ok(cuda) = self.context.enter() else { return };
        // SAFETY: the memory is ours, and after the wait no queued work uses it.
        unsafe {
            if cuda.insist((cuda.cuCtxSynchronize)()).is_ok() {
                _ = (cuda.cuMemFree_v2)(self.address);
            }
        }
    }
}
