//! The way from a kernel to recorded dispatches.

use std::any::Any;

use js_sys::Promise;
use situ_core::{Backend, Buffer, Event, IndexedAxis, Kernel, LEAN, Prepared, Result, Scratch};
use situ_core::{CustomKernel, Timer, ensure, lock};
use situ_shaders::{Dispatch, Plan, Resource};
use std::sync::Arc;
use wasm_bindgen_futures::{JsFuture, spawn_local};

use super::batch::{MAX_COST, failure};
use super::{Gpu, number};

/// A page cannot wait for room, so it refuses new kernels past this many unfinished batches.
const MAX_FLIGHTS: usize = 1024;

#[derive(Clone)]
pub struct Pipeline {
    /// It stands for the pipeline too.
    compiling: Promise,
    check: Event,
}

type Compiled = situ_shaders::Compiled<Pipeline>;

/// What one run of a plan is given.
#[derive(Default)]
struct Arguments<'a> {
    /// The kernel's own, for a plan that is free of them.
    buffers: &'a [&'a Buffer],
    constants: &'a [u64],
    indexed: Option<IndexedAxis>,
    timer: Option<&'a Timer>,
}

impl Gpu {
    pub fn run(
        &self,
        kernel: &Kernel,
        scratch: Scratch<'_>,
        timer: Option<&Timer>,
    ) -> Result<Event> {
        let buffers: Vec<_> = kernel.views().filter(|_| !LEAN).map(|view| &view.buffer).collect();
        let (constants, indexed) = (&kernel.constants[..], kernel.op.indexed_axis());
        let arguments = Arguments { buffers: &buffers, constants, indexed, timer };
        self.record(&*self.plan(kernel)?, scratch, &arguments)
    }

    pub fn plan_ahead(&self, kernel: &Kernel) -> Option<Box<dyn Prepared>> {
        Some(Box::new(Planned(self.plan(kernel).ok()?, kernel.op.indexed_axis())))
    }

    fn plan(&self, kernel: &Kernel) -> Result<Arc<Compiled>> {
        let make = |kernel: &Kernel| self.compile(situ_shaders::plan(kernel, &self.target)?);
        if LEAN { make(kernel).map(Arc::new) } else { self.plans.get(kernel, make) }
    }

    pub fn compile_custom(&self, kernel: &CustomKernel) -> Result<Compiled> {
        self.compile(situ_shaders::plan_custom(kernel, &self.target)?)
    }

    pub fn run_custom(&self, kernel: &CustomKernel, timer: Option<&Timer>) -> Result<Event> {
        let compiled = self.compile_custom(kernel)?;
        // A refused shader fails its whole batch, so one in doubt goes alone. Its fault word, which
        // the queue then sets, tells an optimizer's step that is queued behind it.
        let doubt = IndexedAxis { op: "kernel", size: 0, stride: 0, refusal: None };
        let indexed = compiled.steps[0].pipeline.check.outcome().is_none().then_some(doubt);
        let isolate = || drop(indexed.map(|_| self.submit()));
        isolate();
        let arguments = Arguments { timer, indexed, ..Arguments::default() };
        let event = self.record(&compiled, &mut |bytes| self.allocate(bytes), &arguments);
        isolate();
        event
    }

    fn compile(&self, plan: Plan) -> Result<Compiled> {
        self.health()?;
        plan.compile(|dispatch| {
            let mut pipelines = lock(&self.pipelines);
            let known = pipelines.entry(dispatch.shader.clone());
            let pipeline = known.or_insert_with(|| self.start_compiling(dispatch));
            pipeline.check.outcome().cloned().transpose().map(|_| pipeline.clone())
        })
    }

    /// The browser compiles it on another thread, while later kernels are planned and recorded.
    fn start_compiling(&self, Dispatch { shader, bindings, .. }: &Dispatch) -> Pipeline {
        let writable: String =
            bindings.iter().map(|x| if x.writable { '1' } else { '0' }).collect();
        let compiling = self.queue.compile(shader.name(), &shader.source(&self.target), &writable);
        let pipeline = Pipeline { compiling: compiling.clone(), check: Event::default() };
        let (check, shader, target) = (pipeline.check.clone(), shader.clone(), self.target.clone());
        self.counters.pipelines.add(1);
        spawn_local(async move {
            check.resolve(failure(JsFuture::from(compiling).await).map_or(
                Ok(()),
                |(at, words)| {
                    Err(shader.mistake(&target, at.as_f64().map(|at| at as usize), &words))
                },
            ));
        });
        pipeline
    }

    fn record(
        &self,
        plan: &Compiled,
        scratch: Scratch<'_>,
        arguments: &Arguments<'_>,
    ) -> Result<Event> {
        let &Arguments { buffers, constants, indexed, timer } = arguments;
        self.health()?;
        ensure!(
            Arc::strong_count(&self.flights) <= MAX_FLIGHTS,
            WouldBlock,
            "the GPU has {MAX_FLIGHTS} unfinished submissions, and a browser cannot wait for room; \
             await a result or the device now and then"
        );
        let mut numbers = Vec::new();
        for &bytes in &plan.scratch {
            numbers.push(number(&scratch(bytes)?));
        }
        numbers.extend(buffers.iter().map(|buffer| number(buffer)));

        let batch = &mut *lock(&self.batch);
        let watched =
            indexed.filter(|_| !plan.steps.is_empty()).map(|axis| self.watch(batch, axis));
        let mut unsent = batch.cost;
        for step in &plan.steps {
            let (Pipeline { compiling, check }, dispatch) = (&step.pipeline, &step.dispatch);
            if unsent >= MAX_COST {
                self.queue.send();
                unsent = 0;
            }
            let mut words = dispatch.groups.to_vec();
            for binding in &dispatch.bindings {
                let (offset, size) = (binding.offset as u32, binding.size as u32);
                words.extend(match (&binding.resource, &watched) {
                    (Resource::Buffer(buffer), _) => [number(buffer), offset, size],
                    (Resource::Scratch(index), _) => [numbers[*index], offset, size],
                    (Resource::Fault, Some((_, [status, slot]))) => [*status, *slot, 4],
                    (Resource::Fault, None) => unreachable!(),
                });
            }
            words.extend(&*step.params(constants));
            self.queue.dispatch(compiling, &words, timer.is_some());
            if check.outcome().is_none_or(Result::is_err) {
                batch.checks.push(check.clone());
            }
            batch.timers.extend(timer.cloned());
            batch.dispatches += 1;
            unsent = unsent.saturating_add(dispatch.cost);
            batch.cost = batch.cost.saturating_add(dispatch.cost);
        }
        self.counters.dispatches.add(plan.steps.len());
        let shared = self.end_call(batch, 0);
        Ok(watched.map_or(shared, |(own, _)| own))
    }
}

struct Planned(Arc<Compiled>, Option<IndexedAxis>);

impl Prepared for Planned {
    fn launch(
        &self,
        backend: &dyn Backend,
        buffers: &[&Buffer],
        constants: &[u64],
        scratch: Scratch<'_>,
    ) -> Result<Event> {
        let gpu: &Gpu = (backend as &dyn Any).downcast_ref().expect("a plan stays on its device");
        gpu.record(
            &self.0,
            scratch,
            &Arguments { buffers, constants, indexed: self.1, timer: None },
        )
    }
}
