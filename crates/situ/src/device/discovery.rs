//! Finds the devices, once. No GPU driver is loaded until a GPU is named or listed, or until the
//! default device has to be chosen.

use std::sync::{Arc, LazyLock, OnceLock};

use situ_core::{Backend, Error, Result, block_on};
use situ_cpu::Cpu;

use super::{AdapterType, Api, Blueprint, Device, DeviceInfo, DeviceKind};

/// The GPUs that wgpu reaches, or those that CUDA does.
#[derive(Default)]
pub(super) struct Gpus {
    /// Each GPU on its best API: `gpu:0` and up.
    pub listed: Vec<Device>,
    /// Each GPU on each of its APIs, the listed ones included.
    pub by_api: Vec<Device>,
    pub why_none: String,
    /// A setting in the environment that makes no sense.
    pub bad_setting: Option<Error>,
}

impl Gpus {
    pub fn none(why: impl Into<String>) -> Gpus {
        Gpus { why_none: why.into(), ..Gpus::default() }
    }
}

pub(super) static GPUS: OnceLock<Gpus> = OnceLock::new();
static CUDAS: OnceLock<Gpus> = OnceLock::new();

#[cfg(feature = "wgpu")]
pub(super) use super::{adopted::all as adopted, gpus::find as find_gpus};

#[cfg(not(feature = "wgpu"))]
pub(super) fn adopted() -> Vec<Device> {
    Vec::new()
}

#[cfg(not(feature = "wgpu"))]
async fn find_gpus() -> Gpus {
    Gpus::none("this build lacks the `wgpu` feature")
}

pub(super) fn gpus() -> &'static Gpus {
    static BEFORE_INIT: LazyLock<Gpus> =
        LazyLock::new(|| Gpus::none("a browser must first await `situ::init()`"));
    if cfg!(target_family = "wasm") {
        return GPUS.get().unwrap_or(&BEFORE_INIT);
    }
    let find = || block_on("situ::init", async { Ok(find_gpus().await) });
    GPUS.get_or_init(|| find().unwrap_or_default())
}

pub(super) fn cudas() -> &'static Gpus {
    CUDAS.get_or_init(super::cards::find)
}

pub(super) fn cpu() -> &'static Device {
    static CPU: LazyLock<Device> = LazyLock::new(|| {
        let backend: Arc<dyn Backend> = Arc::new(Cpu::new());
        let memory = backend.capabilities().buffer_bytes as u64;
        let info = DeviceInfo {
            api: Api::Cpu,
            adapter: situ_cpu::describe(),
            driver: String::new(),
            adapter_type: AdapterType::Cpu,
            max_buffer_bytes: memory,
            max_binding_bytes: memory,
        };
        let open = Box::new(move || Box::pin(std::future::ready(Ok(backend.clone()))) as _);
        let (name, kind) = ("cpu".into(), DeviceKind::Cpu);
        Device::new(Blueprint { name, kind, index: 0, info, has_f64: true, open })
    });
    &CPU
}

/// Finds and opens the GPU in a browser, where that cannot be done by blocking. Elsewhere it is
/// optional, and only checks the settings. Having no GPU is not an error: [`Device::gpu`] says why there is none.
///
/// ```
/// # use situ::prelude::*;
/// let start = async {
///     situ::init().await?;
///     Tensor::new([1, 2])?.sum(..)?.item_async::<i64>().await
/// };
/// assert_eq!(pollster::block_on(start)?, 3);
/// # Ok::<(), Error>(())
/// ```
pub async fn init() -> Result<()> {
    #[cfg(target_family = "wasm")]
    if GPUS.get().is_none() {
        let mut found = find_gpus().await;
        if let Some(gpu) = found.listed.first()
            && let Err(error) = gpu.reopen_async().await
        {
            found = Gpus::none(error.to_string());
        }
        _ = GPUS.set(found);
    }
    #[cfg(all(feature = "wgpu", not(target_family = "wasm")))]
    super::gpus::settings()?;
    Ok(())
}

/// Every device: the CPU, then the GPUs from discrete to software, then the CUDA devices.
///
/// A missing or broken driver only shortens the list.
///
/// ```
/// # use situ::prelude::*;
/// for device in situ::devices() {
///     println!("{device}: {}", device.info().adapter);
/// }
/// assert_eq!(situ::devices()[0], Device::cpu());
/// ```
pub fn devices() -> Vec<Device> {
    [DeviceKind::Cpu, DeviceKind::Gpu, DeviceKind::Cuda].into_iter().flat_map(devices_of).collect()
}

/// The devices of one kind, in the order of their indices.
///
/// ```
/// # use situ::{DeviceKind, prelude::*};
/// for (index, gpu) in situ::devices_of(DeviceKind::Gpu).iter().enumerate() {
///     assert_eq!(gpu.to_string(), format!("gpu:{index}"));
/// }
/// ```
pub fn devices_of(kind: DeviceKind) -> Vec<Device> {
    match kind {
        DeviceKind::Cpu => vec![Device::cpu()],
        DeviceKind::Gpu => gpus().listed.clone(),
        DeviceKind::Cuda => cudas().listed.clone(),
    }
}

/// The devices that have been found so far. It looks for no more.
pub(super) fn known() -> impl Iterator<Item = Device> {
    let found = GPUS.get().into_iter().flat_map(|gpus| &gpus.by_api);
    let found = found.chain(CUDAS.get().into_iter().flat_map(|cudas| &cudas.listed));
    found.chain([cpu()]).cloned().chain(adopted())
}

/// How many devices `SITU_VIRTUAL_GPUS` asks for.
#[cfg(any(feature = "wgpu", all(feature = "cuda", not(target_family = "wasm"))))]
pub(super) fn virtual_gpus() -> Result<usize> {
    const MOST: usize = 64;
    let copies = setting("SITU_VIRTUAL_GPUS").unwrap_or_else(|| "1".into());
    match copies.parse() {
        Ok(copies @ 1..=MOST) => Ok(copies),
        _ => situ_core::bail!(Argument, "SITU_VIRTUAL_GPUS is {copies:?}; it must be 1 to {MOST}"),
    }
}

/// An environment variable, unless it is unset or blank.
pub(super) fn setting(name: &str) -> Option<String> {
    if cfg!(target_family = "wasm") {
        return None;
    }
    let value = std::env::var_os(name)?.to_string_lossy().trim().to_ascii_lowercase();
    Some(value).filter(|value| !value.is_empty())
}
