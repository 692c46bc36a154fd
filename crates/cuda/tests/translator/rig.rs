//! Runs one shader on wgpu, and as C++ on the host.

use std::ffi::c_void;
use std::process::Command;

use bytemuck::Pod;
use pollster::block_on;
use situ_cuda::translate::{Options, ParameterKind, translate};
use wgpu::util::{BufferInitDescriptor, DeviceExt};
use wgpu::{BufferUsages, Features};

use crate::nvrtc;

const SHIM: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/cuda/shim/compile.sh");

/// The host's processor hides most undefined behaviour, which a card might not. These flags turn it
/// into an illegal instruction.
const STRICT: &str = "-fsanitize=undefined,float-cast-overflow -fsanitize-undefined-trap-on-error";

/// A dispatch. The shader's last binding is its output, and it uses all the others.
pub struct Job<'a> {
    wgsl: &'a str,
    pub options: Options<'a>,
    groups: [u32; 3],
    buffers: Vec<((u32, u32), Vec<u8>)>,
}

impl<'a> Job<'a> {
    pub fn new(wgsl: &'a str, groups: [u32; 3]) -> Job<'a> {
        let options = Options { checked: true, ..Options::default() };
        Job { wgsl, options, groups, buffers: Vec::new() }
    }

    /// Gives the next binding of group 0.
    pub fn bind<T: Pod>(self, values: &[T]) -> Job<'a> {
        let binding = self.buffers.len() as u32;
        self.bind_at(0, binding, values)
    }

