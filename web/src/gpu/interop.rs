//! Elements that pass between the page and the GPU without a stop in wasm's memory.

use std::any::Any;

use js_sys::{Function, Uint8Array};
use situ::__private::browser;
use situ::{DType, DeviceKind, ErrorKind, Options, Result, Tensor};
use situ_core::{Backend, Buffer, Engine, Value, Waiting, lock};
use wasm_bindgen::JsValue;

use super::{Gpu, number};
use crate::arguments::Integers;
use crate::calls::Call;
use crate::host::Thrown;
use crate::results::promise;

/// The offset of a binding is a multiple of this on every device.
const ALIGNMENT: usize = 256;

pub const CALLS: &[Call] = calls! {
    // `fill` is given the number of a buffer of the GPU, and queues its contents.
    filled(fill: Function, dtype: DType, shape: Integers, options: Options) => {
        let count = shape.iter().fold(1usize, |n, &size| n.saturating_mul(size as usize));
        browser::filled(count, dtype, &shape, options, &|engine, buffer| {
            // A bad source fails its whole batch, so it goes alone.
            let gpu = gpu(engine);
            gpu.health()?;
            gpu.submit();
            let filled = with(&fill, buffer, 0).map(|()| lock(&gpu.batch).event());
            gpu.submit();
            filled
        })
    };
    // `take` is given the number of a buffer and an offset, and queues a read of it.
    lend(tensor: Tensor, take: Function) => promise(lend(tensor, take));
};

fn gpu(engine: &Engine) -> &Gpu {
    (engine.backend() as &dyn Any).downcast_ref().expect("the caller has checked the device")
}

fn with(function: &Function, buffer: &Buffer, offset: usize) -> Result<()> {
    let called = function.call2(&JsValue::UNDEFINED, &number(buffer).into(), &offset.into());
    called.map(drop).map_err(|thrown| Thrown(thrown).postpone())
}

/// As [`Tensor::from_bytes`], if the tensor is for the GPU.
pub fn upload(
    bytes: &Uint8Array,
    dtype: DType,
    shape: &[i64],
    options: &Options,
) -> Option<Result<Tensor>> {
    let (len, device) = (bytes.length() as usize, options.device.clone());
    let device = device.or_else(|| situ::default_device().ok())?;
    let is_direct = device.kind() == DeviceKind::Gpu && device.supports(dtype);
    (is_direct && len > 0 && len.is_multiple_of(dtype.size())).then(|| {
        browser::filled(len / dtype.size(), dtype, shape, options.clone(), &|engine, buffer| {
            let gpu = gpu(engine);
            gpu.health()?;
            gpu.queue.write_array(number(buffer), 0, bytes);
            engine.count_transfer(len, 0);
            Ok(gpu.end_call(&mut lock(&gpu.batch), len))
        })
    })
}

/// The bytes of `tensor`'s elements.
pub async fn download(tensor: &Tensor) -> Result<Uint8Array> {
    let value = browser::value(tensor)?;
    if tensor.device().kind() == DeviceKind::Cpu || value.is_on_host() || tensor.numel() == 0 {
        return Ok(tensor.to_bytes_async().await?[..].into());
    }
    let (value, len) = (value.detached().contiguous(), tensor.numel() * tensor.dtype().size());
    let (gpu, start) = (gpu(value.engine()), value.layout().offset * value.dtype().size());
    let readback = gpu.read(&issued(&value).await?, start..start + len)?;
    value.engine().count_transfer(0, len);
    settle(&value, readback.event).await.map(|()| readback.bytes)
}

async fn lend(tensor: Tensor, take: Function) -> Result<()> {
    let mut value = browser::value(&tensor)?.detached().contiguous();
    let offset = |value: &Value| value.layout().offset * value.dtype().size();
    if !offset(&value).is_multiple_of(ALIGNMENT) {
        value = value.copy(value.dtype());
    }
    with(&take, &issued(&value).await?, offset(&value))?;
    let event = lock(&gpu(value.engine()).batch).event();
    settle(&value, event).await
}

/// The buffer of `value`, once its work is queued.
async fn issued(value: &Value) -> Result<Buffer> {
    match value.buffer() {
        Err(error) if error.kind() == ErrorKind::WouldBlock => {
            value.ready(Waiting::Async).await.and_then(|()| value.buffer())
        }
        issued => issued,
    }
}

/// Waits for `value`, and for the `event` of its use.
async fn settle(value: &Value, event: situ_core::Event) -> Result<()> {
    value.engine().backend().submit();
    value.ready(Waiting::Async).await.and(event.await)
}
