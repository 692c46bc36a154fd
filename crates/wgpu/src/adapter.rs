//! Finding GPUs, putting them in a stable order, and opening them.

use std::pin::pin;
use std::task::Poll;

use situ_core::{Capabilities, Result, error};

use crate::context::{Context, catch, one_line};
use crate::limits::{Limits, Request};
use crate::{Gpu, WEB};

/// The graphics API that reaches an adapter, from the most preferred.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[allow(missing_docs)]
pub enum Api {
    Metal,
    Vulkan,
    Dx12,
    WebGpu,
}

/// What an adapter is, in the order of listing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[allow(missing_docs)]
pub enum AdapterKind {
    Discrete,
    Integrated,
    Virtual,
    Other,
    Software,
}

/// One physical GPU on one API.
#[derive(Clone, Debug)]
pub struct Adapter {
    /// The maker's name for it.
    pub name: String,
    /// The API.
    pub api: Api,
    /// The kind of hardware.
    pub kind: AdapterKind,
    /// Whether the same physical GPU is listed earlier, on a better API.
    pub duplicate: bool,
    instance: wgpu::Instance,
    raw: wgpu::Adapter,
}

/// What [`discover`] found.
#[derive(Clone, Debug)]
pub struct Discovery {
    /// Discrete, integrated, other and software adapters, in that order.
    pub adapters: Vec<Adapter>,
    /// Why there are none, and the way out.
    pub why_none: Option<String>,
}

/// Lists every GPU on every API that reaches it. A missing or broken driver shortens the list.
pub async fn discover() -> Discovery {
    #[cfg(target_family = "wasm")]
    if let Some(why) = crate::browser::why_no_webgpu() {
        return Discovery { adapters: Vec::new(), why_none: Some(why.into()) };
    }
    let mut adapters = Vec::new();
    let mut failure = None;
    // An instance for each API, so that one API's broken driver leaves the others usable.
    let chosen = if WEB { None } else { wgpu::Backends::from_env() };
    let wanted = chosen.unwrap_or(wgpu::Backends::all()) & wgpu::Backends::PRIMARY;
    for backends in wgpu::Instance::enabled_backend_features() & wanted {
        match catch_async(adapters_of(backends)).await {
            Ok(found) => adapters.extend(found),
            Err(panic) => failure = Some(format!("the driver failed to start: {panic}")),
        }
    }
    // A browser offers one at most.
    if !WEB {
        rank(&mut adapters);
    }
    let why_none = adapters.is_empty().then(|| failure.unwrap_or_else(|| advice(wanted).into()));
    Discovery { adapters, why_none }
}

fn rank(adapters: &mut [Adapter]) {
    adapters.sort_by_cached_key(|adapter| {
        (adapter.kind, adapter.api, adapter.raw.get_info().device_pci_bus_id, adapter.name.clone())
    });
    let identities: Vec<Identity> = adapters.iter().map(Identity::of).collect();
    for (adapter, duplicate) in adapters.iter_mut().zip(duplicates(&identities)) {
        adapter.duplicate = duplicate;
    }
}

async fn adapters_of(backends: wgpu::Backends) -> Vec<Adapter> {
    // A debug build would turn on the validation layers; `WGPU_VALIDATION=1` still does.
    let defaults = wgpu::InstanceDescriptor {
        flags: wgpu::InstanceFlags::empty(),
        memory_budget_thresholds: crate::memory::BUDGET,
        ..wgpu::InstanceDescriptor::new_without_display_handle()
    };
    // A page has no environment, and the code that reads one is large.
    let settings = if WEB { defaults } else { defaults.with_env() };
    let instance = wgpu::Instance::new(wgpu::InstanceDescriptor { backends, ..settings });
    let found = match WEB {
        true => browser_adapter(&instance).await.into_iter().collect(),
        false => instance.enumerate_adapters(backends).await,
    };
    found.into_iter().filter_map(|raw| Adapter::new(&instance, raw)).collect()
}

