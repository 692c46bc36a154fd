//! Barriers and subgroup calls are refused just where a browser refuses them.

use super::*;

fn shader(case: &str) -> String {
    let case = case.replace("bar ", "workgroupBarrier(); ").replace("add ", "_ = subgroupAdd(n); ");
    let (body, others) = case.split_once(" | ").unwrap_or((&case, ""));
    format!(
        "enable subgroups; {others}
        @group(0) @binding(0) var<uniform> n: u32;
        @group(0) @binding(1) var<storage> x: array<u32>;
        @group(0) @binding(2) var<storage, read_write> y: array<u32>;
        var<workgroup> w: array<u32, 64>;
        @compute @workgroup_size(64) fn main(
            @builtin(local_invocation_index) i: u32,
            @builtin(workgroup_id) group: vec3u,
            @builtin(subgroup_id) subgroup: u32,
        ) {{ y[0] = 1; {body} }}"
    )
}

#[test]
fn the_verdicts_are_chromiums() {
    let folder = Folder::new();
    let cases = include_str!("uniformity.txt").lines().filter(|line| !line.starts_with('#'));
    let mut names = String::new();
    for (index, case) in cases.clone().enumerate() {
        folder.write(&index.to_string(), shader(&format!("{} ", &case[2..])));
        names += &format!(" {index}");
    }
    // Only this one has sizes, so no other is compiled.
    let idle = format!("// situ bench: --length 1 --groups 1\n{}", DOUBLE.replace("2.0", "0.0"));
    folder.write("idle", idle);
    let run = failed(bench(&folder, &format!("idle{names}")));
    for (index, case) in cases.enumerate() {
        let error = row(&run, &index.to_string())["error"].as_str().unwrap();
        let cause = if case.starts_with('+') { "the size of" } else { "so browsers refuse it" };
        assert!(error.contains(cause), "{case}: {error}");
    }
}

#[test]
fn a_refusal_names_the_call_and_its_cause() {
    let folder = Folder::new();
    let body = "if y[0] < 0.0 { return; }\n    workgroupBarrier(); y[id.x] =";
    folder.write("s.wgsl", DOUBLE.replace("y[id.x] =", body));
    let mut command = bench(&folder, "s.wgsl --length 8 --threads 8 --unchecked");
    command.fails_with("line 6, column 5: `workgroupBarrier` is not in uniform control flow");
    command.fails_with("depends on `y[0]` at line 5, column 8");
}
