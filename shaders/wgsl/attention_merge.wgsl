// Merges what slices of the keys add to attention's result, up to FAN of them into one.
//
// Work:    a thread per quad of a merged slice
// Prelude: THREADS, FAN, attention.wgsl, earlier_read, sums_at4

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let i = group_index(id) * THREADS + thread;
    if i >= params.count {
        return;
    }
    let quad = remainder(i, params.quads);
    let row = remainder(quotient(i, params.quads), params.each_row);
    let slice = quotient(quotient(i, params.quads), params.each_row);
    var partial = no_keys();
    for (var part = slice * FAN; part < min(slice * FAN + FAN, params.slices); part++) {
        let place = part * params.rows + row;
        let sum = sums_at4(place * params.width + 4u * quad, min(params.width - 4u * quad, 4u));
        partial = merged(partial, Partial(earlier_read(2u * place), earlier_read(2u * place + 1u), sum));
    }
    finish(slice, row, quad, partial);
}
