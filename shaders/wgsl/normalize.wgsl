
// Layer or RMS normalisation, as the op of rows.wgsl.
//
// Prelude:  CENTER, epsilon, square_root
// Numerics: a summary is (count, mean, the sum of squares about the mean), merged as by Chan,
//           Golub and LeVeque, so a large mean cancels nothing and a constant row gives exact
//           zeros. Without CENTER the mean is zero.

fn nothing() -> Partial {
    return Partial();
}

fn observe(summary: Partial, x: T4, n: u32) -> Partial {
    let mean = select(T(), x.x + sum_of(x - x.x, n) / T(n), CENTER);
    let centered = x - mean;
    return combine(summary, Partial(T(n), mean, sum_of(centered * centered, n)));
}

fn combine(a: Partial, b: Partial) -> Partial {
    let count = a.x + b.x;
    if !CENTER {
        return Partial(count, T(), a.z + b.z);
    }
    let share = select(b.x / max(count, T(1)), T(1), a.x == T());
    let gap = b.y - a.y;
    return Partial(count, a.y + gap * share, a.z + b.z + (gap * a.x) * (gap * share));
}

fn prepare(summary: Partial) -> vec2<T> {
    return vec2(summary.y, T(1) / square_root(summary.z / summary.x + epsilon()));
}

fn finish(x: T4, prepared: vec2<T>) -> T4 {
    return (x - prepared.x) * prepared.y;
}
