// The rows of a quantised matrix that indices name.
//
// Work:    a thread per quad of the result
// Prelude: THREADS, table_weights, index_at, checked_index, store4
// Faults:  a bad index sets the flag and reads as index 0.

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let i = group_index(id) * THREADS + thread;
    if i >= params.count {
        return;
    }
    let row = checked_index(index_at(quotient(i, params.quads)));
    let quad = remainder(i, params.quads);
    let w = table_weights(row - row % 4u, quad / 8u, quad % 8u);
    let r = row % 4u;
    store4(4u * i, 4u, vec4(w[0][r], w[1][r], w[2][r], w[3][r]));
}
