//! Decides which nodes share a kernel.
//!
//! The walk goes from results back to inputs. A node joins its readers' kernel if they all read it
//! element for element in one program, and the kernel stays within the device's bindings.
//! Otherwise it is stored, by a kernel of its own.

use std::sync::Arc;

use smallvec::SmallVec;

use crate::Capabilities;
use crate::graph::{Edge, Entry, EntryId, Graph};
use crate::node::{Node, Op};
use crate::value::covers;

/// Longer programs take long to compile and gain little.
const MAX_STEPS: usize = 64;

/// A kernel that is still growing.
struct Group<'graph> {
    members: Members,
    /// The views that its programs would read from memory.
    reads: SmallVec<[&'graph Edge; 8]>,
    bindings: usize,
    steps: usize,
}

/// The nodes of one kernel. Both lists have each node before its inputs.
#[derive(Default)]
pub(crate) struct Members {
    /// The stored node, then the rest of the store program, the primitive's result among them.
    pub store: SmallVec<[EntryId; 8]>,
    pub primitive: Option<EntryId>,
    pub load: SmallVec<[EntryId; 4]>,
    /// Results that are part of the store program, and are stored too.
    pub extras: SmallVec<[EntryId; 2]>,
}

#[derive(Clone, Copy, PartialEq)]
enum Part {
    Store,
    Load,
}

/// What a node's readers ask of it.
#[derive(Clone, Copy, PartialEq)]
enum Demand {
    Nothing,
    Inline(usize, Part),
    Memory,
}

struct Planner<'graph> {
    entries: &'graph [Entry],
    limits: Capabilities,
    demands: Vec<Demand>,
    groups: Vec<Group<'graph>>,
}

/// The kernels that compute `graph`, in the order to issue them.
pub(crate) fn partition(graph: &Graph, limits: Capabilities, fuse: bool) -> Vec<Members> {
    // A growing kernel holds a binding for each node that has yet to join it, so one that ends
    // within the limit may pass it on the way.
    let roomy = Capabilities { bindings: limits.bindings.saturating_mul(2), ..limits };
    let mut groups = grow(graph, roomy, fuse);
    if groups.iter().any(|group| group.bindings > limits.bindings) {
        groups = grow(graph, limits, fuse);
    }
    groups.into_iter().rev().map(|group| group.members).collect()
}

fn grow(graph: &Graph, limits: Capabilities, fuse: bool) -> Vec<Group<'_>> {
    let entries = &graph.entries[..];
    let demands = vec![Demand::Nothing; entries.len()];
    let mut planner = Planner { entries, limits, demands, groups: Vec::new() };
    for (id, entry) in entries.iter().enumerate().rev().filter(|(_, entry)| entry.op.is_some()) {
        let (group, part) = match planner.demands[id] {
            Demand::Nothing if !entry.is_root => continue,
            Demand::Inline(group, part) if fuse && planner.can_join(id, group, part) => {
                (group, part)
            }
            _ => (planner.start_group(entry), Part::Store),
        };
        planner.join(id, group, part);
    }
    planner.groups
}

impl<'graph> Planner<'graph> {
    fn start_group(&mut self, stored: &Entry) -> usize {
        let (members, reads, bindings) =
            (Members::default(), SmallVec::new(), self.windows(stored));
        self.groups.push(Group { members, reads, bindings, steps: 0 });
        self.groups.len() - 1
    }

    fn can_join(&self, id: EntryId, group: usize, part: Part) -> bool {
        let (entry, group) = (&self.entries[id], &self.groups[group]);
        let is_plain = part == Part::Store && group.members.primitive.is_none();
        let has_place = match entry.op {
            // A result can be one more output of an elementwise kernel, as an optimizer's state is.
            Some(Op::Elementwise(_)) => !entry.is_root || is_plain,
            Some(Op::Primitive(_)) => !entry.is_root && is_plain && group.members.extras.is_empty(),
            _ => false,
        };
        // The graph holds the node once, and so does each reader's recipe.
        let is_kept =
            |node: &Arc<Node>| node.keep.is_set() && Arc::strong_count(node) > entry.readers + 1;
        has_place
            && (entry.is_root || !entry.node.as_ref().is_some_and(is_kept))
            && group.steps + self.steps(entry) <= MAX_STEPS
            && self.bindings_with(id, group) <= self.limits.bindings
    }

