//! What NVRTC makes of translations.

use situ_cuda::TARGET;
use situ_cuda::translate::{Options, translate};
use situ_shaders::samples;

use crate::nvrtc;

fn compile_every_variant(architecture: &str) {
    let mut spilling = Vec::new();
    for (number, shader) in samples(&TARGET).unwrap().iter().enumerate() {
        let (name, wgsl) =
            (format!("{} (sample {number})", shader.variant()), shader.source(&TARGET));
        let source = translate(&wgsl, &Options::default()).unwrap().source;
        let compiled = nvrtc::compile(&name, &source, architecture);
        let (spilled, stack) =
            (compiled.figure("bytes spill stores"), compiled.figure("bytes stack"));
        // A thread of it holds a whole query and its sums, which a wide head makes too many.
        let may_spill = matches!(shader.name(), "attention_prefill" | "attention_slope");
        if (spilled > 0 || stack > 0) && !may_spill {
            spilling.push(format!("{name}: {spilled} bytes spilled, {stack} of local memory"));
        }
    }
    assert!(spilling.is_empty(), "{spilling:#?}");
}

#[test]
fn every_variant_compiles_for_sm_75_and_keeps_to_its_registers() {
    compile_every_variant("sm_75");
}

#[test]
fn every_variant_compiles_for_sm_90_and_keeps_to_its_registers() {
    compile_every_variant("sm_90");
}

#[test]
fn a_vec4_moves_at_once_and_nothing_goes_through_local_memory() {
    let wgsl = "
        @group(0) @binding(0) var<uniform> table: array<vec4<u32>, 256>;
        @group(0) @binding(1) var<storage, read> input: array<vec4<f32>>;
        @group(0) @binding(2) var<storage, read_write> output: array<vec4<f32>>;
        var<workgroup> tile: array<vec4<f32>, 64>;
        var<private> kept: array<vec4<f32>, 2>;
        @compute @workgroup_size(64)
        fn main(@builtin(global_invocation_id) id: vec3<u32>) {
            tile[id.x % 64u] = input[id.x];
            workgroupBarrier();
            let lane = table[id.y][id.z];
            kept[1] = tile[63u - id.x % 64u];
            kept[1][lane] += kept[1][lane ^ 1u];
            output[id.x] = kept[0] + kept[1];
        }";
    for checked in [false, true] {
        let source = translate(wgsl, &Options { checked, ..Options::default() }).unwrap().source;
        let ptx = nvrtc::compile("a copy", &source, "sm_90").ptx;
        for access in ["ld.global.nc", "st.shared", "ld.shared", "st.global"] {
            assert_eq!(ptx.matches(&format!("{access}.v4")).count(), 1, "{access} in {ptx}");
        }
        assert!(!ptx.contains(".local"), "{ptx}");
    }
}

#[test]
fn the_output_keeps_wgsls_names_and_has_only_what_is_used() {
    let wgsl = "
        struct Body { mass: f32 }
        const GRAVITY: f32 = 9.81;
        @group(0) @binding(0) var<storage, read_write> bodies: array<Body>;
        fn unused(x: i32) -> i32 { return 7 / x; }
        fn weigh(body: Body) -> f32 { return body.mass * GRAVITY; }
        @compute @workgroup_size(64)
        fn main(@builtin(local_invocation_index) thread: u32) {
            let weight = weigh(bodies[thread]);
            bodies[thread].mass += weight;
        }";
    let source = translate(wgsl, &Options::default()).unwrap().source;
    for line in [
        "constexpr f32 GRAVITY = 9.81f;",
        "return body.mass * GRAVITY;",
        "const f32 weight = weigh(bodies[thread]);",
        "__launch_bounds__(64",
    ] {
        assert!(source.contains(line), "no `{line}` in {source}");
    }
    assert!(!source.contains("unused") && !source.contains("divide"), "{source}");
}
