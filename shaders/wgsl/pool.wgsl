// Pooling: the sum or the largest of each window's taps, or the place of the largest.
//
// Work:    a thread per quad of the result, in either memory format
// Prelude: THREADS, SUM, PLACES, patches.wgsl, start, larger, less, differ, from_total, from_place,
//          store4, and for each element of the result: image_positions, row_positions, column_positions

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let i = (group_index(id) * THREADS + thread) * 4u;
    if i >= params.count {
        return;
    }
    let n = min(params.count - i, 4u);
    let patches = patches_at(image_positions(i, n), row_positions(i, n), column_positions(i, n));

    var totals = T4(start());
    var places = vec4(-1);
    for (var row = 0u; row < params.taps_y.size; row++) {
        for (var column = 0u; column < params.taps_x.size; column++) {
            let step = vec2(row * params.taps_y.stride, column * params.taps_x.stride);
            let pixels = pixels_at(patches, 0u, step, start());
            if SUM {
                totals += pixels;
            } else if PLACES {
                let beats = less4(totals, pixels) | differ4(pixels, pixels) | (places < vec4(0));
                let wins = beats & is_inside(patches, step);
                let own = (patches.y + step.x) * params.width.size + patches.x + step.y;
                totals = select(totals, pixels, wins);
                places = select(places, vec4<i32>(own), wins);
            } else {
                totals = larger4(totals, pixels);
            }
        }
    }
    store4(i, n, select(from_total4(totals), from_place4(places), PLACES));
}
