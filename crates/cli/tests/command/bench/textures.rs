//! Textures, samplers and pictures, and `--save`.

use image::{ImageBuffer, Luma, Rgb, Rgba, RgbaImage};

use super::*;

/// A shader whose texel at `p` is `value`.
pub fn filter(format: &str, value: &str) -> String {
    format!(
        "@group(0) @binding(0) var src: texture_2d<f32>;
        @group(0) @binding(1) var dst: texture_storage_2d<{format}, write>;
        @group(1) @binding(0) var edge: sampler;
        @compute @workgroup_size(8, 8) fn main(@builtin(global_invocation_id) id: vec3u) {{
            let p = id.xy;
            if all(p < textureDimensions(dst)) {{ textureStore(dst, p, {value}); }}
        }}"
    )
}

const COPY: &str = "textureLoad(src, p, 0)";

fn gradient() -> RgbaImage {
    RgbaImage::from_fn(67, 5, |x, y| Rgba([3 * x as u8, 50 * y as u8, 7, 200]))
}

pub fn saved(folder: &Folder, name: &str) -> (Vec<usize>, Vec<f64>) {
    let tensor = files::load(folder.join("out.npz"), "cpu").unwrap().remove(name).unwrap();
    (tensor.shape().into(), tensor.to(situ::DType::F64).unwrap().to_vec().unwrap())
}

#[test]
fn a_picture_fills_a_texture_and_the_result_is_saved_and_read_again() {
    let folder = Folder::new();
    gradient().save(folder.join("in.png")).unwrap();
    let own_size = "// situ bench: --texture 8,8\n";
    folder.write("s.wgsl", format!("{own_size}{}", filter("rgba8unorm", &format!("{COPY}.bgra"))));
    bench(&folder, "s.wgsl --input src=in.png --save dst=out.png --save out.npz --untimed").text();
    let mut want = gradient();
    want.pixels_mut().for_each(|pixel| pixel.0.swap(0, 2));
    assert_eq!(image::open(folder.join("out.png")).unwrap(), want.clone().into());
    let levels = want.iter().map(|&level| f64::from(f32::from(level) / 255.0)).collect();
    assert_eq!(saved(&folder, "dst"), (vec![5, 67, 4], levels));
    for expected in ["out.png", "out.npz"] {
        let text =
            bench(&folder, &format!("s.wgsl --input in.png --expect {expected} --untimed")).text();
        assert!(text.contains("give the expected values, with dst[67×5] src[67×5]"), "{text}");
    }
}

#[test]
fn sixteen_bits_survive_both_ways() {
    let folder = Folder::new();
    let deep = ImageBuffer::from_fn(9, 4, |x, y| Rgb([x as u16, 1000 * y as u16, 65534]));
    deep.save(folder.join("in.png")).unwrap();
    folder.write("s.wgsl", filter("rgba32float", COPY));
    bench(&folder, "s.wgsl --input in.png --save out.png --untimed").text();
    assert_eq!(image::open(folder.join("out.png")).unwrap().into_rgb16(), deep);
}

