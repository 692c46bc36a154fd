//! Learning rates that change with the step.

use std::f64::consts::PI;
use std::fmt;

use situ_core::LEAN;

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
    /// What the peak is multiplied by.
    curve: Option<Curve>,
}

/// A user's function of the step. It is equal only to its own copies.
#[derive(Clone, Copy)]
struct Curve(&'static (dyn Fn(u64) -> f64 + Sync));

impl Schedule {
    /// One rate throughout.
    pub fn constant(rate: f64) -> Schedule {
        Schedule { peak: rate, floor: 0.0, warmup: 0, end: None, curve: None }
    }

    /// Half a cosine from `peak` down to the floor, which it reaches after `steps` in all.
    pub fn cosine(peak: f64, steps: u64) -> Schedule {
        Schedule { end: Some(steps), ..Schedule::constant(peak) }
    }

    /// Any function of the step, counted from 0. It may be asked about a step more than once, and
    /// ahead of time. A schedule is `Copy`, so what the function captures is never freed.
    ///
    /// ```
    /// # use situ::optim::Schedule;
    /// let halving = Schedule::from_fn(|step| 0.4 * 0.5f64.powf((step / 100) as f64));
    /// assert_eq!([0, 99, 100, 250].map(|step| halving.at(step)), [0.4, 0.4, 0.2, 0.1]);
    /// ```
    pub fn from_fn(rate: impl Fn(u64) -> f64 + Send + Sync + 'static) -> Schedule {
        Schedule { curve: Some(Curve(Box::leak(Box::new(rate)))), ..Schedule::constant(1.0) }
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
        let Schedule { peak, floor, warmup, end, curve } = *self;
        let peak = curve.filter(|_| !LEAN).map_or(peak, |curve| peak * curve.0(step));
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

impl PartialEq for Curve {
    fn eq(&self, other: &Curve) -> bool {
        std::ptr::eq(self.0, other.0)
    }
}

impl fmt::Debug for Curve {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Curve")
    }
}

impl From<f64> for Schedule {
    fn from(rate: f64) -> Schedule {
        Schedule::constant(rate)
    }
}
