//! Runs and times launches on wgpu.

mod memory;
mod programs;

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use anyhow::{Context, Result, anyhow};
use situ_wgpu::{Adapter, Limits};
use wgpu::{BufferUsages, ErrorFilter, Features};

use self::memory::{Memory, Starts};
use self::programs::Program;
use crate::launch::{Dispatch, Grid, Launch, Runner, Running, Step};

/// What users' shaders may need, beyond what Situ's own do.
const FEATURES: Features = Features::FLOAT32_FILTERABLE
    .union(Features::BGRA8UNORM_STORAGE)
    .union(Features::TEXTURE_ADAPTER_SPECIFIC_FORMAT_FEATURES)
    .union(Features::TEXTURE_FORMAT_16BIT_NORM)
    .union(Features::TEXTURE_ATOMIC)
    .union(Features::SHADER_FLOAT32_ATOMIC)
    .union(Features::SHADER_INT64_ATOMIC_ALL_OPS)
    .union(Features::SHADER_INT64_ATOMIC_MIN_MAX)
    .union(Features::SUBGROUP_BARRIER);

/// A wgpu device of the bench's own.
pub struct Gpu {
    name: String,
    device: wgpu::Device,
    queue: wgpu::Queue,
    /// Seconds from any moment, for a device that has no clock.
    now: fn() -> f64,
    programs: RefCell<HashMap<String, Rc<Program>>>,
    starts: RefCell<Starts>,
}

/// A launch whose resources are on the device.
struct Ready<'a> {
    launch: &'a Launch,
    starts: Vec<Rc<Memory>>,
    /// What the shaders bind: a copy of each start that is writable.
    memories: Vec<Rc<Memory>>,
    /// For each dispatch, in order.
    bound: Vec<(Rc<Program>, wgpu::BindGroup)>,
}

impl Runner for Gpu {
    fn name(&self) -> &str {
        &self.name
    }

    fn run<'a>(&'a self, launch: &'a Launch) -> Running<'a> {
        Box::pin(self.checked(self.run_once(launch)))
    }
}

impl Gpu {
    /// `now` gives the seconds since any moment.
    pub async fn open(
        name: &str,
        adapter: &Adapter,
        limits: Limits,
        now: fn() -> f64,
    ) -> Result<Gpu> {
        let (device, queue) =
            adapter.request_device(limits, FEATURES).await.map_err(|x| anyhow!(x))?;
        let (programs, starts) = Default::default();
        Ok(Gpu { name: name.into(), device, queue, now, programs, starts })
    }

    /// The bytes of the largest buffer that a shader can bind.
    pub fn max_bytes(&self) -> u64 {
        self.device.limits().max_storage_buffer_binding_size
    }

    /// The mean seconds of each pass, over so many runs.
    pub async fn time(&self, launch: &Launch, runs: usize) -> Result<Vec<f64>> {
        self.checked(async {
            let ready = self.prepare(launch).await?;
            let mut seconds = vec![0.0; launch.passes()];
            let spans = match self.device.features().contains(Features::TIMESTAMP_QUERY) {
                true => self.spans_by_device(&ready, runs).await?,
                false => self.spans_by_host(&ready, runs).await?,
            };
            for (dispatch, span) in (0..runs).flat_map(|_| launch.dispatches()).zip(spans) {
                seconds[dispatch.pass] += span / runs as f64;
            }
            Ok(seconds)
        })
        .await
    }

