//! The device that is meant when none, or only a kind, is named.

use std::cell::RefCell;
use std::sync::Mutex;

use situ_core::{Error, Result, ensure, lock};

use super::discovery::{cudas, gpus, setting};
use super::{AdapterType, Device, DeviceKind, names};

static DEFAULT: Mutex<Option<Device>> = Mutex::new(None);
/// At most one of each kind.
static CURRENT: Mutex<Vec<Device>> = Mutex::new(Vec::new());

thread_local! {
    static SCOPED_DEFAULT: RefCell<Option<Device>> = const { RefCell::new(None) };
}

/// A [`Device`] or its name. Only Situ implements it.
pub trait IntoDevice: sealed::Named {}

impl<T: sealed::Named> IntoDevice for T {}

mod sealed {
    use super::{Device, Result};

    pub trait Named {
        fn device(&self) -> Result<Device>;

        fn has_index(&self) -> bool;
    }

    impl Named for Device {
        fn device(&self) -> Result<Device> {
            Ok(self.clone())
        }

        fn has_index(&self) -> bool {
            true
        }
    }

    impl Named for str {
        fn device(&self) -> Result<Device> {
            self.parse()
        }

        fn has_index(&self) -> bool {
            self.contains(':')
        }
    }

    impl Named for String {
        fn device(&self) -> Result<Device> {
            self.parse()
        }

        fn has_index(&self) -> bool {
            self.as_str().has_index()
        }
    }

    impl<T: Named + ?Sized> Named for &T {
        fn device(&self) -> Result<Device> {
            T::device(self)
        }

        fn has_index(&self) -> bool {
            T::has_index(self)
        }
    }
}

/// Where uncommitted tensors are made and computed.
///
/// It is the first of: [`with_default_device`], [`set_default_device`], the `SITU_DEVICE` variable,
/// a CUDA device that opens, a hardware GPU that opens, and the CPU. A software adapter is never
/// chosen by itself.
///
/// # Errors
///
/// If `SITU_DEVICE`, `SITU_GPU_LIMITS` or `SITU_VIRTUAL_GPUS` has a value that cannot be used.
///
/// ```
/// # use situ::prelude::*;
/// assert_eq!(Tensor::ones([2], ())?.device(), &situ::default_device()?);
/// # Ok::<(), Error>(())
/// ```
pub fn default_device() -> Result<Device> {
    if let Some(device) = SCOPED_DEFAULT.with_borrow(Clone::clone) {
        return Ok(device);
    }
    let mut default = lock(&DEFAULT);
    if let Some(device) = &*default {
        return Ok(device.clone());
    }
    let device = choose_default()?;
    // In a browser the choice changes once `init` has found the GPU.
    if !cfg!(target_family = "wasm") {
        *default = Some(device.clone());
    }
    Ok(device)
}

fn choose_default() -> Result<Device> {
    if let Some(name) = setting("SITU_DEVICE") {
        let blame = |error: Error| Error::new(error.kind(), format!("SITU_DEVICE: {error}"));
        return name.parse().map_err(blame);
    }
    if let Some(cuda) = cudas().listed.iter().find(|cuda| cuda.engine().is_ok()) {
        return Ok(cuda.clone());
    }
    if let Some(error) = &gpus().bad_setting {
        return Err(error.clone());
    }
    let mut hardware =
        gpus().listed.iter().filter(|gpu| gpu.info().adapter_type != AdapterType::Software);
    Ok(hardware.find(|gpu| gpu.engine().is_ok()).cloned().unwrap_or_else(Device::cpu))
}

/// Sets the default device of the whole process.
///
/// ```
/// # use situ::prelude::*;
/// situ::set_default_device("cpu")?;
/// assert_eq!(Tensor::ones([2], ())?.device(), &Device::cpu());
/// # Ok::<(), Error>(())
/// ```
pub fn set_default_device(device: impl IntoDevice) -> Result<()> {
    let device = device.device()?;
    *lock(&DEFAULT) = Some(device);
    Ok(())
}

/// Runs `work` with `device` as this thread's default. Calls nest.
///
/// It covers only what `work` does before it returns, not a future that it makes.
///
/// ```
/// # use situ::prelude::*;
/// let gpu = Device::gpu(0)?;
/// let x = situ::with_default_device(&gpu, || Tensor::ones([2], ()))?;
/// assert!(x.device() == &gpu && !x.is_committed());
/// # Ok::<(), Error>(())
/// ```
pub fn with_default_device<T>(device: &Device, work: impl FnOnce() -> T) -> T {
    struct Restore(Option<Device>);
    impl Drop for Restore {
        fn drop(&mut self) {
            SCOPED_DEFAULT.set(self.0.take());
        }
    }
    let _restore = Restore(SCOPED_DEFAULT.replace(Some(device.clone())));
    work()
}

/// The device that a bare `gpu` or `cuda` means in this process. At first it has index 0.
pub fn current_device(kind: DeviceKind) -> Result<Device> {
    let chosen = lock(&CURRENT).iter().find(|device| device.kind() == kind).cloned();
    chosen.map_or_else(|| names::find(kind, 0), Ok)
}

/// Makes `device` the [`current_device`] of its kind. A name must have an index.
///
/// ```
/// # use situ::{DeviceKind, prelude::*};
/// situ::set_current_device("gpu:0")?;
/// assert_eq!(situ::current_device(DeviceKind::Gpu)?, "gpu".parse()?);
/// # Ok::<(), Error>(())
/// ```
pub fn set_current_device(device: impl IntoDevice) -> Result<()> {
    ensure!(
        device.has_index(),
        Argument,
        "set_current_device: the name needs an index, as in `gpu:1`"
    );
    let device = device.device()?;
    let mut current = lock(&CURRENT);
    current.retain(|other| other.kind() != device.kind());
    current.push(device);
    Ok(())
}
