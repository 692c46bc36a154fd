//! Launches a captured step's kernels again, on other inputs.
//!
//! Faults pass from inputs to outputs just as in an evaluation. A buffer is written only while
//! nothing else holds it, so a result never changes when the script runs again.

use std::sync::{Arc, OnceLock};

use smallvec::SmallVec;

use super::rooms::Rooms;
use crate::Result;
use crate::device::{HostData, Prepared};
use crate::graph::{Causes, Engine, Node, State, Stored, Value, Verdict, out_of_order};
use crate::kernel::{CustomKernel, Kernel, Layout, View};
use crate::run::{Action, Cue, Slot, acquit, judge, note_escape};

/// The launches of one step, in order.
pub struct Script {
    engine: Arc<Engine>,
    pub(super) slots: usize,
    /// Each with its place among the caller's inputs.
    pub(super) inputs: Vec<(Slot, usize)>,
    pub(super) tables: Vec<(Slot, HostData)>,
    /// A trace has these. It takes all its buffers from the pool, as plain code does.
    pub(super) constants: Option<Vec<(Slot, Stored)>>,
    pub(super) lines: Vec<Line>,
    pub(super) outputs: Vec<(Slot, Layout)>,
    ready: OnceLock<Ready>,
}

#[derive(PartialEq)]
pub(super) struct Line {
    pub cue: Cue,
    /// The slots that nothing later reads.
    pub frees: Vec<Slot>,
    /// Each constant that is a random key, and the draw that it belongs to.
    pub draws: Vec<(usize, usize)>,
}

/// What the first run puts on the device.
struct Ready {
    tables: Vec<Stored>,
    /// One for each line.
    plans: Vec<Option<Box<dyn Prepared>>>,
    rooms: Rooms,
}

/// An output of a [`Script`].
pub struct Replayed {
    /// The elements.
    pub value: Value,
    /// What the host will learn of them, if they are a [verdict](Value::verdict).
    pub verdict: Option<Arc<Verdict>>,
}

impl PartialEq for Script {
    fn eq(&self, other: &Script) -> bool {
        fn table((slot, data): &(Slot, HostData)) -> (Slot, &[u8]) {
            (*slot, (**data).as_ref())
        }
        (&self.inputs, &self.lines, &self.outputs) == (&other.inputs, &other.lines, &other.outputs)
            && self.tables.iter().map(table).eq(other.tables.iter().map(table))
    }
}

impl Script {
    pub(super) fn new(engine: &Arc<Engine>) -> Script {
        let (slots, inputs, tables, constants, lines, outputs, ready) = Default::default();
        Script { engine: engine.clone(), slots, inputs, tables, constants, lines, outputs, ready }
    }

    /// Issues the step. `inputs` have been started, and are laid out as the capture's were.
    ///
    /// The caller will replace each input that `is_spent`. So if that has one holder besides
    /// `inputs`, it may be changed in place.
    pub fn run(
        &self,
        inputs: &[&Value],
        is_spent: impl Fn(usize) -> bool,
        keys: &[u64],
    ) -> Result<Vec<Replayed>> {
        let _one_at_a_time = self.engine.blueprints();
        let Ready { tables, plans, rooms } = self.ready()?;
        let (held, spent, overwritten, verdicts) = Default::default();
        let mut stage = Stage { engine: &self.engine, rooms, held, spent, overwritten, verdicts };
        stage.held.resize(self.slots, None);
        for &(slot, input) in &self.inputs {
            let node = &inputs[input].node;
            note_escape(node);
            stage.put(slot, node.stored()?);
            if is_spent(input) && Arc::strong_count(node) == 2 {
                stage.spent.push((slot, node));
            }
        }
        self.tables.iter().zip(tables).for_each(|(table, x)| stage.put(table.0, x.clone()));
        self.constants.iter().flatten().for_each(|(slot, x)| stage.put(*slot, x.clone()));
        for (line, plan) in self.lines.iter().zip(plans) {
            stage.play(line, plan.as_deref(), keys).inspect_err(|error| {
                stage.overwritten.iter().for_each(|node| node.settle(State::Failed(error.clone())));
            })?;
        }
        self.engine.backend().end_replay();
        // An input that is passed on stays the same node, so that the end of its loan reaches it.
        let mut nodes = vec![None; self.slots];
        for &(slot, input) in &self.inputs {
            nodes[slot.name as usize] = Some(inputs[input].node.clone());
        }
        stage.results(&self.outputs, nodes)
    }

    fn ready(&self) -> Result<&Ready> {
        if let Some(ready) = self.ready.get() {
            return Ok(ready);
        }
        let plan = |line: &Line| match &line.cue.action {
            Action::Launch(kernel) => self.engine.backend().prepare(kernel),
            _ => None,
        };
        let tables = self.tables.iter().map(|(_, data)| self.engine.receive(data));
        let tables = tables.collect::<Result<_>>()?;
        let housed = if self.constants.is_some() { &[] } else { &self.lines[..] };
        let (plans, rooms) =
            (self.lines.iter().map(plan).collect(), Rooms::plan(housed, self.slots));
        Ok(self.ready.get_or_init(|| Ready { tables, plans, rooms }))
    }
}

/// One run of a script.
struct Stage<'a> {
    engine: &'a Arc<Engine>,
    rooms: &'a Rooms,
    /// By slot.
    held: Vec<Option<Stored>>,
    /// The inputs that may be changed in place, and those that have been.
    spent: Vec<(Slot, &'a Arc<Node>)>,
    overwritten: Vec<&'a Arc<Node>>,
    verdicts: Vec<(Slot, Arc<Verdict>)>,
}

