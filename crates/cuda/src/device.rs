//! An open device, as the rest of Situ sees it.

use std::any::Any;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use rustc_hash::FxHashSet;
use situ_core::{Backend, Buffer, Capabilities, Counters, Download, Event, IndexedAxis, Kernel};
use situ_core::{Clock, CustomKernel, ErrorKind, Pinned, Result, Scratch, ShaderInfo, Timer};
use situ_core::{Prepared, Primitive, error, lock};
use situ_shaders::{Compiled, Plan, Plans, Step, Target};
use smallvec::SmallVec;

use crate::blas::Blas;
use crate::card::{Card, TARGET};
use crate::context::Context;
use crate::gemm::{Gemm, epilogue, packed, sums};
use crate::kernels::{Function, Kernels};
use crate::library::{Cublas, cublas, driver, nvrtc};
use crate::memory::Memory;
use crate::stream::Stream;

/// An NVIDIA GPU that runs kernels in the order of the calls.
pub struct Cuda {
    capabilities: Capabilities,
    target: Target,
    pub(crate) stream: Arc<Stream>,
    kernels: Kernels,
    plans: Plans<Arc<Function>>,
    blas: Mutex<Option<Blas>>,
    /// The contexts that this one has asked to reach.
    pub(crate) peers: Mutex<FxHashSet<usize>>,
}

impl Cuda {
    pub(crate) fn new(card: &Card) -> Result<Cuda> {
        let missing = |why| error!(NoSuchDevice, "{why}");
        let (driver, nvrtc) = (driver().map_err(missing)?, nvrtc().map_err(missing)?);
        let architecture = nvrtc.architecture(card.capability).ok_or_else(|| {
            error!(Unsupported, "{} is too old for CUDA {}; use `gpu`", card.name, nvrtc.version.0)
        })?;
        Ok(Cuda {
            capabilities: card.capabilities(),
            target: card.target(),
            stream: Arc::new(Stream::new(Context::new(driver, card.device)?)?),
            kernels: Kernels::new(nvrtc, architecture),
            plans: Plans::default(),
            blas: Mutex::default(),
            peers: Mutex::default(),
        })
    }

    /// Loses the device on purpose: unresolved events and later calls fail.
    pub fn destroy(&self) {
        self.stream.context.lose("it was destroyed");
        self.stream.finish();
    }

    fn compile(&self, plan: Plan) -> Result<Compiled<Arc<Function>>> {
        plan.compile(|dispatch| self.kernels.get(&self.stream, &dispatch.shader))
    }

    fn plan(&self, kernel: &Kernel) -> Result<Arc<Compiled<Arc<Function>>>> {
        let plan = |kernel: &Kernel| crate::catch(|| situ_shaders::plan(kernel, &self.target));
        self.plans.get(kernel, |kernel| self.compile(plan(kernel)?))
    }

    /// Queues a plan. `indexed` is the axis whose error a fault word stands for.
    fn run(
        &self,
        compiled: &Compiled<Arc<Function>>,
        indexed: Option<IndexedAxis>,
        constants: &[u64],
        scratch: &[&Buffer],
        timer: Option<&Timer>,
    ) -> Result<Event> {
        let Stream { context, counters, .. } = &*self.stream;
        self.stream.queue(indexed, |turn| {
            compiled.steps.iter().try_for_each(|step @ Step { dispatch, pipeline, .. }| {
                let place = (&**context, turn.fault_word);
                let launch = pipeline.bind(place, dispatch, &step.params(constants), scratch)?;
                turn.timed(timer, |turn| launch.queue(turn.cuda, turn.stream))?;
                counters.dispatches.add(1);
                Ok(())
            })
        })
    }

    fn run_fused(
        &self,
        kernel: &Kernel,
        scratch: Scratch<'_>,
        timer: Option<&Timer>,
    ) -> Result<Event> {
        if let Some(cublas) = cublas_for(kernel)
            && let Some(event) = self.run_on_cublas(cublas, kernel, scratch, timer)?
        {
            return Ok(event);
        }
        let compiled = self.plan(kernel)?;
        let scratch: SmallVec<[_; 4]> =
            compiled.scratch.iter().map(|&bytes| scratch(bytes)).collect::<Result<_>>()?;
        let buffers: SmallVec<[_; TARGET.bindings]> =
            scratch.iter().chain(kernel.views().map(|view| &view.buffer)).collect();
        self.run(&compiled, kernel.op.indexed_axis(), &kernel.constants, &buffers, timer)
    }

