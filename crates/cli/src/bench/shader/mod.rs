//! `situ bench FILE.wgsl`: runs users' shaders, rejects the wrong ones, and ranks the rest.

mod cuda;
mod disk;
mod options;
mod ranking;
mod save;
mod watch;
mod worker;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::{panic, thread};

use anyhow::{Context, Result, anyhow, ensure};
use image::RgbImage;
use pollster::block_on;
use situ::{Device, DeviceKind};
use situ_bench::{
    Findings, Hardware, Pace, Pass, Results, Row, Size, Suite, Timer, Timing, Work, race,
};
use situ_shader_bench::{Contest, Picture, Runner, Verdict};

use self::disk::Disk;
pub use self::options::Args;
use self::worker::Worker;
use super::Lines;
use crate::terminal;

/// CUDA binds more, but the host holds each buffer too.
const MAX_BUFFER_BYTES: u64 = 1 << 32;

/// naga and the analyses recurse as deep as a shader may be. Only what is used takes memory.
const STACK_BYTES: usize = 256 << 20;

fn with_stack<T: Send>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    thread::scope(|scope| {
        let thread = thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, work);
        thread.context("cannot start a thread")?.join().unwrap_or_else(|x| panic::resume_unwind(x))
    })
}

/// Is the process that runs shaders.
pub fn serve(device: &Device) -> Result<()> {
    with_stack(|| worker::serve(device))
}

pub(super) struct Bench<'a> {
    paths: Vec<PathBuf>,
    args: &'a Args,
    devices: Vec<Device>,
    out: Lines,
    /// The devices with their ceilings, once those are measured.
    measured: Option<Vec<Hardware>>,
}

/// One run of all the variants.
struct Round {
    results: Results,
    /// A hash of the outputs of each variant, by its name and device.
    digests: BTreeMap<(String, String), Option<u64>>,
}

impl<'a> Bench<'a> {
    pub fn new(
        files: &[PathBuf],
        args: &'a Args,
        devices: Vec<Device>,
        out: Lines,
    ) -> Result<Self> {
        let mut seen = BTreeSet::new();
        // A file that is named twice must not confirm itself.
        let paths =
            files.iter().filter(|path| seen.insert(disk::identity(path))).cloned().collect();
        Ok(Bench { paths, args, devices: gpus(devices)?, out, measured: None })
    }

    pub fn run(mut self) -> Result<Results> {
        with_stack(|| Ok(self.round(&Disk::default())?.results))
    }

    pub fn watch(self, present: impl Fn(&Results) -> Result<()> + Send) -> Result<()> {
        with_stack(|| watch::run(self, present))
    }

    fn round(&mut self, disk: &Disk) -> Result<Round> {
        let (args, largest) =
            (self.args, self.devices.iter().map(|x| x.info().max_binding_bytes).max());
        let max_bytes = largest.unwrap_or(0).min(MAX_BUFFER_BYTES);
        let contest = Contest::new(&self.paths, &args.options, disk, max_bytes)?;
        args.save.iter().try_for_each(|save| save::check(save, &contest, disk))?;
        contest.notes().iter().for_each(|note| terminal::report("note", note));

        let workers = self.devices.iter().map(|device| Worker::new(device, args.time_limit()));
        let workers = workers.collect::<Result<Vec<_>>>()?;
        let runners: Vec<&dyn Runner> = workers.iter().map(|worker| worker as _).collect();
        let bar = terminal::progress("checking", contest.variants() * workers.len());
        let verdicts = block_on(contest.check(&runners, &|| bar.inc(1)));
        drop(bar);
        let mut rows = time(&verdicts, &workers, args.untimed)?;
        let saved = self.save(&contest, &verdicts, &rows, &workers);
        drop(workers);

        let keys = rows.iter().map(|row| (row.name.clone(), row.device.clone()));
        let digests = keys.zip(verdicts.iter().map(|verdict| verdict.digest)).collect();
        for (name, error) in &contest.refused {
            let row = Row::new([name, "", ""], Work::default(), Err(anyhow!("{error:#}")));
            rows.push(Row { checked: false, ..row });
        }
        let mut results =
            Results::new(self.hardware(rows.iter().any(|row| row.seconds.is_some()))?);
        (results.ranked, results.results) = (true, ranking::sorted(rows));
        ranking::print(&results, !args.options.expect.is_empty(), self.out)?;
        saved.map(|()| Round { results, digests })
    }

