//! Shaders run in a child process, since ending that is the only sure way to stop one.
//!
//! Each request and each answer is a line of JSON. Buffers pass through files.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{self, Child, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;
use std::{fs, thread};

use anyhow::{Context, Result, anyhow, bail};
use serde::{Deserialize, Serialize};
use situ::__private::run_shader;
use situ::{DType, Device, Tensor};

use crate::terminal::say;

/// How long a device may take to open, which is no fault of the shader's.
const OPENING_SECONDS: f64 = 120.0;

/// The device's clock is exact, so a sample needs no more runs than this however short they are.
const MAX_RUNS: usize = 32;

/// A shader with the bindings that [`run_shader`] wants.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Launch {
    pub name: String,
    pub wgsl: String,
    pub groups: [u32; 3],
    pub uniform: Vec<u32>,
    pub inputs: Vec<PathBuf>,
    pub outputs: Vec<Output>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Output {
    pub start: PathBuf,
    /// If so, every timed run starts from `start` again: a sort must not be timed on sorted data.
    pub is_read: bool,
}

#[derive(Serialize, Deserialize)]
enum Request {
    /// Runs once, and writes each output to one of these files.
    Run(Launch, Vec<PathBuf>),
    /// Gets the seconds of so many runs.
    Time(Launch, usize),
}

type Answer = Result<f64, String>;

/// The lines of a pipe. `at_end` is called when it closes.
fn lines(pipe: impl Read + Send + 'static, at_end: fn()) -> Receiver<String> {
    let (sender, receiver) = mpsc::channel();
    thread::spawn(move || {
        let _ = BufReader::new(pipe).lines().map_while(Result::ok).try_for_each(|x| sender.send(x));
        at_end();
    });
    receiver
}

/// The parent's end. It starts a new child whenever it has had to end one.
pub struct Worker {
    device: String,
    limit: f64,
    child: Option<Running>,
}

struct Running(Child, Receiver<String>);

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

impl Running {
    fn answer(&mut self, seconds: f64) -> Result<Answer> {
        match self.1.recv_timeout(Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX)) {
            Ok(line) => {
                serde_json::from_str(&line).with_context(|| format!("the driver said {line:?}"))
            }
            Err(RecvTimeoutError::Timeout) => bail!(
                "it was stopped at the time limit of {seconds} s; look for a loop that never ends, \
                 or raise --time-limit"
            ),
            Err(_) => bail!("the process that ran it ended with {}", self.0.wait()?),
        }
    }
}

impl Worker {
    pub fn new(device: &Device, limit: f64) -> Worker {
        Worker { device: device.to_string(), limit, child: None }
    }

    /// The outputs of one run.
    pub fn run(&mut self, launch: &Launch, folder: &Path) -> Result<Vec<Vec<u8>>> {
        let paths = (0..launch.outputs.len()).map(|index| folder.join(format!("output{index}")));
        let paths: Vec<_> = paths.collect();
        self.ask(&Request::Run(launch.clone(), paths.clone()))?;
        Ok(paths.iter().map(fs::read).collect::<io::Result<_>>()?)
    }

    pub fn time(&mut self, launch: &Launch, runs: usize) -> Result<f64> {
        self.ask(&Request::Time(launch.clone(), runs))
    }

    fn ask(&mut self, request: &Request) -> Result<f64> {
        let mut running = self.child.take().map_or_else(|| self.start(), Ok)?;
        let pipe = running.0.stdin.as_mut().context("no pipe")?;
        writeln!(pipe, "{}", serde_json::to_string(request)?).context("the worker has ended")?;
        let answer = running.answer(self.limit)?;
        // A failure may have lost the device, and on CUDA only a new process gets it back.
        self.child = answer.is_ok().then_some(running);
        answer.map_err(|error| anyhow!(error))
    }

