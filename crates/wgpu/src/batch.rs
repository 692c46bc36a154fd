//! Work that is recorded in a list, and encoded as one pass when it is submitted.

use std::sync::Arc;

use situ_core::{Event, Result, Timer};
use situ_shaders::{MAX_PARAMS_BYTES, Step};
use wgpu::BufferUsages as Usage;

use crate::context::{Context, so_far};
use crate::flights::{Flight, Outcome};
use crate::memory::{self, Memory, Storage, Window};
use crate::pipelines::{self, Pipeline};
use crate::readback::{Staging, StagingPool};
use crate::stamps::Stamps;

/// Enough to spread the cost of a submission, and few enough to start the GPU early.
const MAX_DISPATCHES: usize = 64;
/// An application submits each frame anyway, and on lavapipe a second submission waits for the first.
const MAX_FRAME_DISPATCHES: usize = 256;
/// Multiply-adds that a slow GPU finishes well within a watchdog's two seconds.
const MAX_COST: u64 = 1 << 33;
/// The size of one upload's staging buffer. Running out of memory for it would lose the device.
pub const UPLOAD_BYTES: usize = 2 << 20;
/// The distance between fault words, which suits every device's alignment of bindings.
const SLOT_BYTES: usize = 256;

struct Recorded {
    pipeline: Arc<Pipeline>,
    bind_group: wgpu::BindGroup,
    params_offset: u32,
    groups: [u32; 3],
    timer: Option<Timer>,
}

#[derive(Default)]
struct Batch {
    dispatches: Vec<Recorded>,
    /// Copies from a buffer and offset. They follow the pass, since their sources do not change.
    downloads: Vec<(wgpu::Buffer, u64, Arc<Staging>)>,
    outcomes: Vec<Outcome>,
    /// The last outcome's event, while later calls may share it.
    shared: Option<Event>,
    checks: Vec<Event>,
    fault_slots: usize,
    cost: u64,
    uploaded_bytes: usize,
}

/// The open batch, and the buffers that every batch uses in turn.
pub struct Recorder {
    context: Arc<Context>,
    memory: Arc<Memory>,
    staging: Arc<StagingPool>,
    batch: Batch,
    serial: u64,
    /// The serial number, then each dispatch's parameters.
    words: Vec<u32>,
    params: wgpu::Buffer,
    params_alignment: usize,
    /// A slot for the serial number, then the fault words.
    status: Arc<Storage>,
    /// The `status` of earlier batches, which later work may read for as long as it is held.
    earlier: Vec<Arc<Storage>>,
    seal: Option<Arc<Pipeline>>,
}

fn max_dispatches(context: &Context) -> usize {
    if context.is_shared { MAX_FRAME_DISPATCHES } else { MAX_DISPATCHES }
}

fn new_status(context: &Context, memory: &Arc<Memory>) -> Result<Arc<Storage>> {
    Ok(Arc::new(memory.allocate(context, (1 + max_dispatches(context)) * SLOT_BYTES)?.0))
}

impl Recorder {
    pub fn new(
        context: Arc<Context>,
        memory: Arc<Memory>,
        staging: Arc<StagingPool>,
    ) -> Result<Recorder> {
        Ok(Recorder {
            batch: Batch::default(),
            serial: 1,
            words: vec![0],
            params: memory::create(
                &context,
                // The serial number and a full batch's parameters, each as large as they come.
                (1 + max_dispatches(&context)) * MAX_PARAMS_BYTES,
                Usage::UNIFORM | Usage::COPY_SRC | Usage::COPY_DST,
            )?
            .0,
            params_alignment: context.device.limits().min_uniform_buffer_offset_alignment.max(16)
                as usize,
            status: new_status(&context, &memory)?,
            earlier: Vec::new(),
            seal: None,
            context,
            memory,
            staging,
        })
    }

    /// The buffer that holds the fault words.
    pub fn status(&self) -> Arc<Storage> {
        self.status.clone()
    }

    pub fn is_empty(&self) -> bool {
        self.batch.outcomes.is_empty() && self.batch.dispatches.is_empty()
    }

