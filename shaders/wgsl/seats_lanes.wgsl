
// Seats a workgroup's threads so that each team is a run of lanes in one subgroup. WGSL promises
// nothing about which threads those are, so a thread's own index plays no part.
//
// Prelude: TEAM

struct Invocation {
    @builtin(subgroup_id) subgroup: u32,
    @builtin(num_subgroups) subgroups: u32,
    @builtin(subgroup_invocation_id) lane: u32,
}

// The subgroups take teams in turn, since some drivers report a wider subgroup than they run.
fn seat_of(invocation: Invocation) -> u32 {
    let team = invocation.lane / TEAM * invocation.subgroups + invocation.subgroup;
    return team * TEAM + invocation.lane % TEAM;
}
