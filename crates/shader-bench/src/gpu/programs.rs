//! Compiles a shader for the resources that it is given, and binds them.

use std::rc::Rc;

use anyhow::{Result, anyhow, bail};
use wgpu::{BindingResource, BindingType, SamplerBindingType, StorageTextureAccess};
use wgpu::{TextureSampleType, TextureViewDimension};

use super::Gpu;
use super::memory::Memory;
use crate::launch::{Access, Dispatch, Launch, Shader};
use crate::texture::{Edges, Sample, Sampler, Texture, View};

pub struct Program {
    pub pipeline: wgpu::ComputePipeline,
    layout: wgpu::BindGroupLayout,
    samplers: Vec<wgpu::Sampler>,
}

fn dimension(view: View) -> TextureViewDimension {
    match view {
        View::Line => TextureViewDimension::D1,
        View::Plane => TextureViewDimension::D2,
        View::Layers => TextureViewDimension::D2Array,
        View::Volume => TextureViewDimension::D3,
        View::Cube => TextureViewDimension::Cube,
        View::Cubes => TextureViewDimension::CubeArray,
    }
}

impl Gpu {
    pub(super) async fn program(
        &self,
        launch: &Launch,
        dispatch: &Dispatch,
    ) -> Result<Rc<Program>> {
        let shader = &launch.shaders[dispatch.shader];
        let bindings = shader.bindings.iter().zip(&dispatch.resources);
        let types =
            bindings.map(|((_, access), &x)| self.binding(*access, launch.resources[x].texture));
        let samplers = shader.samplers.iter().map(|sampler| {
            BindingType::Sampler(match sampler {
                Sampler { compares: true, .. } => SamplerBindingType::Comparison,
                Sampler { is_linear: true, .. } => SamplerBindingType::Filtering,
                _ => SamplerBindingType::NonFiltering,
            })
        });
        let types: Vec<_> = types.chain(samplers).collect();
        let key = format!("{} {types:?} {:?} {}", shader.entry, shader.samplers, shader.wgsl);
        if let Some(program) = self.programs.borrow().get(&key) {
            return Ok(program.clone());
        }
        let module = self.module(shader).await?;
        let compiled = self.checked(async { self.compile(shader, &module, &types) }).await;
        let program =
            Rc::new(compiled.map_err(|error| match error.to_string().contains("ilter") {
                true => anyhow!("{error}; add --sampler nearest, or --format rgba16float"),
                false => error,
            })?);
        self.programs.borrow_mut().insert(key, program.clone());
        Ok(program)
    }

    fn binding(&self, access: Access, texture: Option<Texture>) -> BindingType {
        let buffer =
            |ty| BindingType::Buffer { ty, has_dynamic_offset: false, min_binding_size: None };
        match (access, texture.map(|texture| texture.format)) {
            (Access::Sampled(view), Some(format)) => BindingType::Texture {
                sample_type: match format.sample() {
                    Sample::Depth => TextureSampleType::Depth,
                    _ => (format.raw().sample_type(None, Some(self.device.features())))
                        .expect("each of the formats can be sampled"),
                },
                view_dimension: dimension(view),
                multisampled: false,
            },
            (Access::StorageTexture { view, is_readable, is_writable }, Some(format)) => {
                let access = match (is_readable, is_writable) {
                    (true, true) => StorageTextureAccess::ReadWrite,
                    (true, false) => StorageTextureAccess::ReadOnly,
                    _ => StorageTextureAccess::WriteOnly,
                };
                BindingType::StorageTexture {
                    access,
                    format: format.raw(),
                    view_dimension: dimension(view),
                }
            }
            (Access::Uniform, _) => buffer(wgpu::BufferBindingType::Uniform),
            _ => buffer(wgpu::BufferBindingType::Storage { read_only: !access.is_writable() }),
        }
    }

    /// The text as this device's compiler needs it.
    fn wgsl(&self, shader: &Shader) -> Result<String> {
        let wgsl = shader.numbered();
        cfg_select! {
            target_family = "wasm" => {
                let has_subgroups = self.device.features().contains(wgpu::Features::SUBGROUP);
                Ok(if has_subgroups { format!("enable subgroups;{wgsl}") } else { wgsl })
            }
            _ => {
                match situ_wgpu::lavapipe_complaint(&self.device, &wgsl) {
                    Some(complaint) => Err(anyhow!(complaint)),
                    None => Ok(situ_shaders::without_aliases(&wgsl)),
                }
            }
        }
    }

