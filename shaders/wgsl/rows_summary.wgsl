
// What both passes over rows share.
//
// Prelude: T (a float), ALIGNED, load4, and from the op: nothing, observe, combine

alias Partial = vec4<T>;

// The distance over which a thread observes quads in a row, which bounds the rounding error.
const RUN = 32u * TEAM * 4u;

// The flat indices of a part of a row.
struct Part { first: u32, end: u32 }

fn part_of(team: u32) -> Part {
    let row = quotient(team, params.parts) * params.cols;
    let first = remainder(team, params.parts) * params.part_len;
    return Part(row + first, row + min(first + params.part_len, params.cols));
}

// The elements of the quad at `i` that lie before `end`.
fn quad_len(i: u32, end: u32) -> u32 {
    return select(min(end - i, 4u), 4u, ALIGNED);
}

fn summarise(part: Part, member: u32) -> Partial {
    var summary = nothing();
    for (var first = part.first + member * 4u; first < part.end; first += RUN) {
        var run = nothing();
        for (var i = first; i < min(first + RUN, part.end); i += TEAM * 4u) {
            let n = quad_len(i, part.end);
            run = observe(run, load4(i, n), n);
        }
        if params.cols > RUN {
            run = combine(summary, run);
        }
        summary = run;
    }
    return summary;
}

// The sum of the first `n` lanes.
fn sum_of(quad: T4, n: u32) -> T {
    let kept = select(T4(), quad, vec4(0u, 1u, 2u, 3u) < vec4(n));
    return (kept.x + kept.y) + (kept.z + kept.w);
}
