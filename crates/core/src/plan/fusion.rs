//! Decides which nodes share a kernel.
//!
//! The walk goes from results back to inputs. A node joins its readers' kernel if they all read it
//! element for element in one program, and the kernel stays within the device's bindings.
//! Otherwise it is stored, by a kernel of its own.

use smallvec::SmallVec;

use crate::plan::{Edge, EntryId, Outline, Role};

/// Longer programs take long to compile and gain little.
const MAX_STEPS: usize = 64;
/// An index map counts as this many, for its code and its parameters.
const MAP_STEPS: usize = 5;

/// A kernel that is still growing.
struct Group {
    members: Members,
    /// The views that its programs would read from memory.
    reads: SmallVec<[Edge; 8]>,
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

struct Planner<'outline> {
    outline: &'outline Outline,
    max_bindings: usize,
    demands: Vec<Demand>,
    groups: Vec<Group>,
}

/// The kernels that compute `outline`, in the order to issue them.
pub(crate) fn partition(outline: &Outline, max_bindings: usize, fuse: bool) -> Vec<Members> {
    // A growing kernel holds a binding for each node that has yet to join it, so one that ends
    // within the limit may pass it on the way.
    let mut groups = grow(outline, max_bindings.saturating_mul(2), fuse);
    if groups.iter().any(|group| group.bindings > max_bindings) {
        groups = grow(outline, max_bindings, fuse);
    }
    groups.into_iter().rev().map(|group| group.members).collect()
}

fn grow(outline: &Outline, max_bindings: usize, fuse: bool) -> Vec<Group> {
    let demands = vec![Demand::Nothing; outline.entries.len()];
    let mut planner = Planner { outline, max_bindings, demands, groups: Vec::new() };
    let entries = outline.entries.iter().enumerate().rev();
    for (id, entry) in entries.filter(|(_, entry)| entry.role != Role::Given) {
        let (group, part) = match planner.demands[id] {
            Demand::Nothing if !entry.is_root => continue,
            Demand::Inline(group, part) if fuse && planner.can_join(id, group, part) => {
                (group, part)
            }
            _ => (planner.start_group(entry.windows), Part::Store),
        };
        planner.join(id, group, part);
    }
    planner.groups
}

impl Planner<'_> {
    fn start_group(&mut self, bindings: usize) -> usize {
        let (members, reads) = Default::default();
        self.groups.push(Group { members, reads, bindings, steps: 0 });
        self.groups.len() - 1
    }

    fn can_join(&self, id: EntryId, group: usize, part: Part) -> bool {
        let (entry, group) = (&self.outline.entries[id], &self.groups[group]);
        let is_plain = part == Part::Store && group.members.primitive.is_none();
        let has_place = match entry.role {
            // A result can be one more output of an elementwise kernel, as an optimizer's state is.
            Role::Elementwise(_) | Role::Remap | Role::Mask => !entry.is_root || is_plain,
            Role::Primitive => !entry.is_root && is_plain && group.members.extras.is_empty(),
            Role::Given | Role::InPlace | Role::Opaque => false,
        };
        has_place
            && (entry.is_root || !entry.is_kept)
            && group.steps + self.steps(id) <= MAX_STEPS
            && self.bindings_with(id, group) <= self.max_bindings
    }

    fn join(&mut self, id: EntryId, index: usize, part: Part) {
        let (outline, entry) = (self.outline, &self.outline.entries[id]);
        let is_elementwise = entry.role.is_step();
        let (bindings, steps) = (self.bindings_with(id, &self.groups[index]), self.steps(id));
        let new_reads = self.new_reads(id, &self.groups[index]);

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
        let (in_program, in_memory) = outline.split_inputs(id);
        for edge in in_program.iter().filter(|edge| !outline.is_constant(edge.entry)) {
            let demand = &mut self.demands[edge.entry];
            // A value that is wanted a second time will likely be wanted a third.
            let is_reused = outline.entries[edge.entry].was_fused_away && !entry.was_fused_away;
            let agrees = *demand == Demand::Nothing || *demand == inline;
            *demand = if agrees && edge.covers && !is_reused { inline } else { Demand::Memory };
        }
        in_memory.iter().for_each(|edge| self.demands[edge.entry] = Demand::Memory);
    }

    /// The views that the programs of `group` would start to read if the entry joined it.
    fn new_reads(&self, id: EntryId, group: &Group) -> SmallVec<[Edge; 8]> {
        let mut reads = SmallVec::new();
        for edge in self.outline.split_inputs(id).0 {
            let is_known = group.reads.contains(edge) || reads.contains(edge);
            if !is_known && !self.outline.is_constant(edge.entry) {
                reads.push(*edge);
            }
        }
        reads
    }

    fn bindings_with(&self, id: EntryId, group: &Group) -> usize {
        let entry = &self.outline.entries[id];
        let windows = |edge: &Edge| self.outline.entries[edge.entry].windows;
        let saved: usize = group.reads.iter().filter(|edge| edge.entry == id).map(windows).sum();
        let new_reads = self.new_reads(id, group);
        let read: usize =
            new_reads.iter().chain(self.outline.split_inputs(id).1).map(windows).sum();
        // An in-place op's last input is its output, and so stands in for the spare binding.
        let spare = usize::from(entry.role == Role::Primitive);
        let is_extra = entry.is_root && !group.members.store.is_empty();
        let written = if is_extra { entry.windows } else { 0 };
        group.bindings - saved + read + spare + written
    }

    fn steps(&self, id: EntryId) -> usize {
        let is_constant = |edge: &&Edge| self.outline.is_constant(edge.entry);
        let is_mapped = matches!(self.outline.entries[id].role, Role::Remap | Role::Mask);
        let own = if is_mapped { MAP_STEPS } else { 1 };
        own + self.outline.inputs(id).iter().filter(is_constant).count()
    }
}
