//! One recorded run of a step: its kernels, and where their outputs go.

use std::collections::HashSet;

use situ_core::{Capture, Error, Replayed, Result, Script, Value, ensure, error, threefry};

use super::given;
use super::notes::{self, Notes};
use crate::optim::Rehearsal;
use crate::optim::state::State;
use crate::place::{self, Change, Member, Variable};
use crate::site::Site;
use crate::trial::Trial;
use crate::{Place, Tensor, VisitorMut};

/// A generator that has moved further than this in one step has been given a new seed.
const MOST_DRAWS: u64 = 1 << 20;

#[derive(PartialEq)]
pub(super) struct Take {
    /// It reads what the step is given, then the optimizers' numbers. It writes the results, then
    /// the changed members, then the answers of the trials.
    script: Script,
    draws: u64,
    /// Whether each result is committed, and whether it is complex.
    results: Vec<[bool; 2]>,
    changed: Vec<Changed>,
    /// Each with the place of its optimizer in the state, and of its trial.
    steps: Vec<(Rehearsal, usize, usize)>,
}

#[derive(PartialEq)]
struct Changed {
    member: usize,
    committed: bool,
    leaf_key: Option<u64>,
}

/// What a member was before the step. Holding the tensor would stop a write in place.
struct Before {
    identity: (u64, situ_core::Layout),
    address: Option<u64>,
    flags: (bool, bool),
}

impl Before {
    fn of(Member { tensor, variable, .. }: &Member) -> Before {
        let flags = (tensor.committed, tensor.requires_grad());
        Before {
            identity: tensor.identity(),
            address: variable.as_ref().map(Variable::address),
            flags,
        }
    }
}

pub(super) fn unsteady() -> Error {
    error!(
        Unsupported,
        "the step changes a number on the host, or does other work than in its last run; \
         keep such a number in a tensor, or outside the step"
    )
}

impl Take {
    /// Runs `step` as plain code. Gives its results, and its take or the reason that it has none.
    pub fn record<S: Place>(
        state: &mut S,
        site: &Site,
        (inputs, members): (&[Tensor], Vec<Member>),
        step: impl FnOnce(&mut S) -> Result<Vec<Tensor>>,
    ) -> Result<(Vec<Tensor>, Result<Take>)> {
        let mut ids: Vec<u64> = given(inputs, &members).map(Tensor::storage_id).collect();
        let before: Vec<Before> = members.into_iter().map(|member| Before::of(&member)).collect();
        let [seed, drawn] = site.device.generator_state();
        let settings = place::settings(state);
        let capture = Capture::start(&site.engine);
        let (results, Notes { watched, steps, reads_count }) = notes::taken_during(|| step(state));
        let (results, members) = (results?, place::members_and_replicas(state));

        let take = || {
            // Its gradient would flow through ops that a later input has not been through.
            let has_history = |input: &Tensor| input.requires_grad() && input.leaf_key().is_none();
            ensure!(
                !inputs.iter().any(has_history),
                Unsupported,
                "an input has a history for gradients; `detach` it, or compute it in the step"
            );
            ensure!(
                !reads_count,
                Unsupported,
                "the step reads an optimizer's count of steps or its rate; read that outside the \
                 step, and pass it in as a tensor"
            );
            if place::settings(state) != settings {
                return Err(unsteady());
            }
            let changed = changes(&before, &members)?;
            let new = changed.iter().map(|changed| &members[changed.member].tensor);
            let outputs = results.iter().chain(new).chain(&watched);
            let outputs: Vec<&Value> = outputs.map(|tensor| &tensor.value).collect();
            Value::start_all(outputs.iter().copied())?;

            let [new_seed, now_drawn] = site.device.generator_state();
            let draws = now_drawn.wrapping_sub(drawn);
            ensure!(new_seed == seed && draws <= MOST_DRAWS, Unsupported, "the step sets a seed");
            let keys = Vec::from_iter((1..=draws).map(|i| threefry(seed, drawn.wrapping_add(i))));

            let (mut addresses, mut accounted) = (Vec::new(), HashSet::new());
            each_optimizer(state, |_, optimizer| {
                addresses.push((&raw const *optimizer).addr());
                accounted.extend(optimizer.counters());
            });
            let mut placed = Vec::new();
            for step in steps {
                let place = addresses.iter().position(|&address| address == step.address);
                let stray =
                    || error!(Unsupported, "each optimizer must be in the state, and step once");
                let place = place.ok_or_else(stray)?;
                addresses[place] = 0;
                ids.extend(step.numbers.iter().map(Tensor::storage_id));
                placed.push((step.rehearsal, place, step.trial));
            }
            accounted.extend(outputs.iter().map(|output| output.storage_id()).chain(ids.clone()));
            ensure!(
                capture.survivors().iter().all(|id| accounted.contains(id)),
                Unsupported,
                "the step keeps a tensor where a replay cannot; make it a member of the state"
            );
            let script = capture.finish(&ids, &outputs, &keys)?;
            let results = results.iter().map(|result| [result.committed, result.complex]).collect();
            Ok(Take { script, draws, results, changed, steps: placed })
        };
        let take = take();
        Ok((results, take))
    }

