// A scatter of short or plentiful lines.
//
// Work:    a thread per line deposits its values in order
// Prelude: THREADS, scatter.wgsl

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let line = group_index(id) * THREADS + thread;
    if line >= params.lines {
        return;
    }
    for (var along = 0u; along < params.len; along++) {
        deposit(line, index_at(line, along), value_at(line, along));
    }
}
