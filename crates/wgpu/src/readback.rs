//! Mapped buffers that bring bytes to the host.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use situ_core::{Download, Event, Result, lock};
use wgpu::BufferUsages as Usage;

use crate::context::{Context, catch, loss};
use crate::{WEB, memory};

/// The most that one staging buffer brings, with room to start and end on whole words.
pub const PIECE_BYTES: usize = (16 << 20) - 16;
const SMALLEST_BYTES: usize = 256;
/// Free staging buffers are kept up to this size in all.
const KEPT_BYTES: u64 = 128 << 20;

/// Free staging buffers, whose sizes are powers of two.
pub struct StagingPool {
    context: Arc<Context>,
    free: Mutex<Vec<wgpu::Buffer>>,
}

/// A staging buffer in use. Dropping it gives it back.
pub struct Staging {
    pub raw: wgpu::Buffer,
    /// The bytes to map: a multiple of four.
    pub len: usize,
    mapped: Event,
    pool: Arc<StagingPool>,
}

impl StagingPool {
    pub fn new(context: Arc<Context>) -> StagingPool {
        StagingPool { context, free: Mutex::default() }
    }

    pub fn take(self: &Arc<Self>, len: usize) -> Result<Staging> {
        let size = len.next_power_of_two().max(SMALLEST_BYTES);
        let mut free = lock(&self.free);
        let raw = match free.iter().rposition(|buffer| buffer.size() == size as u64) {
            Some(position) => free.remove(position),
            None => memory::create(&self.context, size, Usage::MAP_READ | Usage::COPY_DST)?.0,
        };
        Ok(Staging { raw, len, mapped: Event::default(), pool: self.clone() })
    }

    /// Frees the oldest buffers until at most `bytes` are kept.
    pub fn trim(&self, bytes: u64) {
        let mut free = lock(&self.free);
        while free.iter().map(wgpu::Buffer::size).sum::<u64>() > bytes {
            let oldest = free.remove(0);
            if WEB {
                oldest.destroy();
            }
        }
    }
}

impl Staging {
    /// Maps the buffer once the work submitted so far is done with it.
    pub fn map(&self) -> Event {
        let mapped = self.mapped.clone();
        self.raw.map_async(wgpu::MapMode::Read, ..self.len as u64, move |outcome| {
            mapped.resolve(outcome.map_err(|_| loss("a result could not be mapped")));
        });
        #[cfg(target_family = "wasm")]
        crate::browser::hasten(&self.pool.context.queue, &self.mapped);
        self.mapped.clone()
    }

    pub fn read<T>(&self, read: impl FnOnce(&[u8]) -> T) -> Result<T> {
        self.pool.context.read_mapped(&self.raw, self.len, read)
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        // A buffer that was never mapped may be one that a browser failed to make.
        if self.mapped.outcome().is_some_and(Result::is_ok) && catch(|| self.raw.unmap()).is_ok() {
            lock(&self.pool.free).push(self.raw.clone());
            self.pool.trim(KEPT_BYTES);
        }
    }
}

/// A download: each staging buffer, with the part of it that was asked for.
pub struct Readback {
    pub event: Event,
    pub pieces: Vec<(Arc<Staging>, Range<usize>)>,
}

impl Download for Readback {
    fn event(&self) -> Event {
        self.event.clone()
    }

    fn read(&self, sink: &mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()> {
        let mut pieces = self.pieces.iter();
        pieces
            .try_for_each(|(staging, wanted)| staging.read(|bytes| sink(&bytes[wanted.clone()]))?)
    }
}
