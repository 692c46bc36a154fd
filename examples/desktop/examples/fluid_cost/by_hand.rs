//! Runs `fluid.wgsl` on wgpu alone. All is made beforehand, and a step is one compute pass.

use situ::wgpu31::wgpu;
use wgpu::BufferUsages as Usage;

use crate::fluid::{Jet, PRESSURE_ROUNDS};

const WORKGROUP_SIDE: u32 = 16;

type Dispatch = (wgpu::ComputePipeline, wgpu::BindGroup);

pub struct ByHand {
    device: wgpu::Device,
    size: [u32; 2],
    uniform: wgpu::Buffer,
    /// The dispatches of this step and of the next, which swap the two grids of smoke.
    steps: [Vec<Dispatch>; 2],
    /// Pairs of speeds, across and down.
    #[allow(dead_code, reason = "only the test reads it")]
    pub flow: wgpu::Buffer,
    /// The first is the current one.
    pub smoke: [wgpu::Buffer; 2],
}

impl ByHand {
    pub fn new(size: [u32; 2], device: &wgpu::Device) -> ByHand {
        let buffer = |size: u32, usage| {
            let size = u64::from(size).next_multiple_of(16);
            let wishes =
                wgpu::BufferDescriptor { label: None, size, usage, mapped_at_creation: false };
            device.create_buffer(&wishes)
        };
        let grid =
            |floats: u32| buffer(4 * floats * size[0] * size[1], Usage::STORAGE | Usage::COPY_SRC);
        let uniform = buffer(24, Usage::UNIFORM | Usage::COPY_DST);
        let ([flow, carried], outflow) = ([grid(2), grid(2)], grid(1));
        let (smoke, pressure) = ([grid(1), grid(1)], [grid(1), grid(1)]);

        let module = &device.create_shader_module(wgpu::include_wgsl!("fluid.wgsl"));
        let [carry, diverge, relax, project] =
            ["carry", "diverge", "relax", "project"].map(|name| {
                device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
                    label: None,
                    layout: None,
                    module,
                    entry_point: Some(name),
                    compilation_options: Default::default(),
                    cache: None,
                })
            });
        let bind = |pipeline: &wgpu::ComputePipeline, buffers: &[(u32, &wgpu::Buffer)]| {
            let all = buffers.iter().copied().chain([(0, &uniform)]);
            let entries = all.map(|(binding, buffer)| wgpu::BindGroupEntry {
                binding,
                resource: buffer.as_entire_binding(),
            });
            let (layout, entries) = (&pipeline.get_bind_group_layout(0), &Vec::from_iter(entries));
            (
                pipeline.clone(),
                device.create_bind_group(&wgpu::BindGroupDescriptor {
                    label: None,
                    layout,
                    entries,
                }),
            )
        };
        let steps = [0, 1].map(|now| {
            let mut step = vec![
                bind(&carry, &[(1, &flow), (2, &carried), (3, &smoke[now]), (4, &smoke[1 - now])]),
                bind(&diverge, &[(1, &carried), (7, &outflow)]),
            ];
            let mut newest = now * PRESSURE_ROUNDS % 2;
            for _ in 0..PRESSURE_ROUNDS {
                step.push(bind(
                    &relax,
                    &[(5, &pressure[newest]), (6, &pressure[1 - newest]), (7, &outflow)],
                ));
                newest = 1 - newest;
            }
            step.push(bind(&project, &[(1, &carried), (2, &flow), (5, &pressure[newest])]));
            step
        });
        ByHand { device: device.clone(), size, uniform, steps, flow, smoke }
    }

    /// Submits one step.
    pub fn step(&mut self, [place, push]: Jet) {
        let words = [self.size, place.map(f32::to_bits), push.map(f32::to_bits)];
        let bytes = words.map(|pair| pair.map(u32::to_le_bytes));
        let queue = self.device.queue();
        queue.write_buffer(&self.uniform, 0, bytes.as_flattened().as_flattened());

        let [across, down] = self.size.map(|cells| cells.div_ceil(WORKGROUP_SIDE));
        let mut encoder = self.device.create_command_encoder(&Default::default());
        let mut pass = encoder.begin_compute_pass(&Default::default());
        for (pipeline, bindings) in &self.steps[0] {
            pass.set_pipeline(pipeline);
            pass.set_bind_group(0, bindings, &[]);
            pass.dispatch_workgroups(across, down, 1);
        }
        drop(pass);
        queue.submit([encoder.finish()]);
        self.steps.reverse();
        self.smoke.reverse();
    }
}
