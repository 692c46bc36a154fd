//! Several passes are checked, swept and ranked as one variant.

use super::*;

/// The three-pass scan with its description in its comments, and the one of a single workgroup.
fn scans() -> Folder {
    let (folder, passes) = (Folder::new(), published("scan.passes").replace("scan.wgsl:", ""));
    let comments: String = passes.lines().map(|line| format!("// situ bench: {line}\n")).collect();
    folder.write("three.wgsl", comments + &published("scan.wgsl"));
    let sizes = "// situ bench: --set N=1000 --length N --groups 1\n";
    folder.write("one.wgsl", format!("{sizes}{}", published("scan_single.wgsl")));
    folder
}

#[track_caller]
fn assert_ranked(run: &Value, count: usize) {
    let rows = run["results"].as_array().unwrap();
    let medians: Vec<_> = rows.iter().filter_map(|row| row["seconds"]["median"].as_f64()).collect();
    assert!(medians.len() == count && medians.is_sorted(), "{run}");
    for row in rows.iter().filter(|row| row["error"].is_null()) {
        assert!(row["checked"] == true && row["shape"] == "input[500] output[500]", "{row}");
        assert!(row["warnings"].is_null(), "{row}");
        let passes = row["passes"].as_array().into_iter().flatten();
        let timed =
            passes.filter(|pass| pass["seconds"].as_f64() > Some(0.0) && pass["dispatches"] == 1);
        let names: Vec<_> = timed.map(|pass| pass["name"].as_str().unwrap()).collect();
        let is_single = row["name"] == "one.wgsl";
        assert_eq!(names.join(" "), if is_single { "" } else { "scan_blocks scan_sums add_sums" });
    }
}

#[test]
fn a_three_pass_scan_is_swept_and_ranked_beside_a_single_workgroup() {
    let folder = scans();
    let words = "three.wgsl one.wgsl --set N=500 --sweep BLOCK=16,32,64 --report r.html";
    let run = failed(bench(&folder, words));
    assert_ranked(&run, 3);
    // Its one workgroup cannot scan the sums of 32 blocks.
    assert_rejected(&run, "three.wgsl BLOCK=16", "wrong, against three.wgsl BLOCK=32");
    assert!(fs::read_to_string(folder.join("r.html")).unwrap().contains(">scan_sums<"));
}

#[test]
#[cfg(target_os = "linux")]
fn the_scans_agree_on_wgpu_and_on_the_cuda_stand_in() {
    assert_ranked(&with_cuda(&scans(), "three.wgsl one.wgsl --set N=500 --json").json(), 4);
}

#[test]
#[cfg(target_os = "linux")]
fn cuda_has_loops_swaps_and_indirect_passes_but_no_textures() {
    let folder = Folder::new();
    let wgsl = "// situ bench: --length 40
        // situ bench: repeat 3
        // situ bench:   clear grid
        // situ bench:   pass size --groups 1
        // situ bench:   pass step --indirect grid,4
        // situ bench:   swap a b
        // situ bench: end
        @group(0) @binding(0) var<storage> a: array<u32>;
        @group(0) @binding(1) var<storage, read_write> b: array<u32>;
        @group(0) @binding(2) var<storage, read_write> grid: vec4u;
        @compute @workgroup_size(1) fn size() { grid += vec4(0, arrayLength(&a) / 8, 1, 1); }
        @compute @workgroup_size(8)
        fn step(@builtin(global_invocation_id) id: vec3u, @builtin(num_workgroups) groups: vec3u) {
            b[id.x] = 2 * a[id.x] + groups.x;
        }";
    folder.write("s.wgsl", wgsl);
    let tensor =
        |value: fn(u32) -> u32| Tensor::from_vec((0..40).map(value).collect(), [40]).unwrap();
    files::save_npy(folder.join("in.npy"), &tensor(|i| i)).unwrap();
    files::save_npy(folder.join("out.npy"), &tensor(|i| 8 * i + 35)).unwrap();
    let words = "s.wgsl --input a=in.npy --expect a=out.npy --untimed --json";
    assert_eq!(with_cuda(&folder, words).json()["results"][1]["device"], "cuda:0");

    folder.write("sobel.wgsl", published("sobel.wgsl"));
    let run = failed(with_cuda(&folder, "sobel.wgsl --texture 9,9 --untimed"));
    assert!(run["results"][0]["error"].is_null(), "{run}");
    let refusal = "`source` is a texture, and Situ has none on CUDA; use --device gpu";
    assert_eq!(run["results"][1]["error"], refusal);
}

