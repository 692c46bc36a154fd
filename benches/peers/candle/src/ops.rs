//! Single ops and transfers.

use candle_core::Tensor;
use candle_nn::ops::{layer_norm, softmax_last_dim};
use twin::{Job, Output, Request, Result};

use crate::{read, tensor};

pub fn prepare(request: Request) -> Result<Job> {
    let x: Vec<Tensor> = request.inputs.iter().map(tensor).collect::<Result<_, _>>()?;
    let ops: fn(&[Tensor]) -> candle_core::Result<Tensor> = match &*request.twin {
        "matmul" => |x| x[0].matmul(&x[1]),
        "matmul_nt" => |x| x[0].matmul(&x[1].t()?),
        "matmul_tn" => |x| x[0].t()?.matmul(&x[1]),
        "gelu_chain" => |x| ((&x[0] * &x[1])? + &x[2])?.gelu_erf()? * 0.5,
        "add_transposed" => |x| &x[0] + x[1].t()?,
        "sum" => |x| x[0].sum_all(),
        "sum_columns" => |x| x[0].sum(0),
        "softmax" => |x| softmax_last_dim(&x[0]),
        "layernorm" => |x| layer_norm(&x[0], &x[1], &x[2], 1e-5),
        "transpose" => |x| x[0].t()?.contiguous(),
        "conv2d" => |x| x[0].conv2d(&x[1], 1, 1, 1, 1),
        "attention" => |x| attention(&x[0], &x[1], &x[2]),
        "tiny1000" => {
            let adds = 1000 * request.copies;
            let chain = move || (0..adds).try_fold(x[0].clone(), |sum, _| sum + &x[1]);
            return Ok(Box::new(move || read(&chain()?)));
        }
        "upload64" => return Ok(Box::new(move || Ok(unread(tensor(&request.inputs[0])?)))),
        "download64" => return Ok(Box::new(move || read(&x[0]))),
        other => return Err(format!("there is no twin of {other}").into()),
    };
    Ok(Box::new(move || Ok(unread(ops(&x)?))))
}

fn unread(tensor: Tensor) -> Output {
    Output::Device(Box::new(move || Ok(tensor.flatten_all()?.to_vec1()?)))
}

/// Two products are quicker than candle's flash attention for the CPU.
pub fn attention(q: &Tensor, k: &Tensor, v: &Tensor) -> candle_core::Result<Tensor> {
    let scores = (q / (q.dim(3)? as f64).sqrt())?.matmul(&k.t()?)?;
    softmax_last_dim(&scores)?.matmul(v)
}
