//! What keeps a shader from running wherever WebGPU does.

use std::collections::BTreeSet;

use naga::back::{hlsl, msl};
use naga::valid::{Capabilities, ModuleInfo, ValidationFlags, Validator};
use naga::{AddressSpace, Module};
use wgpu::{Features, Limits, TextureFormatFeatureFlags as Flags, TextureUsages};

use crate::launch::{Access, Dispatch, Grid, Launch, Shader};
use crate::layout;
use crate::pipeline::{Pipeline, Stage};
use crate::source::Source;
use crate::texture::{Sample, Texture, View};

/// What a shader may use beyond the WGSL that every browser takes.
const EXTRAS: [(Capabilities, &str); 7] = [
    (Capabilities::SHADER_FLOAT16, "it needs the optional feature shader-f16"),
    (Capabilities::SUBGROUP, "it needs the optional feature subgroups"),
    (Capabilities::SUBGROUP_BARRIER, "it uses subgroupBarrier, which WebGPU lacks"),
    (Capabilities::FLOAT64, "it uses f64, which WebGPU and Metal lack"),
    (Capabilities::SHADER_INT64, "it uses 64-bit integers, which WebGPU lacks"),
    (Capabilities::SHADER_FLOAT32_ATOMIC, "it uses atomic floats, which WebGPU and DX12 lack"),
    (Capabilities::TEXTURE_ATOMIC, "it uses atomics on a texture, which WebGPU lacks"),
];

#[derive(Default)]
struct Obstacles(Vec<String>);

/// Uniformity is not among them, since a shader that breaks those rules is refused.
pub fn obstacles(pipeline: &Pipeline, launch: &Launch) -> Vec<String> {
    let mut found = Obstacles::default();
    for (stage, shader) in pipeline.stages.iter().zip(&launch.shaders) {
        found.language(&stage.source);
        found.limits(stage);
        found.translations(shader);
    }
    launch.dispatches().for_each(|dispatch| found.resources(launch, dispatch));
    found.0
}

fn validate(module: &Module, allowed: Capabilities) -> Option<ModuleInfo> {
    Validator::new(ValidationFlags::all(), allowed).validate(module).ok()
}

impl Obstacles {
    fn add(&mut self, obstacle: impl Into<String>) {
        let obstacle = obstacle.into();
        if !self.0.contains(&obstacle) {
            self.0.push(obstacle);
        }
    }

    /// Of the dispatches of a loop, the first that passes a limit stands for all.
    fn limit(&mut self, subject: &str, has: impl Into<u64>, what: &str, most: impl Into<u64>) {
        let (has, most) = (has.into(), most.into());
        let end = format!(" {what}, and WebGPU's default limit is {most}");
        if has > most && !self.0.iter().any(|x| x.starts_with(subject) && x.ends_with(&end)) {
            self.add(format!("{subject} has {has}{end}"));
        }
    }

    fn language(&mut self, Source { module, original, .. }: &Source) {
        if original.passes_pointers {
            self.add(
                "a function takes a pointer to a buffer or to workgroup memory, which wgpu refuses",
            );
        }
        if original.passes_parts {
            self.add(
                "a function is given a pointer to a part of a variable, which wgpu cannot \
                 compile for Vulkan",
            );
        }
        if original.has_immediates {
            self.add("it uses immediates, which not every browser has");
        }
        // The formats are judged by themselves.
        let standard = Capabilities::default()
            | Capabilities::LINEAR_INTERPOLATION
            | Capabilities::STORAGE_TEXTURE_16BIT_NORM_FORMATS;
        if validate(module, standard).is_some() {
            return;
        }
        let needs = |extra| validate(module, Capabilities::all().difference(extra)).is_none();
        let needed: Vec<_> = EXTRAS.into_iter().filter(|&(extra, _)| needs(extra)).collect();
        for &(extra, obstacle) in &needed {
            self.add(obstacle);
            if extra == Capabilities::SUBGROUP && !original.enables_subgroups {
                self.add("it lacks `enable subgroups;`, which browsers need");
            }
        }
        if needed.is_empty() {
            self.add("it uses an extension of wgpu's, which browsers lack");
        }
    }

    fn limits(&mut self, Stage { source, entry, workgroup, buffers, samplers, .. }: &Stage) {
        let (most, entry_name) = (Limits::defaults(), &format!("`{entry}`"));
        let mut limit = |has: u64, what, most: u32| self.limit(entry_name, has, what, most);
        let threads = workgroup.iter().fold(1, |all: u64, &side| all.saturating_mul(side.into()));
        limit(threads, "threads in a workgroup", most.max_compute_invocations_per_workgroup);
        limit(workgroup[2].into(), "threads along z", most.max_compute_workgroup_size_z);

        let variables = layout::variables(source, source.position(entry));
        let shared = variables.iter().filter(|(it, _)| it.space == AddressSpace::WorkGroup);
        let sizes =
            shared.map(|(it, _)| source.module.types[it.ty].inner.size(source.module.to_ctx()));
        let bytes = sizes.map(|size| u64::from(size).next_multiple_of(16)).sum();
        limit(bytes, "bytes of workgroup memory", most.max_compute_workgroup_storage_size);
        for binding in variables.iter().filter_map(|(it, _)| it.binding) {
            limit(u64::from(binding.group) + 1, "bind groups", most.max_bind_groups);
            limit(
                u64::from(binding.binding) + 1,
                "places in a group",
                most.max_bindings_per_bind_group,
            );
        }

        let count = |is: fn(Access) -> bool| buffers.iter().filter(|x| is(x.access)).count() as u64;
        let storage = count(|x| matches!(x, Access::Storage { .. }));
        limit(storage, "storage buffers", most.max_storage_buffers_per_shader_stage);
        let uniform = count(|x| x == Access::Uniform);
        limit(uniform, "uniform buffers", most.max_uniform_buffers_per_shader_stage);
        let sampled = count(|x| matches!(x, Access::Sampled(_)));
        limit(sampled, "sampled textures", most.max_sampled_textures_per_shader_stage);
        let stored = count(|x| matches!(x, Access::StorageTexture { .. }));
        limit(stored, "storage textures", most.max_storage_textures_per_shader_stage);
        limit(samplers.len() as u64, "samplers", most.max_samplers_per_shader_stage);
    }

