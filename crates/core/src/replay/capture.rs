//! Watches one run of a step, and keeps the launches that its results came from.

use std::sync::{Arc, Mutex, Weak};

use rustc_hash::{FxHashMap, FxHashSet};

use super::script::{Line, Script};
use crate::graph::{Engine, Node, State, Value};
use crate::kernel::{DType, Instruction, Kernel, Number};
use crate::run::{Action, Cue, Log, MADE, Slot};
use crate::{Result, ensure, error, lock};

/// While it lives, a device's launches are written down.
pub struct Capture {
    engine: Arc<Engine>,
    log: Arc<Mutex<Log>>,
    /// The step's own nodes have larger ids. A trace has none, and may use any node.
    first_id: Option<u64>,
}

impl Capture {
    /// Until it ends, this thread may read no value. Call it only while none [`is_running`](Capture::is_running).
    pub fn start(engine: &Arc<Engine>) -> Capture {
        MADE.set(Some(Vec::new()));
        let first_id = Value::scalar(engine, Number::Int(0), DType::Bool).storage_id();
        Capture { engine: engine.clone(), log: engine.open_log(), first_id: Some(first_id) }
    }

    /// A capture whose script takes every node but its inputs for a constant. What does not depend
    /// on the inputs may be read.
    pub fn trace(engine: &Arc<Engine>) -> Capture {
        let log = engine.open_log();
        lock(&log).constants = Some(FxHashMap::default());
        Capture { engine: engine.clone(), log, first_id: None }
    }

    /// Whether this thread is capturing.
    pub fn is_running() -> bool {
        MADE.with_borrow(Option::is_some)
    }

    /// The ids of the nodes that the step has made, and that something still holds.
    pub fn survivors(&self) -> Vec<u64> {
        MADE.with_borrow(|made| {
            made.iter().flatten().filter_map(Weak::upgrade).map(|x| x.id).collect()
        })
    }

    /// The script that computes `outputs`, which have been started, from the nodes with the
    /// [ids](Value::storage_id) `inputs` and from draws with `keys`. An error says why there is none.
    pub fn finish(self, inputs: &[u64], outputs: &[&Value], keys: &[u64]) -> Result<Script> {
        outputs.iter().for_each(|output| lock(&self.log).note_read(&output.node.current()));
        let Log { cues, tables, constants, escapes, is_abandoned, .. } =
            std::mem::take(&mut *lock(&self.log));
        ensure!(!is_abandoned, Unsupported, "it is too long, or uses lent memory");
        let is_sealed = constants.is_none() || escapes.is_disjoint(&varying(inputs, &cues));
        ensure!(is_sealed, Unsupported, "it reads a tensor that varies from run to run");
        let is_here = |output: &&Value| Arc::ptr_eq(output.engine(), &self.engine);
        ensure!(outputs.iter().all(is_here), Unsupported, "the step uses a second device");
        let mut lines = needed(cues, inputs, outputs.iter().map(|x| x.storage_id()).collect());

        // Slots are numbered in the order of their first use, so two runs of a step are equal.
        let (mut script, mut held) = (Script::new(&self.engine), Vec::new());
        let mut places: FxHashMap<u64, u64> = FxHashMap::default();
        let mut place = |slot: &mut Slot, is_written: bool| -> Result<()> {
            let (id, next) = (slot.name, places.len() as u64);
            slot.name = *places.entry(id).or_insert(next);
            if slot.name < next || is_written {
                return Ok(());
            }
            let constant = constants.as_ref().and_then(|constants| constants.get(&id));
            match (inputs.iter().position(|&input| input == id), tables.get(&id), constant) {
                (Some(input), ..) => script.inputs.push((*slot, input)),
                (None, Some(data), _) => script.tables.push((*slot, data.clone())),
                (None, None, Some(stored)) => held.push((*slot, stored.clone())),
                (None, None, None) => return Err(stranger()),
            }
            Ok(())
        };
        for Line { cue, frees, draws } in &mut lines {
            if cue.constants.drain(..).any(|id| self.first_id.is_some_and(|first| id < first)) {
                return Err(stranger());
            }
            cue.reads.iter_mut().try_for_each(|slot| place(slot, false))?;
            cue.writes.iter_mut().chain(frees).try_for_each(|slot| place(slot, true))?;
            if let Action::Launch(kernel) = &mut cue.action {
                *draws = take_keys(kernel, keys)?;
            }
        }
        let mut results = Vec::new();
        for output in outputs {
            let mut slot = Slot::of(&output.node.current());
            place(&mut slot, false)?;
            results.push((slot, output.layout.clone()));
        }
        (script.slots, script.lines, script.outputs) = (places.len(), lines, results);
        script.constants = constants.and(Some(held));
        Ok(script)
    }
}