#[test]
fn each_kind_of_format_holds_what_was_stored() {
    let (folder, mut wgsl, mut body) = (Folder::new(), String::new(), String::new());
    let cases: [(&str, &str, &[f64]); 9] = [
        ("rgba8snorm", "-1.0, 0, 1, 1", &[-1.0, 0.0, 1.0, 1.0]),
        ("bgra8unorm", "1.0, 0, 0, 0", &[1.0, 0.0, 0.0, 0.0]),
        ("rgba8sint", "-128i, 127, 0, 1", &[-128.0, 127.0, 0.0, 1.0]),
        ("rgba16uint", "65535u, 2, 3, 4", &[65535.0, 2.0, 3.0, 4.0]),
        ("rgba16unorm", "0.0, 1, 1, 0", &[0.0, 1.0, 1.0, 0.0]),
        ("rg16float", "-1.5, 2048, 0, 0", &[-1.5, 2048.0]),
        ("rg32sint", "-70000i, 5, 0, 0", &[-70000.0, 5.0]),
        ("r8uint", "255u", &[255.0]),
        ("r32float", "0.125", &[0.125]),
    ];
    for (index, (format, value, _)) in cases.iter().enumerate() {
        wgsl += &format!(
            "@group(0) @binding({index}) var {format}_: texture_storage_2d<{format}, write>;"
        );
        body += &format!("textureStore({format}_, id.xy, vec4({value}));");
    }
    wgsl += "@compute @workgroup_size(1) fn main(@builtin(global_invocation_id) id: vec3u)";
    folder.write("s.wgsl", format!("{wgsl} {{ {body} }}"));
    bench(&folder, "s.wgsl --texture 3,2 --save out.npz --untimed").text();
    for (format, _, texel) in cases {
        assert_eq!(
            saved(&folder, &format!("{format}_")),
            (vec![2, 3, texel.len()], texel.repeat(6))
        );
    }
}

#[test]
fn a_sampler_filters_and_wraps_as_it_is_told() {
    let folder = Folder::new();
    files::save_npy(folder.join("in.npy"), &Tensor::new([[0u8, 255]]).unwrap()).unwrap();
    let value = "textureSampleLevel(src, edge, vec2(array(0.375, 1.25, 1.75)[p.x], 0.5), 0)";
    folder.write("s.wgsl", filter("r32float", value));
    for (flag, want) in [
        ("", [0.25, 1.0, 1.0]),
        ("--sampler nearest,repeat", [0.0, 0.0, 1.0]),
        ("--sampler edge=mirror", [0.25, 1.0, 0.0]),
    ] {
        let words =
            format!("s.wgsl --input src=in.npy --texture dst=3,1 --save out.npz --untimed {flag}");
        bench(&folder, &words).text();
        let (shape, got) = saved(&folder, "dst");
        assert_eq!(shape, [1, 3, 1]);
        assert!(
            got.iter().zip(want).all(|(got, want)| (got - want).abs() < 0.005),
            "{flag}: {got:?}"
        );
    }
}

#[test]
fn lines_cubes_and_depths_are_filled_too() {
    let folder = Folder::new();
    let wgsl = "@group(0) @binding(0) var ramp: texture_1d<i32>;
        @group(0) @binding(1) var sky: texture_cube<f32>;
        @group(0) @binding(2) var shadow: texture_depth_2d;
        @group(0) @binding(3) var plain: sampler;
        @group(0) @binding(4) var nearer: sampler_comparison;
        struct Out { count: u32, all: array<vec2f> }
        @group(0) @binding(5) var<storage, read_write> out: Out;
        @compute @workgroup_size(1) fn main() {
            out.count = textureDimensions(sky).x;
            out.all[0] = vec2(f32(textureLoad(ramp, 2, 0).x), textureSampleLevel(sky, plain, vec3(0, 0, -1), 0).x);
            out.all[1].x = textureSampleCompareLevel(shadow, nearer, vec2(0.5), 0.4);
            out.all[1].y = textureSampleCompareLevel(shadow, nearer, vec2(0.5), 0.6);
        }";
    folder.write("s.wgsl", wgsl);
    let faces = Tensor::from_vec((0..24).map(|i| (i / 4) as f32).collect(), [6, 2, 2]).unwrap();
    let inputs = [
        ("ramp", Tensor::new([5, 6, -7]).unwrap()),
        ("sky", faces),
        ("shadow", Tensor::new([[0.5f32]]).unwrap()),
    ];
    files::save(folder.join("in.npz"), inputs).unwrap();
    bench(&folder, "s.wgsl --input in.npz --length 4 --groups 1 --save out.npz --untimed").text();
    assert_eq!(saved(&folder, "out"), (vec![2, 2], vec![-7.0, 5.0, 1.0, 0.0]));
    assert_eq!(saved(&folder, "out.count"), (vec![1], vec![2.0]));
}

