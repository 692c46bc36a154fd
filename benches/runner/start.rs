//! Times new processes, from their start to a first result.

use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Instant;
use std::{env, fs};

use situ::Device;
use situ_benches::{WORKLOADS, Workload};

use crate::bare_wgpu::Gpu;
use crate::pytorch::{self, PyTorch};
use crate::{Contestant, Result};

pub const WORKLOAD: &str = "start";
pub const CHILD_FLAG: &str = "--child";

/// The contestant that opens a device with wgpu alone, and computes nothing.
pub const BARE_DEVICE: &str = "bare device";

/// Where Mesa's and NVIDIA's drivers keep compiled shaders.
const CACHE_VARIABLES: [&str; 3] =
    ["XDG_CACHE_HOME", "MESA_SHADER_CACHE_DIR", "__GL_SHADER_DISK_CACHE_PATH"];

fn workload() -> &'static Workload {
    WORKLOADS.iter().find(|workload| workload.name == WORKLOAD).expect("it is in the list")
}

/// What the new process does. It prints one line as soon as it has its result.
pub fn child(role: &str, device: &str) -> Result<()> {
    if role == BARE_DEVICE {
        let _gpu = Gpu::open(device)?;
        println!();
    } else {
        let probes = workload().prepare(&device.parse()?)?()?.probes()?;
        println!("{}", probes.iter().map(|value| format!("{value} ")).collect::<String>());
    }
    Ok(())
}

pub fn contestants(
    devices: &[Device],
    peer_gpu: Option<&Device>,
    pytorch: Option<&PyTorch>,
) -> Vec<Contestant<'static>> {
    let this_program = |role: &str, device: &str| {
        let mut command = Command::new(env::current_exe().unwrap_or_default());
        command.args([CHILD_FLAG, role, device]);
        command
    };
    let mut all = Vec::new();
    for device in devices {
        let name = device.to_string();
        all.push(contestant(&name, this_program("situ", &name), false));
        if *device != Device::cpu() {
            all.push(contestant(&format!("{name} warm"), this_program("situ", &name), true));
        }
    }
    if let Some(device) = peer_gpu {
        all.push(contestant(BARE_DEVICE, this_program(BARE_DEVICE, &device.info().adapter), false));
    }
    if let Some(pytorch) = pytorch {
        all.push(contestant(pytorch::ENGINE, pytorch.fresh_command(WORKLOAD), false));
    }
    all
}

fn contestant(engine: &str, mut command: Command, warm: bool) -> Contestant<'static> {
    let has_result = engine != BARE_DEVICE;
    Contestant::new(engine, move || {
        let cache = EmptyFolder::new()?;
        command.envs(CACHE_VARIABLES.map(|name| (name, &cache.0)));
        if warm {
            time_to_first_line(&mut command)?;
        }
        let (seconds, line) = time_to_first_line(&mut command)?;
        if has_result {
            workload().check(&pytorch::numbers(&line)?)?;
        }
        Ok(seconds)
    })
}

fn time_to_first_line(command: &mut Command) -> Result<(f64, String)> {
    let start = Instant::now();
    let mut child = command.stdout(Stdio::piped()).spawn()?;
    let mut line = String::new();
    BufReader::new(child.stdout.as_mut().ok_or("no pipe")?).read_line(&mut line)?;
    let seconds = start.elapsed().as_secs_f64();
    match child.wait()? {
        status if status.success() => Ok((seconds, line)),
        status => Err(format!("a new process ended with {status}").into()),
    }
}

/// A folder that is deleted when dropped.
struct EmptyFolder(PathBuf);

impl EmptyFolder {
    fn new() -> Result<EmptyFolder> {
        let path = env::temp_dir().join(format!("situ-bench-{}", std::process::id()));
        fs::create_dir(&path)?;
        Ok(EmptyFolder(path))
    }
}

impl Drop for EmptyFolder {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.0);
    }
}
