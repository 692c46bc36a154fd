//! Subgroups, portability, races and `--watch`.

use std::cell::Cell;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::Stdio;

use situ_shader_bench::{Contest, DataFile, Files, Launch, Options, Runner, Running};

use super::*;

/// A shader from `x` to `y`, of 64 numbers and as many threads.
fn shader(declarations: &str, body: &str) -> String {
    format!(
        "// situ bench: --length 64 --groups 1 --texture 4,4
        {declarations}
        @group(0) @binding(0) var<storage> x: array<u32>;
        @group(0) @binding(1) var<storage, read_write> y: array<u32>;
        @compute @workgroup_size(64) fn main(@builtin(local_invocation_id) id: vec3u) {{
            let i = id.x;
            {body}
        }}"
    )
}

/// The rows of shaders that are not compared, in their order.
fn rows_of(shaders: &[String]) -> Vec<Value> {
    let (folder, names) = (Folder::new(), (0..shaders.len()).map(|index| index.to_string()));
    names.clone().zip(shaders).for_each(|(name, wgsl)| drop(folder.write(&name, wgsl)));
    let words =
        format!("{} --unchecked --untimed --json", names.clone().collect::<Vec<_>>().join(" "));
    let output = bench(&folder, &words).output().unwrap();
    let run = serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"));
    names.map(|name| row(&run, &name).clone()).collect()
}

/// A row's list has one entry with `cause`, or none if that is empty.
#[track_caller]
fn assert_lists(row: &Value, list: &str, cause: &str) {
    let has_it = row[list]
        .as_array()
        .is_some_and(|all| all.iter().any(|x| x.as_str().unwrap().contains(cause)));
    assert!(has_it != cause.is_empty(), "{cause}: {row}");
}

#[test]
fn every_subgroup_function_of_the_standard_runs() {
    // Each is true on every lane, for any size of subgroup.
    let claims = [
        "subgroupElect() == (lane == 0)",
        "subgroupAll(lane < size) && !subgroupAll(lane == 1) && subgroupAny(lane == 1)",
        "subgroupAdd(1) == i32(size) && subgroupExclusiveAdd(2u) == 2 * lane",
        "all(subgroupInclusiveAdd(vec2(1.0, 2)) == vec2(1, 2) * f32(lane + 1))",
        "subgroupMul(two) == 4 && subgroupInclusiveMul(two) == two * subgroupExclusiveMul(two)",
        "subgroupAnd(lane | 256) == 256 && subgroupOr(lane) == size - 1 && subgroupXor(lane) == 0",
        "subgroupMin(lane + 3) == 3 && subgroupMax(f32(lane)) == f32(size - 1)",
        "subgroupBallot(lane == 2).x == 4",
        "subgroupBroadcast(lane, 3) == 3 && subgroupBroadcastFirst(lane + 1) == 1",
        "subgroupShuffle(array<u32, 2>(0, lane)[1], i32(lane ^ 1),) == subgroupShuffleXor(lane, 1)",
        "(subgroupShuffleUp(lane, 1) == lane - 1) | (lane == 0)",
        "(subgroupShuffleDown(lane, 2) == lane + 2) | (lane + 2 >= size)",
        "quadBroadcast(lane, 1) == lane / 4 * 4 + 1 && quadSwapX(lane) == (lane ^ 1)",
        "quadSwapY(lane) == (lane ^ 2) && quadSwapDiagonal(lane) == (lane ^ 3)",
    ];
    let lines = claims.iter().enumerate().map(|(index, claim)| {
        format!("atomicAdd(&y[{index}], u32(({})));", claim.replace(" && ", ") & ("))
    });
    let wgsl = format!(
        "enable subgroups;
        @group(0) @binding(0) var<storage, read_write> y: array<atomic<u32>, 14>;
        @compute @workgroup_size(128)
        fn main(@builtin(subgroup_invocation_id) lane: u32, @builtin(subgroup_size) size: u32) {{
            let two = select(1, 2, lane < 2);
            {}
        }}",
        lines.collect::<String>()
    );
    let folder = Folder::new();
    folder.write("s.wgsl", &wgsl);
    files::save_npy(folder.join("y.npy"), &Tensor::new([128u32; 14]).unwrap()).unwrap();
    bench(&folder, "s.wgsl --groups 1 --expect y.npy --untimed").text();

    let mut held = bench(&folder, "s.wgsl --groups 1");
    held.env("SITU_GPU_LIMITS", "webgpu");
    assert_rejected(&failed(held), "s.wgsl", "SUBGROUP");

    folder.write("s.wgsl", wgsl.replace("let two", "if lane > 0 { _ = subgroupElect(); } let two"));
    bench(&folder, "s.wgsl").fails_with("`subgroupElect` is not in uniform control flow");
}

