//! Compiled shaders.

use std::sync::{Arc, Mutex};

use rustc_hash::FxHashMap;
use situ_core::{Counters, Event, Result, lock};
use situ_shaders::{Dispatch, Plans, Shader, Target};

use crate::context::{Context, catch, refusal, so_far};
use crate::custom;

/// How far a shader is known to behave.
#[derive(Clone, Copy, PartialEq)]
pub enum Trust {
    /// It is Situ's own.
    Full,
    None,
}

pub struct Pipeline {
    pub raw: wgpu::ComputePipeline,
    pub layout: wgpu::BindGroupLayout,
    /// Whether the driver took it. Only a browser answers late.
    pub check: Event,
}

pub type Compiled = situ_shaders::Compiled<Arc<Pipeline>>;

/// The pipelines of one target, refused ones included, and the plans that use them.
pub struct Pipelines {
    pub target: Target,
    pub plans: Plans<Arc<Pipeline>>,
    compiled: Mutex<FxHashMap<Shader, Result<Arc<Pipeline>>>>,
}

impl Pipelines {
    pub fn new(target: Target) -> Pipelines {
        Pipelines { target, plans: Plans::default(), compiled: Mutex::default() }
    }

    /// The pipeline of `dispatch`. Other threads carry on while it compiles.
    pub fn get(
        &self,
        context: &Context,
        dispatch: &Dispatch,
        counters: &Counters,
    ) -> Result<Arc<Pipeline>> {
        let shader = &dispatch.shader;
        if let Some(pipeline) = lock(&self.compiled).get(shader) {
            return pipeline.clone();
        }
        let writable: Vec<bool> =
            dispatch.bindings.iter().map(|binding| binding.writable).collect();
        let pipeline = if shader.is_custom() {
            custom::compile(context, shader, &self.target, &writable)
        } else {
            let source = catch(|| shader.source(&self.target));
            let source = source.map_err(|panic| refusal("a shader", &panic))?;
            compile(context, shader.name(), &source, &writable)
        };
        let pipeline = pipeline.map(Arc::new);
        // Memory may come free, so only a refusal is final.
        if pipeline.as_ref().is_err_and(|error| error.kind() != situ_core::ErrorKind::Shader) {
            return pipeline;
        }
        let mut compiled = lock(&self.compiled);
        let entry = compiled.entry(shader.clone()).or_insert_with(|| {
            counters.pipelines.add(1);
            pipeline
        });
        entry.clone()
    }
}

/// Compiles a shader with its parameters at binding 0 and a storage buffer for each of `writable`.
pub fn compile(context: &Context, name: &str, source: &str, writable: &[bool]) -> Result<Pipeline> {
    // A panic in the shader's translation leaves the device as it was.
    let build = || catch(|| build(context, name, source, writable, Trust::Full));
    let (built, check) = context.checked("a shader", build)?;
    so_far(&check)?;
    let (raw, layout, _) = built.map_err(|panic| refusal("a shader", &panic))?;
    Ok(Pipeline { raw, layout, check })
}

pub fn build(
    context: &Context,
    name: &str,
    source: &str,
    writable: &[bool],
    trust: Trust,
) -> (wgpu::ComputePipeline, wgpu::BindGroupLayout, wgpu::ShaderModule) {
    let (device, label) = (&context.device, Some(name));
    let storage = writable.iter().map(|&w| wgpu::BufferBindingType::Storage { read_only: !w });
    let entries: Vec<_> = (0..)
        .zip(std::iter::once(wgpu::BufferBindingType::Uniform).chain(storage))
        .map(|(binding, ty)| wgpu::BindGroupLayoutEntry {
            binding,
            visibility: wgpu::ShaderStages::COMPUTE,
            ty: wgpu::BindingType::Buffer {
                ty,
                has_dynamic_offset: binding == 0,
                min_binding_size: None,
            },
            count: None,
        })
        .collect();
    let group = device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor {
        label: None,
        entries: &entries,
    });
    let layout = device.create_pipeline_layout(&wgpu::PipelineLayoutDescriptor {
        label,
        bind_group_layouts: &[Some(&group)],
        immediate_size: 0,
    });
    let module =
        wgpu::ShaderModuleDescriptor { label, source: wgpu::ShaderSource::Wgsl(source.into()) };
    let checks = wgpu::ShaderRuntimeChecks {
        force_loop_bounding: trust == Trust::None,
        // Clamping each index into workgroup memory costs a matrix product an eighth of its speed.
        bounds_checks: trust == Trust::None
            || device.adapter_info().backend != wgpu::Backend::Vulkan,
        ..wgpu::ShaderRuntimeChecks::checked()
    };
    // SAFETY: checks are off only for Situ's own shaders. Their loops end, and they index their
    // arrays by thread numbers and constants. A Vulkan device bounds accesses to buffers by itself.
    let module = unsafe { device.create_shader_module_trusted(module, checks) };
    let pipeline = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
        label,
        layout: Some(&layout),
        module: &module,
        entry_point: Some("main"),
        compilation_options: wgpu::PipelineCompilationOptions {
            // Zeroing a large tile can take seconds to compile, and Situ's shaders write first.
            zero_initialize_workgroup_memory: trust == Trust::None,
            ..Default::default()
        },
        cache: context.pipeline_cache(),
    });
    (pipeline, group, module)
}
