//! PyTorch, in a child process that runs `peers/pytorch.py`.

use std::ffi::{OsStr, OsString};
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};

use anyhow::{Context, Result, bail};
use situ_bench::{Engine, Hardware, Timer, Workload, cpu_threads, start};

pub const ON_CPU: &str = "torch:cpu";
pub const ON_CUDA: &str = "torch:cuda";

pub struct PyTorch {
    python: OsString,
    device: &'static str,
    /// Its version, and then its hardware.
    greeting: String,
    child: Child,
    requests: ChildStdin,
    answers: BufReader<ChildStdout>,
}

impl PyTorch {
    /// Starts the Python that `SITU_BENCH_PYTHON` names, or else the usual one if it has torch.
    pub fn find(device: &'static str) -> Result<Option<PyTorch>> {
        if let Some(python) = std::env::var_os("SITU_BENCH_PYTHON") {
            let started = PyTorch::start(&python, device, Stdio::inherit());
            return started.context("SITU_BENCH_PYTHON").map(Some);
        }
        let start = |python: &str| PyTorch::start(python.as_ref(), device, Stdio::null()).ok();
        Ok(["python3", "python"].into_iter().find_map(start))
    }

    fn start(python: &OsStr, device: &'static str, errors: Stdio) -> Result<PyTorch> {
        let mut command = command(python, device);
        let mut child =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(errors).spawn()?;
        let requests = child.stdin.take().context("no pipe to Python")?;
        let answers = BufReader::new(child.stdout.take().context("no pipe from Python")?);
        let (python, greeting) = (python.to_owned(), String::new());
        let mut pytorch = PyTorch { python, device, greeting, child, requests, answers };
        pytorch.greeting = pytorch.read_line()?;
        Ok(pytorch)
    }

    fn ask(&mut self, request: &str) -> Result<String> {
        writeln!(self.requests, "{request}").context("Python stopped")?;
        self.read_line()
    }

    fn read_line(&mut self) -> Result<String> {
        let mut line = String::new();
        if self.answers.read_line(&mut line)? == 0 {
            bail!("Python stopped; it needs numpy, and torch for {}", self.device);
        }
        match line.trim().strip_prefix("error ") {
            Some(reason) => bail!("{reason}"),
            None => Ok(line.trim().into()),
        }
    }
}

impl Engine for PyTorch {
    fn hardware(&self) -> Hardware {
        let (version, adapter) = self.greeting.split_once(' ').unwrap_or_default();
        let (name, driver) = (format!("torch:{}", self.device), format!("PyTorch {version}"));
        Hardware { name, adapter: adapter.into(), driver, ..Hardware::default() }
    }

    fn runs(&self, workload: &Workload) -> bool {
        !matches!(&*workload.name, start::WARM | "peak_fma")
    }

    fn prepare(&mut self, workload: &Workload) -> Result<Timer<'_>> {
        if start::is_start(workload) {
            let mut command = command(&self.python, self.device);
            command.args(workload.request());
            return start::timer(workload, command, start::Prints::Probes);
        }
        workload.check(&start::numbers(&self.ask(&workload.request().join(" "))?)?)?;
        Ok(Box::new(|runs| Ok(self.ask(&runs.to_string())?.parse()?)))
    }
}

impl Drop for PyTorch {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn command(python: &OsStr, device: &str) -> Command {
    let mut command = Command::new(python);
    command.args(["-c", include_str!("../peers/pytorch.py"), device]);
    command.env("SITU_BENCH_THREADS", cpu_threads().to_string());
    command
}
