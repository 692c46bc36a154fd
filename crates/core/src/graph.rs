//! A snapshot of the nodes that one evaluation needs.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::node::{Elementwise, Node, Op, Recipe, State};
use crate::{DType, Layout};

/// The position of an entry in its [`Graph`].
pub(crate) type EntryId = usize;

/// Entries in an order where each follows its inputs.
#[derive(Default)]
pub(crate) struct Graph {
    pub entries: Vec<Entry>,
    /// Nodes that must come from another device before any of this can be issued.
    pub arrivals: Vec<Arc<Node>>,
}

pub(crate) struct Entry {
    /// Taken once its last reader is issued, so that its buffer can serve the next kernel.
    pub node: Option<Arc<Node>>,
    pub dtype: DType,
    pub len: usize,
    /// `None` if there is nothing to compute.
    pub op: Option<Op>,
    pub inputs: SmallVec<[Edge; 2]>,
    /// The edges to this entry that have not been issued yet.
    pub readers: usize,
    pub is_root: bool,
}

#[derive(Clone, PartialEq)]
pub(crate) struct Edge {
    pub entry: EntryId,
    pub layout: Layout,
}

impl Entry {
    /// The bits of a constant. Any view of one is the same constant, so it needs no buffer.
    pub fn constant(&self) -> Option<u64> {
        match self.op {
            Some(Op::Elementwise(Elementwise::Constant(bits))) => Some(bits),
            _ => None,
        }
    }

    /// The inputs that a program reads, and those that must be in memory.
    pub fn split_inputs(&self) -> (&[Edge], &[Edge]) {
        self.inputs.split_at(self.op.as_ref().map_or(0, |op| op.program_inputs(self.inputs.len())))
    }
}

impl Graph {
    /// Walks from `roots` down to the nodes that need no computing.
    pub fn collect(roots: &[Arc<Node>]) -> Graph {
        let mut graph = Graph::default();
        let mut ids: FxHashMap<u64, EntryId> = FxHashMap::default();
        // A node is pushed bare to be opened, then with its recipe to be added after its inputs.
        let mut stack: Vec<(Arc<Node>, Option<Recipe>)> =
            roots.iter().rev().map(|root| (root.clone(), None)).collect();
        while let Some((node, recipe)) = stack.pop() {
            if ids.contains_key(&node.id) {
                continue;
            }
            if recipe.is_none() {
                match node.state() {
                    State::Pending(recipe) => {
                        let place = stack.len();
                        stack.extend(recipe.inputs.iter().rev().map(|x| (x.node.clone(), None)));
                        stack.insert(place, (node, Some(recipe)));
                        continue;
                    }
                    State::Arriving(_) => graph.arrivals.push(node.clone()),
                    _ => {}
                }
            }
            ids.insert(node.id, graph.entries.len());
            graph.add(node, recipe, &ids);
        }
        for root in roots {
            graph.entries[ids[&root.id]].is_root = true;
        }
        graph
    }

    /// The data that only recipes hold, and that evaluating them would free.
    pub fn hoarded_bytes(&self) -> usize {
        let inputs = self.entries.iter().filter(|entry| entry.op.is_none());
        let is_hoarded = |entry: &Entry, node| Arc::strong_count(node) == entry.readers + 1;
        let nodes =
            inputs.filter_map(|entry| entry.node.as_ref().filter(|node| is_hoarded(entry, node)));
        nodes.map(|node| node.bytes()).sum()
    }

    /// The roots that need nothing from another device.
    pub fn self_sufficient_roots(self) -> Vec<Arc<Node>> {
        let mut waits = Vec::with_capacity(self.entries.len());
        for Entry { node, inputs, .. } in &self.entries {
            let is_arriving = node.iter().any(|node| matches!(node.state(), State::Arriving(_)));
            waits.push(is_arriving || inputs.iter().any(|edge| waits[edge.entry]));
        }
        let entries = self.entries.into_iter().zip(waits);
        entries
            .filter_map(|(entry, waits)| entry.node.filter(|_| entry.is_root && !waits))
            .collect()
    }

    fn add(&mut self, node: Arc<Node>, recipe: Option<Recipe>, ids: &FxHashMap<u64, EntryId>) {
        let (op, values) = recipe.map(|recipe| (recipe.op, recipe.inputs)).unzip();
        let mut inputs = SmallVec::new();
        for value in values.into_iter().flatten() {
            let entry = ids[&value.node.id];
            self.entries[entry].readers += 1;
            inputs.push(Edge { entry, layout: value.layout });
        }
        let (dtype, len) = (node.dtype, node.len);
        let node = Some(node);
        self.entries.push(Entry { node, dtype, len, op, inputs, readers: 0, is_root: false });
    }
}
