//! Makes devices of applications' own: `app:0` and up.

use std::any::Any;
use std::sync::{Arc, Mutex, Weak};

use situ_core::{Backend, Engine, Result, error, lock};
use situ_wgpu::Gpu;

use super::{Blueprint, Device, DeviceKind, Slot, gpus};

/// By index. They are weak, so that an application can let go of its device.
static ADOPTED: Mutex<Vec<Weak<Slot>>> = Mutex::new(Vec::new());

/// The adopted devices that are still in use.
pub(super) fn all() -> Vec<Device> {
    lock(&ADOPTED).iter().filter_map(Weak::upgrade).map(Device::of).collect()
}

/// The back end of `engine`, if it runs on an application's device.
pub(crate) fn backend(engine: &Engine) -> Option<&Gpu> {
    (engine.backend() as &dyn Any).downcast_ref::<Gpu>().filter(|gpu| gpu.adopted().is_some())
}

pub(crate) fn adopt(device: &wgpu::Device, queue: &wgpu::Queue) -> Result<Device> {
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let _adopting = lock(&ONE_AT_A_TIME);
    let is_same = |engine: Arc<Engine>| {
        let healthy = backend(&engine).filter(|gpu| gpu.health().is_ok());
        healthy.and_then(Gpu::adopted) == Some((device, queue))
    };
    if let Some(known) = all().into_iter().find(|x| x.engine_if_open().is_some_and(is_same)) {
        return Ok(known);
    }

    let gpu = Gpu::adopt(device, queue)?;
    let (adapter, capabilities) = (device.adapter_info(), gpu.capabilities());
    let info = gpus::describe(&adapter, capabilities).ok_or_else(|| {
        let api = adapter.backend;
        error!(Unsupported, "adopt: Situ does not run on {api}; use `wgpu::Backends::PRIMARY`")
    })?;
    let (device, queue) = (device.clone(), queue.clone());
    let open = Box::new(move || {
        let backend = Gpu::adopt(&device, &queue).map(|gpu| Arc::new(gpu) as Arc<dyn Backend>);
        Box::pin(std::future::ready(backend)) as _
    });
    let mut adopted = lock(&ADOPTED);
    let (index, kind, has_f64) = (adopted.len(), DeviceKind::Gpu, capabilities.f64);
    let made =
        Device::new(Blueprint { name: format!("app:{index}"), kind, index, info, has_f64, open });
    made.install(&mut lock(&made.0.opened), Arc::new(gpu));
    adopted.push(Arc::downgrade(&made.0));
    Ok(made)
}
