//! Every shader variant is valid, and translates for every native API.

use std::collections::HashSet;

use naga::back::{hlsl, msl, spv};
use naga::valid::{Capabilities, ModuleInfo, ValidationFlags, Validator};
use situ_shaders::{Target, samples};

const DESKTOP: Target = Target {
    int64: true,
    f64: true,
    f16: true,
    subgroup_sizes: Some((32, 32)),
    matrix_side: Some(16),
    workgroup_threads: 1024,
    workgroup_bytes: 48 << 10,
    bindings: 32,
    binding_bytes: 1 << 30,
    ..Target::WEBGPU
};
const SOFTWARE: Target = Target { software: true, subgroup_sizes: Some((8, 8)), ..DESKTOP };
const PLAIN_SOFTWARE: Target = Target { software: true, ..Target::WEBGPU };
const TARGETS: [Target; 4] = [Target::WEBGPU, DESKTOP, SOFTWARE, PLAIN_SOFTWARE];

/// Marks of the variants that are neither a file nor a flag: tiles, layouts and kinds of storage.
const VARIANTS: &[&str] = &[
    "DOWN = 16u;\nconst ACROSS = 16u;\nconst TALL = 2u;\nconst WIDE = 2u",
    "DOWN = 8u;\nconst ACROSS = 16u;\nconst TALL = 2u;\nconst WIDE = 2u",
    "DOWN = 8u;\nconst ACROSS = 16u;\nconst TALL = 2u;\nconst WIDE = 1u",
    "DOWN = 8u;\nconst ACROSS = 8u;\nconst TALL = 1u;\nconst WIDE = 1u",
    "TEAM = 8u",
    "TEAM = 32u",
    "THREADS = 8u;\nconst BLOCKS = 2u",
    "THREADS = 8u;\nconst BLOCKS = 4u",
    "THREADS = 8u;\nconst BLOCKS = 8u",
    "a_LAYOUT = 0u",
    "a_LAYOUT = 1u",
    "a_LAYOUT = 2u",
    "b_LAYOUT = 0u",
    "b_LAYOUT = 1u",
    "b_LAYOUT = 2u",
    "input0_window1",
    "output_window1",
    "array<atomic<u32>>",
    "array<vec2<u32>>",
    "array<vec2<u64>>",
    "array<i64>",
    "array<f64>",
    "Staged4 = vec4<f16>",
];

fn sources(target: &Target) -> Vec<(String, String)> {
    let shaders = samples(target).unwrap();
    shaders.iter().map(|shader| (shader.name().to_owned(), shader.source(target))).collect()
}

fn validated(source: &str, target: &Target) -> (naga::Module, ModuleInfo) {
    let module = naga::front::wgsl::parse_str(source);
    let module = module.unwrap_or_else(|error| panic!("{}", error.emit_to_string(source)));
    let mut allowed = Capabilities::default();
    allowed.set(Capabilities::FLOAT64, target.f64);
    allowed.set(Capabilities::SHADER_INT64, target.int64);
    allowed.set(Capabilities::SUBGROUP, target.subgroup_sizes.is_some());
    allowed.set(Capabilities::SHADER_FLOAT16, target.f16);
    allowed.set(Capabilities::COOPERATIVE_MATRIX, target.matrix_side.is_some());
    let info = Validator::new(ValidationFlags::all(), allowed).validate(&module);
    let info = info.unwrap_or_else(|error| panic!("{}", error.emit_to_string(source)));
    (module, info)
}

fn translate(name: &str, module: &naga::Module, info: &ModuleInfo, vulkan_only: bool) {
    let options = spv::Options { lang_version: (1, 3), ..Default::default() };
    spv::write_vec(module, info, &options, None).unwrap_or_else(|error| panic!("{name}: {error}"));
    if vulkan_only {
        return;
    }
    let options = hlsl::Options { shader_model: hlsl::ShaderModel::V6_0, ..Default::default() };
    let (mut text, pipeline) = (String::new(), hlsl::PipelineOptions::default());
    let written = hlsl::Writer::new(&mut text, &options, &pipeline).write(module, info, None);
    written.unwrap_or_else(|error| panic!("{name}: {error}"));
    let options = msl::Options { lang_version: (2, 4), ..Default::default() };
    let written = msl::write_string(module, info, &options, &Default::default());
    written.unwrap_or_else(|error| panic!("{name}: {error}"));
}

fn workgroup_bytes(module: &naga::Module) -> u32 {
    let variables = module.global_variables.iter().map(|(_, variable)| variable);
    let shared = variables.filter(|variable| variable.space == naga::AddressSpace::WorkGroup);
    shared.map(|variable| module.types[variable.ty].inner.size(module.to_ctx())).sum()
}

#[test]
fn every_variant_fits_its_target_and_translates_to_spirv_msl_and_hlsl() {
    for target in &TARGETS {
        for (name, source) in sources(target) {
            let (module, info) = validated(&source, target);
            let threads: u32 = module.entry_points[0].workgroup_size.iter().product();
            assert!(threads <= target.workgroup_threads, "{name} has {threads} threads");
            assert!(workgroup_bytes(&module) <= target.workgroup_bytes, "{name} takes too much");
            assert!(!source.contains("// unrolled"), "{name} keeps a loop that it should unroll");
            let vulkan_only = source.contains("wgpu_f64") || source.contains("wgpu_cooperative");
            translate(&name, &module, &info, vulkan_only);
        }
    }
}

#[test]
fn the_samples_reach_every_file_and_variant() {
    let all: String = TARGETS.iter().flat_map(sources).map(|(_, source)| source).collect();
    for entry in std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/wgsl")).unwrap() {
        let path = entry.unwrap().path();
        if path.is_file() {
            let text = std::fs::read_to_string(&path).unwrap();
            assert!(all.contains(text.trim().lines().next().unwrap()), "no sample uses {path:?}");
        }
    }
    for variant in VARIANTS {
        assert!(all.contains(variant), "no sample has `{variant}`");
    }
    let constants: HashSet<_> = all.lines().filter(|line| line.starts_with("const ")).collect();
    for constant in &constants {
        let other = match constant.strip_suffix("true;") {
            Some(start) => format!("{start}false;"),
            None => constant.replace("= false;", "= true;"),
        };
        assert!(constants.contains(other.as_str()), "no sample has `{other}`");
    }
}

#[test]
fn only_a_browser_is_told_to_enable_subgroups() {
    let browser = Target { browser: true, subgroup_sizes: Some((4, 128)), ..Target::WEBGPU };
    let shaders = sources(&browser);
    assert!(shaders.iter().any(|(_, source)| source.contains("subgroupAdd(")));
    for (name, source) in shaders {
        let enabled = source.starts_with("enable subgroups;");
        assert_eq!(enabled, source.contains("subgroupAdd("), "{name}");
    }
}
