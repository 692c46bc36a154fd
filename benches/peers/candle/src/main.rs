//! candle's side of the benchmark, on the CPU.

mod models;
mod ops;
mod training;

use candle_core::{Device, Tensor};
use twin::{Array, Job, Output, Peer, Request, Result};

struct Candle;

impl Peer for Candle {
    fn describe(&self) -> [String; 3] {
        let threads = format!("{} threads", candle_core::utils::get_num_threads());
        ["candle:cpu".into(), "candle 0.11".into(), threads]
    }

    fn prepare(&self, request: Request) -> Result<Job> {
        match &*request.twin {
            "minilm" => models::minilm(request.copies),
            "distilgpt2" => models::distilgpt2(),
            "resnet18" => models::resnet18(&request.inputs[0], request.copies),
            "train_step" => training::train_step(&request.inputs[0], request.copies),
            _ => ops::prepare(request),
        }
    }
}

fn main() -> Result<()> {
    // On one of the pool's own threads, an op does not have to wake another and wait for it.
    Ok(Device::Cpu.with_context(|| twin::serve(&Candle).map_err(|error| error.to_string()))?)
}

fn tensor(array: &Array) -> candle_core::Result<Tensor> {
    Tensor::from_slice(&array.values, &array.shape[..], &Device::Cpu)
}

fn read(tensor: &Tensor) -> Result<Output> {
    Ok(Output::Host(tensor.flatten_all()?.to_vec1()?))
}

/// Splits `[batch, length, 3 * width]` into queries, keys and values of `[batch, heads, length, _]`.
fn split_heads(qkv: &Tensor, heads: usize) -> candle_core::Result<[Tensor; 3]> {
    let (batch, length, _) = qkv.dims3()?;
    let all = qkv.reshape((batch, length, 3 * heads, ()))?.transpose(1, 2)?;
    let part = |index: usize| all.narrow(1, index * heads, heads)?.contiguous();
    Ok([part(0)?, part(1)?, part(2)?])
}

fn join_heads(x: &Tensor) -> candle_core::Result<Tensor> {
    x.transpose(1, 2)?.flatten_from(2)
}