    fn start(&self) -> Result<Running> {
        let mut command = situ_bench::start::this_program(&["bench", "--internal-worker"])?;
        command.arg(&self.device).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = command.spawn().context("cannot start a process")?;
        let answers = lines(child.stdout.take().context("no pipe")?, || ());
        let mut running = Running(child, answers);
        let opened =
            running.answer(OPENING_SECONDS).and_then(|x| x.map_err(|error| anyhow!(error)));
        opened.with_context(|| format!("cannot open {}", self.device)).map(|_| running)
    }
}

/// The child's end.
pub fn serve(device: &Device) -> Result<()> {
    let answer = |answer: Result<f64>| {
        let answer: Answer = answer.map_err(|error| format!("{error:#}"));
        anyhow::Ok(say!("{}", serde_json::to_string(&answer)?)?)
    };
    // Without its parent, nothing would stop a shader that never ends.
    let requests = lines(io::stdin(), || process::exit(0));
    answer(device.reopen().map(|()| 0.0).map_err(Into::into))?;
    let mut bench = Bench { device, tensors: HashMap::new() };
    for request in requests {
        let outcome = match serde_json::from_str(&request)? {
            Request::Run(launch, paths) => bench.run(&launch, &paths).map(|()| 0.0),
            Request::Time(launch, runs) => bench.time(&launch, runs),
        };
        answer(outcome)?;
    }
    Ok(())
}

struct Bench<'a> {
    device: &'a Device,
    /// The buffers of the last launch, by their files.
    tensors: HashMap<PathBuf, Tensor>,
}

impl Bench<'_> {
    /// A launch's inputs, and the starts of its outputs.
    fn load(&mut self, launch: &Launch) -> Result<[Vec<Tensor>; 2]> {
        let starts = launch.outputs.iter().map(|output| &output.start);
        let paths: Vec<_> = launch.inputs.iter().chain(starts).collect();
        self.tensors.retain(|path, _| paths.contains(&path));
        for &path in &paths {
            if !self.tensors.contains_key(path) {
                let bytes = fs::read(path)?;
                let tensor =
                    Tensor::from_bytes(&bytes, DType::U32, [bytes.len() / 4], self.device)?;
                tensor.block_until_ready()?;
                self.tensors.insert(path.clone(), tensor);
            }
        }
        let mut inputs: Vec<_> = paths.iter().map(|&path| self.tensors[path].clone()).collect();
        let starts = inputs.split_off(launch.inputs.len());
        Ok([inputs, starts])
    }

    fn run(&mut self, launch: &Launch, paths: &[PathBuf]) -> Result<()> {
        let [inputs, starts] = self.load(launch)?;
        for (output, path) in launch.on(&inputs, starts)?.iter().zip(paths) {
            fs::write(path, output.to_bytes()?)?;
        }
        Ok(())
    }

    fn time(&mut self, launch: &Launch, runs: usize) -> Result<f64> {
        let [inputs, starts] = self.load(launch)?;
        let (_, profile) = self.device.profile(|| {
            (0..runs.min(MAX_RUNS)).try_fold(starts.clone(), |mut outputs, _| {
                for (index, _) in launch.outputs.iter().enumerate().filter(|(_, x)| x.is_read) {
                    outputs[index] = starts[index].clone();
                }
                let outputs = launch.on(&inputs, outputs)?;
                self.device.submit().map(|_| outputs)
            })
        })?;
        // The other rows are the copies of the outputs' starts.
        let row = profile.rows().iter().find(|row| row.name() == launch.label());
        let row = row.context("the device did not time it")?;
        // A clock's tick may be longer than the shader.
        Ok((row.time().as_secs_f64() / row.calls() as f64).max(1e-9) * runs as f64)
    }
}

impl Launch {
    /// A name that none of Situ's own kernels has.
    fn label(&self) -> String {
        format!("fn {}", self.name)
    }

    fn on(&self, inputs: &[Tensor], starts: Vec<Tensor>) -> situ::Result<Vec<Tensor>> {
        run_shader(&self.label(), &self.wgsl, &self.uniform, inputs, &starts, self.groups)
    }
}
