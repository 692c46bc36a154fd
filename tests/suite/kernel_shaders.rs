//! Kernels made of shaders that declare their own bindings.

use proptest::prelude::*;
use situ::prelude::*;
use situ::{Kernel, KernelCall, ShaderBuilder};
use situ_tests::*;

use crate::kernels::each;

const PARTICLES: &str = include_str!("../kernels/particles.wgsl");

fn advance(wgsl: &str) -> ShaderBuilder {
    Kernel::shader("particles", wgsl).entry_point("advance").constant("THREADS", 2)
}

/// A call that lacks only its uniforms.
fn call(kernel: &Kernel, device: &Device) -> Result<KernelCall> {
    let particles = Tensor::new([[0.0, 0.0, 2.0, 0.0], [9.0, 0.0, 0.0, 0.0], [7.0; 4]])?;
    let masses = Tensor::new([1.0, 2.0, 3.0])?.to(device)?;
    Ok(kernel.call([&masses]).update(particles).output(2).workgroups(2))
}

pub fn check_particles(device: &Device) -> Result<()> {
    let saved = format!("\u{feff}{}", PARTICLES.replace('\n', "\r\n"));
    let kernel = advance(&saved).constant("7", 0.5).constant("COUNTS", true).build()?;
    let by_name = call(&kernel, device)?.param("count", 2).param("world.dt", 0.5);
    let by_name = by_name.param_list("gravity", [0, -8, 0]);
    let mut by_name = by_name.param_list("turn", [0, 1, 0, -1, 0, 0, 0, 0, 1]);
    for (wall, normal) in [("walls[0]", [0, 1]), ("world.walls[1]", [1, 0])] {
        by_name = by_name.param_list(&format!("{wall}.normal"), normal);
        by_name =
            by_name.param(&format!("{wall}.distance"), 10).param(&format!("{wall}.bounce"), 0.25);
    }
    let world: [[f32; 4]; 7] = [
        [0.0, -8.0, 0.0, 99.0],
        [0.0, 1.0, 0.0, 0.0],
        [-1.0, 0.0, 0.0, 0.0],
        [0.0, 0.0, 1.0, 0.0],
        [0.0, 1.0, 10.0, 0.25],
        [1.0, 0.0, 10.0, 0.25],
        [0.0; 4],
    ];
    let world: Vec<u8> = world.as_flattened().iter().flat_map(|x| x.to_le_bytes()).collect();
    let by_bytes = call(&kernel, device)?.uniform("world", &world).uniform("count", &[2, 0, 0, 0]);
    for call in [by_name, by_bytes.param("dt", 0.5)] {
        let [particles, tally] = call.run()?;
        let want = [[1.5, 0.0, 3.0, 0.0], [11.0, 0.0, -1.0, 0.0], [7.0; 4]];
        assert_eq!(particles.to_vec::<f32>()?, want.as_flattened());
        assert_eq!(tally.to_vec::<u32>()?, [1, 0.5f32.to_bits()]);
    }
    Ok(())
}

#[test]
fn an_applications_shader_runs_as_it_is() -> Result<()> {
    check_particles(&gpu())?;
    let reset = Kernel::shader("reset", PARTICLES).entry_point("main").build()?;
    let [one] = reset.call([]).output(4).param("count", 3).workgroups(1).on(gpu()).run()?;
    assert_eq!(one.to_vec::<f32>()?, [3.0, 3.0, 0.0, 0.0]);
    Ok(())
}

#[test]
fn directives_halves_and_a_helper_named_main_are_taken() -> Result<()> {
    let wgsl = "enable f16, subgroups; alias Row = array<f16, 2>;
        struct A { scale: f16, shift: f16 } struct B { scale: i32 }
        @group(0) @binding(0) var<uniform> a: A; @group(0) @binding(1) var<uniform> b: B;
        @group(0) @binding(2) var<storage, read_write> y: Row;
        fn main(x: f16) -> f16 { return x * a.scale + a.shift; }
        @compute @workgroup_size(1) fn go() { y = Row(main(f16(b.scale)), f16(subgroupAdd(1u))); }";
    let kernel = Kernel::shader("mixed", wgsl).build()?;
    let call = || kernel.call([]).output(2).workgroups(1).on(gpu()).param("shift", 0.25);
    let [y] = call().param("a.scale", 1.5).param("b.scale", -2).run()?;
    assert_eq!((y.dtype(), values(&y)?), (DType::F16, vec![-2.75, 1.0]));
    assert_fails(call().param("scale", 1).run_all(), ErrorKind::Argument, &["several", "`scale`"]);
    let too_large = call().param("a.scale", 70_000).param("b.scale", 1).run_all();
    assert_fails(too_large, ErrorKind::Argument, &["`a.scale` is f16", "70000"]);
    Ok(())
}

