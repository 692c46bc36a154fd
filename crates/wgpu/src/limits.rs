//! What to ask of an adapter, and what the answer means for the planners.

use situ_core::Capabilities;
use situ_shaders::{Choice, Compiler, Target};
use wgpu::Features;

use crate::WEB;

/// More would only make longer shaders, and Metal has few slots.
pub const MAX_BINDINGS: usize = 16;

const MATRIX_UNITS: Features =
    Features::EXPERIMENTAL_COOPERATIVE_MATRIX.union(Features::SHADER_F16);

/// How much of an adapter a device may use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Limits {
    /// All that the adapter offers.
    Adapter,
    /// WebGPU's default limits, with no optional features.
    WebGpu,
}

/// The features and limits that a device is opened with.
pub struct Request {
    pub features: Features,
    pub limits: wgpu::Limits,
    pub matrix_side: Option<u32>,
}

impl Request {
    pub fn new(adapter: &wgpu::Adapter, limits: Limits) -> Request {
        let wanted = Features::SHADER_F64
            | Features::SHADER_INT64
            | Features::SHADER_F16
            | Features::SUBGROUP
            | Features::PIPELINE_CACHE
            | Features::TIMESTAMP_QUERY;
        let matrix_side = matrix_side(adapter);
        let wanted = if matrix_side.is_some() { wanted | MATRIX_UNITS } else { wanted };
        match limits {
            Limits::Adapter => Request {
                features: adapter.features() & wanted,
                limits: adapter.limits(),
                matrix_side,
            },
            Limits::WebGpu => Request {
                features: Features::empty(),
                limits: wgpu::Limits::defaults().or_worse_values_from(&adapter.limits()),
                matrix_side: None,
            },
        }
    }
}

/// Says which of an application's limits are below what Situ is written for.
pub fn lacking(limits: &wgpu::Limits) -> Vec<String> {
    let webgpu = wgpu::Limits::defaults();
    let bindings = 1 + limits.max_storage_buffers_per_shader_stage.min(MAX_BINDINGS as u32);
    let needed = wgpu::Limits {
        max_storage_buffers_per_shader_stage: webgpu.max_storage_buffers_per_shader_stage,
        max_compute_workgroup_storage_size: webgpu.max_compute_workgroup_storage_size,
        max_compute_invocations_per_workgroup: webgpu.max_compute_invocations_per_workgroup,
        max_compute_workgroup_size_x: webgpu.max_compute_workgroup_size_x,
        max_compute_workgroups_per_dimension: webgpu.max_compute_workgroups_per_dimension,
        min_storage_buffer_offset_alignment: webgpu.min_storage_buffer_offset_alignment,
        min_uniform_buffer_offset_alignment: webgpu.min_uniform_buffer_offset_alignment,
        max_bind_groups: 1,
        max_bindings_per_bind_group: bindings,
        max_uniform_buffers_per_shader_stage: 1,
        max_dynamic_uniform_buffers_per_pipeline_layout: 1,
        max_uniform_buffer_binding_size: situ_shaders::MAX_PARAMS_BYTES as u64,
        // One piece of a download.
        max_buffer_size: 16 << 20,
        max_storage_buffer_binding_size: 16 << 20,
        ..limits.clone()
    };
    let mut lacking = Vec::new();
    needed.check_limits_with_fail_fn(limits, false, |name, needed, given| {
        lacking.push(format!("{name} is {given} where Situ needs {needed}"));
    });
    lacking
}

/// The side of the adapter's cooperative matrices, if they suit `matmul_cooperative.wgsl`.
fn matrix_side(adapter: &wgpu::Adapter) -> Option<u32> {
    use wgpu::CooperativeScalarType::{F16, F32};
    let info = adapter.get_info();
    let side = match (info.backend, subgroup_sizes(&info)) {
        _ if WEB => return None,
        (wgpu::Backend::Vulkan, (8, 8)) | (wgpu::Backend::Metal, (32, 32)) => 8,
        (wgpu::Backend::Vulkan, (32, 32)) => 16,
        _ => return None,
    };
    let suits = |shape: &wgpu::CooperativeMatrixProperties| {
        [shape.m_size, shape.n_size, shape.k_size] == [side; 3]
            && (shape.ab_type, shape.cr_type) == (F16, F32)
    };
    let offered = adapter.features().contains(MATRIX_UNITS | Features::SUBGROUP);
    (offered && adapter.cooperative_matrix_properties().iter().any(suits)).then_some(side)
}

/// For Metal wgpu gives the range of all Macs, but Apple's own chips have 32 lanes.
fn subgroup_sizes(info: &wgpu::AdapterInfo) -> (u32, u32) {
    let is_apple = || ["Apple M", "Apple A"].iter().any(|chip| info.name.starts_with(chip));
    match !WEB && info.backend == wgpu::Backend::Metal && is_apple() {
        true => (32, 32),
        false => (info.subgroup_min_size, info.subgroup_max_size),
    }
}

fn compiler(backend: wgpu::Backend, features: Features) -> Compiler {
    // wgpu does not say which compiler it found, but it offers these with DXC alone.
    let of_dxc = Features::SUBGROUP | Features::SHADER_INT64 | Features::SHADER_F16;
    match backend {
        _ if WEB => Compiler::Other,
        wgpu::Backend::Dx12 if features.intersects(of_dxc) => Compiler::Dxc,
        wgpu::Backend::Dx12 => Compiler::Fxc,
        wgpu::Backend::Metal => Compiler::Metal,
        _ => Compiler::Other,
    }
}

pub fn target(info: &wgpu::AdapterInfo, features: Features, limits: &wgpu::Limits) -> Target {
    let binding = limits.max_storage_buffer_binding_size.min(limits.max_buffer_size);
    Target {
        software: info.device_type == wgpu::DeviceType::Cpu,
        browser: info.backend == wgpu::Backend::BrowserWebGpu,
        compiler: compiler(info.backend, features),
        int64: features.contains(Features::SHADER_INT64),
        // The maths library reads an f64's bits through a u64.
        f64: features.contains(Features::SHADER_F64 | Features::SHADER_INT64),
        f16: features.contains(Features::SHADER_F16),
        subgroup_sizes: features.contains(Features::SUBGROUP).then(|| subgroup_sizes(info)),
        // Only an adapter tells their shapes.
        matrix_side: None,
        workgroup_threads: limits
            .max_compute_invocations_per_workgroup
            .min(limits.max_compute_workgroup_size_x),
        workgroup_bytes: limits.max_compute_workgroup_storage_size,
        groups_per_axis: limits.max_compute_workgroups_per_dimension,
        bindings: MAX_BINDINGS.min(limits.max_storage_buffers_per_shader_stage as usize),
        binding_bytes: 1 << binding.clamp(1, 1 << 30).ilog2(),
        binding_alignment: limits.min_storage_buffer_offset_alignment.max(16) as usize,
        choice: Choice::PLANNER,
    }
}

pub fn capabilities(target: &Target, limits: &wgpu::Limits) -> Capabilities {
    Capabilities {
        f64: target.f64,
        buffer_bytes: limits.max_buffer_size.min(isize::MAX as u64) as usize & !15,
        binding_bytes: target.binding_bytes,
        bindings: target.bindings,
    }
}
