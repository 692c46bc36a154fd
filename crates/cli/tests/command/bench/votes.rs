//! What a vote compares, on which values, and what it says that it leaves out.

use super::*;

/// A shader of 64 threads with these writable variables, in which `i` is the thread's number.
fn shader(variables: &[&str], entries: &[(&str, &str)]) -> String {
    let variables = variables.iter().enumerate();
    let variables = variables
        .map(|(at, x)| format!("@group(0) @binding({at}) var<storage, read_write> {x};\n"));
    let entries = entries.iter().map(|(name, body)| {
        format!(
            "@compute @workgroup_size(64) fn {name}(@builtin(global_invocation_id) id: vec3u) {{
                let i = id.x; {body}
            }}\n"
        )
    });
    "// situ bench: --length 64 --threads 64\n".to_owned()
        + &variables.chain(entries).collect::<String>()
}

fn passes(names: &[&str]) -> String {
    names.iter().map(|name| format!("// situ bench: {name}\n")).collect()
}

/// What a run that must pass writes to stderr.
fn notes(folder: &Folder, words: &str) -> String {
    let run = bench(folder, &format!("{words} --untimed")).output().unwrap();
    assert!(run.status.success(), "{run:?}");
    String::from_utf8(run.stderr).unwrap()
}

const X: &str = "x: array<f32>";
const Y: &str = "y: array<f32>";

#[test]
fn a_file_that_lacks_a_result_does_not_decide_it_in_any_order() {
    let folder = Folder::new();
    let with = |name: &str, test: &str| {
        let body = format!("y[i] = 2 * x[i]; {name}[i] = u32(x[i] {test} 0);");
        shader(&[X, Y, &format!("{name}: array<u32>")], &[("main", &body)])
    };
    folder.write("plain.wgsl", shader(&[X, Y], &[("main", "y[i] = 2 * x[i];")]));
    for (name, test) in [("a", ">"), ("b", ">"), ("bug", "<")] {
        folder.write(&format!("{name}.wgsl"), with("mask", test));
    }
    let mut files = ["plain.wgsl", "bug.wgsl", "a.wgsl", "b.wgsl"];
    for _ in 0..files.len() {
        let run = failed(bench(&folder, &format!("{} --untimed", files.join(" "))));
        assert_rejected(&run, "bug.wgsl", "wrong");
        assert!(["plain.wgsl", "a.wgsl"].iter().all(|x| row(&run, x)["error"].is_null()), "{run}");
        files.rotate_left(1);
    }
    let tie = failed(bench(&folder, "bug.wgsl a.wgsl plain.wgsl --untimed"));
    assert_rejected(&tie, "bug.wgsl", "name the results with --result); no result has a majority");
    assert_rejected(&tie, "a.wgsl", "no result has a majority");
    assert!(row(&tie, "plain.wgsl")["error"].is_null(), "{tie}");
}

#[test]
fn plain_data_beside_an_atomic_is_seeded() {
    let folder = Folder::new();
    let body = "pool.all[i] = 1 + 0.5 * pool.all[i]; atomicAdd(&pool.count, 1u);";
    let wgsl = shader(&["pool: Pool"], &[("main", body)])
        + "struct Pool { count: atomic<u32>, all: array<f32> }";
    folder.write("a.wgsl", &wgsl);
    folder.write("bug.wgsl", wgsl.replace("0.5", "-0.5"));
    assert_rejected(&failed(bench(&folder, "a.wgsl bug.wgsl --untimed")), "a.wgsl", "disagrees");
}

#[test]
fn atomics_among_plain_data_start_at_zero() {
    let folder = Folder::new();
    let body = "atomicAdd(&cells[i].count, 1u); cells[i].sum = 7 + cells[i].sum * 0;";
    let wgsl = shader(&["cells: array<Cell>"], &[("main", body)])
        + "struct Cell { count: atomic<u32>, sum: u32 }";
    folder.write("s.wgsl", wgsl);
    notes(&folder, "s.wgsl --length 128 --save out.npz");
    assert_eq!(textures::saved(&folder, "cells").1, [1.0, 7.0].repeat(64));
}

#[test]
fn a_function_that_the_entry_point_never_calls_reads_nothing() {
    let folder = Folder::new();
    let wgsl = shader(
        &["list: List"],
        &[("main", "list.all[atomicAdd(&list.count, 1u) / 32] = 5;")],
    ) + "struct List { count: atomic<u32>, all: array<u32> } fn first() -> u32 { return list.all[0]; }";
    folder.write("s.wgsl", wgsl);
    notes(&folder, "s.wgsl --length 4 --unchecked --save out.npz");
    assert_eq!(textures::saved(&folder, "list").1, [5.0, 5.0, 0.0, 0.0]);
}

