// For top-k: the key of the first entry, in the sort's order, of each whole run of SPAN columns.
//
// Work:    a thread per run
// Prelude: THREADS, SPAN, load4, order_key (of 32 bits), leaders_write

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let number = group_index(id) * THREADS + thread;
    let row = quotient(number, params.runs);
    if row >= params.rows {
        return;
    }
    let first = row * params.len + remainder(number, params.runs) * SPAN;
    var leader = LARGEST_KEY.x;
    for (var i = first; i < first + SPAN; i += 4u) {
        let quad = load4(i, 4u);
        for (var lane = 0u; lane < 4u; lane++) { // unrolled
            leader = min(leader, order_key(quad[lane]).x);
        }
    }
    leaders_write(number, leader);
}
