//! Quantised weights, against the values that the gguf package gives their blocks.

use std::sync::LazyLock;

use situ::files::{self, Reader};
use situ::prelude::*;
use situ::quant::{Format, Gate, QuantizedWeight};
use situ_tests::*;
use tempfile::TempDir;

static FILE: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let folder = TempDir::new().unwrap();
    crate::files::run_python("gguf-weights", &folder);
    std::fs::read(folder.path().join("weights.gguf")).unwrap()
});

/// A weight of `gguf_peer.py`, and its values.
fn known(name: impl ToString, device: &Device) -> Result<(QuantizedWeight, Vec<f64>)> {
    let (file, name) = (Reader::from_bytes(&FILE)?, name.to_string());
    Ok((file.get_quantized(&name, device)?, values(&file.get(&format!("{name}.values"), "cpu")?)?))
}

/// Rows that rounding to 8 bits or to f16 leaves as they are. Their sizes differ widely.
fn activations(rows: usize, columns: usize) -> Vec<f64> {
    let noise = seeded(rows * columns, rows as u64);
    let element = |(i, &x): (usize, &f32)| {
        let (row, run) = (i / columns, i % columns / 32);
        let code = if i % columns % 32 == (row + run) % 11 { -127.0 } else { (x * 127.0).round() };
        f64::from(code) * 2f64.powi([-7, 14, -30][row % 3] - run as i32 % 3)
    };
    noise.iter().enumerate().map(element).collect()
}

fn placed(x: &[f64], columns: usize, device: &Device) -> Result<Tensor> {
    let elements: Vec<f32> = x.iter().map(|&x| x as f32).collect();
    Tensor::from_vec(elements, [x.len() / columns, columns])?.to(device)
}

/// Each element of `x @ weight.t()`, with the length of the vector of its terms.
fn products(x: &[f64], weight: &[f64], columns: usize) -> Vec<(f64, f64)> {
    let dot = |x: &[f64], w: &[f64]| {
        let terms = x.iter().zip(w).map(|(x, w)| x * w);
        (terms.clone().sum(), terms.map(|term| term * term).sum::<f64>().sqrt())
    };
    x.chunks(columns).flat_map(|x| weight.chunks(columns).map(move |w| dot(x, w))).collect()
}

#[track_caller]
fn assert_sums(got: &Tensor, want: &[(f64, f64)], tolerance: f64, context: impl std::fmt::Debug) {
    let elements = values(got).unwrap();
    assert_eq!(elements.len(), want.len(), "{context:?}");
    for (i, (x, (want, size))) in elements.into_iter().zip(want).enumerate() {
        let is_close = (x - want).abs() <= tolerance * size;
        assert!(is_close, "{context:?} {:?}: element {i} is {x}, not {want}", got.shape());
    }
}

/// Matrix units round each weight to 11 bits.
fn tolerance(device: &Device, rows: usize) -> f64 {
    if device.kind() != situ::DeviceKind::Cpu && rows >= 32 { 2e-3 } else { 2e-5 }
}

fn dequantises(device: &Device, formats: &[Format]) -> Result<()> {
    for name in formats.iter().flat_map(|f| [format!("{f}.odd"), format!("{f}.wild")]) {
        let (weight, want) = known(&name, device)?;
        let ([rows, columns], block) = (weight.shape(), weight.format().block_len());
        // An offset is added with one rounding or with two.
        let is_float = weight.format().is_float();
        let with_peak = |block: &[f64]| {
            let peak = block.iter().fold(0.0, |peak, x| x.abs().max(peak));
            block.iter().map(|&x| (x, if is_float { 0.0 } else { peak })).collect::<Vec<_>>()
        };
        let want: Vec<_> = want.chunks(block).flat_map(with_peak).collect();
        assert_sums(&weight.dequantize()?, &want, 2e-7, &weight);
        let picked = [&want[(rows - 1) * columns..], &want[..columns]].concat();
        let index = Tensor::new([rows as i64 - 1, 0])?;
        assert_sums(&weight.embedding(&index)?, &picked, 2e-7, &weight);
    }
    Ok(())
}

