//! What a back end tells a profile.

use std::sync::{Arc, LazyLock, Mutex};

use web_time::Instant;

use crate::lock;

/// What a profile's times were read from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Clock {
    /// The GPU's own timestamps, around each dispatch.
    Timestamps,
    /// CUDA events.
    Events,
    /// The host's clock. On a GPU each kernel is submitted alone, and its time includes that trip.
    Host,
}

/// One of the shaders, or library calls, that carry out a kernel.
pub struct ShaderInfo {
    /// Its name and the choices that set it apart.
    pub variant: String,
    /// The WGSL, if it was asked for and there is any.
    pub source: Option<String>,
}

/// Where a back end leaves the times of one launch, before the launch's event resolves.
#[derive(Clone, Default)]
pub struct Timer(Arc<Mutex<Vec<[u64; 2]>>>);

impl Timer {
    /// Adds the span of the launch, or of its next dispatch, in nanoseconds from any fixed origin.
    pub fn record(&self, start: u64, end: u64) {
        lock(&self.0).push([start, end]);
    }

    /// The starts and ends so far.
    pub fn spans(&self) -> Vec<[u64; 2]> {
        lock(&self.0).clone()
    }
}

/// The host's clock, in nanoseconds.
pub fn now() -> u64 {
    static ORIGIN: LazyLock<Instant> = LazyLock::new(Instant::now);
    ORIGIN.elapsed().as_nanos() as u64
}
