//! Real and complex entries, and arithmetic on padded lines of them.

use std::ops::Neg;

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use fearless_simd::{SimdFloatElement, prelude::*};
use num_complex::Complex;
use num_traits::{Float, NumAssign, NumCast, Zero};

use super::Given;
use crate::simd::{load_short, store_short};

/// The entries in a run, which the compiler makes whole vectors of. Wasm's are narrow, and its code
/// is downloaded.
pub const RUN: usize = if cfg!(target_family = "wasm") { 4 } else { 16 };

pub type Run<T> = [T; RUN];
pub type Vector<S, T> = <<T as Entry>::Real as SimdFloatElement>::Native<S>;

pub trait Entry: Pod + Send + Sync + NumAssign + Neg<Output = Self> {
    type Real: Float + NumAssign + Pod + Send + Sync + Into<f64> + SimdFloatElement;

    const IS_REAL: bool = size_of::<Self>() == size_of::<Self::Real>();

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

/// Applies `work` to each set of vectors in `lines`. The vectors are spelt out, since the compiler
/// would rather make them across runs.
#[inline(always)]
fn by_vectors<S: Simd, T: Entry, const N: usize, const K: usize>(
    simd: S,
    mut lines: [[T; N]; K],
    work: impl Fn(&mut [Vector<S, T>; K]),
) -> [[T; N]; K] {
    let width = Vector::<S, T>::LEN;
    for start in
        (0..size_of::<[T; N]>() / size_of::<T::Real>() / width).map(|vector| vector * width)
    {
        let mut vectors = [Vector::<S, T>::splat(simd, T::Real::zero()); K];
        for (vector, line) in vectors.iter_mut().zip(&lines) {
            *vector = SimdBase::from_slice(simd, &cast_slice(line)[start..][..width]);
        }
        work(&mut vectors);
        for (vector, line) in vectors.iter().zip(&mut lines) {
            vector.store_slice(&mut cast_slice_mut(line)[start..][..width]);
        }
    }
    lines
}

/// `(re + i im) * b + c`, where both lanes of a complex number have the same `re` and `im`.
#[inline(always)]
fn multiply_add<S: Simd, T: Entry>(
    [re, im]: [Vector<S, T>; 2],
    b: Vector<S, T>,
    c: Vector<S, T>,
) -> Vector<S, T> {
    if T::IS_REAL {
        return re.mul_add(b, c);
    }
    let (b_re, b_im) = b.deinterleave(b);
    re.mul_add(b, (-im).unzip_low(-im).zip_low(im.unzip_low(im)).mul_add(b_im.zip_low(b_re), c))
}

#[inline(always)]
fn spread<S: Simd, T: Entry>(simd: S, factor: T) -> [Vector<S, T>; 2] {
    [SimdBase::splat(simd, factor.re()), SimdBase::splat(simd, factor.im())]
}

/// `a * b + c`.
#[inline(always)]
pub fn fused<S: Simd, T: Entry, const N: usize>(
    simd: S,
    a: [T; N],
    b: [T; N],
    c: [T; N],
) -> [T; N] {
    by_vectors(
        simd,
        [a, b, c],
        #[inline(always)]
        |[a, b, c]| {
            let (re, im) = a.deinterleave(*a);
            let parts = if T::IS_REAL { [*a; 2] } else { [re.zip_low(re), im.zip_low(im)] };
            *c = multiply_add::<S, T>(parts, *b, *c);
        },
    )[2]
}

/// `factor * b + c`.
#[inline(always)]
pub fn added<S: Simd, T: Entry, const N: usize>(
    simd: S,
    factor: T,
    b: [T; N],
    c: [T; N],
) -> [T; N] {
    if N == 1 {
        return [factor * b[0] + c[0]; N];
    }
    by_vectors(
        simd,
        [b, c],
        #[inline(always)]
        |[b, c]| *c = multiply_add::<S, T>(spread(simd, factor), *b, *c),
    )[1]
}

/// A plane rotation of two rows, which fill whole vectors.
#[inline(always)]
pub fn rotated<S: Simd, T: Entry, const N: usize>(
    simd: S,
    cosine: T::Real,
    sine: T,
    rows: [[T; N]; 2],
) -> [[T; N]; 2] {
    by_vectors(
        simd,
        rows,
        #[inline(always)]
        |[a, b]| {
            let upper = multiply_add::<S, T>(spread(simd, sine), *b, *a * cosine);
            (*a, *b) =
                (upper, multiply_add::<S, T>(spread(simd, -sine.conjugate()), *a, *b * cosine));
        },
    )
}

/// `line -= factor * other`.
#[inline(always)]
pub fn subtract<T: Entry>(simd: impl Simd, line: &mut [Run<T>], factor: T, other: &[Run<T>]) {
    for (run, other) in line.iter_mut().zip(other) {
        *run = added(simd, -factor, *other, *run);
    }
}

/// Multiplies `line` by `factor`.
#[inline(always)]
pub fn scale<T: Entry>(simd: impl Simd, line: &mut [Run<T>], factor: T) {
    for run in line {
        *run = added(simd, factor, *run, [T::zero(); RUN]);
    }
}

#[inline(always)]
pub fn conjugates<T: Entry>(run: Run<T>) -> Run<T> {
    zipped(run, run, |x, _| x.conjugate())
}

/// The sum of the conjugates of `a` times `b`.
#[inline(always)]
pub fn dot<T: Entry>(simd: impl Simd, a: &[Run<T>], b: &[Run<T>]) -> T {
    // Sums of blocks keep the error of a long line small.
    const BLOCK: usize = 64;
    let mut sums = [T::zero(); RUN];
    for (a, b) in a.chunks(BLOCK).zip(b.chunks(BLOCK)) {
        let mut block = [T::zero(); RUN];
        for (a, b) in a.iter().zip(b) {
            block = fused(simd, conjugates(*a), *b, block);
        }
        sums = zipped(sums, block, T::add);
    }
    total(sums)
}

#[inline(always)]
pub fn total<T: Entry>(mut run: Run<T>) -> T {
    for half in (0..RUN.ilog2()).rev().map(|level| 1 << level) {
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

/// The lanes of `before` up to `lane`, and those of `after` from it on.
#[inline(always)]
pub fn parted<S: Simd, T: Entry, const N: usize>(
    simd: S,
    lane: usize,
    before: [T; N],
    after: [T; N],
) -> [T; N] {
    let numbers = std::array::from_fn(
        #[inline(always)]
        |own| T::from_parts(T::nearest(own as f64), || T::nearest(own as f64)),
    );
    let bound = Vector::<S, T>::splat(simd, From::from(lane.min(N) as u8));
    by_vectors(
        simd,
        [numbers, before, after],
        #[inline(always)]
        |[numbers, before, after]| {
            *after = numbers.simd_lt(bound).select(*before, *after);
        },
    )[2]
}

/// Fills `to` from the start of `from`, with no call of `memcpy` for so few.
#[inline(always)]
pub fn copy_short<S: Simd, T: Entry>(simd: S, from: &[T], to: &mut [T]) {
    let (width, to): (usize, &mut [T::Real]) = (Vector::<S, T>::LEN, cast_slice_mut(to));
    let from: &[T::Real] = &cast_slice(from)[..to.len()];
    for (from, to) in from.chunks(width).zip(to.chunks_mut(width)) {
        match to.len() == width {
            true => Vector::<S, T>::from_slice(simd, from).store_slice(to),
            false => store_short(load_short::<S, Vector<S, T>>(simd, from, T::Real::zero()), to),
        }
    }
}
