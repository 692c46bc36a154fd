//! Spares the interpreter when a model meets the same shapes again.
//!
//! It is for the CPU, where the interpreter's time adds to that of the kernels. A GPU works meanwhile.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use situ::{Result, Tensor, Trace};

/// This many of the latest shapes are remembered.
const KEPT: usize = 8;
/// After this many new shapes in a row, as in decoding, a shape is traced only when it comes again.
const PATIENCE: usize = 2;

/// One for each input.
type Shapes = Vec<Vec<usize>>;

#[derive(Default)]
pub struct Traces(Mutex<History>);

#[derive(Default)]
struct History {
    /// The latest comes first.
    seen: VecDeque<(Shapes, Option<Arc<Trace>>)>,
    new_in_a_row: usize,
    /// Whether a run has given no trace, as one does whose shapes depend on the data.
    is_futile: bool,
}

impl Traces {
    fn history(&self) -> MutexGuard<'_, History> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// What `interpret` gives for `inputs`.
    pub fn run(
        &self,
        inputs: &[Tensor],
        interpret: impl FnOnce(&[Tensor]) -> Result<Vec<Tensor>>,
    ) -> Result<Vec<Tensor>> {
        let shapes = Vec::from_iter(inputs.iter().map(|x| x.shape().to_vec()));
        let (known, is_promising) = self.history().visit(&shapes);
        if let Some(outputs) = known.map(|trace| trace.replay(inputs)).transpose()?.flatten() {
            return Ok(outputs);
        }
        if !is_promising {
            return interpret(inputs);
        }
        let (outputs, trace) = Trace::record(inputs, interpret)?;
        let mut history = self.history();
        history.is_futile = trace.is_none();
        if let Some(entry) = history.seen.iter_mut().find(|entry| entry.0 == shapes) {
            entry.1 = trace.map(Arc::new);
        }
        Ok(outputs)
    }
}

impl History {
    /// Any trace for these shapes, and whether a new one would be likely to pay.
    fn visit(&mut self, shapes: &[Vec<usize>]) -> (Option<Arc<Trace>>, bool) {
        let place = self.seen.iter().position(|entry| entry.0 == shapes);
        self.new_in_a_row = if place.is_some() { 0 } else { self.new_in_a_row + 1 };
        let trace = place.and_then(|place| self.seen.remove(place)?.1);
        self.seen.truncate(KEPT - 1);
        self.seen.push_front((shapes.to_vec(), trace.clone()));
        (trace, !self.is_futile && self.new_in_a_row <= PATIENCE)
    }
}