    /// naga has passed the text, but this device may lack a feature, or a browser be stricter.
    async fn module(&self, shader: &Shader) -> Result<wgpu::ShaderModule> {
        let source = wgpu::ShaderSource::Wgsl(self.wgsl(shader)?.into());
        let scope = self.device.push_error_scope(wgpu::ErrorFilter::Validation);
        let module =
            self.device.create_shader_module(wgpu::ShaderModuleDescriptor { label: None, source });
        let Some(complaint) = scope.pop().await else { return Ok(module) };
        let mut messages = module.get_compilation_info().await.messages.into_iter();
        let Some(error) = messages.find(|x| x.message_type == wgpu::CompilationMessageType::Error)
        else {
            bail!("the GPU refused it: {complaint}");
        };
        // naga gives the cause in a note below its excerpt.
        let mut lines = error.message.trim().lines().map(str::trim);
        let cause = lines.clone().rev().find_map(|line| line.strip_prefix("= ")).or(lines.next());
        let line =
            error.location.map(|at| format!("line {}: ", at.line_number)).unwrap_or_default();
        bail!(
            "{line}this GPU refused it: {}; write it without, or use another",
            cause.unwrap_or_default()
        )
    }

    fn compile(
        &self,
        shader: &Shader,
        module: &wgpu::ShaderModule,
        types: &[BindingType],
    ) -> Result<Program> {
        let (device, visibility) = (&self.device, wgpu::ShaderStages::COMPUTE);
        let entry =
            |(binding, &ty)| wgpu::BindGroupLayoutEntry { binding, visibility, ty, count: None };
        let entries: Vec<_> = (0..).zip(types).map(entry).collect();
        let layout = device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor {
            label: None,
            entries: &entries,
        });
        let groups = device.create_pipeline_layout(&wgpu::PipelineLayoutDescriptor {
            label: None,
            bind_group_layouts: &[Some(&layout)],
            immediate_size: 0,
        });
        let pipeline = situ_wgpu::catch(|| {
            device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
                label: None,
                layout: Some(&groups),
                module,
                entry_point: Some("main"),
                compilation_options: Default::default(),
                cache: None,
            })
        });
        let samplers = shader.samplers.iter().map(|sampler| self.sampler(sampler)).collect();
        match pipeline {
            Ok(pipeline) => Ok(Program { pipeline, layout, samplers }),
            Err(panic) => bail!(situ_wgpu::crash(&panic)),
        }
    }

    fn sampler(&self, sampler: &Sampler) -> wgpu::Sampler {
        let (filter, mipmap_filter) = match sampler.is_linear {
            true => (wgpu::FilterMode::Linear, wgpu::MipmapFilterMode::Linear),
            false => (wgpu::FilterMode::Nearest, wgpu::MipmapFilterMode::Nearest),
        };
        let edges = match sampler.edges {
            Edges::Clamp => wgpu::AddressMode::ClampToEdge,
            Edges::Repeat => wgpu::AddressMode::Repeat,
            Edges::Mirror => wgpu::AddressMode::MirrorRepeat,
        };
        self.device.create_sampler(&wgpu::SamplerDescriptor {
            address_mode_u: edges,
            address_mode_v: edges,
            address_mode_w: edges,
            mag_filter: filter,
            min_filter: filter,
            mipmap_filter,
            compare: sampler.compares.then_some(wgpu::CompareFunction::LessEqual),
            ..Default::default()
        })
    }
}

impl Program {
    pub fn bind(
        &self,
        gpu: &Gpu,
        launch: &Launch,
        dispatch: &Dispatch,
        memories: &[Rc<Memory>],
    ) -> wgpu::BindGroup {
        let bound = || dispatch.resources.iter().map(|&index| &*memories[index]);
        let view =
            |(memory, (_, access)): (&Memory, &(_, Access))| match (memory, *access) {
                (
                    Memory::Texture(raw, _),
                    Access::Sampled(view) | Access::StorageTexture { view, .. },
                ) => {
                    let dimension = Some(dimension(view));
                    Some(raw.create_view(&wgpu::TextureViewDescriptor {
                        dimension,
                        ..Default::default()
                    }))
                }
                _ => None,
            };
        let views: Vec<_> =
            bound().zip(&launch.shaders[dispatch.shader].bindings).map(view).collect();
        let resources = bound().zip(&views).map(|(memory, view)| match view {
            Some(view) => BindingResource::TextureView(view),
            None => memory.buffer().as_entire_binding(),
        });
        let resources = resources.chain(self.samplers.iter().map(BindingResource::Sampler));
        let entry = |(binding, resource)| wgpu::BindGroupEntry { binding, resource };
        let entries: Vec<_> = (0..).zip(resources).map(entry).collect();
        gpu.device.create_bind_group(&wgpu::BindGroupDescriptor {
            label: None,
            layout: &self.layout,
            entries: &entries,
        })
    }
}
