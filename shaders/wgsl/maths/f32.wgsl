// What `floats.wgsl` needs to know about f32. The polynomials are near-minimax fits.

// A call is never a constant expression, in which a browser would refuse NaN and infinity.
fn f32_from_bits(bits: u32) -> f32 {
    return bitcast<f32>(bits);
}

// No compiler can regroup arithmetic across this.
fn pinned_f32(x: f32) -> f32 {
    return bitcast<f32>(bitcast<u32>(x) + params.zero);
}

fn magnitude_f32(x: f32) -> u32 {
    return bitcast<u32>(x) & 0x7fffffffu;
}

fn is_nan_f32(x: f32) -> bool {
    return magnitude_f32(x) > 0x7f800000u;
}

fn is_finite_f32(x: f32) -> bool {
    return magnitude_f32(x) < 0x7f800000u;
}

fn is_zero_f32(x: f32) -> bool {
    return magnitude_f32(x) == 0u;
}

fn is_negative_f32(x: f32) -> bool {
    return bitcast<i32>(x) < 0;
}

fn is_smaller_f32(a: f32, b: f32) -> bool {
    return magnitude_f32(a) < magnitude_f32(b);
}

fn unordered_f32(a: f32, b: f32) -> bool {
    return max(magnitude_f32(a), magnitude_f32(b)) > 0x7f800000u;
}

fn with_sign_f32(x: f32, negative: bool) -> f32 {
    return bitcast<f32>(magnitude_f32(x) | select(0u, 0x80000000u, negative));
}

fn nan_if_f32(condition: bool, x: f32) -> f32 {
    return bitcast<f32>(select(bitcast<u32>(x), 0x7fc00000u, condition));
}

fn infinity_if_f32(condition: bool, negative: bool, x: f32) -> f32 {
    return bitcast<f32>(select(bitcast<u32>(x), select(0x7f800000u, 0xff800000u, negative), condition));
}

// A finite |x| as (m, e), meaning m * 2^(e - 150), with bit 23 the highest in m unless x is zero.
fn unpack_f32(x: f32) -> vec2<i32> {
    let subnormal = magnitude_f32(x) < 0x800000u;
    let bits = select(magnitude_f32(x), bitcast<u32>(f32(magnitude_f32(x))), subnormal);
    return vec2(i32((bits & 0x7fffffu) | 0x800000u), i32(bits >> 23u) - select(0, 149, subnormal));
}

// |x| as (m, e), meaning m * 2^e with m in [1, 2).
fn split_f32(x: f32) -> vec2<f32> {
    let parts = unpack_f32(x);
    return vec2(bitcast<f32>(parts.x + 0x3f000000), f32(parts.y - 127));
}

fn trunc_f32(x: f32) -> f32 {
    return trunc(x);
}

fn round_f32(x: f32) -> f32 {
    return round(x);
}

// The normal power of two that brings |x| nearest to [1, 2).
fn f32_unit(x: f32) -> f32 {
    return bitcast<f32>(0x7f000000u - clamp(bitcast<u32>(x) & 0x7f800000u, 0x800000u, 0x7e800000u));
}

// Moves `q`, which is a few ULP from a / b, by `share` of its error. Integers give the remainder
// exactly, where an `fma` might not be fused.
fn corrected_f32(a: f32, b: f32, q: f32, share: f32) -> f32 {
    let bits = bitcast<vec3<u32>>(vec3(a, b, q));
    let e = (bits >> vec3(23u)) & vec3(0xffu);
    let m = (bits & vec3(0x7fffffu)) | vec3(0x800000u);
    let rest = i32((m.x << ((e.x + 150u - e.y - e.z) & 31u)) - m.y * m.z);
    let mantissa = f32(i32(m.z)) + f32(rest) / f32(i32(m.y)) * share;
    let moved = bitcast<f32>(bitcast<u32>(mantissa) + (bits.z & 0xff800000u) - (150u << 23u));
    return select(q, moved, all(e - vec3(1u, 1u, 2u) < vec3(254u, 254u, 252u)));
}

// A GPU multiplies by the reciprocal, which would flush to zero for the largest divisors.
fn div_f32(a: f32, b: f32) -> f32 {
    let scale = select(1.0, 0.25, abs(b) > 0x1p126);
    return corrected_f32(a, b, pinned_f32(a * scale) / pinned_f32(b * scale), 1.0);
}

// Replaces `y`, an exponential of `x`, by zero, infinity or NaN if `beyond`.
fn exp_edges_f32(x: f32, beyond: bool, y: f32) -> f32 {
    let negative_number = bitcast<i32>(x) <= -0x800000;
    let limit = select(max(magnitude_f32(x), 0x7f800000u), 0u, negative_number);
    return bitcast<f32>(select(bitcast<u32>(y), limit, beyond));
}

