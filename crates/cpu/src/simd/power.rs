//! C's `pow` for f32, with no branch, so that a loop over it is vectorised.
//!
//! It works in f64 to about 40 bits. So a result that f32 holds exactly comes out exactly.

use std::f64::consts::{FRAC_1_SQRT_2, LN_2, LOG2_E};

/// Adding this rounds a small number to an integer, and leaves that in the low bits.
const ROUNDER: f64 = (3u64 << 51) as f64;
/// Stands for an infinite logarithm or exponent. Its square is finite, and times 0 it is 0.
const HUGE: f64 = 1e100;

#[inline(always)]
pub fn pow(base: f32, exponent: f32) -> f32 {
    let size = f64::from(base.abs());
    let log = match size {
        0.0 => -HUGE,
        f64::INFINITY => HUGE,
        _ => log2(size),
    };
    let power = exp2((log * f64::from(exponent).clamp(-HUGE, HUGE)).clamp(-200.0, 200.0)) as f32;
    let is_whole = exponent.trunc() == exponent;
    let is_odd = is_whole & ((exponent * 0.5).trunc() * 2.0 != exponent);
    let has_no_root = (base < 0.0) & (base > f32::NEG_INFINITY) & !is_whole;
    let signed = if is_odd { power.copysign(base) } else { power };
    let result = if has_no_root | base.is_nan() | exponent.is_nan() { f32::NAN } else { signed };
    if (base == 1.0) | (exponent == 0.0) { 1.0 } else { result }
}

#[inline(always)]
fn log2(x: f64) -> f64 {
    let biased = x.to_bits().wrapping_add(1f64.to_bits() - FRAC_1_SQRT_2.to_bits()) >> 52;
    let near_one = f64::from_bits(x.to_bits().wrapping_sub(biased.wrapping_sub(1023) << 52));
    // ln(x) = 2 atanh(s).
    let s = (near_one - 1.0) / (near_one + 1.0);
    let series = [15.0, 13.0, 11.0, 9.0, 7.0, 5.0, 3.0, 1.0]
        .iter()
        .fold(0.0, |sum, n| sum * (s * s) + 1.0 / n);
    f64::from_bits(ROUNDER.to_bits() + biased) - (ROUNDER + 1023.0) + 2.0 * LOG2_E * s * series
}

#[inline(always)]
fn exp2(x: f64) -> f64 {
    const FACTORIALS: [f64; 10] =
        [362_880.0, 40_320.0, 5040.0, 720.0, 120.0, 24.0, 6.0, 2.0, 1.0, 1.0];
    let rounded = x + ROUNDER;
    let rest = (x - (rounded - ROUNDER)) * LN_2;
    let series = FACTORIALS.iter().fold(0.0, |sum, factorial| sum * rest + 1.0 / factorial);
    f64::from_bits(series.to_bits().wrapping_add(rounded.to_bits() << 52))
}
