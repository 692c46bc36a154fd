//! The timestamps of one submission's dispatches, which only a profile asks for.

use std::sync::Arc;

use situ_core::{Event, Result, Timer};
use wgpu::BufferUsages as Usage;

use crate::context::Context;
use crate::memory;
use crate::readback::{Staging, StagingPool};

/// The start and the end of one dispatch.
const PAIR_BYTES: usize = 16;

pub struct Stamps {
    /// One for each timed dispatch, in order.
    timers: Vec<Timer>,
    queries: wgpu::QuerySet,
    resolved: wgpu::Buffer,
    staging: Staging,
    /// Nanoseconds in a tick.
    period: f32,
}

impl Stamps {
    /// `None` if there are no timers.
    pub fn new(
        context: &Context,
        staging: &Arc<StagingPool>,
        timers: Vec<Timer>,
    ) -> Result<Option<Stamps>> {
        if timers.is_empty() {
            return Ok(None);
        }
        let (count, bytes) = (2 * timers.len() as u32, PAIR_BYTES * timers.len());
        let queries =
            wgpu::QuerySetDescriptor { label: None, ty: wgpu::QueryType::Timestamp, count };
        Ok(Some(Stamps {
            queries: context.checked("a profile", || context.device.create_query_set(&queries))?.0,
            resolved: memory::create(context, bytes, Usage::QUERY_RESOLVE | Usage::COPY_SRC)?.0,
            staging: staging.take(bytes)?,
            period: context.queue.get_timestamp_period(),
            timers,
        }))
    }

    /// What the pass of the timed dispatch with this number writes.
    pub fn writes(&self, number: u32) -> wgpu::ComputePassTimestampWrites<'_> {
        wgpu::ComputePassTimestampWrites {
            query_set: &self.queries,
            beginning_of_pass_write_index: Some(2 * number),
            end_of_pass_write_index: Some(2 * number + 1),
        }
    }

    /// Follows the passes.
    pub fn resolve(&self, encoder: &mut wgpu::CommandEncoder) {
        let Stamps { timers, queries, resolved, staging, .. } = self;
        encoder.resolve_query_set(queries, 0..2 * timers.len() as u32, resolved, 0);
        encoder.copy_buffer_to_buffer(resolved, 0, &staging.raw, 0, staging.len as u64);
    }

    pub fn map(&self) -> Event {
        self.staging.map()
    }

    /// Gives each timer its span, once the mapping has succeeded.
    pub fn deliver(self) -> Result<()> {
        // Some drivers count from 1970, which an f64 cannot do in nanoseconds.
        const FRACTION_BITS: u32 = 24;
        let period = (self.period * (1 << FRACTION_BITS) as f32) as u128;
        let nanoseconds = |ticks: &[u8]| {
            let ticks = u128::from(bytemuck::pod_read_unaligned::<u64>(ticks));
            ((ticks * period) >> FRACTION_BITS) as u64
        };
        self.staging.read(|bytes| {
            for (timer, pair) in self.timers.iter().zip(bytes.chunks_exact(PAIR_BYTES)) {
                timer.record(nanoseconds(&pair[..8]), nanoseconds(&pair[8..]));
            }
        })
    }
}