    pub fn is_full(&self) -> bool {
        let Batch { dispatches, cost, uploaded_bytes, .. } = &self.batch;
        dispatches.len() >= max_dispatches(&self.context)
            || *cost >= MAX_COST
            || *uploaded_bytes >= UPLOAD_BYTES
    }

    /// The offset in [`status`](Self::status) of a new fault word, which is a witness of `event`.
    pub fn fault_slot(&mut self, event: &Event) -> Result<usize> {
        // The words are cleared ahead of the whole batch.
        let is_free =
            |status: &Arc<Storage>| Arc::strong_count(status) == 1 && !status.is_in_open_batch();
        if self.batch.fault_slots == 0 && !is_free(&self.status) {
            let free = match self.earlier.iter().position(is_free) {
                Some(place) => self.earlier.swap_remove(place),
                None => new_status(&self.context, &self.memory)?,
            };
            self.earlier.push(std::mem::replace(&mut self.status, free));
        }
        self.batch.fault_slots += 1;
        let offset = self.batch.fault_slots * SLOT_BYTES;
        event.add_witness(self.status.clone(), offset);
        Ok(offset)
    }

    /// Makes the batch fail if `check`, which a browser has yet to answer, does.
    pub fn depend_on(&mut self, check: &Event) {
        if check.outcome().is_none_or(Result::is_err) {
            self.batch.checks.push(check.clone());
        }
    }

    /// Adds an event that belongs to one call.
    pub fn report_to(&mut self, outcome: Outcome) {
        self.batch.outcomes.push(outcome);
        self.batch.shared = None;
    }

    /// An event for what is recorded so far, shared with its neighbours.
    pub fn event(&mut self) -> Event {
        let Batch { shared, outcomes, .. } = &mut self.batch;
        let open = || {
            let event = Event::default();
            outcomes.push(Outcome { event: event.clone(), fault: None, is_last: true });
            event
        };
        shared.get_or_insert_with(open).clone()
    }

    pub fn dispatch(
        &mut self,
        Step { dispatch, pipeline, .. }: &Step<Arc<Pipeline>>,
        params: &[u32],
        windows: &[Window],
        timer: Option<&Timer>,
    ) -> Result<()> {
        let bind_group =
            self.memory.bind_group(&self.context, &pipeline.layout, &self.params, windows)?;
        windows.iter().for_each(|window| window.storage.mark_used(self.serial));
        self.depend_on(&pipeline.check);
        let start = self.words.len().next_multiple_of(self.params_alignment / 4);
        self.words.resize(start, 0);
        self.words.extend(params);
        self.batch.cost = self.batch.cost.saturating_add(dispatch.cost);
        let (params_offset, groups, timer) = (4 * start as u32, dispatch.groups, timer.cloned());
        let pipeline = pipeline.clone();
        self.batch.dispatches.push(Recorded { pipeline, bind_group, params_offset, groups, timer });
        Ok(())
    }

    /// Writes whole words, ahead of everything in the batch.
    pub fn upload(&mut self, storage: &Storage, offset: usize, bytes: &[u8]) -> Result<()> {
        let write = || self.context.queue.write_buffer(&storage.raw, offset as u64, bytes);
        let ((), check) = self.context.checked("an upload", write)?;
        so_far(&check)?;
        self.depend_on(&check);
        // Even the smallest upload takes a staging buffer.
        self.batch.uploaded_bytes += bytes.len().max(UPLOAD_BYTES / 256);
        Ok(())
    }

    pub fn download(&mut self, storage: &Storage, offset: usize, staging: Arc<Staging>) {
        storage.mark_used(self.serial);
        self.batch.downloads.push((storage.raw.clone(), offset as u64, staging));
    }

    /// Sends the batch to the queue and opens the next. `sealed` asks for proof that the pass ended.
    pub fn submit(&mut self, sealed: bool) -> Flight {
        self.event();
        let mut batch = std::mem::take(&mut self.batch);
        let outcomes = std::mem::take(&mut batch.outcomes);
        let mut flight = Flight::new(self.serial as u32, outcomes, batch.uploaded_bytes);
        flight.checks.append(&mut batch.checks);
        if let Err(error) = self.send(batch, sealed, &mut flight) {
            flight.checks.push(Event::resolved(Err(error)));
        }
        self.memory.submitted(self.serial);
        self.serial += 1;
        self.words.truncate(1);
        flight
    }

