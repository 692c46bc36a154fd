//! Subgroups are warps. An adapter's may be narrower, so most answers come from plain loops.

use crate::rig::Job;

/// What one thread knows: its lane, and the lanes that take part with their values.
struct View {
    lane: u32,
    members: Vec<(u32, u32)>,
}

impl View {
    fn all(&self) -> impl Iterator<Item = u32> {
        self.members.iter().map(|member| member.1)
    }

    fn before(&self, end: u32) -> impl Iterator<Item = u32> {
        self.members.iter().filter(move |member| member.0 < end).map(|member| member.1)
    }

    /// WGSL does not say what a lane that takes no part gives.
    fn at(&self, lane: u32) -> Option<u32> {
        self.members.iter().find(|member| member.0 == lane).map(|member| member.1)
    }
}

type Expected = fn(&View) -> Option<u32>;

const OPERATIONS: &[(&str, Expected)] = &[
    ("subgroupAdd(x)", |it| Some(it.all().sum())),
    ("subgroupMul(x)", |it| it.all().reduce(u32::wrapping_mul)),
    ("u32(subgroupMul(i32(x)))", |it| it.all().reduce(u32::wrapping_mul)),
    ("subgroupMin(x)", |it| it.all().min()),
    ("u32(-subgroupMax(-i32(x)))", |it| it.all().min()),
    ("subgroupAnd(x)", |it| it.all().reduce(|a, b| a & b)),
    ("subgroupOr(x)", |it| it.all().reduce(|a, b| a | b)),
    ("subgroupXor(x)", |it| it.all().reduce(|a, b| a ^ b)),
    ("u32(subgroupAdd(vec2(1.0, f32(x))).y)", |it| Some(it.all().sum())),
    ("u32(subgroupMax(f16(x)))", |it| it.all().max()),
    ("u32(subgroupAdd(f64(x)))", |it| Some(it.all().sum())),
    ("u32(subgroupAdd(u64(x) << 32u) >> 32u)", |it| Some(it.all().sum())),
    ("subgroupExclusiveAdd(x)", |it| Some(it.before(it.lane).sum())),
    ("subgroupInclusiveAdd(x)", |it| Some(it.before(it.lane + 1).sum())),
    ("subgroupExclusiveMul(x)", |it| Some(it.before(it.lane).fold(1, u32::wrapping_mul))),
    ("subgroupInclusiveMul(x)", |it| it.before(it.lane + 1).reduce(u32::wrapping_mul)),
    ("u32(subgroupAll(x > 3u))", |it| Some(it.all().all(|x| x > 3).into())),
    ("u32(subgroupAny(x < 4u))", |it| Some(it.all().any(|x| x < 4).into())),
    ("subgroupBallot(x > 50u).x", |it| {
        Some(it.members.iter().map(|&(lane, x)| u32::from(x > 50) << lane).sum())
    }),
    ("subgroupBroadcastFirst(x)", |it| it.all().next()),
    ("subgroupBroadcast(x, 2u)", |it| it.at(2)),
    ("subgroupShuffle(vec3(0u, 1u, x), 31u - lane).z", |it| it.at(31 - it.lane)),
    ("subgroupShuffleXor(x, 5u)", |it| it.at(it.lane ^ 5)),
    ("subgroupShuffleUp(x, 3u)", |it| it.at(it.lane.wrapping_sub(3))),
    ("subgroupShuffleDown(x, 3u)", |it| it.at(it.lane + 3)),
    ("quadBroadcast(x, 1u)", |it| it.at(it.lane / 4 * 4 + 1)),
    ("quadSwapX(x)", |it| it.at(it.lane ^ 1)),
    ("quadSwapY(x)", |it| it.at(it.lane ^ 2)),
    ("quadSwapDiagonal(x)", |it| it.at(it.lane ^ 3)),
];

/// Runs every operation in `body`, at the `@`. Threads take part together if `side` is the same.
fn check(threads: u32, checked: bool, body: &str, side: fn(u32) -> Option<u32>) {
    let count = OPERATIONS.len();
    let store = |(i, (text, _)): (usize, &(&str, _))| format!("output[thread][{i}] = {text};\n");
    let wgsl = format!(
        "enable subgroups, f16; enable wgpu_f64;
        @group(0) @binding(0) var<storage, read_write> output: array<array<u32, {count}>>;
        @compute @workgroup_size({threads})
        fn main(@builtin(local_invocation_index) thread: u32, @builtin(subgroup_invocation_id) lane: u32) {{
            let x = (thread * 37u + 1u) % 101u | 1u;
            {}
        }}",
        body.replace('@', &OPERATIONS.iter().enumerate().map(store).collect::<String>()),
    );
    let mut job = Job::new(&wgsl, [1; 3]).bind(&vec![0u32; threads as usize * count]);
    job.options.checked = checked;
    for (thread, results) in (0..threads).zip(job.on_host::<u32>().chunks(count)) {
        let together = |other: &u32| other / 32 == thread / 32 && side(*other) == side(thread);
        let members = (0..threads).filter(together).map(|it| (it % 32, ((it * 37 + 1) % 101) | 1));
        let view = View { lane: thread % 32, members: members.collect() };
        for ((text, expected), &got) in OPERATIONS.iter().zip(results) {
            let expected = side(thread).map_or(Some(0), |_| expected(&view));
            assert_eq!(got, expected.unwrap_or(got), "{text} in thread {thread}");
        }
    }
}

#[test]
fn whole_warps_combine_and_exchange_values() {
    check(64, false, "@", |_| Some(0));
}

#[test]
fn threads_that_have_ended_or_never_began_take_no_part() {
    let side = |thread| (thread % 7 != 0).then_some(0);
    check(45, true, "if thread % 7u == 0u { return; } subgroupBarrier(); @", side);
}

#[test]
fn threads_on_another_path_take_no_part() {
    let body = "for (var turn = 0u; turn < 3u; turn++) {
        if thread % 3u == turn { @ }
        workgroupBarrier();
    }";
    check(40, true, body, |thread| Some(thread % 3));
}

#[test]
fn a_scan_for_any_width_agrees_with_wgpu() {
    let wgsl = "
        @group(0) @binding(0) var<storage, read_write> values: array<u32>;
        var<workgroup> totals: array<u32, 32>;
        @compute @workgroup_size(128)
        fn main(
            @builtin(subgroup_id) subgroup: u32,
            @builtin(num_subgroups) subgroups: u32,
            @builtin(subgroup_size) width: u32,
            @builtin(subgroup_invocation_id) lane: u32,
        ) {
            let i = subgroup * width + lane;
            var sum = subgroupInclusiveAdd(values[i]);
            totals[subgroup] = subgroupMax(sum);
            workgroupBarrier();
            for (var other = 0u; other < subgroups; other++) {
                sum += select(0u, totals[other], other < subgroup);
            }
            values[i] = sum;
        }";
    let output = Job::new(wgsl, [1; 3]).bind(&Vec::from_iter(0..128u32)).on_both();
    assert_eq!(output, Vec::from_iter((0..128).map(|i| i * (i + 1) / 2)));
}