#[test]
fn what_only_a_renderer_needs_is_left_out() -> Result<()> {
    let wgsl = "enable dual_source_blending;
        struct Both { @location(0) @blend_src(0) a: vec4f, @location(0) @blend_src(1) b: vec4f }
        var<immediate> tint: vec4f;
        @group(0) @binding(0) var video: texture_external;
        fn look() -> vec4f { return textureLoad(video, vec2(0)) * tint * gain; }
        @fragment fn shade() -> Both { return Both(look(), look()); }

        const LEAST = 1; const_assert LEAST > 0;
        @group(40) @binding(0) var<uniform> gain: f32;
        @group(41) @binding(0) var<storage, read_write> y: f32;
        @compute @workgroup_size(1) fn go() { let shade = 2.0; y = shade * gain; }";
    let call = Kernel::shader("both", wgsl).build()?.call([]).output(1).param("gain", 3);
    let [y] = call.workgroups(1).on(gpu()).run()?;
    assert_eq!(y.item::<f32>()?, 6.0);
    Ok(())
}

#[test]
fn immediates_and_a_uniform_named_main_are_parameters() -> Result<()> {
    let wgsl = "struct Push { first: u32, scale: f32 } var<immediate> push: Push;
        @group(0) @binding(0) var<uniform> main: f32;
        @group(0) @binding(1) var<storage, read_write> y: array<f32>;
        @compute @workgroup_size(1) fn go() { y[push.first] = push.scale * main; }";
    let call = Kernel::shader("pushed", wgsl).build()?.call([]).output(2).workgroups(1).on(gpu());
    let [y] = call.param("first", 1).param("push.scale", 2).param("main", 3).run()?;
    assert_eq!(y.to_vec::<f32>()?, [0.0, 6.0]);
    Ok(())
}

#[test]
fn a_uniform_that_is_copied_whole_needs_every_value() -> Result<()> {
    let wgsl = "struct Body { mass: f32, speed: f32 }
        @group(0) @binding(0) var<uniform> first: Body;
        @group(0) @binding(1) var<storage, read_write> all: array<Body>;
        @compute @workgroup_size(1) fn go() { all[0] = first; all[0].mass *= 2; }";
    let kernel = Kernel::shader("spawn", wgsl).build()?;
    let call = || kernel.call([]).output(2).workgroups(1).on(gpu()).param("mass", 3);
    assert_fails(call().run_all(), ErrorKind::Argument, &["speed"]);
    assert_eq!(call().param("speed", 5).run_all()?[0].to_vec::<f32>()?, [6.0, 5.0]);
    Ok(())
}

#[test]
fn an_index_into_a_uniform_means_what_it_does_in_wgsl() -> Result<()> {
    let wgsl = "struct Look { colours: array<vec4f, 2>, turn: mat2x2f }
        @group(0) @binding(0) var<uniform> look: Look;
        @group(0) @binding(1) var<storage, read_write> y: array<vec4f>;
        @compute @workgroup_size(1) fn go() {
            y[0] = look.colours[0]; y[1] = look.colours[1]; y[2] = vec4(look.turn[0], look.turn[1]);
        }";
    let kernel = Kernel::shader("look", wgsl).build()?;
    let call = || kernel.call([]).output(12).workgroups(1).on(gpu()).uniform("look", &[0; 48]);
    let set = call().param_list("colours[1]", [1, 2, 3, 4]).param("colours[0][2]", 5);
    let [y] = set.param_list("turn[1]", [6, 7]).param("look.turn[0][1]", 8).run()?;
    assert_eq!(values(&y)?, [0, 0, 5, 0, 1, 2, 3, 4, 0, 8, 6, 7].map(f64::from));
    assert_fails(call().param("colours[1]", 7).run_all(), ErrorKind::Argument, &["`param_list`"]);
    Ok(())
}

#[test]
fn rows_without_their_padding_are_refused_however_the_array_is_wrapped() -> Result<()> {
    let types = "struct Point { at: vec3f } struct Body { at: vec3f, speed: vec3f }
        struct Points { all: array<vec3f> } struct Bodies { all: array<Body> }";
    for (ty, bare, padded) in [("array<Point>", 3, 4), ("Points", 3, 4), ("Bodies", 6, 8)] {
        let wgsl = format!(
            "{types} @group(0) @binding(0) var<storage, read_write> y: {ty};
            @compute @workgroup_size(1) fn go() {{ y{}[0][0] += 1; }}",
            if ty.starts_with("array") { "" } else { ".all" }
        );
        let wgsl = if ty == "Points" { wgsl } else { wgsl.replace("[0][0]", "[0].at.x") };
        let kernel = Kernel::shader("padded", wgsl).build()?;
        let run = |row| kernel.call([]).output([4, row]).workgroups(1).on(gpu()).run_all();
        assert_fails(run(bare), ErrorKind::Shape, &[&format!("to {padded} numbers")]);
        assert_eq!(run(padded)?[0].sum(..)?.item::<f32>()?, 1.0);
    }
    Ok(())
}

