//! Buffers that the application and Situ lend each other. While a loan lasts, nobody writes.

use std::fmt;

use situ_core::{Backend, DType, Loan, Result, Value, ensure};

use super::{backend, packed};
use crate::{Device, IntoShape, Tensor, shape};

/// Uses the start of an application's buffer as a tensor, in row-major order, with no copy.
///
/// Submit the commands that fill the buffer first. Do not write, map or destroy it until the
/// result is [released](WrappedBuffer::release) or dropped. Situ never writes it.
///
/// # Errors
///
/// [`Argument`](crate::ErrorKind::Argument) unless the buffer has the usages `STORAGE` and
/// `COPY_SRC`. [`Shape`](crate::ErrorKind::Shape) if it is smaller than the tensor, rounded up to
/// 16 bytes.
pub fn wrap_buffer(
    device: &Device,
    buffer: &wgpu::Buffer,
    dtype: DType,
    shape: impl IntoShape,
) -> Result<WrappedBuffer> {
    const OP: &str = "wrap_buffer";
    let engine = device.engine()?;
    let gpu = backend(OP, &engine)?;
    device.require(OP, dtype)?;
    let shape = shape::exact(OP, &shape.integers())?;
    let missing = (wgpu::BufferUsages::STORAGE | wgpu::BufferUsages::COPY_SRC) - buffer.usage();
    ensure!(
        missing.is_empty(),
        Argument,
        "{OP}: the buffer lacks the usage {}; create it with STORAGE | COPY_SRC",
        missing.iter_names().map(|flag| flag.0).collect::<Vec<_>>().join(" | ")
    );
    let needed = (shape.iter().product::<usize>() * dtype.size()).max(1).next_multiple_of(16);
    ensure!(
        needed as u64 <= buffer.size(),
        Shape,
        "{OP}: {dtype}{shape:?} needs a buffer of {needed} bytes, since kernels read 16 at a time, \
         but this one has {}",
        buffer.size()
    );

    let (buffer, check) = gpu.wrap_buffer(OP, buffer)?;
    // Any byte but zero is true, while a stored bool must be 0 or 1.
    let stored = if dtype == DType::Bool { DType::U8 } else { dtype.to_real() };
    let (value, loan) = Loan::start(&engine, buffer, &check, stored, &shape::stored(&shape, dtype));
    let (value, complex) = (value.cast(dtype.to_real()), dtype.is_complex());
    let tensor = Tensor::of(value, device.clone(), true).paired(complex);
    Ok(WrappedBuffer { tensor, loan })
}

/// An application's buffer while Situ reads it. Dropping this [releases](Self::release) it.
pub struct WrappedBuffer {
    // It drops first, so that the loan does not take it for a tensor that is still in use.
    tensor: Tensor,
    loan: Loan,
}

impl WrappedBuffer {
    /// The buffer's contents, committed to the adopted device.
    pub fn tensor(&self) -> &Tensor {
        &self.tensor
    }

    /// Gives the buffer back: whatever the application submits from now on may write it.
    ///
    /// This [submits](Device::submit) the device's pending work, and does not wait. Every tensor
    /// keeps its values. If one still needs the buffer, as a clone or a view does, Situ first
    /// copies the buffer on the GPU.
    pub fn release(self) -> Result<()> {
        let WrappedBuffer { tensor, mut loan } = self;
        drop(tensor);
        loan.end()
    }
}

impl fmt::Debug for WrappedBuffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "WrappedBuffer({})", self.tensor.summary())
    }
}

/// Submits the work for `tensor`, and lends the buffer that will hold it in row-major order.
///
/// The buffer has the usages `STORAGE`, `VERTEX`, `INDEX` and `COPY_SRC`. Only read it, and submit
/// the commands that do so before you drop the result: then Situ may reuse the memory.
///
/// Nothing is copied, unless the tensor is not contiguous, is a slice that starts off a multiple
/// of 256 bytes, or is itself a [wrapped buffer](wrap_buffer).
///
/// # Errors
///
/// [`IncompatibleDevices`](crate::ErrorKind::IncompatibleDevices) unless the tensor is on an
/// adopted device. A fault in the tensor, such as a bad index, if the device has met it already.
pub fn lend_buffer(tensor: &Tensor) -> Result<LentBuffer> {
    const OP: &str = "lend_buffer";
    let gpu = backend(OP, tensor.value.engine())?;
    let value = packed(OP, tensor)?;
    let buffer = gpu.unwrap_buffer(&value.buffer()?)?;
    gpu.submit();
    Ok(LentBuffer { buffer, value })
}

/// A tensor's buffer while the application reads it. Situ does not write it until this is dropped.
pub struct LentBuffer {
    buffer: wgpu::Buffer,
    /// Keeps the buffer out of the pool, and from being updated in place.
    value: Value,
}

impl LentBuffer {
    /// The tensor's part of the buffer, padded to four bytes: for vertices, indices or a copy.
    pub fn slice(&self) -> wgpu::BufferSlice<'_> {
        let (layout, size) = (self.value.layout(), self.value.dtype().size());
        let (start, len) = (layout.offset * size, (layout.numel() * size).next_multiple_of(4));
        self.buffer.slice(start as u64..(start + len) as u64)
    }

    /// The same part, for a bind group. Declare it `var<storage, read>`.
    pub fn binding(&self) -> wgpu::BindingResource<'_> {
        let slice = self.slice();
        let (offset, size) = (slice.offset(), wgpu::BufferSize::new(slice.size()));
        wgpu::BindingResource::Buffer(wgpu::BufferBinding { buffer: &self.buffer, offset, size })
    }
}

impl fmt::Debug for LentBuffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "LentBuffer({}{:?})", self.value.dtype(), self.value.shape())
    }
}
