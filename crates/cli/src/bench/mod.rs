//! `situ bench`: times the standard workloads.

use std::process::ExitCode;

use anyhow::Result;
use situ::Device;
use situ_bench::{Engine, Pace, Results, Situ, Size, Suite, start};

use crate::terminal::{self, say};

#[derive(clap::Args)]
pub struct Args {
    /// Where to run: cpu, gpu, cuda, ... Repeat it to compare devices [default: a hardware GPU, else the CPU]
    #[arg(long, value_name = "D")]
    device: Vec<String>,
    /// Run only the workloads whose name has this text. It may be repeated
    #[arg(long, value_name = "TEXT")]
    filter: Vec<String>,
    /// The workloads' sizes [default: large on a discrete GPU, else standard]
    #[arg(long, value_parser = ["standard", "large"])]
    size: Option<String>,
    /// Print the results as JSON
    #[arg(long)]
    json: bool,
    /// Be the new process that `start` times
    #[arg(long, hide = true, value_name = "D")]
    internal_start: Option<String>,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    if let Some(device) = &args.internal_start {
        say!("{}", start::child(&device.parse()?)?)?;
        return Ok(ExitCode::SUCCESS);
    }
    let results = run_workloads(args, &devices(&args.device)?)?;
    if args.json {
        terminal::print_json(&results)?;
    }
    Ok(if results.has_failures() { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

/// The named devices, each once, or else the default one.
fn devices(names: &[String]) -> Result<Vec<Device>> {
    let mut devices = Vec::new();
    for name in names {
        let device = name.parse()?;
        if !devices.contains(&device) {
            devices.push(device);
        }
    }
    Ok(if devices.is_empty() { vec![situ::default_device()?] } else { devices })
}

fn engines(devices: &[Device]) -> Vec<Box<dyn Engine>> {
    let start_arguments = &["bench", "--internal-start"];
    let engine = |device: &Device| Box::new(Situ { device: device.clone(), start_arguments }) as _;
    devices.iter().map(engine).collect()
}

fn run_workloads(args: &Args, devices: &[Device]) -> Result<Results> {
    let size = match args.size.as_deref() {
        Some("large") => Size::Large,
        Some(_) => Size::Standard,
        None => Size::of(devices),
    };
    let (suite, mut engines) = (Suite::new(size, &args.filter)?, engines(devices));
    let hardware: Vec<_> = engines.iter().map(|engine| engine.hardware()).collect();
    let table = suite.table(&hardware);
    let print = |line: &str| match args.json {
        true => Ok(()),
        false => say!("{}", terminal::escape(line.trim_end(), &[])),
    };
    for device in &hardware {
        print(&format!("{}: {}", device.name, device.description()))?;
    }
    print("")?;
    print(&table.header())?;
    let bar = terminal::progress("timing", suite.workloads().len());
    suite.run(&mut engines, Pace::default(), |results, rows| {
        bar.inc(1);
        Ok(bar.suspend(|| rows.iter().try_for_each(|row| print(&table.line(results, row))))?)
    })
}
