//! What a step of about 400 small dispatches costs the host: as plain code, as a replay, and in
//! bare wgpu. The clock stops when the work has been submitted.

use std::time::Duration;

use anyhow::Result;
use cpu_time::ThreadTime;
use pollster::block_on;
use situ::nn::{Dropout, Linear};
use situ::optim::{Adam, Schedule};
use situ::{Replay, prelude::*};

const WIDTH: usize = 16;
const RUNS: usize = 100;

type Model = (Vec<Linear>, Dropout, Adam);
type Step = fn(&mut Model, &[Tensor; 2]) -> situ::Result<[Tensor; 1]>;

fn infer((layers, ..): &mut Model, [x, _]: &[Tensor; 2]) -> situ::Result<[Tensor; 1]> {
    let mut turns = layers.iter().cycle().take(200);
    situ::no_grad(|| Ok([turns.try_fold(x.clone(), |x, layer| layer.forward(&x)?.softmax(1))?]))
}

fn train(model: &mut Model, [x, labels]: &[Tensor; 2]) -> situ::Result<[Tensor; 1]> {
    let (layers, dropout, optimizer) = model;
    let apply = |x, layer: &Linear| dropout.forward(&layer.forward(&x)?.tanh()?);
    let loss = layers.iter().try_fold(x.clone(), apply)?.cross_entropy(labels, ())?;
    optimizer.step(layers, &loss.backward()?).map(|()| [loss])
}

/// The median time that this thread works on `issue`. A software adapter also makes it wait.
fn time(mut issue: impl FnMut() -> Result<()>, wait: impl Fn() -> Result<()>) -> Result<Duration> {
    let mut times = Vec::new();
    for _ in 0..RUNS {
        let start = ThreadTime::now();
        issue()?;
        times.push(start.elapsed());
        wait()?;
    }
    times.sort();
    Ok(times[RUNS / 2])
}

/// A chain of dispatches that each read two buffers and write a third, with all else made before.
fn bare(device: &wgpu::Device, queue: &wgpu::Queue, dispatches: u64) -> Result<Duration> {
    let pipelines = ["+", "*"].map(|op| {
        let source = format!(
            "@group(0) @binding(0) var<storage, read> a: array<f32>;
             @group(0) @binding(1) var<storage, read> b: array<f32>;
             @group(0) @binding(2) var<storage, read_write> c: array<f32>;
             @compute @workgroup_size(64) fn main(@builtin(local_invocation_index) i: u32) {{
                 c[i] = a[i] {op} b[i];
             }}"
        );
        let source = wgpu::ShaderSource::Wgsl(source.into());
        device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
            label: None,
            layout: None,
            module: &device
                .create_shader_module(wgpu::ShaderModuleDescriptor { label: None, source }),
            entry_point: None,
            compilation_options: Default::default(),
            cache: None,
        })
    });
    let usage = wgpu::BufferUsages::STORAGE;
    let sized =
        wgpu::BufferDescriptor { label: None, size: 1024, usage, mapped_at_creation: false };
    let buffers = [(); 3].map(|()| device.create_buffer(&sized));
    let groups = [0, 1].map(|turn| {
        let entries = [(0, 2), (1, turn), (2, 1 - turn)].map(|(binding, buffer): (u32, usize)| {
            wgpu::BindGroupEntry { binding, resource: buffers[buffer].as_entire_binding() }
        });
        let layout = &pipelines[turn].get_bind_group_layout(0);
        device.create_bind_group(&wgpu::BindGroupDescriptor {
            label: None,
            layout,
            entries: &entries,
        })
    });
    let issue = || {
        let mut encoder = device.create_command_encoder(&Default::default());
        let mut pass = encoder.begin_compute_pass(&Default::default());
        for (pipeline, group) in pipelines.iter().zip(&groups).cycle().take(dispatches as usize) {
            pass.set_pipeline(pipeline);
            pass.set_bind_group(0, group, &[]);
            pass.dispatch_workgroups(1, 1, 1);
        }
        drop(pass);
        queue.submit([encoder.finish()]);
        Ok(())
    };
    time(issue, || Ok(device.poll(wgpu::PollType::wait_indefinitely()).map(drop)?))
}

fn main() -> Result<()> {
    let gpu = Device::gpu(0)?;
    let adapter = block_on(wgpu::Instance::default().request_adapter(&Default::default()))?;
    let (device, queue) = block_on(adapter.request_device(&Default::default()))?;
    let model = || -> Result<Model> {
        let layers =
            (0..44).map(|_| Linear::new(WIDTH, WIDTH, &gpu)).collect::<situ::Result<_>>()?;
        Ok((layers, Dropout::new(0.1)?, Adam::new(Schedule::cosine(1e-3, 1000))))
    };
    let inputs = [Tensor::rand([8, WIDTH], &gpu)?, Tensor::arange(8, &gpu)?];
    for (name, step) in [("inference", infer as Step), ("training", train)] {
        let submit = |_results: [Tensor; 1]| {
            _ = gpu.submit();
            Ok(())
        };
        let (mut state, mut replay) = (model()?, Replay::new(model()?, step));
        let plain = time(|| submit(step(&mut state, &inputs)?), || Ok(gpu.sync()?))?;
        let replayed = time(|| submit(replay.run(inputs.each_ref())?), || Ok(gpu.sync()?))?;
        let before = gpu.stats().dispatches;
        replay.run(inputs.each_ref())?;
        let dispatches = gpu.stats().dispatches - before;
        gpu.sync()?;
        let bare = bare(&device, &queue, dispatches)?;
        let ratio = replayed.as_secs_f64() / bare.as_secs_f64();
        println!(
            "{name}, {dispatches} dispatches: plain {plain:.2?}, replayed {replayed:.2?}, \
             bare wgpu {bare:.2?}; replayed ÷ bare {ratio:.2}"
        );
    }
    Ok(())
}
