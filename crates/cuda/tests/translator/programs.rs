//! Whole shaders, run on wgpu and as C++.

use situ_cuda::translate::{Options, ParameterKind, translate};

use crate::rig::Job;

/// Words that are all different, and ordinary numbers as any kind of float.
fn words(count: u32, seed: u32) -> Vec<u32> {
    (0..count).map(|i| 0x4000_3c00 + (i + seed) * 0x0001_0001).collect()
}

#[test]
fn structs_have_wgsls_layout_and_keep_their_padding() {
    // `Items` is 32 bytes, and 288 more for each item. The 16 spare ones are not a fourth.
    let items = (32 + 3 * 288 + 16) / 4;
    let job = Job::new(include_str!("shaders/layout.wgsl"), [1; 3])
        .bind_at(0, 0, &words(28, 1))
        .bind_at(0, 3, &words(16, 100))
        .bind_at(1, 0, &words(items, 200))
        .bind_at(1, 2, &words(items, 600));
    let output = job.on_both();
    assert_eq!(output[0], 304);
    assert_eq!(output[1..8], words(8, 600)[1..]);
}

#[test]
fn control_flow_and_the_order_of_evaluation_are_wgsls() {
    let mut job = Job::new(include_str!("shaders/flow.wgsl"), [1; 3]).bind(&[0u32; 12 * 32]);
    let output = job.on_both();
    assert_eq!(output[5 * 32..][..3], [3, 1, 3 * 1003 + 2 * (4 + 9)]);
    job.options.checked = false;
    assert_eq!(job.on_host::<u32>(), output);
}

#[test]
fn any_name_will_do() {
    let job = Job::new(include_str!("shaders/names.wgsl"), [1; 3]).bind(&[0u32; 3]);
    assert_eq!(job.on_both(), [15, 13, 16]);
}

#[test]
fn matrices_and_geometry_agree_with_wgpu() {
    let input: Vec<_> = (0..32).map(|i| (i * i * 7 % 19 - 9) as f32 / 4.0).collect();
    let job = Job::new(include_str!("shaders/matrices.wgsl"), [1; 3]);
    let job = job.bind(&input).bind(&[0f32; 4 * 12 * 4]);
    for (i, (host, gpu)) in job.on_host::<f32>().into_iter().zip(job.on_wgpu::<f32>()).enumerate() {
        assert!((host - gpu).abs() <= 1e-5 * gpu.abs().max(1.0), "{i}: {host}, but {gpu} on wgpu");
    }
}

#[test]
fn threads_cooperate_as_on_wgpu() {
    let threads = 60 * 12;
    let mut start = vec![0u32; 16 + 4 * threads as usize];
    start[4] = u32::MAX;
    let output = Job::new(include_str!("shaders/together.wgsl"), [3, 2, 2]).bind(&start).on_both();
    let sum = (0..threads).sum::<u32>();
    assert_eq!([output[1], output[7], output[13]], [sum.wrapping_neg(), 12, 3 * threads]);
    assert_eq!(output[16..20], [20304, 0, 0, (0..60).sum::<u32>() + 60]);
}

const OVERRIDES: &str = "
    override THREADS = 2u;
    override STEP: i32;
    @id(7) override NEGATED = false;
    override LAST = THREADS - 1u;
    @group(0) @binding(0) var<storage, read_write> output: array<i32>;
    @group(0) @binding(1) var picture: texture_2d<f32>;
    var<workgroup> tile: array<i32, THREADS>;
    var<private> start = STEP * 100;

    @compute @workgroup_size(THREADS)
    fn fill(@builtin(local_invocation_index) i: u32) {
        tile[i] = start + i32(i) * STEP;
        workgroupBarrier();
        output[i] = select(1, -1, NEGATED) * tile[LAST - i];
    }
    @compute @workgroup_size(1) fn measure() { output[0] = i32(textureDimensions(picture).x); }";

