//! Times a kernel's candidates, only ever during an explicit warm-up, and remembers the winner.

use std::collections::hash_map::Entry;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;
use situ_core::{Backend, Buffer, Event, Kernel, Result, Scratch, bail, lock};
use situ_shaders::tuning::{candidates, class};
use situ_shaders::{Choice, Target};

use super::Gpu;
use super::launch::Arguments;
use crate::context::{Context, catch, so_far};
use crate::pipelines::{Compiled, Pipelines};
use crate::saved::{Saved, Winners};

/// A sample repeats a candidate for about this long, so that a submission's cost hardly counts,
const SAMPLE: Duration = Duration::from_millis(2);
/// but no more often than this.
const MAX_RUNS: u32 = 32;
const ROUNDS: usize = 3;
/// A candidate that takes this many times the best time so far is timed no further.
const HOPELESS: f64 = 1.5;
/// The planner's own choice stays unless another takes at most this share of its time.
const CLEAR_WIN: f64 = 0.95;

/// The state of one device's tuning.
pub(super) struct Tuner {
    /// False if `SITU_TUNE` is `off`.
    is_allowed: bool,
    /// The calls of [`Gpu::tune`] that are under way.
    warm_ups: AtomicUsize,
    winners: Mutex<Winners>,
    /// The winners that are not on disk yet.
    unsaved: Mutex<Winners>,
    saved: Option<Saved>,
}

/// What `SITU_TUNE` says.
pub fn tuning_is_allowed() -> Result<bool> {
    let setting = std::env::var_os("SITU_TUNE").unwrap_or_default();
    match &*setting.to_string_lossy().trim().to_ascii_lowercase() {
        "" => Ok(true),
        "off" => Ok(false),
        other => bail!(Argument, "SITU_TUNE is {other:?}; set it to `off` or unset it"),
    }
}

/// The scratch buffers of a kernel's trials, by their place in a plan and their size.
type Taken = FxHashMap<(usize, usize), Buffer>;

impl Tuner {
    pub fn new(context: &Context, target: &Target) -> Result<Tuner> {
        let is_allowed = tuning_is_allowed()?;
        let saved = Saved::of(context, target);
        saved.iter().for_each(|saved| saved.restore_pipelines(context));
        let winners = saved.as_ref().filter(|_| is_allowed).map(Saved::winners).unwrap_or_default();
        let (warm_ups, unsaved) = Default::default();
        Ok(Tuner { is_allowed, warm_ups, winners: Mutex::new(winners), unsaved, saved })
    }

    pub fn winner(&self, kernel: &Kernel) -> Option<Choice> {
        let winners = lock(&self.winners);
        if winners.is_empty() { None } else { winners.get(&class(kernel)?).copied() }
    }
}

/// Ends a warm-up, even one that panics.
struct WarmUp<'a>(&'a AtomicUsize);

impl Drop for WarmUp<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Relaxed);
    }
}

struct Candidate {
    choice: Choice,
    compiled: Compiled,
    scratch: Vec<Buffer>,
    /// The best time of one run so far.
    seconds: f64,
}

impl Gpu {
    /// Calls `work`, and tunes each class of kernel that is launched meanwhile and has no winner.
    /// Then it saves the winners and the compiled pipelines.
    pub fn tune<T>(&self, work: impl FnOnce() -> T) -> T {
        self.tuner.warm_ups.fetch_add(1, Relaxed);
        let warm_up = WarmUp(&self.tuner.warm_ups);
        let value = work();
        drop(warm_up);
        let found = std::mem::take(&mut *lock(&self.tuner.unsaved));
        if let Some(saved) = &self.tuner.saved {
            if !found.is_empty() {
                saved.add_winners(&found);
            }
            saved.save_pipelines(&self.context);
        }
        value
    }

    /// During a warm-up, finds the winner for `kernel`. The launch that follows reports any fault.
    ///
    /// It returns the source of that launch's scratch, which reuses the trials' buffers.
    pub(super) fn tune_if_asked(
        &self,
        kernel: &Kernel,
        pipelines: &Pipelines,
        scratch: Scratch,
    ) -> impl FnMut(usize) -> Result<Buffer> {
        let (tuner, mut taken) = (&self.tuner, Taken::default());
        if tuner.warm_ups.load(Relaxed) > 0
            && tuner.is_allowed
            && let Some(class) = class(kernel)
            && !lock(&tuner.winners).contains_key(&class)
            && let Some(choice) = self.race(kernel, pipelines, scratch, &mut taken)
        {
            lock(&tuner.unsaved).insert(class.clone(), choice);
            lock(&tuner.winners).insert(class, choice);
            pipelines.plans.clear();
        }
        let mut places = 0..;
        move |bytes| {
            let spare = places.next().and_then(|place| taken.remove(&(place, bytes)));
            spare.map_or_else(|| scratch(bytes), Ok)
        }
    }

    /// The best choice for `kernel`, whose output each candidate writes in turn.
    fn race(
        &self,
        kernel: &Kernel,
        pipelines: &Pipelines,
        scratch: Scratch,
        taken: &mut Taken,
    ) -> Option<Choice> {
        // A refused candidate must take no other work with it.
        self.submit_and_help();
        let mut field = Vec::new();
        for (choice, plan) in catch(|| candidates(kernel, &pipelines.target)).ok()? {
            let entered = self.compile(pipelines, plan).and_then(|compiled| {
                // Candidates run one at a time, so they share scratch buffers of one place and size.
                let share = |(place, &bytes): (usize, &usize)| {
                    if let Entry::Vacant(vacant) = taken.entry((place, bytes)) {
                        vacant.insert(scratch(bytes)?);
                    }
                    Ok(taken[&(place, bytes)].clone())
                };
                let scratch =
                    compiled.scratch.iter().enumerate().map(share).collect::<Result<_>>()?;
                let candidate = Candidate { choice, compiled, scratch, seconds: f64::INFINITY };
                // Some drivers compile at the first run.
                self.time(&candidate, 1).map(|_| candidate)
            });
            field.extend(entered);
        }
        let usual = field.first().filter(|first| first.choice == Choice::PLANNER)?;
        let runs = (SAMPLE.as_secs_f64() / self.time(usual, 1).ok()?) as u32;
        let rounds = if field.len() > 1 { ROUNDS } else { 0 };
        let mut best = f64::INFINITY;
        for _ in 0..rounds {
            for candidate in &mut field {
                let seconds = self.time(candidate, runs.clamp(1, MAX_RUNS)).ok()?;
                candidate.seconds = candidate.seconds.min(seconds);
                best = best.min(seconds);
            }
            field.retain(|x| x.choice == Choice::PLANNER || x.seconds < HOPELESS * best);
        }
        let winner =
            field.iter().find(|x| x.seconds == best && best < CLEAR_WIN * field[0].seconds);
        Some(winner.map_or(Choice::PLANNER, |winner| winner.choice))
    }

    /// The seconds that each of `runs` takes, by the host's clock, which also sees the cost of a
    /// further dispatch.
    fn time(&self, candidate: &Candidate, runs: u32) -> Result<f64> {
        let buffers = candidate.scratch.iter().collect();
        let (arguments, start) = (Arguments { buffers, ..Arguments::default() }, Instant::now());
        let run = |_| self.record(&candidate.compiled, &arguments);
        let events: Vec<Event> = (0..runs).map(run).collect::<Result<_>>()?;
        self.submit_and_help();
        events.iter().try_for_each(so_far)?;
        Ok(start.elapsed().as_secs_f64() / f64::from(runs))
    }
}
