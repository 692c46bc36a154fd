//! Devices: naming them, finding them, and giving them work.

#[cfg(feature = "wgpu")]
pub(crate) mod adopted;
#[cfg(target_family = "wasm")]
pub mod browser;
#[cfg(all(feature = "cuda", not(target_family = "wasm")))]
pub(crate) mod cards;
#[cfg(not(all(feature = "cuda", not(target_family = "wasm"))))]
#[path = "no_cards.rs"]
pub(crate) mod cards;
mod defaults;
mod discovery;
mod generator;
#[cfg(feature = "wgpu")]
mod gpus;
mod info;
mod names;
mod queue;
mod tuning;

use std::fmt;
use std::hash::{Hash, Hasher};
use std::pin::Pin;
use std::sync::{Arc, Mutex};

use situ_core::{Backend, DTYPES, DType, Engine, Result, Stats};
use situ_core::{block_on, ensure, error, lock};

pub use defaults::{IntoDevice, current_device, default_device};
pub use defaults::{set_current_device, set_default_device, with_default_device};
pub use discovery::{devices, devices_of, init};
use generator::Generator;
pub use generator::set_seed;
pub use info::{AdapterType, Api, DeviceInfo, DeviceKind};
pub(crate) use names::is_device_name;
pub use queue::{Submission, sync, sync_async};

/// A place where tensors live and ops run. It is cheap to clone, and opens on first use.
///
/// ```
/// # use situ::prelude::*;
/// let gpu: Device = "gpu:0".parse()?;
/// assert_eq!(gpu, Device::gpu(0)?);
/// assert_eq!(Tensor::ones([3], &gpu)?.device(), &gpu);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone)]
pub struct Device(Arc<Slot>);

#[cfg(not(target_family = "wasm"))]
type Opening = Pin<Box<dyn Future<Output = Result<Arc<dyn Backend>>> + Send>>;
#[cfg(target_family = "wasm")]
type Opening = Pin<Box<dyn Future<Output = Result<Arc<dyn Backend>>>>>;

/// What discovery knows of a device before it is opened.
struct Blueprint {
    name: String,
    kind: DeviceKind,
    index: usize,
    info: DeviceInfo,
    has_f64: bool,
    open: Box<dyn Fn() -> Opening + Send + Sync>,
}

struct Slot {
    blueprint: Blueprint,
    opened: Mutex<Opened>,
    generator: Mutex<Generator>,
}

#[derive(Default)]
struct Opened {
    engine: Option<Arc<Engine>>,
    budget: Option<usize>,
}

impl Device {
    fn new(blueprint: Blueprint) -> Device {
        let (opened, generator) = Default::default();
        Device::of(Arc::new(Slot { blueprint, opened, generator }))
    }

    fn of(slot: Arc<Slot>) -> Device {
        Device(slot)
    }

    /// The CPU, which is always there.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// assert_eq!(Device::cpu().to_string(), "cpu");
    /// ```
    pub fn cpu() -> Device {
        discovery::cpu().clone()
    }

    /// The GPU with this index, through wgpu.
    ///
    /// # Errors
    ///
    /// [`NoSuchDevice`](crate::ErrorKind::NoSuchDevice), which says why and lists what exists.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// let error = Device::gpu(99).unwrap_err();
    /// assert!(error.to_string().contains("available: cpu"));
    /// ```
    pub fn gpu(index: usize) -> Result<Device> {
        names::find(DeviceKind::Gpu, index)
    }

    /// The CUDA device with this ordinal. It fails as [`Device::gpu`] does.
    pub fn cuda(index: usize) -> Result<Device> {
        names::find(DeviceKind::Cuda, index)
    }

    /// Whether this is the CPU, a wgpu GPU or a CUDA device.
    ///
    /// ```
    /// # use situ::{DeviceKind, prelude::*};
    /// assert_eq!(Device::cpu().kind(), DeviceKind::Cpu);
    /// ```
    pub fn kind(&self) -> DeviceKind {
        self.0.blueprint.kind
    }

    /// The number in its name; 0 for the CPU.
    pub fn index(&self) -> usize {
        self.0.blueprint.index
    }

    /// The hardware and its limits.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// assert!(Device::cpu().info().max_buffer_bytes >= 1 << 28);
    /// ```
    pub fn info(&self) -> &DeviceInfo {
        &self.0.blueprint.info
    }

    /// Whether the device computes in `dtype`. Only f64 and c128 can be missing.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// assert!(Device::cpu().supports(DType::F64));
    /// ```
    pub fn supports(&self, dtype: DType) -> bool {
        dtype.to_real() != DType::F64 || self.0.blueprint.has_f64
    }

    /// The dtypes that the device supports.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// assert!(situ::default_device()?.dtypes().contains(&DType::BF16));
    /// # Ok::<(), Error>(())
    /// ```
    pub fn dtypes(&self) -> Vec<DType> {
        let complex = [DType::C64, DType::C128].into_iter().filter(|_| !situ_core::LEAN);
        DTYPES.into_iter().chain(complex).filter(|&dtype| self.supports(dtype)).collect()
    }

