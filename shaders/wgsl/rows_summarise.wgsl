// The first pass over long rows: writes the summary of each part.
//
// Work:    as rows.wgsl
// Prelude: THREADS, a team file, rows_summary.wgsl, summaries_write4

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3<u32>, invocation: Invocation) {
    let thread = seat_of(invocation);
    let team = team_index(id, thread);
    if team >= params.teams {
        return;
    }
    let member = thread % TEAM;
    let summary = team_combine(summarise(part_of(team), member), member);
    if member == 0u {
        summaries_write4(team * 4u, summary);
    }
}
