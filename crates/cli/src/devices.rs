//! `situ devices`: what Situ can run on.

use anyhow::Result;
use indicatif::BinaryBytes;
use serde::Serialize;
use situ::{Device, DeviceKind};

use crate::terminal::{self, say};

#[derive(clap::Args)]
pub struct Args {
    /// Print {"devices": [...], "cuda_libraries": [...]}
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Output {
    devices: Vec<Description>,
    cuda_libraries: Vec<Library>,
}

#[derive(Serialize)]
struct Library {
    name: String,
    version: Option<String>,
    problem: Option<String>,
}

#[derive(Serialize)]
struct Description {
    name: String,
    api: String,
    adapter: String,
    driver: String,
    r#type: String,
    max_buffer_bytes: u64,
    max_binding_bytes: u64,
    dtypes: Vec<String>,
    seed: u64,
    default: bool,
}

pub fn run(args: &Args) -> Result<()> {
    if !args.json {
        return print();
    }
    let describe = |library: &situ::cuda::Library| Library {
        name: library.name().into(),
        version: library.version().map(Into::into),
        problem: library.problem().map(Into::into),
    };
    let cuda_libraries = situ::cuda::libraries().iter().map(describe).collect();
    terminal::print_json(&Output { devices: describe_all()?, cuda_libraries })
}

/// Lists the devices for people, and says why if there is no GPU or a part of CUDA is missing.
pub fn print() -> Result<()> {
    for device in describe_all()? {
        let adapter = terminal::escape(&device.adapter, &[]);
        say!("{}: {adapter}{}", device.name, if device.default { " (default)" } else { "" })?;
        let (buffer, binding) = (limit(device.max_buffer_bytes), limit(device.max_binding_bytes));
        let rows = [
            ("type", device.r#type),
            ("API", device.api),
            ("driver", device.driver),
            ("largest buffer", buffer),
            ("largest binding", binding),
            ("dtypes", device.dtypes.join(" ")),
            ("seed", device.seed.to_string()),
        ];
        let rows = rows.into_iter().filter(|(_, value)| !value.is_empty());
        let rows = rows.map(|(label, value)| vec![String::new(), label.into(), value]);
        terminal::print_table(&rows.collect::<Vec<_>>())?;
    }
    let has_cuda = !situ::devices_of(DeviceKind::Cuda).is_empty();
    if situ::devices_of(DeviceKind::Gpu).is_empty()
        && let Err(reason) = Device::gpu(0)
    {
        let outcome =
            if has_cuda { "wgpu has no GPU" } else { "There is no GPU, so Situ runs on the CPU" };
        say!("{outcome}: {reason}")?;
    }
    for library in situ::cuda::libraries() {
        match library.problem() {
            Some(problem) => say!("CUDA: {}", terminal::escape(problem, &[]))?,
            None if has_cuda => {
                say!("CUDA: {} {}", library.name(), library.version().unwrap_or(""))?
            }
            None => {}
        }
    }
    Ok(())
}

fn describe_all() -> Result<Vec<Description>> {
    let default = situ::default_device()?;
    let describe = |device: Device| {
        let info = device.info();
        Description {
            name: device.to_string(),
            api: info.api.to_string(),
            adapter: info.adapter.to_string(),
            driver: info.driver.to_string(),
            r#type: info.adapter_type.to_string(),
            max_buffer_bytes: info.max_buffer_bytes,
            max_binding_bytes: info.max_binding_bytes,
            dtypes: device.dtypes().iter().map(ToString::to_string).collect(),
            seed: device.seed(),
            default: device == default,
        }
    };
    Ok(situ::devices().into_iter().map(describe).collect())
}

fn limit(bytes: u64) -> String {
    if bytes >= isize::MAX as u64 { "no limit".into() } else { BinaryBytes(bytes).to_string() }
}