#[test]
fn what_is_not_portable_is_named() {
    let copy = "y[i] = x[i];";
    let many = (2..9).map(|n| format!("@group(0) @binding({n}) var<storage> b{n}: array<u32>;"));
    let both = "@group(0) @binding(2) var t: texture_storage_2d<rgba8unorm, read_write>;";
    let cases = [
        (shader("", copy), ""),
        (published("blur.wgsl") + "// situ bench: --texture 8,8 --set radius=1 --set value=0", ""),
        (
            shader("", copy).replace("size(64)", "size(512)"),
            "512 threads in a workgroup, and WebGPU's default limit is 256",
        ),
        (
            shader("var<workgroup> w: array<u32, 4097>;", "y[i] = w[x[i]];"),
            "16400 bytes of workgroup memory",
        ),
        (
            shader(
                &many.collect::<String>(),
                "y[i] = x[i] + b2[0] + b3[0] + b4[0] + b5[0] + b6[0] + b7[0] + b8[0];",
            ),
            "9 storage buffers",
        ),
        (
            shader("", copy).replace("@group(0) @binding(0)", "@group(4) @binding(0)"),
            "5 bind groups",
        ),
        (shader("enable f16;", "y[i] = u32(f16(x[i]));"), "the optional feature shader-f16"),
        (shader("", "y[i] = subgroupAdd(x[i]);"), "it lacks `enable subgroups;`"),
        (shader("enable wgpu_f64;", "y[i] = u32(f64(x[i]));"), "does not translate for Metal"),
        (
            shader(both, "y[i] = u32(textureLoad(t, vec2(0)).x);"),
            "`t` both reads and writes rgba8unorm",
        ),
        (
            shader(
                "alias U = u32;",
                "var a = array<U, 2>(i, 1); var b = array<u32, 2>(i, 2); y[i] = a[x[i] % 2] + b[i % 2];",
            ),
            "does not translate for DX12",
        ),
    ];
    for (row, (_, cause)) in rows_of(&cases.clone().map(|case| case.0)).iter().zip(cases) {
        assert_lists(row, "obstacles", cause);
        assert_eq!(row["portable"], cause.is_empty());
    }
}

#[test]
fn rubbish_shows_what_is_read_too_early_or_never_written() {
    let tile = "struct Cell { v: vec2u, m: mat2x2f } var<workgroup> w: array<array<Cell, 8>, 8>;";
    let reverse =
        "w[i / 8][i % 8].v.y = x[i]; workgroupBarrier(); y[i] = w[7 - i / 8][7 - i % 8].v.y;";
    let counted = "atomicAdd(&count, 1); workgroupBarrier(); y[i] = atomicLoad(&count);";
    let sparse = "// situ bench: pass first --bind y=t
        // situ bench: pass main --bind x=t
        @compute @workgroup_size(1) fn first() { y[0] = x[0]; }";
    let cases = [
        (shader(tile, reverse), ""),
        (shader("var<workgroup> count: atomic<u32>;", counted), ""),
        (
            shader(
                tile,
                &reverse.replace(
                    "w[i / 8][i % 8].v.y = x[i];",
                    "if i > 0 { w[i / 8][i % 8].v.y = x[i]; }",
                ),
            ),
            "it reads workgroup memory (`w`) before it is written",
        ),
        (
            shader("", "if i % 8 != 7 { y[i] = x[i]; }"),
            "never writes 8 of the 64 numbers of `y`, first number 7",
        ),
        (shader(sparse, "y[i] = x[i] + 1;"), "it reads part of a buffer that no pass wrote"),
    ];
    for (row, (_, cause)) in rows_of(&cases.clone().map(|case| case.0)).iter().zip(cases) {
        assert_lists(row, "warnings", cause);
    }
}

