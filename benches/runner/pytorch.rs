//! PyTorch on the CPU, in a child process that runs `peers/pytorch.py`.

use std::ffi::{OsStr, OsString};
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};

use situ_benches::Workload;

use crate::{Contestant, Result};

pub const ENGINE: &str = "PyTorch";

pub struct PyTorch {
    python: OsString,
    description: String,
    child: Child,
    requests: ChildStdin,
    answers: BufReader<ChildStdout>,
}

impl PyTorch {
    /// Starts the Python that `SITU_BENCH_PYTHON` names, or else the usual one if it has torch.
    pub fn find() -> Result<Option<PyTorch>> {
        if let Some(python) = std::env::var_os("SITU_BENCH_PYTHON") {
            let started = PyTorch::start(&python, Stdio::inherit());
            return Ok(Some(started.map_err(|error| format!("SITU_BENCH_PYTHON: {error}"))?));
        }
        let start = |python: &str| PyTorch::start(python.as_ref(), Stdio::null()).ok();
        Ok(["python3", "python"].into_iter().find_map(start))
    }

    fn start(python: &OsStr, errors: Stdio) -> Result<PyTorch> {
        let mut child =
            command(python).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(errors).spawn()?;
        let requests = child.stdin.take().ok_or("no pipe to Python")?;
        let answers = BufReader::new(child.stdout.take().ok_or("no pipe from Python")?);
        let (python, description) = (python.to_owned(), String::new());
        let mut pytorch = PyTorch { python, description, child, requests, answers };
        pytorch.description = format!("{} on {} threads", pytorch.read_line()?.trim(), threads());
        Ok(pytorch)
    }

    pub fn description(&self) -> &str {
        &self.description
    }

    /// A command that starts a new Python for one workload.
    pub fn fresh_command(&self, workload: &str) -> Command {
        let mut command = command(&self.python);
        command.arg(workload);
        command
    }

    pub fn contestant(&mut self, workload: &Workload) -> Result<Contestant<'_>> {
        workload.check(&self.ask(workload.name)?).map_err(|error| format!("PyTorch: {error}"))?;
        let time = Box::new(|runs: usize| self.ask(&runs.to_string()));
        Ok(Contestant { engine: ENGINE.into(), time })
    }

    fn ask(&mut self, request: &str) -> Result<Vec<f64>> {
        writeln!(self.requests, "{request}")?;
        numbers(&self.read_line()?)
    }

    fn read_line(&mut self) -> Result<String> {
        let mut line = String::new();
        match self.answers.read_line(&mut line)? {
            0 => Err("Python stopped; it needs torch and numpy".into()),
            _ => Ok(line),
        }
    }
}

impl Drop for PyTorch {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

pub fn numbers(line: &str) -> Result<Vec<f64>> {
    Ok(line.split_whitespace().map(str::parse).collect::<Result<_, _>>()?)
}

fn command(python: &OsStr) -> Command {
    let mut command = Command::new(python);
    command.args(["-c", include_str!("../peers/pytorch.py")]);
    command.env("SITU_BENCH_THREADS", threads().to_string());
    command
}

/// As many as Situ's CPU back end uses.
fn threads() -> usize {
    let chosen = std::env::var("SITU_CPU_THREADS").ok().and_then(|text| text.parse().ok());
    let all = || std::thread::available_parallelism().map_or(1, usize::from);
    chosen.filter(|&count| count > 0).unwrap_or_else(all)
}
