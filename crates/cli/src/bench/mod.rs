//! `situ bench`: times the standard workloads, a language model, or users' shaders.

mod baseline;
mod model;
mod shader;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use situ::Device;
use situ_bench::{Engine, Hardware, Pace, Results, Situ, Size, Suite, start};

use self::baseline::Baseline;
use self::shader::Bench;
use crate::arguments::not_negative;
use crate::terminal::{self, say};

#[derive(clap::Args)]
pub struct Args {
    /// Compute shaders, or .passes files that describe pipelines, to check, time and rank [default: the standard workloads]
    #[arg(value_name = "FILE.wgsl")]
    files: Vec<PathBuf>,
    /// Where to run: cpu, gpu, cuda, ... Repeat it to compare devices [default: the default
    /// device, or for shaders any GPU]
    #[arg(long, value_name = "D")]
    device: Vec<String>,
    /// Run only the workloads whose name has this text. It may be repeated
    #[arg(long, value_name = "TEXT", conflicts_with = "files")]
    filter: Vec<String>,
    /// The workloads' sizes [default: large on a discrete GPU, else standard]
    #[arg(long, value_parser = ["standard", "large", "awkward", "everyday", "algebra"], conflicts_with = "files")]
    size: Option<String>,
    /// Print the results as JSON
    #[arg(long)]
    json: bool,
    /// Also write a page with bar charts and a roofline
    #[arg(long, value_name = "FILE.html")]
    report: Option<PathBuf>,
    /// Show what has changed since the run that printed this JSON
    #[arg(long, value_name = "OLD.json")]
    baseline: Option<PathBuf>,
    /// Fail if anything is slower than the baseline, beyond the noise and by more than this
    #[arg(long, value_name = "PERCENT", requires = "baseline", value_parser = not_negative)]
    fail_above: Option<f64>,
    #[command(flatten, next_help_heading = "Language models")]
    language: model::Args,
    #[command(flatten, next_help_heading = "Shaders")]
    shader: shader::Args,
    /// Be the new process that `start` times
    #[arg(long, hide = true, value_name = "D")]
    internal_start: Option<String>,
    /// Be the process that runs shaders
    #[arg(long, hide = true, value_name = "D")]
    internal_worker: Option<String>,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    if let Some(device) = &args.internal_start {
        say!("{}", start::child(&as_default(device)?)?)?;
        return Ok(ExitCode::SUCCESS);
    }
    if let Some(device) = &args.internal_worker {
        return shader::serve(&as_default(device)?).map(|()| ExitCode::SUCCESS);
    }
    // What would spoil the end of a run is refused before it.
    let baseline = args.baseline.as_deref().map(Baseline::read).transpose()?;
    args.report.as_deref().map(check_report_path).transpose()?;
    let devices = named_devices(&args.device)?;
    if let Some(name) = &args.language.model {
        ensure!(args.shader.is_unused(), "these options are for shaders, and not for a model");
        let devices = if devices.is_empty() { vec![situ::default_device()?] } else { devices };
        devices
            .iter()
            .try_for_each(|device| model::run(&args.language, name, device, args.json))?;
        return Ok(ExitCode::SUCCESS);
    }
    let out = Lines { is_json: args.json };
    let present = |results: &Results| present(results, args, baseline.as_ref(), out);
    let results = match (args.files.is_empty(), args.shader.watch) {
        (true, _) => run_workloads(args, devices, out)?,
        (false, false) => Bench::new(&args.files, &args.shader, devices, out)?.run()?,
        (false, true) => {
            let bench = Bench::new(&args.files, &args.shader, devices, out)?;
            return bench.watch(present).map(|()| ExitCode::SUCCESS);
        }
    };
    present(&results)?;
    Ok(if results.has_failures() { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

/// Writes the report and the JSON, and compares with the baseline.
fn present(results: &Results, args: &Args, baseline: Option<&Baseline>, out: Lines) -> Result<()> {
    let changes = baseline.map(|old| old.changes(results)).unwrap_or_default();
    let written = args.report.as_deref().map(|path| {
        fs::write(path, results.page(&changes))
            .with_context(|| format!("cannot write {}", path.display()))
    });
    if args.json {
        terminal::print_json(results)?;
    }
    written.transpose()?;
    baseline.map_or(Ok(()), |baseline| baseline.judge(results, &changes, args.fail_above, out))
}

/// The output for people, which JSON replaces.
#[derive(Clone, Copy)]
struct Lines {
    is_json: bool,
}

impl Lines {
    fn say(self, line: &str) -> Result<()> {
        if !self.is_json {
            say!("{}", terminal::escape(line.trim_end(), &[]))?;
        }
        Ok(())
    }

    fn table(self, rows: &[Vec<String>]) -> Result<()> {
        if self.is_json { Ok(()) } else { terminal::print_table(rows) }
    }

    fn devices(self, devices: &[Hardware]) -> Result<()> {
        for device in devices {
            self.say(&format!("{}: {}", device.name, device.description()))?;
        }
        self.say("")
    }
}

fn check_report_path(path: &Path) -> Result<()> {
    let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
    // `--report *.wgsl` must not write over a shader.
    let is_page = extension == "html" || extension == "htm";
    ensure!(is_page, "cannot write the report to {}: end its name in .html", path.display());
    ensure!(folder_of(path).is_dir(), "cannot write {}: its folder does not exist", path.display());
    Ok(())
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| *folder != "").unwrap_or(Path::new("."))
}

/// With a default, no driver is loaded only to choose one.
fn as_default(name: &str) -> situ::Result<Device> {
    situ::set_default_device(name)?;
    situ::default_device()
}

fn named_devices(names: &[String]) -> Result<Vec<Device>> {
    names.first().map(|name| as_default(name)).transpose()?;
    let mut devices = Vec::new();
    for name in names {
        let device = name.parse()?;
        if !devices.contains(&device) {
            devices.push(device);
        }
    }
    Ok(devices)
}

fn engines(devices: &[Device]) -> Vec<Box<dyn Engine>> {
    let start_arguments = &["bench", "--internal-start"];
    let engine = |device: &Device| Box::new(Situ { device: device.clone(), start_arguments }) as _;
    devices.iter().map(engine).collect()
}

fn run_workloads(args: &Args, mut devices: Vec<Device>, out: Lines) -> Result<Results> {
    ensure!(args.shader.is_unused(), "these options are for shaders; name a FILE.wgsl");
    if devices.is_empty() {
        devices.push(situ::default_device()?);
    }
    let size = args.size.as_deref().map_or_else(|| Size::of(&devices), Size::named);
    let suite = Suite::new(&[size], &args.filter)?;
    if cfg!(debug_assertions) {
        terminal::report("note", "this build is not optimised; for real times, use --release");
    }
    let hardware: Vec<_> = devices.iter().map(Hardware::of).collect();
    let table = suite.table(&hardware);
    out.devices(&hardware)?;
    out.say(&table.header())?;
    let bar = terminal::progress("timing", suite.workloads().len());
    suite.run(&mut engines(&devices), Pace::default(), |results, rows| {
        bar.inc(1);
        bar.suspend(|| rows.iter().try_for_each(|row| out.say(&table.line(results, row))))
    })
}
