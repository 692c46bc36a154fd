//! Makes the variants of some shaders, runs them, and judges their results.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::PathBuf;

use anyhow::{Result, bail, ensure};

use crate::compare::Tolerance;
use crate::data::{Files, Given};
use crate::export::Export;
use crate::launch::Runner;
use crate::layout::{Buffer, Slot};
use crate::options::Options;
use crate::outcome::{Entrant, Outcome, Rejection};
use crate::plan::{Plan, Shared};
use crate::seeds::{Seeds, Values};
use crate::variant::{self, Variant, Variants};
use crate::vote::Vote;
use crate::{evidence, notes, races, sizes};

/// Variants that do one job.
pub struct Contest {
    plans: Vec<(String, Plan)>,
    /// The variants that cannot run on any device, with the reasons.
    pub refused: Vec<(String, anyhow::Error)>,
    shared: Shared,
    tolerance: Tolerance,
    is_unchecked: bool,
    is_vote: bool,
}

/// How a variant did on a device.
pub struct Verdict<'a> {
    /// The file, with the values that were swept.
    pub name: &'a str,
    /// The lengths of its arrays. Only variants with the same were compared.
    pub shape: String,
    /// The position of its device among the runners.
    pub runner: usize,
    /// What to time.
    pub plan: &'a Plan,
    /// A hash of its results, if it ran.
    pub digest: Option<u64>,
    /// Whether its result was compared with anything.
    pub is_checked: bool,
    /// Why it must not be timed.
    pub rejection: Option<Rejection>,
    /// What may be a bug, and may be meant.
    pub warnings: Vec<String>,
}

impl Contest {
    /// Reads the shaders and pipelines at `paths`. No buffer may have more than `max_bytes`.
    pub fn new(
        paths: &[PathBuf],
        options: &Options,
        files: &dyn Files,
        max_bytes: u64,
    ) -> Result<Contest> {
        let variants = variant::all(paths, options, files)?;
        let mut shared = share(&variants, options, files, max_bytes)?;
        let mut sized = Variants::new();
        for (name, variant) in variants {
            let variant = variant.and_then(|variant| sizes::sized(variant, &shared));
            sized.push((name, variant.and_then(|x| shared.seeds.confine(&x).map(|()| x))));
        }
        // Expected values are for the seeded inputs as they are, whatever shader reads them.
        if options.expect.is_empty() {
            shared.seeds.suit(sized.iter().filter_map(|(_, variant)| variant.as_ref().ok()));
        }
        let (mut plans, mut refused) = (Vec::new(), Vec::new());
        for (name, variant) in sized {
            match variant.and_then(|variant| Plan::new(variant, &shared)) {
                Ok(plan) => plans.push((name, plan)),
                Err(error) => refused.push((name, error)),
            }
        }
        if plans.is_empty() {
            let (name, error) = refused.swap_remove(0);
            return Err(error.context(name));
        }
        let (tolerance, is_unchecked) = (options.tolerance(), options.unchecked);
        let is_vote = options.expect.is_empty() && !is_unchecked;
        Ok(Contest { plans, refused, shared, tolerance, is_unchecked, is_vote })
    }

    /// How many variants can run.
    pub fn variants(&self) -> usize {
        self.plans.len()
    }

    /// The buffers and textures that any variant writes, each with whether it is a result.
    pub fn outputs(&self) -> BTreeMap<&str, bool> {
        let written = roles(self.plans.iter().map(|(_, plan)| &plan.variant), |x| x.is_written);
        written.into_iter().map(|(role, buffer)| (role, buffer.is_result)).collect()
    }

    /// Says what the checks leave out, and what is unlikely to be meant.
    pub fn notes(&self) -> Vec<String> {
        let mut notes = BTreeSet::from_iter(notes::idle_sweep(&self.plans));
        for (_, Plan { variant, .. }) in &self.plans {
            let missed = variant.pipeline.missed_mip_level();
            notes.extend(missed.map(|words| format!("{}, {words}", variant.program)));
            if self.is_vote {
                notes.extend(notes::gaps_in_vote(variant, &self.shared));
            }
        }
        notes.into_iter().collect()
    }