#[test]
fn an_array_after_a_header_must_have_its_padding_too() -> Result<()> {
    let wgsl = "struct Cloud { scale: f32, points: array<vec3f> }
        @group(0) @binding(0) var<storage, read_write> y: Cloud;
        @compute @workgroup_size(1) fn go() { y.scale = f32(arrayLength(&y.points)); }";
    let kernel = Kernel::shader("cloud", wgsl).build()?;
    let run = |shape: &[usize]| kernel.call([]).output(shape).workgroups(1).on(gpu()).run_all();
    assert_fails(run(&[4, 3]), ErrorKind::Shape, &["to 4 numbers"]);
    assert_fails(run(&[1 + 3 * 3]), ErrorKind::Shape, &["do not fill"]);
    assert_eq!(run(&[4 + 3 * 4])?[0].i(0)?.item::<f32>()?, 3.0);
    Ok(())
}

#[test]
fn subgroup_functions_are_taken_as_the_standard_has_them() -> Result<()> {
    let wgsl = "enable subgroups; requires readonly_and_readwrite_storage_textures;
        @group(0) @binding(0) var<storage, read_write> y: array<u32>;
        @compute @workgroup_size(4) fn go(@builtin(subgroup_invocation_id) lane: u32) {
            y[lane] = 10 * u32(subgroupElect()) + subgroupShuffleXor(lane, 1);
        }";
    let kernel = Kernel::shader("elect", wgsl).build()?;
    let [y] = kernel.call([]).output(4).workgroups(1).on(gpu()).run()?;
    assert_eq!(y.to_vec::<u32>()?, [11, 0, 3, 2]);
    Ok(())
}

proptest! {
    #![proptest_config(seeded_cases(6))]

    /// The device's compiler lays the structs out, and the shader reports what it finds in them.
    #[test]
    fn any_uniforms_get_their_numbers(types in prop::collection::vec(0..6usize, 2..8)) {
        let kinds = [
            ("f32", &[""][..]),
            ("vec2i", &[".x", ".y"]),
            ("vec3u", &[".x", ".y", ".z"]),
            ("mat2x3f", &["[0].x", "[0].y", "[0].z", "[1].x", "[1].y", "[1].z"]),
            ("mat2x2f", &["[0].x", "[0].y", "[1].x", "[1].y"]),
            ("array<vec3u, 2>", &["[0].x", "[0].y", "[0].z", "[1].x", "[1].y", "[1].z"]),
        ];
        let (mut members, mut body, mut params) = ([String::new(), String::new()], String::new(), vec![]);
        for (i, &kind) in types.iter().enumerate() {
            let (uniform, (ty, parts)) = (["a", "b"][i % 2], &kinds[kind]);
            members[i % 2] += &format!("m{i}: {ty}, ");
            for part in *parts {
                body += &format!("y[{}] = f32({uniform}.m{i}{part});", params.len());
                let indexed = part.replace(".x", "[0]").replace(".y", "[1]").replace(".z", "[2]");
                params.push(format!("m{i}{indexed}"));
            }
        }
        let [a, b] = members;
        let wgsl = format!(
            "struct A {{ {a} }} struct B {{ {b} }} @group(0) @binding(0) var<uniform> a: A;
            @group(3) @binding(0) var<uniform> b: B;
            @group(1) @binding(0) var<storage, read_write> y: array<f32>;
            @compute @workgroup_size(1) fn main() {{ {body} }}"
        );
        let call = Kernel::shader("layouts", wgsl).build()?.call([]).output(params.len());
        let call = (1..).zip(&params).fold(call, |call, (value, name)| call.param(name, value));
        let [y] = call.workgroups(1).on(gpu()).run()?;
        prop_assert_eq!(values(&y)?, (1..=params.len()).map(|x| x as f64).collect::<Vec<_>>());
    }
}

