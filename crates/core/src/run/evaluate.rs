//! Issues the kernels that compute some nodes, without waiting for anything.

use std::sync::{Arc, Mutex};

use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use crate::device::Work;
use crate::graph::{Call, Callee, Causes, Engine, Node, Op, SHRINKAGE, State, Stored};
use crate::graph::{Value, out_of_order};
use crate::kernel::{CustomKernel, Kernel, LEAN, View, placeholder};
use crate::plan::{Blueprint, Edge, EntryId, Members, Snapshot};
use crate::run::{Log, acquit, cue, judge};
use crate::{Error, Result, lock};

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
    let mut blueprints = engine.blueprints();
    let graph = Snapshot::collect(roots);
    if !graph.arrivals.is_empty() {
        return Ok(Progress::Needs(graph.arrivals));
    }
    let kernels = blueprints.of(&graph.outline);
    let mut run = Run { engine, graph, purpose, failures: FxHashMap::default() };
    let logs = if LEAN { Vec::new() } else { engine.logs() };
    kernels.iter().for_each(|blueprint| run.issue(blueprint, &logs));
    let entries = &run.graph.outline.entries;
    let mut roots = (0..entries.len()).filter(|&id| entries[id].is_root);
    let outcome = roots.try_for_each(|id| match run.graph.details[id].op {
        Some(_) => run.failures.get(&id).cloned().map_or(Ok(()), Err),
        None => run.stored(id).map(drop),
    });
    let count = entries.len();
    drop(run);
    engine.tidy_after(count);
    outcome.map(|()| Progress::Issued)
}

impl Value {
    /// Shows `visit` the kernels that would compute this value now, and changes nothing.
    pub fn explain(&self, mut visit: impl FnMut(Work<'_>)) -> Result<()> {
        let mut blueprints = self.engine().blueprints();
        let graph = Snapshot::collect(&[self.node.current()]);
        let view = |edge: &Edge| Ok(graph.view(edge, placeholder()));
        for blueprint in blueprints.of(&graph.outline).iter() {
            let written = (placeholder(), std::iter::repeat_with(placeholder));
            match &graph.details[blueprint.members.store[0]].op {
                Some(Op::Uninitialised | Op::Sibling | Op::Reinterpret) => {}
                Some(Op::Verdict(_) | Op::Acquittal) => {}
                Some(Op::Call(call)) => visit(match &call.callee {
                    Callee::Primitive(kernel) => Work::Fused(kernel),
                    Callee::Custom(kernel) => Work::Custom(kernel),
                }),
                _ => visit(Work::Fused(&blueprint.assemble(&graph, written, view)?)),
            }
        }
        Ok(())
    }
}

struct Run<'engine> {
    engine: &'engine Engine,
    graph: Snapshot,
    purpose: Purpose,
    failures: FxHashMap<EntryId, Error>,
}

