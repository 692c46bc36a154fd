// Built-in inputs, workgroup memory, barriers and atomics. No result depends on the threads' order.

struct Output {
    sum: atomic<u32>,
    difference: atomic<i32>,
    lowest: atomic<i32>,
    highest: atomic<u32>,
    conjunction: atomic<u32>,
    disjunction: atomic<i32>,
    parity: atomic<u32>,
    winners: atomic<u32>,
    wide_sum: atomic<i64>,
    wide_lowest: atomic<i64>,
    float_sum: atomic<f32>,
    by_exchange: atomic<u32>,
    threads: array<vec4<u32>>,
}

struct Ids {
    @builtin(workgroup_id) group: vec3<u32>,
    @builtin(num_workgroups) groups: vec3<u32>,
    @builtin(local_invocation_id) local: vec3<u32>,
}

const THREADS = 60u;

@group(0) @binding(0) var<storage, read_write> output: Output;
var<workgroup> sums: array<u32, THREADS>;
var<workgroup> untouched: array<vec3<u32>, 70>;
var<workgroup> flags: array<bool, 3>;
var<workgroup> arrivals: atomic<u32>;
var<workgroup> baton: atomic<i32>;

fn code(v: vec3<u32>) -> u32 {
    return dot(v, vec3(1u, 100u, 10000u));
}

@compute @workgroup_size(5, 4, 3)
fn main(ids: Ids, @builtin(global_invocation_id) id: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let n = (ids.group.x + ids.groups.x * (ids.group.y + ids.groups.y * ids.group.z)) * THREADS + thread;
    sums[thread] += n + untouched[thread + 10u].z + u32(flags[thread % 3u]);
    for (var reach = 1u; reach < THREADS; reach *= 2u) {
        workgroupBarrier();
        var earlier = 0u;
        if thread >= reach {
            earlier = sums[thread - reach];
        }
        workgroupBarrier();
        sums[thread] += earlier;
    }
    atomicAdd(&arrivals, 1u);
    let total = workgroupUniformLoad(&sums[THREADS - 1u]);
    output.threads[n] = vec4(code(id), code(ids.local), sums[thread], total + atomicLoad(&arrivals));
    storageBarrier();
    let mirrored = output.threads[n - thread + THREADS - 1u - thread].x;
    storageBarrier();
    output.threads[n].x = mirrored;

    atomicAdd(&output.sum, n * 0x1000001u);
    atomicSub(&output.difference, i32(n));
    atomicMin(&output.lowest, 5 - i32(n));
    atomicMax(&output.highest, n << 23u);
    atomicAnd(&output.conjunction, n | 0xff00u);
    atomicOr(&output.disjunction, i32(n) << 24u);
    atomicXor(&output.parity, n * n);
    atomicAdd(&output.winners, u32(atomicExchange(&baton, -1) == 0));
    atomicAdd(&output.wide_sum, -i64(n) << 30u);
    atomicMin(&output.wide_lowest, -i64(n) << 33u);
    atomicAdd(&output.float_sum, f32(n));
    var expected = 0u;
    loop {
        let attempt = atomicCompareExchangeWeak(&output.by_exchange, expected, expected + 3u);
        if attempt.exchanged { break; }
        expected = attempt.old_value;
    }
}
