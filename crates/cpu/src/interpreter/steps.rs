//! What each instruction computes. f32 has a loop for each level; other lanes have the baseline's.

use fearless_simd::prelude::*;
use situ_core::{BinaryOp, DType, LEAN, Lane, UnaryOp};

use super::block::Block;
use crate::element::{Element, with_lane};
use crate::simd::{Ahead, halves, math, power, vectorized};

pub fn unary(op: UnaryOp, lane: Lane, block: &Block, ahead: Ahead<4>) {
    match (op, lane) {
        (_, Lane::F32) => unary_f32(op, block, ahead),
        (_, Lane::F64) => unary_f64(op, block),
        (UnaryOp::Not, Lane::Bool) => block.unary(|x: u8| x ^ 1),
        (UnaryOp::Not, _) => with_lane!(integer T = lane => block.unary(|x: T| !x)),
        (UnaryOp::Neg, _) => with_lane!(integer T = lane => block.unary(T::wrapping_neg)),
        (UnaryOp::Abs, _) => {
            with_lane!(integer T = lane => block.unary(|x: T| x.abs_diff(0) as T))
        }
        _ => unreachable!("{op:?} does not take {lane:?}"),
    }
}

fn unary_f32(op: UnaryOp, block: &Block, ahead: Ahead<4>) {
    #[inline(always)]
    fn run<S: Simd>(simd: S, op: UnaryOp, block: &Block, mut ahead: Ahead<4>) {
        macro_rules! functions {
            ($($op:ident => $function:expr),*) => {
                match op {
                    $(UnaryOp::$op => block.vectors(simd, #[inline(always)] |x, _| {
                        ahead.fetch(S::u8s::LEN);
                        $function(x)
                    }),)*
                    UnaryOp::Not => unreachable!("Not does not take floats"),
                }
            };
        }
        functions!(
            Neg => std::ops::Neg::neg, Abs => SimdBase::abs, Floor => SimdFloat::floor,
            Ceil => SimdFloat::ceil, Round => SimdFloat::round_ties_even,
            Trunc => SimdFloat::trunc, Sqrt => SimdFloat::sqrt, Exp => math::exp::<S>,
            Exp2 => math::exp2::<S>, Expm1 => math::expm1::<S>, Log => math::log::<S>,
            Log2 => math::log2::<S>, Log1p => math::log1p::<S>, Sin => math::sin::<S>,
            Cos => math::cos::<S>, Tanh => math::tanh::<S>, Erf => math::erf::<S>,
            Gelu => math::gelu::<S>, GeluTanh => math::gelu_tanh::<S>,
            Sigmoid => math::sigmoid::<S>
        );
    }
    vectorized!(simd => run(simd, op, block, ahead));
}

fn unary_f64(op: UnaryOp, block: &Block) {
    use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};
    let function: fn(f64) -> f64 = match op {
        UnaryOp::Neg => return block.unary(|x: f64| -x),
        UnaryOp::Abs => return block.unary(f64::abs),
        UnaryOp::Sqrt => return block.unary(f64::sqrt),
        UnaryOp::Floor => f64::floor,
        UnaryOp::Ceil => f64::ceil,
        UnaryOp::Round => f64::round_ties_even,
        UnaryOp::Trunc => f64::trunc,
        UnaryOp::Exp => f64::exp,
        // Not every system's library is exact on integers and powers of two.
        UnaryOp::Exp2 => libm::exp2,
        UnaryOp::Log2 => libm::log2,
        UnaryOp::Expm1 => f64::exp_m1,
        UnaryOp::Log => f64::ln,
        UnaryOp::Log1p => f64::ln_1p,
        UnaryOp::Sin => f64::sin,
        UnaryOp::Cos => f64::cos,
        UnaryOp::Tanh => f64::tanh,
        UnaryOp::Sigmoid => {
            |x| if x < 0.0 { x.exp() / (1.0 + x.exp()) } else { 1.0 / (1.0 + (-x).exp()) }
        }
        UnaryOp::Erf => libm::erf,
        UnaryOp::Gelu => |x| x / 2.0 * libm::erfc(-x * FRAC_1_SQRT_2),
        UnaryOp::GeluTanh => |x| {
            let inner = FRAC_2_SQRT_PI * FRAC_1_SQRT_2 * (x + 0.044715 * x * x * x);
            x / (1.0 + (-2.0 * inner).exp())
        },
        UnaryOp::Not => unreachable!("Not does not take floats"),
    };
    block.call_unary(function);
}

