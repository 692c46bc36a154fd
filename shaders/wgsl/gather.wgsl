// Lookup: element i comes from `source`, moved along one axis by index[i].
//
// Work:    thread t of a workgroup takes quads t, t + THREADS, ..., `steps` in all
// Prelude: THREADS, T4, source_positions, source_read, index_at4, checked_index, store4
// Faults:  a bad index sets the flag and reads as index 0.

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let first = group_index(id) * params.steps * THREADS * 4u;
    let end = min(first + params.steps * THREADS * 4u, params.count);
    for (var i = first + thread * 4u; i < end; i += THREADS * 4u) {
        let n = min(params.count - i, 4u);
        let index = index_at4(i, n);
        // A spare lane may hold padding, which is no index.
        var along = vec4(checked_index(index[0]));
        if n > 1u { along.y = checked_index(index[1]); }
        if n > 2u { along.z = checked_index(index[2]); }
        if n > 3u { along.w = checked_index(index[3]); }
        let p = source_positions(i, n) + along * params.stride;
        store4(i, n, T4(source_read(p.x), source_read(p.y), source_read(p.z), source_read(p.w)));
    }
}
