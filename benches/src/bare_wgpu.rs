//! A GPU through wgpu alone, with its default settings: the yardstick for Situ's GPU times.

use anyhow::{Context, Result};
use pollster::block_on;
use situ_bench::{Engine, Hardware, Output, Timer, Workload, seconds, start};
use situ_compare::BARE;
use wgpu::BufferUsages;
use wgpu::util::{BufferInitDescriptor, DeviceExt};

/// The textbook kernel for `matmul1024`, and for `start` a process that only opens the device.
pub struct BareWgpu(pub situ::Device);

impl Engine for BareWgpu {
    fn hardware(&self) -> Hardware {
        Hardware { name: BARE.into(), ..Hardware::of(&self.0) }
    }

    fn runs(&self, workload: &Workload) -> bool {
        matches!(&*workload.name, "matmul1024" | start::COLD)
    }

    fn prepare(&mut self, workload: &Workload) -> Result<Timer<'_>> {
        let adapter = &self.0.info().adapter;
        if start::is_start(workload) {
            let command = start::this_program(&["--open", adapter])?;
            return start::timer(workload, command, start::Prints::Nothing);
        }
        Gpu::open(adapter)?.textbook_matmul(workload)
    }
}

pub struct Gpu {
    device: wgpu::Device,
    queue: wgpu::Queue,
}

impl Gpu {
    /// Opens the adapter that Situ calls `name`.
    pub fn open(name: &str) -> Result<Gpu> {
        let instance = wgpu::Instance::default();
        let adapters = block_on(instance.enumerate_adapters(wgpu::Backends::PRIMARY));
        let adapter = adapters.iter().find(|adapter| adapter.get_info().name == name);
        let adapter = adapter.with_context(|| format!("wgpu has no adapter {name}"))?;
        let (device, queue) = block_on(adapter.request_device(&Default::default()))?;
        Ok(Gpu { device, queue })
    }

    /// `textbook.wgsl` on the inputs of `matmul1024`.
    fn textbook_matmul(self, workload: &Workload) -> Result<Timer<'static>> {
        let source = wgpu::include_wgsl!("../../examples/matmul/textbook.wgsl");
        let module = self.device.create_shader_module(source);
        let pipeline = self.device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
            label: None,
            layout: None,
            module: &module,
            entry_point: None,
            compilation_options: Default::default(),
            cache: None,
        });
        let (inputs, zeros) = (workload.inputs(), vec![0.0; 1024 * 1024]);
        let buffers = [&inputs[0].values(), &inputs[1].values(), &zeros]
            .map(|values| self.buffer(values, BufferUsages::STORAGE | BufferUsages::COPY_SRC));
        let entry = |binding: u32| wgpu::BindGroupEntry {
            binding,
            resource: buffers[binding as usize].as_entire_binding(),
        };
        let bindings = self.device.create_bind_group(&wgpu::BindGroupDescriptor {
            label: None,
            layout: &pipeline.get_bind_group_layout(0),
            entries: &[0, 1, 2].map(entry),
        });
        let multiply = move |encoder: &mut wgpu::CommandEncoder| {
            let mut pass = encoder.begin_compute_pass(&Default::default());
            pass.set_pipeline(&pipeline);
            pass.set_bind_group(0, &bindings, &[]);
            pass.dispatch_workgroups(32, 32, 1);
        };

        let readable = self.buffer(&zeros, BufferUsages::MAP_READ | BufferUsages::COPY_DST);
        self.run(|encoder| {
            multiply(encoder);
            encoder.copy_buffer_to_buffer(&buffers[2], 0, &readable, 0, None);
            encoder.map_buffer_on_submit(&readable, wgpu::MapMode::Read, .., |_| {});
        })?;
        let product = bytemuck::pod_collect_to_vec(&readable.get_mapped_range(..)?);
        workload.check(&Output::Host(product).probes()?)?;
        let repeat = move |runs| self.run(|encoder| (0..runs).for_each(|_| multiply(encoder)));
        Ok(Box::new(move |runs| seconds(|| repeat(runs))))
    }

    fn buffer(&self, values: &[f32], usage: BufferUsages) -> wgpu::Buffer {
        let contents = bytemuck::cast_slice(values);
        self.device.create_buffer_init(&BufferInitDescriptor { label: None, contents, usage })
    }

    fn run(&self, record: impl FnOnce(&mut wgpu::CommandEncoder)) -> Result<()> {
        let mut encoder = self.device.create_command_encoder(&Default::default());
        record(&mut encoder);
        self.queue.submit([encoder.finish()]);
        self.device.poll(wgpu::PollType::wait_indefinitely())?;
        Ok(())
    }
}