    /// Queues a product and then its epilogue, unless cuBLAS cannot do it.
    fn run_on_cublas(
        &self,
        cublas: &'static Cublas,
        kernel: &Kernel,
        scratch: Scratch<'_>,
        timer: Option<&Timer>,
    ) -> Result<Option<Event>> {
        if let Some([copy, product]) = packed(kernel, scratch)? {
            self.run_fused(&copy, scratch, timer)?;
            return self.run_fused(&product, scratch, timer).map(Some);
        }
        let Some(gemm) = Gemm::of(kernel) else { return Ok(None) };
        let sums = sums(kernel, scratch)?;
        let result = sums.as_ref().unwrap_or(&kernel.output);
        let (matrices, mut is_queued) = ([&kernel.operands[0], &kernel.operands[1], result], false);
        let event = self.stream.queue(None, |turn| {
            let mut blas = lock(&self.blas);
            *blas = blas.take().or_else(|| Blas::new(cublas, turn));
            let Some(blas) = &*blas else { return Ok(()) };
            match turn.timed(timer, |turn| blas.run(turn, &self.stream.context, &gemm, matrices)) {
                Err(error) if error.kind() == ErrorKind::Unsupported => Ok(()),
                queued => queued.map(|()| is_queued = true),
            }
        })?;
        if !is_queued {
            return Ok(None);
        }
        self.stream.counters.dispatches.add(gemm.calls());
        match sums {
            Some(sums) => self.run_fused(&epilogue(kernel, sums), scratch, timer).map(Some),
            None => Ok(Some(event)),
        }
    }

    /// The plan of a user's kernel, compiled and checked.
    fn plan_custom(&self, kernel: &CustomKernel) -> Result<Compiled<Arc<Function>>> {
        // The translator has f16, though Situ's own shaders gain nothing by it.
        let target = situ_shaders::Target { f16: true, ..TARGET };
        let compiled = self.compile(situ_shaders::plan_custom(kernel, &target)?)?;
        compiled.steps.iter().try_for_each(|step| step.pipeline.check(&step.dispatch))?;
        Ok(compiled)
    }
}

/// A kernel of a replay. Its launches are held back, to be issued as a graph.
struct Planned {
    compiled: Arc<Compiled<Arc<Function>>>,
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
        let cuda = (backend as &dyn Any).downcast_ref::<Cuda>();
        let stream = &cuda.ok_or_else(|| error!(Argument, "a plan is another device's"))?.stream;
        let Compiled { scratch: sizes, steps } = &*self.compiled;
        let scratch: SmallVec<[_; 4]> = sizes.iter().map(|&x| scratch(x)).collect::<Result<_>>()?;
        let buffers: SmallVec<[_; TARGET.bindings]> =
            scratch.iter().chain(buffers.iter().copied()).collect();
        stream.take_turn(self.indexed, |turn| {
            let bind = |step: &Step<Arc<Function>>| {
                let place = (&*stream.context, turn.fault_word);
                step.pipeline.bind(place, &step.dispatch, &step.params(constants), &buffers)
            };
            let launches: SmallVec<[_; 1]> = steps.iter().map(bind).collect::<Result<_>>()?;
            stream.counters.dispatches.add(launches.len());
            lock(&stream.graphs).hold(launches, &buffers);
            Ok(())
        })
    }
}

/// cuBLAS, if `kernel` is a product of floats of one dtype and the library is there.
fn cublas_for(kernel: &Kernel) -> Option<&'static Cublas> {
    let dtype = |operand: usize| kernel.operands[operand].dtype;
    let is_product = kernel.op == Primitive::Matmul && dtype(0).is_float() && dtype(0) == dtype(1);
    is_product.then(cublas)?.ok()
}

