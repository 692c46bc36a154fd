// Entry `step` of each eigenvector of an upper triangle, from the entries after it.
//
// Work:    a thread per vector, which is a row of the result
// Prelude: THREADS, T, entry.wgsl, eps, `entries` for a and vectors

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let number = group_index(id) * THREADS + thread;
    if number >= params.count {
        return;
    }
    let n = params.cols;
    let own = remainder(number, params.rows);
    let top = number - own;
    let row = (top + params.step) * n;
    if own <= params.step {
        vectors_set(number * n + params.step, from_real(select(T(0), T(1), own == params.step)));
        return;
    }
    var sum = Entry();
    for (var i = params.step + 1u; i <= own; i++) {
        sum -= times(a_get(row + i), vectors_get(number * n + i));
    }
    let gap = a_get(row + params.step) - a_get(number * n + own);
    let entry = over(sum, select(gap, from_real(eps()), size_of(gap) < eps()));
    vectors_set(number * n + params.step, entry);
    // With eigenvalues that repeat, each step can multiply by 1 / eps.
    if size_of(entry) * eps() > T(1) {
        for (var i = params.step; i <= own; i++) {
            vectors_set(number * n + i, shrunk(vectors_get(number * n + i), size_of(entry)));
        }
    }
}
