// What `floats.wgsl` needs to know about f64, for which drivers have no accurate functions.
// The polynomials are Chebyshev fits. Only a u64 can take an f64's bits, so the device needs both.

fn f64_from_bits(bits: vec2<u32>) -> f64 {
    return bitcast<f64>(u64(bits.x) | (u64(bits.y) << 32u));
}

fn words_f64(x: f64) -> vec2<u32> {
    return vec2(u32(bitcast<u64>(x)), u32(bitcast<u64>(x) >> 32u));
}

fn pinned_f64(x: f64) -> f64 {
    return f64_from_bits(words_f64(x) + vec2(params.zero, 0u));
}

fn magnitude_f64(x: f64) -> vec2<u32> {
    return words_f64(x) & vec2(0xffffffffu, 0x7fffffffu);
}

fn is_nan_f64(x: f64) -> bool {
    return below_pair(vec2(0u, 0x7ff00000u), magnitude_f64(x));
}

fn is_finite_f64(x: f64) -> bool {
    return magnitude_f64(x).y < 0x7ff00000u;
}

fn is_zero_f64(x: f64) -> bool {
    return is_zero_pair(magnitude_f64(x));
}

fn is_negative_f64(x: f64) -> bool {
    return is_negative_pair(words_f64(x));
}

fn is_smaller_f64(a: f64, b: f64) -> bool {
    return below_pair(magnitude_f64(a), magnitude_f64(b));
}

fn unordered_f64(a: f64, b: f64) -> bool {
    return is_nan_f64(a) | is_nan_f64(b);
}

fn with_sign_f64(x: f64, negative: bool) -> f64 {
    return f64_from_bits(magnitude_f64(x) | vec2(0u, select(0u, 0x80000000u, negative)));
}

// Without AVX-512, lavapipe's own `trunc` leaves large values alone, and its `round` takes every
// half towards zero.
fn trunc_f64(x: f64) -> f64 {
    return with_sign_f64(floor(abs(x)), is_negative_f64(x));
}

fn round_f64(x: f64) -> f64 {
    let low = floor(abs(x));
    let rest = abs(x) - low;
    let up = (rest > 0.5) | ((rest == 0.5) & (floor(low * 0.5) != low * 0.5));
    return select(x, with_sign_f64(low + select(f64(0), f64(1), up), is_negative_f64(x)), is_finite_f64(x));
}

fn nan_if_f64(condition: bool, x: f64) -> f64 {
    return f64_from_bits(select(words_f64(x), vec2(0u, 0x7ff80000u), condition));
}

fn infinity_if_f64(condition: bool, negative: bool, x: f64) -> f64 {
    let infinity = vec2(0u, select(0x7ff00000u, 0xfff00000u, negative));
    return f64_from_bits(select(words_f64(x), infinity, condition));
}

// |x| as (m, e), meaning m * 2^e with m in [1, 2).
fn split_f64(x: f64) -> vec2<f64> {
    let subnormal = magnitude_f64(x).y < 0x100000u;
    let bits = select(magnitude_f64(x), magnitude_f64(f64_from_pair(magnitude_f64(x))), subnormal);
    let exponent = i32(bits.y >> 20u) - select(1023, 2097, subnormal);
    return vec2(f64_from_bits(vec2(bits.x, (bits.y & 0xfffffu) | 0x3ff00000u)), f64(exponent));
}

// The 53 bits of a normal number's mantissa.
fn mantissa_f64(x: f64) -> vec2<u32> {
    return (magnitude_f64(x) & vec2(0xffffffffu, 0xfffffu)) | vec2(0u, 0x100000u);
}

// x * 2^n, for x near 1 and |n| up to 1200. The first half goes straight into the exponent.
fn scale_f64(x: f64, n: i32) -> f64 {
    let first = n >> 1u;
    let partly = f64_from_bits(words_f64(x) + vec2(0u, u32(first) << 20u));
    return partly * f64_from_bits(vec2(0u, u32(n - first + 1023) << 20u));
}

