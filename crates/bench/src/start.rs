//! Times new processes, from their start to a first result.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use situ::Device;
use tempfile::TempDir;

use crate::{Timer, Workload, workloads};

/// The workload whose processes find empty shader caches.
pub const COLD: &str = "start";
/// The workload whose processes find what an earlier one cached.
pub const WARM: &str = "start_warm";

/// Where Situ, and Mesa's and NVIDIA's drivers, keep compiled shaders and the results of tuning.
const CACHE_VARIABLES: [&str; 5] = [
    "SITU_CACHE",
    "XDG_CACHE_HOME",
    "MESA_SHADER_CACHE_DIR",
    "__GL_SHADER_DISK_CACHE_PATH",
    "CUDA_CACHE_PATH",
];

/// The line that a new process prints as soon as it is done.
#[derive(Clone, Copy, PartialEq)]
pub enum Prints {
    /// The probes of the product.
    Probes,
    /// An empty one, since it computes nothing.
    Nothing,
}

/// Whether a workload is timed in new processes.
pub fn is_start(workload: &Workload) -> bool {
    matches!(&*workload.name, COLD | WARM)
}

/// What Situ's new process does. It returns the line to print.
pub fn child(device: &Device) -> Result<String> {
    let probes = workloads::start().prepare(device)?()?.probes()?;
    Ok(probes.iter().map(|value| format!("{value} ")).collect())
}

/// A command that runs this program again.
pub fn this_program(arguments: &[&str]) -> Result<Command> {
    let mut command = Command::new(std::env::current_exe().context("cannot find this program")?);
    command.args(arguments);
    Ok(command)
}

/// The numbers in a line.
pub fn numbers(line: &str) -> Result<Vec<f64>> {
    let numbers: Result<_, _> = line.split_whitespace().map(str::parse).collect();
    numbers.with_context(|| format!("{:?} is not a line of numbers", line.trim()))
}

/// Times `command`, and checks what each process prints.
pub fn timer(workload: &Workload, mut command: Command, prints: Prints) -> Result<Timer<'static>> {
    let (is_warm, product) = (workload.name == WARM, workloads::start());
    let mut cache = TempDir::new()?;
    let mut once = move || {
        if !is_warm {
            cache = TempDir::new()?;
        }
        command.envs(CACHE_VARIABLES.map(|name| (name, cache.path())));
        let (seconds, line) = time_to_first_line(&mut command)?;
        if prints == Prints::Probes {
            product.check(&numbers(&line)?)?;
        }
        anyhow::Ok(seconds)
    };
    if is_warm {
        once()?;
    }
    Ok(Box::new(move |runs| (0..runs).map(|_| once()).sum()))
}

fn time_to_first_line(command: &mut Command) -> Result<(f64, String)> {
    let start = Instant::now();
    let mut child = command.stdout(Stdio::piped()).spawn().context("cannot start a process")?;
    let mut line = String::new();
    BufReader::new(child.stdout.as_mut().context("no pipe")?).read_line(&mut line)?;
    let seconds = start.elapsed().as_secs_f64();
    let status = child.wait()?;
    ensure!(status.success(), "a new process ended with {status}");
    Ok((seconds, line))
}