    /// What the device has done since it was opened, and the memory that it holds.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// let cpu = Device::cpu();
    /// let x = Tensor::new([1.0, 2.0])?.to(&cpu)?;
    /// let before = cpu.stats();
    /// (x.exp()? + 1.0)?.log()?.block_until_ready()?;
    /// assert_eq!(cpu.stats().dispatches - before.dispatches, 1);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn stats(&self) -> Stats {
        self.engine_if_open().map(|engine| engine.stats()).unwrap_or_default()
    }

    /// Limits the bytes that the device holds, live and cached together, or lifts the limit.
    /// Work that needs more fails with [`OutOfMemory`](crate::ErrorKind::OutOfMemory).
    ///
    /// ```
    /// # use situ::prelude::*;
    /// let cpu = Device::cpu();
    /// cpu.set_memory_budget(1 << 20);
    /// let large = Tensor::rand([1 << 20], &cpu)?;
    /// assert_eq!(large.block_until_ready().unwrap_err().kind(), ErrorKind::OutOfMemory);
    /// cpu.set_memory_budget(None);
    /// large.block_until_ready()?;
    /// # Ok::<(), Error>(())
    /// ```
    pub fn set_memory_budget(&self, bytes: impl Into<Option<u64>>) {
        let mut opened = lock(&self.0.opened);
        opened.budget = bytes.into().map(|bytes| bytes.try_into().unwrap_or(usize::MAX));
        opened.engine.iter().for_each(|engine| engine.set_memory_budget(opened.budget));
    }

    /// Says that the work which is issued until the result is dropped will be repeated. Its buffers
    /// are then all kept, so that its second run allocates nothing. Otherwise the device takes a run or
    /// two to learn that.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// let cpu = Device::cpu();
    /// let keeping = cpu.keep_buffers()?;
    /// Tensor::rand([1024], &cpu)?.block_until_ready()?;
    /// drop(keeping);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn keep_buffers(&self) -> Result<impl Drop + Send + Sync + use<>> {
        Ok(self.engine()?.keep_buffers())
    }

    /// Gives back the free buffers that are kept for reuse.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// let cpu = Device::cpu();
    /// Tensor::rand([1024], &cpu)?.block_until_ready()?;
    /// cpu.empty_cache();
    /// assert_eq!(cpu.stats().cached_bytes, 0);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn empty_cache(&self) {
        self.engine_if_open().inspect(|engine| engine.empty_cache());
    }

    /// Gives a lost device a fresh start. Its old tensors stay lost. A healthy device is unchanged.
    ///
    /// If an application's own wgpu device is lost, this fails: adopt a new one instead.
    pub fn reopen(&self) -> Result<()> {
        block_on("reopen_async", self.reopen_async())
    }

    /// As [`reopen`](Device::reopen), without blocking.
    pub async fn reopen_async(&self) -> Result<()> {
        let is_healthy = |engine: &Arc<Engine>| engine.backend().health().is_ok();
        if !self.engine_if_open().as_ref().is_some_and(is_healthy) {
            let backend = (self.0.blueprint.open)().await?;
            let mut opened = lock(&self.0.opened);
            if !opened.engine.as_ref().is_some_and(is_healthy) {
                self.install(&mut opened, backend);
            }
        }
        Ok(())
    }

    pub(crate) fn engine(&self) -> Result<Arc<Engine>> {
        let mut opened = lock(&self.0.opened);
        if let Some(engine) = &opened.engine {
            return Ok(engine.clone());
        }
        let backend = block_on("situ::init", (self.0.blueprint.open)())?;
        Ok(self.install(&mut opened, backend))
    }

    /// The device that `engine` is, or was until it was lost and reopened.
    pub(crate) fn owning(engine: &Engine) -> Result<Device> {
        let owner = engine.owner().and_then(|slot| slot.downcast().ok());
        owner.map(Device::of).ok_or_else(|| error!(NoSuchDevice, "{} is gone", engine.name()))
    }

    fn install(&self, opened: &mut Opened, backend: Arc<dyn Backend>) -> Arc<Engine> {
        let engine = Engine::new(self.to_string(), backend);
        engine.set_owner(Arc::downgrade(&self.0) as _);
        engine.set_memory_budget(opened.budget);
        opened.engine.insert(engine).clone()
    }

    fn engine_if_open(&self) -> Option<Arc<Engine>> {
        lock(&self.0.opened).engine.clone()
    }

    pub(crate) fn require(&self, op: &str, dtype: DType) -> Result<()> {
        let narrower = if dtype.is_complex() { "c64" } else { "f32" };
        ensure!(
            self.supports(dtype),
            Unsupported,
            "{op}: {self} has no {dtype}; use {narrower} or the cpu"
        );
        Ok(())
    }
}

impl PartialEq for Device {
    fn eq(&self, other: &Device) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Device {}

impl Hash for Device {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.blueprint.name.hash(state);
    }
}

/// Shows the name that parses back to this device.
impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0.blueprint.name)
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
