
// A workgroup as one team, which combines its members' results with one barrier and shuffles.
// Each subgroup works out the total for itself, so its width and its place do not matter.
//
// Prelude: THREADS and TEAM (one power of two), Partial (32-bit numbers), combine (commutative)

var<workgroup> team_partials: array<Partial, THREADS>;

fn team_index(id: vec3<u32>, thread: u32) -> u32 {
    return group_index(id);
}

// Every member calls it once, and gets the total.
fn team_combine(own: Partial, member: u32) -> Partial {
    team_partials[member] = own;
    workgroupBarrier();
    // Counted, since some drivers report a wider subgroup than they run.
    let width = subgroupAdd(1u);
    let lane = subgroupExclusiveAdd(1u);
    var total = team_partials[lane];
    for (var i = lane + width; i < THREADS; i += width) {
        total = combine(total, team_partials[i]);
    }
    for (var reach = 1u; reach < min(THREADS, 128u); reach *= 2u) {
        let other = subgroupShuffleXor(total, reach);
        if reach < width {
            total = combine(total, other);
        }
    }
    return total;
}
