//! Every shader variant is valid, and translates for every native API.
//!
//! The HLSL and the MSL are left in `target/tmp/shaders`, where `scripts/test shaders` compiles them.

mod targets;
mod writers;

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use situ_core::{CustomKernel, CustomShader};
use situ_shaders::{Shader, Target, all_samples, plan_custom};

use crate::targets::TARGETS;
use crate::writers::Valid;

/// Marks of the variants that are neither a file nor a flag: tiles, layouts and kinds of storage.
const VARIANTS: &[&str] = &[
    "DOWN = 16u;\nconst ACROSS = 16u;\nconst TALL = 2u;\nconst WIDE = 2u",
    "DOWN = 8u;\nconst ACROSS = 16u;\nconst TALL = 2u;\nconst WIDE = 2u",
    "DOWN = 8u;\nconst ACROSS = 16u;\nconst TALL = 2u;\nconst WIDE = 1u",
    "DOWN = 8u;\nconst ACROSS = 8u;\nconst TALL = 1u;\nconst WIDE = 1u",
    "TEAM = 8u",
    "TEAM = 32u",
    "TEAM = 256u",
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
    "a_tile: array<vec4<f16>, DEPTH * A_QUADS>",
];

/// The samples of each of the [`TARGETS`], with their WGSL.
static SAMPLES: LazyLock<[Vec<(Shader, String)>; TARGETS.len()]> =
    LazyLock::new(|| TARGETS.map(|(_, target)| sources(&target)));

fn sources(target: &Target) -> Vec<(Shader, String)> {
    let shaders = all_samples(target).unwrap().into_iter().chain([users_shader(target)]);
    shaders.map(|shader| (shader.clone(), shader.source(target))).collect()
}

fn users_shader(target: &Target) -> Shader {
    let source = include_str!("aliases.wgsl").to_owned();
    let shader = Arc::new(CustomShader { source, ..CustomShader::default() });
    let (params, inputs, outputs) = Default::default();
    let kernel = CustomKernel { shader, params, groups: [1; 3], flops: 0, inputs, outputs };
    plan_custom(&kernel, target).unwrap().dispatches.remove(0).shader
}

fn workgroup_bytes(module: &naga::Module) -> u32 {
    let variables = module.global_variables.iter().map(|(_, variable)| variable);
    let shared = variables.filter(|variable| variable.space == naga::AddressSpace::WorkGroup);
    shared.map(|variable| module.types[variable.ty].inner.size(module.to_ctx())).sum()
}

/// A function that HLSL or MSL `text` defines twice, as its name and its parameters' types.
fn defined_twice(text: &str) -> Option<String> {
    // MSL has a line for each parameter.
    let text = text.replace("(\n    ", "(").replace(",\n    ", ", ").replace("\n)", ")");
    let is_head = |line: &&str| line.starts_with(char::is_alphabetic) && !line.ends_with(';');
    let signature = |line: &str| {
        let (start, parameters) = line.split_once(')')?.0.split_once('(')?;
        let types = parameters.split(", ").map(|x| x.rsplit_once(' ').map_or("", |x| x.0));
        Some(format!("{}({})", start.rsplit(' ').next()?, types.collect::<Vec<_>>().join(", ")))
    };
    let mut seen = HashSet::new();
    text.lines().filter(is_head).filter_map(signature).find(|x| !seen.insert(x.clone()))
}

#[test]
fn every_variant_fits_its_target_and_translates_with_no_function_defined_twice() {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("shaders");
    _ = fs::remove_dir_all(&folder);
    fs::create_dir_all(&folder).unwrap();
    let (mut seen, mut faults) = (HashSet::new(), Vec::new());
    for ((kind, target), samples) in TARGETS.iter().zip(&*SAMPLES) {
        for (number, (shader, source)) in samples.iter().enumerate() {
            let name = format!("{kind}-{number}-{}", shader.name().replace('/', "-"));
            let valid = Valid::new(shader, source, target);
            let threads: u32 = valid.module.entry_points[0].workgroup_size.iter().product();
            assert!(threads <= target.workgroup_threads, "{name} has {threads} threads");
            assert!(workgroup_bytes(&valid.module) <= target.workgroup_bytes, "{name} is too big");
            assert!(!source.contains("// unrolled"), "{name} keeps a loop that it should unroll");
            if seen.insert((target.compiler, source))
                && let Some((extension, text)) = valid.translate()
            {
                faults.extend(defined_twice(&text).map(|function| format!("{name}: {function}")));
                let text = format!("// {}\n{text}", shader.variant());
                fs::write(folder.join(name).with_extension(extension), text).unwrap();
            }
        }
    }
    assert!(faults.is_empty(), "{} shaders define a function twice: {faults:#?}", faults.len());
}

/// The WGSL files of a folder of this crate, with their text.
fn files(folder: &str) -> impl Iterator<Item = (PathBuf, String)> {
    let entries = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join(folder)).unwrap();
    let paths = entries.map(|entry| entry.unwrap().path()).filter(|path| path.is_file());
    paths.map(|path| (path.clone(), fs::read_to_string(path).unwrap()))
}

#[test]
fn the_samples_reach_every_file_variant_and_function() {
    let sources = || SAMPLES.iter().flatten().map(|(_, source)| source);
    let lines: HashSet<_> = sources().flat_map(|source| source.lines()).collect();
    for (path, text) in ["wgsl", "wgsl/formats", "wgsl/factor"].into_iter().flat_map(files) {
        assert!(lines.contains(text.trim().lines().next().unwrap()), "no sample uses {path:?}");
    }
    for variant in VARIANTS {
        assert!(sources().any(|source| source.contains(variant)), "no sample has `{variant}`");
    }
    for line in lines.iter().filter(|line| line.starts_with("const ")) {
        let other = match line.strip_suffix("true;") {
            Some(start) => format!("{start}false;"),
            None => line.replace("= false;", "= true;"),
        };
        assert!(lines.contains(other.as_str()), "no sample has `{other}`");
    }
    let functions: HashSet<_> = lines.iter().filter_map(|line| function(line)).collect();
    for (path, text) in files("wgsl/maths") {
        for name in text.lines().filter_map(function) {
            let used = ["_f32", "_f64"].iter().any(|x| functions.contains(&*name.replace("_T", x)));
            assert!(used, "no sample calls `{name}` of {path:?}");
        }
    }
}

/// The name of the function that a line of WGSL opens.
fn function(line: &str) -> Option<&str> {
    Some(line.strip_prefix("fn ")?.split_once('(')?.0)
}

#[test]
fn teams_of_lanes_are_not_formed_by_the_index_of_a_thread() {
    let samples = SAMPLES.iter().flatten();
    let teams: Vec<_> = samples.filter(|(x, _)| x.variant().contains("team_lanes")).collect();
    assert!(!teams.is_empty());
    for (shader, source) in teams {
        assert!(!source.contains("local_invocation_"), "{}", shader.variant());
    }
}

#[test]
fn only_a_browser_is_told_to_enable_subgroups() {
    let browser = Target { browser: true, subgroup_sizes: Some((4, 128)), ..Target::WEBGPU };
    let shaders = sources(&browser);
    assert!(shaders.iter().any(|(_, source)| source.contains("subgroupAdd(")));
    for (shader, source) in shaders {
        let enabled = source.starts_with("enable subgroups;");
        assert_eq!(enabled, source.contains("subgroupAdd("), "{}", shader.variant());
    }
}
