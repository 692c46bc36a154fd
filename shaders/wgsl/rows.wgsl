// Summarises each row of [rows, cols], then rewrites it in the light of its summary.
//
// Work:    a team per part of a row; member t takes quads t, t + TEAM, ... An ordinary row is one
//          part, done in one pass. A LONG row takes two: rows_summarise.wgsl, and then this one.
// Prelude: THREADS, a team file, rows_summary.wgsl, LONG, summaries_read4, store4,
//          and from the op: prepare, finish

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3<u32>, invocation: Invocation) {
    let thread = seat_of(invocation);
    let team = team_index(id, thread);
    if team >= params.teams {
        return;
    }
    let member = thread % TEAM;
    let part = part_of(team);

    var own = nothing();
    if LONG {
        let first = team - remainder(team, params.parts);
        for (var other = member; other < params.parts.size; other += TEAM) {
            own = combine(own, summaries_read4((first + other) * 4u));
        }
    } else {
        own = summarise(part, member);
    }
    let summary = prepare(team_combine(own, member));

    for (var i = part.first + member * 4u; i < part.end; i += TEAM * 4u) {
        let n = min(part.end - i, 4u);
        store4(i, n, finish(load4(i, n), summary));
    }
}
