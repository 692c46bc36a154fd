// Functions that read the same in both float lanes: `T` stands for f32 or f64.
//
// Drivers may assume that no float is NaN or infinite, and may regroup sums. So special values are
// tested and made by their bits, and nothing here relies on the rounding error of a sum.

fn neg_T(x: T) -> T {
    return with_sign_T(x, !is_negative_T(x));
}

fn abs_T(x: T) -> T {
    return with_sign_T(x, false);
}

fn eq_T(a: T, b: T) -> bool {
    return (a == b) & !unordered_T(a, b);
}

fn ne_T(a: T, b: T) -> bool {
    return !eq_T(a, b);
}

fn lt_T(a: T, b: T) -> bool {
    return (a < b) & !unordered_T(a, b);
}

fn le_T(a: T, b: T) -> bool {
    return (a <= b) & !unordered_T(a, b);
}

fn max_T(a: T, b: T) -> T {
    return nan_if_T(unordered_T(a, b), max(a, b));
}

fn min_T(a: T, b: T) -> T {
    return nan_if_T(unordered_T(a, b), min(a, b));
}

fn is_below_zero_T(x: T) -> bool {
    return is_negative_T(x) & !is_zero_T(x);
}

// Horner's rule: `high * x^4 + c.x * x^3 + ... + c.w`.
fn horner_T(x: T, high: T, c: vec4<T>) -> T {
    return (((high * x + c.x) * x + c.y) * x + c.z) * x + c.w;
}

// A root moves by half of its error as a quotient, and by a little less so as never to meet a tie.
fn sqrt_T(x: T) -> T {
    let root = select(corrected_T(x, sqrt(x), sqrt(x), 0.49999997), x, is_zero_T(x) | !is_finite_T(x));
    return nan_if_T(is_below_zero_T(x), root);
}

fn expm1_T(x: T) -> T {
    return select(exp_T(x) - 1.0, expm1_near_zero_T(x), lt_T(abs(x), 0.35));
}

// log(1 + x) for 1 + x between sqrt(1/2) and sqrt(2), as 2 atanh(x / (2 + x)).
fn log1p_near_zero_T(x: T) -> T {
    let s = x / (2.0 + x);
    return x - s * (x - 2.0 * s * s * atanh_tail_T(s * s));
}

// The logarithm of a positive finite `x` as (n, r), meaning n log(2) + r.
fn log_parts_T(x: T) -> vec2<T> {
    let parts = split_T(x);
    let centred = select(parts, vec2(parts.x * 0.5, parts.y + 1.0), parts.x > 1.4142135623730951);
    return vec2(centred.y, log1p_near_zero_T(pinned_T(centred.x - 1.0)));
}

// Replaces `y`, the logarithm of `x`, where `x` is not positive and finite.
fn log_edges_T(x: T, y: T) -> T {
    let limit = infinity_if_T(is_zero_T(x) | !is_finite_T(x), is_zero_T(x), y);
    return nan_if_T(is_nan_T(x) | is_below_zero_T(x), limit);
}

fn log_T(x: T) -> T {
    let parts = log_parts_T(x);
    return log_edges_T(x, parts.x * 0.6931471805599453 + parts.y);
}

fn log2_T(x: T) -> T {
    let parts = log_parts_T(x);
    return log_edges_T(x, parts.x + parts.y * 1.4426950408889634);
}

fn log1p_T(x: T) -> T {
    return select(log_T(1.0 + x), log1p_near_zero_T(x), lt_T(abs(x), 0.29));
}

// sin(|x| + quarters * pi / 2).
fn turned_sin_T(x: T, quarters: u32) -> T {
    let size = abs(x);
    let reduced = select(quarter_turns_T(x), vec2(size, 0.0), size < 0.78);
    let quadrant = u32(reduced.y) + quarters;
    let y = select(sin_near_zero_T(reduced.x), cos_near_zero_T(reduced.x), (quadrant & 1u) != 0u);
    return select(y, -y, (quadrant & 2u) != 0u);
}

fn sin_T(x: T) -> T {
    let y = turned_sin_T(x, 0u);
    return nan_if_T(!is_finite_T(x), with_sign_T(y, is_negative_T(x) != is_negative_T(y)));
}

fn cos_T(x: T) -> T {
    return nan_if_T(!is_finite_T(x), turned_sin_T(x, 1u));
}

fn tanh_T(x: T) -> T {
    return nan_if_T(is_nan_T(x), tanh_of_number_T(x));
}

fn erf_T(x: T) -> T {
    return nan_if_T(is_nan_T(x), erf_of_number_T(x));
}

fn gelu_T(x: T) -> T {
    return x * (0.5 + 0.5 * erf_of_number_T(x * 0.7071067811865476));
}

