//! Makes devices of the cards that CUDA sees.

use std::sync::Arc;

use situ_core::Backend;
use situ_cuda::Card;
pub use situ_cuda::set_tf32;

use super::discovery::{Gpus, virtual_gpus};
use super::{AdapterType, Api, Blueprint, Device, DeviceInfo, DeviceKind};
use crate::cuda::Library;

pub(super) fn find() -> Gpus {
    let found = virtual_gpus().map_err(|error| error.to_string());
    let (least, cards) = match found.and_then(|least| Ok((least, situ_cuda::discover()?))) {
        Ok(found) => found,
        Err(why) => return Gpus::none(why),
    };
    // The cards keep the driver's ordinals, so virtual ones follow them.
    let cards = (0..least.max(cards.len())).filter_map(|index| cards.get(index).or(cards.first()));
    Gpus { listed: cards.enumerate().map(device).collect(), ..Gpus::default() }
}

fn device((index, card): (usize, &'static Card)) -> Device {
    let capabilities = card.capabilities();
    let open = move || Ok(Arc::new(card.open()?) as Arc<dyn Backend>);
    Device::new(Blueprint {
        name: format!("cuda:{index}"),
        kind: DeviceKind::Cuda,
        index,
        info: DeviceInfo {
            api: Api::Cuda,
            adapter: card.name.clone(),
            driver: card.driver(),
            adapter_type: if card.integrated {
                AdapterType::Integrated
            } else {
                AdapterType::Discrete
            },
            max_buffer_bytes: capabilities.buffer_bytes as u64,
            max_binding_bytes: capabilities.binding_bytes as u64,
        },
        has_f64: capabilities.f64,
        open: Box::new(move || Box::pin(std::future::ready(open()))),
    })
}

pub fn libraries() -> Vec<Library> {
    situ_cuda::libraries().map(|(name, version)| Library { name, version }).into()
}
