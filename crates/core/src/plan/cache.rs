//! The kernels of outlines that a device has seen, so that a repeated step blueprints nothing.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::plan::{Blueprint, Outline, partition};

/// Past this many entries in all outlines together, the cache starts again.
const MAX_ENTRIES: usize = 32 << 10;

pub(crate) struct Blueprints {
    known: FxHashMap<Outline, Arc<Vec<Blueprint>>>,
    entries: usize,
    bindings: usize,
    fuses: bool,
}

impl Blueprints {
    /// For kernels of at most this many bindings.
    pub fn new(bindings: usize, fuses: bool) -> Blueprints {
        Blueprints { known: FxHashMap::default(), entries: 0, bindings, fuses }
    }

    /// The kernels that compute `outline`, in the order to issue them.
    pub fn of(&mut self, outline: &Outline) -> Arc<Vec<Blueprint>> {
        if let Some(blueprints) = self.known.get(outline) {
            return blueprints.clone();
        }
        if self.entries + outline.entries.len() > MAX_ENTRIES {
            *self = Blueprints::new(self.bindings, self.fuses);
        }
        let kernels = partition(outline, self.bindings, self.fuses).into_iter();
        let blueprints =
            Arc::new(kernels.map(|members| Blueprint::new(outline, members)).collect());
        self.entries += outline.entries.len();
        self.known.insert(outline.clone(), Arc::clone(&blueprints));
        blueprints
    }
}