async fn browser_adapter(instance: &wgpu::Instance) -> Option<wgpu::Adapter> {
    let power_preference = wgpu::PowerPreference::HighPerformance;
    let options = wgpu::RequestAdapterOptions { power_preference, ..Default::default() };
    instance.request_adapter(&options).await.ok()
}

fn advice(wanted: wgpu::Backends) -> &'static str {
    if !wanted.intersects(wgpu::Instance::enabled_backend_features()) {
        "WGPU_BACKEND names no API that this system has; unset it"
    } else if WEB {
        "this browser offers no WebGPU adapter; turn on its hardware acceleration, or use another"
    } else if cfg!(target_vendor = "apple") {
        "Metal offers no GPU here, as in some virtual machines; run on the host"
    } else if cfg!(windows) {
        "no Vulkan or DX12 driver offers a GPU; install the driver from your GPU's maker"
    } else {
        "no Vulkan driver offers a GPU; install the Vulkan loader and your GPU's driver \
         (on Debian and Ubuntu: libvulkan1 and mesa-vulkan-drivers)"
    }
}

async fn catch_async<T>(future: impl Future<Output = T>) -> Result<T, String> {
    let mut future = pin!(future);
    std::future::poll_fn(|context| match catch(|| future.as_mut().poll(context)) {
        Ok(progress) => progress.map(Ok),
        Err(panic) => Poll::Ready(Err(panic)),
    })
    .await
}

impl Adapter {
    fn new(instance: &wgpu::Instance, raw: wgpu::Adapter) -> Option<Adapter> {
        let info = raw.get_info();
        let api = match info.backend {
            wgpu::Backend::Vulkan => Api::Vulkan,
            wgpu::Backend::Metal => Api::Metal,
            wgpu::Backend::Dx12 => Api::Dx12,
            wgpu::Backend::BrowserWebGpu => Api::WebGpu,
            wgpu::Backend::Gl | wgpu::Backend::Noop => return None,
        };
        let kind = match info.device_type {
            wgpu::DeviceType::DiscreteGpu => AdapterKind::Discrete,
            wgpu::DeviceType::IntegratedGpu => AdapterKind::Integrated,
            wgpu::DeviceType::VirtualGpu => AdapterKind::Virtual,
            wgpu::DeviceType::Cpu => AdapterKind::Software,
            wgpu::DeviceType::Other => AdapterKind::Other,
        };
        let instance = instance.clone();
        Some(Adapter { name: info.name, api, kind, duplicate: false, instance, raw })
    }

    /// What wgpu says of it.
    pub fn info(&self) -> wgpu::AdapterInfo {
        self.raw.get_info()
    }

    /// What the device would be able to do, without opening it.
    pub fn capabilities(&self, limits: Limits) -> Capabilities {
        let request = Request::new(&self.raw, limits);
        let target = crate::limits::target(&self.raw.get_info(), request.features, &request.limits);
        crate::limits::capabilities(&target, &request.limits)
    }

    /// Opens a device of its own, however many are open already.
    pub async fn open(&self, limits: Limits) -> Result<Gpu> {
        let opened =
            catch_async(self.request_device(limits, wgpu::Features::empty())).await.flatten();
        let (device, queue) = opened.map_err(|cause| {
            let (name, cause) = (&self.name, one_line(&cause));
            error!(NoSuchDevice, "cannot open {name}: {cause}; update its driver or use `cpu`")
        })?;
        Gpu::new(Context::owning(device, queue), Request::new(&self.raw, limits).matrix_side)
    }