fn exp_f32(x: f32) -> f32 {
    return exp_edges_f32(x, is_smaller_f32(88.72283, x), exp(x));
}

fn exp2_f32(x: f32) -> f32 {
    let n = clamp(floor(x), -127.0, 127.0);
    let y = select(exp2(x - n), 1.0, x == n) * bitcast<f32>((i32(n) + 127) << 23u);
    return exp_edges_f32(x, !is_smaller_f32(x, 128.0), y);
}

// Three steps of Horner's rule, in units of 2^-32.
fn horner_fixed(x: u32, high: u32, c: vec3<u32>) -> u32 {
    return mul_wide(mul_wide(mul_wide(high, x).y + c.x, x).y + c.y, x).y + c.z;
}

// 2^x - 1 for x below 1, in the same units.
fn exp2_fixed(x: u32) -> u32 {
    let high = horner_fixed(x, 0x16b71u, vec3(0x95f02u, 0x580284u, 0x27609e4u));
    return mul_wide(horner_fixed(x, high, vec3(0xe359754u, 0x3d7f79c2u, 0xb1721811u)), x).y;
}

// x^y for a positive finite x. Fixed point gives it spare digits, so an exact power comes out exact.
fn power_f32(x: f32, y: f32) -> f32 {
    if (y == 2.0) | (y == 3.0) {
        return x * x * select(1.0, x, y == 3.0);
    }
    // Products and a root give a few halves, and nothing on the way overflows.
    let halves = u32(min(2.0 * abs(y), 8.0));
    if (f32(halves) == 2.0 * abs(y)) & (x > 0x1p-30) & (x < 0x1p30) {
        let wanted = (vec4(halves) & vec4(1u, 2u, 4u, 8u)) != vec4(0u);
        let factors = select(vec4(1.0), vec4(sqrt_f32(x), x, x * x, (x * x) * (x * x)), wanted);
        let power = pinned_f32(pinned_f32(factors.x * factors.y) * factors.z) * factors.w;
        return select(power, div_f32(1.0, power), y < 0.0);
    }
    // Of such powers, only those of two are exact.
    if abs(y) >= 128.0 {
        return exp2_f32(pinned_f32(y * log2_f32(x)));
    }
    // One step of Newton's method refines the logarithm of the mantissa.
    let parts = split_f32(x);
    let guess = u32(clamp(log2(parts.x), 0.0, 0.9999999) * 0x1p32);
    let excess = i32((bitcast<u32>(parts.x) << 9u) - exp2_fixed(guess));
    let fraction = select(guess + u32(i32(round(f32(excess) * 1.442695 / parts.x))), 0u, parts.x == 1.0);
    let times = vec2(u32(fract(abs(y)) * 0x1p32), u32(abs(y)));
    let of_fraction = add_pair(mul_wide(times.y, fraction), vec2(mul_wide(times.x, fraction).y, 0u));
    let exponent = negate_pair_if(y < 0.0, add_pair(mul_pair(times, pair_from_i32(i32(parts.y))), of_fraction));
    let mantissa = 0x3f800000u + (((exp2_fixed(exponent.x) >> 8u) + 1u) >> 1u);
    return bitcast<f32>(mantissa) * exp2_f32(f32(i32(exponent.y)));
}

// For |x| up to 0.35.
fn expm1_near_zero_f32(x: f32) -> f32 {
    return x + x * x * horner_f32(x, 1.39274265e-3, vec4(8.36377611e-3, 0.0416665455, 0.166665734, 0.5));
}

// (atanh(s) - s) / s^3 of z = s^2, up to 0.03.
fn atanh_tail_f32(z: f32) -> f32 {
    return horner_f32(z, 0.0968473115, vec4(0.110955247, 0.1428588, 0.199999994, 0.333333333));
}

// (atan(t) - t) / t^3 of z = t^2, up to 0.172.
fn atan_tail_f32(z: f32) -> f32 {
    return horner_f32(z, -0.0645159726, vec4(0.107436316, -0.142639464, 0.199995402, -0.333333318));
}

fn sin_near_zero_f32(x: f32) -> f32 {
    return x * horner_f32(x * x, 1.0 / 362880, vec4(-1.0 / 5040, 1.0 / 120, -1.0 / 6, 1.0));
}

fn cos_near_zero_f32(x: f32) -> f32 {
    return horner_f32(x * x, 1.0 / 40320, vec4(-1.0 / 720, 1.0 / 24, -0.5, 1.0));
}

