//! An open device: its back end, its memory and the work that it has yet to be given.

use std::any::Any;
use std::sync::{Arc, OnceLock, Weak};

use crate::Result;
use crate::device::{Backend, Capabilities, Counter, Event, HostData, Observer, Observers, Pool};
use crate::device::{Prepared, Scratch, Stats, Work};
use crate::graph::{Causes, Node, Stored};
use crate::kernel::{Buffer, CustomKernel, Instruction, Kernel, Lane, Primitive, Program, View};

/// Decides when nodes are computed without being asked for. It is how the graph reaches `run`.
pub(crate) trait Scheduler: Any + Send + Sync {
    /// `node` is new, and has yet to be computed.
    fn track(&self, node: &Arc<Node>);

    /// A small part of `node` is about to be replaced.
    fn expect_write(&self, node: &Node);
}

/// An open device.
pub struct Engine {
    name: String,
    owner: OnceLock<Weak<dyn Any + Send + Sync>>,
    backend: Arc<dyn Backend>,
    capabilities: Capabilities,
    pub(crate) pool: Arc<Pool>,
    pub(crate) scheduler: Box<dyn Scheduler>,
    observers: Observers,
    pub(crate) bytes_in: Counter,
    pub(crate) bytes_out: Counter,
}

impl Engine {
    pub(crate) fn scheduled_by(
        name: String,
        backend: Arc<dyn Backend>,
        scheduler: Box<dyn Scheduler>,
    ) -> Arc<Engine> {
        Arc::new(Engine {
            capabilities: backend.capabilities(),
            pool: Pool::new(backend.clone(), name.clone()),
            name,
            owner: OnceLock::new(),
            backend,
            scheduler,
            observers: Observers::default(),
            bytes_in: Counter::default(),
            bytes_out: Counter::default(),
        })
    }

    /// The device's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Notes the object that stands for the device in a higher layer. Only the first call counts.
    pub fn set_owner(&self, owner: Weak<dyn Any + Send + Sync>) {
        self.owner.get_or_init(|| owner);
    }

    /// See [`set_owner`](Engine::set_owner).
    pub fn owner(&self) -> Option<Arc<dyn Any + Send + Sync>> {
        self.owner.get()?.upgrade()
    }

    /// The back end.
    pub fn backend(&self) -> &dyn Backend {
        &*self.backend
    }

    /// The back end's limits.
    pub fn capabilities(&self) -> Capabilities {
        self.capabilities
    }

    /// What the device has done so far.
    pub fn stats(&self) -> Stats {
        let counters = self.backend.counters();
        Stats {
            dispatches: counters.dispatches.get(),
            submits: counters.submits.get(),
            pipelines: counters.pipelines.get(),
            bytes_in: self.bytes_in.get(),
            bytes_out: self.bytes_out.get(),
            ..self.pool.stats()
        }
    }

    /// Counts bytes that pass between the host and the back end without the engine's help.
    pub fn count_transfer(&self, bytes_in: usize, bytes_out: usize) {
        self.bytes_in.add(bytes_in);
        self.bytes_out.add(bytes_out);
    }

    /// Limits live and cached bytes together.
    pub fn set_memory_budget(&self, bytes: Option<usize>) {
        self.pool.set_budget(bytes);
    }

    /// Keeps the buffers of the work that is issued until the result is dropped.
    pub fn keep_buffers(&self) -> impl Drop + Send + Sync + use<> {
        self.pool.keep_buffers()
    }

    /// Frees the buffers that are kept for reuse.
    pub fn empty_cache(&self) {
        self.pool.empty_cache();
    }

    /// Times launches and shows them to `observer`, for as long as it lives.
    pub fn observe(&self, observer: Weak<dyn Observer>) {
        self.observers.add(observer);
    }

    pub(crate) fn launch(&self, kernel: Kernel) -> Result<Event> {
        let timer = self.observers.timer(self.backend(), Work::Fused(&kernel));
        self.launch_with(kernel.op, |scratch| {
            self.observers.timed(self.backend(), timer, |timer| match timer {
                Some(timer) => self.backend.launch_timed(kernel, scratch, timer),
                None => self.backend.launch(kernel, scratch),
            })
        })
    }

    /// Launches `kernel` with other constants, and a buffer for each of its views.
    pub(crate) fn relaunch(
        &self,
        kernel: &Kernel,
        prepared: Option<&dyn Prepared>,
        buffers: &[&Buffer],
        constants: &[u64],
    ) -> Result<Event> {
        if let Some(prepared) = prepared.filter(|_| self.observers.is_empty()) {
            let launch = |x: Scratch<'_>| prepared.launch(self.backend(), buffers, constants, x);
            return self.launch_with(kernel.op, launch);
        }
        let mut kernel = kernel.clone();
        kernel.constants.copy_from_slice(constants);
        kernel.views_mut().zip(buffers).for_each(|(view, &buffer)| view.buffer = buffer.clone());
        self.launch(kernel)
    }

    /// A copy of `whole`, which is all of a buffer that has these `causes`.
    pub(crate) fn copy(&self, whole: View, causes: &Causes) -> Result<Stored> {
        let mut copy = self.allocate(whole.layout.numel() * whole.dtype.size())?;
        let mut store = Program::default();
        store.push(Instruction::Input(0), Lane::of(whole.dtype));
        let output = View { buffer: copy.storage.buffer.clone(), ..whole.clone() };
        copy.causes.inherit(causes);
        copy.causes.add(&self.launch(Kernel::map(store, vec![whole], output))?);
        Ok(copy)
    }

    fn launch_with(
        &self,
        op: Primitive,
        launch: impl FnOnce(Scratch<'_>) -> Result<Event>,
    ) -> Result<Event> {
        let mut scratch = Vec::new();
        let mut allocate = |bytes| {
            let storage = self.pool.allocate(bytes)?;
            let buffer = storage.buffer.clone();
            scratch.push(storage);
            Ok(buffer)
        };
        let event = launch(&mut allocate)?;
        if op.indexed_axis().is_some() {
            event.locate_witnesses(&self.backend);
        }
        Ok(event)
    }

    pub(crate) fn allocate(&self, bytes: usize) -> Result<Stored> {
        Ok(Stored { storage: Arc::new(self.pool.allocate(bytes)?), causes: Causes::default() })
    }

    pub(crate) fn launch_custom(&self, kernel: &CustomKernel) -> Result<Event> {
        let timer = self.observers.timer(self.backend(), Work::Custom(kernel));
        self.observers
            .timed(self.backend(), timer, |timer| self.backend.launch_custom(kernel, timer))
    }

    pub(crate) fn upload(&self, bytes: &[u8]) -> Result<Stored> {
        let storage = Arc::new(self.pool.allocate_snug(bytes.len())?);
        let mut stored = Stored { storage, causes: Causes::default() };
        self.write(&mut stored, 0, bytes)?;
        Ok(stored)
    }

    pub(crate) fn write(&self, target: &mut Stored, offset: usize, bytes: &[u8]) -> Result<()> {
        if !bytes.is_empty() {
            target.causes.add(&self.backend.upload(&target.storage.buffer, offset, bytes)?);
            self.bytes_in.add(bytes.len());
        }
        Ok(())
    }

    /// Puts host data on the device, with no copy if it can.
    pub(crate) fn receive(&self, data: &HostData) -> Result<Stored> {
        match self.pool.adopt(data)? {
            Some(storage) => Ok(Stored { storage: Arc::new(storage), causes: Causes::default() }),
            None => self.upload((**data).as_ref()),
        }
    }
}
