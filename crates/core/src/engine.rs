//! An open device: its back end, its memory and the work that it has yet to be given.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, Weak};

use rustc_hash::FxHashSet;

use crate::evaluate::Purpose;
use crate::graph::Graph;
use crate::memory::Pool;
use crate::node::{Causes, Node, State, Stored};
use crate::plans::Plans;
use crate::timing::Observers;
use crate::wait::{Waiting, issue};
use crate::{Backend, Capabilities, Counter, Event, HostData, Kernel, Result, Stats};
use crate::{CustomKernel, Work, block_on, lock};

/// The pending graph is evaluated when it reaches this many nodes,
const MAX_PENDING_NODES: usize = 2048;
/// except for results among this many of the newest, whose chains may still be growing.
const SPARED_NODES: usize = 64;
/// It is also evaluated if it alone keeps this much data alive, which is checked whenever as much
/// again has been made.
const MAX_HOARDED_BYTES: usize = 512 << 20;

/// An open device.
pub struct Engine {
    name: String,
    backend: Arc<dyn Backend>,
    capabilities: Capabilities,
    pub(crate) pool: Arc<Pool>,
    /// Held for a whole evaluation, so that there is one at a time.
    pub(crate) plans: Mutex<Plans>,
    /// Oldest first.
    pending: Mutex<Vec<Weak<Node>>>,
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
            pending: Mutex::default(),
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

    /// Notes a new node, and evaluates the pending graph if that has grown large.
    pub(crate) fn track(self: &Arc<Engine>, node: &Arc<Node>) {
        let mut pending = lock(&self.pending);
        pending.push(Arc::downgrade(node));
        let is_long = pending.len() >= MAX_PENDING_NODES;
        drop(pending);
        // If sparing the newest leaves too much, as with many chains side by side, spare none.
        for spared in [SPARED_NODES, 0].into_iter().filter(|_| is_long) {
            let owed = self.forget_settled();
            if owed.len() > MAX_PENDING_NODES / 2 {
                let spare_from = owed.get(owed.len() - spared).map_or(u64::MAX, |node| node.id);
                self.relieve(unread(owed), spare_from);
            }
        }
        if self.pool.new_bytes.load(Relaxed) > MAX_HOARDED_BYTES {
            self.pool.new_bytes.store(0, Relaxed);
            let results = self.owed_results();
            if Graph::collect(&results).hoarded_bytes() > MAX_HOARDED_BYTES {
                self.relieve(results, u64::MAX);
            }
        }
    }

    fn relieve(self: &Arc<Engine>, roots: Vec<Arc<Node>>, spare_from: u64) {
        // Failures are kept in the nodes, for whoever reads them.
        let purpose = Purpose::Relief { spare_from };
        _ = block_on("evaluate", issue(self, &roots, purpose, Waiting::Blocking));
        self.backend.submit();
    }

    /// The live nodes that have not been evaluated and that nothing pending reads.
    pub(crate) fn owed_results(&self) -> Vec<Arc<Node>> {
        unread(self.forget_settled())
    }

    /// Returns the nodes that are still owed.
    pub(crate) fn forget_settled(&self) -> Vec<Arc<Node>> {
        let mut pending = lock(&self.pending);
        let (owed, settled): (Vec<_>, Vec<_>) =
            pending.iter().filter_map(Weak::upgrade).partition(|node| !node.settled.is_set());
        pending.clear();
        pending.extend(owed.iter().map(Arc::downgrade));
        drop(pending);
        drop(settled);
        owed
    }
}

/// Those of `nodes` that none of the others reads.
fn unread(mut nodes: Vec<Arc<Node>>) -> Vec<Arc<Node>> {
    let mut read = FxHashSet::default();
    for node in &nodes {
        if let State::Pending(recipe) = &*lock(&node.state) {
            read.extend(recipe.inputs.iter().map(|input| input.node.id));
        }
    }
    nodes.retain(|node| !read.contains(&node.id));
    nodes
}
