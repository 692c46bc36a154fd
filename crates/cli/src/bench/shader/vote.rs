//! Decides which results are right where no expected values say.

use std::collections::BTreeSet;

use anyhow::{Result, anyhow, ensure};

use super::compare::Tolerance;
use super::outcome::{Entrant, Outcome};

/// Runs that agree with each other.
struct Party<'a> {
    outcome: Outcome<'a>,
    members: Vec<usize>,
    programs: BTreeSet<&'a str>,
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

    pub fn add(&mut self, id: usize, outcome: Outcome<'a>) {
        let program = &outcome.entrant.plan.variant.program;
        let agrees = |party: &Party| outcome.difference(&party.outcome, self.tolerance).is_none();
        let index = self.parties.iter().position(agrees).unwrap_or(self.parties.len());
        if index == self.parties.len() {
            let (members, programs) = Default::default();
            self.parties.push(Party { outcome, members, programs });
        }
        self.parties[index].members.push(id);
        self.parties[index].programs.insert(program);
    }

    /// For each run, whether another confirms it, or why it is rejected.
    pub fn count(&self) -> Vec<(usize, Result<bool>)> {
        let programs: BTreeSet<_> = self.parties.iter().flat_map(|party| &party.programs).collect();
        // The variants of one file share its bugs, so among several files it has one vote.
        let votes = |party: &Party| match programs.len() {
            1 => party.members.len(),
            _ => party.programs.len(),
        };
        let mut order: Vec<&Party> = self.parties.iter().collect();
        order.sort_by_key(|party| std::cmp::Reverse(votes(party)));
        let is_decided = order.get(1).is_none_or(|second| votes(second) < votes(order[0]));
        let verdict = |rank: usize, party: &Party| {
            if rank == 0 && is_decided {
                return Ok(party.members.len() > 1);
            }
            let rival = order[usize::from(rank == 0)];
            let difference = party.outcome.difference(&rival.outcome, self.tolerance);
            let difference = difference.map(|text| format!(": {text}")).unwrap_or_default();
            let Entrant { name, device, .. } = rival.outcome.entrant;
            ensure!(
                is_decided,
                "it disagrees with {name} on {device}{difference}; no result has a majority, so \
                 add --expect FILE, or --unchecked if they are meant to differ"
            );
            Err(anyhow!(
                "wrong, against {name} on {device} and those that agree with it{difference}"
            ))
        };
        let each = order
            .iter()
            .enumerate()
            .flat_map(|(rank, party)| party.members.iter().map(move |&id| (id, rank, party)));
        each.map(|(id, rank, party)| (id, verdict(rank, party))).collect()
    }
}