fn multiplies(device: &Device, formats: &[Format], heights: &[usize]) -> Result<()> {
    for name in formats.iter().flat_map(|f| [f.to_string(), format!("{f}.odd")]) {
        let (weight, known) = known(&name, device)?;
        let columns = weight.shape()[1];
        for &rows in heights {
            let x = activations(rows, columns);
            let y = weight.linear(&placed(&x, columns, device)?, None)?;
            assert_sums(&y, &products(&x, &known, columns), tolerance(device, rows), &weight);
        }
    }
    Ok(())
}

fn joins_gates_and_normalises(device: &Device) -> Result<()> {
    let [a, b, c] = [Format::Q4_K, Format::Q5_0, Format::Q6_K].map(|f| known(f, device).unwrap());
    let gains: Vec<f64> = (0..768).map(|i| [0.5, -1.0, 0.25][i / 32 % 3]).collect();
    let gain = placed(&gains, 768, device)?.reshape(-1)?;
    for rows in [1, 3, 12] {
        let x = activations(rows, 768);
        let normalise = |row: &[f64]| {
            let rms = (row.iter().map(|x| x * x).sum::<f64>() / 768.0 + 1e-5).sqrt();
            row.iter().zip(&gains).map(|(x, gain)| x / rms * gain).collect::<Vec<_>>()
        };
        let normal: Vec<f64> = x.chunks(768).flat_map(normalise).collect();
        let normed = || placed(&x, 768, device)?.rms_norm(768, Some(&gain), 1e-5);
        let joint = QuantizedWeight::joint_linear(&[&a.0, &b.0, &c.0], &normed()?)?;
        assert_sums(&joint, &products(&normal, &[&a.1[..], &b.1, &c.1].concat(), 768), 2e-5, "all");

        for gate in [Gate::Silu, Gate::GeluTanh] {
            let gated = |((g, g_size), (up, up_size)): ((f64, f64), (f64, f64))| {
                let inner = match gate {
                    Gate::Silu => g,
                    Gate::GeluTanh => 1.595_769_121_605_731 * (g + 0.044715 * g.powi(3)),
                };
                (g / (1.0 + (-inner).exp()) * up, g_size * up.abs() + up_size * g.abs())
            };
            let both = products(&normal, &a.1, 768).into_iter().zip(products(&normal, &b.1, 768));
            let want: Vec<_> = both.map(gated).collect();
            assert_sums(&a.0.gated_linear(&b.0, &normed()?, gate)?, &want, 2e-5, gate);
        }
    }
    Ok(())
}

