// The first pass of a sort, for long rows on a GPU: orders runs of THREADS columns.
//
// Work:    a workgroup per run. A thread counts the columns that come before its own, which takes
//          one barrier and no exchange.
// Prelude: THREADS, sort.wgsl, load, order_key, run_at

var<workgroup> keys: array<vec2<u32>, THREADS>;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let row = quotient(group_index(id), params.runs);
    if row >= params.rows {
        return;
    }
    let run = remainder(group_index(id), params.runs);
    let first = run_at(row, run) * THREADS;
    let count = min(params.len - first, THREADS);
    let column = first + min(thread, count - 1u);
    let key = order_key(load(row * params.len + column));
    keys[thread] = key;
    workgroupBarrier();

    var rank = 0u;
    for (var other = 0u; other < count; other++) {
        rank += u32(precedes(Entry(keys[other], other), Entry(key, thread)));
    }
    if thread < count && rank < params.width {
        emit(row, run, rank, Entry(key, column));
    }
}
