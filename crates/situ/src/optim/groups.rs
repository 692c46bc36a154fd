//! Settings for some of a model's parameters.

use std::fmt;
use std::sync::Arc;

use situ_core::{Result, ensure};

use super::LearningRate;
use super::rules::require_below;
use crate::list_map::ListMap;
use crate::place::{self, Member, Role, Variable};
use crate::{Place, Tensor};

/// Some parameters, and the settings in which they differ from the rest. Give it to
/// [`Optimizer::group`](super::Optimizer::group).
///
/// A parameter may be in several groups. Each setting then comes from the last group that sets it.
///
/// ```
/// # use situ::{nn::Linear, optim::{ParamGroup, Sgd}, prelude::*};
/// let mut model = [Linear::new(2, 2, ())?, Linear::new(2, 1, ())?];
/// let mut optimizer = Sgd::new(0.1)
///     .weight_decay(0.01)
///     .group(ParamGroup::matching(|name, _| name.ends_with("bias")).weight_decay(0.0))
///     .group(ParamGroup::of(&model[0]).rate_factor(0.0));
///
/// let before = model[0].weight.to_vec::<f32>()?;
/// let grads = model[1].forward(&model[0].forward(&Tensor::ones([2], ())?)?)?.backward()?;
/// optimizer.step(&mut model, &grads)?;
/// assert_eq!(model[0].weight.to_vec::<f32>()?, before);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone)]
pub struct ParamGroup {
    choice: Choice,
    settings: Settings,
}

type Test = dyn Fn(&str, &Tensor) -> bool + Send + Sync;

#[derive(Clone)]
enum Choice {
    /// In order.
    Ids(Vec<u64>),
    Test(Arc<Test>),
}

/// What groups say of a parameter.
#[derive(Clone, Debug, Default)]
pub(super) struct Settings {
    schedule: Option<LearningRate>,
    factor: Option<f64>,
    pub weight_decay: Option<f64>,
}

impl ParamGroup {
    /// The parameters of a layer, or of anything else that is [`Place`].
    pub fn of(part: &dyn Place) -> ParamGroup {
        let mut ids: Vec<u64> = place::members(part).iter().filter_map(Member::id).collect();
        ids.sort_unstable();
        ParamGroup { choice: Choice::Ids(ids), settings: Settings::default() }
    }

    /// The parameters that pass `test`, which gets each one's name in the model that is stepped, and
    /// its tensor. A tied parameter needs to pass under one of its names.
    pub fn matching(test: impl Fn(&str, &Tensor) -> bool + Send + Sync + 'static) -> ParamGroup {
        ParamGroup { choice: Choice::Test(Arc::new(test)), settings: Settings::default() }
    }

    /// Gives them a rate or a [`Schedule`](super::Schedule) of their own, which
    /// [`set_schedule`](super::Optimizer::set_schedule) leaves alone.
    pub fn learning_rate(mut self, rate: impl Into<LearningRate>) -> ParamGroup {
        self.settings.schedule = Some(rate.into());
        self
    }

    /// Multiplies their rate, whichever schedule gives it.
    pub fn rate_factor(mut self, factor: f64) -> ParamGroup {
        self.settings.factor = Some(factor);
        self
    }

    /// Gives them a weight decay of their own.
    pub fn weight_decay(mut self, weight_decay: f64) -> ParamGroup {
        self.settings.weight_decay = Some(weight_decay);
        self
    }

    /// Follows its parameters to their `copies`.
    pub(super) fn rebind(&mut self, copies: &ListMap<u64, Variable>) {
        if let Choice::Ids(ids) = &mut self.choice {
            ids.iter_mut().for_each(|id| *id = copies.get(*id).map_or(*id, Variable::id));
            ids.sort_unstable();
        }
    }

    /// The id of `member`, if it is one of these parameters.
    fn find(&self, member: &Member) -> Option<u64> {
        let Role::Param(id) = member.role else { return None };
        let is_chosen = match &self.choice {
            Choice::Ids(ids) => ids.binary_search(&id).is_ok(),
            Choice::Test(test) => test(&member.name, &member.tensor),
        };
        is_chosen.then_some(id)
    }
}

impl Settings {
    /// By id, those of each parameter that is in one of `groups`.
    pub fn of(groups: &[ParamGroup], members: &[Member]) -> Result<ListMap<u64, Settings>> {
        let mut all = ListMap::<u64, Settings>::default();
        for (number, group) in (1..).zip(groups) {
            let Settings { schedule, factor, weight_decay } = group.settings.clone();
            require_below("rate factor", factor.unwrap_or(0.0), f64::INFINITY)?;
            require_below("weight decay", weight_decay.unwrap_or(0.0), f64::INFINITY)?;
            let mut ids = members.iter().filter_map(|member| group.find(member)).peekable();
            ensure!(
                ids.peek().is_some(),
                Argument,
                "step: group {number} has none of the model's parameters; `parameters()` lists their names"
            );
            for id in ids {
                let own = all.get_or_insert(id, Settings::default());
                own.schedule = schedule.clone().or(own.schedule.take());
                own.factor = factor.or(own.factor);
                own.weight_decay = weight_decay.or(own.weight_decay);
            }
        }
        Ok(all)
    }

    /// The parameter's schedule, where the optimizer's is `shared`.
    pub fn schedule(&self, shared: &LearningRate) -> LearningRate {
        self.schedule.as_ref().unwrap_or(shared).scaled(self.factor.unwrap_or(1.0))
    }
}

impl fmt::Debug for ParamGroup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ParamGroup").field("settings", &self.settings).finish_non_exhaustive()
    }
}