impl Stage<'_> {
    fn get(&self, slot: Slot) -> Result<&Stored> {
        self.held[slot.name as usize].as_ref().ok_or_else(out_of_order)
    }

    fn put(&mut self, slot: Slot, stored: Stored) {
        self.held[slot.name as usize] = Some(stored);
    }

    fn play(&mut self, line: &Line, plan: Option<&dyn Prepared>, keys: &[u64]) -> Result<()> {
        let Cue { action, reads, writes, .. } = &line.cue;
        match action {
            Action::Allocate => self.put(writes[0], self.engine.allocate(writes[0].bytes())?),
            Action::Alias => self.put(writes[0], self.get(reads[0])?.clone()),
            Action::Launch(kernel) => self.launch(line, kernel, plan, keys)?,
            Action::Custom(kernel) => self.launch_custom(line, kernel.clone())?,
            Action::Verdict => {
                let verdict = Arc::<Verdict>::default();
                let suspects = reads.iter().map(|&slot| self.get(slot).cloned());
                self.put(writes[0], judge(self.engine, &verdict, suspects)?);
                self.verdicts.push((writes[0], verdict));
            }
            Action::Acquittal => {
                let acquitted = acquit(self.get(reads[0]).cloned(), self.get(reads[1])?)?;
                let stored = acquitted.map_or_else(|| self.take_or_copy(line, reads[1]), Ok)?;
                self.put(writes[0], stored);
            }
        }
        line.frees.iter().for_each(|slot| self.held[slot.name as usize] = None);
        Ok(())
    }

    fn launch(
        &mut self,
        line: &Line,
        kernel: &Kernel,
        plan: Option<&dyn Prepared>,
        keys: &[u64],
    ) -> Result<()> {
        let Cue { reads, writes, .. } = &line.cue;
        let (reads, base) = reads.split_at(reads.len() - line.cue.bases().len());
        let mut causes = Causes::default();
        for &slot in writes {
            let output = match base {
                &[base] => self.take_or_copy(line, base)?,
                _ => self.rooms.allocate(self.engine, slot)?,
            };
            self.put(slot, output);
        }
        let mut buffers = SmallVec::<[_; 8]>::new();
        for &slot in reads.iter().chain(writes) {
            let stored = self.get(slot)?;
            causes.inherit(&stored.causes);
            buffers.push(&stored.storage.buffer);
        }
        let mut constants = SmallVec::<[u64; 16]>::from_slice(&kernel.constants);
        line.draws.iter().for_each(|&(constant, draw)| constants[constant] = keys[draw]);
        causes.add(&self.engine.relaunch(kernel, plan, &buffers, &constants)?);
        drop(buffers);
        for slot in writes {
            self.held[slot.name as usize].iter_mut().for_each(|x| x.causes.clone_from(&causes));
        }
        Ok(())
    }

    fn launch_custom(&mut self, line: &Line, mut kernel: CustomKernel) -> Result<()> {
        let (inputs, starts) = line.cue.reads.split_at(kernel.inputs.len());
        let outputs = starts.iter().map(|&start| self.take_or_copy(line, start));
        let outputs: Vec<Stored> = outputs.collect::<Result<_>>()?;
        let inputs: Vec<&Stored> = inputs.iter().map(|&x| self.get(x)).collect::<Result<_>>()?;
        let mut causes = Causes::default();
        let views = kernel.inputs.iter_mut().chain(&mut kernel.outputs);
        for (view, stored) in views.zip(inputs.into_iter().chain(&outputs)) {
            view.buffer = stored.storage.buffer.clone();
            causes.inherit(&stored.causes);
        }
        causes.add(&self.engine.launch_custom(&kernel)?);
        for (&slot, output) in line.cue.writes.iter().zip(outputs) {
            self.put(slot, Stored { causes: causes.clone(), ..output });
        }
        Ok(())
    }

    /// The elements of `slot` in memory that may be changed: its own, if nothing else can see it.
    fn take_or_copy(&mut self, line: &Line, slot: Slot) -> Result<Stored> {
        let is_last_use = line.frees.contains(&slot)
            && line.cue.reads.iter().filter(|&&read| read == slot).count() == 1;
        let input = self.spent.iter().find(|spent| spent.0 == slot).map(|spent| spent.1);
        let stored = self.get(slot)?;
        let is_unseen = Arc::strong_count(&stored.storage) == 1 + usize::from(input.is_some());
        if is_last_use && is_unseen && stored.storage.writable {
            let stored = stored.clone();
            self.overwritten.extend(input);
            return Ok(stored);
        }
        let (buffer, layout) = (stored.storage.buffer.clone(), Layout::contiguous(&[slot.len]));
        self.engine.copy(View { buffer, dtype: slot.dtype, layout }, &stored.causes)
    }

    fn results(
        self,
        outputs: &[(Slot, Layout)],
        mut nodes: Vec<Option<Arc<Node>>>,
    ) -> Result<Vec<Replayed>> {
        let result = |(slot, layout): &(Slot, Layout)| {
            let state = State::Stored(self.get(*slot)?.clone());
            let new = || Node::new(self.engine, slot.dtype, slot.len, state);
            let node = nodes[slot.name as usize].get_or_insert_with(new).clone();
            let verdict = self.verdicts.iter().find(|x| x.0 == *slot).map(|x| x.1.clone());
            Ok(Replayed { value: Value { node, layout: layout.clone(), tape: None }, verdict })
        };
        outputs.iter().map(result).collect()
    }
}
