//! Values on the host.
//!
//! A model is loaded and run with the CPU as the default device, and its weights and inputs are
//! committed to its own. So by Situ's rules of placement, what is computed from shapes and small
//! constants alone is uncommitted, stays on the CPU, and can be read without waiting for a GPU. It
//! follows a committed tensor into any op that has one.

use std::future::poll_fn;
use std::pin::pin;

use situ::{DType, Device, Guard, Result, Scalar, Tensor};

/// The most elements that a value on the host has: enough for the padding of every axis.
pub const LIMIT: usize = 64;

pub fn holds(x: &Tensor) -> bool {
    !x.is_committed()
}

/// Runs `work` where a tensor without a device is on the host.
pub fn scope<T>(work: impl FnOnce() -> T) -> T {
    situ::with_default_device(&Device::cpu(), || situ::with_transfer_guard(Guard::Allow, work))
}

/// As [`scope`], on whichever thread polls `work`.
pub async fn scope_async<T>(work: impl Future<Output = T>) -> T {
    let mut work = pin!(work);
    poll_fn(|context| scope(|| work.as_mut().poll(context))).await
}

/// A copy of `x` on the host. It waits for the device.
pub async fn fetch(x: &Tensor) -> Result<Tensor> {
    Tensor::from_bytes(&x.to_bytes_async().await?, x.dtype(), x.shape(), ())
}

pub fn integers(x: &Tensor) -> Result<Vec<i64>> {
    x.to(DType::I64)?.to_vec()
}

pub fn floats(x: &Tensor) -> Result<Vec<f64>> {
    x.to(DType::F64)?.to_vec()
}

pub fn integer(x: &Tensor) -> Result<i64> {
    x.to(DType::I64)?.item()
}

pub fn float(x: &Tensor) -> Result<f64> {
    if x.dtype() == DType::F32 { x.item::<f32>().map(f64::from) } else { x.to(DType::F64)?.item() }
}

/// The only element, with all its digits.
pub fn scalar(x: &Tensor) -> Result<Scalar> {
    Ok(if x.dtype().is_float() { float(x)?.into() } else { integer(x)?.into() })
}
