// The first pass of a sort, for short rows and for software adapters: orders runs of SPAN.
//
// Work:    a thread per run keeps it in registers, and ranks each column by counting those before it
// Prelude: THREADS, SPAN, QUADS (a quarter of it), sort.wgsl, load4, order_key, run_at

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let number = group_index(id) * THREADS + thread;
    let row = quotient(number, params.runs);
    if row >= params.rows {
        return;
    }
    let run = remainder(number, params.runs);
    let first = run_at(row, run) * SPAN;
    let count = min(params.len - first, SPAN);

    // Absent columns get the largest key, and lose ties because they come last.
    var keys: array<vec2<u32>, SPAN>;
    for (var q = 0u; q < QUADS; q++) { // unrolled
        let start = select(0u, 4u * q, 4u * q < count);
        let quad = load4(row * params.len + first + start, min(count - start, 4u));
        for (var lane = 0u; lane < 4u; lane++) { // unrolled
            keys[4u * q + lane] = select(LARGEST_KEY, order_key(quad[lane]), 4u * q + lane < count);
        }
    }
    var ranks: array<u32, SPAN>;
    for (var own = 0u; own < SPAN; own++) { // unrolled
        for (var other = 0u; other < SPAN; other++) { // unrolled
            ranks[own] += u32(precedes(Entry(keys[other], other), Entry(keys[own], own)));
        }
    }

    // Copies take the run-time index, so that the store program is compiled only once.
    var all_keys = keys;
    var all_ranks = ranks;
    for (var own = 0u; own < count; own++) {
        if all_ranks[own] < params.width {
            emit(row, run, all_ranks[own], Entry(all_keys[own], first + own));
        }
    }
}
