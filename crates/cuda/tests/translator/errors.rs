//! What has no translation is a `Shader` error that says where and why.

use situ_core::ErrorKind;
use situ_cuda::translate::{Options, translate};

const MAIN: &str = "@compute @workgroup_size(1) fn main()";

fn refusal(wgsl: &str, options: &Options) -> String {
    let error = translate(&wgsl.replace("MAIN", MAIN), options).expect_err(wgsl);
    assert_eq!(error.kind(), ErrorKind::Shader, "{error}");
    assert!(!error.to_string().contains('\n'), "{error}");
    error.to_string()
}

#[test]
fn a_refusal_names_the_line_and_the_cause() {
    let cases = [
        ("MAIN {\nlet x = 1\n}", 3, "expected `;`"),
        ("MAIN {\n\nlet x = missing;\n}", 3, "missing"),
        ("MAIN {\nvar x = 1u;\nx = 1.5f;\n}", 3, "f32"),
        (
            "@group(0) @binding(0) var<storage> x: u32;\nMAIN {\nx = 1u;\n}",
            3,
            "destination for a store",
        ),
        (
            "@group(0) @binding(0) var t: texture_2d<f32>;\nMAIN {\n\nlet x = textureLoad(t, vec2(0), 0);\n}",
            4,
            "a texture cannot be translated to CUDA",
        ),
        (
            "@group(0) @binding(0) var t: texture_storage_2d<r32uint, write>;
            fn draw() {\ntextureStore(t, vec2(0), vec4(0u));\n}\nMAIN { draw(); }",
            3,
            "a texture cannot be translated to CUDA",
        ),
        ("\nvar<immediate> x: u32;\nMAIN { let y = x; }", 2, "`var<immediate>` cannot"),
        ("enable wgpu_int16;\nMAIN { var x = 1;\nx = i32(i16(x) * 2); }", 3, "16-bit integer"),
        ("\nvar<workgroup> x: array<u32, 12289>;\nMAIN { x[0] = 1u; }", 2, "49156 bytes"),
        (
            "\n@group(0) @binding(0) var<uniform> x: array<vec4<f32>, 2048>;\nMAIN { let y = x[0]; }",
            2,
            "32768 bytes",
        ),
        ("\n@compute @workgroup_size(64, 32) fn main() { var x = 1; x++; }", 2, "1024 threads"),
        ("\n@compute @workgroup_size(1, 1, 65) fn main() { var x = 1; x++; }", 2, "64 along z"),
        ("\n\noverride SIZE: u32;\nMAIN { var x = SIZE; }", 3, "`SIZE` has no default"),
    ];
    for (wgsl, line, cause) in cases {
        // As editors save it, and as browsers want it.
        let saved = format!("\u{feff}enable subgroups;{}", wgsl.replace('\n', "\r\n"));
        for text in [wgsl, &saved] {
            let message = refusal(text, &Options::default());
            assert!(message.starts_with(&format!("WGSL line {line}: ")), "{message}");
            assert!(message.contains(cause), "{message}");
        }
    }
}

#[test]
fn a_wrong_request_lists_what_there_is() {
    let two = "MAIN {} @compute @workgroup_size(1) fn other() {}";
    let named = |name| Options { entry_point: Some(name), ..Options::default() };
    assert!(refusal("", &Options::default()).contains("no entry point"));
    assert!(refusal("@fragment fn paint() {}", &named("paint")).contains("`@compute`"));
    assert!(refusal(two, &Options::default()).ends_with("name one of: main, other"));
    assert!(refusal(two, &named("third")).ends_with("`third`; it has: main, other"));
    let options = Options { overrides: &[("WIDTH", 1.0)], ..named("main") };
    assert!(refusal(two, &options).contains("'WIDTH' not found"));
    let sized = "override N = 1; var<workgroup> x: array<u32, N>; MAIN { x[0] = 1u; }";
    let options = Options { overrides: &[("N", 0.0)], ..Options::default() };
    assert!(refusal(sized, &options).contains("positive size"));
}
