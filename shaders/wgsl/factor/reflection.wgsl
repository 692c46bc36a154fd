// Makes the reflection that turns a line of the matrix, from entry `start` on, into a real number
// and zeros. Only that number is stored in the line.
//
// Work:    a team per matrix
// Prelude: THREADS, TEAM, T, entry.wgsl, a team, root, tiny, and `entries` for a, vectors and taus

alias Partial = vec4<T>;

fn combine(a: Partial, b: Partial) -> Partial {
    return a + b;
}

// A row is reflected from the right, and so by its conjugate.
fn along(first: u32, i: u32) -> Entry {
    let entry = a_get(first + i * params.along_stride);
    return select(entry, conjugate(entry), params.from_right != 0u);
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let number = team_index(id, thread);
    if number >= params.count {
        return;
    }
    let member = thread % TEAM;
    let rows = params.rows.size;
    let first = number * rows * params.cols + params.step * params.line_stride;
    // The head travels with the sum, so that only the member who overwrites it has read it.
    var own = Partial();
    for (var i = params.start + member; i < rows; i += TEAM) {
        let entry = along(first, i);
        own += select(Partial(Entry(), square_of(entry), T(0)), Partial(entry, entry.y * entry.y, T(0)), i == params.start);
    }
    let sums = team_combine(own, member);
    var beta = sums.x;
    var tau = Entry();
    var scale = Entry();
    if sums.z > tiny() {
        beta = root(sums.z + sums.x * sums.x) * select(T(-1), T(1), sums.x < T(0));
        tau = shrunk(from_real(beta) - sums.xy, beta);
        scale = over(from_real(T(1)), sums.xy - from_real(beta));
    }
    let place = number * params.reflections + params.place;
    for (var i = member; i < rows; i += TEAM) {
        var entry = from_real(select(T(0), T(1), i == params.start));
        if i > params.start {
            entry = times(along(first, i), scale);
        }
        vectors_set(place * rows + i, entry);
    }
    if member == 0u {
        taus_set(place, tau);
        if params.start < rows {
            a_set(first + params.start * params.along_stride, from_real(beta));
        }
    }
}
