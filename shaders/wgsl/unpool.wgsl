// The gradient of pooling: each pixel adds up that of the windows which took it.
//
// Work:    a thread per quad of the result, in either memory format
// Prelude: THREADS, T, CHOSEN (whether a window took only one pixel), slopes_read, chosen_read,
//          store4, and for each element: slopes_positions, chosen_positions (of its image's first
//          window), row_positions, column_positions

fn quotients(i: vec4<u32>, axis: Axis) -> vec4<u32> {
    return vec4(quotient(i.x, axis), quotient(i.y, axis), quotient(i.z, axis), quotient(i.w, axis));
}

// The window in which each padded place is the tap that is tried at `turn`, or else `count`.
// Without dilation, only every `stride`th tap can be.
fn windows_over(place: vec4<u32>, turn: u32, stride: Axis, dilation: u32, reach: u32, count: u32) -> vec4<u32> {
    var window: vec4<u32>;
    if dilation == 1u {
        window = quotients(place, stride) - turn;
    } else {
        window = quotients(place - turn * dilation, stride);
    }
    let tap = place - window * stride.size;
    let fits = (tap == vec4(turn * dilation)) | vec4(dilation == 1u);
    return select(vec4(count), min(window, vec4(count)), fits & (tap < vec4(reach)) & (tap <= place));
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let i = (group_index(id) * THREADS + thread) * 4u;
    if i >= params.count {
        return;
    }
    let n = min(params.count - i, 4u);
    let y = row_positions(i, n);
    let x = column_positions(i, n);
    let slopes = slopes_positions(i, n);
    let chosen = chosen_positions(i, n);

    var sums = T4();
    for (var down = 0u; down < params.turns_y; down++) {
        let row = windows_over(y + params.padding_y, down, params.stride_y, params.dilation_y, params.reach_y, params.rows);
        for (var across = 0u; across < params.turns_x; across++) {
            let column = windows_over(x + params.padding_x, across, params.stride_x, params.dilation_x, params.reach_x, params.columns);
            var took = (row < vec4(params.rows)) & (column < vec4(params.columns));
            if CHOSEN {
                let p = select(vec4(0u), chosen + row * params.chosen_down + column * params.chosen_across, took);
                let places = vec4(chosen_read(p.x), chosen_read(p.y), chosen_read(p.z), chosen_read(p.w));
                took &= places == vec4<i32>(y * params.width + x);
            }
            let p = select(vec4(0u), slopes + row * params.slopes_down + column * params.slopes_across, took);
            sums += select(T4(), T4(slopes_read(p.x), slopes_read(p.y), slopes_read(p.z), slopes_read(p.w)), took);
        }
    }
    store4(i, n, sums);
}