on_every_device! {
    fn every_format_dequantises_as_the_gguf_package_does(device) {
        dequantises(device, Format::ALL)?;
    }

    fn every_format_multiplies_one_row_a_few_and_many(device) {
        multiplies(device, Format::ALL, &[1, 3, 67])?;
    }

    fn any_number_of_rows_multiplies(device) {
        multiplies(device, &[Format::Q4_0], &[2, 4, 5, 8, 9, 31, 32, 33, 130])?;
        let none = known("Q4_0", device)?.0.linear(&Tensor::zeros([2, 0, 768], device)?, None)?;
        assert_eq!((none.shape(), none.to_vec::<f32>()?), (&[2, 0, 69][..], vec![]));
    }

    fn joint_and_gated_products_follow_a_norm(device) {
        joins_gates_and_normalises(device)?;
    }

    fn quantising_gives_the_values_of_the_gguf_package(device) {
        let source = Reader::from_bytes(&FILE)?.get("source", device)?;
        for format in [Format::Q8_0, Format::Q4_0, Format::F16, Format::BF16] {
            let got = QuantizedWeight::quantize(&source, format)?.dequantize()?;
            assert_close(&got, &known(format!("source.{format}"), device)?.1, 0.0);
        }
    }

    fn views_halves_and_a_bias_are_taken(device) {
        let ((weight, known), x) = (known("Q5_K.odd", device)?, activations(1, 256));
        let bias = Tensor::full([5], 3.0, device)?;
        let want = products(&x, &known, 256).into_iter().map(|(y, size)| (y + 3.0, size + 3.0));
        let want = want.collect::<Vec<_>>().repeat(6);
        let strided = placed(&x, 1, device)?.repeat([1, 3])?.contiguous()?.t()?.expand([2, 3, 256])?;
        assert_sums(&weight.linear(&strided, Some(&bias))?, &want, 2e-5, "view");
        let half = weight.linear(&strided.to("f16")?, Some(&bias))?;
        assert_eq!((half.dtype(), half.shape()), (DType::F16, &[2, 3, 5][..]));
        assert_sums(&half, &want, 2e-3, "f16");
    }

    fn a_gradient_flows_to_the_activations(device) {
        for name in ["Q4_K", "F16.odd"] {
            let (weight, known) = known(name, device)?;
            let [rows, columns] = weight.shape();
            let x = placed(&activations(2, columns), columns, device)?.to("grad")?;
            let slopes = activations(2, rows);
            let loss = (weight.linear(&x, None)? * placed(&slopes, rows, device)?)?.sum(..)?;
            let turned: Vec<f64> = (0..known.len()).map(|i| known[i % rows * columns + i / rows]).collect();
            assert_sums(&loss.backward()?.get(&x)?, &products(&slopes, &turned, rows), 2e-5, name);
        }
    }

    fn a_value_that_is_no_number_spoils_only_its_own_row(device) {
        for rows in [2, 40] {
            let mut x = activations(rows, 768);
            x[40] = f64::NAN;
            let y = values(&known("Q8_0", device)?.0.linear(&placed(&x, 768, device)?, None)?)?;
            assert!(y[..69].iter().all(|y| y.is_nan()) && y[69..].iter().all(|y| y.is_finite()));
        }
    }

    fn linear_takes_f32_rows_with_half_weights(device) {
        for name in ["F16", "BF16"] {
            let (weight, known) = (Reader::from_bytes(&FILE)?.get(name, device)?, known(name, device)?.1);
            for rows in [1, 5, 70] {
                let x = activations(rows, 768);
                let y = placed(&x, 768, device)?.linear(&weight, None)?;
                assert_eq!(y.dtype(), DType::F32);
                assert_sums(&y, &products(&x, &known, 768), 2e-5, name);
            }
        }
    }

    fn misuse_is_explained(device) {
        let (weight, ones) = (known("Q4_0", device)?.0, |shape: &[usize]| Tensor::ones(shape, device));
        assert_fails(weight.linear(&ones(&[2, 64])?, None), ErrorKind::Shape, &["must end with 768"]);
        assert_fails(weight.linear(&ones(&[768])?.to("i32")?, None), ErrorKind::DType, &["i32"]);
        assert_fails(weight.linear(&ones(&[768])?, Some(&ones(&[7])?)), ErrorKind::Shape, &["[7]"]);
        for stray in [69, -70] {
            let row = weight.embedding(&Tensor::new([stray])?).and_then(|row| row.to_vec::<f32>());
            assert_fails(row, ErrorKind::Index, &["embedding", "69"]);
        }
        let quantize = |shape: &[usize], format| QuantizedWeight::quantize(&ones(shape)?, format);
        assert_fails(quantize(&[2, 40], Format::Q8_0), ErrorKind::Shape, &["multiple of 32"]);
        assert_fails(quantize(&[0, 32], Format::Q8_0), ErrorKind::Shape, &["[0, 32]"]);
        assert_fails(quantize(&[2, 256], Format::Q4_K), ErrorKind::Unsupported, &["Q4_K"]);
        let short = QuantizedWeight::from_bytes(&[0; 33], Format::Q8_0, [1, 32], device);
        assert_fails(short, ErrorKind::Shape, &["34 bytes, not 33"]);
    }
}

#[test]
fn the_kernels_of_a_hardware_gpu_are_right() {
    alone(&[], || {
        plan_as_hardware(&gpu());
        multiplies(&gpu(), Format::ALL, &[1, 3, 67])?;
        joins_gates_and_normalises(&gpu())
    });
}

#[test]
fn the_loops_that_fxc_keeps_are_right() {
    alone(&[], || {
        plan_for_fxc(&gpu());
        plan_as_hardware(&gpu());
        multiplies(&gpu(), Format::ALL, &[2])
    });
}

#[cfg(target_os = "linux")]
#[test]
fn every_format_is_right_on_cuda() {
    cuda::on_cuda(|| {
        let device = Device::cuda(0)?;
        dequantises(&device, Format::ALL)?;
        multiplies(&device, Format::ALL, &[1, 3, 67])?;
        joins_gates_and_normalises(&device)
    });
}

