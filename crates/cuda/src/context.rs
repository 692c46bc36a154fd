//! A CUDA context, with the driver's codes turned into Situ's errors.
//!
//! Each device has a context of its own rather than the card's primary one. A lost one can then be
//! destroyed, which frees its memory, without touching other users of CUDA in the process.

use std::marker::PhantomData;
use std::ops::Deref;
use std::ptr;
use std::sync::atomic::{AtomicUsize, Ordering::AcqRel};
use std::sync::{Once, OnceLock};

use cudarc::driver::sys::{CUcontext, CUctx_st, CUdevice, CUstream_flags, CUstream_st};
use situ_core::{Error, Result, error};

use crate::library::{Driver, Handle, Status};

/// The bit of `Context::users` that keeps new users out.
const CLOSED: usize = 1 << (usize::BITS - 1);

pub struct Context {
    driver: &'static Driver,
    raw: Handle<CUctx_st>,
    lost: OnceLock<Error>,
    /// The threads that are calling the driver. The last to leave a lost context destroys it,
    /// which frees its memory even while lost tensors are still held.
    users: AtomicUsize,
    destroyed: Once,
}

/// While this lives, the context exists and is its thread's current one.
pub struct Entered<'a> {
    user: User<'a>,
    _stays_on_its_thread: PhantomData<*const ()>,
}

struct User<'a>(&'a Context);

impl Context {
    pub fn new(driver: &'static Driver, device: CUdevice) -> Result<Context> {
        let mut raw = ptr::null_mut();
        // SAFETY: both calls write one handle, and the second undoes the first one's push.
        unsafe {
            match (driver.cuCtxCreate_v2)(&mut raw, 0, device) {
                Status::SUCCESS => _ = (driver.cuCtxPopCurrent_v2)(&mut ptr::null_mut()),
                Status(2) => return Err(no_memory("a context")),
                status if is_sticky(status) => return Err(sticky(&driver.describe(status))),
                status => {
                    return Err(error!(
                        DeviceLost,
                        "the CUDA device does not open ({}); check `nvidia-smi`",
                        driver.describe(status)
                    ));
                }
            }
        }
        let (lost, users) = Default::default();
        Ok(Context { driver, raw: Handle(raw), lost, users, destroyed: Once::new() })
    }

    pub fn health(&self) -> Result<()> {
        self.lost.get().cloned().map_or(Ok(()), Err)
    }

    /// Marks the device as lost, and gives the error of the first cause.
    pub fn lose(&self, cause: &str) -> Error {
        self.lose_with(error!(
            DeviceLost,
            "the CUDA device was lost ({cause}); call `device.reopen()` and remake its tensors"
        ))
    }

    fn lose_to(&self, status: Status) -> Error {
        let cause = self.driver.describe(status);
        if is_sticky(status) { self.lose_with(sticky(&cause)) } else { self.lose(&cause) }
    }

    fn lose_with(&self, error: Error) -> Error {
        let error = self.lost.get_or_init(|| error);
        self.users.fetch_add(1, AcqRel);
        let _perhaps_the_last = User(self);
        self.users.fetch_or(CLOSED, AcqRel);
        error.clone()
    }

    /// Whether the context is gone, and with it all the work that it had queued.
    pub fn is_destroyed(&self) -> bool {
        self.destroyed.is_completed()
    }

    /// Makes it current until the result is dropped, unless it is lost.
    pub fn enter(&self) -> Result<Entered<'_>> {
        self.users.fetch_add(1, AcqRel);
        let user = User(self);
        // Whoever saw `CLOSED` in the count also sees the error, which was set before it.
        self.health()?;
        // SAFETY: the context lives as long as it has a user that came before the loss.
        match unsafe { (self.driver.cuCtxPushCurrent_v2)(self.raw.0) } {
            Status::SUCCESS => Ok(Entered { user, _stays_on_its_thread: PhantomData }),
            status => Err(self.lose_to(status)),
        }
    }

    fn destroy(&self) {
        // SAFETY: the context has no user and takes no new one.
        self.destroyed.call_once(|| _ = unsafe { (self.driver.cuCtxDestroy_v2)(self.raw.0) });
    }
}

impl Entered<'_> {
    pub fn raw(&self) -> CUcontext {
        self.user.0.raw.0
    }

    /// The error for `status`. Any that is not known to leave the context usable loses it.
    pub fn check(&self, what: &str, status: Status) -> Result<()> {
        match status.0 {
            0 => Ok(()),
            2 => Err(no_memory(what)),
            // A bad argument, a bad image, bad PTX, a missing name, or too many registers.
            1 | 200 | 209 | 218 | 221..=223 | 500 | 701 => Err(error!(
                Shader,
                "the CUDA driver refused {what} ({}); use `gpu` or `cpu`, and report this",
                self.describe(status)
            )),
            _ => self.insist(status),
        }
    }

    /// As `check`, for a call without which the device cannot go on.
    pub fn insist(&self, status: Status) -> Result<()> {
        match status {
            Status::SUCCESS => Ok(()),
            status => Err(self.user.0.lose_to(status)),
        }
    }

    /// A stream that lasts as long as the context.
    pub fn new_stream(&self) -> Result<Handle<CUstream_st>> {
        let (mut raw, flags) = (ptr::null_mut(), CUstream_flags::CU_STREAM_NON_BLOCKING as _);
        // SAFETY: the call writes one handle.
        self.check("a stream", unsafe { (self.cuStreamCreate)(&mut raw, flags) })?;
        Ok(Handle(raw))
    }
}

/// Whether the driver refuses all later work of the process: after a fault of memory or of a link,
/// a timeout, an exception in a kernel, or the end of an MPS client.
fn is_sticky(status: Status) -> bool {
    matches!(status.0, 214 | 220 | 226 | 700 | 702 | 710 | 714..=719 | 721 | 810 | 911)
}

fn sticky(cause: &str) -> Error {
    error!(
        DeviceLost,
        "the CUDA device was lost ({cause}); only a new process can use it again, so restart the \
         program"
    )
}

pub fn no_memory(what: &str) -> Error {
    error!(
        OutOfMemory,
        "the CUDA device has no memory left for {what}; drop tensors or use smaller ones"
    )
}

impl Deref for Entered<'_> {
    type Target = Driver;

    fn deref(&self) -> &Driver {
        self.user.0.driver
    }
}

impl Drop for Entered<'_> {
    fn drop(&mut self) {
        // SAFETY: this undoes the push of `enter`, on the same thread.
        _ = unsafe { (self.cuCtxPopCurrent_v2)(&mut ptr::null_mut()) };
    }
}

impl Drop for User<'_> {
    fn drop(&mut self) {
        if self.0.users.fetch_sub(1, AcqRel) == CLOSED + 1 {
            self.0.destroy();
        }
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        self.destroy();
    }
}
