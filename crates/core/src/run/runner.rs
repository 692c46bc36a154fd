//! What a device remembers between evaluations.

use std::any::Any;
use std::sync::{Arc, Mutex, MutexGuard};

use crate::device::Backend;
use crate::graph::{Engine, Node, Scheduler};
use crate::lock;
use crate::plan::Blueprints;
use crate::run::Backlog;

pub(crate) struct Runner {
    plans: Mutex<Blueprints>,
    pub backlog: Backlog,
}

impl Scheduler for Runner {
    fn track(&self, node: &Arc<Node>) {
        node.engine.track(&self.backlog, node);
    }

    fn expect_write(&self, node: &Node) {
        node.engine.issue_readers(node);
    }
}

impl Engine {
    /// Wraps a back end. Errors call the device `name`.
    pub fn new(name: String, backend: Arc<dyn Backend>) -> Arc<Engine> {
        let plans = Mutex::new(Blueprints::new(backend.capabilities().bindings, true));
        Engine::scheduled_by(name, backend, Box::new(Runner { plans, backlog: Backlog::default() }))
    }

    /// Turns fusion off or on, for tests that compare the two.
    pub fn set_fusion(&self, fuses: bool) {
        *self.plans() = Blueprints::new(self.capabilities().bindings, fuses);
    }

    pub(crate) fn runner(&self) -> &Runner {
        (&*self.scheduler as &dyn Any).downcast_ref().expect("`new` is the only way to make one")
    }

    /// It is held for a whole evaluation, so that there is one at a time.
    pub(crate) fn plans(&self) -> MutexGuard<'_, Blueprints> {
        lock(&self.runner().plans)
    }
}
