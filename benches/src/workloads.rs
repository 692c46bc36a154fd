//! The list of workloads, and the plain loops that check the single ops among them.

use std::f64::consts::FRAC_1_SQRT_2;

use situ::ConvOptions;
use situ::prelude::*;

use crate::Expected::Formula;
use crate::Run::{Custom, Ops};
use crate::{Job, Output, Workload, models, training, upload};

const MI: usize = 1 << 20;

const fn multiply_adds(count: usize) -> (f64, &'static str) {
    (count as f64 * 2e-9, "GFLOP/s")
}

/// For work that is bound by reading and writing `count` floats.
const fn floats_moved(count: usize) -> (f64, &'static str) {
    (count as f64 * 4e-9, "GB/s")
}

/// Every workload, in f32.
pub static WORKLOADS: [Workload; 17] = [
    Workload {
        name: "matmul1024",
        rate: multiply_adds(1024 * MI),
        inputs: &[&[1024, 1024], &[1024, 1024]],
        outputs: MI,
        run: Ops(|x| x[0].matmul(&x[1])),
        expected: Formula(|x, at| product(x, [1024, 1024, 1024], at)),
    },
    Workload {
        name: "gemv",
        rate: floats_moved(768 * 3072),
        inputs: &[&[1, 768], &[768, 3072]],
        outputs: 3072,
        run: Ops(|x| x[0].matmul(&x[1])),
        expected: Formula(|x, at| product(x, [1, 768, 3072], at)),
    },
    Workload {
        name: "bmm",
        rate: multiply_adds(12 * 128 * 64 * 128),
        inputs: &[&[12, 128, 64], &[12, 64, 128]],
        outputs: 12 * 128 * 128,
        run: Ops(|x| x[0].matmul(&x[1])),
        expected: Formula(|x, at| product(x, [128, 64, 128], at)),
    },
    Workload {
        name: "gelu_chain",
        rate: floats_moved(16 * MI),
        inputs: &[&[4 * MI], &[4 * MI], &[4 * MI]],
        outputs: 4 * MI,
        run: Ops(|x| ((&x[0] * &x[1])? + &x[2])?.gelu()? * 0.5),
        expected: Formula(|x, at| {
            let y = f64::from(x[0][at]) * f64::from(x[1][at]) + f64::from(x[2][at]);
            0.25 * y * (1.0 + libm::erf(y * FRAC_1_SQRT_2))
        }),
    },
    Workload {
        name: "sum16M",
        rate: floats_moved(16 * MI),
        inputs: &[&[16 * MI]],
        outputs: 1,
        run: Ops(|x| x[0].sum(..)),
        expected: Formula(|x, _| wide(&x[0]).sum()),
    },
    Workload {
        name: "softmax",
        rate: floats_moved(8 * MI),
        inputs: &[&[4096, 1024]],
        outputs: 4 * MI,
        run: Ops(|x| x[0].softmax(-1)),
        expected: Formula(|x, at| {
            f64::from(x[0][at]).exp() / row(&x[0], 1024, at).map(f64::exp).sum::<f64>()
        }),
    },
    Workload {
        name: "layernorm",
        rate: floats_moved(6 * MI),
        inputs: &[&[4096, 768], &[768], &[768]],
        outputs: 3 * MI,
        run: Ops(|x| x[0].layer_norm([768], Some(&x[1]), Some(&x[2]), 1e-5)),
        expected: Formula(|x, at| {
            let mean = row(&x[0], 768, at).sum::<f64>() / 768.0;
            let variance = row(&x[0], 768, at).map(|y| (y - mean).powi(2)).sum::<f64>() / 768.0;
            let normal = (f64::from(x[0][at]) - mean) / (variance + 1e-5).sqrt();
            normal * f64::from(x[1][at % 768]) + f64::from(x[2][at % 768])
        }),
    },
    Workload {
        name: "transpose",
        rate: floats_moved(8 * MI),
        inputs: &[&[2048, 2048]],
        outputs: 4 * MI,
        run: Ops(|x| x[0].transpose(0, 1)?.contiguous()),
        expected: Formula(|x, at| x[0][at % 2048 * 2048 + at / 2048].into()),
    },
    Workload {
        name: "conv2d",
        rate: multiply_adds(64 * 56 * 56 * 64 * 9),
        inputs: &[&[1, 64, 56, 56], &[64, 64, 3, 3]],
        outputs: 64 * 56 * 56,
        run: Ops(|x| x[0].conv2d(&x[1], None, ConvOptions::new().padding([1]))),
        expected: Formula(convolution),
    },
    Workload {
        name: "tiny1000",
        rate: (1e-3, "M ops/s"),
        inputs: &[&[16], &[16]],
        outputs: 16,
        run: Custom(dependent_adds),
        expected: Formula(|x, at| f64::from(x[0][at]) + 1000.0 * f64::from(x[1][at])),
    },
    Workload {
        name: "upload64",
        rate: floats_moved(16 * MI),
        inputs: &[&[16 * MI]],
        outputs: 16 * MI,
        run: Custom(to_device),
        expected: Formula(|x, at| x[0][at].into()),
    },
    Workload {
        name: "download64",
        rate: floats_moved(16 * MI),
        inputs: &[&[16 * MI]],
        outputs: 16 * MI,
        run: Custom(to_host),
        expected: Formula(|x, at| x[0][at].into()),
    },
    models::MINILM,
    models::DISTILGPT2,
    models::RESNET18,
    training::TRAIN_STEP,
    // The runner times this one from the start of a new process.
    Workload {
        name: "start",
        rate: (1.0, "starts/s"),
        inputs: &[&[256, 256], &[256, 256]],
        outputs: 256 * 256,
        run: Ops(|x| x[0].matmul(&x[1])),
        expected: Formula(|x, at| product(x, [256, 256, 256], at)),
    },
];

