//! Another engine, in a child process. Its program takes a device as its argument.
//!
//! It first prints four fields with tabs between them: its name, its version, its hardware, and
//! the twins and dtypes that it knows. Then it answers each line. A [`Workload::request`] prepares
//! that workload and gets the probes of its result. A number gets the seconds that so many runs
//! take. A failure gets `error` and the reason.
//!
//! With a request after the device in its arguments, it only answers that one.

use std::ffi::{OsStr, OsString};
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};

use anyhow::{Context, Result, bail};
use situ_bench::{Engine, Hardware, Timer, Workload, cpu_threads, start};

const PYTHON: &str = "SITU_BENCH_PYTHON";

pub struct Peer {
    /// The program and its arguments.
    words: Vec<OsString>,
    hardware: Hardware,
    known: Vec<String>,
    child: Child,
    requests: ChildStdin,
    answers: BufReader<ChildStdout>,
}

impl Peer {
    /// Starts a program, or a Python script.
    pub fn of(program: &OsStr, device: &OsStr) -> Result<Peer> {
        let mut words = vec![program.into(), device.into()];
        if program.as_encoded_bytes().ends_with(b".py") {
            words.insert(0, std::env::var_os(PYTHON).unwrap_or("python3".into()));
        }
        let started = Peer::start(words, Stdio::inherit());
        started.with_context(|| format!("cannot start the peer {}", program.display()))
    }

    /// Starts the Python that `SITU_BENCH_PYTHON` names, or else the usual one if it has torch.
    pub fn pytorch(device: &str) -> Result<Option<Peer>> {
        let start = |python: OsString, errors| {
            let script = include_str!("../peers/pytorch.py");
            Peer::start(vec![python, "-c".into(), script.into(), device.into()], errors)
        };
        if let Some(python) = std::env::var_os(PYTHON) {
            let advice = || format!("{PYTHON} needs numpy, and torch for {device}");
            return start(python, Stdio::inherit()).with_context(advice).map(Some);
        }
        Ok(["python3", "python"].into_iter().find_map(|x| start(x.into(), Stdio::null()).ok()))
    }

    fn start(words: Vec<OsString>, errors: Stdio) -> Result<Peer> {
        let mut child =
            command(&words).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(errors).spawn()?;
        let requests = child.stdin.take().context("no pipe to it")?;
        let answers = BufReader::new(child.stdout.take().context("no pipe from it")?);
        let (hardware, known) = Default::default();
        let mut peer = Peer { words, hardware, known, child, requests, answers };
        let greeting = peer.read_line()?;
        let [name, driver, adapter, known] = greeting.split('\t').collect::<Vec<_>>()[..] else {
            bail!("{greeting:?} is not a peer's greeting");
        };
        let [name, driver, adapter] = [name, driver, adapter].map(String::from);
        peer.hardware = Hardware { name, adapter, driver, ..Hardware::default() };
        peer.known = known.split(' ').map(String::from).collect();
        Ok(peer)
    }

    fn ask(&mut self, request: &str) -> Result<String> {
        writeln!(self.requests, "{request}").context("it stopped")?;
        self.read_line()
    }

    fn read_line(&mut self) -> Result<String> {
        let mut line = String::new();
        if self.answers.read_line(&mut line)? == 0 {
            bail!("it stopped");
        }
        match line.trim().strip_prefix("error ") {
            Some(reason) => bail!("{reason}"),
            None => Ok(line.trim().into()),
        }
    }
}

impl Engine for Peer {
    fn hardware(&self) -> Hardware {
        self.hardware.clone()
    }

    fn runs(&self, workload: &Workload) -> bool {
        let caches_shaders = self.hardware.name.ends_with(":gpu");
        workload.request()[..2].iter().all(|word| self.known.contains(word))
            && (workload.name != start::WARM || caches_shaders)
    }

    fn prepare(&mut self, workload: &Workload) -> Result<Timer<'_>> {
        if start::is_start(workload) {
            let mut command = command(&self.words);
            command.args(workload.request());
            return start::timer(workload, command, start::Prints::Probes);
        }
        workload.check(&start::numbers(&self.ask(&workload.request().join(" "))?)?)?;
        Ok(Box::new(|runs| Ok(self.ask(&runs.to_string())?.parse()?)))
    }
}

impl Drop for Peer {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn command(words: &[OsString]) -> Command {
    let (mut command, threads) = (Command::new(&words[0]), cpu_threads().to_string());
    command.args(&words[1..]);
    command.envs(["SITU_BENCH_THREADS", "RAYON_NUM_THREADS"].map(|name| (name, &threads)));
    command
}
