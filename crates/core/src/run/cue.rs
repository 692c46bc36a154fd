//! A launch as a [`Capture`](crate::Capture) writes it down: with names in place of buffers.

use std::cell::RefCell;
use std::sync::{Arc, Mutex, Weak};

use rustc_hash::{FxHashMap, FxHashSet};

use crate::device::HostData;
use crate::graph::{Callee, Engine, Node, Op, Sibling, State, Stored};
use crate::kernel::{CustomKernel, DType, Kernel, LEAN, View, placeholder};
use crate::plan::{Blueprint, Edge, EntryId, Snapshot};
use crate::{Result, ensure, lock};

/// A cue takes a kilobyte or two, so a long loop is not traced.
const MOST_TRACED: usize = 4096;

thread_local! {
    /// While this thread is capturing: the nodes that it has made.
    pub(crate) static MADE: RefCell<Option<Vec<Weak<Node>>>> = const { RefCell::new(None) };
}

pub(crate) fn note_made(node: &Arc<Node>) {
    if !LEAN {
        MADE.with_borrow_mut(|made| made.as_mut().map(|made| made.push(Arc::downgrade(node))));
    }
}

/// Refuses to show values to a step that is being captured, since a replay could not act on them.
pub(crate) fn allow_read() -> Result<()> {
    ensure!(
        LEAN || MADE.with_borrow(Option::is_none),
        Argument,
        "a step of a `Replay` reads a tensor, as printing and `nonzero` do too; \
         return the tensor from the step, and read it there"
    );
    Ok(())
}

/// The elements of one node.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Slot {
    /// The node's id, until a script numbers its slots afresh.
    pub name: u64,
    pub dtype: DType,
    pub len: usize,
}

#[derive(Clone)]
#[allow(clippy::large_enum_variant, reason = "nearly every action is a launch")]
pub(crate) enum Action {
    Allocate,
    /// Gives the bytes that it reads another name.
    Alias,
    /// Reads each of its views in order, then any elements that it changes in place.
    Launch(Kernel),
    /// Reads its inputs, then the start of each output.
    Custom(CustomKernel),
    Verdict,
    Acquittal,
}

#[derive(Clone, PartialEq)]
pub(crate) struct Cue {
    pub action: Action,
    pub reads: Vec<Slot>,
    pub writes: Vec<Slot>,
    /// The ids of the nodes behind its constants, until a script has checked them.
    pub constants: Vec<u64>,
}

/// All that a device has launched since a capture began.
#[derive(Default)]
pub(crate) struct Log {
    pub cues: Vec<Cue>,
    /// The host data that they read, by its node's id.
    pub tables: FxHashMap<u64, HostData>,
    /// For a trace: the stored nodes that they read and that none of them wrote.
    pub constants: Option<FxHashMap<u64, Stored>>,
    written: FxHashSet<u64>,
    /// The nodes whose elements were used where no cue shows it.
    pub escapes: FxHashSet<u64>,
    /// Whether a trace has been given up. It then keeps nothing more.
    pub is_abandoned: bool,
}

impl Log {
    pub fn add(&mut self, cue: &Cue) {
        self.written.extend(cue.writes.iter().map(|slot| slot.name));
        self.cues.push(cue.clone());
        if self.constants.is_some() && self.cues.len() > MOST_TRACED {
            self.abandon();
        }
    }

    fn abandon(&mut self) {
        *self = Log { is_abandoned: true, ..Log::default() };
    }

    /// Keeps the elements of `node`, if a script could not get them from a cue.
    pub fn note_read(&mut self, node: &Node) {
        match (node.state(), &mut self.constants) {
            (State::Host(data), _) => drop(self.tables.insert(node.id, data)),
            // Its owner will take the buffer back.
            (State::Stored(stored), Some(_)) if stored.storage.is_lent() => self.abandon(),
            (State::Stored(stored), Some(constants)) if !self.written.contains(&node.id) => {
                constants.insert(node.id, stored);
            }
            _ => {}
        }
    }
}

/// Tells each capture of its device that `node` is read, or used outside the graph.
pub(crate) fn note_escape(node: &Node) {
    if !LEAN {
        node.engine.logs().iter().for_each(|log| _ = lock(log).escapes.insert(node.id));
    }
}

