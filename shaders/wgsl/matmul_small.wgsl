// A batch of products that are too small to fill a tile.
//
// Work:    a thread per quad of the result, which may span several matrices
// Prelude: THREADS, T, a_read, b_read, store4, and for each element of the result: a_positions and
//          b_positions, of its first terms

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let i = (group_index(id) * THREADS + thread) * 4u;
    if i >= params.count {
        return;
    }
    let n = min(params.count - i, 4u);
    var a = a_positions(i, n);
    var b = b_positions(i, n);
    var sums = T4();
    for (var k = 0u; k < params.depth; k++) {
        let left = T4(a_read(a.x), a_read(a.y), a_read(a.z), a_read(a.w));
        sums = fma(left, T4(b_read(b.x), b_read(b.y), b_read(b.z), b_read(b.w)), sums);
        a += params.a_step;
        b += params.b_step;
    }
    store4(i, n, sums);
}
