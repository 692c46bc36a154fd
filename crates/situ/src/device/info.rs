//! What a device is.

use std::fmt;

/// Declares an enum whose variants display as the given words.
macro_rules! named_enum {
    ($(#[$doc:meta])* $name:ident { $($(#[$about:meta])* $variant:ident = $word:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum $name {
            $($(#[$about])* $variant,)*
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(match self {
                    $($name::$variant => $word,)*
                })
            }
        }
    };
}

named_enum! {
    /// The back end of a device, which is the first part of its name.
    DeviceKind {
        /// The host's processor.
        Cpu = "cpu",
        /// A GPU through wgpu.
        Gpu = "gpu",
        /// An NVIDIA GPU through CUDA.
        Cuda = "cuda",
    }
}

named_enum! {
    /// The interface that drives a device.
    Api {
        /// Situ's own SIMD code.
        Cpu = "cpu",
        /// Vulkan.
        Vulkan = "vulkan",
        /// Metal.
        Metal = "metal",
        /// Direct3D 12.
        Dx12 = "dx12",
        /// A browser's WebGPU.
        WebGpu = "webgpu",
        /// NVIDIA's CUDA.
        Cuda = "cuda",
    }
}

named_enum! {
    /// The sort of hardware behind a device, whichever [`DeviceKind`] of back end drives it.
    AdapterType {
        /// The host's processor.
        Cpu = "cpu",
        /// A GPU with memory of its own.
        Discrete = "discrete",
        /// A GPU that shares the host's memory.
        Integrated = "integrated",
        /// A GPU passed into a virtual machine.
        Virtual = "virtual",
        /// A driver that imitates a GPU on the CPU. It is never the default device.
        Software = "software",
        /// A GPU that does not say.
        Other = "other",
    }
}

/// A device's hardware and limits.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DeviceInfo {
    /// The interface that drives it.
    pub api: Api,
    /// The adapter's name, or a description of the CPU.
    pub adapter: String,
    /// The driver's name and version. It is empty for the CPU.
    pub driver: String,
    /// The sort of hardware.
    pub adapter_type: AdapterType,
    /// The size of the largest tensor.
    pub max_buffer_bytes: u64,
    /// How much of a buffer one shader binding reaches. Larger tensors take several.
    pub max_binding_bytes: u64,
}