// As in `f32.wgsl`.
fn f64_unit(x: f64) -> f64 {
    return f64_from_bits(vec2(0u, 0x7fe00000u - clamp(words_f64(x).y & 0x7ff00000u, 0x100000u, 0x7fd00000u)));
}

// As in `f32.wgsl`.
fn corrected_f64(a: f64, b: f64, q: f64, share: f64) -> f64 {
    let e = vec3(magnitude_f64(a).y, magnitude_f64(b).y, magnitude_f64(q).y) >> vec3(20u);
    let aligned = shl_pair(mantissa_f64(a), vec2(e.x + 1075u - e.y - e.z, 0u));
    let rest = sub_pair(aligned, mul_pair(mantissa_f64(b), mantissa_f64(q)));
    let mantissa = f64_from_pair(mantissa_f64(q)) + f64_from_pair(rest) / f64_from_pair(mantissa_f64(b)) * share;
    let moved = f64_from_bits(words_f64(mantissa) + vec2(0u, (words_f64(q).y & 0xfff00000u) - (1075u << 20u)));
    return select(q, moved, all(e - vec3(1u, 1u, 2u) < vec3(2046u, 2046u, 2044u)));
}

fn div_f64(a: f64, b: f64) -> f64 {
    return corrected_f64(a, b, a / b, 1.0);
}

fn exp_f64(x: f64) -> f64 {
    let t = clamp(x, -750.0, 750.0);
    let n = floor(t * 1.4426950408889634 + 0.5);
    // The first constant is log(2) cut to 32 bits, so its product with n is exact.
    let rest = fma(n, -1.9082149292705877e-10, fma(n, -0x1.62e42feep-1, t));
    return nan_if_f64(is_nan_f64(x), scale_f64(1.0 + expm1_near_zero_f64(rest), i32(n)));
}

fn exp2_f64(x: f64) -> f64 {
    let t = clamp(x, -1080.0, 1080.0);
    let n = floor(t + 0.5);
    let y = 1.0 + expm1_near_zero_f64((t - n) * 0.6931471805599453);
    return nan_if_f64(is_nan_f64(x), scale_f64(y, i32(n)));
}

// x^y for a positive finite x. But for powers of two, an exact one is a product of fewer than 64
// factors, each of which is x after five square roots at most.
fn power_f64(x: f64, y: f64) -> f64 {
    let exponent = pinned_f64(y * log2_f64(x));
    let terms = rooted_f64(rooted_f64(rooted_f64(rooted_f64(rooted_f64(vec2(x, abs(y)))))));
    if (floor(terms.y) != terms.y) | (terms.y >= 64.0) | ((y < 0.0) & (abs(exponent) > 1000.0)) {
        return exp2_f64(exponent);
    }
    let power = small_power_f64(terms.x, u32(terms.y) & 7u) * small_power_f64(small_power_f64(terms.x, 8u), u32(terms.y) >> 3u);
    return select(power, div_f64(1.0, power), y < 0.0);
}

// A base and an exponent with the same power, and the exponent nearer to being whole.
fn rooted_f64(terms: vec2<f64>) -> vec2<f64> {
    return select(vec2(sqrt_f64(terms.x), 2.0 * terms.y), terms, floor(terms.y) == terms.y);
}

// x^n for n below 16.
fn small_power_f64(x: f64, n: u32) -> f64 {
    let x2 = x * x;
    let x4 = x2 * x2;
    let wanted = (vec4(n) & vec4(1u, 2u, 4u, 8u)) != vec4(0u);
    let factors = select(vec4(f64(1)), vec4(x, x2, x4, x4 * x4), wanted);
    return factors.x * factors.y * factors.z * factors.w;
}

// For |x| up to 0.35.
fn expm1_near_zero_f64(x: f64) -> f64 {
    var p = horner_f64(x, 1.149029249746028e-11, vec4(1.6089525436886103e-10, 2.0876726125376966e-9, 2.5052061683211453e-8, 2.7557319247547994e-7));
    p = horner_f64(x, p, vec4(2.755731925832681e-6, 2.4801587301578428e-5, 1.9841269841257568e-4, 1.388888888888889e-3));
    p = horner_f64(x, p, vec4(8.333333333333335e-3, 0.041666666666666664, 0.16666666666666666, 0.5));
    return x + x * x * p;
}

