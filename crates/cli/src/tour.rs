//! `situ` with no arguments: a short tour that needs no download.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use situ::{Device, DeviceKind, Tensor};

use crate::devices;
use crate::terminal::{self, say};

const SIZE: usize = 1024;
const TOLERANCE: f32 = 1e-3;

pub fn run() -> Result<()> {
    say!("Devices\n")?;
    devices::print()?;
    say!("\nPlacement\n")?;
    show_placement()?;
    say!("\nA {SIZE} x {SIZE} matrix product in f32\n")?;
    time_products()?;
    Ok(say!("\nNext, try: situ embed \"A cat sleeps.\" \"A kitten dozes.\" \"Rates rose.\"")?)
}

fn show_placement() -> Result<()> {
    let mut rows = Vec::new();
    let mut show = |code: &str, tensor: &Tensor| {
        let state = if tensor.is_committed() { "committed to" } else { "uncommitted, on" };
        let result = format!("{:?} {state} {}", tensor.to_vec::<i32>()?, tensor.device());
        rows.push(vec![code.to_owned(), result]);
        anyhow::Ok(())
    };
    let x = Tensor::new([1, 42, 31337])?;
    show("let x = Tensor::new([1, 42, 31337])?;", &x)?;
    let on_cpu = x.to("cpu")?;
    show("let on_cpu = x.to(\"cpu\")?;", &on_cpu)?;
    show("&x + &on_cpu", &(&x + &on_cpu)?)?;
    if !situ::devices_of(DeviceKind::Gpu).is_empty() {
        let on_gpu = x.to("gpu")?;
        show("let on_gpu = x.to(\"gpu\")?;", &on_gpu)?;
        show("&x + &on_gpu", &(&x + &on_gpu)?)?;
        let Err(refusal) = &on_gpu + &on_cpu else { bail!("tensors on two devices were added") };
        rows.push(vec!["&on_gpu + &on_cpu".into(), format!("refused: {refusal}")]);
    }
    terminal::print_table(&rows)
}

fn time_products() -> Result<()> {
    let (a, b) = (Tensor::randn([SIZE, SIZE], "cpu")?, Tensor::randn([SIZE, SIZE], "cpu")?);
    let expected = a.matmul(&b)?.to_vec::<f32>()?;
    let plain = first_row_by_plain_loops(&a.to_vec()?, &b.to_vec()?);
    ensure!(agree(&expected[..SIZE], &plain), "the CPU's product is wrong; please report this");

    let (mut rows, devices) = (Vec::new(), situ::devices());
    let bar = terminal::progress("multiplying", devices.len());
    for device in bar.wrap_iter(devices.into_iter()) {
        let (product, time) =
            time_product(&a, &b, &device).with_context(|| format!("{device} failed"))?;
        ensure!(agree(&product, &expected), "{device} disagrees with the CPU; please report this");
        let reference = if device == Device::cpu() { "a plain loop" } else { "the CPU" };
        rows.push(vec![
            device.to_string(),
            format!("{:8.2} ms", time.as_secs_f64() * 1e3),
            format!("{:8.1} GFLOP/s", 2e-9 * (SIZE as f64).powi(3) / time.as_secs_f64()),
            format!("agrees with {reference}"),
        ]);
    }
    bar.finish_and_clear();
    terminal::print_table(&rows)
}

/// Returns the product, and the best of a few runs after the first, which compiles the shader.
fn time_product(a: &Tensor, b: &Tensor, device: &Device) -> Result<(Vec<f32>, Duration)> {
    let (a, b) = (a.to(device)?, b.to(device)?);
    let product = a.matmul(&b)?.to_vec()?;
    let mut best = Duration::MAX;
    for _ in 0..3 {
        let start = Instant::now();
        a.matmul(&b)?.block_until_ready()?;
        best = best.min(start.elapsed());
    }
    Ok((product, best))
}

fn first_row_by_plain_loops(a: &[f32], b: &[f32]) -> Vec<f32> {
    let term = |k: usize, column: usize| f64::from(a[k]) * f64::from(b[k * SIZE + column]);
    (0..SIZE).map(|column| (0..SIZE).map(|k| term(k, column)).sum::<f64>() as f32).collect()
}

fn agree(got: &[f32], want: &[f32]) -> bool {
    got.iter().zip(want).all(|(got, want)| (got - want).abs() <= TOLERANCE)
}