/// `lane` is that of the operands.
pub fn binary(op: BinaryOp, lane: Lane, block: &Block) {
    use BinaryOp::*;
    match (op, lane) {
        (Add | Sub | Mul | Div | Max | Min | Eq | Ne | Lt | Le, Lane::F32) => {
            vectorized!(simd => binary_f32(simd, op, block))
        }
        (Pow, Lane::F32) if LEAN => {
            block.call_binary::<f32>(|a, b| f64::from(a).powf(b.into()) as f32)
        }
        (Pow, Lane::F32) => {
            vectorized!(_ => block.binary(power::pow))
        }
        (Pow, Lane::F64) => {
            block.call_binary::<f64>(|a, b| if b == 2.0 { a * a } else { a.powf(b) })
        }
        (Div, Lane::F64) => block.binary(|a: f64, b| a / b),
        (Add | Sub | Mul, Lane::I32) if !LEAN => vectorized!(_ => arithmetic::<i32>(op, block)),
        (Add | Sub | Mul, _) => {
            // The bits of a wrapping result do not depend on the sign.
            let lane = if lane == Lane::U32 { Lane::I32 } else { lane };
            with_lane!([I32 i32, I64 i64, F64 f64] T = lane => arithmetic::<T>(op, block))
        }
        (Max | Min | Eq | Ne | Lt | Le, _) => {
            with_lane!([Bool u8, I32 i32, U32 u32, I64 i64, F64 f64] T = lane => match op {
                Max => block.binary(T::larger),
                Min => block.binary(T::smaller),
                _ => compare::<T>(op, block),
            })
        }
        (And | Or | Xor, _) => {
            let lane = if lane == Lane::U32 { Lane::I32 } else { lane };
            with_lane!([Bool u8, I32 i32, I64 i64] T = lane => match op {
                And => block.binary(|a: T, b| a & b),
                Or => block.binary(|a: T, b| a | b),
                _ => block.binary(|a: T, b| a ^ b),
            })
        }
        (Shl | Shr, Lane::U32) => vectorized!(_ => match op {
            Shl => block.binary(u32::unbounded_shl),
            _ => block.binary(u32::unbounded_shr),
        }),
        (_, Lane::F32 | Lane::F64) => {
            with_lane!(float T = lane => block.call_binary::<T>(match op {
                Atan2 => T::atan2,
                Rem => |a, b| divide_floats(a as _, b as _).1 as T,
                FloorDiv => |a, b| divide_floats(a as _, b as _).0 as T,
                _ => unreachable!("{op:?} does not take floats"),
            }))
        }
        _ => with_lane!(integer T = lane => block.call_binary::<T>(match op {
            FloorDiv => |a, b| divide_integers(a as _, b as _).0 as T,
            Rem => |a, b| divide_integers(a as _, b as _).1 as T,
            Pow => |a, b| raise(a as _, b as _) as T,
            Shl => |a, b| a.unbounded_shl(shift_count(b as _)),
            Shr => |a, b| a.unbounded_shr(shift_count(b as _)),
            _ => unreachable!("{op:?} does not take integers"),
        })),
    }
}

#[inline(always)]
fn binary_f32<S: Simd>(simd: S, op: BinaryOp, block: &Block) {
    macro_rules! each {
        (|$a:ident, $b:ident| $value:expr) => {
            block.vectors(
                simd,
                #[inline(always)]
                |$a, $b| $value,
            )
        };
    }
    match op {
        BinaryOp::Add => each!(|a, b| a + b),
        BinaryOp::Sub => each!(|a, b| a - b),
        BinaryOp::Mul => each!(|a, b| a * b),
        BinaryOp::Div => each!(|a, b| a / b),
        BinaryOp::Max => each!(|a, b| (a.simd_gt(b) | a.is_nan()).select(a, b)),
        BinaryOp::Min => each!(|a, b| (a.simd_lt(b) | a.is_nan()).select(a, b)),
        _ => compare::<f32>(op, block),
    }
}

#[inline(always)]
fn arithmetic<T: Element>(op: BinaryOp, block: &Block) {
    match op {
        BinaryOp::Add => block.binary(T::plus),
        BinaryOp::Sub => block.binary(T::minus),
        _ => block.binary(T::times),
    }
}