    /// Runs each variant on each device, and judges it. `progress` is called after each.
    pub async fn check<'a>(
        &'a self,
        runners: &[&dyn Runner],
        progress: &dyn Fn(),
    ) -> Vec<Verdict<'a>> {
        let (mut entrants, mut verdicts) = (Vec::new(), Vec::new());
        for (name, plan) in &self.plans {
            for (index, &runner) in runners.iter().enumerate() {
                let shape = self.shape(plan);
                entrants.push(Entrant {
                    name,
                    plan,
                    shape: shape.clone(),
                    runner,
                    shared: &self.shared,
                });
                verdicts.push(Verdict {
                    name,
                    shape,
                    runner: index,
                    plan,
                    digest: None,
                    is_checked: false,
                    rejection: None,
                    warnings: Vec::new(),
                });
            }
        }
        let (others, mut votes) = (self.wider_values(), BTreeMap::new());
        let mut turns: Vec<_> = entrants.iter().zip(&mut verdicts).enumerate().collect();
        turns.sort_by_key(|(_, (entrant, _))| Reverse(entrant.plan.variant.results().count()));
        for (id, (entrant, verdict)) in turns {
            match self.examine(entrant, &entrants, &others, verdict).await {
                Ok(outcome) if self.is_vote => {
                    let vote =
                        votes.entry(&entrant.shape).or_insert_with(|| Vote::new(self.tolerance));
                    vote.add(id, outcome).await;
                }
                Ok(_) => {}
                Err(rejection) => verdict.rejection = Some(rejection),
            }
            progress();
        }
        for vote in votes.values() {
            for (id, result) in vote.count().await {
                verdicts[id].is_checked = !matches!(result, Ok(false));
                verdicts[id].rejection = result.err();
            }
        }
        verdicts
    }

    /// What a variant leaves in the buffers and textures that it writes.
    pub async fn export<'a>(
        &'a self,
        verdict: &Verdict<'a>,
        runner: &'a dyn Runner,
    ) -> Result<Vec<Export<'a>>> {
        let (name, plan, shape) = (verdict.name, verdict.plan, String::new());
        let entrant = Entrant { name, plan, shape, runner, shared: &self.shared };
        let outputs = entrant.run(&plan.launch).await?.into_iter();
        Ok(outputs.filter(|contents| contents.buffer.is_written).map(Export).collect())
    }

    /// All that can be told of an entrant before a vote.
    async fn examine<'a>(
        &self,
        entrant: &'a Entrant<'a>,
        all: &[Entrant<'_>],
        others: &[Values],
        verdict: &mut Verdict<'_>,
    ) -> Result<Outcome<'a>, Rejection> {
        let (outcome, mut hasher) = (Outcome::new(entrant, others).await?, DefaultHasher::new());
        outcome
            .plain()
            .iter()
            .filter(|x| x.buffer.is_result)
            .for_each(|x| x.bytes.hash(&mut hasher));
        verdict.digest = Some(hasher.finish());
        let warnings = &mut verdict.warnings;
        if let Some(variation) = races::variation(&outcome, self.tolerance, warnings).await? {
            // Some vary by design, as one that appends to a list does. Those can only be timed.
            let is_alone = all.iter().filter(|other| other.shape == entrant.shape).count() == 1;
            if !(self.is_unchecked || self.is_vote && is_alone) {
                return Err(variation.within("", ", or add --unchecked if that is meant"));
            }
            warnings.push(variation.reason);
        } else {
            warnings.extend(races::early_reads(&outcome, self.tolerance).await);
            warnings.extend(races::stale_outputs(&outcome, self.tolerance).await?);
        }
        if self.is_vote {
            evidence::require(&outcome).await?;
            require_every_output(entrant.plan, all)?;
        } else if !self.is_unchecked {
            verdict.is_checked = true;
            outcome.require_expected(self.tolerance).await?;
        }
        Ok(outcome)
    }

    /// The sizes of the inputs and results that all the plans have, such as `a[1024] b[64×64]`.
    fn shape(&self, plan: &Plan) -> String {
        let has = |plan: &Plan, role| plan.variant.cast().any(|x| x.0 == role && !x.1.is_private());
        let mut arrays = roles([&plan.variant].into_iter(), |buffer| buffer.array.is_some());
        arrays.retain(|&role, _| self.plans.iter().all(|(_, plan)| has(plan, role)));
        let size =
            |x: &Buffer| x.texture.map_or(x.length().to_string(), |texture| texture.extent());
        arrays.iter().map(|(role, x)| format!("{role}[{}]", size(x))).collect::<Vec<_>>().join(" ")
    }

    /// An integer and a float of each role that has such seeded numbers.
    fn seeded(&self) -> BTreeMap<(&str, bool), Slot> {
        let mut seeded = BTreeMap::new();
        for (role, buffer) in self.plans.iter().flat_map(|(_, plan)| plan.variant.cast()) {
            let slots = self.shared.seeded_slots(role, buffer).into_iter();
            seeded.extend(slots.map(|slot| ((role, slot.is_float()), slot)));
        }
        seeded
    }

    /// The sets of seeded values for a vote that differ from the plain ones.
    fn wider_values(&self) -> Vec<Values> {
        let (seeded, seeds) = (self.seeded(), &self.shared.seeds);
        let is_wider = |&values: &Values| {
            self.is_vote
                && seeded.iter().any(|(&(role, _), &slot)| seeds.widens(values, role, slot))
        };
        [Values::AllBits, Values::Large, Values::Negative].into_iter().filter(is_wider).collect()
    }
}

