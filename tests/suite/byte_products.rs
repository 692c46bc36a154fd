//! Products of bytes and of weights with zero points, against plain loops.

use situ::ConvOptions;
use situ::prelude::*;
use situ::quant::{Format, QuantizedWeight};
use situ_tests::{alone, assert_close, assert_fails, gpu, on_every_device, plan_as_hardware};
use situ_tests::{seeded, values};

/// Bytes over their whole range, with both ends among them.
fn bytes(shape: &[usize], dtype: DType, seed: u64, device: &Device) -> Result<Tensor> {
    let noise = seeded(shape.iter().product(), seed).into_iter();
    let bytes = Vec::from_iter(noise.map(|x| (x * 150.0 + 128.0) as u8));
    Tensor::from_bytes(&bytes, dtype, shape, device)
}

fn bytes_multiply_exactly(device: &Device) -> Result<()> {
    use DType::{I8, U8};
    for ([m, k, n], [left, right]) in [
        ([1, 2001, 9], [U8, I8]),
        ([37, 600, 70], [U8, I8]),
        ([5, 3, 1], [I8, U8]),
        ([20, 40, 21], [I8, I8]),
        ([2, 0, 3], [U8, I8]),
    ] {
        let (a, b) = (bytes(&[m, k], left, 1, device)?, bytes(&[k, n], right, 2, device)?);
        let (x, w) = (values(&a)?, values(&b)?);
        let dot = |i: usize| (0..k).map(|j| x[i / n * k + j] * w[j * n + i % n]).sum();
        assert_close(&a.int_matmul(&b)?, &Vec::from_iter((0..m * n).map(dot)), 0.0);
    }
    for [groups, inputs, outputs] in [[1, 3, 10], [1, 20, 2], [2, 8, 9], [5, 1, 1]] {
        let image = bytes(&[1, groups * inputs, 6, 6], U8, 3, device)?;
        let weight = bytes(&[groups * outputs, inputs, 3, 3], I8, 4, device)?;
        let (x, w) = (values(&image)?, values(&weight)?);
        let window = |i: usize| {
            let term = |t: usize| {
                let (y, x_) = (i / 3 % 3 * 2 + t / 3 % 3, i % 3 * 2 + t % 3);
                let plane = i / 9 / outputs * inputs + t / 9;
                if y * x_ == 0 {
                    0.0
                } else {
                    x[plane * 36 + y * 6 + x_ - 7] * w[i / 9 * inputs * 9 + t]
                }
            };
            (0..inputs * 9).map(term).sum()
        };
        let y =
            image.int_conv2d(&weight, ConvOptions::new().groups(groups).stride(2).padding(1))?;
        assert_eq!(y.dtype(), DType::I32);
        assert_close(&y, &Vec::from_iter((0..groups * outputs * 9).map(window)), 0.0);
    }
    Ok(())
}

fn codes_keep_their_zeros(device: &Device) -> Result<()> {
    let (rows, depth) = (19, 96);
    for (format, each) in [(Format::Q4_Z, 2), (Format::Q8_Z, 1)] {
        let codes = bytes(&[rows, depth / each], DType::U8, 5, device)?;
        let zeros = (bytes(&[rows, 3], DType::U8, 6, device)? & (255 >> (4 * (each - 1))))?;
        let scales = Vec::from_iter(seeded(rows * 3, 7).into_iter().map(|x| x / 100.0));
        let (packed, zero) = (codes.to_vec::<u8>()?, zeros.to_vec::<u8>()?);
        let element = |i: usize| {
            let code = if each == 1 { packed[i] } else { packed[i / 2] >> (i % 2 * 4) & 15 };
            f64::from((f32::from(code) - f32::from(zero[i / 32])) * scales[i / 32])
        };
        let want = Vec::from_iter((0..rows * depth).map(element));
        let scales = Tensor::from_vec(scales.clone(), [rows, 3])?;
        let weight = QuantizedWeight::from_codes(format, &codes, &scales, &zeros)?;
        assert_close(&weight.dequantize()?, &want, 0.0);
        for count in [1, 37] {
            let x = seeded(count * depth, 8);
            let dot = |i: usize| {
                (0..depth)
                    .map(|j| f64::from(x[i / rows * depth + j]) * want[i % rows * depth + j])
                    .sum()
            };
            let y = weight.linear(&Tensor::from_vec(x.clone(), [count, depth])?, None)?;
            assert_close(&y, &Vec::from_iter((0..count * rows).map(dot)), 2e-5);
        }
    }
    Ok(())
}

on_every_device! {
    fn products_of_bytes_are_exact(device) {
        bytes_multiply_exactly(device)?;
    }

    fn a_weight_with_zero_points_is_not_rounded(device) {
        codes_keep_their_zeros(device)?;
    }
}

#[test]
fn the_kernels_of_a_hardware_gpu_agree() {
    alone(&[], || {
        plan_as_hardware(&gpu());
        bytes_multiply_exactly(&gpu()).and(codes_keep_their_zeros(&gpu()))
    });
}

#[cfg(target_os = "linux")]
#[test]
fn cuda_agrees() {
    situ_tests::cuda::on_cuda(|| {
        let device = Device::cuda(0)?;
        bytes_multiply_exactly(&device).and(codes_keep_their_zeros(&device))
    });
}

/// Checkpoints hold these words, so their order must not change.
#[test]
fn a_tile_is_stored_as_codes_then_scales_then_zeros() -> Result<()> {
    for (format, words) in [(Format::Q4_Z, 4_u32), (Format::Q8_Z, 8)] {
        let codes =
            Tensor::arange(16 * words, "cpu u32")?.reshape([16, words])?.bitcast(DType::U8)?;
        let (scales, zeros) =
            (Tensor::full([16, 1], 2, "cpu f32")?, Tensor::ones([16, 1], "cpu u8")?);
        let stored = QuantizedWeight::from_codes(format, &codes, &scales, &zeros)?.named_tensors();
        let codes = (0..16 * words).map(|i| i % 16 * words + i / 16);
        let want = Vec::from_iter(codes.chain([0x4000_0000; 16]).chain([0x3c00_3c00; 8]));
        assert_eq!(stored[&format!("{format}_16x32.0")].to_vec::<u32>()?, want);
    }
    Ok(())
}

#[test]
fn other_operands_are_refused() -> Result<()> {
    let (bytes, floats) = (Tensor::ones([2, 16], "cpu u8")?, Tensor::ones([2, 1], "cpu")?);
    assert_fails(bytes.int_matmul(&floats), ErrorKind::DType, &["int_matmul", "u8 or i8"]);
    assert_fails(bytes.int_matmul(&bytes.to("i8")?), ErrorKind::Shape, &["16 and 2"]);
    assert_fails(bytes.int_conv2d(&bytes, ()), ErrorKind::Shape, &["int_conv2d"]);
    let made = |format| QuantizedWeight::from_codes(format, &bytes, &floats, &bytes.i((.., ..1))?);
    assert_fails(made(Format::Q4_0), ErrorKind::Argument, &["Q4_Z or Q8_Z"]);
    assert_fails(made(Format::Q8_Z), ErrorKind::Shape, &["codes", "[2, 32]"]);
    Ok(())
}
