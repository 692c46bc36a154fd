//! What a device remembers between evaluations.

use std::any::Any;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, Weak};

use crate::device::Backend;
use crate::graph::{Engine, Node, Scheduler};
use crate::lock;
use crate::plan::Blueprints;
use crate::run::{Backlog, Log, note_made};

pub(crate) struct Runner {
    blueprints: Mutex<Blueprints>,
    pub backlog: Backlog,
    logs: Mutex<Vec<Weak<Mutex<Log>>>>,
}

impl Scheduler for Runner {
    fn track(&self, node: &Arc<Node>) {
        note_made(node);
        node.engine.track(&self.backlog, node);
    }

    fn expect_write(&self, node: &Node) {
        node.engine.issue_readers(node);
    }
}

impl Engine {
    /// Wraps a back end. Errors call the device `name`.
    pub fn new(name: String, backend: Arc<dyn Backend>) -> Arc<Engine> {
        let blueprints = Mutex::new(Blueprints::new(backend.capabilities().bindings, true));
        let (backlog, logs) = Default::default();
        Engine::scheduled_by(name, backend, Box::new(Runner { blueprints, backlog, logs }))
    }

    /// Turns fusion off or on, for tests that compare the two.
    pub fn set_fusion(&self, fuses: bool) {
        *self.blueprints() = Blueprints::new(self.capabilities().bindings, fuses);
    }

    pub(crate) fn runner(&self) -> &Runner {
        (&*self.scheduler as &dyn Any).downcast_ref().expect("`new` is the only way to make one")
    }

    /// Writes down every launch, for as long as the log lives.
    pub(crate) fn open_log(&self) -> Arc<Mutex<Log>> {
        // The backlog then runs unasked at the same points of every step.
        self.forget_settled();
        self.pool.new_bytes.store(0, Relaxed);
        let log = Arc::default();
        lock(&self.runner().logs).push(Arc::downgrade(&log));
        log
    }

    pub(crate) fn logs(&self) -> Vec<Arc<Mutex<Log>>> {
        let mut logs = lock(&self.runner().logs);
        logs.retain(|log| log.upgrade().is_some_and(|log| !lock(&log).is_abandoned));
        logs.iter().filter_map(Weak::upgrade).collect()
    }

    /// It is held for a whole evaluation, so that there is one at a time.
    pub(crate) fn blueprints(&self) -> MutexGuard<'_, Blueprints> {
        lock(&self.runner().blueprints)
    }
}
