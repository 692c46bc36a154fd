//! An open device, as the rest of Situ sees it.

mod adopted;
mod launch;
#[cfg(not(target_family = "wasm"))]
pub mod tuning;

use std::ops::Range;
use std::sync::{Arc, Mutex};

use situ_core::{
    Backend, Buffer, Capabilities, Counters, Download, Event, Kernel, Result, Scratch,
};
use situ_core::{Clock, CustomKernel, Prepared, ShaderInfo, Timer, ensure, lock};
use situ_shaders::Target;

use crate::batch::{Recorder, UPLOAD_BYTES};
use crate::context::{Context, catch};
use crate::flights::{Fault, Flights, Outcome};
use crate::limits;
use crate::memory::Memory;
use crate::pipelines::Pipelines;
use crate::readback::{PIECE_BYTES, Readback, StagingPool};

/// A GPU that runs kernels in the order of the calls.
pub struct Gpu {
    context: Arc<Context>,
    limits: wgpu::Limits,
    memory: Arc<Memory>,
    staging: Arc<StagingPool>,
    pipelines: Mutex<Arc<Pipelines>>,
    /// Held from recording to submitting, which keeps the queue in the order of the calls.
    recorder: Mutex<Recorder>,
    flights: Arc<Flights>,
    counters: Counters,
    #[cfg(not(target_family = "wasm"))]
    tuner: tuning::Tuner,
    completion_thread: Option<std::thread::JoinHandle<()>>,
}

impl Gpu {
    /// `matrix_side` is as in [`Target`]. Only an adapter tells it.
    pub(crate) fn new(context: Context, matrix_side: Option<u32>) -> Result<Gpu> {
        let context = Arc::new(context);
        let limits = context.device.limits();
        let target =
            limits::target(&context.device.adapter_info(), context.device.features(), &limits);
        let target = Target { matrix_side, ..target };
        let memory = Arc::new(Memory::default());
        let staging = Arc::new(StagingPool::new(context.clone()));
        let recorder = Recorder::new(context.clone(), memory.clone(), staging.clone())?;
        let flights = Arc::new(Flights::new(context.clone()));
        Ok(Gpu {
            #[cfg(not(target_family = "wasm"))]
            tuner: tuning::Tuner::new(&context, &target)?,
            completion_thread: spawn_completion_thread(flights.clone())?,
            pipelines: Mutex::new(Arc::new(Pipelines::new(target))),
            recorder: Mutex::new(recorder),
            counters: Counters::default(),
            context,
            limits,
            memory,
            staging,
            flights,
        })
    }

    /// What shaders are planned for.
    pub fn target(&self) -> Target {
        lock(&self.pipelines).target.clone()
    }

    /// Plans later kernels for `target`, which must ask no more than the device gives.
    pub fn set_target(&self, target: Target) {
        *lock(&self.pipelines) = Arc::new(Pipelines::new(target));
    }

    /// The memory taken from the driver, Situ's own buffers included, where the API tells.
    pub fn driver_bytes(&self) -> Option<u64> {
        Some(self.context.device.generate_allocator_report()?.total_allocated_bytes)
    }

    /// Loses the device, as a driver might: unresolved events and later calls fail.
    pub fn destroy(&self) {
        self.context.lose("it was destroyed");
        self.submit();
        self.flights.land();
        self.context.destroy();
    }

    /// Submits in the middle of a call, whose `event` then depends on both parts.
    fn split(&self, recorder: &mut Recorder, event: &Event, fault: Option<Fault>) {
        recorder.report_to(Outcome { event: event.clone(), fault, is_last: false });
        self.flush(recorder, false);
        self.flights.throttle();
    }

    /// Ends the recording of one call, and gives its event.
    fn finish(&self, recorder: &mut Recorder, own: Option<Event>, fault: Option<Fault>) -> Event {
        let event = match own {
            Some(event) => {
                recorder.report_to(Outcome { event: event.clone(), fault, is_last: true });
                event
            }
            None => recorder.event(),
        };
        if recorder.is_full() || self.context.health().is_err() {
            self.flush(recorder, false);
        }
        event
    }

    /// Submits the open batch. If `attended`, the caller goes on to wait for it.
    fn flush(&self, recorder: &mut Recorder, attended: bool) {
        if !recorder.is_empty() {
            // Only hardware has a watchdog.
            let sealed = !lock(&self.pipelines).target.software;
            self.flights.push(recorder.submit(sealed), attended);
            self.counters.submits.add(1);
        }
    }
}

impl Backend for Gpu {
    fn capabilities(&self) -> Capabilities {
        limits::capabilities(&lock(&self.pipelines).target, &self.limits)
    }

    fn counters(&self) -> &Counters {
        &self.counters
    }

    fn allocate(&self, bytes: usize) -> Result<Buffer> {
        let most = self.capabilities().buffer_bytes;
        ensure!(
            bytes <= most,
            OutOfMemory,
            "{bytes} bytes exceed this GPU's largest buffer of {most}; split the tensor"
        );
        let allocate = || self.memory.allocate(&self.context, bytes);
        let (storage, check) = allocate().or_else(|_| {
            self.staging.trim(0);
            allocate()
        })?;
        if check.outcome().is_none() {
            lock(&self.recorder).depend_on(&check);
        }
        Ok(Arc::new(storage))
    }

