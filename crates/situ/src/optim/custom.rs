//! Optimizers whose formula is the user's.

use situ_core::ensure;

use super::state::{Key, MASTER, RESIDUAL, Rule, Sealed, State};
use super::{LearningRate, Optimizer, Update};
use crate::{Place, Result, Tensor, precision};

/// The formula of an optimizer of your own. [`Custom`] makes an [`Optimizer`] of it.
///
/// ```
/// use situ::optim::{Custom, Update, UpdateRule};
/// use situ::{nn::Param, prelude::*};
///
/// struct Adagrad;
///
/// impl UpdateRule for Adagrad {
///     const KEPT: &[&str] = &["sum"];
///
///     fn update(&self, update: &mut Update) -> Result<Tensor> {
///         let gradient = update.gradient();
///         let sum = update.keep("sum", (update.kept("sum")? + gradient.pow(2))?)?;
///         update.weight() - (gradient / (sum.sqrt()? + 1e-10))? * update.learning_rate()
///     }
/// }
///
/// let mut w = Param::new(&Tensor::new(3.0)?)?;
/// let grads = w.pow(2)?.backward()?;
/// Custom::new(Adagrad, 0.5).step(&mut w, &grads)?;
/// assert!((w.item::<f32>()? - 2.5).abs() < 1e-5);
/// # Ok::<(), Error>(())
/// ```
pub trait UpdateRule: Send + Sync {
    /// The names of the tensors that it keeps for each parameter. Checkpoints store them so.
    const KEPT: &[&str] = &[];

    /// The new weight. It must depend only on `update` and on the rule's fixed settings, because a
    /// [`Replay`](crate::Replay) does not call it again.
    fn update(&self, update: &mut Update<'_>) -> Result<Tensor>;
}

/// The optimizer of an [`UpdateRule`]. Like Situ's own, it has schedules, groups and a loss scaler,
/// skips a bad batch, and can be saved, moved and replayed.
#[derive(Clone, Debug, Place)]
pub struct Custom<R> {
    #[place(flatten)]
    state: State,
    #[place(skip)]
    rule: R,
}

impl<R: UpdateRule> Custom<R> {
    /// Follows `rule` at this rate or [`Schedule`](super::Schedule).
    pub fn new(rule: R, learning_rate: impl Into<LearningRate>) -> Custom<R> {
        Custom { state: State::new(learning_rate.into()), rule }
    }
}

impl<R: UpdateRule> Rule for Custom<R> {
    fn state(&self) -> &State {
        &self.state
    }

    fn state_mut(&mut self) -> &mut State {
        &mut self.state
    }

    fn kept(&self) -> &'static [&'static str] {
        R::KEPT
    }

    fn check(&self) -> Result<()> {
        for (place, name) in R::KEPT.iter().enumerate() {
            let is_taken = ["step", MASTER, RESIDUAL].iter().chain(&R::KEPT[..place]);
            ensure!(
                !is_taken.into_iter().any(|taken| taken == name),
                Argument,
                "step: the name {name:?} in the rule's `KEPT` is taken; choose another"
            );
        }
        Ok(())
    }

    fn betas(&self) -> Option<[f64; 2]> {
        None
    }

    fn update(&self, update: &mut Update) -> Result<Tensor> {
        let weight = precision::exact(|| self.rule.update(update))?;
        update.like_weight("new weight", &weight)
    }
}

impl<R: UpdateRule> Optimizer for Custom<R> {}

impl<R: UpdateRule> Sealed for Custom<R> {
    fn rule(&self, _: Key) -> &dyn Rule {
        self
    }

    fn rule_mut(&mut self, _: Key) -> &mut dyn Rule {
        self
    }
}