#[test]
fn a_bad_shader_is_refused_with_the_place_and_the_way_out() {
    use ErrorKind::{Argument, Shader};
    let any = |wgsl: &str| Kernel::shader("mine", wgsl);
    assert_fails(any(PARTICLES).build(), Argument, &["[advance, main]", "`entry_point`"]);
    assert_fails(any(PARTICLES).entry_point("shade").build(), Argument, &["\"shade\"", "advance"]);
    assert_fails(
        any(PARTICLES).entry_point("advance").build(),
        Argument,
        &["`THREADS`", "`constant`"],
    );
    assert_fails(advance(PARTICLES).constant("drag", 1).build(), Argument, &["\"drag\"", "DRAG"]);
    assert_fails(advance(PARTICLES).constant("THREADS", -1).build(), Argument, &["u32", "-1"]);
    assert_fails(advance(PARTICLES).constant("THREADS", 0).build(), Argument, &["overrides"]);
    assert_fails(advance(PARTICLES).constant("DRAG", f32::NAN).build(), Argument, &["finite"]);
    let typo = PARTICLES.replace("masses[id.x]", "mass[id.x]");
    assert_fails(advance(&typo).build(), Shader, &["line 30, column 37", "`mass`"]);
    let textured = PARTICLES.replace("masses[id.x]", "textureLoad(sprite, vec2(0), 0).x");
    assert_fails(advance(&textured).build(), Shader, &["line 19", "`sprite`", "from_texture"]);
    let coherent = PARTICLES.replace("@binding(4)", "@binding(4) @coherent");
    assert_fails(advance(&coherent).build(), Shader, &["line 13", "`tally`", "`@coherent`"]);
    let large = PARTICLES.replace("Wall, 2>", "Wall, 100000000>");
    assert_fails(advance(&large).build(), Shader, &["`world`", "4096 bytes", "var<storage>"]);
    assert_fails(any(&each("")).build(), Shader, &["no output"]);
    assert_fails(any("").build(), Shader, &["`@compute`"]);
    for (_, chain) in crate::kernel_mistakes::chains(20_000) {
        assert_fails(any(&chain).build(), Shader, &["`mine`"]);
    }
}

#[test]
fn a_bad_call_of_a_shader_is_refused() -> Result<()> {
    use ErrorKind::{Argument, DType, Shape};
    let (kernel, device) = (advance(PARTICLES).build()?, gpu());
    let bare = || call(&kernel, &device).unwrap().param("count", 1);
    assert_fails(bare().run_all(), Argument, &["`world.gravity[0]` has no value"]);
    assert_fails(bare().param("gravity", 1).run_all(), Argument, &["`param_list`"]);
    assert_fails(
        bare().param_list("gravity", [0; 4]).run_all(),
        Argument,
        &["`gravity` has only 3"],
    );
    assert_fails(bare().uniform("world", &[0; 100]).run_all(), Argument, &["112 bytes", "100"]);
    assert_fails(bare().uniform("earth", &[]).run_all(), Argument, &["[world, count]"]);

    let masses = Tensor::ones([1], &device)?;
    let bare =
        || kernel.call([&masses]).uniform("world", &[0; 112]).param("count", 1).workgroups(1);
    assert_fails(bare().output(4).run_all(), Argument, &["[particles, tally]"]);
    assert_fails(
        bare().output(6).output(2).run_all(),
        Shape,
        &["`particles`", "Particle (4 each)"],
    );
    assert_fails(bare().output(4).output(1).run_all(), Shape, &["`tally`", "2 numbers"]);
    let bytes = Tensor::zeros([8], (&device, "u8"))?;
    assert_fails(bare().output(4).update(bytes).run_all(), DType, &["`tally`", "`bitcast`"]);
    Ok(())
}

/// A shader that does `body` to its one buffer `y`, which has this shape.
fn run_on(ty: &str, body: &str, shape: [usize; 2]) -> Result<Vec<Tensor>> {
    let wgsl = format!("@group(0) @binding(0) var<storage, read_write> y: {ty}; {}", each(body));
    Kernel::shader("mine", wgsl).build()?.call([]).output(shape).workgroups(1).on(gpu()).run_all()
}

#[test]
fn rows_of_three_are_refused_for_vectors_that_take_four() -> Result<()> {
    let run = |shape| run_on("array<vec3f>", "y[1].x = 1.0;", shape);
    assert_fails(run([4, 3]), ErrorKind::Shape, &["`y`", "[4, 3]", "pad"]);
    assert_eq!(run([2, 4])?[0].i(1)?.to_vec::<f32>()?, [1.0, 0.0, 0.0, 0.0]);
    Ok(())
}

#[test]
fn an_alias_is_the_same_type_in_an_array_and_moves_no_mistake() -> Result<()> {
    let run = |body| run_on("array<R, 2>; alias R = f32", body, [1, 2]);
    assert_eq!(run("y = array(1.0, 2.0);")?[0].to_vec::<f32>()?, [1.0, 2.0]);
    assert_fails(run("y[0] = R(1) + z;"), ErrorKind::Shader, &["line 2, column 15"]);
    Ok(())
}

#[test]
fn a_feature_that_the_device_lacks_is_named() {
    let outputs = run_on("array<atomic<f32>>", "atomicAdd(&y[0], 1.0);", [1, 1]);
    assert_fails(outputs, ErrorKind::Shader, &["lacks", "FLOAT32_ATOMIC"]);
}
