//! What the npm package needs to bring a WebGPU back end of its own.

use std::sync::Arc;

use situ_core::{Backend, Buffer, Event, Result, Value};

use super::discovery::{GPUS, Gpus};
use super::{AdapterType, Api, Blueprint, Device, DeviceInfo, DeviceKind};
use crate::tensor::Order;
use crate::{DType, Options, Tensor, shape};

/// In place of [`init`](crate::init), where there is no GPU.
pub fn init_without_gpu(why: String) {
    _ = GPUS.set(Gpus::none(why));
}

/// In place of [`init`](crate::init). `open` gives the back end of `gpu:0`, now and after a loss.
pub fn init_with_gpu(is_software: bool, open: fn() -> Arc<dyn Backend>) {
    let capabilities = open().capabilities();
    let info = DeviceInfo {
        api: Api::WebGpu,
        adapter: String::new(),
        driver: String::new(),
        adapter_type: if is_software { AdapterType::Software } else { AdapterType::Other },
        max_buffer_bytes: capabilities.buffer_bytes as u64,
        max_binding_bytes: capabilities.binding_bytes as u64,
    };
    let open = Box::new(move || Box::pin(std::future::ready(Ok(open()))) as _);
    let (name, kind) = ("gpu:0".into(), DeviceKind::Gpu);
    let gpu = Device::new(Blueprint { name, kind, index: 0, info, has_f64: false, open });
    _ = GPUS.set(Gpus { listed: vec![gpu.clone()], by_api: vec![gpu], ..Gpus::default() });
}

/// As [`Tensor::from_bytes`], for `count` elements that `fill` puts in a buffer of the device.
pub fn filled(
    count: usize,
    dtype: DType,
    sizes: &[i64],
    options: Options,
    fill: &dyn Fn(&situ_core::Engine, &Buffer) -> Result<Event>,
) -> Result<Tensor> {
    const OP: &str = "from_bytes";
    let (shape, order) = (shape::holding(OP, count, sizes)?, Order::new(OP, options, dtype)?);
    let (site, engine) = (&order.site, &order.site.engine);
    site.require(dtype)?;
    // Any byte but zero is true, while a stored bool must be 0 or 1.
    let stored = if dtype == DType::Bool { DType::U8 } else { dtype.to_real() };
    let value = Value::filled_by(engine, stored, &shape::stored(&shape, dtype), |buffer| {
        fill(engine, buffer)
    })?;
    let tensor = site.tensor(value.cast(dtype.to_real())).paired(dtype.is_complex());
    let tensor = order.deliver(&tensor)?;
    tensor.value.start().map(|()| tensor)
}

/// The elements of `tensor`, which is about to be read.
pub fn value(tensor: &Tensor) -> Result<Value> {
    tensor.resting_value()
}
