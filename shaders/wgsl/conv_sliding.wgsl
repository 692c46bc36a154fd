// A convolution of few filters a group, whose windows and taps are both neighbours along a row.
//
// Work:    a thread takes QUADS quads of a row of the result. It holds the pixels under one tap,
//          and slides them along, so each further tap reads one pixel and one weight.
// Prelude: THREADS, QUADS, patches.wgsl, weight_read, store4, and for each row of the result:
//          image_position, weight_position, row_position

fn pixel(line: u32, x: u32) -> T {
    let inside = x < params.width.size;
    return select(T(), image_read(line + select(0u, x, inside) * params.width.stride), inside);
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let number = group_index(id) * THREADS + thread;
    if number >= params.count {
        return;
    }
    let row = quotient(number, params.strips);
    let column = remainder(number, params.strips) * 4u * QUADS;
    let top = row_position(row) * params.stride_y - params.padding_y;
    let left = column - params.padding_x;

    var sums: array<T4, QUADS>;
    for (var k = 0u; k < params.lines; k++) {
        let y = top + remainder(k, params.taps_y) * params.taps_y.stride;
        let channel = image_position(row) + quotient(k, params.taps_y) * params.channel_stride;
        let has_line = y < params.height.size;
        let line = channel + select(0u, y, has_line) * params.height.stride;
        // A line in the padding is read far past its end, where every pixel is zero.
        var x = select(params.width.size, left, has_line);
        var held: array<T4, QUADS + 1u>;
        for (var q = 0u; q < QUADS; q++) { // unrolled
            held[q] = T4(pixel(line, x), pixel(line, x + 1u), pixel(line, x + 2u), pixel(line, x + 3u));
            x += 4u;
        }
        for (var t = 0u; t < params.taps_x.size; t++) {
            let weight = weight_read(weight_position(row) + (k * params.taps_x.size + t) * params.weight_stride);
            held[QUADS].x = pixel(line, x + t);
            for (var q = 0u; q < QUADS; q++) { // unrolled
                sums[q] += held[q] * weight;
                held[q] = T4(held[q].yzw, held[q + 1u].x);
            }
        }
    }
    // A copy takes the run-time index, so that the store program is compiled only once.
    var results: array<T4, QUADS>;
    for (var q = 0u; q < QUADS; q++) { // unrolled
        results[q] = sums[q];
    }
    for (var q = 0u; q < QUADS && column + 4u * q < params.columns; q++) {
        let first = column + 4u * q;
        store4(row * params.columns + first, min(params.columns - first, 4u), results[q]);
    }
}
