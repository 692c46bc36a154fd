//! A snapshot of the nodes that one evaluation needs.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::graph::{Elementwise, Node, Op, SHRINKAGE, State, Value, covers};
use crate::kernel::{Buffer, IndexMap, Layout, View};
use crate::lock;
use crate::plan::{Edge, Entry, EntryId, Outline, Role};

/// A view is compared with this many earlier ones of its node. A match saves a binding.
const RECENT_VIEWS: usize = 16;

/// An outline, and all that it leaves out.
#[derive(Default)]
pub(crate) struct Snapshot {
    pub outline: Outline,
    /// One for each entry.
    pub details: Vec<Detail>,
    layouts: Vec<Layout>,
    /// Nodes that must come from another device before any of this can be issued.
    pub arrivals: Vec<Arc<Node>>,
}

pub(crate) struct Detail {
    /// Taken once its last reader is issued, so that its buffer can serve the next kernel.
    pub node: Option<Arc<Node>>,
    pub len: usize,
    /// `None` if there is nothing to compute.
    pub op: Option<Op>,
    /// The edges to this entry that have not been issued yet.
    pub readers: usize,
    views: SmallVec<[usize; 2]>,
}

impl Detail {
    /// The value of a constant, or the key of a draw.
    pub fn bits(&self) -> u64 {
        match self.op {
            Some(Op::Elementwise(Elementwise::Constant(bits) | Elementwise::Random(bits))) => bits,
            _ => 0,
        }
    }

    pub fn map(&self) -> Option<Arc<IndexMap>> {
        let Some(Op::Remap(map) | Op::Mask(map)) = &self.op else { return None };
        Some(map.clone())
    }

    /// Whether anything holds the node but the graph and its readers' recipes.
    fn is_held(&self) -> bool {
        self.node.as_ref().is_some_and(|node| Arc::strong_count(node) > self.readers + 1)
    }
}

impl Snapshot {
    /// Walks from `roots` down to the nodes that need no computing.
    pub fn collect(roots: &[Arc<Node>]) -> Snapshot {
        let mut graph = Snapshot::default();
        let mut ids: FxHashMap<u64, EntryId> = FxHashMap::default();
        // A node is opened when it first comes to the top, and added when it does so again.
        let mut stack: Vec<_> = roots.iter().rev().map(|root| (root.clone(), false)).collect();
        while let Some((node, is_open)) = stack.pop() {
            if is_open {
                ids.insert(node.id, graph.details.len());
                graph.add(node, &ids);
            } else if !ids.contains_key(&node.id) {
                let place = stack.len();
                if let State::Pending(recipe) = &*lock(&node.state) {
                    let inputs = recipe.inputs.iter().rev().map(|input| &input.node);
                    let unseen = inputs.filter(|input| !ids.contains_key(&input.id));
                    stack.extend(unseen.map(|input| (input.clone(), false)));
                }
                if stack.len() > place {
                    stack.insert(place, (node, true));
                } else {
                    ids.insert(node.id, graph.details.len());
                    graph.add(node, &ids);
                }
            }
        }
        for root in roots {
            graph.outline.entries[ids[&root.id]].is_root = true;
        }
        for (entry, detail) in graph.outline.entries.iter_mut().zip(&graph.details) {
            entry.is_kept = entry.is_kept && detail.is_held();
        }
        graph
    }

    /// What `edge` reads, if its entry is in `buffer`.
    pub fn view(&self, edge: &Edge, buffer: Buffer) -> View {
        let dtype = self.outline.entries[edge.entry].dtype;
        View { buffer, dtype, layout: self.layouts[edge.view].clone() }
    }

    /// The data that only recipes hold, and that evaluating them would free.
    pub fn hoarded_bytes(&self) -> usize {
        let hoarded = self.details.iter().filter(|detail| detail.op.is_none() && !detail.is_held());
        hoarded.flat_map(|detail| &detail.node).map(|node| node.bytes()).sum()
    }

    /// The roots that are far smaller than some data which only their recipes hold, if that comes
    /// to `enough` bytes in all.
    pub fn hoarders(&self, enough: usize) -> Vec<Arc<Node>> {
        let (mut hoards, mut roots, mut total) = (Vec::new(), Vec::new(), 0);
        for (id, detail) in self.details.iter().enumerate() {
            let bytes = detail.len.saturating_mul(self.outline.entries[id].dtype.size());
            let own = if detail.op.is_none() && !detail.is_held() { bytes } else { 0 };
            let inherited = self.outline.inputs(id).iter().map(|edge| hoards[edge.entry]);
            let hoard: usize = inherited.fold(own, usize::max);
            if self.outline.entries[id].is_root && bytes <= hoard / SHRINKAGE {
                roots.extend(detail.node.clone());
                total = hoard.saturating_add(total);
            }
            hoards.push(hoard);
        }
        if total >= enough { roots } else { Vec::new() }
    }

    /// The roots that need nothing from another device.
    pub fn self_sufficient_roots(self) -> Vec<Arc<Node>> {
        let (mut waits, mut roots) = (Vec::new(), Vec::new());
        for (id, Detail { node, .. }) in self.details.into_iter().enumerate() {
            let is_arriving = node.iter().any(|node| matches!(node.state(), State::Arriving(_)));
            waits.push(is_arriving || self.outline.inputs(id).iter().any(|edge| waits[edge.entry]));
            roots.extend(node.filter(|_| self.outline.entries[id].is_root && !waits[id]));
        }
        roots
    }

    fn add(&mut self, node: Arc<Node>, ids: &FxHashMap<u64, EntryId>) {
        let (first, mut op) = (self.outline.edges.len(), None);
        match &*lock(&node.state) {
            State::Pending(recipe) => {
                let in_order = !matches!(recipe.op, Op::Remap(_));
                recipe.inputs.iter().for_each(|x| self.link(ids[&x.node.id], x, in_order));
                op = Some(recipe.op.clone());
            }
            State::Arriving(_) => self.arrivals.push(node.clone()),
            _ => {}
        }
        let end = self.outline.edges.len();
        let in_program = op.as_ref().map_or(0, |op| op.program_inputs(end - first));
        self.outline.entries.push(Entry {
            role: Role::of(op.as_ref()),
            dtype: node.dtype,
            inputs: [first, first + in_program, end],
            windows: windows(&node),
            is_root: false,
            is_kept: node.keep.is_set(),
            was_fused_away: node.fused_away.is_set(),
        });
        let (len, views) = (node.len, SmallVec::new());
        self.details.push(Detail { node: Some(node), len, op, readers: 0, views });
    }

    fn link(&mut self, entry: EntryId, Value { layout, .. }: &Value, in_order: bool) {
        let (detail, layouts) = (&mut self.details[entry], &mut self.layouts);
        detail.readers += 1;
        let mut recent = detail.views.iter().rev().take(RECENT_VIEWS).copied();
        let view = recent.find(|&view| layouts[view] == *layout).unwrap_or_else(|| {
            detail.views.push(layouts.len());
            layouts.push(layout.clone());
            layouts.len() - 1
        });
        let covers = in_order && covers(layout, detail.len);
        self.outline.edges.push(Edge { entry, view, covers });
    }
}

fn windows(node: &Node) -> usize {
    let (bytes, limits) = (node.bytes(), node.engine.capabilities());
    // What no buffer can hold will be fused in its turn, or else fail anyway.
    let is_one = bytes <= limits.binding_bytes || bytes > limits.buffer_bytes;
    if is_one { 1 } else { bytes.div_ceil(limits.binding_bytes) }
}