fn sigmoid_T(x: T) -> T {
    let small = exp_T(with_sign_T(x, true));
    return nan_if_T(unordered_T(x, x), select(T(1), small, is_negative_T(x)) / (small + 1.0));
}

fn gelu_tanh_T(x: T) -> T {
    let t = clamp(x, -16.0, 16.0);
    return x * (0.5 + 0.5 * tanh_of_number_T(t * (0.7978845608028654 + 0.035677408136300125 * t * t)));
}

fn atan2_T(y: T, x: T) -> T {
    let small = min(abs(x), abs(y));
    let large = max(abs(x), abs(y));
    var ratio = select(div_T(small, large), T(0), is_zero_T(large) | !is_finite_T(large));
    ratio = select(ratio, T(1), !is_finite_T(small));
    let past_eighth = ratio > 0.41421356237309503;
    let t = select(ratio, (ratio - 1.0) / (ratio + 1.0), past_eighth);
    var angle = t + t * t * t * atan_tail_T(t * t);
    angle = select(angle, 0.7853981633974483 + angle, past_eighth);
    angle = select(angle, 1.5707963267948966 - angle, abs(y) > abs(x));
    angle = select(angle, 3.141592653589793 - angle, is_negative_T(x));
    return nan_if_T(unordered_T(x, y), with_sign_T(angle, is_negative_T(y)));
}

fn pow_T(x: T, y: T) -> T {
    let base = abs_T(x);
    let whole = floor(y) == y;
    let odd = whole & (floor(y * 0.5) != y * 0.5) & is_finite_T(y);
    var size = power_T(base, y);
    let extreme = is_zero_T(x) | !is_finite_T(x) | !is_finite_T(y);
    let grows = (base > 1.0) != is_negative_T(y);
    size = infinity_if_T(extreme & grows, false, select(size, T(0), extreme));
    size = select(size, T(1), base == 1.0);
    let undefined = unordered_T(x, y) | (is_below_zero_T(x) & is_finite_T(x) & !whole);
    let signed_size = nan_if_T(undefined, with_sign_T(size, odd & is_negative_T(x)));
    return select(signed_size, T(1), is_zero_T(y) | eq_T(x, 1.0));
}

// C's `fmod`, which is exact. WGSL's `%` rounds the quotient first.
fn fmod_T(a: T, b: T) -> T {
    let undefined = !is_finite_T(a) | is_nan_T(b) | is_zero_T(b);
    var rest = a;
    if !undefined & is_finite_T(b) & !is_smaller_T(a, b) {
        rest = with_sign_T(reduce_modulo_T(a, b), is_negative_T(a));
    }
    return nan_if_T(undefined, rest);
}

fn rem_T(a: T, b: T) -> T {
    let rest = fmod_T(a, b);
    let crosses = !is_zero_T(rest) & (is_negative_T(rest) != is_negative_T(b));
    return nan_if_T(is_nan_T(rest), with_sign_T(select(rest, rest + b, crosses), is_negative_T(b)));
}

fn floor_div_T(a: T, b: T) -> T {
    let rest = fmod_T(a, b);
    let negative = is_negative_T(a) != is_negative_T(b);
    // `a - rest` is a multiple of `b`, so rounding undoes the division's error.
    let truncated = select(round_T(div_T(pinned_T(a - rest), b)), T(0), is_smaller_T(a, b));
    let quotient = with_sign_T(truncated - T(negative & !is_zero_T(rest)), negative);
    let unbounded = is_zero_T(b) & !is_zero_T(a) & !is_nan_T(a);
    return infinity_if_T(unbounded, negative, nan_if_T(is_nan_T(rest), quotient));
}

fn i32_from_T(x: T) -> i32 {
    let inside = i32(clamp(select(x, T(0), x >= 2147483648.0), -2147483648.0, 2147483648.0));
    return select(select(inside, 2147483647, x >= 2147483648.0), 0, is_nan_T(x));
}

fn u32_from_T(x: T) -> u32 {
    let inside = u32(max(select(x, T(0), x >= 4294967296.0), 0.0));
    return select(select(inside, 0xffffffffu, x >= 4294967296.0), 0u, is_nan_T(x));
}

fn pair_from_T(x: T) -> vec2<u32> {
    let size = abs(x);
    let high = floor(size * 0x1p-32);
    let inside = negate_pair_if(is_negative_T(x), vec2(u32(size - high * 0x1p32), u32(high)));
    let limit = select(vec2(0xffffffffu, 0x7fffffffu), vec2(0u, 0x80000000u), is_negative_T(x));
    return select(select(inside, limit, size >= 0x1p63), vec2(0u), is_nan_T(x));
}
