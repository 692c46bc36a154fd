// For each bag, the sum of the rows that its indices name, each perhaps weighted.
//
// Work:    a thread per quad of the result
// Prelude: THREADS, ALIGNED, WEIGHED, source_position, source_read, source_read4, index_at, weights_at,
//          checked_index, store4
// Faults:  a bad index sets the flag and reads as index 0.

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let number = group_index(id) * THREADS + thread;
    let bag = quotient(number, params.quads);
    if bag >= params.bags {
        return;
    }
    let column = 4u * remainder(number, params.quads);
    let n = min(params.width - column, 4u);
    var sum = vec4(0.0);
    for (var i = bag * params.len; i < (bag + 1u) * params.len; i++) {
        let p = source_position(i) + checked_index(index_at(i)) * params.stride + column;
        var quad: vec4<f32>;
        if ALIGNED {
            quad = source_read4(p);
        } else {
            let each = p + lanes(n);
            quad = vec4(source_read(each.x), source_read(each.y), source_read(each.z), source_read(each.w));
        }
        if WEIGHED {
            quad *= weights_at(i);
        }
        sum += quad;
    }
    store4(bag * params.width + column, n, sum);
}