fn dependent_adds(inputs: Vec<Vec<f32>>, device: &Device) -> Result<Job> {
    let (first, step) = (upload(&inputs[0], &[16], device)?, upload(&inputs[1], &[16], device)?);
    Ok(Box::new(move || {
        let sum = (0..1000).try_fold(first.clone(), |sum, _| sum + &step)?;
        Ok(Output::Host(sum.to_vec()?))
    }))
}

fn to_device(inputs: Vec<Vec<f32>>, device: &Device) -> Result<Job> {
    let device = device.clone();
    Ok(Box::new(move || Output::wait(upload(&inputs[0], &[16 * MI], &device)?)))
}

fn to_host(inputs: Vec<Vec<f32>>, device: &Device) -> Result<Job> {
    let tensor = upload(&inputs[0], &[16 * MI], device)?;
    Ok(Box::new(move || Ok(Output::Host(tensor.to_vec()?))))
}

fn wide(values: &[f32]) -> impl Iterator<Item = f64> {
    values.iter().map(|&value| value.into())
}

/// The row of `width` elements that holds index `at`.
fn row(values: &[f32], width: usize, at: usize) -> impl Iterator<Item = f64> {
    wide(&values[at / width * width..][..width])
}

/// One element of a batch of `[m, k]` by `[k, n]` products.
fn product(x: &[Vec<f32>], [m, k, n]: [usize; 3], at: usize) -> f64 {
    let column = x[1][at / (m * n) * k * n + at % n..].iter().step_by(n);
    row(&x[0], k, at / n * k).zip(column).map(|(a, &b)| a * f64::from(b)).sum()
}

fn convolution(x: &[Vec<f32>], at: usize) -> f64 {
    let term = |(tap, weight): (usize, f64)| {
        let row = (at / 56 % 56 + tap / 3 % 3).checked_sub(1).filter(|&row| row < 56)?;
        let column = (at % 56 + tap % 3).checked_sub(1).filter(|&column| column < 56)?;
        Some(weight * f64::from(x[0][(tap / 9 * 56 + row) * 56 + column]))
    };
    row(&x[1], 64 * 9, at / (56 * 56) * 64 * 9).enumerate().filter_map(term).sum()
}
