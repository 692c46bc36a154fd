//! `situ bench`. No test here depends on how long anything takes.

mod approval;
mod dialects;
mod findings;
mod mipmaps;
mod pipelines;
mod published;
mod textures;
mod uniformity;
mod votes;

use std::fs;
use std::process::Command;

use serde_json::{Value, json};
use situ::{Tensor, files};

use crate::support::{Expect, Folder, situ};

/// Has a BOM, CRLF, a uniform struct, an override, a second uniform, and other entry points.
const AS_SAVED: &str = "\u{feff}// Größe × 2 — y = scale·x + y /* 猫\r
enable subgroups;\r
struct Params { count: u32, scale: vec3f, _unused: f32 }\r
struct Points { tag: u32, all: array<vec3f> }\r
@group(2) @binding(0) var picture: texture_2d<f32>;\r
@binding(7) @group(1) var<uniform> params: Params;\r
@group(0) @binding(1) var<uniform> shift: i32;\r
@group(0) @binding(5) var<storage, read_write> y: array<vec3f>;\r
@group(0) @binding(0) var<storage> x: Points;\r
@id(3) override THREADS: u32; /* @compute fn /* nested */ fake() {} */\r
@fragment fn draw() -> @location(0) vec4f { return textureLoad(picture, vec2u(), 0); }\r
@compute @workgroup_size(1) fn main() { y[0] = vec3f(); }\r
@compute @workgroup_size(THREADS)\r
fn axpy(@builtin(global_invocation_id) id: vec3u) {\r
    if id.x < params.count { y[id.x] += params.scale * x.all[id.x] + f32(shift) + f32(x.tag); }\r
}\r\n";

const DOUBLE: &str = "\
@group(0) @binding(0) var<storage> x: array<f32>;
@group(0) @binding(1) var<storage, read_write> y: array<f32>;
override THREADS = 4;
@compute @workgroup_size(THREADS) fn main(@builtin(global_invocation_id) id: vec3u) {
    y[id.x] = 2.0 * x[id.x];
}";

fn bench(folder: &Folder, words: &str) -> Command {
    let mut command = situ(&["bench", "--device", "gpu"]);
    command.args(words.split_whitespace()).current_dir(folder.path());
    command
}

/// The same, with the CUDA stand-in as a second device. The whole workspace's build has the `cuda`
/// feature, since its suite turns that on.
#[cfg(target_os = "linux")]
fn with_cuda(folder: &Folder, words: &str) -> Command {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/cuda/standin/build.sh");
    let standin = Command::new("sh").args([script, env!("CARGO_TARGET_TMPDIR")]).text();
    let mut command = bench(folder, &format!("{words} --device cuda"));
    command.env("SITU_CUDA_LIBRARIES", standin.trim_end()).env("SITU_CACHE", "off");
    command.env_remove("CUDA_VISIBLE_DEVICES");
    command
}

