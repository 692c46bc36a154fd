//! `situ bench FILE.wgsl`: runs users' shaders, rejects the wrong ones, and ranks the rest.

mod analysis;
mod arithmetic;
mod compare;
mod data;
mod evidence;
mod layout;
mod options;
mod outcome;
mod plan;
mod ranking;
mod seeds;
mod source;
mod text;
mod variant;
mod vote;
mod worker;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{panic, thread};

use anyhow::{Context, Result, bail, ensure};
use situ::{Device, DeviceKind};
use situ_bench::{Hardware, Pace, Results, Row, Size, Suite, Timer, Work, race};
use tempfile::TempDir;

use self::data::Given;
use self::layout::Buffer;
pub use self::options::Args;
use self::outcome::{Entrant, Outcome};
use self::plan::{Plan, Shared};
use self::seeds::{Seeds, Values};
use self::variant::{Variant, Variants};
use self::vote::Vote;
use self::worker::Worker;
pub use self::worker::serve;
use super::Lines;
use crate::terminal;

/// CUDA binds more, but the host holds each buffer too.
const MAX_BUFFER_BYTES: u64 = 1 << 32;

/// naga and the analyses recurse as deep as a shader may be. Only what is used takes memory.
const STACK_BYTES: usize = 256 << 20;

/// Whether an entrant's result was compared with anything, and why it is rejected if it is.
type Verdict = (bool, Result<()>);

pub(super) fn run(
    files: &[PathBuf],
    args: &Args,
    devices: Vec<Device>,
    out: Lines,
) -> Result<Results> {
    thread::scope(|scope| {
        let thread = thread::Builder::new().stack_size(STACK_BYTES);
        let thread = thread.spawn_scoped(scope, || rank(files, args, devices, out));
        thread.context("cannot start a thread")?.join().unwrap_or_else(|x| panic::resume_unwind(x))
    })
}

fn rank(files: &[PathBuf], args: &Args, devices: Vec<Device>, out: Lines) -> Result<Results> {
    let variants = variant::all(files, args)?;
    let devices = gpus(devices)?;
    let folder = TempDir::new().context("cannot make a temporary folder")?;
    let mut shared = share(&variants, args, &devices, folder.path())?;
    let size = |(name, made): (_, Result<_>)| (name, made.and_then(|x| plan::sized(x, &shared)));
    let variants: Variants = variants.into_iter().map(size).collect();
    // Expected values are for the seeded inputs as they are, whatever shader reads them.
    if args.expect.is_empty() {
        shared.seeds.suit(variants.iter().filter_map(|(_, variant)| variant.as_ref().ok()));
    }
    let (mut plans, mut refused) = (Vec::new(), Vec::new());
    for (name, variant) in variants {
        match variant.and_then(|variant| Plan::new(variant, &shared)) {
            Ok(plan) => plans.push((name, plan)),
            Err(error) => refused.push((name, error)),
        }
    }
    if plans.is_empty() {
        let (name, error) = refused.swap_remove(0);
        return Err(error.context(name));
    }

    let workers = devices.iter().map(|device| RefCell::new(Worker::new(device, args.time_limit())));
    let (workers, mut entrants) = (workers.collect::<Vec<_>>(), Vec::new());
    for (name, plan) in &plans {
        for (device, worker) in devices.iter().zip(&workers) {
            let shape = shape(plan, &plans);
            entrants.push(Entrant { name, plan, shape, device, worker, shared: &shared });
        }
    }
    let verdicts = check(&entrants, args);
    let mut rows = time(&entrants, verdicts);
    drop(entrants);
    drop(workers);
    for (name, error) in refused {
        rows.push(Row { checked: false, ..Row::new([&name, "", ""], Work::default(), Err(error)) });
    }

    let mut results = Results::new(devices.iter().map(Hardware::of).collect());
    if rows.iter().any(|row| row.seconds.is_some()) {
        let (ceilings, mut engines) =
            (Suite::ceilings(Size::of(&devices)), super::engines(&devices));
        let brief = Pace { rounds: 3, ..Pace::default() };
        results.devices = ceilings.run(&mut engines, brief, |_, _| Ok(()))?.devices;
    }
    (results.ranked, results.results) = (true, ranking::sorted(rows));
    ranking::print(&results, !args.expect.is_empty(), out)?;
    Ok(results)
}

/// The named devices, or else the default one if it runs shaders, or else the first GPU.
fn gpus(mut devices: Vec<Device>) -> Result<Vec<Device>> {
    let is_gpu = |device: &Device| device.kind() != DeviceKind::Cpu;
    ensure!(devices.iter().all(is_gpu), "WGSL does not run on the cpu; use --device gpu or cuda");
    if devices.is_empty() {
        let default = Some(situ::default_device()?).filter(is_gpu);
        devices.push(default.map_or_else(|| Device::gpu(0), Ok).context("WGSL needs a GPU")?);
    }
    Ok(devices)
}