/// Copies each face of a cube into a layer.
const FACES: &str = "@group(0) @binding(0) var sky: texture_cube<f32>;
    @group(0) @binding(1) var dst: texture_storage_2d_array<rgba8unorm, write>;
    @group(0) @binding(2) var edge: sampler;
    @compute @workgroup_size(1) fn main(@builtin(global_invocation_id) id: vec3u) {
        var way = vec3f();
        way[id.z / 2] = 1 - 2 * f32(id.z % 2);
        textureStore(dst, id.xy, id.z, textureSampleLevel(sky, edge, way, 0));
    }";

#[test]
fn faces_and_layers_lie_one_below_another_in_a_picture_both_ways() {
    let folder = Folder::new();
    let faces = RgbaImage::from_fn(2, 12, |_, y| Rgba([40 * (y / 2) as u8, 9, 0, 255]));
    faces.save(folder.join("faces.png")).unwrap();
    folder.write("s.wgsl", FACES);
    for sizes in ["", "--texture 2,2", "--texture dst=2,2,6 --texture sky=2,2"] {
        let words = format!("s.wgsl --input faces.png {sizes} --untimed");
        bench(&folder, &format!("{words} --save out.png")).text();
        assert_eq!(image::open(folder.join("out.png")).unwrap(), faces.clone().into());
        let text = bench(&folder, &format!("{words} --expect faces.png")).text();
        assert!(text.contains("expected values, with dst[2×2×6] sky[2×2×6]"), "{text}");
    }
}

#[test]
fn a_picture_of_sixteen_bits_fills_integers_with_its_levels() {
    let folder = Folder::new();
    let depths = ImageBuffer::from_fn(2, 1, |x, _| Luma([50_373 + x as u16]));
    depths.save(folder.join("in.png")).unwrap();
    folder.write("s.wgsl", filter("r32uint", COPY).replace("<f32>", "<u32>"));
    bench(&folder, "s.wgsl --input in.png --format src=r16uint --save out.npz --untimed").text();
    assert_eq!(saved(&folder, "dst").1, [50_373.0, 50_374.0]);
}

#[test]
fn a_bad_picture_or_flag_gets_one_line() {
    let folder = Folder::new();
    folder.write(
        "s.wgsl",
        filter("rgba8unorm", &format!("{COPY} + textureGather(0, src, edge, vec2f())")),
    );
    folder.write("packed.wgsl", filter("rgb10a2unorm", COPY));
    folder.write("buffers.wgsl", DOUBLE);
    folder.write("cube.wgsl", FACES);
    gradient().save(folder.join("in.png")).unwrap();
    folder.write("cut.png", &fs::read(folder.join("in.png")).unwrap()[..90]);
    folder.write("text.png", "<html>");
    files::save_npy(folder.join("flat.npy"), &Tensor::new([1.0, 2.0]).unwrap()).unwrap();
    for (words, cause) in [
        (
            "s.wgsl",
            "the size of `src` is missing; add --texture src=WIDTH,HEIGHT or --input src=FILE",
        ),
        ("s.wgsl --input src=cut.png", "--input src=cut.png: cannot read the picture"),
        ("s.wgsl --input src=text.png", "save it again as PNG, JPEG, BMP or WebP"),
        ("s.wgsl --input src=gone.png", "--input src=gone.png: there is no such file"),
        ("s.wgsl --input src=flat.npy", "its shape is [2]; save it as [height, width]"),
        ("s.wgsl --texture 0,4", "the size of `src`, 0,4: it is 0"),
        ("s.wgsl --texture 4,4,2", "4,4,2: that is too many axes for its type; give 2"),
        ("buffers.wgsl --sampler nearest", "--sampler is for samplers, and the shaders use none"),
        ("buffers.wgsl --texture 4,4", "--texture is for textures, and the shaders use none"),
        ("s.wgsl --texture 4e9,4e9", "bytes, but a binding holds"),
        ("s.wgsl --texture out=4,4", "--texture names `out`, but the textures are dst, src"),
        ("s.wgsl --texture 4,4 --format rgb8", "`src`: the bench has no format `rgb8`; use"),
        ("s.wgsl --texture 4,4 --format r32uint", "r32uint does not suit its type"),
        ("s.wgsl --texture 4,4 --format dst=r32float", "it is a storage texture of rgba8unorm"),
        ("s.wgsl --texture 4,4 --sampler cubic", "--sampler has `cubic` for `edge`; write linear"),
        ("s.wgsl --texture 4,4 --range src=1,0", "--range src=1,0: write the least value first"),
        ("s.wgsl --input in.png --save s.wgsl", "--save s.wgsl: end its name in .npz"),
        ("s.wgsl --input in.png --save in.png", "this run reads that file; choose another name"),
        ("s.wgsl --input in.png --save src=a.png", "that is none of the outputs: dst"),
        ("s.wgsl --input in.png --save gone/a.png", "its folder does not exist"),
        ("s.wgsl --input in.png --texture src=4,4", "has 67×5 texels, but --texture gives it 4×4"),
        ("s.wgsl --texture 4,4 --texture dst=99,5 --expect in.png", "--texture gives it 99×5"),
        ("cube.wgsl --input in.png", "is 67×5; put a cube's six square faces one below another"),
        ("cube.wgsl --texture 16,8", "`sky` would be 16×8, but a cube's faces are square"),
        ("packed.wgsl --texture 4,4", "`dst`: the bench has no format `rgb10a2unorm`"),
        ("buffers.wgsl --input x=in.png", "a picture fills only a texture"),
    ] {
        bench(&folder, words).fails_with(cause);
    }
}

