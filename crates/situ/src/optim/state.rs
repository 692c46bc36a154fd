//! What an optimizer remembers, and what sets one apart from another.

use std::sync::OnceLock;

use situ_core::{LEAN, Layout};

use super::count::Count;
use super::scaler::{SCALER_NAMES, Scaling};
use super::{LearningRate, ParamGroup, Update};
use crate::list_map::ListMap;
use crate::place::{Change, Role};
use crate::{Place, Result, Tensor, Visitor, VisitorMut, replay};

/// The name of the f32 weight that a half-precision parameter is rounded from.
pub const MASTER: &str = "master";
/// A checkpoint holds that weight as its difference from the parameter, under this name.
pub const RESIDUAL: &str = "residual";

#[derive(Clone, Debug)]
pub struct State {
    pub schedule: LearningRate,
    pub steps: Count,
    /// By the parameter's id.
    pub params: ListMap<u64, ParamState>,
    /// The lean build has none, and so no code for them.
    pub controls: [Controls; !LEAN as usize],
}

#[derive(Clone, Debug, Default)]
pub struct Controls {
    pub groups: Vec<ParamGroup>,
    pub scaling: Option<Scaling>,
}

#[derive(Clone, Debug, Default)]
pub struct ParamState {
    /// The parameter's name when it was last updated.
    pub name: String,
    /// The updates that it has had.
    pub steps: Count,
    /// In the parameter's shape, under PyTorch's names.
    pub tensors: ListMap<&'static str, Tensor>,
    /// The identity of the parameter's tensor when the master was last known to be its source.
    pub rounded: Option<(u64, Layout)>,
    /// Set by a visit that finds all its updates skipped, so that the visit which follows agrees.
    pub is_void: OnceLock<()>,
}

/// Only this crate can make one, and so implement or call [`Sealed`].
pub struct Key;

pub trait Sealed {
    fn rule(&self, _: Key) -> &dyn Rule;

    fn rule_mut(&mut self, _: Key) -> &mut dyn Rule;
}

impl<O: Sealed + ?Sized> Sealed for Box<O> {
    fn rule(&self, key: Key) -> &dyn Rule {
        O::rule(self, key)
    }

    fn rule_mut(&mut self, key: Key) -> &mut dyn Rule {
        O::rule_mut(self, key)
    }
}

/// The formula of an optimizer.
pub trait Rule {
    fn state(&self) -> &State;

    fn state_mut(&mut self) -> &mut State;

    /// The names of the tensors that it keeps for each parameter.
    fn kept(&self) -> &'static [&'static str];

    /// Refuses settings that make no sense.
    fn check(&self) -> Result<()>;

    /// How slowly a mean and a mean square change, if the rule corrects them for starting at zero.
    /// `None` asks for the count of updates instead.
    fn betas(&self) -> Option<[f64; 2]> {
        Some([0.0; 2])
    }

    /// The new weight, as an elementwise formula.
    fn update(&self, update: &mut Update) -> Result<Tensor>;
}

impl State {
    pub fn new(schedule: LearningRate) -> State {
        State {
            schedule,
            steps: Count::default(),
            params: ListMap::default(),
            controls: Default::default(),
        }
    }

    pub fn scaling(&self) -> Option<&Scaling> {
        self.controls.first()?.scaling.as_ref()
    }

    pub fn scaling_mut(&mut self) -> Option<&mut Scaling> {
        self.controls.first_mut()?.scaling.as_mut()
    }

    /// The storage ids of the counts that are kept on a device.
    pub fn counters(&self) -> impl Iterator<Item = u64> {
        let counts = self.params.values().map(|param| &param.steps).chain([&self.steps]);
        counts.filter_map(|count| count.identity().1)
    }
}

impl ParamState {
    /// The detached `parameter` in f32 at least, with the digits that rounding took from it.
    pub fn exact_weight(&self, parameter: &Tensor) -> Result<Tensor> {
        let weight = parameter.widened();
        let Some(master) = self.tensors.get(MASTER) else { return Ok(weight) };
        let master = master.to((&weight, weight.memory_format()))?;
        // A replay would not notice that the parameter has been set.
        if self.rounded == Some(parameter.identity()) && !replay::is_recording() {
            return Ok(master);
        }
        // It has been moved, set or loaded since. Where its values changed, they win.
        parameter.eq(master.converted(parameter.dtype()))?.where_cond(master, weight)
    }

    /// The tensors with these names, placed like `weight`. They start as zeros.
    pub fn kept_beside(
        &self,
        weight: &Tensor,
        names: &[&'static str],
    ) -> Result<ListMap<&'static str, Tensor>> {
        let zeros = || {
            weight.ordered_like(weight.shape(), |shape| weight.constant(0, weight.dtype(), shape))
        };
        let mut kept = ListMap::default();
        for &name in names {
            let placed = self.tensors.get(name).map(|x| x.to((weight, weight.memory_format())));
            kept.insert(name, placed.unwrap_or_else(|| Ok(zeros()))?);
        }
        Ok(kept)
    }
}

impl Place for State {
    fn visit(&self, visitor: &mut Visitor<'_>) {
        for ParamState { name, tensors, steps, is_void, .. } in self.params.values() {
            if steps.likely() == 0 {
                _ = is_void.set(());
                continue;
            }
            for (kind, tensor) in tensors.iter() {
                let dot = if name.is_empty() { "" } else { "." };
                visitor.member(format_args!("{name}{dot}{kind}"), &Kept(tensor));
            }
        }
        if let Some(Scaling { kept: Some(kept), .. }) = self.scaling() {
            SCALER_NAMES.iter().zip(kept).for_each(|(name, x)| visitor.member(name, &Kept(x)));
        }
    }

    fn visit_mut(&mut self, visitor: &mut VisitorMut<'_>) {
        if let Change::Optimizers(visit) = &mut visitor.change {
            return visit(self);
        }
        // An optimizer that is copied with its model goes on with that copy.
        if let Change::Rebound(copies) = visitor.change {
            for (old, copy) in copies.iter() {
                self.params.remove(old).into_iter().for_each(|x| self.params.insert(copy.id(), x));
            }
            if let Some(controls) = self.controls.first_mut() {
                controls.groups.iter_mut().for_each(|group| group.rebind(copies));
            }
        }
        self.params
            .values_mut()
            .filter(|state| state.is_void.get().is_none())
            .flat_map(|state| state.tensors.values_mut())
            .for_each(|x| visitor.tensor(x));
        if let Some(Scaling { kept: Some(kept), .. }) = self.scaling_mut() {
            kept.iter_mut().for_each(|x| visitor.tensor(x));
        }
    }
}

struct Kept<'a>(&'a Tensor);

impl Place for Kept<'_> {
    fn visit(&self, visitor: &mut Visitor<'_>) {
        visitor.tensor(self.0, Role::State);
    }

    fn visit_mut(&mut self, _: &mut VisitorMut<'_>) {}
}
