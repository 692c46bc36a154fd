
// A workgroup as one team, which combines its members' results as a tree in workgroup memory.
//
// Prelude: THREADS and TEAM (one power of two), Partial, combine

var<workgroup> team_partials: array<Partial, THREADS>;

fn team_index(id: vec3<u32>, thread: u32) -> u32 {
    return group_index(id);
}

// Every member calls it once, and gets the total.
fn team_combine(own: Partial, member: u32) -> Partial {
    team_partials[member] = own;
    workgroupBarrier();
    for (var reach = THREADS / 2u; reach > 0u; reach /= 2u) {
        if member < reach {
            team_partials[member] = combine(team_partials[member], team_partials[member + reach]);
        }
        workgroupBarrier();
    }
    return team_partials[0];
}