    pub fn bind_at<T: Pod>(mut self, group: u32, binding: u32, values: &[T]) -> Job<'a> {
        self.buffers.push(((group, binding), bytemuck::cast_slice(values).to_vec()));
        self
    }

    /// The output of the translation. NVRTC must take it too.
    pub fn on_host<T: Pod>(&self) -> Vec<T> {
        let translation = translate(self.wgsl, &self.options).unwrap();
        let folder = tempfile::tempdir().unwrap();
        let (source, library) = (folder.path().join("kernel.cu"), folder.path().join("kernel.so"));
        std::fs::write(&source, &translation.source).unwrap();
        let mut command = Command::new("sh");
        command.arg(SHIM).args([&source, &library]).arg(env!("CARGO_TARGET_TMPDIR"));
        let output = command.env("CXXFLAGS", STRICT).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        nvrtc::compile("a test's shader", &translation.source, "sm_75");

        // Each binding is followed by a word that no kernel should touch.
        const FENCE: u128 = 0x5a5a_5a5a_5a5a_5a5a_5a5a_5a5a_5a5a_5a5a;
        let fenced = |(_, bytes): &(_, Vec<u8>)| {
            let mut memory = vec![FENCE; bytes.len().div_ceil(16) + 1];
            bytemuck::cast_slice_mut(&mut memory)[..bytes.len()].copy_from_slice(bytes);
            memory
        };
        let mut memories: Vec<_> = self.buffers.iter().map(fenced).collect();
        let mut addresses: Vec<_> = memories.iter_mut().map(|it| it.as_mut_ptr()).collect();
        let mut lengths: Vec<_> = self.buffers.iter().map(|it| it.1.len() as u64).collect();
        let (addresses, lengths) = (addresses.as_mut_ptr(), lengths.as_mut_ptr());
        let parameters = translation.parameters.iter().map(|parameter| {
            let wanted = (parameter.group, parameter.binding);
            let number = self.buffers.iter().position(|(place, _)| *place == wanted).unwrap();
            assert!(self.buffers[number].1.len() >= parameter.fixed_bytes as usize);
            match parameter.kind {
                ParameterKind::Uniform { .. } => memories[number].as_ptr().cast_mut().cast(),
                ParameterKind::Pointer { .. } => addresses.wrapping_add(number).cast(),
                ParameterKind::Length => lengths.wrapping_add(number).cast(),
            }
        });
        let parameters: Vec<*mut c_void> = parameters.collect();
        type Launch = unsafe extern "C" fn(&[u32; 3], &[u32; 3], *const *mut c_void);
        // SAFETY: the library is the shim's, and the parameters are those that it was made for.
        unsafe {
            let library = libloading::Library::new(&library).unwrap();
            let launch = library.get::<Launch>("situ_launch").unwrap();
            launch(&self.groups, &translation.workgroup_size, parameters.as_ptr());
        }
        let mut contents: &[u8] = &[];
        for (memory, (place, bytes)) in memories.iter().zip(&self.buffers) {
            let fence;
            (contents, fence) = bytemuck::cast_slice::<_, u8>(memory).split_at(bytes.len());
            assert!(fence.iter().all(|&byte| byte == 0x5a), "a write past binding {place:?}");
        }
        bytemuck::pod_collect_to_vec(contents)
    }

    /// The output on the first adapter.
    pub fn on_wgpu<T: Pod>(&self) -> Vec<T> {
        let (device, queue) = open();
        let source = wgpu::ShaderSource::Wgsl(self.wgsl.into());
        let module =
            device.create_shader_module(wgpu::ShaderModuleDescriptor { label: None, source });
        let pipeline = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
            label: None,
            layout: None,
            module: &module,
            entry_point: self.options.entry_point,
            compilation_options: wgpu::PipelineCompilationOptions {
                constants: self.options.overrides,
                ..Default::default()
            },
            cache: None,
        });
        let buffer = |contents: &[u8], usage| {
            device.create_buffer_init(&BufferInitDescriptor { label: None, contents, usage })
        };
        let usage = BufferUsages::STORAGE | BufferUsages::UNIFORM | BufferUsages::COPY_SRC;
        let buffers: Vec<_> =
            self.buffers.iter().map(|(at, it)| (*at, buffer(it, usage))).collect();

        let mut encoder = device.create_command_encoder(&Default::default());
        let mut pass = encoder.begin_compute_pass(&Default::default());
        pass.set_pipeline(&pipeline);
        for members in buffers.chunk_by(|a, b| a.0.0 == b.0.0) {
            let entries = members.iter().map(|((_, binding), buffer)| wgpu::BindGroupEntry {
                binding: *binding,
                resource: buffer.as_entire_binding(),
            });
            let (group, entries) = (members[0].0.0, &entries.collect::<Vec<_>>());
            let layout = &pipeline.get_bind_group_layout(group);
            let descriptor = wgpu::BindGroupDescriptor { label: None, layout, entries };
            pass.set_bind_group(group, &device.create_bind_group(&descriptor), &[]);
        }
        pass.dispatch_workgroups(self.groups[0], self.groups[1], self.groups[2]);
        drop(pass);

        let usage = BufferUsages::MAP_READ | BufferUsages::COPY_DST;
        let readable = buffer(&self.buffers.last().unwrap().1, usage);
        encoder.copy_buffer_to_buffer(&buffers.last().unwrap().1, 0, &readable, 0, None);
        queue.submit([encoder.finish()]);
        readable.map_async(wgpu::MapMode::Read, .., Result::unwrap);
        device.poll(wgpu::PollType::wait_indefinitely()).unwrap();
        bytemuck::pod_collect_to_vec(&readable.get_mapped_range(..).unwrap())
    }

    /// The output as words, which must be the same on both.
    pub fn on_both(&self) -> Vec<u32> {
        let (host, gpu) = (self.on_host::<u32>(), self.on_wgpu::<u32>());
        for (i, (host, gpu)) in host.iter().zip(gpu).enumerate() {
            assert_eq!(*host, gpu, "word {i}, as C++ and on wgpu");
        }
        host
    }
}

fn open() -> (wgpu::Device, wgpu::Queue) {
    let adapter = block_on(wgpu::Instance::default().request_adapter(&Default::default())).unwrap();
    let required_features = Features::SHADER_F16
        | Features::SHADER_F64
        | Features::SHADER_FLOAT32_ATOMIC
        | Features::SHADER_INT64
        | Features::SHADER_INT64_ATOMIC_ALL_OPS
        | Features::SUBGROUP
        | Features::SUBGROUP_BARRIER;
    block_on(adapter.request_device(&wgpu::DeviceDescriptor {
        required_features: required_features & adapter.features(),
        required_limits: adapter.limits(),
        ..Default::default()
    }))
    .unwrap()
}
