//! Parts of a forward pass that keep only their inputs, and run again in the backward pass.

use std::sync::Arc;

use situ_core::{CustomRecord, DType, Number, Result, Tape, Value};
use situ_core::{ensure, is_recording, next_tape_id, with_recording};

use super::probes::sources;
use super::script::Script;
use super::views::{Sum, seen_through};
use super::{Gradients, Shares, Waiting};
use crate::{Device, Tensor, default_device, precision, with_default_device};

type Function = dyn Fn(&[Tensor]) -> Result<Vec<Tensor>> + Send + Sync;

/// One call of a function, with all that it takes to repeat it.
pub(crate) struct Segment {
    function: Box<Function>,
    inputs: Vec<Tensor>,
    half: Option<DType>,
    default_device: Device,
    script: Script,
    /// The places of the outputs that need gradients.
    tracked: Vec<usize>,
}

impl Segment {
    /// The outputs of `function`, recorded as one op.
    ///
    /// It is recorded in full first, which shows what it captures. That history is dropped before
    /// the lazy engine has stored anything for it.
    pub fn run(function: Box<Function>, inputs: Vec<Tensor>) -> Result<Vec<Tensor>> {
        if !is_recording() {
            return function(&inputs);
        }
        let (floor, half) = (next_tape_id(), precision::current());
        let (outputs, script) = Script::write(|| precision::with(half, || function(&inputs)));
        let mut outputs = outputs?;
        let stand_in = |tape: Arc<Tape>| {
            Value::scalar(&tape.engine, Number::Int(0), DType::F32).with_tape(Some(tape))
        };
        let sources: Vec<Value> = sources(&outputs, floor).into_iter().map(stand_in).collect();
        let tracked = Vec::from_iter((0..outputs.len()).filter(|&i| outputs[i].requires_grad()));
        let kept = |&place: &usize| outputs[place].value.detached().dense().keep();
        let mut values: Vec<Value> = tracked.iter().map(kept).collect();
        let inputs = inputs.iter().map(|input| input.with(input.value.clone().keep())).collect();
        let (default_device, places) = (default_device()?, tracked.clone());
        let segment = Segment { function, inputs, half, default_device, script, tracked };
        Value::record_custom(&mut values, &sources, Arc::new(segment));
        places.into_iter().zip(values).for_each(|(place, value)| outputs[place].value = value);
        Ok(outputs)
    }

    /// Records the function again, and hands its new outputs the gradients of the old ones. `g` is
    /// that of the one with `tape`. The new tapes are the newest, so the pass goes through them next.
    pub(super) fn shares(
        &self,
        (tape, g): (&Tape, Tensor),
        custom: &CustomRecord,
        (waiting, finished): (&mut Waiting, &Gradients),
        retains: bool,
    ) -> Result<Shares> {
        if !is_recording() {
            // Left pending, the segments before this one would all need their values at once.
            let sums = waiting.values().flat_map(|(_, sum)| Sum::values(sum));
            _ = Value::start_all(sums.chain(finished.values()).chain([&g.value]));
        }
        let outputs = self.repeat()?;
        let mut shares = Shares::new();
        for ((old, id), &place) in custom.outputs.iter().zip(&self.tracked) {
            let new = &outputs[place].value;
            ensure!(
                (new.shape(), new.dtype()) == (old.shape(), old.dtype())
                    && new.tape().is_some()
                    && Arc::ptr_eq(new.engine(), old.engine()),
                Argument,
                "backward: a function under `recompute` gave other results the second time; \
                 it must depend only on its inputs and on parameters"
            );
            let gradient = match waiting.remove(id) {
                Some((sibling, sum)) => {
                    if !retains {
                        sibling.spend();
                    }
                    sum.total(sibling.len)?
                }
                None if *id == tape.id => g.clone(),
                None => continue,
            };
            let gradient = seen_through(&gradient, old.layout());
            shares.extend(new.tape().map(|tape| (tape.clone(), new.layout().clone(), gradient)));
        }
        Ok(shares)
    }

    fn repeat(&self) -> Result<Vec<Tensor>> {
        let call = || precision::with(self.half, || (self.function)(&self.inputs));
        let placed = || with_default_device(&self.default_device, call);
        with_recording(true, || self.script.follow(placed))
    }
}
