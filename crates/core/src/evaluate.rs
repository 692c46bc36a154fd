//! Issues the kernels that compute some nodes, without waiting for anything.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use crate::fusion::{Members, partition};
use crate::graph::{Edge, EntryId, Graph};
use crate::lock;
use crate::lower::lower;
use crate::node::{Causes, Node, Op, State, Stored, out_of_order};
use crate::{Engine, Error, Instruction, Kernel, Lane, Layout, Primitive, Program, Result, View};

/// Why nodes are evaluated.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Purpose {
    /// Someone asked for them. If that fails they stay pending, and can be asked for again.
    Request,
    /// The pending graph has grown large. Failures are final, so that it cannot keep growing.
    /// Roots whose id is at least `spare_from` are left for the next ops to fuse with.
    Relief { spare_from: u64 },
}

pub(crate) enum Progress {
    Issued,
    /// Nothing was issued, because these have yet to arrive from other devices.
    Needs(Vec<Arc<Node>>),
}

/// Issues all that can be, and returns the first error of any root.
pub(crate) fn evaluate(engine: &Engine, roots: &[Arc<Node>], purpose: Purpose) -> Result<Progress> {
    let _one_at_a_time = lock(&engine.evaluating);
    let graph = Graph::collect(roots);
    if !graph.arrivals.is_empty() {
        return Ok(Progress::Needs(graph.arrivals));
    }
    let kernels = partition(&graph, engine.capabilities(), engine.fuses());
    let mut run = Run { engine, graph, purpose, failures: FxHashMap::default() };
    kernels.iter().for_each(|members| run.issue(members));
    let mut roots = (0..run.graph.entries.len()).filter(|&id| run.graph.entries[id].is_root);
    let outcome = roots.try_for_each(|id| match run.graph.entries[id].op {
        Some(_) => run.failures.get(&id).cloned().map_or(Ok(()), Err),
        None => run.stored(id).map(drop),
    });
    drop(run);
    engine.forget_settled();
    outcome.map(|()| Progress::Issued)
}

struct Run<'engine> {
    engine: &'engine Engine,
    graph: Graph,
    purpose: Purpose,
    failures: FxHashMap<EntryId, Error>,
}