    /// Gives wgpu's first complaint about `work`, which is the cause of any others.
    async fn checked<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let filters = [ErrorFilter::Internal, ErrorFilter::Validation, ErrorFilter::OutOfMemory];
        let [internal, validation, memory] = filters.map(|x| self.device.push_error_scope(x));
        let outcome = work.await;
        let (memory, validation, internal) = (memory.pop(), validation.pop(), internal.pop());
        if memory.await.is_some() {
            return Err(anyhow!("the GPU has no memory left for it; use smaller sizes"));
        }
        let Some(complaint) = validation.await.or(internal.await) else { return outcome };
        // A browser opens with the cause, and wgpu ends with it.
        let complaint = complaint.to_string();
        let mut lines = complaint.trim().lines();
        let cause = if cfg!(target_family = "wasm") { lines.next() } else { lines.next_back() };
        let cause = cause.unwrap_or_default().trim();
        let way_out = match cause {
            _ if cause.contains("dispatch group") => "; give it a smaller grid, or one of two axes",
            _ if cause.starts_with("Dimension") => "; give it a smaller --texture or picture",
            _ => "",
        };
        Err(anyhow!("the GPU refused it: {cause}{way_out}"))
    }

    async fn prepare<'a>(&self, launch: &'a Launch) -> Result<Ready<'a>> {
        let upload = async { Ok(self.starts.borrow_mut().load(self, &launch.resources)) };
        let starts = self.checked(upload).await.inspect_err(|_| drop(self.starts.take()))?;
        let mut encoder = self.encoder();
        let own = launch.resources.iter().zip(&starts).map(|(resource, start)| {
            match resource.is_writable {
                true => Rc::new(Memory::new(self, resource).filled_from(start, &mut encoder)),
                false => start.clone(),
            }
        });
        let (memories, mut bound): (Vec<_>, _) = (own.collect(), Vec::new());
        self.queue.submit([encoder.finish()]);
        for dispatch in launch.dispatches() {
            let program = self.program(launch, dispatch).await;
            let program =
                program.with_context(|| format!("`{}`", launch.shaders[dispatch.shader].entry))?;
            let group = program.bind(self, launch, dispatch, &memories);
            bound.push((program, group));
        }
        Ok(Ready { launch, starts, memories, bound })
    }

    fn encoder(&self) -> wgpu::CommandEncoder {
        self.device.create_command_encoder(&Default::default())
    }

    async fn run_once(&self, launch: &Launch) -> Result<Vec<Vec<u8>>> {
        let (ready, mut encoder, mut done) = (self.prepare(launch).await?, self.encoder(), 0);
        for step in &launch.steps {
            // Outside a browser, nothing else keeps a wild count from the driver.
            if let Step::Dispatch(Dispatch { grid: Grid::Indirect { resource, offset }, .. }) = step
            {
                let so_far = std::mem::replace(&mut encoder, self.encoder());
                let bytes = self
                    .read(so_far, ready.memories[*resource].buffer(), *offset as u64, 12)
                    .await?;
                Grid::read(&bytes, self.device.limits().max_compute_workgroups_per_dimension)?;
            }
            ready.encode(step, &mut done, None, &mut encoder);
        }
        self.queue.submit([encoder.finish()]);
        let mut outputs = Vec::new();
        for &output in &launch.outputs {
            outputs.push(ready.memories[output].download(self).await?);
        }
        Ok(outputs)
    }

    /// The seconds of each dispatch of each run.
    async fn spans_by_device(&self, ready: &Ready<'_>, runs: usize) -> Result<Vec<f64>> {
        let count = 2 * ready.bound.len() as u32;
        let kind = wgpu::QuerySetDescriptor { label: None, ty: wgpu::QueryType::Timestamp, count };
        let queries = self.device.create_query_set(&kind);
        let stride = (8 * u64::from(count)).next_multiple_of(wgpu::QUERY_RESOLVE_BUFFER_ALIGNMENT);
        let stamps =
            self.buffer(stride * runs as u64, BufferUsages::QUERY_RESOLVE | BufferUsages::COPY_SRC);
        for run in 0..runs as u64 {
            let (mut encoder, mut done) = (ready.restore(self), 0);
            ready
                .launch
                .steps
                .iter()
                .for_each(|x| ready.encode(x, &mut done, Some(&queries), &mut encoder));
            encoder.resolve_query_set(&queries, 0..count, &stamps, run * stride);
            self.queue.submit([encoder.finish()]);
        }
        let bytes = self.read(self.encoder(), &stamps, 0, stamps.size()).await?;
        let (tick, mut spans) = (f64::from(self.queue.get_timestamp_period()) * 1e-9, Vec::new());
        for run in bytes.chunks(stride as usize) {
            let mut reached = 0;
            for pair in run.as_chunks::<8>().0[..count as usize].as_chunks::<2>().0 {
                // A pass may start as the last is ending, but no time should count twice.
                let [start, end] = pair.map(u64::from_le_bytes);
                spans.push(end.saturating_sub(start.max(reached)) as f64 * tick);
                reached = reached.max(end);
            }
        }
        Ok(spans)
    }

    /// The same, with the cost of a launch and of a wait in each.
    async fn spans_by_host(&self, ready: &Ready<'_>, runs: usize) -> Result<Vec<f64>> {
        let (marker, mut spans) = (self.buffer(4, BufferUsages::COPY_SRC), Vec::new());
        for _ in 0..runs {
            let mut done = 0;
            self.read(ready.restore(self), &marker, 0, 4).await?;
            for step in &ready.launch.steps {
                let (mut encoder, start) = (self.encoder(), (self.now)());
                ready.encode(step, &mut done, None, &mut encoder);
                self.read(encoder, &marker, 0, 4).await?;
                spans.extend(matches!(step, Step::Dispatch(_)).then(|| (self.now)() - start));
            }
        }
        Ok(spans)
    }
}

impl Ready<'_> {
    /// Commands that start a timed run.
    fn restore(&self, gpu: &Gpu) -> wgpu::CommandEncoder {
        let mut encoder = gpu.encoder();
        for (index, _) in self.launch.resources.iter().enumerate().filter(|(_, x)| x.is_restored) {
            self.memories[index].copy_from(&self.starts[index], &mut encoder);
        }
        encoder
    }

    /// `done` counts the dispatches of this run.
    fn encode(
        &self,
        step: &Step,
        done: &mut u32,
        queries: Option<&wgpu::QuerySet>,
        encoder: &mut wgpu::CommandEncoder,
    ) {
        let grid = match step {
            Step::Clear(index) => {
                return encoder.clear_buffer(self.memories[*index].buffer(), 0, None);
            }
            Step::Dispatch(dispatch) => dispatch.grid,
        };
        let timestamp_writes = queries.map(|query_set| wgpu::ComputePassTimestampWrites {
            query_set,
            beginning_of_pass_write_index: Some(2 * *done),
            end_of_pass_write_index: Some(2 * *done + 1),
        });
        let mut pass = encoder
            .begin_compute_pass(&wgpu::ComputePassDescriptor { label: None, timestamp_writes });
        let (program, group) = &self.bound[*done as usize];
        pass.set_pipeline(&program.pipeline);
        pass.set_bind_group(0, group, &[]);
        match grid {
            Grid::Groups([x, y, z]) => pass.dispatch_workgroups(x, y, z),
            Grid::Indirect { resource, offset } => {
                pass.dispatch_workgroups_indirect(self.memories[resource].buffer(), offset as u64);
            }
        }
        *done += 1;
    }
}
