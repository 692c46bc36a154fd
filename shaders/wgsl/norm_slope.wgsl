// The gradient of layer or RMS normalisation, with respect to its input x.
//
// Work:     a team per row, which reads it twice; member t takes quads t, t + TEAM, ...
// Prelude:  THREADS, a team file, T, CENTER, WEIGHED, ALIGNED, epsilon, square_root, pinned, x_at4,
//           slopes_at4, weight_at4, means_read, store4
// Numerics: x is measured from its mean, so the sums cancel nothing. They are of that gap, its
//           square, the slope, and the slope times the gap.

alias Partial = vec4<T>;

// The distance over which a thread adds quads in a row, which bounds the rounding error.
const RUN = 32u * TEAM * 4u;

fn combine(a: Partial, b: Partial) -> Partial {
    return a + b;
}

fn weighed_slopes(i: u32, n: u32) -> T4 {
    if WEIGHED {
        return pinned4(slopes_at4(i, n) * weight_at4(i, n));
    }
    return slopes_at4(i, n);
}

fn sum_of(quad: T4, n: u32) -> T {
    let kept = select(T4(), quad, vec4(0u, 1u, 2u, 3u) < vec4(n));
    return (kept.x + kept.y) + (kept.z + kept.w);
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3<u32>, invocation: Invocation) {
    let thread = seat_of(invocation);
    let row = team_index(id, thread);
    if row >= params.teams {
        return;
    }
    let member = thread % TEAM;
    let first = row * params.cols + member * 4u;
    let end = (row + 1u) * params.cols;
    let mean = means_read(row);

    var own = Partial();
    for (var start = first; start < end; start += RUN) {
        var run = Partial();
        for (var i = start; i < min(start + RUN, end); i += TEAM * 4u) {
            let n = select(min(end - i, 4u), 4u, ALIGNED);
            let gaps = pinned4(x_at4(i, n) - mean);
            let slopes = weighed_slopes(i, n);
            run += Partial(sum_of(gaps, n), sum_of(gaps * gaps, n), sum_of(slopes, n), sum_of(slopes * gaps, n));
        }
        own += run;
    }
    let means = team_combine(own, member) / T(params.cols);
    let drift = select(T(), means.x, CENTER);
    let mean_slope = select(T(), means.z, CENTER);
    let scale = T(1) / square_root(max(means.y - drift * drift, T()) + epsilon());
    let along = pinned(pinned((means.w - drift * mean_slope) * scale) * scale);

    for (var i = first; i < end; i += TEAM * 4u) {
        let n = select(min(end - i, 4u), 4u, ALIGNED);
        let gaps = pinned4(x_at4(i, n) - mean) - drift;
        store4(i, n, pinned4(weighed_slopes(i, n) - mean_slope - gaps * along) * scale);
    }
}
