//! Single ops and transfers, and the plain loops that check them.

use std::f64::consts::FRAC_1_SQRT_2;

use situ::prelude::*;
use situ::{AttentionOptions, ConvOptions};

use super::Expected::Formula;
use super::Run::{Custom, Ops};
use super::{Input, Job, Output, Workload, joined};

const TRANSFER_FLOATS: usize = 16 << 20;

/// `[.., m, k]` by `[.., k, n]`.
fn matmul(name: &str, dtype: DType, batch: &[usize], [m, k, n]: [usize; 3]) -> Workload {
    let inputs = [[batch, &[m, k]].concat(), [batch, &[k, n]].concat()];
    let outputs = batch.iter().product::<usize>() * m * n;
    let (run, expected) = (Ops(|x| x[0].matmul(&x[1])), Formula(product));
    let workload = Workload::new("matmul", &inputs, outputs, run, expected).named(name);
    let shape = format!("{} by {}", workload.shape, joined(&[k, n], "×"));
    Workload { dtype, shape, ..workload }.costing(2 * outputs * k)
}

pub fn square_matmul(size: usize, dtype: DType) -> Workload {
    let suffix = if dtype == DType::F32 { String::new() } else { format!("_{dtype}") };
    let mut workload = matmul(&format!("matmul{size}{suffix}"), dtype, &[], [size; 3]);
    if dtype != DType::F32 {
        // Matrix units pass the f32 ceiling many times over, so it is no measure of these.
        workload.work.flops = None;
        workload.work.bytes = None;
    }
    workload
}

pub fn gemv(k: usize, n: usize) -> Workload {
    matmul("gemv", DType::F32, &[], [1, k, n])
}

pub fn bmm(batch: usize, size: usize, k: usize) -> Workload {
    matmul("bmm", DType::F32, &[batch], [size, k, size])
}

/// It is timed from the start of a new process.
pub fn start() -> Workload {
    matmul(crate::start::COLD, DType::F32, &[], [256; 3]).counting(1.0, "starts/s")
}

pub fn gelu_chain(count: usize) -> Workload {
    let run = Ops(|x| ((&x[0] * &x[1])? + &x[2])?.gelu()? * 0.5);
    let expected = Formula(|x, at| {
        let y = x[0].at(at) * x[1].at(at) + x[2].at(at);
        0.25 * y * (1.0 + libm::erf(y * FRAC_1_SQRT_2))
    });
    Workload::new("gelu_chain", &[[count]; 3], count, run, expected).costing(8 * count)
}

pub fn sum(count: usize) -> Workload {
    Workload::new("sum", &[[count]], 1, Ops(|x| x[0].sum(..)), Formula(|x, _| x[0].sum()))
        .named(format!("sum{}M", count >> 20))
        .costing(count)
}

pub fn softmax(rows: usize, width: usize) -> Workload {
    let expected = Formula(|x, at| x[0].at(at).exp() / x[0].row(at).map(f64::exp).sum::<f64>());
    Workload::new("softmax", &[[rows, width]], rows * width, Ops(|x| x[0].softmax(-1)), expected)
        .costing(5 * rows * width)
}

pub fn layernorm(rows: usize, width: usize) -> Workload {
    let run = Ops(|x| x[0].layer_norm(x[1].shape(), Some(&x[1]), Some(&x[2]), 1e-5));
    let expected = Formula(|x, at| {
        let width = x[1].count();
        let mean = x[0].row(at).sum::<f64>() / width as f64;
        let variance = x[0].row(at).map(|y| (y - mean).powi(2)).sum::<f64>() / width as f64;
        (x[0].at(at) - mean) / (variance + 1e-5).sqrt() * x[1].at(at % width) + x[2].at(at % width)
    });
    let inputs: [&[usize]; 3] = [&[rows, width], &[width], &[width]];
    Workload::new("layernorm", &inputs, rows * width, run, expected).costing(7 * rows * width)
}

pub fn transpose(size: usize) -> Workload {
    let run = Ops(|x| x[0].transpose(0, 1)?.contiguous());
    let expected = Formula(|x, at| {
        let size = x[0].inner(0);
        x[0].at(at % size * size + at / size)
    });
    Workload::new("transpose", &[[size, size]], size * size, run, expected).costing(0)
}

