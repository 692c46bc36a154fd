// Solves with a triangle, in place. An upper one is a lower one, read from the end.
//
// Work:    a thread per column of the right side
// Prelude: THREADS, T, entry.wgsl, a_get, a_set, triangle_read

fn triangle_get(start: u32, row: u32, column: u32) -> Entry {
    let p = start + row * params.row_stride + column * params.column_stride;
    if PARTS == 1u {
        return from_real(triangle_read(p));
    }
    return Entry(triangle_read(p), triangle_read(p + params.part_stride));
}

fn place(turn: u32) -> u32 {
    return select(turn, params.rows.size - 1u - turn, params.upper != 0u);
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let number = group_index(id) * THREADS + thread;
    if number >= params.count {
        return;
    }
    let which = quotient(number, params.columns);
    let start = which * params.matrix_stride;
    let own = which * params.rows.size * params.cols + remainder(number, params.columns);
    for (var turn = 0u; turn < params.rows.size; turn++) {
        let row = place(turn);
        var rest = a_get(own + row * params.cols);
        for (var earlier = 0u; earlier < turn; earlier++) {
            rest -= times(triangle_get(start, row, place(earlier)), a_get(own + place(earlier) * params.cols));
        }
        if params.unit == 0u {
            rest = over(rest, triangle_get(start, row, row));
        }
        a_set(own + row * params.cols, rest);
    }
}
