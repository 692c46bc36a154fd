//! What a shader gave on a device, and how that differs from another result.

use std::cell::{Cell, OnceCell};

use anyhow::{Context, Result, ensure};

use crate::compare::{Comparison, Contents, Tolerance};
use crate::launch::{Launch, Runner};
use crate::layout::Slot;
use crate::plan::{Plan, Shared};
use crate::plane::{Picture, Plane};
use crate::seeds::{self, Trial, Values};

/// One run could leave a sensitive number where it was by chance.
const NUDGED_RUNS: u64 = 4;

/// Why a variant gets no time.
#[derive(Clone, Debug)]
pub struct Rejection {
    /// One line.
    pub reason: String,
    /// Where its result is wrong, if that is the reason.
    pub difference: Option<Picture>,
}

impl From<anyhow::Error> for Rejection {
    fn from(error: anyhow::Error) -> Rejection {
        Rejection { reason: format!("{error:#}"), difference: None }
    }
}

impl Rejection {
    pub(crate) fn within(self, before: &str, after: &str) -> Rejection {
        Rejection { reason: format!("{before}{}{after}", self.reason), ..self }
    }
}

/// A variant on a device.
pub struct Entrant<'a> {
    pub name: &'a str,
    pub plan: &'a Plan,
    /// The lengths of its arrays. Only entrants with the same are compared and ranked.
    pub shape: String,
    pub runner: &'a dyn Runner,
    pub shared: &'a Shared,
}

/// The writable buffers after a run.
pub type Outputs<'a> = Vec<Contents<'a>>;

impl<'a> Entrant<'a> {
    pub async fn run(&self, launch: &Launch) -> Result<Outputs<'a>> {
        let outputs = self.runner.run(launch).await?;
        let buffers = self.plan.variant.cast().filter(|(_, buffer)| buffer.is_writable);
        let named = |((role, buffer), bytes)| {
            let plane = Plane::of(self.plan, role, buffer, self.shared);
            Contents { role, buffer, plane, bytes }
        };
        Ok(buffers.zip(outputs).map(named).collect())
    }

    async fn run_on(&self, trial: Trial) -> Result<Outputs<'a>> {
        self.run(&self.plan.launch_on(trial, self.shared)?).await
    }
}

/// An entrant's results.
pub struct Outcome<'a> {
    pub entrant: &'a Entrant<'a>,
    /// The first is on the plain values.
    pub runs: Vec<(Values, Outputs<'a>)>,
    nudged: OnceCell<Vec<Outputs<'a>>>,
    wants_nudged: Cell<bool>,
}

fn find<'b, 'a>(outputs: &'b Outputs<'a>, role: &str) -> Option<&'b Contents<'a>> {
    outputs.iter().find(|contents| contents.role == role)
}

/// What `compare` finds, once the outcomes have made the runs that it turned out to need.
async fn settled<'a>(
    outcomes: &[&Outcome<'a>],
    compare: impl Fn() -> Option<Rejection>,
) -> Option<Rejection> {
    let first = compare()?;
    let mut is_final = true;
    for outcome in outcomes.iter().filter(|outcome| outcome.wants_nudged.take()) {
        let mut runs = Vec::new();
        for turn in 0..NUDGED_RUNS {
            let Ok(outputs) = outcome.entrant.run_on(Trial::Nudged(turn)).await else { break };
            runs.push(outputs);
        }
        outcome.nudged.get_or_init(|| runs);
        is_final = false;
    }
    if is_final { Some(first) } else { compare() }
}

