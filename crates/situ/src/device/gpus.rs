//! Makes devices of wgpu's adapters.

use std::sync::Arc;

use situ_core::{Backend, Result, bail};
use situ_wgpu::{Adapter, AdapterKind, Limits};

use super::discovery::{Gpus, setting};
use super::{Api, Blueprint, Device, DeviceInfo, DeviceKind, DeviceType};

const MAX_VIRTUAL_GPUS: usize = 64;

pub(super) async fn find() -> Gpus {
    let (limits, copies) = match settings() {
        Ok(settings) => settings,
        Err(error) => {
            return Gpus { bad_setting: Some(error.clone()), ..Gpus::none(error.to_string()) };
        }
    };
    let found = situ_wgpu::discover().await;
    let mut gpus = Gpus::none(found.why_none.unwrap_or_default());
    let extra_copies = found.adapters.first().into_iter().cycle().take(copies - 1);
    for adapter in extra_copies.chain(&found.adapters) {
        let info = describe(adapter, limits);
        let (prefix, index) = match adapter.duplicate {
            false => ("gpu".into(), gpus.listed.len()),
            true => {
                let on_api = gpus.by_api.iter().filter(|gpu| gpu.info().api == info.api);
                (info.api.to_string(), on_api.count())
            }
        };
        let opener = adapter.clone();
        let device = Device::new(Blueprint {
            name: format!("{prefix}:{index}"),
            kind: DeviceKind::Gpu,
            index,
            info,
            has_f64: adapter.capabilities(limits).f64,
            open: Box::new(move || Box::pin(open(opener.clone(), limits))),
        });
        if !adapter.duplicate {
            gpus.listed.push(device.clone());
        }
        gpus.by_api.push(device);
    }
    gpus
}

async fn open(adapter: Adapter, limits: Limits) -> Result<Arc<dyn Backend>> {
    Ok(Arc::new(adapter.open(limits).await?))
}

/// The limits to open GPUs with, and how many devices to make of the first.
fn settings() -> Result<(Limits, usize)> {
    let limits = match setting("SITU_GPU_LIMITS").as_deref() {
        None => Limits::Adapter,
        Some("webgpu") => Limits::WebGpu,
        Some(other) => {
            bail!(Argument, "SITU_GPU_LIMITS is {other:?}; set it to `webgpu` or unset it")
        }
    };
    let copies = setting("SITU_VIRTUAL_GPUS").unwrap_or_else(|| "1".into());
    match copies.parse() {
        Ok(copies @ 1..=MAX_VIRTUAL_GPUS) => Ok((limits, copies)),
        _ => bail!(Argument, "SITU_VIRTUAL_GPUS is {copies:?}; it must be 1 to {MAX_VIRTUAL_GPUS}"),
    }
}

fn describe(adapter: &Adapter, limits: Limits) -> DeviceInfo {
    let capabilities = adapter.capabilities(limits);
    DeviceInfo {
        api: match adapter.api {
            situ_wgpu::Api::Vulkan => Api::Vulkan,
            situ_wgpu::Api::Metal => Api::Metal,
            situ_wgpu::Api::Dx12 => Api::Dx12,
            situ_wgpu::Api::WebGpu => Api::WebGpu,
        },
        adapter: adapter.name.clone(),
        driver: adapter.driver.clone(),
        device_type: match adapter.kind {
            AdapterKind::Discrete => DeviceType::Discrete,
            AdapterKind::Integrated => DeviceType::Integrated,
            AdapterKind::Virtual => DeviceType::Virtual,
            AdapterKind::Software => DeviceType::Software,
            AdapterKind::Other => DeviceType::Other,
        },
        max_buffer_bytes: capabilities.buffer_bytes as u64,
        max_binding_bytes: capabilities.binding_bytes as u64,
    }
}