/// One of the files in `tests/shaders`.
fn published(name: &str) -> String {
    fs::read_to_string(format!("{}/tests/shaders/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

/// The JSON of a run that must fail.
fn failed(mut command: Command) -> Value {
    let output = command.arg("--json").output().unwrap();
    assert_eq!(output.status.code(), Some(1), "{output:?}");
    serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"))
}

fn row<'a>(run: &'a Value, name: &str) -> &'a Value {
    let mut rows = run["results"].as_array().unwrap().iter();
    rows.find(|row| row["name"] == name).unwrap_or_else(|| panic!("no {name} in {run}"))
}

#[track_caller]
fn assert_rejected(run: &Value, name: &str, cause: &str) {
    let row = row(run, name);
    let error = row["error"].as_str().unwrap_or_default();
    assert!(row["seconds"].is_null() && error.contains(cause), "{row}");
}

#[test]
fn workloads_are_timed_against_ceilings_and_a_baseline_can_fail_the_run() {
    let folder = Folder::new();
    let mut run = bench(&folder, "--filter gemv --json").json();
    assert_eq!((&run["format"], &run["version"]), (&json!("situ-bench"), &json!(1)));
    for peak in ["peak_bytes_per_second", "peak_flops_per_second"] {
        assert!(run["devices"][0][peak].as_f64() > Some(0.0), "{run}");
    }
    assert_eq!(row(&run, "gemv")["flops"], 2.0 * 768.0 * 3072.0);

    run["results"][2]["seconds"] = json!({"low": 1e-9, "median": 1e-9, "high": 1e-9, "samples": 9});
    // As PowerShell's `>` saves it.
    let saved = format!("\u{feff}{run}\r\n");
    folder.write("old.json", saved.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    let words = "--filter gemv --baseline old.json --fail-above 10 --report r.html";
    let output = bench(&folder, words).output().unwrap();
    let error = String::from_utf8_lossy(&output.stderr);
    assert!(error.ends_with("more than 10% slower than the baseline: gemv on gpu:0\n"), "{error}");
    assert_eq!(output.status.code(), Some(1));
    let page = fs::read_to_string(folder.join("r.html")).unwrap();
    assert!(page.contains("<svg") && page.contains("slower, +"), "{page}");
}

#[test]
fn the_example_matmuls_agree_and_one_with_a_planted_bug_is_rejected() {
    let folder = Folder::new();
    let names = ["textbook.wgsl", "registers.wgsl", "uniform_rows.wgsl"];
    let examples = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/matmul");
    let [textbook, registers, uniform_rows] =
        names.map(|name| fs::read_to_string(format!("{examples}/{name}")).unwrap());
    // It is the quickest, comes first, has the most variants, and calls its buffers otherwise.
    let buggy =
        registers.replace("k < ROW", "k < ROW - 1u").replace("c[", "z[").replace(" c:", " z:");
    let buggy = buggy.replace("HEIGHT", "TALL");
    for (name, text) in [(names[0], textbook), (names[1], registers), (names[2], uniform_rows)] {
        folder.write(name, text);
    }
    folder.write("bug.wgsl", buggy);
    let words = format!("bug.wgsl {} --set SIZE=64 --sweep TALL=1,2,4,8", names.join(" "));
    let run = failed(bench(&folder, &words));
    for name in names {
        let row = row(&run, name);
        assert!(row["checked"] == true && row["seconds"]["median"].as_f64() > Some(0.0), "{row}");
        assert_eq!((&row["flops"], &row["bytes"]), (&json!(524288.0), &json!(49152.0)));
    }
    assert_rejected(&run, "bug.wgsl TALL=4", "wrong, against textbook.wgsl");
    let medians = [0, 1, 2].map(|rank| run["results"][rank]["seconds"]["median"].as_f64().unwrap());
    assert!(medians.is_sorted(), "{run}");
}

#[test]
fn a_shader_as_people_save_it_gives_the_expected_values() {
    let folder = Folder::new();
    // Windows allows no angle brackets in a file's name.
    let (name, in_page) = match cfg!(windows) {
        true => ("b&.wgsl", "b&#38;.wgsl"),
        false => ("<b>&.wgsl", "&#60;b&#62;&#38;.wgsl"),
    };
    folder.write(name, AS_SAVED);
    // NumPy's default is f64.
    let x = Tensor::from_vec(vec![1.0f64, 2.0, 3.0, 4.0, 5.0, 6.0], [2, 3]).unwrap();
    files::save_npy(folder.join("points.npy"), &x).unwrap();
    let save = |name: &str, y: [f32; 6]| {
        files::save(folder.join(name), [("y", Tensor::new(y).unwrap())]).unwrap();
    };
    save("in.safetensors", [0.5; 6]);
    save("out.safetensors", [5.5, 24.5, 304.5, 8.5, 54.5, 604.5]);
    let words = "--entry axpy --input x=points.npy --input in.safetensors \
                 --expect out.safetensors --set params.scale=1,10,100 --set shift=-3 --set tag=7 \
                 --sweep count=2,1 --set THREADS=32 --threads count --report r.html";
    let run = failed(bench(&folder, &format!("{name} {words}")));
    assert!(row(&run, &format!("{name}:axpy count=2"))["seconds"].is_object(), "{run}");
    let wrong = "number 3 of `y` is 0.5, not 8.5 (3 of 6 differ)";
    assert_rejected(&run, &format!("{name}:axpy count=1"), wrong);
    let page = fs::read_to_string(folder.join("r.html")).unwrap();
    assert!(page.contains(in_page) && !page.contains("<b>"), "{page}");
}

#[test]
fn no_shader_wins_by_a_tie_by_doing_nothing_or_by_never_ending() {
    let folder = Folder::new();
    let endless = "var sum = x[0]; while sum != 1e30 { sum = sin(sum); } y[id.x] = sum;";
    for (name, body) in [
        ("right", "y[id.x] = 2.0 * x[id.x];"),
        ("wrong", "y[id.x] = 2.001 * x[id.x];"),
        ("idle", "if x[id.x] > 2.0 { y[id.x] = 1.0; }"),
        ("endless", endless),
    ] {
        folder.write(name, DOUBLE.replace("y[id.x] = 2.0 * x[id.x];", body));
    }
    folder.write("huge", DOUBLE.replace("THREADS = 4", "THREADS = 4096"));
    let half = DOUBLE.replace("2.0", "3.0")
        + "@group(0) @binding(2) var<storage, read_write> z: array<f32>;";
    folder.write("whole", half.replace("y[id.x] =", "z[id.x] = 1.0; y[id.x] ="));
    folder.write("half", half);
    let run = failed(bench(&folder, "right wrong idle huge whole half --length 8 --threads 8"));
    assert_rejected(&run, "half", "never writes `z`, which whole does");
    assert_rejected(&run, "right", "no result has a majority");
    assert_rejected(&run, "wrong", "no result has a majority");
    assert_rejected(&run, "idle", "changed none of its buffers");
    assert_rejected(&run, "huge", "size [4096, 1, 1]");

    // Some drivers end a long loop by themselves, so there are very many of them.
    let run = failed(bench(&folder, "endless --length 8 --groups 60000,1000 --time-limit 1"));
    assert_rejected(&run, "endless", "time limit of 1 s");
}

#[test]
fn a_mistake_gets_a_message_that_names_it() {
    let folder = Folder::new();
    folder.write("s.wgsl", DOUBLE);
    folder.write("saved.wgsl", AS_SAVED);
    folder.write("open.wgsl", format!("const N = 4; const K = N * 1e3;\n{DOUBLE}"));
    folder.write("syntax.wgsl", AS_SAVED.replace("+= params", "+= é params"));
    folder.write("types.wgsl", DOUBLE.replace("y[id.x] = 2.0", "x[id.x] = 2.0"));
    folder.write("comment.wgsl", format!("// situ bench: --input x=s.wgsl\n{DOUBLE}"));
    folder.write("typo.wgsl", format!("//\u{a0}situ\u{a0}bench:\t--set THRADS=8\n{DOUBLE}"));
    files::save_npy(folder.join("x.npy"), &Tensor::new([1.0, 2.0]).unwrap()).unwrap();
    let axpy = "saved.wgsl --entry axpy --length 6 --threads 2";
    for (words, cause) in [
        ("syntax.wgsl", "syntax.wgsl: line 15, column 43: expected `;`"),
        ("types.wgsl", "types.wgsl: line 5, column 5"),
        ("comment.wgsl", "in its `situ bench:` comment, unexpected argument '--input'"),
        ("s.wgsl --threads 8", "the size of `x` is missing; add --length x=COUNT"),
        ("s.wgsl --length 8", "the size of the grid is missing"),
        ("s.wgsl --length N --threads 8", "`N` is not a constant"),
        ("s.wgsl --length 4e9 --threads 8", "16000000000 bytes, but a binding holds"),
        ("s.wgsl --length z=8", "--length names `z`, but the arrays are x, y"),
        ("s.wgsl --sweep SIZE=1,2", "a field called `SIZE`"),
        ("s.wgsl --set THREADS=1.5", "cannot set `THREADS` to 1.5: it takes a whole number"),
        ("open.wgsl --set N=1.5", "cannot set `N` to 1.5: it takes a whole number"),
        ("open.wgsl --set K=1.5 --length 8", "the size of the grid is missing"),
        ("s.wgsl --input x.npy", "say which buffer it is for"),
        ("s.wgsl --entry go", "no entry point go, only main"),
        ("s.wgsl --entry main --entry go", "has an entry point `go`"),
        ("typo.wgsl", "comment names `THRADS`"),
        ("s.wgsl --device cpu", "does not run on the cpu"),
        (axpy, "the override `THREADS` has no value"),
        (
            &format!("{axpy} --set THREADS=1 --set tag=0"),
            "`shift` has no value; add --set shift=I32",
        ),
        (&format!("{axpy} --set THREADS=1 --set tag=-1"), "-1 does not fit u32"),
        (&format!("{axpy} --set THREADS=1 --input x=x.npy"), "do not fill elements of 3"),
        ("--report s.wgsl", "end its name in .html"),
        ("--baseline s.wgsl", "cannot use s.wgsl as a baseline: it is not JSON"),
        ("--filter nothing", "they are peak_copy peak_fma matmul1024"),
        ("--threads 8", "name a FILE.wgsl"),
    ] {
        bench(&folder, words).fails_with(cause);
    }
    assert!(bench(&folder, "--help").text().contains("--sweep"));
}

#[test]
#[cfg(target_os = "linux")]
fn wgpu_and_the_cuda_stand_in_confirm_each_other() {
    let folder = Folder::new();
    folder.write("s.wgsl", AS_SAVED);
    let words = "s.wgsl --entry axpy --json --length 96 --threads 32 --set count=32 \
                 --set scale=1,2,3 --set shift=-3 --set tag=7 --set THREADS=16";
    let run = with_cuda(&folder, words).json();
    for index in 0..2 {
        let (row, device) = (&run["results"][index], &run["devices"][index]);
        assert!(row["checked"] == true && row["seconds"].is_object(), "{run}");
        assert!(
            device["peak_bytes_per_second"].is_f64() && device["peak_flops_per_second"].is_f64()
        );
    }
}