#[test]
fn a_weight_stays_its_size_and_a_few_rows_take_one_kernel() {
    alone(&[], || {
        for device in test_devices() {
            let (rows, before) = (4096, device.stats().live_bytes);
            let bytes = vec![0; rows * 4 * 144];
            let weight = QuantizedWeight::from_bytes(&bytes, Format::Q4_K, [rows, 1024], &device)?;
            let half = Tensor::zeros([rows, 1024], (&device, DType::F16))?.contiguous()?;
            let (x, gain) =
                (placed(&activations(2, 1024), 1024, &device)?, placed(&[1.0; 1024], 1, &device)?);
            half.block_until_ready()?;
            let normed = || x.rms_norm(1024, Some(&gain.reshape(-1)?), 1e-5);
            let gated = || {
                (weight.gated_linear(&weight, &normed()?, Gate::Silu)? + 1.0)?.block_until_ready()
            };
            assert_eq!(cost(&device, gated)?.dispatches, 1);
            for x in [x.clone(), x.repeat([20, 1])?] {
                weight.linear(&x, None)?.block_until_ready()?;
                x.linear(&half, None)?.block_until_ready()?;
            }
            let held = device.stats().peak_bytes - before;
            assert!(
                held < (bytes.len() + 2 * half.numel()) as u64 + (3 << 20),
                "{held} on {device}"
            );
        }
        Ok(())
    });
}

#[test]
fn a_weight_larger_than_a_binding_works_under_the_limits_of_webgpu() {
    alone(WEBGPU_LIMITS, || {
        // Row `r` holds `r % 101 - 50` throughout.
        let (rows, columns, level) = (31_000, 4096, |row: usize| (row % 101) as i8 - 50);
        let row = |row| [&[0, 0x3c][..], &[level(row) as u8; 32]].concat().repeat(columns / 32);
        let bytes = (0..rows).map(row).collect::<Vec<_>>().concat();
        assert!(bytes.len() > 128 << 20);
        let weight = QuantizedWeight::from_bytes(&bytes, Format::Q8_0, [rows, columns], "gpu")?;
        let sums: Vec<f64> = (0..rows).map(|row| f64::from(level(row)) * 4096.0).collect();
        assert_close(&weight.linear(&Tensor::ones([columns], "gpu")?, None)?, &sums, 0.0);
        let picked = weight.embedding(&Tensor::new([30_999, 3, 30_832, 30_831])?)?.i((.., 9))?;
        assert_close(&picked, &[30_999, 3, 30_832, 30_831].map(|row| level(row).into()), 0.0);
        let stray = weight.embedding(&Tensor::new([31_000])?)?.to_vec::<f32>();
        assert_fails(stray, ErrorKind::Index, &["embedding"]);
        Ok(())
    });
}

#[test]
fn a_weight_moves_and_no_cast_touches_it() -> Result<()> {
    let (mut weight, want) = known("IQ4_XS.odd", &Device::cpu())?;
    weight.move_to("gpu f16")?;
    assert_eq!((weight.device(), weight.format()), (&gpu(), Format::IQ4_XS));
    assert_close(&weight.dequantize()?, &want, 0.0);
    let apart = weight.linear(&Tensor::ones([256], "cpu")?, None);
    assert_fails(apart, ErrorKind::IncompatibleDevices, &["IQ4_XS[5, 256] on gpu:0", "move_to"]);
    Ok(())
}

/// A checkpoint holds a weight's words as they lie in memory, so that layout must stay readable.
#[test]
fn a_stored_weight_of_every_format_opens() -> Result<()> {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/quantised.safetensors");
    let weights = |byte: fn(usize) -> u8| -> Result<Vec<_>> {
        let weight = |&format: &Format| {
            let bytes: Vec<u8> = (0..3 * format.block_bytes()).map(byte).collect();
            QuantizedWeight::from_bytes(&bytes, format, [3, format.block_len()], "cpu")
        };
        Format::ALL.iter().map(weight).collect()
    };
    let (mut loaded, saved) = (weights(|_| 0)?, weights(|i| (i * 37 % 123) as u8)?);
    loaded.load_tensors(files::load(path, "cpu")?)?;
    for (loaded, saved) in loaded.iter().zip(saved) {
        assert_close(&loaded.dequantize()?, &values(&saved.dequantize()?)?, 0.0);
    }
    Ok(())
}
