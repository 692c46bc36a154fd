//! The way from a kernel to recorded dispatches.

use std::any::Any;
use std::sync::Arc;

use situ_core::{Backend, Buffer, CustomKernel, Event, IndexedAxis, Kernel, Result, Scratch};
use situ_core::{Prepared, Timer, lock};
use situ_shaders::{Binding, Plan, Resource, Target};
use smallvec::SmallVec;

use super::Gpu;
use crate::WEB;
use crate::context::{catch, refusal, so_far};
use crate::memory::{Storage, Window};
use crate::pipelines::{Compiled, Pipelines};

/// What one run of a plan is given.
#[derive(Default)]
pub(super) struct Arguments<'a> {
    /// The buffers behind [`Resource::Scratch`].
    pub buffers: SmallVec<[&'a Buffer; 8]>,
    /// The kernel's scalars.
    pub constants: &'a [u64],
    /// The axis whose error a set fault word stands for.
    pub indexed: Option<IndexedAxis>,
    pub timer: Option<&'a Timer>,
    /// Whether a browser may yet refuse the shader.
    pub is_in_doubt: bool,
}

impl Gpu {
    /// Queues a plan that was made for this device's [`target`](Gpu::target).
    ///
    /// `indexed` is the axis whose error a set fault word stands for.
    pub fn run(
        &self,
        plan: Plan,
        indexed: Option<IndexedAxis>,
        scratch: Scratch<'_>,
    ) -> Result<Event> {
        let compiled = self.compile(&self.pipelines(), plan)?;
        let scratch = take_scratch(&compiled, scratch)?;
        let buffers = scratch.iter().collect();
        self.record(&compiled, &Arguments { buffers, indexed, ..Arguments::default() })
    }

    pub(super) fn run_fused(
        &self,
        kernel: &Kernel,
        scratch: Scratch<'_>,
        timer: Option<&Timer>,
    ) -> Result<Event> {
        self.context.health()?;
        let pipelines = self.pipelines();
        #[cfg(not(target_family = "wasm"))]
        let scratch = &mut self.tune_if_asked(kernel, &pipelines, scratch);
        let compiled = self.plan(kernel, &pipelines)?;
        let scratch = take_scratch(&compiled, scratch)?;
        let mut buffers: SmallVec<_> = scratch.iter().collect();
        if !WEB {
            buffers.extend(kernel.views().map(|view| &view.buffer));
        }
        let (constants, indexed) = (&kernel.constants[..], kernel.op.indexed_axis());
        self.record(
            &compiled,
            &Arguments { buffers, constants, indexed, timer, is_in_doubt: false },
        )
    }

    fn plan(&self, kernel: &Kernel, pipelines: &Pipelines) -> Result<Arc<Compiled>> {
        let make = |kernel: &Kernel| {
            let target = self.target_for(kernel, &pipelines.target);
            let plan = catch(|| situ_shaders::plan(kernel, &target));
            self.compile(pipelines, plan.map_err(|panic| refusal("a kernel", &panic))??)
        };
        // A browser's own calls cost far more than planning, so a page does not download the memo.
        if WEB { make(kernel).map(Arc::new) } else { pipelines.plans.get(kernel, make) }
    }

    /// Only a plan from the memo is free of its kernel's buffers. An error shows at the launch.
    pub(super) fn plan_ahead(&self, kernel: &Kernel) -> Option<Box<dyn Prepared>> {
        let compiled = (!WEB).then(|| self.plan(kernel, &self.pipelines()))?.ok()?;
        Some(Box::new(Planned { compiled, indexed: kernel.op.indexed_axis() }))
    }

    /// `target`, with the winner of any tuning of `kernel`.
    #[cfg_attr(target_family = "wasm", expect(unused_variables))]
    pub(super) fn target_for(&self, kernel: &Kernel, target: &Target) -> Target {
        #[cfg(not(target_family = "wasm"))]
        if let Some(choice) = self.tuner.winner(kernel) {
            return Target { choice, ..target.clone() };
        }
        target.clone()
    }

    pub(super) fn run_custom(&self, kernel: &CustomKernel, timer: Option<&Timer>) -> Result<Event> {
        let compiled = self.compile_custom(kernel)?;
        // A refused shader takes its whole submission with it, so one in doubt goes alone.
        let is_in_doubt = compiled.steps[0].pipeline.check.outcome().is_none();
        let isolate = || drop(is_in_doubt.then(|| self.submit()));
        isolate();
        let event =
            self.record(&compiled, &Arguments { timer, is_in_doubt, ..Arguments::default() });
        isolate();
        event
    }

