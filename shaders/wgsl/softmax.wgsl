
// Softmax or its logarithm, as the op of rows.wgsl.
//
// Prelude:  LOG, lowest, exponential, logarithm, pinned
// Numerics: a summary is (m, the sum of exp(x - m)), where m is the largest x so far. It starts
//           finite, so that a row may open with -inf. A NaN spreads through the sum.

fn nothing() -> Partial {
    return Partial(lowest(), T(), T(), T());
}

fn observe(summary: Partial, x: T4, n: u32) -> Partial {
    let largest = max(summary.x, max(max(x.x, x.y), max(x.z, x.w)));
    let earlier = summary.y * exponential(summary.x - largest);
    return Partial(largest, earlier + sum_of(exponential4(x - largest), n), T(), T());
}

fn combine(a: Partial, b: Partial) -> Partial {
    let largest = max(a.x, b.x);
    let sum = a.y * exponential(a.x - largest) + b.y * exponential(b.x - largest);
    return Partial(largest, sum, T(), T());
}

fn prepare(summary: Partial) -> vec2<T> {
    if LOG {
        return vec2(summary.x, logarithm(summary.y));
    }
    return vec2(summary.x, T(1) / summary.y);
}

fn finish(x: T4, prepared: vec2<T>) -> T4 {
    if LOG {
        // Regrouped, a large maximum would swallow the logarithm.
        return pinned4(x - prepared.x) - prepared.y;
    }
    return exponential4(x - prepared.x) * prepared.y;
}
