//! Device names, such as `cpu`, `gpu:1` and `metal`.

use std::str::FromStr;

use situ_core::{Error, Result, error};

use super::discovery::{adopted, cudas, gpus};
use super::{Api, Device, DeviceKind, current_device, devices, devices_of};

#[derive(Clone, Copy)]
enum Family {
    Kind(DeviceKind),
    Api(Api),
    Adopted,
}

fn family(prefix: &str) -> Option<Family> {
    Some(match prefix {
        "cpu" => Family::Kind(DeviceKind::Cpu),
        "gpu" => Family::Kind(DeviceKind::Gpu),
        "cuda" => Family::Kind(DeviceKind::Cuda),
        "metal" | "mps" => Family::Api(Api::Metal),
        "vulkan" => Family::Api(Api::Vulkan),
        "dx12" => Family::Api(Api::Dx12),
        "app" => Family::Adopted,
        _ => return None,
    })
}

/// Whether a lower-case word is meant as a device, though that device may not exist.
pub(crate) fn is_device_name(word: &str) -> bool {
    word.contains(':') || family(word).is_some()
}

impl FromStr for Device {
    type Err = Error;

    fn from_str(text: &str) -> Result<Device> {
        let name = text.trim().to_ascii_lowercase();
        let (prefix, digits) = name.split_once(':').map_or((&*name, None), |(a, b)| (a, Some(b)));
        let index = digits.map(|digits| digits.parse::<usize>()).transpose();
        match (family(prefix), index) {
            (Some(Family::Kind(kind)), Ok(None)) => current_device(kind),
            (Some(Family::Kind(kind)), Ok(Some(index))) => find(kind, index),
            (Some(Family::Api(api)), Ok(index)) => find_on(api, index, &name),
            (Some(Family::Adopted), Ok(index)) => find_adopted(index, &name),
            (Some(_), Err(_)) => Err(missing(&name, "its index must be a number, as in `gpu:0`")),
            (None, _) => {
                Err(missing(&name, "names start with cpu, gpu, cuda, vulkan, metal or dx12"))
            }
        }
    }
}

pub(super) fn find(kind: DeviceKind, index: usize) -> Result<Device> {
    let found = devices_of(kind);
    found.get(index).cloned().ok_or_else(|| {
        let why = match (kind, found.len()) {
            (DeviceKind::Cuda, 0) => cudas().why_none.clone(),
            (_, 0) => gpus().why_none.clone(),
            (_, count) => format!("the last {kind} has index {}", count - 1),
        };
        missing(&format!("{kind}:{index}"), &why)
    })
}

/// With no index, the current GPU if it is on this API, and otherwise the first that is.
fn find_on(api: Api, index: Option<usize>, name: &str) -> Result<Device> {
    let is_on_api = |device: &Device| device.info().api == api;
    let found: Vec<_> = gpus().by_api.iter().filter(|gpu| is_on_api(gpu)).collect();
    let current =
        current_device(DeviceKind::Gpu).ok().filter(|gpu| index.is_none() && is_on_api(gpu));
    current.or_else(|| found.get(index.unwrap_or(0)).copied().cloned()).ok_or_else(|| {
        let why = match found.len() {
            0 if gpus().listed.is_empty() => gpus().why_none.clone(),
            0 => format!("no GPU here uses {api}"),
            count => format!("the last GPU on {api} has index {}", count - 1),
        };
        missing(name, &why)
    })
}

/// With no index, the oldest that is still in use.
fn find_adopted(index: Option<usize>, name: &str) -> Result<Device> {
    let found = adopted().into_iter().find(|device| index.is_none_or(|i| i == device.index()));
    found.ok_or_else(|| missing(name, "`wgpu31::adopt` has not made it, or it was dropped"))
}

fn missing(name: &str, why: &str) -> Error {
    let available: Vec<String> =
        devices().iter().chain(&adopted()).map(Device::to_string).collect();
    let (name, available) = (name.escape_debug(), available.join(", "));
    error!(NoSuchDevice, "no device `{name}`: {why}; available: {available}")
}