    pub(super) fn compile_custom(&self, kernel: &CustomKernel) -> Result<Compiled> {
        self.context.health()?;
        let pipelines = self.pipelines();
        let plan = situ_shaders::plan_custom(kernel, &pipelines.target)?;
        let compiled = self.compile(&pipelines, plan)?;
        so_far(&compiled.steps[0].pipeline.check).map(|()| compiled)
    }

    pub(super) fn compile(&self, pipelines: &Pipelines, plan: Plan) -> Result<Compiled> {
        plan.compile(|dispatch| pipelines.get(&self.context, dispatch, &self.counters))
    }

    pub(super) fn pipelines(&self) -> Arc<Pipelines> {
        lock(&self.pipelines).clone()
    }

    /// Adds the dispatches to the open batch, which is submitted whenever it is full.
    pub(super) fn record(&self, compiled: &Compiled, arguments: &Arguments<'_>) -> Result<Event> {
        let &Arguments { ref buffers, constants, indexed, timer, is_in_doubt } = arguments;
        self.flights.admit()?;
        self.flights.throttle();
        let mut recorder = lock(&self.recorder);
        // The launch has an event of its own if it may fault, or spans several submissions.
        let (mut own, mut fault) = (None::<Event>, None);
        let recorded = compiled.steps.iter().try_for_each(|step| {
            if recorder.is_full() {
                self.split(&mut recorder, own.get_or_insert_default(), fault.take());
            }
            if let (None, Some(axis)) = (fault, indexed) {
                fault = Some((recorder.fault_slot(own.get_or_insert_default())?, axis));
            }
            if WEB && is_in_doubt {
                // The word stays set unless the submission runs, and clears it.
                let (slot, status) =
                    (recorder.fault_slot(own.get_or_insert_default())?, recorder.status());
                recorder.upload(&status, slot, &[1; 4])?;
            }
            let word = fault.map(|(offset, _)| (recorder.status(), offset));
            let window = |binding| self.window(binding, buffers, word.as_ref());
            let windows =
                step.dispatch.bindings.iter().map(window).collect::<Result<SmallVec<[_; 8]>>>()?;
            ensure_disjoint(&windows)?;
            recorder.dispatch(step, &step.params(constants), &windows, timer)?;
            self.counters.dispatches.add(1);
            Ok(())
        });
        let event = self.finish(&mut recorder, own, fault);
        recorded.map(|()| event)
    }

    fn window<'a>(
        &'a self,
        binding: &'a Binding,
        buffers: &[&'a Buffer],
        fault: Option<&'a (Arc<Storage>, usize)>,
    ) -> Result<Window<'a>> {
        let &Binding { ref resource, offset, size, writable } = binding;
        let (storage, offset, size) = match resource {
            Resource::Buffer(buffer) => (self.memory.storage(buffer)?, offset, size),
            Resource::Scratch(i) => (self.memory.storage(buffers[*i])?, offset, size),
            Resource::Fault => {
                let (status, offset) =
                    fault.ok_or_else(|| refusal("a dispatch", "it has no fault word"))?;
                (&**status, *offset, 4)
            }
        };
        Ok(Window { storage, offset: offset as u64, size: size as u64, writable })
    }
}

struct Planned {
    compiled: Arc<Compiled>,
    indexed: Option<IndexedAxis>,
}

impl Prepared for Planned {
    fn launch(
        &self,
        backend: &dyn Backend,
        buffers: &[&Buffer],
        constants: &[u64],
        scratch: Scratch<'_>,
    ) -> Result<Event> {
        let gpu = (backend as &dyn Any).downcast_ref::<Gpu>();
        let gpu = gpu.ok_or_else(|| refusal("a plan", "it is another device's"))?;
        gpu.context.health()?;
        let scratch = take_scratch(&self.compiled, scratch)?;
        let buffers = scratch.iter().chain(buffers.iter().copied()).collect();
        let arguments =
            Arguments { buffers, constants, indexed: self.indexed, ..Default::default() };
        gpu.record(&self.compiled, &arguments)
    }
}

fn take_scratch(compiled: &Compiled, scratch: Scratch<'_>) -> Result<Vec<Buffer>> {
    compiled.scratch.iter().map(|&bytes| scratch(bytes)).collect()
}

/// Browsers refuse a dispatch whose writable windows overlap. wgpu would let it race.
fn ensure_disjoint(windows: &[Window]) -> Result<()> {
    let clash = |a: &Window, b: &Window| {
        let overlap = a.offset < b.offset + b.size && b.offset < a.offset + a.size;
        std::ptr::eq(a.storage, b.storage) && (a.writable != b.writable || a.writable && overlap)
    };
    match (1..windows.len()).any(|i| windows[..i].iter().any(|a| clash(a, &windows[i]))) {
        true => Err(refusal("a dispatch", "it binds a buffer that it writes twice")),
        false => Ok(()),
    }
}