#[test]
fn overrides_and_the_entry_point_are_the_callers() {
    let mut job = Job::new(OVERRIDES, [1; 3]).bind(&[0; 4]);
    job.options.entry_point = Some("fill");
    job.options.overrides = &[("THREADS", 3.0), ("STEP", -2.0), ("7", 1.0)];
    assert_eq!(job.on_both(), [204, 202, 200, 0]);
    job.options.overrides = &[("STEP", -1.0), ("NEGATED", 1.0)];
    assert_eq!(job.on_host::<i32>(), [101, 100, 0, 0]);
}

/// WGSL allows several outcomes here, so these are the translator's own.
#[test]
fn stray_indices_touch_nothing_outside_their_variable() {
    let wgsl = "
        @group(0) @binding(0) var<storage, read> empty: array<vec2<u32>>;
        @group(0) @binding(1) var<storage, read_write> counts: array<atomic<u32>>;
        @group(0) @binding(2) var<storage, read_write> output: array<u32>;
        var<workgroup> tile: array<vec2<u32>, 2>;
        @compute @workgroup_size(1) fn main() {
            let far = output[0];
            var local = array(1u, 2u, 3u);
            output[far] = 9u;
            output[-i32(far)] += 9u;
            output[6] = 9u;
            atomicStore(&counts[far], 9u);
            atomicAdd(&counts[1], 9u);
            tile[far][far] = 4u;
            output[1] = empty[0].y + empty[far][far] + output[far];
            output[2] = atomicAdd(&counts[far], 1u) + atomicLoad(&counts[far]);
            output[3] = local[far] + local[-i32(far)];
            output[4] = tile[1].y;
            output[5] = arrayLength(&empty);
        }";
    let job = Job::new(wgsl, [1; 3]).bind::<u32>(&[]).bind(&[7u32]).bind(&[1 << 30, 7, 7, 7, 7, 7]);
    assert_eq!(job.on_host::<u32>(), [1 << 30, 0, 0, 6, 4, 0]);
}

/// naga takes such pointers, but cannot write them as SPIR-V.
#[test]
fn a_function_can_change_part_of_a_variable() {
    let wgsl = "
        @group(0) @binding(0) var<storage, read_write> output: array<u32>;
        fn double(x: ptr<function, u32>) { *x *= 2u; }
        @compute @workgroup_size(1) fn main() {
            var local = array(1u, 2u, 3u);
            double(&local[output[0]]);
            output[0] = local[0] + 10u * local[1] + 100u * local[2];
        }";
    assert_eq!(Job::new(wgsl, [1; 3]).bind(&[1u32]).on_host::<u32>(), [341]);
}

#[test]
fn parameters_are_the_used_bindings_in_order() {
    let wgsl = "
        struct Tailed { head: vec3<f32>, tail: array<vec2<f32>> }
        @group(1) @binding(0) var<storage, read_write> output: Tailed;
        @group(0) @binding(5) var<uniform> scale: vec3<f32>;
        @group(0) @binding(4) var<storage, read> unused: array<f32>;
        @group(0) @binding(2) var<storage, read> input: array<f32>;
        @compute @workgroup_size(3, 2) fn main() {
            output.head = scale * input[arrayLength(&output.tail)];
        }";
    let parameters = |checked| {
        let translation = translate(wgsl, &Options { checked, ..Options::default() }).unwrap();
        assert_eq!(translation.workgroup_size, [3, 2, 1]);
        let parameters = translation.parameters.into_iter();
        parameters.map(|it| (it.group, it.binding, it.kind, it.fixed_bytes)).collect::<Vec<_>>()
    };
    let mut expected = vec![
        (0, 2, ParameterKind::Pointer { writable: false }, 0),
        (0, 5, ParameterKind::Uniform { size: 12 }, 12),
        (1, 0, ParameterKind::Pointer { writable: true }, 16),
        (1, 0, ParameterKind::Length, 16),
    ];
    assert_eq!(parameters(false), expected);
    expected.insert(1, (0, 2, ParameterKind::Length, 0));
    assert_eq!(parameters(true), expected);
}