#[test]
fn seeded_sequences_of_passes_swaps_and_clears_do_what_plain_code_does() {
    let folder = Folder::new();
    let wgsl = "@group(0) @binding(0) var<storage> x: array<u32>;
        @group(0) @binding(1) var<storage, read_write> y: array<u32>;
        @group(0) @binding(2) var<uniform> k: u32;
        @compute @workgroup_size(1) fn main() { y[0] += 3 * x[0] + k; }";
    folder.write("s.wgsl", wgsl);
    let names = ["a", "b", "c"];
    let tensors =
        |values: [u32; 3]| names.into_iter().zip(values.map(|x| Tensor::new([x]).unwrap()));
    files::save(folder.join("in.npz"), tensors([5, 7, 11])).unwrap();
    let mut state = 1u64;
    for _ in 0..6 {
        // The last three steps give each buffer a pass.
        let steps = [0, 1, 2, 3, 4, 5, 6, 7].map(|index: usize| {
            state = state.wrapping_mul(6364136223846793005).wrapping_add(1);
            let [kind, x, by] = [40, 48, 56].map(|shift| (state >> shift) as usize);
            if index < 5 {
                (kind % 4, x % 3, (x + 1 + by % 2) % 3)
            } else {
                (3, index % 3, (index + 1) % 3)
            }
        });
        let (mut lines, mut values) = (String::new(), [5u32, 7, 11]);
        for (kind, x, y) in steps.map(|(kind, x, y)| (kind, names[x], names[y])) {
            lines += &match kind {
                0 => format!("clear {x}\n"),
                1 | 2 => format!("swap {x} {y}\n"),
                _ => format!("pass s.wgsl --groups 1 --bind x={x} --bind y={y} --set k=k*k\n"),
            };
        }
        for (k, (kind, x, y)) in [5u32, 3, 1].into_iter().flat_map(|k| steps.map(|step| (k, step)))
        {
            match kind {
                0 => values[x] = 0,
                1 | 2 => values.swap(x, y),
                _ => {
                    values[y] =
                        values[y].wrapping_add(values[x].wrapping_mul(3)).wrapping_add(k * k)
                }
            }
        }
        folder.write("p.passes", format!("for k from 5 to 0 by -2\n{lines}end"));
        files::save(folder.join("out.npz"), tensors(values)).unwrap();
        bench(&folder, "p.passes --input in.npz --expect out.npz --untimed").text();
    }
}

