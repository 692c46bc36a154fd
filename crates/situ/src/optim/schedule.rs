//! Learning rates that change with the step.

use std::f64::consts::PI;

/// A learning rate for each step. A number converts to a constant one.
///
/// ```
/// # use situ::optim::Schedule;
/// let schedule = Schedule::cosine(0.1, 110).warmup(10);
/// assert_eq!([0, 9, 60, 500].map(|step| schedule.at(step)), [0.01, 0.1, 0.05, 0.0]);
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Schedule {
    peak: f64,
    floor: f64,
    warmup: u64,
    /// The step at which a cosine reaches the floor.
    end: Option<u64>,
}

impl Schedule {
    /// One rate throughout.
    pub fn constant(rate: f64) -> Schedule {
        Schedule { peak: rate, floor: 0.0, warmup: 0, end: None }
    }

    /// Half a cosine from `peak` down to the floor, which it reaches after `steps` in all.
    pub fn cosine(peak: f64, steps: u64) -> Schedule {
        Schedule { end: Some(steps), ..Schedule::constant(peak) }
    }

    /// Spends the first `steps` rising evenly to the peak.
    pub fn warmup(self, steps: u64) -> Schedule {
        Schedule { warmup: steps, ..self }
    }

    /// Sets the rate that a cosine ends at. The default is 0.
    ///
    /// ```
    /// # use situ::{optim::Schedule, prelude::*};
    /// assert_eq!(Schedule::cosine(0.1, 100).floor(0.01).at(500), 0.01);
    /// ```
    pub fn floor(self, rate: f64) -> Schedule {
        Schedule { floor: rate, ..self }
    }

    /// The rate of a step, counted from 0.
    pub fn at(&self, step: u64) -> f64 {
        let Schedule { peak, floor, warmup, end } = *self;
        match end {
            _ if step < warmup => peak * (step + 1) as f64 / warmup as f64,
            None => peak,
            Some(end) if step >= end => floor,
            Some(end) => {
                let progress = (step - warmup) as f64 / (end - warmup) as f64;
                floor + (peak - floor) * (1.0 + (PI * progress).cos()) / 2.0
            }
        }
    }

    /// The same with every rate times `factor`.
    pub(super) fn scaled(self, factor: f64) -> Schedule {
        Schedule { peak: self.peak * factor, floor: self.floor * factor, ..self }
    }
}

impl From<f64> for Schedule {
    fn from(rate: f64) -> Schedule {
        Schedule::constant(rate)
    }
}
