//! Makes devices of wgpu's adapters.

use std::sync::Arc;

use situ_core::{Backend, Capabilities, Result, bail};
use situ_wgpu::{Adapter, Limits};

use super::discovery::{Gpus, setting, virtual_gpus};
use super::{AdapterType, Api, Blueprint, Device, DeviceInfo, DeviceKind};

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
        let capabilities = adapter.capabilities(limits);
        let Some(info) = describe(&adapter.info(), capabilities) else { continue };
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
            has_f64: capabilities.f64,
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
pub(super) fn settings() -> Result<(Limits, usize)> {
    let limits = match setting("SITU_GPU_LIMITS").as_deref() {
        None => Limits::Adapter,
        Some("webgpu") => Limits::WebGpu,
        Some(other) => {
            bail!(Argument, "SITU_GPU_LIMITS is {other:?}; set it to `webgpu` or unset it")
        }
    };
    // If only opening a GPU failed, the default would pass to the CPU without a word.
    #[cfg(not(target_family = "wasm"))]
    situ_wgpu::tuning_is_allowed()?;
    Ok((limits, virtual_gpus()?))
}

/// `None` if Situ does not run on the adapter's API.
pub(super) fn describe(
    adapter: &wgpu::AdapterInfo,
    capabilities: Capabilities,
) -> Option<DeviceInfo> {
    Some(DeviceInfo {
        api: match adapter.backend {
            wgpu::Backend::Vulkan => Api::Vulkan,
            wgpu::Backend::Metal => Api::Metal,
            wgpu::Backend::Dx12 => Api::Dx12,
            wgpu::Backend::BrowserWebGpu => Api::WebGpu,
            wgpu::Backend::Gl | wgpu::Backend::Noop => return None,
        },
        adapter: adapter.name.clone(),
        driver: format!("{} {}", adapter.driver, adapter.driver_info).trim().to_owned(),
        adapter_type: match adapter.device_type {
            wgpu::DeviceType::DiscreteGpu => AdapterType::Discrete,
            wgpu::DeviceType::IntegratedGpu => AdapterType::Integrated,
            wgpu::DeviceType::VirtualGpu => AdapterType::Virtual,
            wgpu::DeviceType::Cpu => AdapterType::Software,
            wgpu::DeviceType::Other => AdapterType::Other,
        },
        max_buffer_bytes: capabilities.buffer_bytes as u64,
        max_binding_bytes: capabilities.binding_bytes as u64,
    })
}
