// Column `step` of Cholesky's factor, in place. Every row works out the pivot for itself, so the
// pivot's own row waits a step to store it.
//
// Work:    a thread per row
// Prelude: THREADS, T, entry.wgsl, a_get, a_set, root

// Entry `column` of the row that starts at `own`, less what the earlier columns account for.
fn residual(own: u32, pivot_row: u32, column: u32) -> Entry {
    var rest = a_get(own + column);
    for (var k = 0u; k < column; k++) {
        rest -= times(a_get(own + k), conjugate(a_get(pivot_row + k)));
    }
    return rest;
}

fn pivot_of(own: u32, column: u32) -> T {
    let square = residual(own, own, column).x;
    return root(select(T(0), square, square > T(0)));
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let number = group_index(id) * THREADS + thread;
    if number >= params.count {
        return;
    }
    let n = params.rows.size;
    let row = remainder(number, params.rows);
    let own = number * n;
    if row > params.step {
        let pivot_row = (number - row + params.step) * n;
        a_set(own + params.step, shrunk(residual(own, pivot_row, params.step), pivot_of(pivot_row, params.step)));
    } else if row + 1u == params.step || row + 1u == n {
        a_set(own + row, from_real(pivot_of(own, row)));
        for (var column = row + 1u; column < n; column++) {
            a_set(own + column, Entry());
        }
    }
}