#[test]
fn a_description_as_windows_saves_it_gives_the_same_result() {
    let folder = Folder::new();
    folder.write("my shaders/bitonic.wgsl", published("bitonic.wgsl"));
    let passes = |path| published("bitonic.passes").replace("bitonic.wgsl", path);
    folder.write("clean.passes", passes("my shaders/bitonic.wgsl"));
    let saved =
        passes("\"my shaders\\bitonic.wgsl\"").replace("  ", "\t").replace('\n', " \r\n\r\n");
    let saved = format!("\u{feff}# Größe\r\n{saved}");
    folder.write("saved.txt", saved.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    let text = bench(&folder, "clean.passes saved.txt --untimed").text();
    assert!(text.contains("These agree with each other, with data[256]"), "{text}");
}

#[test]
fn a_bad_description_gets_its_line_and_the_way_out() {
    let folder = Folder::new();
    folder.write("s.wgsl", DOUBLE);
    folder.write("broken.wgsl", "fn main( {}");
    folder.write("scan.wgsl", published("scan.wgsl"));
    for (lines, cause) in [
        ("", "it has no pass; add `pass FILE.wgsl`"),
        ("pass main", "line 2: name the shader, as in `pass FILE.wgsl:ENTRY`"),
        ("pas s.wgsl", "line 2: cannot read `pas`; a line opens with pass, repeat"),
        ("pass gone.wgsl", "line 2: cannot read gone.wgsl"),
        ("pass broken.wgsl", "line 2: broken.wgsl: line 1, column 10: expected"),
        ("pass scan.wgsl", "line 2: scan.wgsl: name one of its entry points"),
        ("pass s.wgsl:go", "line 2: s.wgsl: it has no entry point go, only main"),
        (
            "pass s.wgsl --thread 8",
            "line 2: unexpected argument '--thread' found; the options here",
        ),
        ("pass s.wgsl --threads M", "line 2: --threads M: `M` is not a constant"),
        ("pass s.wgsl --set THRADS=2", "line 2: --set names `THRADS`"),
        ("pass s.wgsl --bind z=x", "line 2: --bind names `z`, but `main` uses x, y"),
        ("pass s.wgsl --bind y=x", "line 2: `main` may write `y` and has the same memory"),
        ("pass s.wgsl --indirect z", "line 2: no pass binds `z`; the buffers are x, y"),
        ("pass s.wgsl --indirect x,24", "line 2: --indirect x,24: the buffer has 32 bytes"),
        ("pass s.wgsl|swap x z", "line 3: no pass binds `z`"),
        ("pass s.wgsl|swap x", "line 3: write `swap A B`"),
        ("--length x=4 --length y=8|pass s.wgsl|swap x y", "`x` has 16 bytes and `y` has 32"),
        ("pass s.wgsl|clear y", "name its result with --result NAME"),
        ("repeat 2|pass s.wgsl", "line 2: this loop is not closed; add `end`"),
        ("pass s.wgsl|end", "line 3: `end` has no `repeat` or `for`"),
        ("for i in 0..4|pass s.wgsl|end", "line 2: write `for NAME from FIRST to LAST`"),
        ("for i from 0 to 4 by 0|pass s.wgsl|end", "line 2: a loop with a step of 0 never ends"),
        ("repeat 0|pass s.wgsl|end", "no pass runs"),
        ("repeat 1e18|pass s.wgsl|end", "the pipeline has over 2048 steps"),
        ("pass s.wgsl|repeat 1e18|end", "line 3: the pipeline has over 2048 steps"),
        (&"repeat 1|".repeat(9999), "line 18: loops nest over 16 deep"),
    ] {
        folder.write("p.passes", format!("--length 8 --threads 8\n{}", lines.replace('|', "\n")));
        bench(&folder, "p.passes").fails_with(cause);
    }
}

#[test]
fn a_buffer_is_seeded_although_an_earlier_pass_asks_for_its_length() {
    let folder = Folder::new();
    let wgsl = "// situ bench: --length 64
        // situ bench: pass size --groups 1# A comment may touch the last word.
        // situ bench: pass step --indirect grid// So may this kind.
        @group(0) @binding(0) var<storage> x: array<f32>;
        @group(0) @binding(1) var<storage, read_write> y: array<f32>;
        @group(0) @binding(2) var<storage, read_write> grid: vec3u;
        @compute @workgroup_size(1) fn size() { grid = vec3(arrayLength(&y) / 8, 1, 1); }
        @compute @workgroup_size(8) fn step(@builtin(global_invocation_id) id: vec3u) {
            y[id.x] = 0.9 * y[id.x] + x[id.x];
        }";
    folder.write("a.wgsl", wgsl);
    folder.write("b.wgsl", wgsl.replace("arrayLength(&y)", "64u"));
    folder.write("bug.wgsl", wgsl.replace("0.9", "-7.0"));
    let run = failed(bench(&folder, "a.wgsl b.wgsl bug.wgsl --untimed"));
    assert!(row(&run, "a.wgsl")["error"].is_null() && row(&run, "a.wgsl")["warnings"].is_null());
    assert_rejected(&run, "bug.wgsl", "wrong");
}
