// Finds where the extreme of each part of [outer, len, inner] lies along the middle axis: the first
// NaN, else the first largest or smallest.
//
// Work:    a team per element of [outer, parts, inner]. The first pass chooses among all `len`
//          places, and each later one among the `entrants` that won in the pass before.
// Prelude: THREADS, a team file, T, LARGEST, FIRST, less, differ, to_result, load, store,
//          entrants_read

struct Partial { value: T, place: u32 }

fn combine(a: Partial, b: Partial) -> Partial {
    let a_nan = differ(a.value, a.value);
    let b_nan = differ(b.value, b.value);
    let a_wins = a_nan || select(less(a.value, b.value), less(b.value, a.value), LARGEST);
    let b_wins = b_nan || select(less(b.value, a.value), less(a.value, b.value), LARGEST);
    if select(a_wins, a.place < b.place, a_wins == b_wins) {
        return a;
    }
    return b;
}

fn entrant(outer: u32, number: u32, column: u32) -> Partial {
    var place = number;
    if !FIRST {
        place = entrants_read((outer * params.entrants + number) * params.inner.size + column);
    }
    return Partial(load((outer * params.len + place) * params.inner.size + column), place);
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3<u32>, invocation: Invocation) {
    let thread = seat_of(invocation);
    let team = team_index(id, thread);
    if team >= params.teams {
        return;
    }
    let member = thread % TEAM;
    let column = remainder(team, params.inner);
    let part = quotient(team, params.inner);
    let outer = quotient(part, params.parts);
    let first = remainder(part, params.parts) * params.part_len;
    let end = min(first + params.part_len, params.entrants);

    // Meeting an entrant twice is harmless, so every member can start from the first.
    var best = entrant(outer, first, column);
    for (var number = first + member; number < end; number += TEAM) {
        best = combine(best, entrant(outer, number, column));
    }
    best = team_combine(best, member);
    if member == 0u {
        store(team, to_result(best.place));
    }
}