pub fn conv2d(batch: usize) -> Workload {
    let (inputs, outputs) = ([[batch, 64, 56, 56], [64, 64, 3, 3]], batch * 64 * 56 * 56);
    let run = Ops(|x| x[0].conv2d(&x[1], None, ConvOptions::new().padding([1])));
    Workload::new("conv2d", &inputs, outputs, run, Formula(convolution))
        .costing(2 * outputs * 64 * 9)
}

/// Twelve heads of 64, with no mask.
pub fn attention(batch: usize, length: usize) -> Workload {
    let (inputs, outputs) = ([[batch, 12, length, 64]; 3], batch * 12 * length * 64);
    let run = Ops(|x| x[0].attention(&x[1], &x[2], AttentionOptions::new()));
    Workload::new("attention", &inputs, outputs, run, Formula(attended))
        .costing(4 * outputs * length)
}

pub fn tiny1000() -> Workload {
    let expected = Formula(|x, at| x[0].at(at) + 1000.0 * x[1].at(at));
    Workload::new("tiny1000", &[[16], [16]], 16, Custom(dependent_adds), expected)
        .counting(1e-3, "M ops/s")
}

pub fn upload64() -> Workload {
    transfer("upload64", |workload, device| {
        let (values, device) = (workload.inputs()[0].values(), device.clone());
        Ok(Box::new(move || {
            let bytes = bytemuck::cast_slice(&values);
            let tensor = Tensor::from_bytes(bytes, DType::F32, [values.len()], &device)?;
            tensor.block_until_ready()?;
            Ok(Output::Device(tensor))
        }))
    })
}

pub fn download64() -> Workload {
    transfer("download64", |workload, device| {
        let tensor = workload.inputs()[0].upload(DType::F32, device)?;
        Ok(Box::new(move || Ok(Output::Host(tensor.to_vec()?))))
    })
}

fn transfer(name: &'static str, job: fn(&Workload, &Device) -> Result<Job>) -> Workload {
    let unchanged = Formula(|x, at| x[0].at(at));
    Workload::new(name, &[[TRANSFER_FLOATS]], TRANSFER_FLOATS, Custom(job), unchanged)
        .counting(TRANSFER_FLOATS as f64 * 4e-9, "GB/s")
}

fn dependent_adds(workload: &Workload, device: &Device) -> Result<Job> {
    let inputs = workload.inputs();
    let (first, step) =
        (inputs[0].upload(DType::F32, device)?, inputs[1].upload(DType::F32, device)?);
    Ok(Box::new(move || {
        let sum = (0..1000).try_fold(first.clone(), |sum, _| sum + &step)?;
        Ok(Output::Host(sum.to_vec()?))
    }))
}

fn product(x: &[Input], at: usize) -> f64 {
    let (m, k, n) = (x[0].inner(1), x[0].inner(0), x[1].inner(0));
    let column = at / (m * n) * k * n + at % n;
    x[0].row(at / n * k).enumerate().map(|(i, a)| a * x[1].at(column + i * n)).sum()
}

fn convolution(x: &[Input], at: usize) -> f64 {
    let (image, filter) = (at / (64 * 56 * 56), at / (56 * 56) % 64);
    let term = |tap: usize| {
        let row = (at / 56 % 56 + tap / 3 % 3).checked_sub(1).filter(|&row| row < 56)?;
        let column = (at % 56 + tap % 3).checked_sub(1).filter(|&column| column < 56)?;
        let pixel = x[0].at(((image * 64 + tap / 9) * 56 + row) * 56 + column);
        Some(x[1].at(filter * 64 * 9 + tap) * pixel)
    };
    (0..64 * 9).filter_map(term).sum()
}

fn attended(x: &[Input], at: usize) -> f64 {
    let (length, size) = (x[0].inner(1), x[0].inner(0));
    let (mut sum, mut weights) = (0.0, 0.0);
    for key in (0..length).map(|key| at - at % (length * size) + key * size) {
        let score: f64 = x[0].row(at).zip(x[1].row(key)).map(|(q, k)| q * k).sum();
        let weight = (score / (size as f64).sqrt()).exp();
        sum += weight * x[2].at(key + at % size);
        weights += weight;
    }
    sum / weights
}
