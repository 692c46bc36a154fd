//! The host's part of an optimizer's step, for a [`Replay`](crate::Replay) to repeat.

use situ_core::{DType, Number, Result, Value};

use super::LearningRate;
use super::count::Count;
use super::state::State;
use super::step::numbers;
use crate::Tensor;
use crate::site::Site;
use crate::trial::{self, Trial};

#[derive(PartialEq)]
pub(crate) struct Rehearsal {
    pub(super) betas: Option<[f64; 2]>,
    /// The ids of the parameters that share their numbers, the dtype of those, and their schedule.
    pub(super) cohorts: Vec<(Vec<u64>, DType, LearningRate)>,
}

/// The numbers of a cohort in one stored tensor, which a replay can exchange for another.
pub(super) fn stored(numbers: [Tensor; 3]) -> Result<Tensor> {
    let stacked = Tensor::stack(numbers, 0)?;
    stacked.value.start().map(|()| stacked)
}

impl Rehearsal {
    /// Each cohort's numbers for the next step, if its parameters have still taken the same steps.
    pub fn numbers(&self, state: &State, site: &Site) -> Option<Result<Vec<Tensor>>> {
        let steps = state.steps.settled();
        let of_cohort = |(ids, dtype, schedule): &(Vec<u64>, DType, LearningRate)| {
            let count = shared_count(state, ids)?.settled();
            let like = site.tensor(Value::scalar(&site.engine, Number::Int(0), *dtype));
            let like = like.committing(true);
            Some(numbers((schedule, &steps), (self.betas, &count), &like).and_then(stored))
        };
        self.cohorts.iter().map(of_cohort).collect()
    }

    /// Counts the step that has just been issued, and reports any earlier one that was skipped.
    pub fn count(&self, state: &mut State, trial: &mut Trial) -> Result<()> {
        let (earlier, beside) = (state.steps.clone(), trial.answer().clone());
        state.steps = earlier.settled().next(Some(trial), &beside)?;
        for (ids, ..) in &self.cohorts {
            let next = match shared_count(state, ids) {
                Some(count) if count.identity() != earlier.identity() => {
                    count.settled().next(Some(trial), &beside)?
                }
                _ => state.steps.clone(),
            };
            for &id in ids {
                state.params.get_mut(id).into_iter().for_each(|x| x.steps = next.clone());
            }
        }
        trial::report(earlier.open())
    }
}

fn shared_count<'a>(state: &'a State, ids: &[u64]) -> Option<&'a Count> {
    let count = |id: &u64| state.params.get(*id).map(|param| &param.steps);
    let first = count(ids.first()?)?;
    let identity = Some(first.identity());
    ids.iter().all(|id| count(id).map(Count::identity) == identity).then_some(first)
}
