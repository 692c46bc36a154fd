//! A count of steps, of which the device may have skipped the latest.
//!
//! The learning rate and Adam's corrections depend on it, and a step must not wait for the steps
//! before it. So the host works out its numbers for each count that is possible, and the device
//! picks one.

use std::sync::Arc;

use situ_core::{DType, Number, Result, Value};

use crate::Tensor;
use crate::trial::{Outcome, Trial};

#[derive(Clone, Debug, Default)]
pub struct Count {
    /// The steps that are known to have been taken.
    sure: u64,
    /// The steps that may have been.
    open: Arc<[Arc<Outcome>]>,
    /// While there are such steps: the true count, as a U32 that wraps.
    on_device: Option<Tensor>,
}

impl From<u64> for Count {
    fn from(sure: u64) -> Count {
        Count { sure, ..Count::default() }
    }
}

impl Count {
    /// Equal for counts of the same steps.
    pub fn identity(&self) -> (u64, Option<u64>) {
        (self.sure, self.on_device.as_ref().map(Tensor::storage_id))
    }

    /// The steps whose outcome was unknown when this count was made.
    pub fn open(&self) -> &[Arc<Outcome>] {
        &self.open
    }

    /// The steps that are not known to have been skipped.
    pub fn likely(&self) -> u64 {
        let count = self.settled();
        count.sure + count.open.len() as u64
    }

    /// The true count, which may take waiting for.
    pub fn exact(&self) -> Result<u64> {
        let Count { sure, on_device, .. } = self.settled();
        let Some(count) = on_device else { return Ok(sure) };
        Ok(sure + u64::from(count.item::<u32>()?.wrapping_sub(sure as u32)))
    }

    /// The same count, with what the host has learnt since.
    pub fn settled(&self) -> Count {
        let (mut sure, mut open) = (self.sure, Vec::new());
        for step in self.open.iter() {
            match step.get() {
                Some(outcome) => sure += u64::from(outcome.is_ok()),
                None => open.push(step.clone()),
            }
        }
        let on_device = self.on_device.clone().filter(|_| !open.is_empty());
        Count { sure, open: open.into(), on_device }
    }

    /// The count after one more step, which is taken if `trial` goes well.
    pub fn next(&self, trial: Option<&mut Trial>, beside: &Tensor) -> Result<Count> {
        let Some(trial) = trial else {
            let on_device = self.on_device.as_ref().map(|count| count + 1).transpose()?;
            return Ok(Count { sure: self.sure + 1, open: self.open.clone(), on_device });
        };
        let taken = trial.is_sound(beside)?.converted(DType::U32);
        let count = match &self.on_device {
            Some(count) => count.to(beside.device())? + taken,
            None => taken + self.sure as u32,
        }?;
        count.value.start()?;
        let open = self.open.iter().chain([&trial.outcome]).cloned().collect();
        Ok(Count { sure: self.sure, open, on_device: Some(count) })
    }

    /// `formula` of the true count, on the device of `like` and in its dtype.
    pub fn apply(&self, formula: &dyn Fn(u64) -> f64, like: &Tensor) -> Result<Tensor> {
        let possible = self.sure..=self.sure + self.open.len() as u64;
        let (numbers, first) = (possible.map(formula).collect::<Vec<_>>(), formula(self.sure));
        let Some(count) = self.on_device.as_ref().filter(|_| numbers.iter().any(|&x| x != first))
        else {
            return Ok(like.with(Value::scalar(
                like.value.engine(),
                Number::Float(first),
                like.dtype(),
            )));
        };
        let places = like.positions(numbers.len()).converted(DType::U32);
        let table = like.float_table(numbers.into_iter());
        (places + self.sure as u32)?.eq(count.to(like.device())?)?.where_cond(table, 0.0)?.sum(..)
    }
}
