//! Issues the kernels that compute some nodes, without waiting for anything.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use crate::custom::{Call, placeholder};
use crate::fusion::{Members, partition};
use crate::graph::{Edge, EntryId, Graph};
use crate::lower::assemble;
use crate::node::{Causes, Node, Op, State, Stored, out_of_order};
use crate::{Engine, Error, Instruction, Kernel, Lane, Primitive, Program, Result, View};
use crate::{Value, Work, lock};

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

impl Value {
    /// Shows `visit` the kernels that would compute this value now, and changes nothing.
    pub fn explain(&self, mut visit: impl FnMut(Work<'_>)) -> Result<()> {
        let engine = self.engine();
        let _one_at_a_time = lock(&engine.evaluating);
        let graph = Graph::collect(std::slice::from_ref(&self.node));
        let view = |edge: &Edge| {
            let (dtype, layout) = (graph.entries[edge.entry].dtype, edge.layout.clone());
            Ok(View { buffer: placeholder(), dtype, layout })
        };
        for members in partition(&graph, engine.capabilities(), engine.fuses()) {
            let written = (placeholder(), std::iter::repeat_with(placeholder));
            match &graph.entries[members.store[0]].op {
                Some(Op::Uninitialised | Op::Sibling) => {}
                Some(Op::Custom(call)) => visit(Work::Custom(&call.kernel)),
                _ => visit(Work::Fused(&assemble(&graph.entries, &members, written, view)?)),
            }
        }
        Ok(())
    }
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
        let (entries, id) = (&self.graph.entries, members.store[0]);
        let inputs = &entries[id].inputs;
        let mut output = match &entries[id].op {
            Some(Op::Uninitialised) => return Ok(smallvec![self.allocate(id)?]),
            Some(Op::Custom(call)) => return Ok(smallvec![self.launch_custom(call, inputs)?]),
            Some(Op::Sibling) => {
                return self.stored(inputs[0].entry).and(self.stored(id)).map(|own| smallvec![own]);
            }
            Some(Op::InPlace(_)) => self.take_or_copy(&inputs[inputs.len() - 1])?,
            _ => self.allocate(id)?,
        };
        let extras: Vec<Stored> =
            members.extras.iter().map(|&id| self.allocate(id)).collect::<Result<_>>()?;
        let buffer = |stored: &Stored| stored.storage.buffer.clone();
        let written = (buffer(&output), extras.iter().map(buffer));
        let kernel = assemble(entries, members, written, |x| self.view(x, &mut output.causes))?;
        output.causes.add(&self.engine.launch(kernel)?);
        let extras =
            extras.into_iter().map(|extra| Stored { causes: output.causes.clone(), ..extra });
        Ok([output.clone()].into_iter().chain(extras).collect())
    }

    /// Returns the first output, and stores the others that are still wanted.
    fn launch_custom(&self, call: &Call, edges: &[Edge]) -> Result<Stored> {
        let (mut kernel, mut causes) = (call.kernel.clone(), Causes::default());
        let (inputs, starts) = edges.split_at(kernel.inputs.len());
        for (view, input) in kernel.inputs.iter_mut().zip(inputs) {
            view.buffer = self.view(input, &mut causes)?.buffer;
        }
        let outputs: Vec<Stored> =
            starts.iter().map(|start| self.take_or_copy(start)).collect::<Result<_>>()?;
        for (view, output) in kernel.outputs.iter_mut().zip(&outputs) {
            view.buffer = output.storage.buffer.clone();
            causes.inherit(&output.causes);
        }
        causes.add(&self.engine.launch_custom(&kernel)?);
        let mut outputs = outputs.into_iter().map(|x| Stored { causes: causes.clone(), ..x });
        let first = outputs.next().ok_or_else(out_of_order)?;
        for (sibling, output) in call.siblings.get().into_iter().flatten().zip(outputs) {
            sibling.upgrade().into_iter().for_each(|x| x.settle(State::Stored(output.clone())));
        }
        Ok(first)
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
