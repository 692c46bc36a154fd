//! A shader is approved only if it was really checked, and right ones that round otherwise are.

use super::*;

/// A shader from `x` to `y`, arrays of `types`, with `i` for its thread.
fn shader([x, y]: [&str; 2], options: &str, body: &str) -> String {
    format!(
        "// situ bench: {options}
        @group(0) @binding(0) var<storage> x: array<{x}>;
        @group(0) @binding(1) var<storage, read_write> y: array<{y}>;
        @group(0) @binding(2) var<storage> table: array<f32>;
        var<workgroup> tile: array<f32, 64>;
        @compute @workgroup_size(64)
        fn main(@builtin(global_invocation_id) id: vec3u, @builtin(num_workgroups) groups: vec3u) {{
            let i = id.x;
            {body}
        }}"
    )
}

/// Ranks each set of bodies by itself, in one run. `--threads N` is the length of the arrays. The
/// rows are named `0a`, `0b`, `1a` and so on.
fn rank(types: [&str; 2], sets: &[(&str, &[&str])], words: &str) -> Value {
    let (folder, mut names) = (Folder::new(), Vec::new());
    for (set, (grid, bodies)) in sets.iter().enumerate() {
        let length = 4096 + 64 * set;
        let options = format!("--length {length} {}", grid.replace('N', &length.to_string()));
        for (letter, body) in ('a'..).zip(*bodies) {
            names.push(format!("{set}{letter}"));
            folder.write(&format!("{set}{letter}"), shader(types, &options, body));
        }
    }
    let output = bench(&folder, &format!("--json {} {words}", names.join(" "))).output().unwrap();
    serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"))
}

const ALL: &str = "--threads N";
const FLOATS: [&str; 2] = ["f32", "f32"];

fn rows(run: &Value) -> impl Iterator<Item = &Value> {
    run["results"].as_array().unwrap().iter()
}

#[track_caller]
fn assert_all_approved(run: &Value) {
    rows(run).for_each(|row| assert!(row["checked"] == true && row["error"].is_null(), "{row}"));
}

#[track_caller]
fn assert_all_disagree(types: [&str; 2], pairs: &[[&str; 2]], cause: &str) {
    let sets: Vec<_> = pairs.iter().map(|pair| (ALL, &pair[..])).collect();
    let run = rank(types, &sets, "");
    for name in rows(&run).map(|row| row["name"].as_str().unwrap()) {
        assert_rejected(&run, name, "it disagrees with");
        assert_rejected(&run, name, cause);
    }
}

#[test]
fn large_results_hide_no_error_in_small_ones() {
    let exp = "y[i] = exp(20.0 * x[i]);";
    let pairs = [
        [exp, "y[i] = select(0.0, exp(20.0 * x[i]), x[i] > 0.5);"],
        ["y[i] = exp(20.0 * max(x[i], -0.95));", exp],
        ["y[i] = select(x[i], 1e9, i == 0);", "y[i] = select(1.001 * x[i], 1e9, i == 0);"],
        ["y[i] = 1.0 / x[i];", "y[i] = 1.0 / x[i] + select(0.0, 0.01, i == 77);"],
    ];
    assert_all_disagree(FLOATS, &pairs, "differ); no result");
}

#[test]
fn floats_are_also_checked_beyond_one() {
    let pairs = [["y[i] = max(x[i], 0.0);", "y[i] = clamp(x[i], 0.0, 6.0);"]];
    assert_all_disagree(FLOATS, &pairs, "when floats reach ±8");
}

#[test]
fn a_missing_guard_against_nan_is_found() {
    let pairs = [["y[i] = sqrt(max(1.0 - x[i] * x[i], 0.0));", "y[i] = sqrt(1.0 - x[i] * x[i]);"]];
    assert_all_disagree(FLOATS, &pairs, "when floats reach ±8");
}

#[test]
fn a_maximum_that_starts_from_zero_is_found() {
    let from = |start: &str| {
        format!(
            "y[i] = {start}; for (var k = 0u; k < 64; k++) {{ y[i] = max(y[i], x[i / 64 * 64 + k]); }}"
        )
    };
    assert_all_disagree(FLOATS, &[[&from("x[i]"), &from("0.0")]], "when all floats are negative");
}

