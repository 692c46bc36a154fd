//! What an optimizer's formula works with.

use situ_core::{LEAN, Result, ensure, error};

use crate::list_map::ListMap;
use crate::{Tensor, site};

/// The update of one parameter, as an [`UpdateRule`](super::UpdateRule) sees it.
///
/// All its tensors are on the parameter's device, and are f32, or f64 if the parameter is. A complex
/// parameter is seen as real, with a last axis of its two parts.
#[derive(Debug)]
pub struct Update<'a> {
    pub(super) weight: &'a Tensor,
    pub(super) gradient: &'a Tensor,
    pub(super) rate: &'a Tensor,
    /// A mean and its spread start at zero, and so are too small by these factors. For a rule with
    /// no betas, the first is the number of this update.
    pub(super) corrections: &'a [Tensor; 2],
    pub(super) weight_decay: Option<f64>,
    pub(super) old: &'a ListMap<&'static str, Tensor>,
    pub(super) new: ListMap<&'static str, Tensor>,
    /// Whether the step is taken, if that is in doubt.
    pub(super) is_sound: Option<Tensor>,
}

impl<'a> Update<'a> {
    /// The parameter's values before this update.
    pub fn weight(&self) -> &'a Tensor {
        self.weight
    }

    /// Its gradient.
    pub fn gradient(&self) -> &'a Tensor {
        self.gradient
    }

    /// One number: the rate that the schedule and the parameter's groups give for this step.
    pub fn learning_rate(&self) -> &'a Tensor {
        self.rate
    }

    /// One number: how many updates the parameter has had, this one included.
    pub fn count(&self) -> &'a Tensor {
        &self.corrections[0]
    }

    /// The weight decay that a [`ParamGroup`](super::ParamGroup) sets for the parameter, or else `default`.
    pub fn weight_decay(&self, default: f64) -> f64 {
        self.weight_decay.filter(|_| !LEAN).unwrap_or(default)
    }

    /// What the last update [kept](Update::keep) under `name`. At first it is zeros.
    pub fn kept(&self, name: &str) -> Result<&'a Tensor> {
        Ok(self.entry(name)?.1)
    }

    /// Keeps `value`, which has the weight's shape, for the next update. Go on with the tensor that
    /// this returns, so that an elementwise rule stays one dispatch.
    pub fn keep(&mut self, name: &str, value: Tensor) -> Result<Tensor> {
        let (name, old) = self.entry(name)?;
        let new = self.unless_skipped(self.like_weight(name, &value)?, old)?;
        self.new.insert(name, new.clone());
        Ok(new)
    }

    fn entry(&self, name: &str) -> Result<(&'static str, &'a Tensor)> {
        let unknown = || error!(Argument, "step: the rule uses {name:?}; list it in its `KEPT`");
        self.old.iter().find(|entry| entry.0 == name).ok_or_else(unknown)
    }

    /// A tensor that a user's rule gave as `role`, with the weight's device and dtype.
    pub(super) fn like_weight(&self, role: &str, given: &Tensor) -> Result<Tensor> {
        ensure!(
            given.shape() == self.weight.shape(),
            Shape,
            "step: the rule gave {} as the {role} of a parameter {:?}",
            given.summary(),
            self.weight.shape()
        );
        let [given, weight] = site::gather("step", [given, self.weight])?;
        Ok(given.detach().converted(weight.dtype()))
    }

    /// Sets a kept tensor to `decay` times itself plus `addend`.
    pub(super) fn decay_and_add(
        &mut self,
        name: &'static str,
        decay: f64,
        addend: Tensor,
    ) -> Result<Tensor> {
        let old = &self.old[&name];
        let new = self.unless_skipped(((old * decay)? + addend)?, old)?;
        self.new.insert(name, new.clone());
        Ok(new)
    }

    pub(super) fn unless_skipped(&self, new: Tensor, old: &Tensor) -> Result<Tensor> {
        let Some(is_sound) = &self.is_sound else { return Ok(new) };
        is_sound.where_cond(new, old)
    }
}