    fn resources(&mut self, launch: &Launch, Dispatch { shader, resources, grid, .. }: &Dispatch) {
        let (most, shader) = (Limits::defaults(), &launch.shaders[*shader]);
        if let Grid::Groups(groups) = grid {
            let (entry, longest) =
                (format!("`{}`", shader.entry), groups.iter().fold(0, |a, &b| b.max(a)));
            self.limit(
                &entry,
                longest,
                "workgroups along an axis",
                most.max_compute_workgroups_per_dimension,
            );
        }
        for ((name, access), &index) in shader.bindings.iter().zip(resources) {
            let (name, resource) = (&format!("`{name}`"), &launch.resources[index]);
            let bytes = resource.start.bytes.len() as u64;
            match (resource.texture, access) {
                (Some(texture), _) => self.texture(name, texture, *access, shader),
                (_, Access::Uniform) => {
                    self.limit(name, bytes, "bytes", most.max_uniform_buffer_binding_size)
                }
                _ => self.limit(name, bytes, "bytes", most.max_storage_buffer_binding_size),
            }
        }
    }

    fn texture(&mut self, name: &str, texture: Texture, access: Access, shader: &Shader) {
        let (most, [width, height, depth]) = (Limits::defaults(), texture.size);
        if texture.view == View::Volume {
            let side = width.max(height).max(depth);
            self.limit(name, side, "texels along a side", most.max_texture_dimension_3d);
        } else {
            self.limit(
                name,
                width.max(height),
                "texels along a side",
                most.max_texture_dimension_2d,
            );
            self.limit(name, depth, "layers", most.max_texture_array_layers);
        }
        let (raw, format) = (texture.format.raw(), texture.format.name());
        let promised = raw.guaranteed_format_features(Features::empty());
        let lacking = match access {
            _ if !raw.required_features().is_empty() => "is",
            Access::StorageTexture { .. }
                if !promised.allowed_usages.contains(TextureUsages::STORAGE_BINDING) =>
            {
                "stores"
            }
            Access::StorageTexture { is_readable: true, is_writable: true, .. }
                if !promised.flags.contains(Flags::STORAGE_READ_WRITE) =>
            {
                "both reads and writes"
            }
            Access::Sampled(_)
                if texture.format.sample() == Sample::Float
                    && !promised.flags.contains(Flags::FILTERABLE)
                    && shader.samplers.iter().any(|sampler| sampler.is_linear) =>
            {
                "filters"
            }
            _ => return,
        };
        self.add(format!("{name} {lacking} {format}, which needs an optional feature"));
    }

    /// As wgpu and Firefox translate it. Neither Microsoft's nor Apple's compiler is asked.
    fn translations(&mut self, shader: &Shader) {
        let Ok(module) = naga::front::wgsl::parse_str(&shader.numbered()) else { return };
        let Some(info) = validate(&module, Capabilities::all()) else { return };
        let mut refuse = |api, cause: String| {
            self.add(format!("`{}` does not translate for {api}: {cause}", shader.entry));
        };
        if let Err(cause) = situ_wgpu::catch(|| for_dx12(&module, &info)).flatten() {
            refuse("DX12", cause);
        }
        if let Err(cause) = situ_wgpu::catch(|| for_metal(&module, &info)).flatten() {
            refuse("Metal", cause);
        }
    }
}

fn for_dx12(module: &Module, info: &ModuleInfo) -> Result<(), String> {
    let options = hlsl::Options { shader_model: hlsl::ShaderModel::V6_6, ..Default::default() };
    let (mut text, pipeline) = (String::new(), hlsl::PipelineOptions::default());
    let written = hlsl::Writer::new(&mut text, &options, &pipeline).write(module, info, None);
    written.map_err(|error| error.to_string())?;
    let mut seen = BTreeSet::new();
    let mut heads = text.lines().filter(|line| {
        line.starts_with(char::is_alphabetic) && line.ends_with([')', '{']) && line.contains('(')
    });
    match heads.find(|head| !seen.insert(*head)) {
        Some(_) => {
            Err("naga defines a function twice for a type with an `alias`; write the type out"
                .into())
        }
        None => Ok(()),
    }
}

fn for_metal(module: &Module, info: &ModuleInfo) -> Result<(), String> {
    let options = msl::Options { lang_version: (3, 1), ..Default::default() };
    let written = msl::write_string(module, info, &options, &Default::default());
    written.map(drop).map_err(|error| error.to_string())
}