    fn join(&mut self, id: EntryId, index: usize, part: Part) {
        let entry = &self.entries[id];
        let is_elementwise = matches!(entry.op, Some(Op::Elementwise(_)));
        let (bindings, steps) = (self.bindings_with(id, &self.groups[index]), self.steps(entry));
        let new_reads = self.new_reads(entry, &self.groups[index]);

        let group = &mut self.groups[index];
        (group.bindings, group.steps) = (bindings, group.steps + steps);
        group.reads.retain(|read| read.entry != id);
        group.reads.extend(new_reads);
        if entry.is_root && !group.members.store.is_empty() {
            group.members.extras.push(id);
        }
        match part {
            Part::Store => group.members.store.push(id),
            Part::Load => group.members.load.push(id),
        }
        if !is_elementwise {
            group.members.primitive = Some(id);
        }

        let inline = Demand::Inline(index, if is_elementwise { part } else { Part::Load });
        let (in_program, in_memory) = entry.split_inputs();
        for edge in in_program.iter().filter(|edge| self.entries[edge.entry].constant().is_none()) {
            let (input, demand) = (&self.entries[edge.entry], &mut self.demands[edge.entry]);
            // A value that is wanted a second time will likely be wanted a third.
            let is_reused = was_fused_away(input) && !was_fused_away(entry);
            let agrees = *demand == Demand::Nothing || *demand == inline;
            let can_inline = agrees && covers(&edge.layout, input.len) && !is_reused;
            *demand = if can_inline { inline } else { Demand::Memory };
        }
        in_memory.iter().for_each(|edge| self.demands[edge.entry] = Demand::Memory);
    }

    /// The views that the programs of `group` would start to read if `entry` joined it.
    fn new_reads(&self, entry: &'graph Entry, group: &Group) -> SmallVec<[&'graph Edge; 3]> {
        let mut reads = SmallVec::new();
        for edge in entry.split_inputs().0 {
            let is_known = group.reads.contains(&edge) || reads.contains(&edge);
            if !is_known && self.entries[edge.entry].constant().is_none() {
                reads.push(edge);
            }
        }
        reads
    }

    fn bindings_with(&self, id: EntryId, group: &Group) -> usize {
        let entry = &self.entries[id];
        let windows = |edge: &Edge| self.windows(&self.entries[edge.entry]);
        let saved: usize = group.reads.iter().filter(|e| e.entry == id).map(|e| windows(e)).sum();
        let reads = self.new_reads(entry, group).into_iter().chain(entry.split_inputs().1);
        // An in-place op's last input is its output, and so stands in for the spare binding.
        let spare = usize::from(matches!(entry.op, Some(Op::Primitive(_))));
        let is_extra = entry.is_root && !group.members.store.is_empty();
        let written = if is_extra { self.windows(entry) } else { 0 };
        group.bindings - saved + reads.map(windows).sum::<usize>() + spare + written
    }

    fn windows(&self, entry: &Entry) -> usize {
        let bytes = entry.len.saturating_mul(entry.dtype.size());
        // What no buffer can hold will be fused in its turn, or else fail anyway.
        if bytes > self.limits.buffer_bytes { 1 } else { bytes.div_ceil(self.limits.binding_bytes) }
    }

    fn steps(&self, entry: &Entry) -> usize {
        let is_constant = |edge: &&Edge| self.entries[edge.entry].constant().is_some();
        1 + entry.inputs.iter().filter(is_constant).count()
    }
}

fn was_fused_away(entry: &Entry) -> bool {
    entry.node.as_ref().is_some_and(|node| node.fused_away.is_set())
}