/// Gives up each trace of `engine`, which would take data from outside the graph for a constant.
pub(crate) fn note_outside_data(engine: &Engine) {
    if !LEAN {
        let logs = engine.logs();
        let traces = logs.iter().map(|log| lock(log)).filter(|log| log.constants.is_some());
        traces.for_each(|mut log| log.abandon());
    }
}

impl Cue {
    /// Those of its reads that it changes in place.
    pub fn bases(&self) -> &[Slot] {
        let count = match &self.action {
            Action::Launch(kernel) => usize::from(kernel.op.is_in_place()),
            Action::Custom(kernel) => kernel.outputs.len(),
            Action::Allocate | Action::Alias | Action::Verdict | Action::Acquittal => 0,
        };
        &self.reads[self.reads.len() - count..]
    }
}

impl Slot {
    pub fn of(node: &Node) -> Slot {
        Slot { name: node.id, dtype: node.dtype, len: node.len }
    }

    pub fn bytes(self) -> usize {
        self.len * self.dtype.size()
    }
}

impl PartialEq for Action {
    fn eq(&self, other: &Action) -> bool {
        match (self, other) {
            (Action::Launch(a), Action::Launch(b)) => a.is_like(b) && a.constants == b.constants,
            (Action::Custom(a), Action::Custom(b)) => {
                let layout = |view: &View| view.layout.clone();
                (&a.shader, &a.params, a.groups) == (&b.shader, &b.params, b.groups)
                    && a.inputs.iter().map(layout).eq(b.inputs.iter().map(layout))
            }
            _ => std::mem::discriminant(self) == std::mem::discriminant(other),
        }
    }
}

/// The cue of `blueprint`, which is about to be launched. What it reads from elsewhere goes into `logs`.
pub(crate) fn cue(
    blueprint: &Blueprint,
    graph: &Snapshot,
    logs: &[Arc<Mutex<Log>>],
) -> Option<Cue> {
    let node = |id: EntryId| graph.details[id].node.as_deref();
    let (id, mut read) = (blueprint.members.store[0], Vec::new());
    let mut inputs = graph.outline.inputs(id).iter().map(|edge| edge.entry);
    let written = [id].into_iter().chain(blueprint.members.extras.iter().copied());
    let mut writes: Vec<Slot> = written.map(|id| node(id).map(Slot::of)).collect::<Option<_>>()?;
    let action = match &graph.details[id].op {
        Some(Op::Sibling) => return None,
        Some(Op::Reinterpret) => Action::Alias,
        Some(Op::Uninitialised) => Action::Allocate,
        Some(Op::Verdict(_)) => Action::Verdict,
        Some(Op::Acquittal) => Action::Acquittal,
        Some(Op::Call(call)) => {
            let slot = |&Sibling { id, dtype, len, .. }: &Sibling| Slot { name: id, dtype, len };
            writes.extend(call.siblings().iter().map(slot));
            match &call.callee {
                Callee::Primitive(kernel) => {
                    read.extend(&mut inputs);
                    Action::Launch(Kernel::clone(kernel))
                }
                Callee::Custom(kernel) => Action::Custom(kernel.clone()),
            }
        }
        _ => {
            let view = |edge: &Edge| {
                read.push(edge.entry);
                Ok(graph.view(edge, placeholder()))
            };
            let buffers = (placeholder(), std::iter::repeat_with(placeholder));
            Action::Launch(blueprint.assemble(graph, buffers, view).ok()?)
        }
    };
    match &action {
        Action::Launch(kernel) => {
            read.extend(inputs.next_back().filter(|_| kernel.op.is_in_place()))
        }
        _ => read.extend(inputs),
    }
    let read: Vec<&Node> = read.into_iter().map(node).collect::<Option<_>>()?;
    for log in logs {
        read.iter().for_each(|node| lock(log).note_read(node));
    }
    let constants = blueprint.constants().iter().filter_map(|&id| Some(node(id)?.id)).collect();
    Some(Cue { action, reads: read.into_iter().map(Slot::of).collect(), writes, constants })
}
