//! An open device: its back end, its memory and the work that it has yet to be given.

use std::sync::{Arc, Mutex};

use crate::backlog::Backlog;
use crate::memory::Pool;
use crate::node::{Causes, Stored};
use crate::plans::Plans;
use crate::timing::Observers;
use crate::{Backend, Capabilities, Counter, Event, HostData, Kernel, Result, Stats};
use crate::{CustomKernel, Work, lock};

/// An open device.
pub struct Engine {
    name: String,
    backend: Arc<dyn Backend>,
    capabilities: Capabilities,
    pub(crate) pool: Arc<Pool>,
    /// Held for a whole evaluation, so that there is one at a time.
    pub(crate) plans: Mutex<Plans>,
    pub(crate) backlog: Backlog,
    pub(crate) observers: Observers,
    pub(crate) bytes_in: Counter,
    pub(crate) bytes_out: Counter,
}

impl Engine {
    /// Wraps a back end. Errors call the device `name`.
    pub fn new(name: String, backend: Arc<dyn Backend>) -> Arc<Engine> {
        Arc::new(Engine {
            capabilities: backend.capabilities(),
            pool: Pool::new(backend.clone(), name.clone()),
            plans: Mutex::new(Plans::new(backend.capabilities().bindings, true)),
            name,
            backend,
            backlog: Backlog::default(),
            observers: Observers::default(),
            bytes_in: Counter::default(),
            bytes_out: Counter::default(),
        })
    }

    /// The device's name.
    pub fn name(&self) -> &str {
        &self.name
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

    /// Limits live and cached bytes together.
    pub fn set_memory_budget(&self, bytes: Option<usize>) {
        self.pool.set_budget(bytes);
    }

    /// Frees the buffers that are kept for reuse.
    pub fn empty_cache(&self) {
        self.pool.empty_cache();
    }

    /// Turns fusion off or on, for tests that compare the two.
    pub fn set_fusion(&self, fuses: bool) {
        *lock(&self.plans) = Plans::new(self.capabilities.bindings, fuses);
    }

    pub(crate) fn launch(&self, kernel: Kernel) -> Result<Event> {
        let mut scratch = Vec::new();
        let mut allocate = |bytes| {
            let storage = self.pool.allocate(bytes)?;
            let buffer = storage.buffer.clone();
            scratch.push(storage);
            Ok(buffer)
        };
        let may_fault = kernel.op.indexed_axis().is_some();
        let event = self.timed(self.timer(Work::Fused(&kernel)), |timer| match timer {
            Some(timer) => self.backend.launch_timed(kernel, &mut allocate, timer),
            None => self.backend.launch(kernel, &mut allocate),
        })?;
        if may_fault {
            event.locate_witnesses(&self.backend);
        }
        Ok(event)
    }

    pub(crate) fn allocate(&self, bytes: usize) -> Result<Stored> {
        Ok(Stored { storage: Arc::new(self.pool.allocate(bytes)?), causes: Causes::default() })
    }

    pub(crate) fn launch_custom(&self, kernel: &CustomKernel) -> Result<Event> {
        let timer = self.timer(Work::Custom(kernel));
        self.timed(timer, |timer| self.backend.launch_custom(kernel, timer))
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