// (atanh(s) - s) / s^3 of z = s^2, up to 0.03.
fn atanh_tail_f64(z: f64) -> f64 {
    let p = horner_f64(z, 0.059450225428128264, vec4(0.058436165947731884, 0.06667839257357562, 0.07692287104374806, 0.09090909302722507));
    return horner_f64(z, p, vec4(0.11111111109888804, 0.14285714285717815, 0.19999999999999996, 0.3333333333333333));
}

// (atan(t) - t) / t^3 of z = t^2, up to 0.172.
fn atan_tail_f64(z: f64) -> f64 {
    var p = horner_f64(z, -0.013916196139529454, vec4(0.03063369493153089, -0.04104349551660424, 0.047193735719880364, -0.052580381939937075));
    p = horner_f64(z, p, vec4(0.05881924906427398, -0.06666641996244853, 0.07692306734927001, -0.09090909066979425));
    return horner_f64(z, p, vec4(0.11111111110754218, -0.14285714285711515, 0.19999999999999993, -0.3333333333333333));
}

fn sin_near_zero_f64(x: f64) -> f64 {
    let p = horner_f64(x * x, 1.0 / 355687428096000, vec4(-1.0 / 1307674368000, 1.0 / 6227020800, -1.0 / 39916800, 1.0 / 362880));
    return x * horner_f64(x * x, p, vec4(-1.0 / 5040, 1.0 / 120, -1.0 / 6, 1.0));
}

fn cos_near_zero_f64(x: f64) -> f64 {
    let p = horner_f64(x * x, 1.0 / 20922789888000, vec4(-1.0 / 87178291200, 1.0 / 479001600, -1.0 / 3628800, 1.0 / 40320));
    return horner_f64(x * x, p, vec4(-1.0 / 720, 1.0 / 24, -0.5, 1.0));
}

// The bits of 1 / (2 pi), after two words of zeros.
const TURNS_PER_RADIAN = array(
    0x00000000u, 0x00000000u, 0x28be60dbu, 0x9391054au, 0x7f09d5f4u, 0x7d4d3770u, 0x36d8a566u,
    0x4f10e410u, 0x7f9458eau, 0xf7aef158u, 0x6dc91b8eu, 0x909374b8u, 0x01924bbau, 0x82746487u,
    0x3f877ac7u, 0x2c4a69cfu, 0xba208d7du, 0x4baed121u, 0x3a671c09u, 0xad17df90u, 0x4e64758eu,
    0x60d4ce7du, 0x272117e2u, 0xef7e4a0eu, 0xc7fe25ffu, 0xf7816603u, 0xfbcbc462u, 0xd6829b47u,
    0xdb4d9fb3u, 0xc9f2c26du, 0xd3d18fd9u, 0xa797fa8bu, 0x5d49eeb1u, 0xfaf97c5eu, 0xcf41ce7du,
    0xe294a4bau, 0x9afed7ecu, 0x47e35742u,
);