/// A device on which one number of one run is off by this much. No real race is sure to be lost.
struct Fickle(Cell<u32>, f32);

impl Runner for Fickle {
    fn name(&self) -> &str {
        "fickle"
    }

    fn run<'a>(&'a self, _: &'a Launch) -> Running<'a> {
        let is_off = self.0.replace(self.0.get() + 1) == 2;
        let value = move |i: u8| f32::from(i) + if is_off && i == 5 { self.1 } else { 0.0 };
        Box::pin(async move { Ok(vec![(1..=8).map(value).flat_map(f32::to_le_bytes).collect()]) })
    }
}

impl Files for Fickle {
    fn text(&self, _: &Path) -> anyhow::Result<String> {
        Ok(format!("// situ bench: --range x=0,1 --length 8\n{DOUBLE}"))
    }

    fn data(&self, _: &Path) -> anyhow::Result<DataFile> {
        unreachable!()
    }
}

#[test]
fn results_that_vary_between_runs_are_reported_and_cannot_win() {
    let judge = |error, paths: &[&str]| {
        let (device, options) =
            (Fickle(Cell::new(0), error), Options::parse("--groups 2").unwrap());
        let paths: Vec<_> = paths.iter().map(Into::into).collect();
        let contest = Contest::new(&paths, &options, &device, 1 << 20).unwrap();
        let first = pollster::block_on(contest.check(&[&device], &|| ())).swap_remove(0);
        (
            first.rejection.map(|rejection| rejection.reason).unwrap_or_default(),
            first.warnings.concat(),
        )
    };
    let varies = "its results vary between runs: number 4 of `y` is 6, not 5";
    assert!(judge(1.0, &["a", "b"]).0.starts_with(varies));
    let (rejection, warnings) = judge(1.0, &["alone"]);
    assert!(rejection.is_empty() && warnings.starts_with(varies), "{rejection}{warnings}");
    let (rejection, warnings) = judge(1e-6, &["a", "b"]);
    assert!(rejection.is_empty() && warnings.contains("varies between runs within the tolerance"));
}

#[test]
fn each_save_is_run_again_and_its_change_is_shown() {
    let folder = Folder::new();
    folder.write("s.wgsl", DOUBLE);
    folder.write("p.passes", "pass s.wgsl --threads 8");
    let mut command = bench(&folder, "p.passes --length 8 --watch --untimed");
    let (output, input) = std::io::pipe().unwrap();
    command.stdin(Stdio::null()).stdout(input.try_clone().unwrap()).stderr(input);
    let mut child = command.spawn().unwrap();
    drop(command);
    let mut lines = BufReader::new(output).lines().map(Result::unwrap);
    let mut round =
        || lines.by_ref().take_while(|line| !line.contains("waiting for")).collect::<String>();
    let mut rounds = vec![round()];
    for value in ["x[id.x] + x[id.x]", "3.0 * x[id.x]", "2.0 *", "0.0 * abs(x[id.x])"] {
        folder.write("s.wgsl", DOUBLE.replace("2.0 * x[id.x]", value));
        rounds.push(round());
    }
    child.kill().and_then(|()| child.wait()).unwrap();
    let changes = [
        "Not checked",
        "the same results",
        "other results",
        "error: p.passes: line 1: s.wgsl: line 5",
        "now rejected",
    ];
    rounds
        .iter()
        .zip(changes)
        .for_each(|(round, change)| assert!(round.contains(change), "{round}"));
}
