//! Backward passes over the part of a graph that one call of a function has recorded.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use situ_core::{Lane, Origin, Result, Tape, Value, is_recording, next_tape_id, with_recording};

use super::views::seen_through;
use super::{Shares, propagate};
use crate::Tensor;
use crate::site::Site;

/// Stand-ins for a function's inputs. Each has a new tape, so its gradient comes only from what the
/// function does with it, even if the function also captures the input itself.
pub(crate) struct Probes {
    pub tensors: Vec<Tensor>,
    op: &'static str,
    /// Of their tapes. What is older is not the function's, and what is newer is.
    ids: Range<u64>,
    /// Whether an input's own history is being recorded.
    has_history: bool,
}

impl Probes {
    pub fn of(op: &'static str, inputs: &[&Tensor]) -> Result<Probes> {
        inputs.iter().try_for_each(|input| input.pairs().require_float(op))?;
        let (first, is_tracked) =
            (next_tape_id(), |x: &Tensor| is_recording() && x.requires_grad());
        let probe = |&x: &&Tensor| match is_tracked(x) {
            true => x.clone().with_rule(&[x], |_, g| Ok(vec![g.clone()])),
            false => x.with(x.value.dead_end()),
        };
        let tensors = inputs.iter().map(probe).collect();
        let has_history = inputs.iter().any(|x| is_tracked(x));
        Ok(Probes { tensors, op, ids: first..next_tape_id(), has_history })
    }

    /// Whether derivatives of `outputs` along `vectors` must be recorded: this thread records, and
    /// they depend on something that needs a gradient besides these probes.
    pub fn are_followed(&self, outputs: &[Tensor], vectors: &[&Tensor]) -> bool {
        let is_older = |tape: &Arc<Tape>| tape.id < self.ids.start;
        is_recording()
            && (self.has_history
                || vectors.iter().any(|vector| vector.requires_grad())
                || sources(outputs, self.ids.end).iter().any(is_older))
    }

    /// The gradient at each probe, given one for each of `outputs`.
    pub fn pull(
        &self,
        outputs: &[Tensor],
        vectors: &[&Tensor],
        records: bool,
    ) -> Result<Vec<Tensor>> {
        with_recording(records, || {
            let mut shares = Shares::new();
            for (output, vector) in outputs.iter().zip(vectors) {
                let seed = self.seed(output, vector)?;
                let layout = output.value.layout();
                shares.extend(output.value.tape().map(|tape| (tape.clone(), layout.clone(), seed)));
            }
            let (_, mut waiting) = propagate(shares, self.ids.clone(), true)?;
            let gradient = |probe: &Tensor| {
                let pairs = probe.pairs();
                let gradient = match pairs.value.tape().and_then(|x| waiting.remove(&x.id)) {
                    Some((tape, sum)) => seen_through(&sum.total(tape.len)?, pairs.value.layout()),
                    None => pairs.constant(0, pairs.dtype(), pairs.shape()),
                };
                let mut gradient = gradient.converted(pairs.dtype());
                if records && !gradient.requires_grad() {
                    gradient = gradient.flat_in(&[&pairs])?;
                }
                Ok(probe.with(gradient.into_value()))
            };
            let gradients: Vec<Tensor> =
                self.tensors.iter().map(gradient).collect::<Result<_>>()?;
            if !records {
                // Planned together, they share their work. A failure shows when one is read.
                _ = Value::start_all(gradients.iter().map(|gradient| &gradient.value));
            }
            Ok(gradients)
        })
    }

    /// `vector` as the rules take a gradient of `output`.
    fn seed(&self, output: &Tensor, vector: &Tensor) -> Result<Tensor> {
        vector.require_shape(self.op, "vector", output.shape())?;
        Site::of(self.op, [output, vector].into_iter())?;
        if output.is_complex() {
            return Ok(vector.to((output.device(), output.dtype()))?.pairs());
        }
        vector.require_real(self.op)?;
        vector.to((output.device(), Lane::of(output.dtype()).dtype()))
    }
}

/// The tapes with ids below `floor` that `outputs` come from by way of newer ones alone.
pub(super) fn sources(outputs: &[Tensor], floor: u64) -> Vec<Arc<Tape>> {
    let mut stack: Vec<_> = outputs.iter().filter_map(|x| x.value.tape().cloned()).collect();
    let (mut seen, mut found) = (BTreeSet::new(), Vec::new());
    while let Some(tape) = stack.pop() {
        if !seen.insert(tape.id) {
            continue;
        }
        if tape.id < floor {
            found.push(tape);
        } else if let Origin::Op(record) = tape.origin() {
            stack.extend(record.inputs.iter().filter_map(|input| input.tape.clone()));
        }
    }
    found
}