    /// The optimizers' numbers for the next step, unless their parameters have drifted apart.
    pub fn numbers(&self, state: &mut impl Place, site: &Site) -> Result<Option<Vec<Tensor>>> {
        let mut numbers = Vec::new();
        for (rehearsal, place, _) in &self.steps {
            match with_optimizer(state, *place, |x| rehearsal.numbers(x, site)).flatten() {
                Some(own) => numbers.extend(own?),
                None => return Ok(None),
            }
        }
        Ok(Some(numbers))
    }

    pub fn replay(
        &self,
        state: &mut impl Place,
        site: &Site,
        (inputs, mut members, numbers): (&[Tensor], Vec<Member>, &[Tensor]),
    ) -> Result<Vec<Tensor>> {
        let keys: Vec<u64> = (0..self.draws).map(|_| site.device.next_key()).collect();
        let values = Vec::from_iter(given(inputs, &members).chain(numbers).map(|x| &x.value));
        let is_spent = |place: usize| {
            self.changed.binary_search_by_key(&place, |x| inputs.len() + x.member).is_ok()
        };
        let mut outputs = self.script.run(&values, is_spent, &keys)?.into_iter();

        let tensor = |output: Replayed, [committed, complex]: [bool; 2]| {
            site.tensor(output.value).committing(committed).paired(complex)
        };
        let results = self.results.iter().zip(&mut outputs).map(|(&flag, x)| tensor(x, flag));
        let results = results.collect();
        for (&Changed { member, committed, leaf_key }, output) in
            self.changed.iter().zip(&mut outputs)
        {
            let new = tensor(output, [committed, members[member].tensor.complex]);
            members[member].tensor = match leaf_key {
                Some(key) => new.leaf(key),
                None => new,
            };
        }
        if !self.changed.is_empty() {
            place::replace(state, members);
        }

        let trial = |Replayed { value, verdict }| {
            Trial::answered(site.tensor(value).committing(true), verdict)
        };
        let mut trials: Vec<Trial> = outputs.map(trial).collect();
        trials.iter().for_each(Trial::watch);
        let mut outcome = Ok(());
        for (rehearsal, place, trial) in &self.steps {
            let own = with_optimizer(state, *place, |x| rehearsal.count(x, &mut trials[*trial]));
            outcome = outcome.and(own.unwrap_or(Ok(())));
        }
        outcome.map(|()| results)
    }
}

fn changes(before: &[Before], members: &[Member]) -> Result<Vec<Changed>> {
    let reshuffled =
        || error!(Unsupported, "the step adds, removes or replaces a part of the state");
    if before.len() != members.len() {
        return Err(reshuffled());
    }
    let mut changed = Vec::new();
    for (place, (old, member)) in before.iter().zip(members).enumerate() {
        let (new, tensor) = (Before::of(member), &member.tensor);
        if new.address != old.address {
            return Err(reshuffled());
        }
        if (&new.identity, new.flags) != (&old.identity, old.flags) {
            let leaf_key = tensor.leaf_key();
            ensure!(
                leaf_key.is_some() == tensor.requires_grad(),
                Unsupported,
                "{:?} carries its history into the next step; `detach` it",
                member.name
            );
            changed.push(Changed { member: place, committed: tensor.committed, leaf_key });
        }
    }
    Ok(changed)
}

fn each_optimizer(state: &mut impl Place, mut visit: impl FnMut(usize, &mut State)) {
    let mut places = 0..;
    let mut visit = |optimizer: &mut State| visit(places.next().unwrap_or(0), optimizer);
    state.visit_mut(&mut VisitorMut { change: Change::Optimizers(&mut visit) });
}

fn with_optimizer<T>(
    state: &mut impl Place,
    wanted: usize,
    mut work: impl FnMut(&mut State) -> T,
) -> Option<T> {
    let mut result = None;
    each_optimizer(state, |place, optimizer| {
        if place == wanted {
            result = Some(work(optimizer));
        }
    });
    result
}