    /// A bare wgpu device. Unless it is held to WebGPU's limits, it also has those of the `extra`
    /// features that the adapter offers.
    pub async fn request_device(
        &self,
        limits: Limits,
        extra: wgpu::Features,
    ) -> Result<(wgpu::Device, wgpu::Queue), String> {
        let adapter = match WEB {
            // A browser's adapter makes one device only.
            true => browser_adapter(&self.instance).await.ok_or("the browser withdrew it")?,
            false => self.raw.clone(),
        };
        let request = Request::new(&adapter, limits);
        let extra = if limits == Limits::Adapter { extra } else { wgpu::Features::empty() };
        let descriptor = wgpu::DeviceDescriptor {
            label: Some("situ"),
            required_features: request.features | (extra & adapter.features()),
            required_limits: request.limits,
            // Situ pools buffers itself, so large blocks would only hold memory back.
            memory_hints: wgpu::MemoryHints::MemoryUsage,
            // SAFETY: the one such feature is cooperative matrices. Situ's own shader keeps to the
            // shapes that the adapter lists, and to its workgroup memory.
            experimental_features: unsafe { wgpu::ExperimentalFeatures::enabled() },
            ..Default::default()
        };
        let opening = cfg_select! {
            target_family = "wasm" => {
                crate::browser::with_known_limits(|| adapter.request_device(&descriptor))
            }
            _ => { adapter.request_device(&descriptor) }
        };
        opening.await.map_err(|error| error.to_string())
    }
}

/// What tells one physical GPU from another. No API gives all of it.
struct Identity {
    api: Api,
    name: String,
    model: (u32, u32),
    bus: String,
}

impl Identity {
    fn of(adapter: &Adapter) -> Identity {
        let info = adapter.raw.get_info();
        let model = (info.vendor, info.device);
        Identity { api: adapter.api, name: info.name, model, bus: info.device_pci_bus_id }
    }
}

/// Which adapters repeat an earlier one. Without bus addresses, identical cards pair off in order.
fn duplicates(adapters: &[Identity]) -> Vec<bool> {
    let mut gpus: Vec<(&Identity, Vec<Api>)> = Vec::new();
    let mut repeats = Vec::new();
    for adapter in adapters {
        let earlier = gpus.iter_mut().find(|(first, apis)| {
            if !first.bus.is_empty() && !adapter.bus.is_empty() {
                return first.bus == adapter.bus;
            }
            let same_model = first.model == adapter.model && adapter.model.1 != 0;
            !apis.contains(&adapter.api) && (same_model || first.name == adapter.name)
        });
        repeats.push(earlier.is_some());
        match earlier {
            Some((_, apis)) => apis.push(adapter.api),
            None => gpus.push((adapter, vec![adapter.api])),
        }
    }
    repeats
}

#[cfg(test)]
mod tests {
    use super::*;

    fn card(api: Api, name: &str, model: (u32, u32), bus: &str) -> Identity {
        Identity { api, name: name.into(), model, bus: bus.into() }
    }

    #[test]
    fn twin_cards_are_two_gpus_and_repeat_once_on_another_api() {
        for (first, second) in [("", ""), ("0000:01:00.0", "0000:02:00.0")] {
            let cards = [
                card(Api::Vulkan, "RTX", (4318, 1), first),
                card(Api::Vulkan, "RTX", (4318, 1), second),
                card(Api::Dx12, "GeForce RTX", (4318, 1), ""),
                card(Api::Dx12, "GeForce RTX", (4318, 1), ""),
                card(Api::Dx12, "GeForce RTX", (4318, 1), ""),
            ];
            assert_eq!(duplicates(&cards), [false, false, true, true, false]);
        }
    }

    #[test]
    fn a_second_driver_for_one_card_is_a_duplicate() {
        let cards = [
            card(Api::Metal, "Apple M2", (0, 0), ""),
            card(Api::Metal, "Radeon", (0, 0), ""),
            card(Api::Vulkan, "Apple M2", (4203, 7), ""),
            card(Api::Vulkan, "RADV", (4098, 2), "0000:03:00.0"),
            card(Api::Vulkan, "AMDVLK", (4098, 2), "0000:03:00.0"),
        ];
        assert_eq!(duplicates(&cards), [false, false, true, false, true]);
    }
}
