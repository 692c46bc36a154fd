//! The cards that the driver sees, and the libraries that they need.

use std::ffi::c_int;
use std::sync::LazyLock;

use cudarc::driver::sys::{CUdevice, CUdevice_attribute};
use situ_core::{Capabilities, Result};
use situ_shaders::Target;

use crate::Cuda;
use crate::library::{Driver, Status, cublas, driver, nvrtc, text};

/// What shaders are planned for. CUDA's limits are the same on every card that NVRTC knows.
pub const TARGET: Target = Target {
    int64: true,
    matrix_side: Some(16),
    f64: true,
    subgroup_sizes: Some((32, 32)),
    workgroup_threads: 1024,
    workgroup_bytes: 48 << 10,
    bindings: 32,
    // A binding is a pointer, and reaches the whole of any buffer.
    binding_bytes: 1 << 40,
    binding_alignment: 16,
    ..Target::WEBGPU
};

/// A card that has not been opened.
#[derive(Clone, Debug)]
pub struct Card {
    /// Its name, such as "NVIDIA H100".
    pub name: String,
    /// Whether it shares the host's memory.
    pub integrated: bool,
    /// Its compute capability, such as 90 for 9.0.
    pub(crate) capability: c_int,
    pub(crate) device: CUdevice,
    memory: usize,
}

/// The cards in the driver's order, or why none can be used.
pub fn discover() -> Result<&'static [Card], String> {
    let cards = cards()?;
    nvrtc().map(|_| cards)
}

/// Loads the driver, NVRTC and cuBLAS. Gives each one's name, and its version or how to get it.
pub fn libraries() -> [(&'static str, Result<String, String>); 3] {
    let library = |name, version: Result<(c_int, c_int), String>| {
        (name, version.map(|(major, minor)| format!("{major}.{minor}")))
    };
    [
        library("driver", cards().and_then(|_| Ok(driver()?.version))),
        library("NVRTC", nvrtc().map(|nvrtc| nvrtc.version)),
        library("cuBLAS", cublas().map(|cublas| cublas.version).map_err(String::from)),
    ]
}

/// The compute capability of each card.
pub(crate) fn capabilities() -> impl Iterator<Item = c_int> {
    cards().unwrap_or_default().iter().map(|card| card.capability)
}

fn cards() -> Result<&'static [Card], String> {
    static CARDS: LazyLock<Result<Vec<Card>, String>> = LazyLock::new(|| {
        let (driver, mut count) = (driver()?, 0);
        // SAFETY: the call writes one integer.
        answered(driver, unsafe { (driver.cuDeviceGetCount)(&mut count) })?;
        (0..count.max(1)).map(|ordinal| Card::new(driver, ordinal)).collect()
    });
    CARDS.as_deref().map_err(Clone::clone)
}

fn answered(driver: &Driver, status: Status) -> Result<(), String> {
    let why = || format!("the NVIDIA driver cannot list its cards ({})", driver.describe(status));
    status.is_success().then_some(()).ok_or_else(|| why() + "; check `nvidia-smi`")
}

impl Card {
    /// Before Turing, a card lacks the matrix units' instruction that translations use.
    pub(crate) fn target(&self) -> Target {
        Target { matrix_side: TARGET.matrix_side.filter(|_| self.capability >= 75), ..TARGET }
    }

    fn new(driver: &Driver, ordinal: c_int) -> Result<Card, String> {
        use CUdevice_attribute::*;
        let (mut device, mut name, mut memory) = (0, [0u8; 256], 0);
        // SAFETY: each pointer has room for what the call writes.
        unsafe {
            answered(driver, (driver.cuDeviceGet)(&mut device, ordinal))?;
            answered(driver, (driver.cuDeviceGetName)(name.as_mut_ptr().cast(), 255, device))?;
            answered(driver, (driver.cuDeviceTotalMem_v2)(&mut memory, device))?;
        }
        let attribute = |attribute| {
            let mut value = 0;
            // SAFETY: the call writes one integer.
            let status = unsafe { (driver.cuDeviceGetAttribute)(&mut value, attribute, device) };
            answered(driver, status).map(|()| value)
        };
        Ok(Card {
            name: text(&name),
            integrated: attribute(CU_DEVICE_ATTRIBUTE_INTEGRATED)? != 0,
            capability: 10 * attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?
                + attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?,
            device,
            memory,
        })
    }

    /// Such as "CUDA 13.0, sm_90".
    pub fn driver(&self) -> String {
        let (major, minor) = driver().map(|driver| driver.version).unwrap_or_default();
        format!("CUDA {major}.{minor}, sm_{}", self.capability)
    }

    /// The limits of a device that is opened on it.
    pub fn capabilities(&self) -> Capabilities {
        let bytes = self.memory & !15;
        Capabilities {
            f64: true,
            buffer_bytes: bytes,
            binding_bytes: bytes,
            bindings: TARGET.bindings,
        }
    }

    /// Opens a device with a context of its own.
    pub fn open(&self) -> Result<Cuda> {
        Cuda::new(self)
    }
}