// |x|, at least 1/2, as (r, q), meaning r + q pi / 2 and whole turns. Integers carry the product
// of the mantissa and the 96 bits of 1 / (2 pi) that matter at this exponent.
fn quarter_turns_f32(x: f32) -> vec2<f32> {
    let mantissa = (magnitude_f32(x) & 0x7fffffu) | 0x800000u;
    let start = (magnitude_f32(x) >> 23u) - 118u;
    var words = vec4(0u, 0x28be60dbu, 0x9391054au, 0x7f09d5f4u);
    words = select(words, vec4(words.yzw, 0x7d4d3770u), start >= 32u);
    words = select(words, vec4(words.yzw, 0x36d8a566u), start >= 64u);
    words = select(words, vec4(words.yzw, 0x4f10e410u), start >= 96u);
    words = select(words, vec4(words.yzw, 0x7f9458eau), start >= 128u);
    let shift = vec3(start & 31u);
    let window = (words.xyz << shift) | ((words.yzw >> vec3(1u)) >> (31u - shift));
    let ends = vec2(mul_wide(mantissa, window.z).y, mantissa * window.x);
    let turns = add_pair(mul_wide(mantissa, window.y), ends);
    let quadrant = (turns.y + 0x20000000u) >> 30u;
    let rest = f32_from_pair(vec2(turns.x, turns.y - (quadrant << 30u)));
    return vec2(rest * (6.283185307179586 * 0x1p-64), f32(quadrant));
}

// WGSL's own `tanh` overflows on some drivers.
fn tanh_of_number_f32(x: f32) -> f32 {
    let t = clamp(x, -9.0, 9.0);
    let z = t * t;
    let p = horner_f32(z, 1.3354674e-8, vec4(2.0609094e-5, 3.495589e-3, 0.13381027, 1.0));
    let q = horner_f32(z, 7.776564e-7, vec4(3.285636e-4, 0.025876986, 0.46714342, 1.0));
    return saturated_f32(t * p / q, x, abs(x) >= 9.0);
}

fn erf_of_number_f32(x: f32) -> f32 {
    let t = clamp(x, -3.9, 3.9);
    let z = t * t;
    let p = horner_f32(z, 2.0664672e-6 * z + 2.85063e-4, vec4(3.7383814e-3, 0.05266819, 0.18966764, 1.1283791));
    let q = horner_f32(z, 3.827e-5 * z + 1.1573847e-3, vec4(0.014914348, 0.1138193, 0.50142133, 1.0));
    return saturated_f32(t * p / q, x, abs(x) >= 3.9);
}

// `y` kept within [-1, 1], and exactly at the end on the side of `x` if `far`.
fn saturated_f32(y: f32, x: f32, far: bool) -> f32 {
    return clamp(select(y, x, far), -1.0, 1.0);
}

// |a| modulo |b|, for finite values with 0 < |b| <= |a|: long division, 16 bits at a time.
fn reduce_modulo_f32(a: f32, b: f32) -> f32 {
    let dividend = unpack_f32(a);
    let divisor = unpack_f32(b);
    var rest = dividend.x;
    for (var left = dividend.y - divisor.y; left >= 0; left -= 16) {
        let shift = u32(min(left, 16));
        // The estimate is off by one at most, so the wrapped difference is the true one.
        let digit = u32(f32(rest) * f32(1u << shift) / f32(divisor.x));
        rest = i32((u32(rest) << shift) - digit * u32(divisor.x));
        rest += select(0, divisor.x, rest < 0);
        rest -= select(0, divisor.x, rest >= divisor.x);
    }
    let scaled = bitcast<i32>(f32(rest)) + (divisor.y - 150) * 0x800000;
    let exponent = (bitcast<i32>(f32(rest)) >> 23u) + divisor.y - 150;
    let subnormal = (u32(rest) << u32(clamp(divisor.y - 1, 0, 31))) >> u32(clamp(1 - divisor.y, 0, 31));
    return bitcast<f32>(select(u32(scaled), subnormal, (exponent < 1) | (rest == 0)));
}

// Rounds once: the bits that do not fit in a word leave a mark in its lowest bit.
fn f32_from_pair(x: vec2<u32>) -> f32 {
    let size = abs_pair(x);
    let spare = countLeadingZeros(size.y);
    let aligned = shl_pair(size, vec2(spare, 0u));
    let scale = bitcast<f32>((159u - spare) << 23u);
    return with_sign_f32(f32(aligned.y | u32(aligned.x != 0u)) * scale, is_negative_pair(x));
}
