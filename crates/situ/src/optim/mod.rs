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

mod rules;
mod schedule;
pub(crate) mod state;

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use situ_core::{Result, Value, bail, ensure};

pub use rules::{Adam, AdamW, Sgd};
pub use schedule::Schedule;
use state::{Key, MASTER, ParamState, Rule, Sealed};

use crate::place::{self, Member, Role};
use crate::{Gradients, Place, Tensor, no_grad};

/// What every optimizer does. Only Situ implements it.
///
/// Its state is keyed by each [`Param`](crate::nn::Param)'s identity, and follows that parameter to
/// any device. It is f32 for half-precision parameters, and holds an f32 copy of each, so that
/// small updates add up.
pub trait Optimizer: Place + Send + Sync + Sealed {
    /// Updates each parameter of `model` that is not frozen and has a gradient, in one dispatch
    /// each. Tied parameters and replicas get one update. If it fails, nothing has changed.
    ///
    /// It does not wait for the device, so a fault that only the device finds, such as a label out
    /// of range, passes into the parameters. Read the loss first to stop short of that.
    ///
    /// # Errors
    ///
    /// [`Argument`](crate::ErrorKind::Argument) if none has a gradient, or if a member that is no
    /// `Param` has one, since then something would fail to learn.
    fn step(&mut self, model: &mut dyn Place, gradients: &Gradients) -> Result<()> {
        let rate = self.learning_rate();
        ensure!(
            rate >= 0.0 && rate.is_finite(),
            Argument,
            "step: the learning rate is {rate}; it must be 0 or more"
        );
        self.rule(Key).check()?;
        let members = place::members(model);
        let (mut updates, mut states) = (BTreeMap::new(), Vec::new());
        let mut tensors = Vec::new();
        for member in &members {
            let Member { name, tensor, role } = member;
            tensors.push(match (*role, gradients.contains(tensor)) {
                (_, false) => tensor.clone(),
                (Role::Param(id), true) => {
                    if let Entry::Vacant(entry) = updates.entry(id) {
                        let rule = self.rule(Key);
                        let (value, state) = no_grad(|| update(rule, id, member, gradients, rate))?;
                        entry.insert(value);
                        states.push((id, state));
                    }
                    updates[&id].to((tensor, tensor.memory_format()))?.leaf(id)
                }
                _ => bail!(
                    Argument,
                    "step: the tensor {name:?} has a gradient, but only a `Param` is trained; \
                     make it one with `Param::new`, or `detach` it"
                ),
            });
        }
        ensure!(
            !updates.is_empty(),
            Argument,
            "step: no parameter has a gradient; are they frozen, or is the loss another model's?"
        );
        place::replace(model, tensors);
        let state = self.rule_mut(Key).state_mut();
        states.into_iter().for_each(|(id, updated)| state.params.insert(id, updated));
        state.steps += 1;
        Ok(())
    }

    /// The steps taken so far. A checkpoint keeps it.
    fn steps(&self) -> u64 {
        self.rule(Key).state().steps
    }

    /// The learning rate of the next step.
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
        self.rule_mut(Key).state_mut().schedule = schedule;
    }
}

impl<O: Optimizer + ?Sized> Optimizer for Box<O> {}

/// Issues the new value and state of one parameter.
fn update(
    rule: &dyn Rule,
    id: u64,
    member: &Member,
    gradients: &Gradients,
    rate: f64,
) -> Result<(Tensor, ParamState)> {
    // It is committed for now, so that no default device takes it elsewhere.
    let stored = Tensor { committed: true, ..member.tensor.detach() };
    let gradient = gradients.get(&member.tensor)?.to(stored.device())?;
    let mut state = rule.state().params.get(id).cloned().unwrap_or_default();
    state.name.clone_from(&member.name);
    state.steps += 1;
    let weight = state.exact_weight(&stored)?;
    state.tensors.remove(MASTER);
    for tensor in state.tensors.values_mut() {
        *tensor = tensor.to((&weight, weight.memory_format()))?;
    }
    // The kernel reads and writes the weight and each kept tensor, reads the gradient, and writes
    // any half. If that leaves no binding for the scale of a clipped gradient, clipping goes first.
    let is_half = weight.dtype() != stored.dtype();
    let bindings = 2 * (1 + rule.kept().len()) + 1 + usize::from(is_half);
    if bindings >= stored.value.engine().capabilities().bindings {
        gradient.value.start()?;
    }
    let exact = rule.update(&weight, &gradient.widened(), &mut state, rate)?;
    let rounded = exact.to((&stored, stored.memory_format()))?;
    if is_half {
        state.tensors.insert(MASTER, exact);
        state.rounded = Some(rounded.identity());
    }
    Value::start_all(state.tensors.values().chain([&rounded]).map(|tensor| &tensor.value))?;
    Ok((rounded, state))
}