    fn upload(&self, buffer: &Buffer, offset: usize, bytes: &[u8]) -> Result<Event> {
        self.context.health()?;
        let storage = self.memory.storage(buffer)?;
        let (words, rest) = bytes.split_at(bytes.len() & !3);
        let mut padded = [0; 4];
        padded[..rest.len()].copy_from_slice(rest);
        let last_word = (!rest.is_empty()).then_some(&padded[..]);

        self.flights.throttle();
        let mut recorder = lock(&self.recorder);
        // A write lands ahead of the whole batch, so earlier work on this buffer must go first.
        if storage.is_in_open_batch() {
            self.flush(&mut recorder, false);
        }
        let (mut own, mut offset) = (None::<Event>, offset);
        let written = words.chunks(UPLOAD_BYTES).chain(last_word).try_for_each(|chunk| {
            if recorder.is_full() {
                self.split(&mut recorder, own.get_or_insert_default(), None);
            }
            offset += chunk.len();
            recorder.upload(storage, offset - chunk.len(), chunk)
        });
        let event = self.finish(&mut recorder, own, None);
        written.map(|()| event)
    }

    fn download(&self, buffer: &Buffer, bytes: Range<usize>) -> Result<Box<dyn Download>> {
        self.context.health()?;
        let storage = self.memory.storage(buffer)?;
        let starts = bytes.clone().step_by(PIECE_BYTES);
        let stage = |start: usize| {
            let wanted = start % 4..start % 4 + PIECE_BYTES.min(bytes.end - start);
            Ok((Arc::new(self.staging.take(wanted.end.next_multiple_of(4))?), wanted))
        };
        let pieces = starts.clone().map(stage).collect::<Result<Vec<_>>>()?;
        let mut recorder = lock(&self.recorder);
        for (start, (staging, _)) in starts.zip(&pieces) {
            recorder.download(storage, start & !3, staging.clone());
        }
        Ok(Box::new(Readback { event: self.finish(&mut recorder, None, None), pieces }))
    }

    fn launch(&self, kernel: Kernel, scratch: Scratch<'_>) -> Result<Event> {
        self.run_fused(&kernel, scratch, None)
    }

    fn prepare(&self, kernel: &Kernel) -> Option<Box<dyn Prepared>> {
        self.plan_ahead(kernel)
    }

    fn prepare_custom(&self, kernel: &CustomKernel) -> Result<()> {
        self.compile_custom(kernel).map(drop)
    }

    fn launch_custom(&self, kernel: &CustomKernel, timer: Option<&Timer>) -> Result<Event> {
        self.run_custom(kernel, timer)
    }

    fn clock(&self) -> Clock {
        let has_timestamps =
            self.context.device.features().contains(wgpu::Features::TIMESTAMP_QUERY);
        if has_timestamps { Clock::Timestamps } else { Clock::Host }
    }

    fn launch_timed(&self, kernel: Kernel, scratch: Scratch<'_>, timer: &Timer) -> Result<Event> {
        self.run_fused(&kernel, scratch, Some(timer))
    }

    fn describe(&self, kernel: &Kernel, with_source: bool) -> Vec<ShaderInfo> {
        let target = self.target_for(kernel, &self.target());
        catch(|| situ_shaders::describe(kernel, &target, with_source)).unwrap_or_default()
    }

    fn submit(&self) -> Event {
        self.flush(&mut lock(&self.recorder), false);
        self.flights.newest()
    }

    fn submit_and_help(&self) -> Event {
        let mut recorder = lock(&self.recorder);
        self.flush(&mut recorder, true);
        let done = self.flights.newest();
        drop(recorder);
        self.flights.wait_while(|| done.outcome().is_none());
        done
    }

    fn poll(&self) {
        self.flights.poll();
    }

    fn health(&self) -> Result<()> {
        self.context.health()
    }
}

impl Drop for Gpu {
    fn drop(&mut self) {
        self.submit();
        self.flights.close();
        // A waker may drop the device on the completion thread, which cannot wait for itself.
        let elsewhere = |thread: &std::thread::JoinHandle<()>| {
            thread.thread().id() != std::thread::current().id()
        };
        if let Some(thread) = self.completion_thread.take().filter(elsewhere) {
            drop(thread.join());
        }
    }
}

#[cfg(not(target_family = "wasm"))]
fn spawn_completion_thread(flights: Arc<Flights>) -> Result<Option<std::thread::JoinHandle<()>>> {
    crate::exit::wait_at_exit();
    let thread = std::thread::Builder::new().name("situ-gpu".into()).spawn(move || flights.serve());
    thread.map(Some).map_err(|cause| {
        situ_core::error!(
            OutOfMemory,
            "cannot start a thread for the GPU: {cause}; raise the process's limits"
        )
    })
}

#[cfg(target_family = "wasm")]
fn spawn_completion_thread(_: Arc<Flights>) -> Result<Option<std::thread::JoinHandle<()>>> {
    Ok(None)
}
