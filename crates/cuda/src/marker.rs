//! Points in a stream that the host, or another stream, can wait for. CUDA calls them events.

use std::ptr;
use std::sync::{Arc, Mutex};

use cudarc::driver::sys::{CUevent, CUevent_flags, CUevent_st, CUresult, CUstream};
use situ_core::{Result, lock};

use crate::context::{Context, Entered};
use crate::library::{Handle, Status};

const NOT_READY: Status = Status(CUresult::CUDA_ERROR_NOT_READY as u32);

/// What a marker is for.
#[derive(Clone, Copy)]
pub enum Kind {
    /// A wait for it spins, and ends within microseconds.
    Spinning,
    /// A wait for it sleeps.
    Sleeping,
    /// It notes the time at which it is reached.
    Timing,
}

/// Hands out [`Marker`]s, and takes them back when they drop.
pub struct Markers {
    context: Arc<Context>,
    spare: [Mutex<Vec<Handle<CUevent_st>>>; 3],
}

pub struct Marker {
    raw: Handle<CUevent_st>,
    kind: Kind,
    pool: Arc<Markers>,
}

impl Markers {
    pub fn new(context: Arc<Context>) -> Arc<Markers> {
        Arc::new(Markers { context, spare: Default::default() })
    }

    /// Marks the present end of `stream`. If that fails nothing could wait, so the device is lost.
    pub fn record(
        self: &Arc<Self>,
        cuda: &Entered,
        stream: CUstream,
        kind: Kind,
    ) -> Result<Marker> {
        use CUevent_flags::{CU_EVENT_BLOCKING_SYNC, CU_EVENT_DISABLE_TIMING};
        let flags = match kind {
            Kind::Spinning => CU_EVENT_DISABLE_TIMING as u32,
            Kind::Sleeping => CU_EVENT_DISABLE_TIMING as u32 | CU_EVENT_BLOCKING_SYNC as u32,
            Kind::Timing => 0,
        };
        let mut raw = lock(&self.spare[kind as usize]).pop().map_or(ptr::null_mut(), |raw| raw.0);
        // SAFETY: the event and the stream are of the current context.
        unsafe {
            if raw.is_null() {
                cuda.insist((cuda.cuEventCreate)(&mut raw, flags))?;
            }
            cuda.insist((cuda.cuEventRecord)(raw, stream))?;
        }
        Ok(Marker { raw: Handle(raw), kind, pool: self.clone() })
    }
}

impl Marker {
    pub fn raw(&self) -> CUevent {
        self.raw.0
    }

    /// Whether the work before it has finished, or the device is lost.
    pub fn is_reached(&self) -> bool {
        let Ok(cuda) = self.pool.context.enter() else { return true };
        // SAFETY: the event is of the current context.
        let status = unsafe { (cuda.cuEventQuery)(self.raw()) };
        if status != NOT_READY {
            _ = cuda.insist(status);
        }
        status != NOT_READY
    }

    /// The time to a `later` one. Both are for timing, and have been reached.
    pub fn nanoseconds_to(&self, later: &Marker) -> u64 {
        let mut milliseconds = 0.0;
        if let Ok(cuda) = self.pool.context.enter() {
            // SAFETY: both events are of the current context, and the call writes one number.
            _ = unsafe { (cuda.cuEventElapsedTime)(&mut milliseconds, self.raw(), later.raw()) };
        }
        (f64::from(milliseconds) * 1e6).round() as u64
    }

    pub fn wait(&self) -> Result<()> {
        let cuda = self.pool.context.enter()?;
        // SAFETY: the event is of the current context.
        cuda.insist(unsafe { (cuda.cuEventSynchronize)(self.raw()) })
    }
}

impl Drop for Marker {
    fn drop(&mut self) {
        lock(&self.pool.spare[self.kind as usize]).push(Handle(self.raw()));
    }
}