    /// Keeps the results of the fastest variant, or else of the first that ran. A wrong result is
    /// worth a look too.
    fn save(
        &self,
        contest: &Contest,
        verdicts: &[Verdict],
        rows: &[Row],
        workers: &[Worker],
    ) -> Result<()> {
        if self.args.save.is_empty() {
            return Ok(());
        }
        let rank = |row: &Row| (row.error.is_some(), row.seconds.map(|time| time.median.to_bits()));
        let ran = verdicts.iter().zip(rows).filter(|(verdict, _)| verdict.digest.is_some());
        let Some((verdict, row)) = ran.min_by_key(|(_, row)| rank(row)) else {
            terminal::report("note", "nothing is saved, since no variant ran");
            return Ok(());
        };
        let exports = block_on(contest.export(verdict, &workers[verdict.runner]))?;
        self.args.save.iter().try_for_each(|save| save::write(save, &exports))?;
        let doubt = if row.error.is_some() { ", which was rejected" } else { "" };
        terminal::report(
            "note",
            &format!("saved the results of {} on {}{doubt}", row.name, row.device),
        );
        Ok(())
    }

    fn hardware(&mut self, needs_ceilings: bool) -> Result<Vec<Hardware>> {
        if needs_ceilings && self.measured.is_none() {
            let (ceilings, brief) =
                (Suite::ceilings(Size::of(&self.devices)), Pace { rounds: 3, ..Pace::default() });
            let results = ceilings.run(&mut super::engines(&self.devices), brief, |_, _| Ok(()))?;
            self.measured = Some(results.devices);
        }
        Ok(self.measured.clone().unwrap_or_else(|| self.devices.iter().map(Hardware::of).collect()))
    }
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

/// A row for each verdict. Those that were not rejected are timed.
fn time(verdicts: &[Verdict], workers: &[Worker], is_untimed: bool) -> Result<Vec<Row>> {
    let mut samples = vec![Vec::new(); verdicts.len()];
    let timers = verdicts.iter().zip(&mut samples).map(|(verdict, samples)| {
        ensure!(verdict.rejection.is_none() && !is_untimed);
        Ok(Box::new(move |runs| {
            let passes: &Vec<f64> =
                samples.push_mut(workers[verdict.runner].time(&verdict.plan.launch, runs)?);
            // A clock's tick may be longer than the shader.
            Ok(passes.iter().sum::<f64>().max(1e-9) * runs as f64)
        }) as Timer)
    });
    let bar = terminal::progress("timing", 1);
    let timings = race(timers.collect(), Pace::default());
    drop(bar);
    let row = |((verdict, timing), samples): ((&Verdict, _), Vec<_>)| {
        let Verdict { name, shape, plan, rejection, .. } = verdict;
        let names = [name, shape.as_str(), workers[verdict.runner].name()];
        let mut row = Row::new(names, Work::costing(plan.flops, plan.bytes()), timing);
        if rejection.is_some() || is_untimed {
            row.error = rejection.as_ref().map(|rejection| rejection.reason.clone());
        }
        let findings = findings(verdict, if row.seconds.is_some() { &samples } else { &[] })?;
        Ok(Row { checked: verdict.is_checked, findings, ..row })
    };
    verdicts.iter().zip(timings).zip(samples).map(row).collect()
}

/// Each of the `samples` has the seconds of every pass.
fn findings(
    Verdict { plan, rejection, warnings, .. }: &Verdict,
    samples: &[Vec<f64>],
) -> Result<Findings> {
    let pass = |(index, (name, dispatches)): (usize, (&str, usize))| {
        let seconds = Timing::of(samples.iter().map(|sample| sample[index]).collect()).median;
        Pass { name: name.into(), dispatches, seconds }
    };
    let png = |Picture { width, height, rgb }| {
        save::png(RgbImage::from_raw(width, height, rgb).expect("a pixel has three bytes").into())
    };
    Ok(Findings {
        passes: plan
            .passes()
            .into_iter()
            .enumerate()
            .filter(|_| !samples.is_empty())
            .map(pass)
            .collect(),
        warnings: warnings.clone(),
        portable: Some(plan.obstacles.is_empty()),
        obstacles: plan.obstacles.clone(),
        difference: rejection.as_ref().and_then(|x| x.difference.clone()).map(png).transpose()?,
    })
}