// |x|, at least 1/2, as (r, q), meaning r + q pi / 2 and whole turns. Integers carry the product
// of the mantissa and the 160 bits of 1 / (2 pi) that matter at this exponent.
fn quarter_turns_f64(x: f64) -> vec2<f64> {
    let m = mantissa_f64(x);
    let start = max(magnitude_f64(x).y >> 20u, 1011u) - 1011u;
    let shift = start & 31u;
    var table = TURNS_PER_RADIAN;
    var w: array<u32, 5>;
    for (var i = 0u; i < 5u; i++) {
        let word = (start >> 5u) + i;
        w[i] = (table[word] << shift) | ((table[word + 1u] >> 1u) >> (31u - shift));
    }
    let middle = array(mul_wide(m.x, w[2]), mul_wide(m.y, w[3]));
    var low = add_pair(vec2(middle[0].x, 0u), vec2(mul_wide(m.x, w[3]).y, 0u));
    low = add_pair(low, add_pair(vec2(middle[1].x, 0u), vec2(mul_wide(m.y, w[4]).y, 0u)));
    var turns = add_pair(mul_wide(m.x, w[1]), mul_wide(m.y, w[2]));
    turns = add_pair(turns, add_pair(vec2(middle[0].y, m.x * w[0]), vec2(middle[1].y, m.y * w[1])));
    turns = add_pair(turns, vec2(low.y, 0u));
    let quadrant = (turns.y + 0x20000000u) >> 30u;
    let rest = f64_from_pair(vec2(turns.x, turns.y - (quadrant << 30u))) + f64(low.x) * 0x1p-32;
    return vec2(rest * (6.283185307179586 * 0x1p-64), f64(quadrant));
}

fn tanh_of_number_f64(x: f64) -> f64 {
    let e = expm1_f64(2.0 * min(abs(x), 20.0));
    return with_sign_f64(select(e / (e + 2.0), f64(1), abs(x) >= 20.0), is_negative_f64(x));
}

fn erf_of_number_f64(x: f64) -> f64 {
    let size = min(abs(x), 6.0);
    let z = size * size;
    var near = horner_f64(z, 5.957176147748911e-11, vec4(-1.1372848856791674e-9, 1.4659775274047436e-8, -1.6350312701054695e-7, 1.6461000484121368e-6));
    near = horner_f64(z, near, vec4(-1.4925595266831182e-5, 1.205533111164271e-4, -8.54832698083379e-4, 5.2239776248180145e-3));
    near = horner_f64(z, near, vec4(-0.026866170645076792, 0.11283791670954879, -0.3761263890318375, 1.1283791670955126));
    // erfc(x) exp(x^2) is smooth in this variable.
    let t = (size - 3.0) / (size + 3.0);
    var far = horner_f64(t, -2.0355575642200858e-7, vec4(-2.6915157592850126e-7, 1.2459620847174093e-6, 2.1124428949403864e-6, -7.977696579644072e-6));
    far = horner_f64(t, far, vec4(-1.2859347351455289e-5, 6.405657794051666e-5, 4.525520140579536e-5, -5.970619531815352e-4));
    far = horner_f64(t, far, vec4(7.077464435611972e-4, 4.269136333077869e-3, -0.024392499318790735, 0.07166583719797331));
    far = horner_f64(t, far, vec4(-0.15011593650077582, 0.24560380171233093, -0.3262335600430372, 0.17900115118138996));
    return with_sign_f64(select(1.0 - far * exp_f64(-z), size * near, size < 1.0), is_negative_f64(x));
}

// |a| modulo |b|, for finite values with 0 < |b| <= |a|: long division, 20 bits at a time.
fn reduce_modulo_f64(a: f64, b: f64) -> f64 {
    let dividend = split_f64(a);
    let divisor = split_f64(b);
    let modulus = mantissa_f64(divisor.x);
    var rest = mantissa_f64(dividend.x);
    for (var left = i32(dividend.y - divisor.y); left >= 0; left -= 20) {
        let shift = u32(min(left, 20));
        // The estimate is off by one at most, so the wrapped difference is the true one.
        let digit = u32(f64_from_pair(rest) * f64(1u << shift) / f64_from_pair(modulus));
        rest = sub_pair(shl_pair(rest, vec2(shift, 0u)), mul_pair(modulus, vec2(digit, 0u)));
        rest = select(rest, add_pair(rest, modulus), is_negative_pair(rest));
        rest = select(sub_pair(rest, modulus), rest, below_pair(rest, modulus));
    }
    return select(scale_f64(f64_from_pair(rest), i32(divisor.y) - 52), f64(0), is_zero_pair(rest));
}

fn f64_from_pair(x: vec2<u32>) -> f64 {
    return f64(i32(x.y)) * 0x1p32 + f64(x.x);
}
