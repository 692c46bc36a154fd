//! The takes of one step, and the choice between replaying one and running the step's code.

use situ_core::{Capture, Error, Result, Value};

use super::given;
use super::signature::Signature;
use super::take::{self, Take};
use crate::site::Site;
use crate::{Place, Tensor, place};

/// The recordings of this many kinds of input are kept.
const MOST_RECORDINGS: usize = 32;

/// A [`Replay`](crate::Replay) without its state and step. The number of tensors is free.
#[derive(Default)]
pub struct Recordings {
    /// The one that was used last comes last.
    kept: Vec<Recording>,
    /// How many runs have been replays.
    pub replays: u64,
    /// Why the last run that was plain code cannot be replayed.
    pub obstacle: Option<Error>,
}

struct Recording {
    signature: Signature,
    take: Take,
    /// Whether the run before gave the same take.
    is_confirmed: bool,
}

impl Recordings {
    /// Takes one step. `step` must be the same code each time.
    #[track_caller]
    pub fn run<S: Place>(
        &mut self,
        state: &mut S,
        inputs: &mut [Tensor],
        step: impl FnOnce(&mut S, &[Tensor]) -> Result<Vec<Tensor>>,
    ) -> Result<Vec<Tensor>> {
        let step = |state: &mut S, inputs: &[Tensor]| {
            Ok(step(state, inputs)?.iter().map(Tensor::detach).collect())
        };
        if Capture::is_running() {
            return step(state, inputs);
        }
        let members = place::members_and_replicas(state);
        let site = Site::of("Replay::run", given(inputs, &members))?;
        for input in &mut *inputs {
            // A slice of a data set would otherwise be another kind of input at each offset.
            input.value = input.value.dense();
            site.bring_any(input)?;
        }
        Value::start_all(given(inputs, &members).map(|tensor| &tensor.value))?;
        let signature = Signature::of(&site, inputs, &members)?;
        let place = self.kept.iter().position(|known| known.signature == signature);
        let known = place.map(|place| self.kept.remove(place));

        if let Some(Recording { take, is_confirmed: true, .. }) = &known
            && let Some(numbers) = take.numbers(state, &site).transpose()
        {
            let results =
                numbers.and_then(|numbers| take.replay(state, &site, (inputs, members, &numbers)));
            self.kept.extend(known);
            self.replays += 1;
            return results;
        }

        let step = |state: &mut S| step(state, inputs);
        let (results, take) = Take::record(state, &site, (inputs, members), step)?;
        self.obstacle = take.as_ref().err().cloned();
        if let Ok(take) = take {
            let is_confirmed = known.as_ref().is_some_and(|known| known.take == take);
            self.obstacle = known.filter(|_| !is_confirmed).map(|_| take::unsteady());
            self.kept.push(Recording { signature, take, is_confirmed });
            self.kept.drain(..self.kept.len().saturating_sub(MOST_RECORDINGS));
        }
        Ok(results)
    }

    /// Makes the next runs plain code.
    pub fn clear(&mut self) {
        self.kept.clear();
    }
}
