//! One step of any optimizer.

use situ_core::{DType, LEAN, Lane, Result, Value, bail, ensure};

use super::count::Count;
use super::groups::Settings;
use super::state::{MASTER, ParamState, Rule};
use super::{LearningRate, Rehearsal, Update, rehearsal};
use crate::list_map::ListMap;
use crate::place::{self, Member, Role};
use crate::replay::{self, OptimizerStep};
use crate::trial::{self, Trial};
use crate::{Device, Gradients, Place, Tensor};

/// What the parameters share that have taken the same steps, on one device, in one dtype and on
/// one schedule.
struct Cohort {
    key: ((u64, Option<u64>), Device, DType),
    schedule: LearningRate,
    rate: Tensor,
    corrections: [Tensor; 2],
    next: Count,
    ids: Vec<u64>,
}

struct Step<'a> {
    rule: &'a dyn Rule,
    /// The optimizer's steps before this one.
    steps: Count,
    /// Whether a gradient is faulty, if one may be.
    trial: Option<Trial>,
    cohorts: Vec<Cohort>,
}

/// Computes everything first, so that an error changes nothing.
pub(super) fn step(
    rule: &mut dyn Rule,
    model: &mut dyn Place,
    gradients: &Gradients,
) -> Result<()> {
    let mut members = place::members_and_replicas(model);
    let learners = learners(&members, gradients)?;
    let suspects: Vec<_> = learners.values().map(|(_, gradient)| gradient).collect();
    let Some(&first) = suspects.first() else {
        bail!(
            Argument,
            "step: no parameter has a gradient; are they frozen, or is the loss another model's?"
        );
    };
    let (mut trial, earlier) = (Trial::of(&suspects)?, rule.state().steps.clone());
    let settings =
        rule.state().controls.first().map(|x| Settings::of(&x.groups, &members)).transpose()?;
    let scale = rule.state().scaling().map(|x| x.judge(&suspects, &mut trial)).transpose()?;
    let mut step = Step { rule, steps: earlier.settled(), trial, cohorts: Vec::new() };
    let (mut updates, mut states) = (ListMap::default(), Vec::new());
    for (id, (place, gradient)) in learners.iter() {
        let own = settings.as_ref().and_then(|settings| settings.get(id));
        let (value, state) = step.update(id, (&members[*place], own), gradient)?;
        updates.insert(id, value);
        states.push((id, state));
    }
    // The optimizer's count is nearly always a cohort's too.
    let next = match step.cohorts.iter().find(|cohort| cohort.key.0 == earlier.identity()) {
        Some(cohort) => cohort.next.clone(),
        None => step.steps.next(step.trial.as_mut(), first)?,
    };
    let kept = states.iter().flat_map(|(_, state)| state.tensors.values());
    Value::start_all(updates.values().chain(kept).map(|tensor| &tensor.value))?;
    if let Some(scale) = &scale {
        Value::start_all(scale.iter().map(|tensor| &tensor.value))?;
    }
    for member in &mut members {
        if let Some(update) = member.id().and_then(|id| updates.get(id)) {
            member.tensor = member.holding(update)?;
        }
    }

    step.trial.iter().for_each(Trial::watch);
    step.note();
    place::replace(model, members);
    let state = rule.state_mut();
    states.into_iter().for_each(|(id, updated)| state.params.insert(id, updated));
    state.steps = next;
    if let Some(scaling) = state.scaling_mut() {
        scaling.kept = scale;
    }
    trial::report(earlier.open())
}

/// By id, each parameter that has a gradient: its first place in `members`, and that gradient.
fn learners(members: &[Member], gradients: &Gradients) -> Result<ListMap<u64, (usize, Tensor)>> {
    let mut learners = ListMap::default();
    for (place, Member { name, tensor, role, .. }) in members.iter().enumerate() {
        match (*role, gradients.contains(tensor)) {
            (_, false) => {}
            (Role::Param(id), true) if learners.get(id).is_some() => {}
            (Role::Param(id), true) => {
                // A half's gradient may be held in f32, and then keeps those digits.
                let gradient = gradients.by_key[&id].detach();
                let own = tensor.value.dtype();
                let dtype = if gradient.dtype() == own { own } else { Lane::of(own).dtype() };
                learners.insert(id, (place, gradient.to((tensor.device(), dtype))?));
            }
            _ => bail!(
                Argument,
                "step: the tensor {name:?} has a gradient, but only a `Param` is trained; \
                 make it one with `Param::new`, or `detach` it"
            ),
        }
    }
    Ok(learners)
}

