//! Times a step of the fluid in tensor ops, beside the same solver in hand-written WGSL.
//!
//!     cargo run --release -p desktop --example fluid_cost

mod by_hand;
#[path = "../../src/fluid.rs"]
mod fluid;

use std::time::Instant;

use anyhow::Result;
use situ::Tensor;
use situ::wgpu31::{self, wgpu};

use by_hand::ByHand;
use fluid::Fluid;

const SIZES: [[u32; 2]; 3] = [[256, 256], [401, 201], [512, 512]];
const WARM_UP: usize = 20;
const FRAMES: usize = 41;

fn main() -> Result<()> {
    let adapter =
        pollster::block_on(wgpu::Instance::default().request_adapter(&Default::default()))?;
    let (device, queue) = pollster::block_on(adapter.request_device(&Default::default()))?;
    let gpu = wgpu31::adopt(&device, &queue)?;
    // The milliseconds until a step has been submitted, and until the device has done it.
    let time = |step: &mut dyn FnMut() -> situ::Result<()>| -> Result<[f64; 2]> {
        let started = Instant::now();
        step().and_then(|()| gpu.submit())?;
        let host = started.elapsed();
        device.poll(wgpu::PollType::wait_indefinitely())?;
        Ok([host, started.elapsed()].map(|time| 1e3 * time.as_secs_f64()))
    };
    println!("{}: medians of {FRAMES} frames\n", adapter.get_info().name);
    println!("| Cells | Solver | Step | Against WGSL | Host time |\n|---|---|--:|--:|--:|");

    let (mut allocations, mut bytes_out) = (0, 0);
    for size @ [columns, rows] in SIZES {
        let (mut by_hand, mut plain) = (ByHand::new(size, &device), Fluid::new(size, &gpu)?);
        let mut replayed = Fluid::new(size, &gpu)?.replayed();
        let jet = [[20.0, rows as f32 / 2.0], [0.5, 0.1]];
        let mut frame = || -> Result<_> {
            let hand = time(&mut || {
                by_hand.step(jet);
                Ok(())
            })?;
            let replay = time(&mut || replayed.run([&Tensor::new(jet)?.to(&gpu)?]).map(drop))?;
            Ok([hand, replay, time(&mut || plain.step(&Tensor::new(jet)?.to(&gpu)?))?])
        };
        (0..WARM_UP).try_for_each(|_| frame().map(drop))?;
        let before = gpu.stats();
        let frames = (0..FRAMES).map(|_| frame()).collect::<Result<Vec<_>>>()?;
        allocations += gpu.stats().allocations - before.allocations;
        bytes_out += gpu.stats().bytes_out - before.bytes_out;

        let medians = |solver: usize| [0, 1].map(|i| median(frames.iter().map(|x| x[solver][i])));
        for (solver, name) in ["WGSL", "Tensor ops, replayed", "Tensor ops"].iter().enumerate() {
            let [host, step] = medians(solver);
            let ratio = step / medians(0)[1];
            println!("| {columns} × {rows} | {name} | {step:.1} ms | {ratio:.2} | {host:.2} ms |");
        }
    }
    println!("\nSitu made {allocations} allocations, and read {bytes_out} bytes back.");
    Ok(())
}

fn median(times: impl Iterator<Item = f64>) -> f64 {
    let mut times: Vec<f64> = times.collect();
    times.sort_by(f64::total_cmp);
    times[times.len() / 2]
}
