//! Decides which results are right: by expected values, or else by a vote.

use std::collections::BTreeSet;
use std::fs;

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::data::{Contents, Given};
use super::layout::Buffer;
use super::plan::{self, Plan};

/// The writable buffers after a run, with their roles.
pub struct Outcome<'a>(Vec<(&'a str, Contents<'a>)>);

impl<'a> Outcome<'a> {
    pub fn new(plan: &'a Plan, outputs: Vec<Vec<u8>>) -> Outcome<'a> {
        let buffers = plan.variant.cast().filter(|(_, buffer)| buffer.is_writable);
        Outcome(
            buffers
                .zip(outputs)
                .map(|((role, buffer), bytes)| (role, Contents { buffer, bytes }))
                .collect(),
        )
    }

    fn get(&self, role: &str) -> Option<&Contents<'a>> {
        self.0.iter().find(|(own, _)| *own == role).map(|(_, contents)| contents)
    }

    /// Refuses a run that left every buffer as it was. Any number of those would agree.
    pub fn require_change(&self, plan: &Plan) -> Result<()> {
        for ((_, contents), output) in self.0.iter().zip(&plan.launch.outputs) {
            if fs::read(&output.start)? != contents.bytes {
                return Ok(());
            }
        }
        bail!(
            "it changed none of its buffers; check its sizes, or if that is meant, add --unchecked"
        )
    }

    pub fn require_expected(&self, expected: &Given, tolerance: Option<f64>) -> Result<()> {
        for role in expected.names() {
            let got = self.get(role).with_context(|| format!("it has no output for `{role}`"))?;
            let mut want = Contents { buffer: got.buffer, bytes: vec![0; got.bytes.len()] };
            if let Some(Some(tensor)) = expected.get(role) {
                plan::fill(&mut want.bytes, got.buffer, tensor)
                    .with_context(|| format!("--expect for `{role}`"))?;
            }
            if let Some(difference) = got.difference(&want, Buffer::data_slots, tolerance) {
                bail!("wrong: {difference}");
            }
        }
        Ok(())
    }

    /// How it first differs from `other` in a buffer that either of them writes and both have.
    fn difference(&self, other: &Outcome, tolerance: Option<f64>) -> Option<String> {
        let shared = self.0.iter().filter_map(|(role, ours)| Some((ours, other.get(role)?)));
        let mut shared =
            shared.filter(|(a, b)| a.buffer.is_written || b.buffer.is_written).peekable();
        if shared.peek().is_none() {
            return Some("it writes other buffers".into());
        }
        shared.find_map(|(ours, theirs)| {
            // One may keep a header before its array, and the other not.
            match ours.buffer.slots().count() == theirs.buffer.slots().count() {
                true => ours.difference(theirs, Buffer::slots, tolerance),
                false => ours.difference(theirs, Buffer::data_slots, tolerance),
            }
        })
    }
}

/// Runs that agree with each other.
struct Party<'a> {
    outcome: Outcome<'a>,
    /// The name of the run that `outcome` is from.
    leader: String,
    members: Vec<usize>,
    programs: BTreeSet<&'a str>,
}

/// The vote among the runs of one problem.
pub struct Vote<'a> {
    parties: Vec<Party<'a>>,
    tolerance: Option<f64>,
}

impl<'a> Vote<'a> {
    pub fn new(tolerance: Option<f64>) -> Vote<'a> {
        Vote { parties: Vec::new(), tolerance }
    }

    pub fn add(&mut self, id: usize, name: &str, program: &'a str, outcome: Outcome<'a>) {
        let agrees = |party: &Party| outcome.difference(&party.outcome, self.tolerance).is_none();
        let index = self.parties.iter().position(agrees).unwrap_or(self.parties.len());
        if index == self.parties.len() {
            let (members, programs) = Default::default();
            self.parties.push(Party { outcome, leader: name.into(), members, programs });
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
            ensure!(
                is_decided,
                "it disagrees with {}{difference}; no result has a majority, so add --expect \
                 FILE, or --unchecked if they are meant to differ",
                rival.leader
            );
            Err(anyhow!("wrong, against {} and those that agree with it{difference}", rival.leader))
        };
        let each = order
            .iter()
            .enumerate()
            .flat_map(|(rank, party)| party.members.iter().map(move |&id| (id, rank, party)));
        each.map(|(id, rank, party)| (id, verdict(rank, party))).collect()
    }
}
