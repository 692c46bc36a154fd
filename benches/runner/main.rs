//! `cargo bench`: times each workload on each device, interleaved with its peers, and checks it.

mod bare_wgpu;
mod pytorch;
mod report;
mod start;

use std::io::{self, Write};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use situ::{Device, DeviceKind};
use situ_benches::{Job, WORKLOADS, Workload};

use crate::bare_wgpu::Gpu;
use crate::pytorch::PyTorch;
use crate::report::Row;

type Result<T, E = Box<dyn std::error::Error>> = std::result::Result<T, E>;

const USAGE: &str = "usage: cargo bench -- [NAME...] [--device D]... [--rounds N] [--no-peers]";

/// About how long a contestant runs before the next has its turn.
const TURN_SECONDS: f64 = 0.08;

/// Time for the last contestant's threads to stop spinning.
const PAUSE: Duration = Duration::from_millis(15);

struct Options {
    /// A workload runs if its name contains one of these.
    names: Vec<String>,
    devices: Vec<Device>,
    rounds: usize,
    peers: bool,
}

/// One engine's version of a workload, checked and ready to time.
struct Contestant<'a> {
    engine: String,
    /// Returns the seconds that each of so many runs took.
    time: Box<dyn FnMut(usize) -> Result<Vec<f64>> + 'a>,
}

impl<'a> Contestant<'a> {
    /// `once` does the work one time, and returns its seconds.
    fn new(engine: impl ToString, mut once: impl FnMut() -> Result<f64> + 'a) -> Self {
        let time = Box::new(move |runs| (0..runs).map(|_| once()).collect());
        Contestant { engine: engine.to_string(), time }
    }

    fn checked(engine: impl ToString, workload: &Workload, mut job: Job) -> Result<Self> {
        workload.check(&job()?.probes()?)?;
        Ok(Contestant::new(engine, move || seconds(|| Ok(job().map(drop)?))))
    }
}

fn seconds(work: impl FnOnce() -> Result<()>) -> Result<f64> {
    let start = Instant::now();
    work()?;
    Ok(start.elapsed().as_secs_f64())
}

fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let result = match &arguments[..] {
        [flag, role, device] if flag == start::CHILD_FLAG => start::child(role, device),
        _ => parse(arguments).and_then(|options| run(&options)),
    };
    result.map_or_else(
        |error| {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

fn parse(arguments: Vec<String>) -> Result<Options> {
    let mut options = Options { names: Vec::new(), devices: Vec::new(), rounds: 5, peers: true };
    let mut arguments = arguments.into_iter();
    while let Some(argument) = arguments.next() {
        match argument.as_str() {
            "--device" => options.devices.push(arguments.next().ok_or(USAGE)?.parse()?),
            "--rounds" => {
                let rounds = arguments.next().and_then(|text| text.parse().ok());
                options.rounds = rounds.filter(|&rounds| rounds > 0).ok_or(USAGE)?;
            }
            "--no-peers" => options.peers = false,
            // Cargo adds this one.
            "--bench" => {}
            name if WORKLOADS.iter().any(|workload| workload.name.contains(name)) => {
                options.names.push(argument);
            }
            _ => {
                let names: Vec<_> = WORKLOADS.iter().map(|workload| workload.name).collect();
                return Err(format!("{USAGE}\nnames: {}", names.join(" ")).into());
            }
        }
    }
    if options.devices.is_empty() {
        options.devices.push(Device::cpu());
        options.devices.extend(situ::devices_of(DeviceKind::Gpu).into_iter().take(1));
    }
    Ok(options)
}

fn run(options: &Options) -> Result<()> {
    let mut out = io::stdout();
    for device in &options.devices {
        let info = device.info();
        writeln!(out, "{device}: {} {}", info.adapter, info.driver)?;
    }
    let mut pytorch = None;
    if options.peers && options.devices.contains(&Device::cpu()) {
        pytorch = PyTorch::find()?;
        let missing = "no Python with torch was found; SITU_BENCH_PYTHON can name one";
        writeln!(out, "PyTorch: {}", pytorch.as_ref().map_or(missing, PyTorch::description))?;
    }
    writeln!(out, "\n{}", report::HEADER)?;
    let mut rows = Vec::new();
    for workload in &WORKLOADS {
        if options.names.is_empty() || options.names.iter().any(|n| workload.name.contains(n)) {
            let contestants = contestants(workload, options, pytorch.as_mut())?;
            let row = Row { workload, medians: race(contestants, options.rounds)? };
            write!(out, "{row}")?;
            rows.push(row);
        }
    }
    Ok(write!(out, "{}", report::targets(&rows))?)
}

fn contestants<'a>(
    workload: &'static Workload,
    options: &Options,
    pytorch: Option<&'a mut PyTorch>,
) -> Result<Vec<Contestant<'a>>> {
    let gpu = options.devices.iter().find(|device| **device != Device::cpu());
    let peer_gpu = gpu.filter(|_| options.peers);
    if workload.name == start::WORKLOAD {
        return Ok(start::contestants(&options.devices, peer_gpu, pytorch.as_deref()));
    }
    let mut all = Vec::new();
    for device in &options.devices {
        let situ = || Contestant::checked(device, workload, workload.prepare(device)?);
        all.push(situ().map_err(|error| format!("on {device}: {error}"))?);
    }
    if let Some(pytorch) = pytorch {
        all.push(pytorch.contestant(workload)?);
    }
    if let Some(device) = peer_gpu.filter(|_| workload.name == "matmul1024") {
        all.push(Gpu::open(&device.info().adapter)?.textbook_matmul(workload)?);
    }
    Ok(all)
}

/// Lets the contestants take turns, so that a change in the machine's load hits them all.
fn race(mut contestants: Vec<Contestant>, rounds: usize) -> Result<Vec<(String, f64)>> {
    let mut samples = vec![Vec::new(); contestants.len()];
    let mut runs = vec![1; contestants.len()];
    for _ in 0..rounds {
        for ((contestant, samples), runs) in contestants.iter_mut().zip(&mut samples).zip(&mut runs)
        {
            std::thread::sleep(PAUSE);
            let mut times = (contestant.time)(*runs)?;
            if *runs == 1 && times[0] < TURN_SECONDS / 2.0 {
                // This first run, on cold caches, only shows how many fit in a turn.
                *runs = ((TURN_SECONDS / times[0]) as usize).min(1000);
                times = (contestant.time)(*runs)?;
            }
            samples.extend(times);
        }
    }
    let median = |mut samples: Vec<f64>| {
        samples.sort_by(f64::total_cmp);
        samples[samples.len() / 2]
    };
    let engines = contestants.into_iter().map(|contestant| contestant.engine);
    Ok(engines.zip(samples.into_iter().map(median)).collect())
}