#[test]
fn integers_are_checked_in_all_their_bits() {
    let by_loop = "for (var v = x[i]; v != 0; v &= v - 1) { y[i]++; }";
    let pairs = [
        ["y[i] = countOneBits(x[i]);", "y[i] = countOneBits(x[i] & 255);"],
        [&format!("y[i] = 0; {by_loop}"), "y[i] = countOneBits(x[i] << 1);"],
        ["y[i] = abs(x[i]);", "y[i] = x[i];"],
        ["y[i] = x[i] / 4;", "y[i] = x[i] >> 2;"],
        ["y[i] = x[i] + 1;", "y[i] = i32(f32(x[i]) + 1.0);"],
        ["y[i] = i32(99 * table[x[i] & 1023]);", "y[i] = i32(99 * table[x[i] & 255]);"],
    ];
    assert_all_disagree(["i32", "i32"], &pairs, "when integers use their whole range");
}

#[test]
fn indices_reach_all_of_their_array_and_no_further() {
    let gather = "y[i] = table[x[i]];";
    let guarded = "if x[i] < arrayLength(&table) { y[i] = table[x[i]]; } else { y[i] = 7.0; }";
    let run = rank(["u32", "f32"], &[(ALL, &[gather, guarded, "y[i] = table[x[i] % 256];"])], "");
    assert_rejected(&run, "0c", "wrong, against 0a");
    assert!(["0a", "0b"].iter().all(|name| row(&run, name)["error"].is_null()), "{run}");
}

#[test]
fn counts_stay_small_enough_to_count_to() {
    let up = "var s = 0.0; for (var k = 0u; k + 1 <= x[i] && i >= 0; k++) { s += 0.5; } y[i] = s;";
    let down = "var s = 0.0; var k = x[i]; while k > 0 { k -= 1; s += 0.5; } y[i] = s;";
    assert_all_approved(&rank(["u32", "f32"], &[(ALL, &[up, down, "y[i] = f32(x[i]) / 2;"])], ""));
}

#[test]
fn integers_that_hold_floats_are_seeded_with_numbers() {
    let sum = |half| {
        format!(
            "var s = 0.0; for (var k = 0u; k < 256; k++) {{ let v = unpack2x16float(x[(i + k) % 4096]); s += {half}; }} y[i] = s;"
        )
    };
    let bodies = [sum("v.x + v.y"), sum("dot(v, vec2(1.0))"), sum("v.x")];
    let run = rank(["u32", "f32"], &[(ALL, &bodies.each_ref().map(String::as_str))], "");
    assert_rejected(&run, "0c", "wrong, against 0a");
}

#[test]
fn right_shaders_that_round_otherwise_agree() {
    let sum = |count: u32, term: &str, at: &str| {
        format!(
            "var s = 0.0; for (var j = 0u; j < {count}; j++) {{ let k = {at}; s += {term}; }} y[i] = s;"
        )
    };
    // Most results are tiny, and in the others large terms cancel.
    let term = "x[(i + k) % 4096] * table[k] * select(1e-6, 1e3, i % 2 == 0)";
    let sums = [sum(2048, term, "j"), sum(2048, term, "2047 - j")];
    // A layer norm's variance, in one pass and in two.
    let mean = sum(64, "x[k] / 64", "i / 64 * 64 + j") + "let mean = s;";
    let squares = [("x[k] * x[k]", "s - mean * mean"), ("(x[k] - mean) * (x[k] - mean)", "s")];
    let squares = squares.map(|(term, variance)| {
        let second = sum(64, &format!("{term} / 64"), "i / 64 * 64 + j");
        format!("{mean} {{ {second} y[i] = (x[i] - mean) * inverseSqrt({variance}); }}")
    });
    let gather = "tile[i % 64] = s; workgroupBarrier(); if i % 64 == 0 {
        var all = 0.0; for (var k = 0; k < 64; k++) { all += tile[K]; } y[i / 64] = all; }";
    let strided =
        "var s = 0.0; for (var k = i; k < arrayLength(&x); k += 64 * groups.x) { s += x[k]; }";
    let partial =
        ["let s = x[i];", strided].map(|s| format!("{s} {}", gather.replace('K', "63 - k")));
    let sets: [(&str, &[&str]); 7] = [
        (ALL, &[&sums[0], &sums[1]]),
        (ALL, &[&squares[0], &squares[1]]),
        (ALL, &["y[i] = tanh(x[i]);", "y[i] = 1.0 - 2.0 / (exp(2.0 * x[i]) + 1.0);"]),
        (ALL, &["y[i] = exp(20.0 * x[i]);", "y[i] = pow(exp(10.0 * x[i]), 2.0);"]),
        (ALL, &["y[i] = sqrt(x[i]);", "y[i] = x[i] / sqrt(x[i]);"]),
        // These leave most of `y` spare.
        (ALL, &[&partial[0], &partial[1]]),
        (ALL, &["if x[i] > 0.9 { y[i] = x[i]; }", "y[i] = x[i] * f32(x[i] > 0.9);"]),
    ];
    assert_all_approved(&rank(FLOATS, &sets, ""));
}