impl Run<'_> {
    fn issue(&mut self, members: &Members) {
        let id = members.store[0];
        let entry = &self.graph.entries[id];
        if let Purpose::Relief { spare_from } = self.purpose
            && entry.readers == 0
            && entry.node.as_ref().is_some_and(|node| node.id >= spare_from)
        {
            return;
        }
        let outcome = self.launch(members);
        for (position, &id) in [id].iter().chain(&members.extras).enumerate() {
            let state = match &outcome {
                Ok(outputs) => State::Stored(outputs[position].clone()),
                Err(error) => {
                    self.failures.insert(id, error.clone());
                    State::Failed(error.clone())
                }
            };
            if outcome.is_ok() || self.purpose != Purpose::Request {
                self.graph.entries[id].node.iter().for_each(|node| node.settle(state.clone()));
            }
        }
        self.retire(members, outcome.is_ok());
    }

    /// Lets go of every node that this kernel was the last to read.
    fn retire(&mut self, members: &Members, launched: bool) {
        let entries = &mut self.graph.entries;
        let all = || members.store.iter().chain(&members.load).copied();
        // A sum that was fused away is small, but keeps its large input alive. So it stays owed.
        let op = members.primitive.and_then(|id| entries[id].op.as_ref());
        let reduces =
            matches!(op, Some(Op::Primitive(op)) if matches!(**op, Primitive::Reduce(..)));
        let stays_owed = |id| launched && reduces && members.store[1..].contains(&id);
        for id in all() {
            let Some(node) = &entries[id].node else { continue };
            if !stays_owed(id) {
                node.settled.set();
            }
            if launched && id != members.store[0] && !members.extras.contains(&id) {
                node.fused_away.set();
            }
        }
        for id in all() {
            for edge in std::mem::take(&mut entries[id].inputs) {
                let input = &mut entries[edge.entry];
                input.readers -= 1;
                if input.readers == 0 && !input.is_root {
                    input
                        .node
                        .take()
                        .filter(|_| input.constant().is_some())
                        .inspect(|node| node.settled.set());
                }
            }
        }
    }

    /// Returns the kernel's output, then its extra ones.
    fn launch(&self, members: &Members) -> Result<SmallVec<[Stored; 1]>> {
        let entries = &self.graph.entries;
        let entry = &entries[members.store[0]];
        if let Some(Op::Uninitialised) = entry.op {
            return Ok(smallvec![self.allocate(members.store[0])?]);
        }
        let primitive = members.primitive.map(|id| &entries[id]);
        let mut operands = primitive.map_or(&[][..], |entry| entry.split_inputs().1);
        let (op, mut output, layout) = match primitive.and_then(|entry| entry.op.as_ref()) {
            Some(Op::InPlace(in_place)) => {
                let base = &operands[operands.len() - 1];
                operands = &operands[..operands.len() - 1];
                (in_place.0, self.take_or_copy(base)?, in_place.1.clone())
            }
            other => {
                let op = if let Some(Op::Primitive(op)) = other { **op } else { Primitive::Map };
                (op, self.allocate(members.store[0])?, Layout::contiguous(&[entry.len]))
            }
        };
        let programs = lower(entries, members);
        let extras: Vec<Stored> =
            members.extras.iter().map(|&id| self.allocate(id)).collect::<Result<_>>()?;
        let extra_views = members.extras.iter().zip(&extras).map(|(&id, stored)| View {
            buffer: stored.storage.buffer.clone(),
            dtype: entries[id].dtype,
            layout: layout.clone(),
        });
        let mut view = |edge: &Edge| self.view(edge, &mut output.causes);
        let kernel = Kernel {
            op,
            operands: operands.iter().map(&mut view).collect::<Result<_>>()?,
            inputs: programs.inputs.into_iter().map(view).collect::<Result<_>>()?,
            load: programs.load,
            store: programs.store,
            constants: programs.constants,
            extras: programs.extras.into_iter().zip(extra_views).collect(),
            output: View { buffer: output.storage.buffer.clone(), dtype: entry.dtype, layout },
        };
        output.causes.add(&self.engine.launch(kernel)?);
        let extras =
            extras.into_iter().map(|extra| Stored { causes: output.causes.clone(), ..extra });
        Ok([output.clone()].into_iter().chain(extras).collect())
    }

    /// The elements of `base` in memory that may be changed: its own, if nothing else can see it.
    fn take_or_copy(&self, base: &Edge) -> Result<Stored> {
        let stored = self.stored(base.entry)?;
        // The node is held by the graph and one recipe, and its storage by the node and `stored`.
        let is_unseen = Arc::strong_count(self.node(base.entry)?) == 2
            && Arc::strong_count(&stored.storage) == 2;
        if is_unseen && stored.storage.writable {
            return Ok(stored);
        }
        let mut copy = self.allocate(base.entry)?;
        let input = self.view(base, &mut copy.causes)?;
        let mut store = Program::default();
        store.push(Instruction::Input(0), Lane::of(input.dtype));
        copy.causes.add(&self.engine.launch(Kernel {
            op: Primitive::Map,
            operands: Vec::new(),
            load: Program::default(),
            store,
            constants: Vec::new(),
            extras: Vec::new(),
            output: View { buffer: copy.storage.buffer.clone(), ..input.clone() },
            inputs: vec![input],
        })?);
        Ok(copy)
    }

    fn allocate(&self, id: EntryId) -> Result<Stored> {
        let storage = Arc::new(self.engine.pool.allocate(self.node(id)?.bytes())?);
        Ok(Stored { storage, causes: Causes::default() })
    }

    fn view(&self, edge: &Edge, causes: &mut Causes) -> Result<View> {
        let stored = self.stored(edge.entry)?;
        causes.inherit(&stored.causes);
        let dtype = self.graph.entries[edge.entry].dtype;
        Ok(View { buffer: stored.storage.buffer.clone(), dtype, layout: edge.layout.clone() })
    }

    fn stored(&self, id: EntryId) -> Result<Stored> {
        if let Some(error) = self.failures.get(&id) {
            return Err(error.clone());
        }
        let node = self.node(id)?;
        if let State::Host(data) = node.state() {
            node.settle(State::Stored(self.engine.receive(&data)?));
        }
        node.stored()
    }

    fn node(&self, id: EntryId) -> Result<&Arc<Node>> {
        self.graph.entries[id].node.as_ref().ok_or_else(out_of_order)
    }
}
