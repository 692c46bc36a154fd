//! What a shader gave on a device, and how that differs from another result.

use std::cell::{OnceCell, RefCell};

use anyhow::{Context, Result, bail, ensure};
use situ::Device;

use super::compare::{Comparison, Contents, Tolerance};
use super::layout::Slot;
use super::plan::{self, Plan, Shared};
use super::seeds::{self, Trial, Values};
use super::worker::{Launch, Worker};

/// One run could leave a sensitive number where it was by chance.
const NUDGED_RUNS: u64 = 4;

/// A variant on a device.
pub struct Entrant<'a> {
    pub name: &'a str,
    pub plan: &'a Plan,
    /// The lengths of its arrays. Only entrants with the same are compared and ranked.
    pub shape: String,
    pub device: &'a Device,
    pub worker: &'a RefCell<Worker>,
    pub shared: &'a Shared<'a>,
}

/// The writable buffers after a run, with their roles.
pub type Outputs<'a> = Vec<(&'a str, Contents<'a>)>;

impl<'a> Entrant<'a> {
    pub fn run(&self, launch: &Launch) -> Result<Outputs<'a>> {
        let outputs = self.worker.borrow_mut().run(launch, self.shared.folder)?;
        let buffers = self.plan.variant.cast().filter(|(_, buffer)| buffer.is_writable);
        let named = |((role, buffer), bytes)| (role, Contents { buffer, bytes });
        Ok(buffers.zip(outputs).map(named).collect())
    }

    fn run_on(&self, trial: Trial) -> Result<Outputs<'a>> {
        self.run(&self.plan.launch_on(trial, self.shared)?)
    }
}

/// An entrant's results.
pub struct Outcome<'a> {
    pub entrant: &'a Entrant<'a>,
    /// The first is on the plain values.
    pub runs: Vec<(Values, Outputs<'a>)>,
    nudged: OnceCell<Vec<Outputs<'a>>>,
}

fn find<'b, 'a>(outputs: &'b Outputs<'a>, role: &str) -> Option<&'b Contents<'a>> {
    outputs.iter().find(|(own, _)| *own == role).map(|(_, contents)| contents)
}

impl<'a> Outcome<'a> {
    /// Runs `entrant` on the plain values, and then on the `others`.
    pub fn new(entrant: &'a Entrant<'a>, others: &[Values]) -> Result<Outcome<'a>> {
        let mut runs = vec![(Values::Plain, entrant.run(&entrant.plan.launch)?)];
        for &values in others {
            let outputs = entrant.run_on(Trial::On(values));
            runs.push((values, outputs.with_context(|| format!("it fails{}", values.mention()))?));
        }
        Ok(Outcome { entrant, runs, nudged: OnceCell::new() })
    }

    pub fn plain(&self) -> &Outputs<'a> {
        &self.runs[0].1
    }

    /// How far a number of the result moves for each fraction by which the inputs do. For a sum,
    /// that is the size of its terms, however they cancel.
    fn sensitivity(&self, role: &str, slot: Slot) -> f64 {
        let run = |turn| self.entrant.run_on(Trial::Nudged(turn)).ok();
        let nudged = self.nudged.get_or_init(|| (0..NUDGED_RUNS).map_while(run).collect());
        let read = |outputs| find(outputs, role).map_or(f64::NAN, |it| slot.read(&it.bytes));
        let moves = nudged.iter().map(|outputs| (read(outputs) - read(self.plain())).abs());
        moves.fold(0.0, f64::max) / seeds::nudge_size(&self.entrant.plan.variant)
    }

    pub fn require_expected(&self, tolerance: Tolerance) -> Result<()> {
        let expected = &self.entrant.shared.expected;
        for role in expected.names() {
            let got = find(self.plain(), role);
            let got = got.with_context(|| format!("it has no output for `{role}`"))?;
            let mut want = Contents { buffer: got.buffer, bytes: vec![0; got.bytes.len()] };
            if let Some(Some(tensor)) = expected.get(role) {
                plan::fill(&mut want.bytes, got.buffer, tensor)
                    .with_context(|| format!("--expect for `{role}`"))?;
            }
            ensure!(
                got.buffer.data_slots().any(|slot| !slot.read(&want.bytes).is_nan()),
                "--expect has only NaN for `{role}`, which checks nothing; use other inputs"
            );
            let comparison = Comparison {
                got,
                want: &want,
                pairs: &|| got.buffer.data_slots().map(|slot| (slot, slot)),
                tolerance,
                values: Values::Plain,
                sensitivity: &|slot, _| self.sensitivity(role, slot),
            };
            if let Some(difference) = comparison.difference() {
                bail!("wrong: {difference}");
            }
        }
        Ok(())
    }

    /// How it first differs from `other` in a buffer that either of them writes and both have.
    pub fn difference(&self, other: &Outcome, tolerance: Tolerance) -> Option<String> {
        let mut is_compared = false;
        for ((values, ours), (_, theirs)) in self.runs.iter().zip(&other.runs) {
            let shared = ours.iter().filter_map(|(role, x)| Some((role, x, find(theirs, role)?)));
            for (role, got, want) in shared {
                let [a, b] = [got.buffer, want.buffer];
                if !a.is_written && !b.is_written {
                    continue;
                }
                is_compared = true;
                // One may keep a header before its array, and the other not.
                let [skip_ours, skip_theirs] = match [a, b].map(|x| x.slots().count()) {
                    [left, right] if left == right => [0, 0],
                    [left, right] if a.length() == b.length() && a.length() > 0 => {
                        [left - a.length(), right - a.length()]
                    }
                    [left, right] => {
                        return Some(format!("`{}` has {left} numbers, not {right}", a.name));
                    }
                };
                let comparison = Comparison {
                    got,
                    want,
                    pairs: &|| a.slots().skip(skip_ours).zip(b.slots().skip(skip_theirs)),
                    tolerance,
                    values: *values,
                    sensitivity: &|x, y| self.sensitivity(role, x).max(other.sensitivity(role, y)),
                };
                if let Some(difference) = comparison.difference() {
                    return Some(difference);
                }
            }
        }
        (!is_compared).then(|| "it writes other buffers".into())
    }
}