#[inline(always)]
fn compare<T: Element>(op: BinaryOp, block: &Block) {
    match op {
        BinaryOp::Eq => block.binary(|a: T, b| u8::from(a == b)),
        BinaryOp::Ne => block.binary(|a: T, b| u8::from(a != b)),
        BinaryOp::Lt => block.binary(|a: T, b| u8::from(a < b)),
        _ => block.binary(|a: T, b| u8::from(a <= b)),
    }
}

/// Python's `divmod`, except that dividing by zero gives `a / b` and NaN.
fn divide_floats(a: f64, b: f64) -> (f64, f64) {
    let remainder = a % b;
    if b == 0.0 {
        return (a / b, remainder);
    }
    // The difference is a multiple of b, so the quotient is within rounding of an integer.
    let quotient = ((a - remainder) / b).round();
    match remainder != 0.0 && (remainder < 0.0) != (b < 0.0) {
        true => (quotient - 1.0, remainder + b),
        false if quotient == 0.0 => (0f64.copysign(a / b), remainder),
        false => (quotient, remainder),
    }
}

fn divide_integers(a: i64, b: i64) -> (i64, i64) {
    if b == 0 {
        return (0, 0);
    }
    let (quotient, remainder) = (a.wrapping_div(b), a.wrapping_rem(b));
    match remainder != 0 && (remainder < 0) != (b < 0) {
        true => (quotient - 1, remainder + b),
        false => (quotient, remainder),
    }
}

fn raise(mut base: i64, exponent: i64) -> i64 {
    if exponent < 0 && base.unsigned_abs() != 1 {
        return 0;
    }
    let (mut power, mut bits) = (1i64, exponent.unsigned_abs());
    while bits != 0 {
        power = if bits & 1 == 1 { power.wrapping_mul(base) } else { power };
        (base, bits) = (base.wrapping_mul(base), bits >> 1);
    }
    power
}

fn shift_count(count: i64) -> u32 {
    u32::try_from(count).unwrap_or(u32::MAX)
}

pub fn select(lane: Lane, block: &Block) {
    #[inline(always)]
    fn run<T: Element>(block: &Block) {
        block.ternary(|condition: u8, a: T, b: T| {
            std::hint::select_unpredictable(condition != 0, a, b)
        });
    }
    match lane {
        Lane::Bool => run::<u8>(block),
        // With a mask, since wasm's runtimes make a branch of a `select`.
        Lane::I32 | Lane::U32 | Lane::F32 => vectorized!(_ => {
            block.ternary(|holds: u8, a: u32, b: u32| b ^ ((a ^ b) & u32::from(holds).wrapping_neg()));
        }),
        Lane::I64 | Lane::F64 => run::<i64>(block),
    }
}

pub fn cast(from: Lane, to: Lane, block: &Block) {
    match (from, to) {
        (Lane::I32, Lane::F32) => vectorized!(_ => block.unary(|x: i32| x as f32)),
        (Lane::U32, Lane::F32) => vectorized!(_ => block.unary(|x: u32| x as f32)),
        (Lane::F32, Lane::I32) if !LEAN => vectorized!(_ => block.unary(truncate)),
        (Lane::Bool, Lane::F32) => vectorized!(_ => block.unary(|x: u8| f32::from(x))),
        (_, Lane::Bool) => with_lane!(any A = from => block.unary(|x: A| u8::from(x != A::ZERO))),
        _ => with_lane!(any A = from => with_lane!(number B = to => block.unary(|x: A| x as B))),
    }
}

/// `x as i32`, in a form that a compiler vectorises.
#[inline(always)]
fn truncate(x: f32) -> i32 {
    const LIMIT: f32 = 2_147_483_648.0;
    let inside = if x.abs() < LIMIT { x } else { 0.0 };
    // SAFETY: it is finite, and within the range.
    let whole: i32 = unsafe { inside.to_int_unchecked() };
    whole | if x >= LIMIT { i32::MAX } else { 0 } | if x <= -LIMIT { i32::MIN } else { 0 }
}

pub fn narrow(dtype: DType, block: &Block) {
    match dtype {
        DType::U8 => vectorized!(_ => block.unary(|x: i32| i32::from(x as u8))),
        DType::I8 => vectorized!(_ => block.unary(|x: i32| i32::from(x as i8))),
        DType::BF16 => vectorized!(_ => block.unary(halves::round_to_bf16)),
        DType::F16 => vectorized!(_ => block.unary(halves::round_to_f16)),
        _ => cast(Lane::of(dtype), Lane::of(dtype), block),
    }
}
