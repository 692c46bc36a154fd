//! Shaders as their programs keep them, which wgpu would not take as they are.

use super::*;

/// Runs `s.wgsl` in one workgroup, and gives its row if `y` then holds `expected`.
fn row_with(wgsl: &str, words: &str, expected: [u32; 4]) -> Value {
    let folder = Folder::new();
    folder.write("s.wgsl", wgsl);
    files::save_npy(folder.join("y.npy"), &Tensor::new(expected).unwrap()).unwrap();
    let words = format!("s.wgsl --groups 1 --expect y=y.npy --untimed --json {words}");
    bench(&folder, &words).json()["results"][0].clone()
}

const POINTERS: &str = "\
struct Table { rows: array<array<u32, 2>, 4> }
alias Cell = ptr<workgroup, u32>;
@group(0) @binding(0) var<storage, read_write> y: array<u32>;
@group(0) @binding(1) var<uniform> step: u32;
var<workgroup> a: u32;
var<workgroup> b: u32;
var<workgroup> table: Table;
var<workgroup> turns: array<atomic<u32>, 2>;
fn unused(p: Cell) {}
fn next(p: ptr<workgroup, atomic<u32>>) -> u32 { return atomicAdd(p, 1u); }
fn add(to: Cell, table: u32) {
    *to += table; // A comment, in a function that is copied.
}
fn differ(a: Cell, b: Cell,) -> u32 { return *a - *b; }
fn fill(row: ptr<workgroup, array<u32, 2>>, by: ptr<uniform, u32>) {
    for (var i = 0; i < 2; i++) { add(&(*row)[i], array<u32, 2>(1, 2)[i] * *by); }
}
fn put(out: ptr<storage, array<u32>, read_write>, back: u32, value: u32) {
    workgroupBarrier();
    out[arrayLength(out) - back] = value;
}
@compute @workgroup_size(1) fn main(@builtin(local_invocation_index) thread: u32) {
    add(&a, 3); add(&b, 10);
    put(&y, 4, differ(&b, &a));
    var i = 2;
    let row = &table.rows[i];
    i = 3;
    { let row = &table.rows[next(&turns[1])]; let same = row; add(&same[1], 40); }
    fill(row, &step);
    put(&y, 3, table.rows[2][0] + 100 * table.rows[2][1]);
    put(&y, 2, differ(&table.rows[0][next(&turns[1])], &a));
    put(&y, 1, next(&turns[1]));
}";

#[test]
fn functions_take_pointers_to_workgroup_memory_and_buffers() {
    let row = row_with(POINTERS, "--set step=5", [7, 1005, 37, 2]);
    assert!(row.to_string().contains("which wgpu refuses"), "{row}");

    let folder = Folder::new();
    for (old, new, cause) in [
        (
            "put(&y, 1,",
            "if thread == 0 { put(&y, 1, 0); } put(&y, 1,",
            "line 19, column 5: `workgroupBarrier`",
        ),
        ("rows[i];", "rows[i; i = table.rows[0][0]];", "line 26"),
        ("add(&a, 3)", "add(&a)", "Check the arguments of its calls"),
        ("add(&a, 3)", "add(&step, 3)", "line 11"),
        ("*to += table;", "add(&to[0], 1);", "s.wgsl: line 1"),
    ] {
        folder.write("s.wgsl", POINTERS.replace(old, new));
        bench(&folder, "s.wgsl --length 4 --groups 1 --set step=5").fails_with(cause);
    }
}

#[test]
fn functions_take_pointers_to_parts_of_variables() {
    let wgsl = "struct Walker { steps: array<u32, 3>, seed: u32 }
        @group(0) @binding(0) var<storage, read_write> y: array<u32>;
        var<private> own: Walker;
        fn bump(p: ptr<function, u32>, by: u32) -> u32 { *p += by; return *p; }
        fn walk(w: ptr<function, Walker>) { for (var i = 0u; i < 3; i++) { bump(&w.steps[i], i); } }
        fn seed(p: ptr<private, u32>) { *p = 9; }
        fn keep(p: ptr<storage, u32, read_write>, x: ptr<function, u32>) { *p = bump(x, 100); }
        @compute @workgroup_size(1) fn main() {
            var pair: array<Walker, 2>;
            var i = 1u;
            let second = &pair[i];
            let copy = i;
            walk(second);
            { var pair = 5u; y[0] = bump(&pair, copy) + bump(&(*second).seed, 20); }
            seed(&own.steps[bump(&i, 1)]);
            y[1] = own.steps[2] + pair[1].seed;
            keep(&y[2], &pair[1].steps[i]);
            keep(&y[3], &pair[0].steps[i]);
        }";
    let row = row_with(wgsl, "", [26, 29, 102, 100]);
    assert!(row.to_string().contains("cannot compile for Vulkan"), "{row}");
}

#[test]
fn a_program_may_add_constants_and_immediates_and_leave_fields_unused() {
    let wgsl = "struct Shared { unused: mat4x4f, base: u32 }
        var<push_constant> given: Shared;
        @group(0) @binding(0) var<storage, read_write> y: array<u32>;
        @group(0) @binding(1) var<storage> triples: array<vec3u>;
        @compute @workgroup_size(WIDTH) fn main(@builtin(local_invocation_index) i: u32) {
            let stride = STRIDE;
            y[i] = given.base * arrayLength(&triples) + u32(f32(i * stride) * GAIN);
        }";
    let words = "--length 4 --set base=5 --set WIDTH=4 --set STRIDE=4u --sweep GAIN=0.5";
    let row = row_with(wgsl, words, [10, 12, 14, 16]);
    assert!(row.to_string().contains("it uses immediates"), "{row}");

    let folder = Folder::new();
    for (wgsl, cause) in [
        (wgsl.into(), "as a constant, add --set "),
        (format!("\n#import noise\n{DOUBLE}"), "line 2, column 1: `#` is for a preprocessor"),
        (DOUBLE.replace("= 4", "= {threads}"), "`{threads}` is for a preprocessor"),
        (DOUBLE.replace("= 4", "= ${threads}"), "`${` is for a preprocessor"),
    ] {
        folder.write("s.wgsl", wgsl);
        bench(&folder, "s.wgsl").fails_with(cause);
    }
}

#[test]
fn a_grid_past_the_device_s_limit_is_given_a_way_out() {
    let folder = Folder::new();
    folder.write("s.wgsl", DOUBLE);
    let mut command = bench(&folder, "s.wgsl --length 8 --groups 70000 --untimed");
    command.env("SITU_GPU_LIMITS", "webgpu");
    assert_rejected(&failed(command), "s.wgsl", "give it a smaller grid");
}
