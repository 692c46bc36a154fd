// Applies a reflection's adjoint to columns, or the reflection itself to rows from the right.
//
// Work:    a team per line
// Prelude: THREADS, TEAM, T, entry.wgsl, a team, and `entries` for a, vectors and taus

alias Partial = Entry;

fn combine(a: Partial, b: Partial) -> Partial {
    return a + b;
}

fn sided(entry: Entry) -> Entry {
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
    let which = quotient(number, params.lines);
    let line = params.first_line + remainder(number, params.lines);
    let first = which * rows * params.cols + line * params.line_stride;
    let place = which * params.reflections + params.place;
    var own = Entry();
    for (var i = params.start + member; i < rows; i += TEAM) {
        own += times(conjugate(sided(vectors_get(place * rows + i))), a_get(first + i * params.along_stride));
    }
    let share = times(conjugate(sided(taus_get(place))), team_combine(own, member));
    for (var i = params.start + member; i < rows; i += TEAM) {
        let p = first + i * params.along_stride;
        a_set(p, a_get(p) - times(share, sided(vectors_get(place * rows + i))));
    }
}
