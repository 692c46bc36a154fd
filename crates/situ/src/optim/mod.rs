//! Optimizers and learning-rate schedules, with PyTorch's formulas and defaults.
//!
//! ```
//! use situ::{nn::Linear, optim::AdamW, prelude::*};
//!
//! let mut model = Linear::new(3, 1, "gpu")?;
//! let mut optimizer = AdamW::new(1e-2);
//! let (x, target) = (Tensor::rand([16, 3], ())?, Tensor::ones([16, 1], ())?);
//! for _ in 0..5 {
//!     let grads = model.forward(&x)?.mse_loss(&target, ())?.backward()?;
//!     optimizer.step(&mut model, &grads)?;
//! }
//! assert_eq!(optimizer.steps(), 5);
//! # Ok::<(), Error>(())
//! ```

mod count;
mod custom;
mod groups;
mod learning_rate;
mod rehearsal;
mod rules;
mod scaler;
mod schedule;
pub(crate) mod state;
mod step;
mod update;

pub use custom::{Custom, UpdateRule};
pub use groups::ParamGroup;
pub use learning_rate::LearningRate;
pub(crate) use rehearsal::Rehearsal;
pub use rules::{Adam, AdamW, Sgd};
pub use scaler::LossScaler;
use scaler::Scaling;
pub(crate) use scaler::{SCALER_NAMES, is_overflow};
pub use schedule::Schedule;
use state::{Key, Sealed};
pub use update::Update;

use crate::{Gradients, Place, Result, Tensor, no_grad};

/// What every optimizer does. Only Situ implements it; for a formula of your own, see [`UpdateRule`].
///
/// Its state is keyed by each [`Param`](crate::nn::Param)'s identity, and follows that parameter to
/// any device. It is f32 for half-precision parameters, and holds an f32 copy of each, so that
/// small updates add up.
pub trait Optimizer: Place + Send + Sync + Sealed {
    /// Updates each parameter of `model` that is not frozen and has a gradient, in one dispatch
    /// each. Tied parameters and replicas get one update.
    ///
    /// It does not wait for the device. If a gradient carries a fault that only the device finds,
    /// such as a label out of range, the device skips the whole step: no parameter and no state of
    /// the optimizer changes.
    ///
    /// # Errors
    ///
    /// [`Argument`](crate::ErrorKind::Argument) if no parameter has a gradient, or if a member that
    /// is no `Param` has one, since then something would fail to learn. A gradient's fault, if that
    /// is known already. Nothing has changed after these.
    ///
    /// Otherwise a skipped step is reported once, by a later `step` or by
    /// [`sync`](crate::Device::sync). That later step has been taken all the same, so that a fault
    /// costs one step.
    fn step(&mut self, model: &mut dyn Place, gradients: &Gradients) -> Result<()> {
        self.rule(Key).check()?;
        no_grad(|| step::step(self.rule_mut(Key), model, gradients))
    }

    /// The steps taken so far, without those that are known to have been skipped. A checkpoint keeps it.
    fn steps(&self) -> u64 {
        crate::replay::note(|notes| notes.reads_count = true);
        self.rule(Key).state().steps.likely()
    }

    /// The learning rate of the next step, for parameters that are in no group.
    ///
    /// ```
    /// # use situ::{optim::{Schedule, Sgd}, prelude::*};
    /// assert_eq!(Sgd::new(Schedule::constant(1.0).warmup(4)).learning_rate(), 0.25);
    /// ```
    fn learning_rate(&self) -> f64 {
        self.rule(Key).state().schedule.at(self.steps())
    }

    /// Replaces the schedule with one rate.
    ///
    /// ```
    /// # use situ::{optim::Sgd, prelude::*};
    /// let mut optimizer = Sgd::new(0.5);
    /// optimizer.set_learning_rate(optimizer.learning_rate() / 2.0);
    /// assert_eq!(optimizer.learning_rate(), 0.25);
    /// ```
    fn set_learning_rate(&mut self, rate: f64) {
        self.set_schedule(rate.into());
    }

    /// Replaces the schedule. It is read at [`steps`](Optimizer::steps), which carries on.
    fn set_schedule(&mut self, schedule: Schedule) {
        self.rule_mut(Key).state_mut().schedule = schedule.into();
    }

    /// Adds a group of parameters with settings of their own. A `step` fails if its model has none
    /// of them.
    fn group(mut self, group: ParamGroup) -> Self
    where
        Self: Sized,
    {
        if let Some(controls) = self.rule_mut(Key).state_mut().controls.first_mut() {
            controls.groups.push(group);
        }
        self
    }

    /// Scales losses, for training in f16. Take the gradients with [`backward`](Optimizer::backward).
    fn loss_scaler(mut self, scaler: LossScaler) -> Self
    where
        Self: Sized,
    {
        if let Some(controls) = self.rule_mut(Key).state_mut().controls.first_mut() {
            controls.scaling = Some(Scaling { settings: scaler, kept: None });
        }
        self
    }

    /// The gradients of `loss`, by way of any [`LossScaler`]. They have their true size, so they can
    /// be clipped and accumulated as usual. An element that overflowed is NaN.
    fn backward(&self, loss: &Tensor) -> Result<Gradients>
    where
        Self: Sized,
    {
        let scaling = self.rule(Key).state().scaling();
        scaling.map_or_else(|| loss.backward(), |scaling| scaling.backward(loss))
    }

    /// What the next loss will be multiplied by, which is 1 without a [`LossScaler`]. It is a tensor,
    /// because the device decides it.
    fn loss_scale(&self) -> Result<Tensor>
    where
        Self: Sized,
    {
        self.rule(Key).state().scaling().map_or_else(|| Tensor::ones((), "cpu"), Scaling::scale)
    }
}

impl<O: Optimizer + ?Sized> Optimizer for Box<O> {}
