// The gradient of pooling: each pixel adds up that of the windows which took it.
//
// Work:    a thread per element of the result, in either memory format
// Prelude: THREADS, T, CHOSEN (whether a window took only one pixel), slopes_read, chosen_read,
//          store, and for each element: slopes_position, chosen_position (of its image's first
//          window), row_position, column_position

// The first window that reaches as far as a padded place, and the first that starts after it.
fn windows_over(place: u32, reach: u32, step: Axis, count: u32) -> vec2<u32> {
    let first = select(0u, quotient(place - reach, step) + 1u, place >= reach);
    return vec2(first, min(quotient(place, step) + 1u, count));
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let i = group_index(id) * THREADS + thread;
    if i >= params.count {
        return;
    }
    let place = i32(row_position(i) * params.width + column_position(i));
    let y = row_position(i) + params.padding_y;
    let x = column_position(i) + params.padding_x;
    let rows = windows_over(y, params.reach_y, params.stride_y, params.rows);
    let columns = windows_over(x, params.reach_x, params.stride_x, params.columns);

    var sum = T();
    for (var row = rows.x; row < rows.y; row++) {
        for (var column = columns.x; column < columns.y; column++) {
            var took = (remainder(y - row * params.stride_y.size, params.dilation_y)
                | remainder(x - column * params.stride_x.size, params.dilation_x)) == 0u;
            if CHOSEN {
                let p = row * params.chosen_down + column * params.chosen_across;
                took = chosen_read(chosen_position(i) + p) == place;
            }
            let p = row * params.slopes_down + column * params.slopes_across;
            sum += select(T(), slopes_read(slopes_position(i) + p), took);
        }
    }
    store(i, sum);
}
