//! A WebGPU-first tensor engine. A [`Tensor`] knows where it lives, moves only by clear rules, and
//! gives the same answers on every [`Device`].
//!
//! ```
//! use situ::prelude::*;
//!
//! let x = Tensor::new([1, 42, 31337])?; // uncommitted, on the default device
//! let on_gpu = x.to("gpu")?; // committed; returns at once
//! assert_eq!((&x + &on_gpu)?.to_vec::<i32>()?, [2, 84, 62674]);
//!
//! let error = (&on_gpu + &x.to("cpu")?).unwrap_err();
//! assert_eq!(error.kind(), ErrorKind::IncompatibleDevices);
//! # Ok::<(), Error>(())
//! ```
//!
//! Ops have PyTorch's names and meanings. They return at once, and are fused and run when a result
//! is read or waited for. Every fallible call returns a [`Result`], operators included.
//!
//! | To | See |
//! |---|---|
//! | Make tensors and compute | [`Tensor`] |
//! | Transform signals, and factor matrices | [`fft`], [`linalg`] |
//! | Choose devices and dtypes | [`Tensor::to`], [`Options`], [`devices`], [`default_device`] |
//! | Move a whole model or batch | [`Place`], [`PlaceExt`] |
//! | Train | [`Tensor::backward`], [`nn`], [`optim`], [`checkpoint`], [`parallel`] |
//! | Train in less memory, or take other derivatives | [`autocast`], [`autograd`] |
//! | Repeat a small step at little cost to the host | [`Replay`], [`Trace`] |
//! | Load and save | [`files`] |
//! | Run a language model | [`quant`], [`nn::Rotary`], [`nn::KvCache`], [`nn::Sampler`] |
//! | Run your own WGSL | [`Kernel`] |
//! | Count and time the work | [`Device::stats`], [`Device::profile`], [`Tensor::explain`] |
//!
//! | Cargo feature | Adds |
//! |---|---|
//! | `wgpu`, the default | The `gpu` devices, and the module `wgpu31` for an application's own. |
//! | `cuda` | The `cuda` devices. It builds and starts without NVIDIA's software. |
//! | `mpi` | `Group::mpi`, to train across machines. It needs an MPI and libclang to build. |
//!
//! What these pages show is the API. Hidden items, and the `situ-*` crates, change without notice.

#![forbid(unsafe_code)]

// The derive macro names this crate, and is used inside it too.
extern crate self as situ;

pub mod autograd;
mod axes;
pub mod checkpoint;
pub mod cuda;
mod device;
mod dtypes;
mod element;
pub mod fft;
pub mod files;
mod grad;
mod guard;
mod kernel;
pub mod linalg;
mod list_map;
pub mod nn;
mod ops;
pub mod optim;
mod options;
pub mod parallel;
mod place;
mod precision;
mod profile;
pub mod quant;
mod replay;
mod scalar;
mod shape;
mod site;
mod slice;
mod tensor;
mod trial;
#[cfg(feature = "wgpu")]
pub mod wgpu31;

pub use axes::IntoAxes;
pub use device::{AdapterType, Api, Device, DeviceInfo, DeviceKind, IntoDevice, Submission};
pub use device::{current_device, default_device, devices, devices_of, init};
pub use device::{set_current_device, set_default_device, set_seed, with_default_device};
pub use device::{sync, sync_async};
pub use dtypes::{FloatInfo, IntegerInfo, can_cast, finfo, iinfo, promote_types};
pub use element::{Element, Sample, TensorData};
pub use grad::{BackwardOptions, Gradients, no_grad};
pub use guard::{Guard, with_transfer_guard};
pub use half::{bf16, f16};
#[cfg(all(feature = "wgpu", not(target_family = "wasm")))]
pub use kernel::{FunctionCall, KernelFunction, ShaderBuilder};
pub use kernel::{Kernel, KernelBuilder, KernelCall};
pub use num_complex::Complex;
pub use ops::{AttentionOptions, ClampBound, ConvOptions, Interpolation, LossOptions, Operand};
pub use ops::{BatchNormOptions, PadMode, PoolOptions, Reduction, VarOptions};
pub use ops::{CloseOptions, QuantileMode, ScatterReduce, Unique, result_type};
pub use ops::{GridMode, GridOptions, GridPadding, RnnOptions};
pub use options::{IntoOptions, Layout, MemoryFormat, Options};
pub use place::{Place, PlaceExt, Visitor, VisitorMut};
pub use precision::autocast;
pub use profile::{Profile, ProfileRow};
pub use replay::{Replay, Trace};
pub use scalar::Scalar;
pub use shape::{Integer, IntoShape, broadcast_shapes};
/// ```
/// # use situ::prelude::*;
/// let x = Tensor::ones([3], DType::F16)?;
/// assert_eq!(x.to_bytes()?.len(), 3 * x.dtype().size());
/// # Ok::<(), Error>(())
/// ```
pub use situ_core::DType;
/// ```
/// # use situ::prelude::*;
/// let error = Tensor::ones([2, 3], ())?.sum(5).unwrap_err();
/// assert_eq!(error.kind(), ErrorKind::Axis);
/// assert_eq!(error.to_string(), "sum: axis 5 is out of range; it must be from -2 to 1");
/// # Ok::<(), Error>(())
/// ```
pub use situ_core::Error;
pub use situ_core::{Clock, ErrorKind, Result, Stats};
pub use situ_derive::Place;
pub use slice::{AnySelector, IntoIndex, Selector, Slice};
pub use tensor::Tensor;

/// The names that most programs need.
pub mod prelude {
    pub use crate::nn::Module;
    pub use crate::optim::Optimizer;
    pub use crate::{DType, Device, Error, ErrorKind, Options, Place, PlaceExt, Result, Tensor};
}

/// For Situ's own crates and tests. It is not part of the API, and changes without notice.
#[doc(hidden)]
pub mod __private {
    #[cfg(target_family = "wasm")]
    pub use crate::device::browser;
    #[cfg(not(target_family = "wasm"))]
    pub use crate::kernel::limits::excess;
    pub use crate::kernel::{dialect, run_shader};
    pub use crate::replay::Recordings;

    use crate::optim::state::Key;
    use crate::optim::{LearningRate, Optimizer};
    use crate::{Place, Result, Tensor, checkpoint};

    pub fn checkpoint_contents(
        model: &dyn Place,
        optimizer: &dyn Optimizer,
    ) -> Result<Vec<(String, Tensor)>> {
        checkpoint::contents(model, optimizer)
    }

    pub fn load_checkpoint(
        file: &str,
        tensors: std::collections::BTreeMap<String, Tensor>,
        model: &mut dyn Place,
        optimizer: Option<&mut dyn Optimizer>,
    ) -> Result<()> {
        match optimizer {
            Some(optimizer) => checkpoint::resume(file, tensors, model, optimizer),
            None => checkpoint::restore_model(file, tensors, model),
        }
    }

    pub fn schedule(optimizer: &dyn Optimizer) -> LearningRate {
        optimizer.rule(Key).state().schedule.clone()
    }

    pub fn engine(device: &crate::Device) -> crate::Result<std::sync::Arc<situ_core::Engine>> {
        device.engine()
    }
}