impl<'a> Outcome<'a> {
    /// Runs `entrant` on the plain values, and then on the `others`.
    pub async fn new(entrant: &'a Entrant<'a>, others: &[Values]) -> Result<Outcome<'a>> {
        let mut runs = vec![(Values::Plain, entrant.run(&entrant.plan.launch).await?)];
        for &values in others {
            let outputs = entrant.run_on(Trial::On(values)).await;
            runs.push((values, outputs.with_context(|| format!("it fails{}", values.mention()))?));
        }
        Ok(Outcome { entrant, runs, nudged: OnceCell::new(), wants_nudged: Cell::new(false) })
    }

    pub fn plain(&self) -> &Outputs<'a> {
        &self.runs[0].1
    }

    /// How far a number of the result moves for each fraction by which the inputs do. For a sum,
    /// that is the size of its terms, however they cancel. It is 0 until it is [`settled`].
    fn sensitivity(&self, role: &str, slot: Slot) -> f64 {
        let Some(nudged) = self.nudged.get() else {
            self.wants_nudged.set(true);
            return 0.0;
        };
        let read = |outputs| find(outputs, role).map_or(f64::NAN, |it| slot.read(&it.bytes));
        let moves = nudged.iter().map(|outputs| (read(outputs) - read(self.plain())).abs());
        moves.fold(0.0, f64::max) / seeds::nudge_size(&self.entrant.plan.variant)
    }

    pub async fn require_expected(&self, tolerance: Tolerance) -> Result<(), Rejection> {
        for role in self.entrant.shared.expected.names() {
            let (got, want) = self.expected(role)?;
            let comparison = Comparison {
                got,
                want: &want,
                pairs: &|| got.buffer.data_slots().map(|slot| (slot, slot)),
                tolerance,
                values: Values::Plain,
                sensitivity: &|slot, _| self.sensitivity(role, slot),
            };
            if let Some(difference) = settled(&[self], || comparison.difference()).await {
                let rounding = self.entrant.plan.variant.pipeline.rounding();
                let doubts: String = rounding.into_iter().chain(self.zeroed_input()).collect();
                return Err(difference.within("wrong: ", &doubts));
            }
        }
        Ok(())
    }

    /// Words for a buffer that is updated in place, which `--expect` does not seed.
    fn zeroed_input(&self) -> Option<String> {
        let Entrant { plan, shared, .. } = self.entrant;
        let (role, _) = plan.variant.cast().find(|&(role, buffer)| {
            buffer.is_read && !shared.is_input(role, buffer) && shared.inputs.get(role).is_none()
        })?;
        Some(format!(
            "; with --expect, `{role}` starts as zeros, unless --input {role}=FILE fills it"
        ))
    }

    /// An output, and what it should be.
    fn expected(&self, role: &str) -> Result<(&Contents<'a>, Contents<'a>)> {
        let got =
            find(self.plain(), role).with_context(|| format!("it has no output for `{role}`"))?;
        let mut want = Contents { bytes: vec![0; got.bytes.len()], ..*got };
        if let Some(Some(data)) = self.entrant.shared.expected.get(role) {
            data.fill(&mut want.bytes, got.buffer)
                .with_context(|| format!("--expect for `{role}`"))?;
        }
        ensure!(
            got.buffer.data_slots().any(|slot| !slot.read(&want.bytes).is_nan()),
            "--expect has only NaN for `{role}`, which checks nothing; use other inputs"
        );
        Ok((got, want))
    }

    /// How it first differs from `other` in a result of either that both have.
    pub async fn difference(&self, other: &Outcome<'a>, tolerance: Tolerance) -> Option<Rejection> {
        let compare = || {
            self.runs.iter().zip(&other.runs).find_map(|((values, ours), (_, theirs))| {
                self.compare(ours, (other, theirs), *values, tolerance)
            })
        };
        settled(&[self, other], compare).await
    }

    /// How another run of its own differs from that on the plain values.
    pub async fn change_in(&self, run: &Outputs<'_>, tolerance: Tolerance) -> Option<Rejection> {
        settled(&[self], || self.compare(run, (self, self.plain()), Values::Plain, tolerance)).await
    }

    fn compare(
        &self,
        ours: &Outputs,
        (other, theirs): (&Outcome<'a>, &Outputs),
        values: Values,
        tolerance: Tolerance,
    ) -> Option<Rejection> {
        let refusal = |reason| Some(Rejection { reason, difference: None });
        let mut is_compared = false;
        for (got, want) in ours.iter().filter_map(|got| Some((got, find(theirs, got.role)?))) {
            let ([a, b], role) = ([got.buffer, want.buffer], got.role);
            if !a.is_result && !b.is_result || a.is_scratch() || b.is_scratch() {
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
                    return refusal(format!("`{}` has {left} numbers, not {right}", a.name));
                }
            };
            let comparison = Comparison {
                got,
                want,
                pairs: &|| a.slots().skip(skip_ours).zip(b.slots().skip(skip_theirs)),
                tolerance,
                values,
                sensitivity: &|x, y| self.sensitivity(role, x).max(other.sensitivity(role, y)),
            };
            if let Some(difference) = comparison.difference() {
                return Some(difference);
            }
        }
        if is_compared {
            return None;
        }
        let [ours, theirs] =
            [self, other].map(|x| Vec::from_iter(x.entrant.plan.variant.results()).join("`, `"));
        refusal(format!(
            "its results are in other buffers, `{ours}` and not `{theirs}`; rename them, or end \
             the pipeline with a `swap`"
        ))
    }
}
