//! Tensors on an application's own wgpu 31 device, in its buffers, and to and from its textures.
//!
//! Every item of Situ that names a wgpu type is here. A later wgpu will get a module of its own.
//!
//! ```
//! use situ::prelude::*;
//! use situ::wgpu31::{self, wgpu};
//!
//! # pollster::block_on(async {
//! let adapter = wgpu::Instance::default().request_adapter(&Default::default()).await?;
//! let (device, queue) = adapter.request_device(&Default::default()).await?;
//!
//! let gpu = wgpu31::adopt(&device, &queue)?;
//! let heights = Tensor::linspace(0.0, 1.0, 100, &gpu)?.sin()?;
//! let vertices = wgpu31::lend_buffer(&heights)?;
//! assert_eq!(vertices.slice().size(), 400); // draw with it, submit, and only then drop it
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! # }).unwrap();
//! ```
//!
//! Situ and the application share one queue, and work runs in the order in which it is submitted.
//! So submit what writes a buffer or texture before you give it to Situ. What Situ gives you is
//! ready for the next commands that you submit. None of these calls waits for the GPU.
//!
//! The calls refuse a resource that is of another device, mapped or destroyed, and wgpu's error
//! does not reach the application's handler. A browser tells late, so there it is the tensor or
//! the [`Submission`](crate::Submission) that fails.

mod buffers;
mod fields;
mod textures;

use situ_core::{Engine, Result, ensure, error};
use situ_wgpu::Gpu;
pub use wgpu;

use crate::device::adopted;
use crate::{Device, Tensor};
pub use buffers::{LentBuffer, WrappedBuffer, lend_buffer, wrap_buffer};
pub use textures::{from_texture, to_texture};

/// Makes a Situ device of an application's device and queue, with the limits and features that
/// they were requested with. The application's error and loss handlers stay its own.
///
/// The device is a [`DeviceKind::Gpu`](crate::DeviceKind::Gpu) named `app:0`, `app:1` and so on.
/// It is not in [`devices`](crate::devices), and is the default only if you make it so. Adopting a
/// device again gives the same one. Situ lets go of it with the last [`Device`] and tensor.
///
/// Situ polls the device from a thread of its own, so the application's wgpu callbacks may run
/// there. They must not call Situ.
///
/// # Errors
///
/// [`Unsupported`](crate::ErrorKind::Unsupported), naming each limit, if the device's compute
/// limits are below WebGPU's defaults, or if it runs on OpenGL.
/// [`DeviceLost`](crate::ErrorKind::DeviceLost) if it is lost.
pub fn adopt(device: &wgpu::Device, queue: &wgpu::Queue) -> Result<Device> {
    adopted::adopt(device, queue)
}

fn backend<'a>(op: &str, engine: &'a Engine) -> Result<&'a Gpu> {
    adopted::backend(engine).ok_or_else(|| {
        let name = engine.name();
        error!(
            IncompatibleDevices,
            "{op}: {name} is not an application's device; name the one that `wgpu31::adopt` gave, \
             or move the tensor there with `.to(&device)`"
        )
    })
}

/// The elements of `tensor` in a form that wgpu can bind or copy: in order, at an offset that
/// suits every device, and in memory that stays as it is for as long as the result lives.
fn packed(op: &str, tensor: &Tensor) -> Result<situ_core::Value> {
    const ALIGNMENT: usize = 256;
    ensure!(tensor.numel() > 0, Shape, "{op}: {} has no elements", tensor.summary());
    let value = tensor.value.detached();
    let is_aligned = (value.layout().offset * value.dtype().size()).is_multiple_of(ALIGNMENT);
    let will_do = tensor.is_contiguous() && is_aligned && !value.is_borrowed();
    Ok(if will_do { value } else { value.copy(value.dtype()) })
}
