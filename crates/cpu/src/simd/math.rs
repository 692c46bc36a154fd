//! Elementary functions of f32 vectors, good to a few ULP with or without a fused multiply-add.
//!
//! Each polynomial is a minimax fit to the function and range named above it. Clamps are selects,
//! because `min` and `max` may drop a NaN.

use std::f32::consts::{FRAC_1_SQRT_2, FRAC_2_PI, LOG2_E};

use fearless_simd::prelude::*;

type Floats<S> = <S as Simd>::f32s;

/// Adding this rounds a small number to an integer, and leaves that in the low bits with the bias
/// of an exponent.
const ROUNDER: f32 = 12_582_912.0 + 127.0;
/// ln 2 in two parts. The first has so few bits that its multiples are exact.
const LN_2: [f32; 2] = [355.0 / 512.0, -2.121_944_4e-4];
/// π/2 in the same manner, for multiples below 2¹³.
const HALF_PI: [f32; 4] = [1.570_312_5, 4.837_513e-4, 7.549_533_6e-8, 2.563_344e-12];
const LARGEST_ANGLE: f32 = 8192.0;

/// `(eˣ - 1 - x) / x²` for |x| ≤ ln 2 / 2.
const EXPM1: [f32; 5] = [0.5, 1.666_654_2e-1, 4.166_628e-2, 8.366_627e-3, 1.394_652e-3];
/// `2ˣ` for |x| ≤ 1/2.
const EXP2: [f32; 7] = [
    1.0,
    std::f32::consts::LN_2,
    2.402_264_8e-1,
    5.550_332_4e-2,
    9.618_437e-3,
    1.339_888_3e-3,
    1.535_338_7e-4,
];
/// `erf(x) / x` in x², for |x| ≤ 1.
const ERF: [f32; 7] = [
    std::f32::consts::FRAC_2_SQRT_PI,
    -3.761_262_6e-1,
    1.128_358_54e-1,
    -2.685_381_1e-2,
    5.188_324_5e-3,
    -8.010_163e-4,
    7.853_752e-5,
];
/// `log2(erfc(1 + x))` for 0 ≤ x ≤ 3.
const ERFC: [f32; 7] = [
    -2.668_416_7,
    -3.807_224_3,
    -1.216_362_6,
    -5.987_286e-2,
    1.426_957_2e-2,
    -2.634_617e-3,
    2.677_315e-4,
];
/// `log2(Φ(-x))` for 0 ≤ x ≤ 6, where Φ is the normal distribution function.
const NORMAL_TAIL: [f32; 10] = [
    -1.0,
    -1.151_107,
    -4.591_889_4e-1,
    -5.256_331e-2,
    7.164_942_6e-3,
    -2.095_893e-4,
    -1.639_189_1e-4,
    3.890_058e-5,
    -3.930_573_7e-6,
    1.566_133_1e-7,
];
/// `(tanh(x) / x - 1) / x²` in x², for |x| ≤ 5/8.
const TANH: [f32; 5] =
    [-3.333_328_4e-1, 1.333_149_1e-1, -5.374_347_4e-2, 2.065_05e-2, -5.716_942_3e-3];
/// `(sin(x) / x - 1) / x²` and `(cos(x) - 1) / x²` in x², for |x| ≤ π/4.
const SIN: [f32; 3] = [-1.666_665_5e-1, 8.332_151e-3, -1.951_349e-4];
const COS: [f32; 4] = [-0.5, 4.166_662_3e-2, -1.388_671_3e-3, 2.438_563e-5];

#[inline(always)]
fn splat<S: Simd>(like: Floats<S>, value: f32) -> Floats<S> {
    Floats::<S>::splat(like.token(), value)
}

#[inline(always)]
fn polynomial<S: Simd, const N: usize>(x: Floats<S>, coefficients: [f32; N]) -> Floats<S> {
    let mut sum = splat::<S>(x, coefficients[N - 1]);
    for i in (0..N - 1).rev() {
        sum = sum.mul_add(x, coefficients[i]);
    }
    sum
}

#[inline(always)]
fn clamp<S: Simd>(x: Floats<S>, low: f32, high: f32) -> Floats<S> {
    let x = x.simd_lt(low).select(splat::<S>(x, low), x);
    x.simd_gt(high).select(splat::<S>(x, high), x)
}

/// `2ⁿ` for a normal result, from `n + ROUNDER`.
#[inline(always)]
fn power_of_two<S: Simd>(rounded: Floats<S>) -> Floats<S> {
    (rounded.bitcast::<S::u32s>() << 23).bitcast()
}

