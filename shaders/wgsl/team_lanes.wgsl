// Teams that are parts of a subgroup, which combine their members' results by shuffles alone.
//
// Prelude: THREADS, TEAM (a power of two, at most the narrowest subgroup), Partial (32-bit
//          numbers), combine (commutative), and threads seated by seats_lanes.wgsl

fn team_index(id: vec3<u32>, thread: u32) -> u32 {
    return group_index(id) * (THREADS / TEAM) + thread / TEAM;
}

// Every member calls it once, and gets the total.
fn team_combine(own: Partial, member: u32) -> Partial {
    var total = own;
    for (var reach = 1u; reach < TEAM; reach *= 2u) {
        total = combine(total, subgroupShuffleXor(total, reach));
    }
    return total;
}
