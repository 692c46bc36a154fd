//! The Rust types of the lanes. A bool is a `u8` that holds 0 or 1.

use std::ops::{Add, Mul, Sub};

use bytemuck::Pod;
use fearless_simd::prelude::*;
use situ_core::DType;

use crate::simd::math;

/// A lane's type, with the arithmetic that [`situ_core::BinaryOp`] defines.
pub trait Element: Pod + PartialOrd + Send + Sync {
    /// The dtype that stores it exactly.
    const DTYPE: DType;
    const ZERO: Self;
    const ONE: Self;
    const LOWEST: Self;
    const HIGHEST: Self;
    type Vector<S: Simd>: SimdBase<S, Element = Self>;

    fn plus(self, other: Self) -> Self;
    fn minus(self, other: Self) -> Self;
    fn times(self, other: Self) -> Self;
    /// `a * b + c`, fused where the processor can.
    fn fma<S: Simd>(a: Self::Vector<S>, b: Self::Vector<S>, c: Self::Vector<S>) -> Self::Vector<S>;

    #[inline(always)]
    fn is_nan(self) -> bool {
        self.partial_cmp(&self).is_none()
    }

    #[inline(always)]
    fn larger(self, other: Self) -> Self {
        if (self > other) | self.is_nan() { self } else { other }
    }

    #[inline(always)]
    fn smaller(self, other: Self) -> Self {
        if (self < other) | self.is_nan() { self } else { other }
    }
}

/// `f32` or `f64`.
pub trait Float: Element + Into<f64> {
    /// The lowest finite number.
    const LEAST: Self;

    fn nearest(value: f64) -> Self;
    /// `exp(x)` for `x <= 0`, as a weight: the error is small beside 1, and tiny results may be 0.
    fn decay<S: Simd>(x: Self::Vector<S>) -> Self::Vector<S>;

    /// Adds `value` to a sum and its rounding error, which joins the next value as in Kahan's sum.
    #[inline(always)]
    fn plus_carefully([total, error]: [Self; 2], value: Self) -> [Self; 2] {
        let term = value.plus(error);
        let sum = total.plus(term);
        let taken = sum.minus(total);
        let lost = total.minus(sum.minus(taken)).plus(term.minus(taken));
        [sum, if lost.is_nan() { Self::ZERO } else { lost }]
    }
}

macro_rules! element {
    (integer $type:ty, $dtype:ident, $vector:ident) => {
        element!(
            $type,
            $dtype,
            $vector,
            [MIN, MAX],
            [wrapping_add, wrapping_sub, wrapping_mul],
            |a, b, c| a * b + c
        );
    };
    (float $type:ty, $dtype:ident, $vector:ident) => {
        element!($type, $dtype, $vector, [NEG_INFINITY, INFINITY], [add, sub, mul], |a, b, c| a
            .mul_add(b, c));
    };
    ($type:ty, $dtype:ident, $vector:ident, [$lowest:ident, $highest:ident],
        [$add:ident, $sub:ident, $mul:ident], |$a:ident, $b:ident, $c:ident| $fma:expr) => {
        impl Element for $type {
            const DTYPE: DType = DType::$dtype;
            const ZERO: Self = 0 as $type;
            const ONE: Self = 1 as $type;
            const LOWEST: Self = <$type>::$lowest;
            const HIGHEST: Self = <$type>::$highest;
            type Vector<S: Simd> = S::$vector;

            #[inline(always)]
            fn plus(self, other: Self) -> Self {
                self.$add(other)
            }

            #[inline(always)]
            fn minus(self, other: Self) -> Self {
                self.$sub(other)
            }

            #[inline(always)]
            fn times(self, other: Self) -> Self {
                self.$mul(other)
            }

            #[inline(always)]
            fn fma<S: Simd>($a: S::$vector, $b: S::$vector, $c: S::$vector) -> S::$vector {
                $fma
            }
        }
    };
}

element!(integer u8, Bool, u8s);
element!(integer i32, I32, i32s);
element!(integer u32, U32, u32s);
element!(integer i64, I64, i64s);
element!(float f32, F32, f32s);
element!(float f64, F64, f64s);

impl Float for f32 {
    const LEAST: f32 = f32::MIN;

    #[inline(always)]
    fn nearest(value: f64) -> f32 {
        value as f32
    }

    #[inline(always)]
    fn decay<S: Simd>(x: S::f32s) -> S::f32s {
        math::decay::<S>(x)
    }
}

impl Float for f64 {
    const LEAST: f64 = f64::MIN;

    #[inline(always)]
    fn nearest(value: f64) -> f64 {
        value
    }

    #[inline(always)]
    fn decay<S: Simd>(mut x: S::f64s) -> S::f64s {
        x.as_mut_slice().iter_mut().for_each(|x| *x = x.exp());
        x
    }
}

/// Evaluates `$body` with `$T` as the type of `$lane`, which must be of the kind named.
macro_rules! with_lane {
    (any $($rest:tt)*) => {
        with_lane!([Bool u8, I32 i32, U32 u32, I64 i64, F32 f32, F64 f64] $($rest)*)
    };
    (number $($rest:tt)*) => {
        with_lane!([I32 i32, U32 u32, I64 i64, F32 f32, F64 f64] $($rest)*)
    };
    (integer $($rest:tt)*) => { with_lane!([I32 i32, U32 u32, I64 i64] $($rest)*) };
    (float $($rest:tt)*) => { with_lane!([F32 f32, F64 f64] $($rest)*) };
    ([$($name:ident $type:ty),*] $T:ident = $lane:expr => $body:expr) => {
        match $lane {
            $(situ_core::Lane::$name => {
                type $T = $type;
                $body
            })*
            #[allow(unreachable_patterns)]
            lane => unreachable!("the op does not take {lane:?}"),
        }
    };
}
pub(crate) use with_lane;

/// Evaluates `$body` with `$T` as the unsigned integer that is as large as `$dtype`.
macro_rules! with_bits {
    ($T:ident = $dtype:expr => $body:expr) => {
        with_bits!([1 u8, 2 u16, 4 u32, 8 u64] $T = $dtype => $body)
    };
    ([$($size:literal $type:ty),*] $T:ident = $dtype:expr => $body:expr) => {
        match $dtype.size() {
            $($size => {
                type $T = $type;
                $body
            })*
            size => unreachable!("no dtype has {size} bytes"),
        }
    };
}
pub(crate) use with_bits;
