
// Layer or RMS normalisation, as the op of rows.wgsl. The operand is the lane.
//
// Prelude:  CENTER, root_epsilon, square_root, pinned
// Numerics: a summary is (count, mean, the sum of squares about the mean, scale), merged as by Chan,
//           Golub and LeVeque, so a large mean cancels nothing and a constant row gives exact
//           zeros. Without CENTER the mean is zero. The scale is the power of two that brings the
//           largest element near 1, so no square overflows or vanishes.

fn nothing() -> Partial {
    return Partial(T(), T(), T(), operand_unit(root_epsilon()));
}

// The same summary at `scale`, if that is smaller than its own.
fn rescaled(summary: Partial, scale: T) -> Partial {
    let smaller = min(summary.w, scale);
    let ratio = smaller * operand_unit(summary.w);
    return Partial(summary.x, summary.y * ratio, summary.z * ratio * ratio, smaller);
}

fn observe(summary: Partial, x: T4, n: u32) -> Partial {
    let sizes = max(abs(x.xy), abs(x.zw));
    let a = rescaled(summary, operand_unit(max(sizes.x, sizes.y)));
    let count = a.x + T(n);
    let start = select(T(), select(a.y, x.x * a.w, a.x == T()), CENTER);
    let gaps = pinned4(x * a.w - start);
    let shift = select(T(), sum_of(gaps, n) * (T(1) / count), CENTER);
    return Partial(count, start + shift, a.z + sum_of(gaps * (gaps - shift), n), a.w);
}

fn combine(first: Partial, second: Partial) -> Partial {
    let a = rescaled(first, second.w);
    let b = rescaled(second, first.w);
    let count = a.x + b.x;
    if !CENTER {
        return Partial(count, T(), a.z + b.z, a.w);
    }
    let share = select(b.x / max(count, T(1)), T(1), a.x == T());
    let gap = pinned(b.y - a.y);
    return Partial(count, a.y + gap * share, a.z + b.z + (gap * a.x) * (gap * share), a.w);
}

fn prepare(summary: Partial) -> vec3<T> {
    // However small its scale, a constant row is not divided by zero.
    let margin = max(root_epsilon() * summary.w, min(root_epsilon(), 1e-18));
    return vec3(summary.w, summary.y, T(1) / square_root(summary.z / summary.x + margin * margin));
}

fn finish(x: T4, prepared: vec3<T>) -> T4 {
    return pinned4(x * prepared.x - prepared.y) * prepared.z;
}