#[test]
fn results_that_show_nothing_are_refused() {
    let cases = [
        (ALL, "y[i] = log(x[i] - 2.0);", "4096 of the 4096 results in `y` are NaN or infinite"),
        (ALL, "y[i] = sqrt(x[i] - 0.6);", "NaN or infinite"),
        (ALL, "y[i] = exp(x[i] + 200.0);", "NaN or infinite"),
        (ALL, "if i < 3 { y[i] = log(x[i] - 2.0); }", "3 of the 3 results"),
        (ALL, "y[i] = tanh(x[i] + 30.0);", "every result in `y` is 1"),
        (ALL, "y[i] = floor(abs(x[i]));", "changed none of its buffers"),
        ("--threads N / 2", "y[i] = x[i];", "its grid covers only part of `y`"),
        ("--threads N - 64", "y[arrayLength(&y) - 1 - i] = x[i];", "leaves 64 of"),
        ("--threads 64, 8", "let at = 64 * id.y + i; if i < 64 { y[at] = x[at]; }", "along y"),
        ("--threads 64", "y[i] = f32(i + 1);", "its grid covers only part"),
    ];
    // A second shader that agrees changes nothing.
    let pairs = cases.map(|(_, body, _)| [body; 2]);
    let sets: Vec<_> = cases.iter().zip(&pairs).map(|(case, pair)| (case.0, &pair[..])).collect();
    let run = rank(FLOATS, &sets, "");
    for (set, (grid, _, cause)) in cases.iter().enumerate() {
        assert_rejected(&run, &format!("{set}b"), cause);
        assert_rejected(
            &run,
            &format!("{set}a"),
            if *grid == ALL { "--input" } else { "--threads" },
        );
    }
    assert!(rows(&run).all(|row| row["checked"] == false), "{run}");

    let run = rank(FLOATS, &[("--threads N / 2", &["y[i] += x[i];"])], "");
    assert_rejected(&run, "0a", "its grid covers only part");
}

#[test]
fn a_shader_does_not_confirm_itself() {
    let run = rank(FLOATS, &[(ALL, &["y[i] = -x[i];"])], "./0a");
    let [row] = rows(&run).collect::<Vec<_>>()[..] else { panic!("{run}") };
    assert!(row["checked"] == false && row["seconds"].is_object(), "{row}");
}

#[test]
fn expected_values_are_held_to_each_number() {
    let folder = Folder::new();
    let x: Vec<f32> = (0..4096).map(|i| i as f32 / 2048.0 - 1.0).collect();
    let y = x.iter().map(|&x| (20.0 * f64::from(x)).exp()).collect();
    let [x_path, y_path] = ["x.npy", "y.npy"].map(|name| folder.join(name));
    files::save_npy(&x_path, &Tensor::from_vec(x, [4096]).unwrap()).unwrap();
    files::save_npy(&y_path, &Tensor::from_vec::<f64>(y, [4096]).unwrap()).unwrap();
    let bodies = ["y[i] = exp(20.0 * x[i]);", "y[i] = exp(20.0 * x[i]) + 1e-7;"];
    let words = format!("--input x={x_path} --expect y={y_path}");
    let run = rank(FLOATS, &[(ALL, &bodies)], &words);
    assert!(row(&run, "0a")["seconds"].is_object(), "{run}");
    assert_rejected(&run, "0b", "wrong: number 0 of `y`");
    assert_all_approved(&rank(
        FLOATS,
        &[(ALL, &bodies[1..])],
        &(words + " --absolute-tolerance 1e-6"),
    ));
}

#[test]
fn a_long_chain_is_refused_or_read() {
    let folder = Folder::new();
    for (terms, cause) in [(20_000, "line 5, column 10248: an expression has over"), (2000, "grid")]
    {
        folder.write("s.wgsl", DOUBLE.replace("2.0 *", &format!("2.0{} *", "+x[0]".repeat(terms))));
        bench(&folder, "s.wgsl --length 8").fails_with(cause);
    }
}