fn share<'a>(
    variants: &Variants,
    args: &Args,
    devices: &[Device],
    folder: &'a Path,
) -> Result<Shared<'a>> {
    let made: Vec<&Variant> = variants.iter().filter_map(|(_, made)| made.as_ref().ok()).collect();
    if let ([], [(name, Err(error)), ..]) = (&made[..], &variants[..]) {
        bail!("{name}: {error:#}");
    }
    let roles = |is_wanted: fn(&Buffer) -> bool| {
        let all = made.iter().flat_map(|variant| variant.cast());
        let mut roles: Vec<&str> =
            all.filter(|(_, x)| is_wanted(x)).map(|(role, _)| role).collect();
        roles.sort();
        roles.dedup();
        roles
    };
    let arrays = roles(|buffer| buffer.array.is_some());
    for name in args.setup.length.iter().map(|length| length.name.as_str()) {
        let is_own = made.iter().any(|variant| variant.buffers.iter().any(|x| x.name == name));
        let all = arrays.join(", ");
        ensure!(name.is_empty() || is_own, "--length names `{name}`, but the arrays are {all}");
    }
    // Expected values are for known inputs, so then no output starts from seeded ones.
    let updated = roles(|buffer| buffer.is_writable && buffer.is_read);
    let seeded = updated.into_iter().filter(|_| args.expect.is_empty());
    let largest = devices.iter().map(|device| device.info().max_binding_bytes).max();
    Ok(Shared {
        inputs: Given::read("--input", &args.input, &roles(|_| true))?,
        expected: Given::read("--expect", &args.expect, &roles(|buffer| buffer.is_written))?,
        seeded_outputs: seeded.map(String::from).collect(),
        seeds: Seeds::new(args.seed.unwrap_or(0)),
        max_bytes: largest.unwrap_or(0).min(MAX_BUFFER_BYTES),
        folder,
    })
}

/// The lengths of the arrays that all the plans have, such as `a[1024] b[1024]`.
fn shape(plan: &Plan, plans: &[(String, Plan)]) -> String {
    let is_common = |role: &str| plans.iter().all(|(_, x)| x.variant.cast().any(|x| x.0 == role));
    let arrays = plan.variant.cast().filter(|(role, x)| x.array.is_some() && is_common(role));
    let lengths: BTreeMap<_, _> = arrays.map(|(role, buffer)| (role, buffer.length())).collect();
    lengths.iter().map(|(role, length)| format!("{role}[{length}]")).collect::<Vec<_>>().join(" ")
}

/// Runs each entrant, and judges its result.
fn check(entrants: &[Entrant], args: &Args) -> Vec<Verdict> {
    let is_vote = args.expect.is_empty() && !args.unchecked;
    let others = if is_vote { wider_values(entrants) } else { Vec::new() };
    let (mut votes, bar) = (BTreeMap::new(), terminal::progress("checking", entrants.len()));
    let mut verdicts = Vec::new();
    for (id, entrant) in bar.wrap_iter(entrants.iter().enumerate()) {
        verdicts.push(match Outcome::new(entrant, &others) {
            Ok(outcome) if is_vote => {
                let admitted = evidence::require(&outcome)
                    .and_then(|()| require_every_output(entrant.plan, entrants));
                if admitted.is_ok() {
                    let vote = votes.entry(&entrant.shape);
                    vote.or_insert_with(|| Vote::new(args.tolerance())).add(id, outcome);
                }
                (false, admitted)
            }
            Ok(outcome) if !args.unchecked => (true, outcome.require_expected(args.tolerance())),
            ran => (false, ran.map(drop)),
        });
    }
    for (id, verdict) in votes.values().flat_map(Vote::count) {
        verdicts[id] = (!matches!(verdict, Ok(false)), verdict.map(drop));
    }
    verdicts
}

/// The sets of seeded values that differ from the plain ones. It notes which stay small.
fn wider_values(entrants: &[Entrant]) -> Vec<Values> {
    let (shared, mut seeded) = (entrants[0].shared, BTreeMap::new());
    for (role, buffer) in entrants.iter().flat_map(|entrant| entrant.plan.variant.cast()) {
        let slots = shared.seeded_slots(role, buffer).into_iter();
        seeded.extend(slots.map(|slot| ((role, slot.is_float()), slot)));
    }
    for (role, _) in seeded.keys().filter(|(_, is_float)| !is_float) {
        if let Some(bound) = shared.seeds.bound(role) {
            let note = format!(
                "`{role}` holds indices or counts, so it is seeded with numbers below {bound}; to \
                 check others, add --input {role}=FILE"
            );
            terminal::report("note", &note);
        }
    }
    let is_wider = |&values: &Values| {
        seeded.iter().any(|(&(role, _), &slot)| shared.seeds.widens(values, role, slot))
    };
    [Values::AllBits, Values::Large, Values::Negative].into_iter().filter(is_wider).collect()
}

/// Refuses a shader that leaves a result out, since a vote compares only what both sides use. A
/// buffer that it does not even declare may be the other's scratch space.
fn require_every_output(plan: &Plan, entrants: &[Entrant]) -> Result<()> {
    for other in entrants {
        for Buffer { name, .. } in other.plan.variant.buffers.iter().filter(|x| x.is_written) {
            ensure!(
                !plan.variant.source.neglects(name),
                "it never writes `{name}`, which {} does; if that is meant, do not declare it",
                other.name
            );
        }
    }
    Ok(())
}

/// Times the entrants that were not rejected.
fn time(entrants: &[Entrant], verdicts: Vec<Verdict>) -> Vec<Row> {
    let (checked, verdicts): (Vec<_>, Vec<_>) = verdicts.into_iter().unzip();
    let timers = entrants.iter().zip(verdicts).map(|(Entrant { plan, worker, .. }, verdict)| {
        verdict.map(|()| Box::new(|runs| worker.borrow_mut().time(&plan.launch, runs)) as Timer)
    });
    let _bar = terminal::progress("timing", 1);
    let timings = race(timers.collect(), Pace::default());
    let row = |((entrant, checked), timing): ((&Entrant, bool), _)| {
        let Entrant { name, plan, shape, device, .. } = entrant;
        let work = Work::costing(plan.flops, plan.bytes());
        Row { checked, ..Row::new([name, shape, &device.to_string()], work, timing) }
    };
    entrants.iter().zip(checked).zip(timings).map(row).collect()
}
