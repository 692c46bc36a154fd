//! Single ops and transfers.

use burn::prelude::*;
use burn::tensor::activation::{gelu, softmax};
use burn::tensor::module::{attention, conv2d, layer_norm};
use burn::tensor::ops::ConvOptions;
use twin::{Array, Job, Output, Request, Result};

use crate::{read, tensor};

pub fn prepare(request: Request, device: &Device) -> Result<Job> {
    let x = &request.inputs[..];
    Ok(match &*request.twin {
        "matmul" if x[0].shape.len() == 3 => job::<3, 2, 3>(x, device, |[a, b]| a.matmul(b)),
        "matmul" => job::<2, 2, 2>(x, device, |[a, b]| a.matmul(b)),
        "matmul_nt" => job::<2, 2, 2>(x, device, |[a, b]| a.matmul(b.transpose())),
        "matmul_tn" => job::<2, 2, 2>(x, device, |[a, b]| a.transpose().matmul(b)),
        "gelu_chain" => job::<1, 3, 1>(x, device, |[a, b, c]| gelu(a * b + c).mul_scalar(0.5)),
        "add_transposed" => job::<2, 2, 2>(x, device, |[a, b]| a + b.transpose()),
        "sum" => job::<1, 1, 1>(x, device, |[a]| a.sum()),
        "sum_columns" => job::<2, 1, 2>(x, device, |[a]| a.sum_dim(0)),
        "softmax" => job::<2, 1, 2>(x, device, |[a]| softmax(a, 1)),
        "layernorm" => {
            let (weight, bias) = (tensor(&x[1], device), tensor(&x[2], device));
            job::<2, 1, 2>(x, device, move |[a]| {
                layer_norm(a, weight.clone(), Some(bias.clone()), 1e-5)
            })
        }
        // Burn has no `contiguous`, but flattening a transposed matrix makes the same copy.
        "transpose" => job::<2, 1, 1>(x, device, |[a]| a.transpose().flatten(0, 1)),
        "conv2d" => job::<4, 2, 4>(x, device, |[a, b]| {
            conv2d(a, b, None, ConvOptions::new([1; 2], [1; 2], [1; 2], 1))
        }),
        "attention" => job::<4, 3, 4>(x, device, |[q, k, v]| {
            attention(q, k, v, None, None, Default::default())
        }),
        "tiny1000" => {
            let [first, step] = [0, 1].map(|index| tensor::<1>(&x[index], device));
            let adds = 1000 * request.copies;
            Box::new(move || read((0..adds).fold(first.clone(), |sum, _| sum + step.clone())))
        }
        "upload64" => {
            let (array, device) = (x[0].clone(), device.clone());
            Box::new(move || {
                let uploaded = tensor::<1>(&array, &device);
                device.sync()?;
                Ok(pending(uploaded))
            })
        }
        "download64" => {
            let a = tensor::<1>(&x[0], device);
            Box::new(move || read(a.clone()))
        }
        other => return Err(format!("there is no twin of {other}").into()),
    })
}

/// Ops on `COUNT` inputs of rank `IN` that are already on the device.
fn job<const IN: usize, const COUNT: usize, const OUT: usize>(
    inputs: &[Array],
    device: &Device,
    ops: impl Fn([Tensor<IN>; COUNT]) -> Tensor<OUT> + 'static,
) -> Job {
    let inputs: [Tensor<IN>; COUNT] = std::array::from_fn(|index| tensor(&inputs[index], device));
    Box::new(move || Ok(pending(ops(inputs.clone()))))
}

fn pending<const D: usize>(tensor: Tensor<D>) -> Output {
    Output::Device(Box::new(move || Ok(tensor.try_into_vec_as()?)))
}
