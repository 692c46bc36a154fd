//! What is particular to CUDA devices. Without the `cuda` feature there are none, and these
//! calls do nothing.

use crate::device::cards;

/// One of the NVIDIA libraries that CUDA devices use.
#[derive(Clone, Debug)]
pub struct Library {
    pub(crate) name: &'static str,
    pub(crate) version: Result<String, String>,
}

impl Library {
    /// `driver`, `NVRTC` or `cuBLAS`. A device needs the first two.
    pub fn name(&self) -> &str {
        self.name
    }

    /// Its version, if it can be used. The driver's is that of the newest CUDA that it runs.
    pub fn version(&self) -> Option<&str> {
        self.version.as_deref().ok()
    }

    /// Otherwise, why not and how to get it.
    pub fn problem(&self) -> Option<&str> {
        self.version.as_ref().err().map(String::as_str)
    }
}

/// Loads the driver, NVRTC and cuBLAS, and says how each went.
///
/// ```
/// for problem in situ::cuda::libraries().iter().filter_map(|library| library.problem()) {
///     eprintln!("{problem}");
/// }
/// ```
pub fn libraries() -> Vec<Library> {
    cards::libraries()
}

/// Lets f32 matmuls on CUDA devices use tensor cores, which round the operands to TF32's 10 bits
/// of fraction. It is off at first.
///
/// It holds for the whole process, and for what is computed from now on. That includes tensors
/// which are still pending, so [`submit`](crate::Device::submit) those first.
pub fn set_tf32(allowed: bool) {
    cards::set_tf32(allowed);
}
