//! An open device, as the rest of Situ sees it.

use std::any::Any;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use rustc_hash::FxHashSet;
use situ_core::{Backend, Buffer, Capabilities, Counters, Download, Event, IndexedAxis, Kernel};
use situ_core::{Pinned, Result, Scratch, View, error, lock};
use situ_shaders::{Dispatch, Plan};
use smallvec::SmallVec;

use crate::blas::Blas;
use crate::card::{Card, TARGET};
use crate::context::Context;
use crate::gemm::{Gemm, epilogue, has_epilogue, sum_dtype};
use crate::kernels::Kernels;
use crate::library::{cublas, driver, nvrtc};
use crate::memory::Memory;
use crate::stream::Stream;

/// An NVIDIA GPU that runs kernels in the order of the calls.
pub struct Cuda {
    capabilities: Capabilities,
    pub(crate) stream: Arc<Stream>,
    kernels: Kernels,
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
            stream: Arc::new(Stream::new(Context::new(driver, card.device)?)?),
            kernels: Kernels::new(nvrtc, architecture),
            blas: Mutex::default(),
            peers: Mutex::default(),
        })
    }

    /// Loses the device, as a sticky error would: unresolved events and later calls fail.
    pub fn destroy(&self) {
        self.stream.context.lose("it was destroyed");
        self.stream.finish();
    }

    /// Queues a plan for [`TARGET`]. `indexed` is the axis whose error a fault word stands for.
    fn run(
        &self,
        plan: &Plan,
        indexed: Option<IndexedAxis>,
        scratch: Scratch<'_>,
    ) -> Result<Event> {
        let function = |dispatch: &Dispatch| self.kernels.get(&self.stream, &dispatch.shader);
        let functions: SmallVec<[_; 4]> =
            plan.dispatches.iter().map(function).collect::<Result<_>>()?;
        let scratch: SmallVec<[_; 4]> =
            plan.scratch.iter().map(|&bytes| scratch(bytes)).collect::<Result<_>>()?;
        self.stream.queue(indexed, |turn| {
            plan.dispatches.iter().zip(&functions).try_for_each(|(dispatch, function)| {
                function.launch(turn, &self.stream.context, dispatch, &scratch)?;
                self.stream.counters.dispatches.add(1);
                Ok(())
            })
        })
    }

    fn run_translated(&self, kernel: &Kernel, scratch: Scratch<'_>) -> Result<Event> {
        let plan = crate::catch(|| situ_shaders::plan(kernel, &TARGET))?;
        self.run(&plan, kernel.op.indexed_axis(), scratch)
    }

    /// Queues a product and then its epilogue, unless cuBLAS is missing or cannot do it.
    fn run_on_cublas(&self, kernel: &Kernel, scratch: Scratch<'_>) -> Result<Option<Event>> {
        let Some(gemm) = Gemm::of(kernel) else { return Ok(None) };
        let Ok(cublas) = cublas() else { return Ok(None) };
        let mut sums = None;
        if has_epilogue(kernel) {
            let (dtype, layout) = (sum_dtype(kernel), kernel.output.layout.clone());
            let buffer = scratch(layout.numel() * dtype.size())?;
            sums = Some(View { buffer, dtype, layout });
        }
        let views =
            [&kernel.operands[0], &kernel.operands[1], sums.as_ref().unwrap_or(&kernel.output)];
        let mut is_queued = false;
        let event = self.stream.queue(None, |turn| {
            let mut blas = lock(&self.blas);
            *blas = blas.take().or_else(|| Blas::new(cublas, turn));
            if let Some(blas) = &*blas {
                is_queued = blas.run(turn, &self.stream.context, &gemm, views)?;
            }
            Ok(())
        })?;
        if !is_queued {
            return Ok(None);
        }
        self.stream.counters.dispatches.add(gemm.calls());
        sums.map_or(Ok(event), |sums| self.run_translated(&epilogue(kernel, sums), scratch))
            .map(Some)
    }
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
        match self.run_on_cublas(&kernel, scratch)? {
            Some(event) => Ok(event),
            None => self.run_translated(&kernel, scratch),
        }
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
