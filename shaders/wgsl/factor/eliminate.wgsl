// Takes a multiple of row `step` from each row below it, and leaves the multiple in that column.
//
// Work:    a thread per row
// Prelude: THREADS, T, entry.wgsl, a_get, a_set

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let number = group_index(id) * THREADS + thread;
    if number >= params.count {
        return;
    }
    let row = remainder(number, params.rows);
    if row <= params.step {
        return;
    }
    let own = number * params.cols;
    let pivot_row = (number - row + params.step) * params.cols;
    let pivot = a_get(pivot_row + params.step);
    var multiple = a_get(own + params.step);
    if size_of(pivot) != T(0) {
        multiple = over(multiple, pivot);
    }
    a_set(own + params.step, multiple);
    for (var column = params.step + 1u; column < params.cols; column++) {
        a_set(own + column, a_get(own + column) - times(multiple, a_get(pivot_row + column)));
    }
}