impl Run<'_> {
    fn issue(&mut self, blueprint: &Blueprint, logs: &[Arc<Mutex<Log>>]) {
        let (members, id) = (&blueprint.members, blueprint.members.store[0]);
        let detail = &self.graph.details[id];
        if let Purpose::Relief { spare_from } = self.purpose
            && detail.readers == 0
            && detail.node.as_ref().is_some_and(|node| node.id >= spare_from)
        {
            return;
        }
        let is_unwatched = LEAN || logs.iter().all(|log| lock(log).is_abandoned);
        let cue = if is_unwatched { None } else { cue(blueprint, &self.graph, logs) };
        let outcome = self.launch(blueprint);
        if let (Some(cue), Ok(_)) = (cue, &outcome) {
            logs.iter().for_each(|log| lock(log).add(&cue));
        }
        for (position, &id) in [id].iter().chain(&members.extras).enumerate() {
            let state = match &outcome {
                Ok(outputs) => State::Stored(outputs[position].clone()),
                Err(error) => {
                    self.failures.insert(id, error.clone());
                    State::Failed(error.clone())
                }
            };
            if outcome.is_ok() || self.purpose != Purpose::Request {
                self.graph.details[id].node.iter().for_each(|node| node.settle(state.clone()));
            }
        }
        self.retire(members, outcome.is_ok());
    }

    /// Lets go of every node that this kernel was the last to read.
    fn retire(&mut self, members: &Members, launched: bool) {
        let Snapshot { outline, details, .. } = &mut self.graph;
        let all = || members.store.iter().chain(&members.load).copied();
        let edges = || all().flat_map(|id| outline.inputs(id));
        let largest_input = edges().map(|edge| details[edge.entry].len).max().unwrap_or(0);
        for id in all() {
            let Some(node) = &details[id].node else { continue };
            node.settled.set();
            if launched && id != members.store[0] && !members.extras.contains(&id) {
                node.fused_away.set();
                if node.len <= largest_input / SHRINKAGE {
                    self.engine.note_lingering(node);
                }
            }
        }
        for &Edge { entry: id, .. } in edges() {
            details[id].readers -= 1;
            if details[id].readers == 0
                && !outline.entries[id].is_root
                && let Some(node) = details[id].node.take()
                && outline.is_constant(id)
            {
                node.settled.set();
            }
        }
    }

    /// Returns the kernel's output, then its extra ones.
    fn launch(&self, blueprint: &Blueprint) -> Result<SmallVec<[Stored; 1]>> {
        let (members, id) = (&blueprint.members, blueprint.members.store[0]);
        let inputs = self.graph.outline.inputs(id);
        let mut output = match &self.graph.details[id].op {
            Some(Op::Uninitialised) => return Ok(smallvec![self.allocate(id)?]),
            Some(Op::Call(call)) => return Ok(smallvec![self.call(call, inputs)?]),
            Some(Op::Reinterpret) if !LEAN => return Ok(smallvec![self.stored(inputs[0].entry)?]),
            Some(Op::Sibling) => {
                return self.stored(inputs[0].entry).and(self.stored(id)).map(|own| smallvec![own]);
            }
            Some(Op::Verdict(verdict)) => {
                let suspects = inputs.iter().map(|input| self.stored(input.entry));
                return Ok(smallvec![judge(self.engine, verdict, suspects)?]);
            }
            Some(Op::Acquittal) => {
                let (new, old) = (self.stored(inputs[0].entry), &inputs[1]);
                let acquitted = acquit(new, &self.stored(old.entry)?)?;
                return Ok(smallvec![acquitted.map_or_else(|| self.take_or_copy(old), Ok)?]);
            }
            Some(Op::InPlace(_)) => self.take_or_copy(&inputs[inputs.len() - 1])?,
            _ => self.allocate(id)?,
        };
        let extras: Vec<Stored> =
            members.extras.iter().map(|&id| self.allocate(id)).collect::<Result<_>>()?;
        let buffer = |stored: &Stored| stored.storage.buffer.clone();
        let written = (buffer(&output), extras.iter().map(buffer));
        let kernel =
            blueprint.assemble(&self.graph, written, |x| self.view(x, &mut output.causes))?;
        output.causes.add(&self.engine.launch(kernel)?);
        let extras =
            extras.into_iter().map(|extra| Stored { causes: output.causes.clone(), ..extra });
        Ok([output.clone()].into_iter().chain(extras).collect())
    }

    /// Returns the first result, and stores the others that are still wanted.
    fn call(&self, call: &Call, edges: &[Edge]) -> Result<Stored> {
        let mut causes = Causes::default();
        let results = match &call.callee {
            Callee::Primitive(_) if LEAN => unreachable!(),
            Callee::Primitive(kernel) => {
                self.launch_several(Kernel::clone(kernel), edges, &mut causes)?
            }
            Callee::Custom(kernel) => self.launch_custom(kernel.clone(), edges, &mut causes)?,
        };
        let mut results = results.into_iter().map(|x| Stored { causes: causes.clone(), ..x });
        let first = results.next().ok_or_else(out_of_order)?;
        for (sibling, result) in call.siblings().iter().zip(results) {
            sibling
                .node
                .upgrade()
                .into_iter()
                .for_each(|x| x.settle(State::Stored(result.clone())));
        }
        Ok(first)
    }

    fn launch_several(
        &self,
        mut kernel: Kernel,
        edges: &[Edge],
        causes: &mut Causes,
    ) -> Result<Vec<Stored>> {
        for (view, operand) in kernel.operands.iter_mut().zip(edges) {
            *view = self.view(operand, causes)?;
        }
        let mut results = Vec::new();
        for view in kernel.views_mut().skip(edges.len()) {
            let result = self.engine.allocate(view.layout.numel() * view.dtype.size())?;
            view.buffer = results.push_mut(result).storage.buffer.clone();
        }
        causes.add(&self.engine.launch(kernel)?);
        Ok(results)
    }

    fn launch_custom(
        &self,
        mut kernel: CustomKernel,
        edges: &[Edge],
        causes: &mut Causes,
    ) -> Result<Vec<Stored>> {
        let (inputs, starts) = edges.split_at(kernel.inputs.len());
        for (view, input) in kernel.inputs.iter_mut().zip(inputs) {
            view.buffer = self.view(input, causes)?.buffer;
        }
        let outputs: Vec<Stored> =
            starts.iter().map(|start| self.take_or_copy(start)).collect::<Result<_>>()?;
        for (view, output) in kernel.outputs.iter_mut().zip(&outputs) {
            view.buffer = output.storage.buffer.clone();
            causes.inherit(&output.causes);
        }
        causes.add(&self.engine.launch_custom(&kernel)?);
        Ok(outputs)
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
        self.engine.copy(self.graph.view(base, stored.storage.buffer.clone()), &stored.causes)
    }

    fn allocate(&self, id: EntryId) -> Result<Stored> {
        self.engine.allocate(self.node(id)?.bytes())
    }

    fn view(&self, edge: &Edge, causes: &mut Causes) -> Result<View> {
        let stored = self.stored(edge.entry)?;
        causes.inherit(&stored.causes);
        Ok(self.graph.view(edge, stored.storage.buffer.clone()))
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
        self.graph.details[id].node.as_ref().ok_or_else(out_of_order)
    }
}
