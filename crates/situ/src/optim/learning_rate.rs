//! What an optimizer takes its learning rate from.

use std::fmt;
use std::sync::Arc;

use situ_core::LEAN;

use super::Schedule;

/// A number, a [`Schedule`], or a function of your own. The first two convert to it.
///
/// ```
/// # use situ::prelude::*;
/// use situ::optim::{LearningRate, Sgd};
///
/// let optimizer = Sgd::new(LearningRate::from_fn(|step| 0.5 / (1 + step) as f64));
/// assert_eq!(optimizer.learning_rate(), 0.5);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct LearningRate {
    schedule: Schedule,
    /// What the schedule's rates are multiplied by.
    curve: Option<Curve>,
}

/// It is equal only to its own clones.
#[derive(Clone)]
struct Curve(Arc<dyn Fn(u64) -> f64 + Send + Sync>);

impl LearningRate {
    /// Any function of the step, counted from 0. It may be asked about a step more than once, and
    /// ahead of time.
    pub fn from_fn(rate: impl Fn(u64) -> f64 + Send + Sync + 'static) -> LearningRate {
        LearningRate { schedule: Schedule::constant(1.0), curve: Some(Curve(Arc::new(rate))) }
    }

    pub(super) fn at(&self, step: u64) -> f64 {
        let curve = self.curve.as_ref().filter(|_| !LEAN);
        self.schedule.at(step) * curve.map_or(1.0, |curve| curve.0(step))
    }

    pub(super) fn scaled(&self, factor: f64) -> LearningRate {
        LearningRate { schedule: self.schedule.scaled(factor), curve: self.curve.clone() }
    }
}

impl<S: Into<Schedule>> From<S> for LearningRate {
    fn from(schedule: S) -> LearningRate {
        LearningRate { schedule: schedule.into(), curve: None }
    }
}

impl PartialEq for Curve {
    fn eq(&self, other: &Curve) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl fmt::Debug for Curve {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Curve")
    }
}
