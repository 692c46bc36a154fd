//! The state of a node whose elements are coming from another device.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use crate::device::{Download, Pinned};
use crate::graph::{Engine, Node, Stored};
use crate::lock;

/// Elements on their way to the node that holds this.
pub(crate) struct Transfer {
    /// Allocated at the call, so that a move which cannot fit fails there.
    pub target: Stored,
    /// The memory of `target`, if that is page-locked.
    pub pinned: Option<Arc<dyn Pinned>>,
    pub stage: Mutex<Journey>,
}

pub(crate) enum Journey {
    /// These bytes of the source are wanted, but it waits for a transfer of its own.
    Unstarted(Arc<Node>, Range<usize>),
    Started(Arc<Outbound>),
    Landed,
}

/// A download, with the storage that must not change until it is read.
pub(crate) struct Outbound {
    pub engine: Arc<Engine>,
    pub source: Stored,
    pub download: Box<dyn Download>,
}

impl Transfer {
    pub fn take_source(&mut self) -> Option<Arc<Node>> {
        match std::mem::replace(&mut *lock(&self.stage), Journey::Landed) {
            Journey::Unstarted(source, _) => Some(source),
            _ => None,
        }
    }
}