impl Backend for Cuda {
    fn capabilities(&self) -> Capabilities {
        self.capabilities
    }

    fn counters(&self) -> &Counters {
        &self.stream.counters
    }

    fn allocate(&self, bytes: usize) -> Result<Buffer> {
        Ok(Arc::new(Memory::new(&self.stream.context, bytes)?))
    }

    fn allocate_pinned(&self, bytes: usize) -> Option<Arc<dyn Pinned>> {
        Some(self.stream.pinned.pin(bytes)?)
    }

    fn upload(&self, buffer: &Buffer, offset: usize, bytes: &[u8]) -> Result<Event> {
        self.stream.upload(buffer, offset, bytes)
    }

    fn download(&self, buffer: &Buffer, bytes: Range<usize>) -> Result<Box<dyn Download>> {
        self.read_back(buffer, bytes, None)
    }

    fn download_pinned(
        &self,
        buffer: &Buffer,
        bytes: Range<usize>,
        target: &Arc<dyn Pinned>,
    ) -> Result<Box<dyn Download>> {
        let target: Buffer = target.clone();
        self.read_back(buffer, bytes, target.downcast().ok())
    }

    fn fetch(
        &self,
        source: &dyn Backend,
        buffer: &Buffer,
        bytes: Range<usize>,
        target: &Buffer,
    ) -> Option<Result<Event>> {
        Some(self.fetch_from((source as &dyn Any).downcast_ref()?, buffer, bytes, target))
    }

    fn launch(&self, kernel: Kernel, scratch: Scratch<'_>) -> Result<Event> {
        self.run_fused(&kernel, scratch, None)
    }

    fn prepare(&self, kernel: &Kernel) -> Option<Box<dyn Prepared>> {
        let compiled = cublas_for(kernel).is_none().then(|| self.plan(kernel))?.ok()?;
        Some(Box::new(Planned { compiled, indexed: kernel.op.indexed_axis() }))
    }

    fn end_replay(&self) {
        // A failure is the device's loss, which every event reports.
        _ = self.stream.queue(None, |_| Ok(()));
        lock(&self.stream.graphs).end_step();
    }

    fn prepare_custom(&self, kernel: &CustomKernel) -> Result<()> {
        self.plan_custom(kernel).map(drop)
    }

    fn launch_custom(&self, kernel: &CustomKernel, timer: Option<&Timer>) -> Result<Event> {
        self.run(&self.plan_custom(kernel)?, None, &[], &[], timer)
    }

    fn clock(&self) -> Clock {
        Clock::Events
    }

    fn launch_timed(&self, kernel: Kernel, scratch: Scratch<'_>, timer: &Timer) -> Result<Event> {
        self.run_fused(&kernel, scratch, Some(timer))
    }

    fn describe(&self, kernel: &Kernel, with_source: bool) -> Vec<ShaderInfo> {
        let describe = |kernel: &Kernel| self.describe(kernel, with_source);
        let placeholder: Scratch = &mut |_| Ok(Arc::new(()));
        if cublas_for(kernel).is_some() {
            if let Ok(Some(steps)) = packed(kernel, placeholder) {
                return steps.iter().flat_map(describe).collect();
            }
            if let (Some(_), Ok(sums)) = (Gemm::of(kernel), sums(kernel, placeholder)) {
                let product = ShaderInfo { variant: "cuBLAS".into(), source: None };
                let rest = sums.into_iter().flat_map(|sums| describe(&epilogue(kernel, sums)));
                return [product].into_iter().chain(rest).collect();
            }
        }
        situ_shaders::describe(kernel, &self.target, with_source)
    }

    fn submit(&self) -> Event {
        match self.stream.submit() {
            Some(flight) => flight.batch.event.clone(),
            None => Event::resolved(self.health()),
        }
    }

    fn submit_and_help(&self) -> Event {
        self.stream.finish();
        Event::resolved(self.health())
    }

    fn poll(&self) {
        self.stream.flights.poll();
    }

    fn health(&self) -> Result<()> {
        self.stream.context.health()
    }
}
