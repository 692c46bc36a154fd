//! Decides which results are right where no expected values say.

use std::collections::BTreeSet;

use crate::compare::Tolerance;
use crate::outcome::{Entrant, Outcome, Rejection};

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

    pub async fn add(&mut self, id: usize, outcome: Outcome<'a>) {
        let program = &outcome.entrant.plan.variant.program;
        let mut index = 0;
        while let Some(party) = self.parties.get(index)
            && outcome.difference(&party.outcome, self.tolerance).await.is_some()
        {
            index += 1;
        }
        if index == self.parties.len() {
            let (members, programs) = Default::default();
            self.parties.push(Party { outcome, members, programs });
        }
        self.parties[index].members.push(id);
        self.parties[index].programs.insert(program);
    }

    /// For each run, whether another confirms it, or why it is rejected.
    pub async fn count(&self) -> Vec<(usize, Result<bool, Rejection>)> {
        let programs: BTreeSet<_> = self.parties.iter().flat_map(|party| &party.programs).collect();
        // The variants of one file share its bugs, so among several files it has one vote.
        let votes = |party: &Party| match programs.len() {
            1 => party.members.len(),
            _ => party.programs.len(),
        };
        let mut order: Vec<&Party> = self.parties.iter().collect();
        order.sort_by_key(|party| std::cmp::Reverse(votes(party)));
        let is_decided = order.get(1).is_none_or(|second| votes(second) < votes(order[0]));
        let mut verdicts = Vec::new();
        for (rank, party) in order.iter().enumerate() {
            let verdict = match rank == 0 && is_decided {
                true => Ok(party.members.len() > 1),
                false => Err(self.defeat(party, order[usize::from(rank == 0)], is_decided).await),
            };
            verdicts.extend(party.members.iter().map(|&id| (id, verdict.clone())));
        }
        verdicts
    }

    async fn defeat(&self, party: &Party<'a>, rival: &Party<'a>, is_decided: bool) -> Rejection {
        let difference = party.outcome.difference(&rival.outcome, self.tolerance).await;
        let difference = difference.map(|difference| difference.within(": ", ""));
        let difference =
            difference.unwrap_or(Rejection { reason: String::new(), difference: None });
        let Entrant { name, runner, .. } = rival.outcome.entrant;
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