#[test]
fn a_writable_buffer_that_is_only_read_is_an_input() {
    let folder = Folder::new();
    folder.write("s.wgsl", shader(&[X, Y, "bias: f32"], &[("main", "y[i] = x[i] + bias;")]));
    bench(&folder, "s.wgsl --untimed").fails_with("`bias` has no value; add --set bias=F32");
    notes(&folder, "s.wgsl --set bias=1 --save out.npz");
    notes(&folder, "s.wgsl --set bias=1 --expect out.npz");

    folder.write("in_place.wgsl", shader(&[Y], &[("main", "y[i] += 1;")]));
    let run = failed(bench(&folder, "in_place.wgsl --expect out.npz --untimed"));
    assert_rejected(&run, "in_place.wgsl", "`y` starts as zeros, unless --input y=FILE fills it");
}

#[test]
fn a_pass_that_clears_only_some_atomics_gets_a_warning() {
    let folder = Folder::new();
    for (place, is_warned) in [("i", false), ("i / 2", true)] {
        let clear = format!("atomicStore(&sums[{place}], 0);");
        let entries = [("zero", &*clear), ("add", "atomicAdd(&sums[i], i);")];
        let wgsl = shader(&["sums: array<atomic<u32>>"], &entries);
        folder.write("s.wgsl", passes(&["pass zero", "pass add"]) + &wgsl);
        let run = bench(&folder, "s.wgsl --untimed --json").json();
        assert_eq!(!row(&run, "s.wgsl")["warnings"].is_null(), is_warned, "{run}");
    }
}

#[test]
fn a_short_grid_is_refused_in_a_loop_too() {
    let folder = Folder::new();
    let wgsl = shader(&[X], &[("main", "x[i] = 1 + 0.5 * x[i];")]);
    folder.write("s.wgsl", passes(&["repeat 2", "pass main", "end"]) + &wgsl);
    let run = failed(bench(&folder, "s.wgsl --length 256 --untimed"));
    assert_rejected(&run, "s.wgsl", "its grid covers only part of `x`");
}

#[test]
fn state_is_compared_although_a_later_pass_reads_it() {
    let folder = Folder::new();
    let entries = [("step", "x[i] += vec2(x[i].y, -1);"), ("show", "y[i] = x[i].x;")];
    let wgsl = passes(&["--length x=128", "pass step", "pass show"])
        + &shader(&["x: array<vec2f>", Y], &entries);
    folder.write("a.wgsl", &wgsl);
    folder.write("bug.wgsl", wgsl.replace("-1", "1"));
    assert_rejected(&failed(bench(&folder, "a.wgsl bug.wgsl --untimed")), "bug.wgsl", "of `x`");
    notes(&folder, "a.wgsl bug.wgsl --result y");
}

#[test]
fn notes_tell_of_state_that_is_zero_and_of_an_idle_sweep() {
    let folder = Folder::new();
    let entries = [
        ("step", "x[i] += STEP;"),
        ("show", "y[i] = x[i]; if i == 0 { level = 0.5 * level + 1; }"),
    ];
    let wgsl = shader(&[X, Y, "level: f32"], &entries) + "override STEP = 1.0;";
    folder.write("s.wgsl", passes(&["pass step --set STEP=2", "pass show --set STEP=2"]) + &wgsl);
    let all = notes(&folder, "s.wgsl --sweep STEP=3,4");
    for note in [
        "`level` is read, and starts as zeros; to check other values, add --set level=VALUE",
        "s.wgsl STEP=3 and s.wgsl STEP=4 run the same code on the same data",
    ] {
        assert!(all.contains(note), "{all}");
    }
    let none = notes(&folder, "s.wgsl --set level=3");
    assert!(!none.contains('`'), "{none}");
}

#[test]
fn integers_may_differ_by_the_absolute_tolerance() {
    let folder = Folder::new();
    for (name, rounding) in [("down", "floor"), ("up", "ceil")] {
        let body = format!("y[i] = i32({rounding}(1000 * x[i]));");
        folder.write(&format!("{name}.wgsl"), shader(&[X, "y: array<i32>"], &[("main", &body)]));
    }
    let run = failed(bench(&folder, "down.wgsl up.wgsl --absolute-tolerance 0.9 --untimed"));
    assert_rejected(&run, "up.wgsl", "disagrees");
    notes(&folder, "down.wgsl up.wgsl --absolute-tolerance 1");
}