#[test]
fn the_report_shows_where_results_differ_and_keeps_names_as_text() {
    let folder = Folder::new();
    let fault = format!("select({COPY}, 1 - {COPY}.grba, p.x >= 5 && p.x < 8 && p.y == 2)");
    gradient().save(folder.join("in.png")).unwrap();
    let rows = "@group(0) @binding(0) var<storage, read_write> y: array<u32>;
        @compute @workgroup_size(8, 8) fn main(@builtin(global_invocation_id) id: vec3u) {
            if id.x < 67 && id.y < 5 { y[67 * id.y + id.x] = id.x + 1 + FAULT; }
        }";
    let in_rows =
        ["0", "u32(id.x >= 5 && id.x < 8 && id.y == 2)"].map(|x| rows.replace("FAULT", x));
    for ([right, wrong], words, place) in [
        (
            [COPY, &fault].map(|x| filter("rgba8unorm", x)),
            "--input in.png",
            "red at (5, 2) of `dst`",
        ),
        (in_rows, "--length 335 --threads 67,5", "number 139 of `y`"),
    ] {
        folder.write("a.wgsl", &right);
        folder.write("b.wgsl", &right);
        folder.write("c&'.wgsl", wrong);
        let run = failed(bench(
            &folder,
            &format!("a.wgsl b.wgsl c&'.wgsl {words} --untimed --report r.html"),
        ));
        assert_rejected(&run, "c&'.wgsl", place);
        let page = fs::read_to_string(folder.join("r.html")).unwrap();
        assert!(page.contains("c&#38;&#39;.wgsl") && !page.contains("c&'"), "{page}");
        let encoded = page.split("base64,").nth(1).unwrap().split('"').next().unwrap();
        let png = base64::Engine::decode(&base64::prelude::BASE64_STANDARD, encoded).unwrap();
        let picture = image::load_from_memory(&png).unwrap().into_rgb8();
        let red = picture.enumerate_pixels().filter(|(.., pixel)| pixel.0 == [255, 0, 0]);
        assert_eq!(red.map(|(x, y, _)| (x, y)).collect::<Vec<_>>(), [(5, 2), (6, 2), (7, 2)]);
        assert_eq!(picture.dimensions(), (67, 5));
    }
}
