//! Mip levels, and the rounding of filtered samples.

use super::textures::{filter, saved};
use super::*;

#[test]
fn a_sampled_texture_has_the_mip_levels_that_a_shader_asks_for() {
    let folder = Folder::new();
    let texels = Tensor::new([[0f32, 2.0, 4.0, 6.0, 8.0], [2.0, 4.0, 6.0, 8.0, 10.0]]).unwrap();
    files::save_npy(folder.join("in.npy"), &texels).unwrap();
    for (value, want) in [
        ("textureLoad(src, p, 1)", [2.0, 7.0]),
        ("textureLoad(src, vec2(0), 2 * p.x)", [0.0, 4.5]),
        ("textureSampleLevel(src, edge, vec2(0.0), 0.5 + f32(p.x))", [1.0, 3.25]),
        ("textureSampleGrad(src, edge, vec2(0.0), vec2(9.0), vec2(9.0))", [4.5; 2]),
        ("vec4(f32(textureNumLevels(src)))", [3.0; 2]),
    ] {
        folder.write("s.wgsl", filter("r32float", value));
        bench(&folder, "s.wgsl --input src=in.npy --texture dst=2,1 --save out.npz --untimed")
            .text();
        assert_eq!(saved(&folder, "dst").1, want, "{value}");
    }
}

#[test]
fn a_volume_shrinks_in_depth_and_layers_do_not() {
    let folder = Folder::new();
    let texels = Tensor::from_vec((0..8).map(|i| 2 * i).collect::<Vec<i32>>(), [2, 2, 2]).unwrap();
    files::save_npy(folder.join("in.npy"), &texels).unwrap();
    for (kind, place, want) in [("3d", "vec3(0)", 7.0), ("2d_array", "vec2(0), 1", 11.0)] {
        let wgsl = format!(
            "@group(0) @binding(0) var src: texture_{kind}<i32>;
            @group(0) @binding(1) var<storage, read_write> out: array<i32, 1>;
            @compute @workgroup_size(1) fn main() {{ out[0] = textureLoad(src, {place}, 1).x; }}"
        );
        folder.write("s.wgsl", wgsl);
        bench(&folder, "s.wgsl --input src=in.npy --groups 1 --save out.npz --untimed").text();
        assert_eq!(saved(&folder, "out").1, [want], "{kind}");
    }
}

#[test]
fn a_pass_that_may_want_a_mip_level_of_a_written_texture_is_told_that_there_is_none() {
    let folder = Folder::new();
    let passes = "pass s.wgsl --bind dst=middle\npass s.wgsl --bind src=middle\n";
    folder.write("two.passes", passes);
    for (level, is_told) in [("0", false), ("0u", false), ("BASE", false), ("p.x / 9", true)] {
        let wgsl = filter("rgba8unorm", &format!("textureLoad(src, p, {level})"));
        folder.write("s.wgsl", format!("{wgsl} const BASE: i32 = 0;"));
        let run = bench(&folder, "two.passes --texture 8,8 --untimed").output().unwrap();
        let notes = String::from_utf8_lossy(&run.stderr);
        assert!(run.status.success(), "{notes}");
        let note = "line 2: its shader may ask `middle` for a mip level above 0, at line 6";
        assert_eq!(notes.contains(note), is_told, "{notes}");
    }
}

#[test]
fn a_bug_in_the_use_of_a_high_level_is_caught_on_seeded_values() {
    let folder = Folder::new();
    let loads = [("a", "p, 7"), ("b", "p, 7"), ("turned", "p.yx, 7"), ("finer", "2 * p, 6")];
    for (name, place) in loads {
        let wgsl = filter("rgba8unorm", &format!("textureLoad(src, {place})"));
        folder.write(&format!("{name}.wgsl"), wgsl);
    }
    let sizes = "--texture src=512,512 --texture dst=4,4 --untimed";
    let run = failed(bench(&folder, &format!("a.wgsl b.wgsl turned.wgsl finer.wgsl {sizes}")));
    assert!(row(&run, "a.wgsl")["error"].is_null(), "{run}");
    assert_rejected(&run, "turned.wgsl", "wrong");
    assert_rejected(&run, "finer.wgsl", "wrong");
}

#[test]
fn the_ways_to_halve_a_picture_agree_within_the_tolerance_that_the_message_names() {
    let folder = Folder::new();
    let mean = |corners: [&str; 4]| {
        let loads = corners.map(|x| format!("textureLoad(src, 2 * p + vec2({x}), 0)"));
        format!("({}) / 4", loads.join(" + "))
    };
    for (name, value) in [
        ("loads", &*mean(["0, 0", "1, 0", "0, 1", "1, 1"])),
        ("bilinear", "textureSampleLevel(src, edge, (vec2f(p) + 0.5) / 16, 0)"),
        ("level", "textureLoad(src, p, 1)"),
        ("lopsided", &*mean(["0, 0", "1, 0", "0, 1", "0, 1"])),
    ] {
        folder.write(&format!("{name}.wgsl"), filter("rgba32float", value));
    }
    let sizes = "--texture src=32,32 --texture dst=16,16 --untimed";
    let strict = failed(bench(&folder, &format!("loads.wgsl level.wgsl {sizes}")));
    assert_rejected(&strict, "loads.wgsl", "add --absolute-tolerance 0.004");
    let sizes = format!("{sizes} --absolute-tolerance 0.004");
    let files = "loads.wgsl bilinear.wgsl level.wgsl";
    bench(&folder, &format!("{files} {sizes}")).text();
    let run = failed(bench(&folder, &format!("{files} lopsided.wgsl {sizes}")));
    assert_rejected(&run, "lopsided.wgsl", "wrong");
}
