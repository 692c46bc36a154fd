//! Real and complex entries, and arithmetic on padded lines of them.

use std::ops::Neg;

use bytemuck::Pod;
use num_complex::Complex;
use num_traits::{Float, NumAssign, NumCast, Zero};

use super::Given;

/// The entries in a run, which the compiler makes whole vectors of.
pub const RUN: usize = 16;

pub type Run<T> = [T; RUN];

pub trait Entry: Pod + Send + Sync + NumAssign + Neg<Output = Self> {
    type Real: Float + NumAssign + Pod + Send + Sync + Into<f64>;

    fn from_parts(re: Self::Real, im: impl FnOnce() -> Self::Real) -> Self;
    fn re(self) -> Self::Real;
    fn im(self) -> Self::Real;
    fn conjugate(self) -> Self;
    fn scaled(self, by: Self::Real) -> Self;
    /// The square of its magnitude.
    fn square(self) -> Self::Real;
    /// The sum of its parts' magnitudes.
    fn size(self) -> Self::Real;
    /// The quotient, with no square that could overflow.
    fn over(self, divisor: Self) -> Self;

    #[inline(always)]
    fn real(re: Self::Real) -> Self {
        Self::from_parts(re, Self::Real::zero)
    }

    #[inline(always)]
    fn nearest(value: f64) -> Self::Real {
        NumCast::from(value).unwrap_or_else(Self::Real::nan)
    }
}

macro_rules! entries {
    ($([$real:ty] $type:ty { $($name:ident($($argument:tt)*) -> $result:ty = $body:expr;)* })*) => {$(
        impl Entry for $type {
            type Real = $real;
            $(
                #[inline(always)]
                fn $name($($argument)*) -> $result {
                    $body
                }
            )*
        }
    )*};
    ($real:ty) => {
        entries! {
            [$real] $real {
                from_parts(re: $real, _: impl FnOnce() -> $real) -> Self = re;
                re(self) -> $real = self;
                im(self) -> $real = 0.0;
                conjugate(self) -> Self = self;
                scaled(self, by: $real) -> Self = self * by;
                square(self) -> $real = self * self;
                size(self) -> $real = self.abs();
                over(self, divisor: Self) -> Self = self / divisor;
            }
            [$real] Complex<$real> {
                from_parts(re: $real, im: impl FnOnce() -> $real) -> Self = Complex::new(re, im());
                re(self) -> $real = self.re;
                im(self) -> $real = self.im;
                conjugate(self) -> Self = self.conj();
                scaled(self, by: $real) -> Self = self * by;
                square(self) -> $real = self.norm_sqr();
                size(self) -> $real = self.l1_norm();
                over(self, divisor: Self) -> Self = (self / divisor.size()) / (divisor / divisor.size());
            }
        }
    };
}
entries!(f32);
entries!(f64);

/// The runs in a line of `len`. Their number is odd, so that lines do not share cache sets.
pub fn runs(len: usize) -> usize {
    len.div_ceil(RUN) | 1
}

/// Fills `room` with the columns of a matrix.
#[inline(always)]
pub fn load_columns<T: Entry>(given: Given<'_, T>, [rows, cols]: [usize; 2], room: &mut [Run<T>]) {
    let pitch = runs(rows);
    for column in room.chunks_exact_mut(pitch).take(cols) {
        column[(rows - 1) / RUN..].iter_mut().for_each(|run| *run = [T::zero(); RUN]);
    }
    let entries = room.as_flattened_mut();
    for row in 0..rows {
        (0..cols).for_each(|col| entries[col * pitch * RUN + row] = given.at(row, col));
    }
}

/// `line -= factor * other`.
#[inline(always)]
pub fn subtract<T: Entry>(line: &mut [Run<T>], factor: T, other: &[Run<T>]) {
    for (run, other) in line.iter_mut().zip(other) {
        *run = zipped(*run, *other, |own, other| own - factor * other);
    }
}

/// The sum of the conjugates of `a` times `b`.
#[inline(always)]
pub fn dot<T: Entry>(a: &[Run<T>], b: &[Run<T>]) -> T {
    // Sums of blocks keep the error of a long line small.
    const BLOCK: usize = 64;
    let mut sums = [T::zero(); RUN];
    for (a, b) in a.chunks(BLOCK).zip(b.chunks(BLOCK)) {
        let mut block = [T::zero(); RUN];
        for (a, b) in a.iter().zip(b) {
            block = zipped(block, zipped(*a, *b, |a, b| a.conjugate() * b), T::add);
        }
        sums = zipped(sums, block, T::add);
    }
    total(sums)
}

#[inline(always)]
pub fn total<T: Entry>(mut run: Run<T>) -> T {
    for half in [8, 4, 2, 1] {
        (0..half).for_each(|lane| run[lane] += run[half + lane]);
    }
    run[0]
}

#[inline(always)]
pub fn zipped<T: Copy, const N: usize>(mut a: [T; N], b: [T; N], f: impl Fn(T, T) -> T) -> [T; N] {
    for lane in 0..N {
        a[lane] = f(a[lane], b[lane]);
    }
    a
}
