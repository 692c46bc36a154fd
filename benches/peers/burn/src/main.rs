//! Burn's side of the benchmark. `peer-burn cpu` is its Flex back end, and `peer-burn gpu` is wgpu
//! with fusion and autotune.

mod models;
mod ops;
mod training;

use burn::prelude::*;
use twin::{Array, Job, Output, Peer, Request, Result};

struct Burn {
    name: &'static str,
    device: Device,
}

impl Peer for Burn {
    fn describe(&self) -> [String; 3] {
        let adapter = self.device.identity().map(|identity| identity.name);
        [self.name.into(), "Burn 0.22".into(), adapter.unwrap_or_default()]
    }

    fn prepare(&self, request: Request) -> Result<Job> {
        let (device, copies) = (&self.device, request.copies);
        device.memory_cleanup();
        Ok(match &*request.twin {
            "minilm" => models::minilm(copies, device),
            "distilgpt2" => models::distilgpt2(device),
            "resnet18" => models::resnet18(&request.inputs[0], copies, device),
            "train_step" => training::train_step(&request.inputs[0], copies, device)?,
            _ => ops::prepare(request, device)?,
        })
    }

    fn end_run(&self, is_last: bool) -> Result<()> {
        Ok(if is_last { self.device.sync() } else { self.device.flush() }?)
    }
}

fn main() -> Result<()> {
    // Inside a Cargo project Burn keeps its autotuning in `target`. Outside it uses the user's
    // cache, which is the one that `start` empties.
    std::env::set_current_dir(std::env::temp_dir())?;
    twin::serve(&match std::env::args().nth(1).as_deref() {
        Some("cpu") => Burn { name: "burn:cpu", device: Device::flex() },
        Some("gpu") => Burn { name: "burn:gpu", device: Device::wgpu(DeviceKind::DefaultDevice) },
        _ => return Err("name a device: cpu or gpu".into()),
    })
}

fn tensor<const D: usize>(array: &Array, device: &Device) -> Tensor<D> {
    Tensor::from_data(TensorData::new(array.values.clone(), array.shape.clone()), device)
}

/// Token ids in rows of `length`.
fn ids(ids: &[u32], length: usize, device: &Device) -> Tensor<2, Int> {
    let values: Vec<i32> = ids.iter().map(|&id| id as i32).collect();
    Tensor::from_data(TensorData::new(values, [ids.len() / length, length]), device)
}

fn read<const D: usize>(tensor: Tensor<D>) -> Result<Output> {
    Ok(Output::Host(tensor.try_into_vec_as()?))
}

/// Splits `[batch, length, 3 * width]` into queries, keys and values of `[batch, heads, length, _]`.
fn split_heads(qkv: Tensor<3>, heads: usize) -> [Tensor<4>; 3] {
    let [batch, length, width] = qkv.dims();
    let all = qkv.reshape([batch, length, 3 * heads, width / 3 / heads]).swap_dims(1, 2);
    [0, 1, 2].map(|part| all.clone().narrow(1, part * heads, heads))
}

fn join_heads(x: Tensor<4>) -> Tensor<3> {
    x.swap_dims(1, 2).flatten(2, 3)
}
