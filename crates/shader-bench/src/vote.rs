//! Decides which results are right where no expected values say.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use crate::compare::Tolerance;
use crate::outcome::{Entrant, Outcome, Rejection};

/// Runs that agree with each other. One that lacks a result on which parties differ is in each.
#[derive(Default)]
struct Party<'a> {
    /// The first of its runs to have each result.
    witnesses: Vec<Rc<Outcome<'a>>>,
    results: BTreeSet<&'a str>,
    members: Vec<usize>,
    programs: BTreeSet<&'a str>,
}

impl<'a> Party<'a> {
    async fn objection(&self, outcome: &Outcome<'a>, tolerance: Tolerance) -> Option<Rejection> {
        for witness in &self.witnesses {
            if let Some(difference) = outcome.difference(witness, tolerance).await {
                return Some(difference);
            }
        }
        None
    }

    fn admit(&mut self, id: usize, outcome: &Rc<Outcome<'a>>) {
        let (variant, known) = (&outcome.entrant.plan.variant, self.results.len());
        self.results.extend(variant.results());
        if self.results.len() > known {
            self.witnesses.push(outcome.clone());
        }
        self.members.push(id);
        self.programs.insert(&variant.program);
    }
}

/// The vote among the runs of one problem.
pub struct Vote<'a> {
    parties: Vec<Party<'a>>,
    tolerance: Tolerance,
}

impl<'a> Vote<'a> {
    pub fn new(tolerance: Tolerance) -> Vote<'a> {
        Vote { parties: Vec::new(), tolerance }
    }

    /// The runs with the most results must come first, since a run joins only the parties so far.
    pub async fn add(&mut self, id: usize, outcome: Outcome<'a>) {
        let (outcome, mut is_alone) = (Rc::new(outcome), true);
        for party in &mut self.parties {
            if party.objection(&outcome, self.tolerance).await.is_none() {
                party.admit(id, &outcome);
                is_alone = false;
            }
        }
        if is_alone {
            let mut party = Party::default();
            party.admit(id, &outcome);
            self.parties.push(party);
        }
    }

    /// For each run, whether another confirms it, or why it is rejected.
    pub async fn count(&self) -> BTreeMap<usize, Result<bool, Rejection>> {
        let programs: BTreeSet<_> = self.parties.iter().flat_map(|party| &party.programs).collect();
        // The variants of one file share its bugs, so among several files it has one vote.
        let votes = |party: &Party| match programs.len() {
            1 => party.members.len(),
            _ => party.programs.len(),
        };
        let mut order: Vec<&Party> = self.parties.iter().collect();
        order.sort_by_key(|party| std::cmp::Reverse(votes(party)));
        let leaders = &order[..order.partition_point(|party| votes(party) == votes(order[0]))];
        let mut verdicts = BTreeMap::new();
        for party in &order {
            for id in &party.members {
                if verdicts.contains_key(id) {
                    continue;
                }
                let verdict = match leaders.iter().find(|rival| !rival.members.contains(id)) {
                    None => Ok(party.members.len() > 1),
                    Some(rival) => Err(self.defeat(party, rival, leaders.len() == 1).await),
                };
                verdicts.insert(*id, verdict);
            }
        }
        verdicts
    }

    async fn defeat(&self, party: &Party<'a>, rival: &Party<'a>, is_decided: bool) -> Rejection {
        let mut difference = None;
        for witness in party.witnesses.iter().rev() {
            difference = rival.objection(witness, self.tolerance).await.or(difference);
        }
        let witnesses = party.witnesses.iter().chain(&rival.witnesses);
        let rounding = witnesses.map(|x| x.entrant.plan.variant.pipeline.rounding());
        let mut doubts = rounding.flatten().next().unwrap_or_default();
        if party.results.len() > 1 {
            doubts += " (if that is scratch space, name the results with --result)";
        }
        let difference = difference.map(|difference| difference.within(": ", &doubts));
        let difference =
            difference.unwrap_or(Rejection { reason: String::new(), difference: None });
        let Entrant { name, runner, .. } = rival.witnesses[0].entrant;
        let rival = format!("{name} on {}", runner.name());
        match is_decided {
            true => difference.within(&format!("wrong, against {rival} and those that agree with it"), ""),
            false => difference.within(
                &format!("it disagrees with {rival}"),
                "; no result has a majority, so add --expect FILE, or --unchecked if they are meant \
                 to differ",
            ),
        }
    }
}