/// `x * 2ⁿ` from `n + ROUNDER`, in two steps so that it can overflow or be subnormal.
#[inline(always)]
fn scale<S: Simd>(x: Floats<S>, rounded: Floats<S>) -> Floats<S> {
    let n = rounded - ROUNDER;
    let half = n.mul_add(0.5, ROUNDER);
    x * power_of_two::<S>(half) * power_of_two::<S>(n - (half - ROUNDER) + ROUNDER)
}

/// `eʳ - 1` and `n + ROUNDER`, where `x = r + n ln 2`.
#[inline(always)]
fn split_exp<S: Simd>(x: Floats<S>) -> (Floats<S>, Floats<S>) {
    let rounded = x.mul_add(LOG2_E, ROUNDER);
    let n = rounded - ROUNDER;
    let r = n.mul_add(-LN_2[1], n.mul_add(-LN_2[0], x));
    (polynomial::<S, _>(r, EXPM1).mul_add(r * r, r), rounded)
}

/// `2ˣ` for a normal result.
#[inline(always)]
fn moderate_exp2<S: Simd>(x: Floats<S>) -> Floats<S> {
    let rounded = x + ROUNDER;
    polynomial::<S, _>(x - (rounded - ROUNDER), EXP2) * power_of_two::<S>(rounded)
}

#[inline(always)]
pub fn exp<S: Simd>(x: Floats<S>) -> Floats<S> {
    let (excess, rounded) = split_exp::<S>(clamp::<S>(x, -105.0, 89.0));
    scale::<S>(excess + 1.0, rounded)
}

/// See [`Float::decay`](crate::element::Float::decay).
#[inline(always)]
pub fn decay<S: Simd>(x: Floats<S>) -> Floats<S> {
    let rounded = x.mul_add(LOG2_E, ROUNDER);
    let fraction = polynomial::<S, _>(x.mul_sub(LOG2_E, rounded - ROUNDER), EXP2);
    x.simd_lt(-86.9).select(splat::<S>(x, 0.0), fraction * power_of_two::<S>(rounded))
}

#[inline(always)]
pub fn exp2<S: Simd>(x: Floats<S>) -> Floats<S> {
    let x = clamp::<S>(x, -151.0, 129.0);
    let rounded = x + ROUNDER;
    scale::<S>(polynomial::<S, _>(x - (rounded - ROUNDER), EXP2), rounded)
}

#[inline(always)]
pub fn expm1<S: Simd>(x: Floats<S>) -> Floats<S> {
    let (excess, rounded) = split_exp::<S>(clamp::<S>(x, -20.0, 89.0));
    // Half of the power, since the whole of it can overflow when the result does not.
    let half = power_of_two::<S>(rounded - 1.0);
    x.abs().simd_lt(1e-8).select(x, excess.mul_add(half, half - 0.5) * 2.0)
}

/// `ln m` and `n`, where `x = m * 2ⁿ` and m is near 1. Special values come through `ln m`.
#[inline(always)]
fn split_log<S: Simd>(x: Floats<S>) -> (Floats<S>, Floats<S>) {
    let subnormal = x.simd_lt(f32::MIN_POSITIVE);
    let bits: S::i32s = subnormal.select(x * 16_777_216.0, x).bitcast();
    let exponent = (bits - FRAC_1_SQRT_2.to_bits() as i32) >> 23;
    let f = (bits - (exponent << 23)).bitcast::<Floats<S>>() - 1.0;
    let n: Floats<S> = exponent.to_float();
    // ln(1 + f) = 2 atanh(s), arranged so that the leading term f is exact.
    let s = f / (f + 2.0);
    let series = polynomial::<S, _>(s * s, [2.0 / 3.0, 2.0 / 5.0, 2.0 / 7.0, 2.0 / 9.0]);
    let log = s.mul_add(series.mul_sub(s * s, f), f);
    let edge = x.simd_eq(0.0).select(splat::<S>(x, f32::NEG_INFINITY), splat::<S>(x, f32::NAN));
    let log = x.simd_gt(0.0).select(x.simd_lt(f32::INFINITY).select(log, x), edge);
    (log, subnormal.select(n - 24.0, n))
}

#[inline(always)]
pub fn log<S: Simd>(x: Floats<S>) -> Floats<S> {
    let (log, n) = split_log::<S>(x);
    n.mul_add(LN_2[0], n.mul_add(LN_2[1], log))
}

