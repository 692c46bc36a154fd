//! `cargo bench`: the benchmark on each device, interleaved with its peers.

mod bare_wgpu;
mod peer;

use std::ffi::OsString;
use std::fs;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::Parser;
use situ::{AdapterType, Device, DeviceKind};
use situ_bench::{Engine, Pace, Situ, Size, Suite, start};
use situ_compare::{Contest, Page, verdicts};

use crate::bare_wgpu::{BareWgpu, Gpu};
use crate::peer::Peer;

/// Times Situ beside PyTorch, bare wgpu and other peers, and checks every result.
#[derive(Parser)]
struct Args {
    /// Run only the workloads whose name has one of these
    names: Vec<String>,
    /// Where Situ runs. It may be repeated [default: the CPU and the first GPU]
    #[arg(long, value_name = "D")]
    device: Vec<String>,
    /// The workloads' sizes. It may be repeated [default: large if every device is a discrete GPU]
    #[arg(long, value_parser = ["standard", "large", "awkward", "everyday", "algebra", "tenfold"])]
    size: Vec<String>,
    /// How many turns each engine has
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u16).range(1..))]
    rounds: u16,
    /// One more peer, such as those that `benches/peers/run` builds. It may be repeated
    #[arg(long, num_args = 2, value_names = ["PROGRAM", "DEVICE"])]
    peer: Vec<OsString>,
    /// Time Situ alone
    #[arg(long)]
    no_peers: bool,
    /// Also write the results there, as `situ bench --json` prints them
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// Also write them there as a page of charts
    #[arg(long, value_name = "FILE.html")]
    report: Option<PathBuf>,
    /// Also write their tables into this page of the manual, and their chart beside it
    #[arg(long, value_name = "FILE.md")]
    page: Option<PathBuf>,
    /// Cargo adds this one
    #[arg(long, hide = true)]
    bench: bool,
    /// Be a new process of Situ on this device
    #[arg(long, hide = true)]
    start: Option<String>,
    /// Be a new process that only opens this adapter
    #[arg(long, hide = true)]
    open: Option<String>,
}

fn main() -> ExitCode {
    run(&Args::parse()).unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::FAILURE
    })
}

fn run(args: &Args) -> Result<ExitCode> {
    if let Some(device) = &args.start {
        println!("{}", start::child(&device.parse()?)?);
    } else if let Some(adapter) = &args.open {
        let _gpu = Gpu::open(adapter)?;
        println!();
    } else {
        return compare(args);
    }
    Ok(ExitCode::SUCCESS)
}

fn compare(args: &Args) -> Result<ExitCode> {
    let mut devices: Vec<Device> =
        args.device.iter().map(|name| name.parse()).collect::<Result<_, _>>()?;
    if devices.is_empty() {
        devices.push(Device::cpu());
        devices.extend(situ::devices_of(DeviceKind::Gpu).into_iter().take(1));
    }
    let mut sizes: Vec<Size> = args.size.iter().map(|name| Size::named(name)).collect();
    if sizes.is_empty() {
        sizes.push(Size::of(&devices));
    }
    let suite = Suite::new(&sizes, &args.names)?;
    let page = args.page.as_deref().map(Page::at).transpose()?;
    let situ = |device: &Device| Situ { device: device.clone(), start_arguments: &["--start"] };
    let mut engines: Vec<_> = devices.iter().map(|device| Box::new(situ(device)) as _).collect();
    if !args.no_peers {
        engines.extend(peers(&devices, &args.peer)?);
    }

    let hardware: Vec<_> = engines.iter().map(|engine| engine.hardware()).collect();
    let (table, mut out) = (suite.table(&hardware), io::stdout());
    for device in &hardware {
        writeln!(out, "{}: {}", device.name, device.description())?;
    }
    writeln!(out, "\n{}   Situ's speed over a peer's", table.header())?;
    let pace = Pace { rounds: args.rounds.into(), ..Pace::default() };
    let results = suite.run(&mut engines, pace, |results, rows| {
        for row in rows {
            let contest = Contest::of(results, &row.device);
            let ratios = contest.map(|contest| contest.speeds(&row.name)).unwrap_or_default();
            writeln!(out, "{}", format!("{} {ratios}", table.line(results, row)).trim_end())?;
        }
        Ok(())
    })?;
    let software = devices.iter().filter(|x| x.info().adapter_type == AdapterType::Software);
    write!(out, "{}", verdicts(&results, &software.map(Device::to_string).collect::<Vec<_>>()))?;
    let files = [(&args.json, serde_json::to_string(&results)?), (&args.report, results.page(&[]))];
    for (path, text) in files {
        let Some(path) = path else { continue };
        fs::write(path, text).with_context(|| format!("cannot write {}", path.display()))?;
    }
    page.map(|page| page.write(&results)).transpose()?;
    // What a peer cannot do is a result, and no fault of this run.
    let is_situ = |name: &str| Contest::of(&results, name).is_some();
    let has_failed = results.results.iter().any(|row| row.error.is_some() && is_situ(&row.device));
    Ok(if has_failed { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

/// The engines to compare with Situ on these devices. `named` has pairs of a program and a device.
fn peers(devices: &[Device], named: &[OsString]) -> Result<Vec<Box<dyn Engine>>> {
    let is_nvidia = |device: &Device| {
        device.kind() == DeviceKind::Cuda
            || device.info().adapter_type == AdapterType::Discrete
                && device.info().driver.contains("NVIDIA")
    };
    let wanted =
        [("cpu", devices.contains(&Device::cpu())), ("cuda", devices.iter().any(is_nvidia))];
    let mut peers: Vec<Box<dyn Engine>> = Vec::new();
    for (device, _) in wanted.into_iter().filter(|(_, is_wanted)| *is_wanted) {
        match Peer::pytorch(device)? {
            Some(pytorch) => peers.push(Box::new(pytorch)),
            None => eprintln!("note: no Python has torch for {device}; set SITU_BENCH_PYTHON"),
        }
    }
    for pair in named.chunks(2) {
        peers.push(Box::new(Peer::of(&pair[0], &pair[1])?));
    }
    if let Some(gpu) = devices.iter().find(|device| device.kind() == DeviceKind::Gpu) {
        peers.push(Box::new(BareWgpu(gpu.clone())));
    }
    Ok(peers)
}