    fn send(&mut self, mut batch: Batch, sealed: bool, flight: &mut Flight) -> Result<()> {
        let sealed = sealed && !batch.dispatches.is_empty();
        if sealed {
            batch.dispatches.push(self.seal()?);
        }
        self.words[0] = self.serial as u32;
        let receipt = self.staging.take(batch.fault_slots * SLOT_BYTES + 4)?;
        let timers = batch.dispatches.iter().filter_map(|dispatch| dispatch.timer.clone());
        let stamps = Stamps::new(&self.context, &self.staging, timers.collect())?;
        let queue = &self.context.queue;
        let ((index, mapped), check) = self.context.checked("a submission", || {
            queue.write_buffer(&self.params, 0, bytemuck::cast_slice(&self.words));
            let index = queue.submit([self.encode(&batch, sealed, &receipt, stamps.as_ref())]);
            let downloads = batch.downloads.iter().map(|(.., staging)| staging.map());
            let downloads = downloads.chain(stamps.iter().map(Stamps::map));
            (index, downloads.chain([receipt.map()]).collect::<Vec<_>>())
        })?;
        flight.checks.push(check);
        flight.checks.extend(mapped);
        flight.index = index;
        flight.receipt = Some(receipt);
        flight.stamps = stamps;
        flight.downloads = batch.downloads.into_iter().map(|(.., staging)| staging).collect();
        Ok(())
    }

    fn encode(
        &self,
        batch: &Batch,
        sealed: bool,
        receipt: &Staging,
        stamps: Option<&Stamps>,
    ) -> wgpu::CommandBuffer {
        let mut encoder = self.context.device.create_command_encoder(&Default::default());
        let (status, status_bytes) = (&self.status.raw, receipt.len as u64);
        if batch.fault_slots > 0 {
            encoder.clear_buffer(status, 0, Some(status_bytes));
        }
        // Every device that has timestamps has them around a pass, so a timed dispatch gets its own.
        let mut numbers = 0..;
        for run in batch.dispatches.chunk_by(|a, b| a.timer.is_none() && b.timer.is_none()) {
            let number = run[0].timer.as_ref().and_then(|_| numbers.next());
            let timestamp_writes = stamps.zip(number).map(|(stamps, number)| stamps.writes(number));
            let descriptor = wgpu::ComputePassDescriptor { label: None, timestamp_writes };
            let mut pass = encoder.begin_compute_pass(&descriptor);
            for Recorded { pipeline, bind_group, params_offset, groups: [x, y, z], .. } in run {
                pass.set_pipeline(&pipeline.raw);
                pass.set_bind_group(0, bind_group, &[*params_offset]);
                pass.dispatch_workgroups(*x, *y, *z);
            }
        }
        stamps.inspect(|stamps| stamps.resolve(&mut encoder));
        for (source, offset, staging) in &batch.downloads {
            encoder.copy_buffer_to_buffer(source, *offset, &staging.raw, 0, staging.len as u64);
        }
        if sealed || batch.fault_slots > 0 {
            encoder.copy_buffer_to_buffer(status, 0, &receipt.raw, 0, status_bytes);
        }
        if !sealed {
            encoder.copy_buffer_to_buffer(&self.params, 0, &receipt.raw, 0, 4);
        }
        encoder.finish()
    }

    /// The dispatch that passes the serial number on. A copy alone would not do: it lies in a
    /// command buffer of its own, which Metal runs even after it has aborted the pass.
    fn seal(&mut self) -> Result<Recorded> {
        let pipeline = match &self.seal {
            Some(pipeline) => pipeline.clone(),
            None => Arc::new(pipelines::compile(
                &self.context,
                "seal",
                include_str!("seal.wgsl"),
                &[true],
            )?),
        };
        self.seal = Some(pipeline.clone());
        let window = Window { storage: &self.status, offset: 0, size: 4, writable: true };
        let bind_group =
            self.memory.bind_group(&self.context, &pipeline.layout, &self.params, &[window])?;
        Ok(Recorded { pipeline, bind_group, params_offset: 0, groups: [1; 3], timer: None })
    }
}