#[inline(always)]
pub fn log2<S: Simd>(x: Floats<S>) -> Floats<S> {
    let (log, n) = split_log::<S>(x);
    log.mul_add(LOG2_E, n)
}

#[inline(always)]
pub fn log1p<S: Simd>(x: Floats<S>) -> Floats<S> {
    let sum = x + 1.0;
    let (log, lost) = (log::<S>(sum), (x - (sum - 1.0)) / sum);
    x.abs().simd_lt(1e-8).select(x, lost.is_nan().select(log, log + lost))
}

#[inline(always)]
pub fn tanh<S: Simd>(x: Floats<S>) -> Floats<S> {
    let size = x.abs();
    let near = (polynomial::<S, _>(x * x, TANH) * (x * x)).mul_add(size, size);
    let far = splat::<S>(x, -2.0) / (moderate_exp2::<S>(size.min(10.0) * (2.0 * LOG2_E)) + 1.0);
    size.simd_gt(0.625).select(far + 1.0, near).copysign(x)
}

#[inline(always)]
pub fn sigmoid<S: Simd>(x: Floats<S>) -> Floats<S> {
    let small = exp::<S>(-x.abs());
    x.simd_lt(0.0).select(small, splat::<S>(x, 1.0)) / (small + 1.0)
}

#[inline(always)]
pub fn erf<S: Simd>(x: Floats<S>) -> Floats<S> {
    let size = x.abs();
    let tail = moderate_exp2::<S>(polynomial::<S, _>(size.min(4.0) - 1.0, ERFC));
    let far = (splat::<S>(x, 1.0) - tail).copysign(x);
    size.simd_gt(1.0).select(far, polynomial::<S, _>(x * x, ERF) * x)
}

#[inline(always)]
pub fn gelu<S: Simd>(x: Floats<S>) -> Floats<S> {
    let size = x.abs();
    let tail = moderate_exp2::<S>(polynomial::<S, _>(size.min(6.0), NORMAL_TAIL));
    let tail = size.simd_gt(6.0).select(splat::<S>(x, 0.0), tail);
    x * x.simd_lt(0.0).select(tail, splat::<S>(x, 1.0) - tail)
}

/// `x / 2 * (1 + tanh(u))` is `x / (1 + exp(-2u))`.
#[inline(always)]
pub fn gelu_tanh<S: Simd>(x: Floats<S>) -> Floats<S> {
    const SLOPE: f32 = -2.0 * LOG2_E * 0.797_884_6;
    let exponent = (x * x).mul_add(SLOPE * 0.044715, SLOPE) * x;
    let growth = moderate_exp2::<S>(exponent.max(-120.0));
    x / (exponent.simd_gt(120.0).select(splat::<S>(x, f32::INFINITY), growth) + 1.0)
}

#[inline(always)]
pub fn sin<S: Simd>(x: Floats<S>) -> Floats<S> {
    x.simd_eq(0.0).select(x, turned_sin::<S>(x, 0, f32::sin))
}

#[inline(always)]
pub fn cos<S: Simd>(x: Floats<S>) -> Floats<S> {
    turned_sin::<S>(x, 1, f32::cos)
}

/// `sin(x + quarters * π/2)`. Angles too large for [`HALF_PI`] go to `exact`.
#[inline(always)]
fn turned_sin<S: Simd>(x: Floats<S>, quarters: u32, exact: fn(f32) -> f32) -> Floats<S> {
    let rounded = x.mul_add(FRAC_2_PI, ROUNDER);
    let mut r = x;
    for part in HALF_PI {
        r = (rounded - ROUNDER).mul_add(-part, r);
    }
    let sine = (polynomial::<S, _>(r * r, SIN) * (r * r)).mul_add(r, r);
    let cosine = polynomial::<S, _>(r * r, COS).mul_add(r * r, 1.0);
    let quadrant = rounded.bitcast::<S::u32s>() - ROUNDER.to_bits() + quarters;
    let size: S::u32s = (quadrant & 1).simd_eq(0).select(sine, cosine).bitcast();
    let mut y: Floats<S> = (size ^ ((quadrant >> 1) << 31)).bitcast();
    if x.abs().simd_gt(LARGEST_ANGLE).any_true() {
        redo_large_angles(x.as_slice(), y.as_mut_slice(), exact);
    }
    y
}

#[inline(never)]
fn redo_large_angles(angles: &[f32], results: &mut [f32], exact: fn(f32) -> f32) {
    for (result, &angle) in results.iter_mut().zip(angles) {
        if angle.abs() > LARGEST_ANGLE {
            *result = exact(angle);
        }
    }
}
