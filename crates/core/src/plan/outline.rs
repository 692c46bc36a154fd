//! The structure of a graph, without its sizes or values.
//!
//! Fusion and lowering see nothing else, so graphs with one outline share one plan.

use crate::graph::{Elementwise, Op};
use crate::kernel::DType;

/// The position of an entry in its [`Outline`].
pub(crate) type EntryId = usize;

/// Entries in an order where each follows its inputs.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(crate) struct Outline {
    pub entries: Vec<Entry>,
    /// The inputs of all entries, end to end.
    pub edges: Vec<Edge>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Entry {
    pub role: Role,
    pub dtype: DType,
    /// In `edges`: its first input, its first that must be in memory, and just past its last.
    pub inputs: [usize; 3],
    /// The bindings that its elements take.
    pub windows: usize,
    pub is_root: bool,
    /// Worth storing, and held by something outside the graph.
    pub is_kept: bool,
    /// An earlier evaluation computed it and did not store it.
    pub was_fused_away: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Role {
    /// There is nothing to compute.
    Given,
    /// The bits of a constant or of a key are zero here.
    Elementwise(Elementwise),
    Remap,
    Mask,
    Primitive,
    InPlace,
    /// Nothing fuses with it.
    Opaque,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Edge {
    pub entry: EntryId,
    /// Which of the graph's layouts it reads through. Equal views of one entry share a number.
    pub view: usize,
    /// Whether it reads all of the entry's elements, in order.
    pub covers: bool,
}

impl Role {
    /// Whether it is a step of a program.
    pub fn is_step(self) -> bool {
        matches!(self, Role::Elementwise(_) | Role::Remap | Role::Mask)
    }

    pub fn of(op: Option<&Op>) -> Role {
        match op {
            None => Role::Given,
            Some(&Op::Elementwise(op)) => Role::Elementwise(match op {
                Elementwise::Constant(_) => Elementwise::Constant(0),
                Elementwise::Random(_) => Elementwise::Random(0),
                op => op,
            }),
            Some(Op::Remap(_)) => Role::Remap,
            Some(Op::Mask(_)) => Role::Mask,
            Some(Op::Primitive(_)) => Role::Primitive,
            Some(Op::InPlace(_)) => Role::InPlace,
            Some(
                Op::Uninitialised
                | Op::Call(_)
                | Op::Sibling
                | Op::Reinterpret
                | Op::Verdict(_)
                | Op::Acquittal,
            ) => Role::Opaque,
        }
    }
}

impl Outline {
    pub fn inputs(&self, id: EntryId) -> &[Edge] {
        let [first, _, end] = self.entries[id].inputs;
        &self.edges[first..end]
    }

    /// The inputs that a program reads, and those that must be in memory.
    pub fn split_inputs(&self, id: EntryId) -> (&[Edge], &[Edge]) {
        let [first, middle, end] = self.entries[id].inputs;
        (&self.edges[first..middle], &self.edges[middle..end])
    }

    /// Any view of a constant is the same constant, so it needs no buffer.
    pub fn is_constant(&self, id: EntryId) -> bool {
        matches!(self.entries[id].role, Role::Elementwise(Elementwise::Constant(_)))
    }
}
