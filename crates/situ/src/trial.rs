//! Changes that a device makes only if their inputs prove sound. The host does not wait to learn it.

use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use situ_core::{Error, LEAN, Result, Value, Verdict};

use crate::{Tensor, optim, replay};

thread_local! {
    /// This thread's optimizer steps that may yet have a fault to report.
    static UNREPORTED: RefCell<Vec<Arc<Outcome>>> = const { RefCell::new(Vec::new()) };
}

/// The question whether some tensors carry a fault that only their devices can find.
pub struct Trial {
    /// The answer as one bool, on each device that has asked for it.
    answers: Vec<Tensor>,
    pub outcome: Arc<Outcome>,
}

/// How a [`Trial`] came out, which the host learns later.
pub struct Outcome {
    verdicts: Vec<Arc<Verdict>>,
    is_reported: AtomicBool,
}

impl Trial {
    /// `None` if `tensors` cannot be faulty, and an error if they are known to be.
    pub fn of(tensors: &[&Tensor]) -> Result<Option<Trial>> {
        let mut suspects = Value::suspects(tensors.iter().map(|tensor| &tensor.value))?;
        if replay::is_recording() {
            // What is known to be sound in this run may be faulty in a replay.
            suspects = tensors.iter().map(|tensor| tensor.value.whole_node().detached()).collect();
        }
        let (mut all_sound, mut verdicts) = (None::<Tensor>, Vec::new());
        for tensor in tensors {
            let engine = tensor.value.engine();
            let here: Vec<_> =
                suspects.extract_if(.., |x| Arc::ptr_eq(x.engine(), engine)).collect();
            if !here.is_empty() {
                let (value, verdict) = Value::verdict(engine, here);
                let sound = tensor.with(value).committing(true);
                verdicts.push(verdict);
                all_sound = Some(match all_sound {
                    Some(others) => others.bitwise_and(sound.to(others.device())?)?,
                    None => sound,
                });
            }
        }
        Ok(all_sound.map(|answer| Trial::answered(answer, verdicts)))
    }

    pub fn answered(answer: Tensor, verdicts: impl IntoIterator<Item = Arc<Verdict>>) -> Trial {
        let (verdicts, is_reported) = (verdicts.into_iter().collect(), AtomicBool::new(false));
        Trial { answers: vec![answer], outcome: Arc::new(Outcome { verdicts, is_reported }) }
    }

    /// Whether the tensors were sound, on the first of their devices.
    pub fn answer(&self) -> &Tensor {
        &self.answers[0]
    }

    /// Has this thread's next `sync` report a fault, unless another call does so first.
    pub fn watch(&self) {
        replay::note(|notes| notes.watched.push(self.answer().clone()));
        UNREPORTED.with_borrow_mut(|steps| {
            steps.retain(|x| x.get() != Some(Ok(())) && !x.is_reported.load(Ordering::Relaxed));
            steps.push(self.outcome.clone());
        });
    }

    /// Whether the tensors were sound, on the device of `beside`.
    pub fn is_sound(&mut self, beside: &Tensor) -> Result<Tensor> {
        if let Some(answer) = self.answers.iter().find(|answer| answer.device == beside.device) {
            return Ok(answer.clone());
        }
        let answer = self.answers[0].to(beside.device())?;
        Ok(self.answers.push_mut(answer).clone())
    }
}

impl Tensor {
    /// This tensor without the faults that a trial sees. It must equal `old` if that one fails.
    pub(crate) fn acquitted(&self, old: &Tensor) -> Tensor {
        let new = self.value.dense();
        self.with(new.acquitted(&old.value.detached().arranged_as(&new)))
    }
}

impl Outcome {
    /// The fault or its absence, once either is certain.
    pub fn get(&self) -> Option<Result<()>> {
        let outcomes = || self.verdicts.iter().map(|verdict| verdict.outcome());
        let fault = outcomes().flatten().find(Result::is_err);
        fault.or_else(|| outcomes().all(|outcome| outcome == Some(Ok(()))).then_some(Ok(())))
    }
}

/// Fails if any of these steps is known to have been skipped, and has not been reported.
pub(crate) fn report(steps: &[Arc<Outcome>]) -> Result<()> {
    let unreported = |step: &Arc<Outcome>| {
        step.get()?.err().filter(|_| !step.is_reported.swap(true, Ordering::Relaxed))
    };
    let is_news = |fault: &Error| LEAN || !optim::is_overflow(fault);
    let faults: Vec<Error> = steps.iter().filter_map(unreported).filter(is_news).collect();
    faults.first().map_or(Ok(()), |fault| {
        let message = format!(
            "{} update(s) of parameters were skipped for a fault in their gradients or values, and \
             every other was made; the fault: {fault}",
            faults.len()
        );
        Err(Error::new(fault.kind(), message))
    })
}

/// As [`report`], for the steps that this thread has issued.
pub(crate) fn report_own() -> Result<()> {
    UNREPORTED.with_borrow(|steps| report(steps))
}

impl std::fmt::Debug for Outcome {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Outcome")
    }
}