impl Step<'_> {
    /// Issues the new value and state of one parameter.
    fn update(
        &mut self,
        id: u64,
        (member, settings): (&Member, Option<&Settings>),
        gradient: &Tensor,
    ) -> Result<(Tensor, ParamState)> {
        // It is committed for now, so that no default device takes it elsewhere.
        let stored = member.tensor.detach().committing(true).paired(false);
        let mut state = self.rule.state().params.get(id).cloned().unwrap_or_default();
        let weight = state.exact_weight(&stored)?;
        let mut old = state.kept_beside(&weight, self.rule.kept())?;
        let is_sound = self.trial.as_mut().map(|trial| trial.is_sound(&weight)).transpose()?;
        let (rule, is_on_trial) = (self.rule, is_sound.is_some());
        let (shared, settings) = (&rule.state().schedule, settings.filter(|_| !LEAN));
        let schedule =
            settings.map_or_else(|| shared.clone(), |settings| settings.schedule(shared));
        let weight_decay = settings.and_then(|settings| settings.weight_decay);
        let Cohort { rate, corrections, next, .. } =
            self.cohort(id, (schedule, &state.steps), &weight)?;

        // The update has an old and a new weight and state, any verdict and any half. It should
        // stay one kernel, even if a clipped gradient then needs its own.
        let is_half = weight.dtype() != stored.dtype();
        let tensors = 2 * (1 + rule.kept().len()) + usize::from(is_on_trial) + usize::from(is_half);
        gradient.value.start_if_crowded(tensors)?;
        let (gradient, new) = (&gradient.widened(), old.clone());
        let mut update = Update {
            weight: &weight,
            gradient,
            rate,
            corrections,
            weight_decay,
            old: &old,
            new,
            is_sound,
        };
        let exact = rule.update(&mut update)?;
        let exact = update.unless_skipped(exact, &weight)?;
        let mut rounded = stored.with(exact.value.cast(stored.dtype()).arranged_as(&stored.value));
        state.tensors = update.new;
        if is_half {
            state.tensors.insert(MASTER, exact);
            old.insert(MASTER, weight);
        }
        Value::start_all(state.tensors.values().chain([&rounded]).map(|tensor| &tensor.value))?;
        if is_on_trial {
            rounded = rounded.acquitted(&stored);
            state
                .tensors
                .values_mut()
                .zip(old.values())
                .for_each(|(new, old)| *new = new.acquitted(old));
        }
        state.name.clone_from(&member.name);
        state.is_void.take();
        (state.steps, state.rounded) = (next.clone(), is_half.then(|| rounded.identity()));
        Ok((rounded.paired(member.tensor.is_complex()), state))
    }

    /// The cohort that the parameter `id` joins.
    fn cohort(
        &mut self,
        id: u64,
        (schedule, count): (LearningRate, &Count),
        weight: &Tensor,
    ) -> Result<&Cohort> {
        let key = (count.identity(), weight.device.clone(), weight.dtype());
        let fits = |cohort: &Cohort| cohort.key == key && (LEAN || cohort.schedule == schedule);
        if let Some(place) = self.cohorts.iter().position(fits) {
            self.cohorts[place].ids.push(id);
            return Ok(&self.cohorts[place]);
        }
        let (rule, count) = (self.rule, count.settled());
        let mut own = numbers((&schedule, &self.steps), (rule.betas(), &count), weight)?;
        if replay::is_recording() {
            let stored = rehearsal::stored(own)?;
            own = [0, 1, 2].map(|place| stored.part(0, place, 1).reshaped(&[]));
        }
        let ([rate, corrections @ ..], next) = (own, count.next(self.trial.as_mut(), weight)?);
        Ok(self.cohorts.push_mut(Cohort { key, schedule, rate, corrections, next, ids: vec![id] }))
    }

    /// Tells a recording what this step did on the host. Its trial has just been watched.
    fn note(&self) {
        replay::note(|notes| {
            let (state, cohorts) = (self.rule.state(), self.cohorts.iter());
            let numbers = cohorts.clone().map(|cohort| cohort.rate.clone()).collect();
            let cohorts = cohorts.map(|x| (x.ids.clone(), x.key.2, x.schedule.clone())).collect();
            notes.steps.push(OptimizerStep {
                address: (&raw const *state).addr(),
                rehearsal: Rehearsal { betas: self.rule.betas(), cohorts },
                numbers,
                trial: notes.watched.len() - 1,
            });
        });
    }
}

/// The learning rate after `steps`, and the two corrections after a parameter's `count` of updates.
pub(super) fn numbers(
    (schedule, steps): (&LearningRate, &Count),
    (betas, count): (Option<[f64; 2]>, &Count),
    like: &Tensor,
) -> Result<[Tensor; 3]> {
    let rate = schedule.at(steps.likely());
    ensure!(
        rate >= 0.0 && rate.is_finite(),
        Argument,
        "step: the learning rate is {rate}; it must be 0 or more"
    );
    let correction = |which: usize, earlier: u64| match betas {
        Some(betas) => (1.0 - betas[which].powf((earlier + 1) as f64)).recip(),
        None => (earlier + 1) as f64,
    };
    Ok([
        steps.apply(&|steps| schedule.at(steps), like)?,
        count.apply(&|earlier| correction(0, earlier), like)?,
        count.apply(&|earlier| correction(1, earlier).sqrt(), like)?,
    ])
}
