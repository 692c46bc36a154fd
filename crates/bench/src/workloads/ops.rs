//! Single ops and transfers, and the plain loops that check them.

use std::f64::consts::FRAC_1_SQRT_2;

use situ::prelude::*;
use situ::{AttentionOptions, ConvOptions};

use super::Expected::Formula;
use super::Run::{Custom, Ops};
use super::{Input, Job, Output, Workload, joined};

const TRANSFER_FLOATS: usize = 16 << 20;

/// `[.., m, k]` by `[.., k, n]`.
pub fn matmul(name: &str, dtype: DType, batch: &[usize], [m, k, n]: [usize; 3]) -> Workload {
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

/// `[m, k]` by the transpose of `[n, k]`, as in a linear layer.
pub fn matmul_nt([m, k, n]: [usize; 3]) -> Workload {
    let run = Ops(|x| x[0].matmul(&x[1].transpose(0, 1)?));
    let expected = Formula(|x, at| {
        let (n, k) = (x[1].inner(1), x[1].inner(0));
        x[0].row(at / n * k).zip(x[1].row(at % n * k)).map(|(a, b)| a * b).sum()
    });
    let workload = Workload::new("matmul_nt", &[[m, k], [n, k]], m * n, run, expected);
    Workload { shape: format!("{m}×{k} by ({n}×{k})ᵀ"), ..workload }.costing(2 * m * k * n)
}

/// The transpose of `[k, m]` by `[k, n]`, as in the gradient of a layer's weight.
pub fn matmul_tn([m, k, n]: [usize; 3]) -> Workload {
    let run = Ops(|x| x[0].transpose(0, 1)?.matmul(&x[1]));
    let expected = Formula(|x, at| {
        let n = x[1].inner(0);
        x[0].column(at / n).zip(x[1].column(at % n)).map(|(a, b)| a * b).sum()
    });
    let workload = Workload::new("matmul_tn", &[[k, m], [k, n]], m * n, run, expected);
    Workload { shape: format!("({k}×{m})ᵀ by {k}×{n}"), ..workload }.costing(2 * m * k * n)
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

pub fn add_transposed(rows: usize, width: usize) -> Workload {
    let run = Ops(|x| &x[0] + x[1].transpose(0, 1)?);
    let expected = Formula(|x, at| x[0].at(at) + x[1].transposed_at(at));
    Workload::new("add_transposed", &[[rows, width], [width, rows]], rows * width, run, expected)
        .costing(rows * width)
}

pub fn sum(count: usize) -> Workload {
    Workload::new("sum", &[[count]], 1, Ops(|x| x[0].sum(..)), Formula(|x, _| x[0].sum()))
        .named(format!("sum{}M", count >> 20))
        .costing(count)
}

pub fn sum_columns(rows: usize, width: usize) -> Workload {
    let expected = Formula(|x, at| x[0].column(at).sum());
    Workload::new("sum_columns", &[[rows, width]], width, Ops(|x| x[0].sum(0)), expected)
        .costing(rows * width)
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

pub fn transpose(rows: usize, width: usize) -> Workload {
    let run = Ops(|x| x[0].transpose(0, 1)?.contiguous());
    let expected = Formula(|x, at| x[0].transposed_at(at));
    Workload::new("transpose", &[[rows, width]], rows * width, run, expected).costing(0)
}

/// Filters of 3×3 on square images, which keep their size.
pub fn conv2d(batch: usize, channels: usize, side: usize, filters: usize) -> Workload {
    let inputs = [[batch, channels, side, side], [filters, channels, 3, 3]];
    let outputs = batch * filters * side * side;
    let run = Ops(|x| x[0].conv2d(&x[1], None, ConvOptions::new().padding([1])));
    Workload::new("conv2d", &inputs, outputs, run, Formula(convolution))
        .costing(2 * outputs * channels * 9)
}

/// Twelve heads of 64, with no mask.
pub fn attention(batch: usize, length: usize) -> Workload {
    let (inputs, outputs) = ([[batch, 12, length, 64]; 3], batch * 12 * length * 64);
    let run = Ops(|x| x[0].attention(&x[1], &x[2], AttentionOptions::new()));
    Workload::new("attention", &inputs, outputs, run, Formula(attended))
        .costing(4 * outputs * length)
}

/// A chain of `COPIES` times 1000 adds.
pub fn tiny1000<const COPIES: usize>() -> Workload {
    // In f32, whose rounding adds up along the chain.
    let expected = Formula(|x, at| {
        (0..1000 * COPIES).fold(x[0].at(at) as f32, |sum, _| sum + x[1].at(at) as f32).into()
    });
    let workload = Workload::new("tiny1000", &[[16], [16]], 16, Custom(dependent_adds), expected);
    Workload { copies: COPIES, ..workload }.counting(COPIES as f64 * 1e-3, "M ops/s")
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
    let (inputs, adds) = (workload.inputs(), 1000 * workload.copies);
    let (first, step) =
        (inputs[0].upload(DType::F32, device)?, inputs[1].upload(DType::F32, device)?);
    Ok(Box::new(move || {
        let sum = (0..adds).try_fold(first.clone(), |sum, _| sum + &step)?;
        Ok(Output::Host(sum.to_vec()?))
    }))
}

fn product(x: &[Input], at: usize) -> f64 {
    let (m, k, n) = (x[0].inner(1), x[0].inner(0), x[1].inner(0));
    let column = at / (m * n) * k * n + at % n;
    x[0].row(at / n * k).enumerate().map(|(i, a)| a * x[1].at(column + i * n)).sum()
}

fn convolution(x: &[Input], at: usize) -> f64 {
    let (filters, channels, side) = (x[1].inner(3), x[0].inner(2), x[0].inner(0));
    let (image, filter) = (at / (filters * side * side), at / (side * side) % filters);
    let term = |tap: usize| {
        let row = (at / side % side + tap / 3 % 3).checked_sub(1).filter(|&row| row < side)?;
        let column = (at % side + tap % 3).checked_sub(1).filter(|&column| column < side)?;
        let pixel = x[0].at(((image * channels + tap / 9) * side + row) * side + column);
        Some(x[1].at(filter * channels * 9 + tap) * pixel)
    };
    (0..channels * 9).filter_map(term).sum()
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
