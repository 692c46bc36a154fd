// An inclusive prefix sum by one workgroup, in which each thread has a run of the numbers.

const THREADS = 64u;

@group(0) @binding(0) var<storage, read> src: array<u32>;
@group(0) @binding(1) var<storage, read_write> dst: array<u32>;

var<workgroup> totals: array<u32, THREADS>;

@compute @workgroup_size(THREADS)
fn main(@builtin(local_invocation_index) t: u32) {
    let n = arrayLength(&src);
    let run = (n + THREADS - 1u) / THREADS;
    let end = min(n, (t + 1u) * run);
    var sum = 0u;
    for (var i = t * run; i < end; i++) {
        sum += src[i];
    }
    totals[t] = sum;
    workgroupBarrier();

    sum = 0u;
    for (var before = 0u; before < t; before++) {
        sum += totals[before];
    }
    for (var i = t * run; i < end; i++) {
        sum += src[i];
        dst[i] = sum;
    }
}