impl Drop for Capture {
    fn drop(&mut self) {
        if self.first_id.is_some() {
            MADE.take();
        }
    }
}

impl Value {
    /// The same stored elements under a new id, by which a trace tells an input from any other use
    /// of them. Lent memory has none, since the end of the loan would not reach it.
    pub fn twin(&self) -> Option<Value> {
        let node = self.node.current();
        let stored = node.stored().ok().filter(|stored| !stored.storage.is_lent())?;
        let node = Node::new(self.engine(), node.dtype, node.len, State::Stored(stored));
        Some(Value { node, layout: self.layout.clone(), tape: None })
    }
}

/// The nodes that are `inputs`, or were computed from one or from a random draw.
fn varying(inputs: &[u64], cues: &[Cue]) -> FxHashSet<u64> {
    let mut varying = FxHashSet::from_iter(inputs.iter().copied());
    for Cue { action, reads, writes, .. } in cues {
        let draws = matches!(action, Action::Launch(kernel) if keys_of(kernel).next().is_some());
        if draws || reads.iter().any(|slot| varying.contains(&slot.name)) {
            varying.extend(writes.iter().map(|slot| slot.name));
        }
    }
    varying
}

/// The places of the random keys among the kernel's constants.
fn keys_of(kernel: &Kernel) -> impl Iterator<Item = usize> {
    kernel.programs().flat_map(|program| &program.steps).filter_map(|step| match step.instruction {
        Instruction::Random(constant) => Some(constant.into()),
        _ => None,
    })
}

fn stranger() -> crate::Error {
    error!(
        Unsupported,
        "the step uses a tensor that it was not given, or moves one between devices; \
         pass that as an input, or make it a member of the state"
    )
}

/// The cues between `inputs` and the nodes that are `wanted`. Other threads' are among the rest.
fn needed(cues: Vec<Cue>, inputs: &[u64], mut wanted: FxHashSet<u64>) -> Vec<Line> {
    let (inputs, mut lines) = (FxHashSet::from_iter(inputs), Vec::new());
    for cue in cues.into_iter().rev() {
        if cue.writes.iter().any(|x| wanted.contains(&x.name) && !inputs.contains(&x.name)) {
            let unread = cue.writes.iter().filter(|slot| !wanted.contains(&slot.name));
            let mut frees: Vec<Slot> = unread.copied().collect();
            frees.extend(cue.reads.iter().filter(|slot| wanted.insert(slot.name)));
            lines.push(Line { cue, frees, draws: Vec::new() });
        }
    }
    lines.reverse();
    lines
}

/// Clears each random key among the kernel's constants. Gives its place there and among `keys`.
fn take_keys(kernel: &mut Kernel, keys: &[u64]) -> Result<Vec<(usize, usize)>> {
    let constants: Vec<usize> = keys_of(kernel).collect();
    let take = |constant: usize| {
        let key = std::mem::take(&mut kernel.constants[constant]);
        let draw = keys.iter().position(|&drawn| drawn == key);
        let foreign = || error!(Unsupported, "the step sets a seed, or draws for a replica");
        Ok((constant, draw.ok_or_else(foreign)?))
    };
    constants.into_iter().map(take).collect()
}
