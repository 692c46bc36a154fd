// Reduces each part of each row of [rows, len] to one element of [rows, parts].
//
// Work:     a team per part; member t takes quads t, t + TEAM, ...
// Prelude:  THREADS, a team file, T, identity, combine, to_total, from_total, load4, store
// Numerics: parts are short, so passes, members, runs and lanes make the sum a tree.

alias Partial = T;

const RUN = 32u;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3<u32>, invocation: Invocation) {
    let thread = seat_of(invocation);
    let team = team_index(id, thread);
    if team >= params.teams {
        return;
    }
    let member = thread % TEAM;
    let row = quotient(team, params.parts) * params.len;
    let first = remainder(team, params.parts) * params.part_len;
    let end = row + min(first + params.part_len, params.len);

    var totals = T4(identity(), identity(), identity(), identity());
    for (var start = row + first + member * 4u; start < end; start += RUN * TEAM * 4u) {
        var run = T4(identity(), identity(), identity(), identity());
        let stop = min(start + RUN * TEAM * 4u, end);
        for (var i = start; i < stop; i += TEAM * 4u) {
            let n = min(end - i, 4u);
            var quad = to_total4(load4(i, n));
            if !ALIGNED {
                for (var lane = 0u; lane < 4u; lane++) { // unrolled
                    quad[lane] = select(identity(), quad[lane], lane < n);
                }
            }
            run = combine4(run, quad);
        }
        totals = combine4(totals, run);
    }
    // In order, so that a row of up to four terms gives what a chain of steps would.
    let own = combine(combine(combine(totals[0], totals[1]), totals[2]), totals[3]);
    let total = team_combine(own, member);
    if member == 0u {
        store(team, from_total(total));
    }
}
