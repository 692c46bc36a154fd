// As rows.wgsl, for rows that fit a team's registers, so that each is read once.
//
// Work:    a team per row; member t holds quads t, t + TEAM, ..., up to HELD of them.
// Prelude: THREADS, HELD, a team file, rows_summary.wgsl, store4, and from the op: prepare, finish

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3<u32>, invocation: Invocation) {
    let thread = seat_of(invocation);
    let team = team_index(id, thread);
    if team >= params.teams {
        return;
    }
    let member = thread % TEAM;
    let first = team * params.cols;
    let last = (params.cols - 1u) & ~3u;

    // Quads past the row repeat its last, so that no test stands between the loads.
    var held: array<T4, HELD>;
    for (var h = 0u; h < HELD; h++) { // unrolled
        let column = min((h * TEAM + member) * 4u, last);
        held[h] = load4(first + column, quad_len(column, params.cols));
    }
    var own = nothing();
    for (var h = 0u; h < HELD; h++) { // unrolled
        let column = (h * TEAM + member) * 4u;
        if column <= last {
            own = observe(own, held[h], quad_len(column, params.cols));
        }
    }
    let summary = prepare(team_combine(own, member));
    for (var h = 0u; h < HELD; h++) { // unrolled
        let column = (h * TEAM + member) * 4u;
        if column <= last {
            store4(first + column, quad_len(column, params.cols), finish(held[h], summary));
        }
    }
}
