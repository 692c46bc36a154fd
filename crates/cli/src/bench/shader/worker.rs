//! Shaders run in a child process, since ending that is the only sure way to stop one.
//!
//! Each request and each answer is a line of JSON. Buffers pass through files.

use std::cell::RefCell;
use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{self, Child, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use anyhow::{Context, Result, anyhow, bail};
use pollster::block_on;
use serde::{Deserialize, Serialize};
use situ::{Device, DeviceKind};
use situ_shader_bench::{Blob, Gpu, Launch, Runner};
use situ_wgpu::Limits;
use tempfile::TempDir;

use super::cuda::Cuda;
use crate::terminal::say;

/// How long a device may take to open, which is no fault of the shader's.
const OPENING_SECONDS: f64 = 120.0;

/// The device's clock is exact, so a sample needs no more runs than this however short they are.
const MAX_RUNS: usize = 32;

#[derive(Serialize, Deserialize)]
struct Request {
    launch: Launch,
    /// Where the contents of the resources are, and where those of the outputs go.
    folder: PathBuf,
    /// How many runs to time. Without it, one is made for its outputs.
    runs: Option<usize>,
}

/// The seconds of each pass.
type Answer = Result<Vec<f64>, String>;

fn start_path(folder: &Path, blob: &Blob) -> PathBuf {
    folder.join(format!("{:016x}", blob.hash))
}

fn output_path(folder: &Path, index: usize) -> PathBuf {
    folder.join(format!("output{index}"))
}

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
    child: RefCell<Option<Running>>,
    folder: TempDir,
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
                 give --input or --range to any buffer that bounds one, or raise --time-limit"
            ),
            Err(_) => bail!("the process that ran it ended with {}", self.0.wait()?),
        }
    }
}

impl Runner for Worker {
    fn name(&self) -> &str {
        &self.device
    }

    fn run<'a>(&'a self, launch: &'a Launch) -> situ_shader_bench::Running<'a> {
        Box::pin(async {
            self.ask(launch, None)?;
            let read = |index| fs::read(output_path(self.folder.path(), index));
            Ok((0..launch.outputs.len()).map(read).collect::<io::Result<_>>()?)
        })
    }
}

impl Worker {
    pub fn new(device: &Device, limit: f64) -> Result<Worker> {
        let folder = TempDir::new().context("cannot make a temporary folder")?;
        Ok(Worker { device: device.to_string(), limit, child: RefCell::new(None), folder })
    }

    /// The mean seconds of each pass, over up to so many runs.
    pub fn time(&self, launch: &Launch, runs: usize) -> Result<Vec<f64>> {
        self.ask(launch, Some(runs.min(MAX_RUNS)))
    }

    fn ask(&self, launch: &Launch, runs: Option<usize>) -> Result<Vec<f64>> {
        let folder = self.folder.path();
        for start in launch.resources.iter().map(|resource| &resource.start) {
            let path = start_path(folder, start);
            if !path.exists() {
                fs::write(&path, &*start.bytes)
                    .with_context(|| format!("cannot write {}", path.display()))?;
            }
        }
        let request = Request { launch: launch.clone(), folder: folder.into(), runs };
        let mut running = self.child.take().map_or_else(|| self.start(), Ok)?;
        let pipe = running.0.stdin.as_mut().context("no pipe")?;
        writeln!(pipe, "{}", serde_json::to_string(&request)?).context("the worker has ended")?;
        let answer = running.answer(self.limit)?;
        // A failure may have lost the device, and on CUDA only a new process gets it back.
        self.child.replace(answer.is_ok().then_some(running));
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
    let answer = |answer: Result<Vec<f64>>| {
        let answer: Answer = answer.map_err(|error| format!("{error:#}"));
        anyhow::Ok(say!("{}", serde_json::to_string(&answer)?)?)
    };
    // Without its parent, nothing would stop a shader that never ends.
    let requests = lines(io::stdin(), || process::exit(0));
    let mut server = match Server::open(device) {
        Ok(server) => server,
        Err(error) => return answer(Err(error)),
    };
    answer(Ok(Vec::new()))?;
    requests.iter().try_for_each(|request| answer(server.answer(serde_json::from_str(&request)?)))
}

enum Backend {
    Wgpu(Gpu),
    Cuda(Cuda),
}

struct Server {
    backend: Backend,
    /// The contents of the last launch's resources, by their hashes.
    blobs: HashMap<u64, Arc<Vec<u8>>>,
}

impl Server {
    fn open(device: &Device) -> Result<Server> {
        let backend = match device.kind() {
            DeviceKind::Cuda => Backend::Cuda(Cuda::open(device)?),
            _ => Backend::Wgpu(block_on(open_gpu(device))?),
        };
        Ok(Server { backend, blobs: HashMap::new() })
    }

    fn answer(&mut self, Request { mut launch, folder, runs }: Request) -> Result<Vec<f64>> {
        let known = std::mem::take(&mut self.blobs);
        for start in launch.resources.iter_mut().map(|resource| &mut resource.start) {
            start.bytes = match known.get(&start.hash) {
                Some(bytes) => bytes.clone(),
                None => fs::read(start_path(&folder, start))?.into(),
            };
            self.blobs.insert(start.hash, start.bytes.clone());
        }
        let outputs = match (&mut self.backend, runs) {
            (Backend::Wgpu(gpu), Some(runs)) => return block_on(gpu.time(&launch, runs)),
            (Backend::Cuda(cuda), Some(runs)) => return cuda.time(&launch, runs),
            (Backend::Wgpu(gpu), None) => block_on(gpu.run(&launch))?,
            (Backend::Cuda(cuda), None) => cuda.run(&launch)?,
        };
        for (index, bytes) in outputs.iter().enumerate() {
            fs::write(output_path(&folder, index), bytes)?;
        }
        Ok(Vec::new())
    }
}

/// Opens the adapter of `device` once more, with the features that textures need.
async fn open_gpu(device: &Device) -> Result<Gpu> {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    let info = device.info();
    let mut alike = situ_wgpu::discover().await.adapters;
    alike.retain(|x| x.name == info.adapter && format!("{:?}", x.api) == format!("{:?}", info.api));
    let gpus = situ::devices_of(DeviceKind::Gpu);
    let twins = gpus.iter().take(device.index()).filter(|earlier| earlier.info() == info).count();
    let adapter = alike.get(twins).or(alike.last()).context("its adapter is gone")?;
    let is_held = env::var("SITU_GPU_LIMITS").is_ok_and(|limits| !limits.trim().is_empty());
    let limits = if is_held { Limits::WebGpu } else { Limits::Adapter };
    Gpu::open(&device.to_string(), adapter, limits, || START.elapsed().as_secs_f64()).await
}