fn roles<'a>(
    variants: impl Iterator<Item = &'a Variant>,
    is_wanted: fn(&Buffer) -> bool,
) -> BTreeMap<&'a str, &'a Buffer> {
    variants.flat_map(Variant::cast).filter(|(_, buffer)| is_wanted(buffer)).collect()
}

fn share(
    variants: &Variants,
    options: &Options,
    files: &dyn Files,
    max_bytes: u64,
) -> Result<Shared> {
    let made: Vec<&Variant> = variants.iter().filter_map(|(_, made)| made.as_ref().ok()).collect();
    if let ([], [(name, Err(error)), ..]) = (&made[..], &variants[..]) {
        bail!("{name}: {error:#}");
    }
    for (flag, name) in options.setup.bindings() {
        require_binding(&made, flag, name)?;
    }
    let roles = |is_wanted| roles(made.iter().copied(), is_wanted);
    // Expected values are for known inputs, so then no output starts from seeded ones.
    let updated = roles(|buffer| buffer.is_writable && buffer.is_read).into_keys();
    Ok(Shared {
        inputs: Given::read("--input", &options.input, &roles(|_| true), files)?,
        expected: Given::read("--expect", &options.expect, &roles(|x| x.is_written), files)?,
        seeded_outputs: updated.filter(|_| options.expect.is_empty()).map(String::from).collect(),
        plainly_read: roles(|x| x.is_read && !x.has_atomics)
            .into_keys()
            .map(String::from)
            .collect(),
        seeds: Seeds::new(options.seed.unwrap_or(0)),
        max_bytes,
        texture_sizes: options.setup.texture.clone(),
        blobs: Default::default(),
    })
}

/// Refuses a name that is not of the kind that its flag is for.
fn require_binding(variants: &[&Variant], flag: &str, name: &str) -> Result<()> {
    let buffers = |is_wanted: fn(&Buffer) -> bool| -> Vec<&str> {
        let all = variants.iter().flat_map(|variant| &variant.pipeline.buffers);
        all.filter(|buffer| is_wanted(buffer)).map(|buffer| &*buffer.name).collect()
    };
    let stages = variants.iter().flat_map(|variant| &variant.pipeline.stages);
    let (kind, mut names) = match flag {
        "--length" => ("arrays", buffers(|x| x.array.is_some() && x.texture.is_none())),
        "--texture" | "--format" => ("textures", buffers(|x| x.texture.is_some())),
        "--sampler" => ("samplers", stages.flat_map(|x| &x.samplers).map(|x| &*x.name).collect()),
        _ => ("buffers and textures", buffers(|_| true)),
    };
    if name.is_empty() {
        let is_idle = names.is_empty() && flag != "--length";
        ensure!(!is_idle, "{flag} is for {kind}, and the shaders use none; leave it out");
        return Ok(());
    }
    ensure!(
        !names.is_empty(),
        "{flag} names `{name}`, but the shaders use no {kind}; leave it out"
    );
    names.sort();
    names.dedup();
    ensure!(
        names.contains(&name),
        "{flag} names `{name}`, but the {kind} are {}",
        names.join(", ")
    );
    Ok(())
}

/// Refuses a shader that leaves a result out, since a vote compares only what both sides use. A
/// buffer that it does not even declare may be the other's scratch space.
fn require_every_output(plan: &Plan, entrants: &[Entrant]) -> Result<()> {
    let stages = &plan.variant.pipeline.stages;
    for other in entrants {
        for (_, Buffer { name, .. }) in other.plan.variant.cast().filter(|(_, x)| x.is_result) {
            ensure!(
                plan.variant.find(name).is_some()
                    || !stages.iter().any(|x| x.source.neglects(name)),
                "it never writes `{name}`, which {} does; if that is meant, do not declare it",
                other.name
            );
        }
    }
    Ok(())
}
