//! Elementwise functions of two or three operands that are formulas over the primitive ones.

use std::convert::identity;

use situ_core::{DType, Result, ensure};

use crate::Tensor;
use crate::ops::binary::alike;
use crate::ops::operators::{IntoArgument, Operand};
use crate::ops::promotion::floating;

/// Defines ops whose body sees both operands in one shape, and in the lane of the result's dtype.
/// That is what `$dtype` makes of the one that they promote to.
macro_rules! formulas {
    ($($(#[$doc:meta])* $name:ident($a:ident, $b:ident) as $dtype:ident = $body:expr;)*) => {$(
        $(#[$doc])*
        #[track_caller]
        pub fn $name(&self, other: impl Operand) -> Result<Tensor> {
            fn formula([$a, $b]: [Tensor; 2]) -> Result<Tensor> {
                $body
            }
            let arguments = [self.into_argument()?, other.into_argument()?];
            let (operands, dtype) = alike(stringify!($name), arguments, $dtype)?;
            Ok(formula(operands)?.converted(dtype))
        }
    )*};
}

/// More elementwise ops of several operands. They broadcast, and promote dtypes as PyTorch does.
impl Tensor {
    formulas! {
        /// `sqrt(self² + other²)`, without overflow. Integers give f32.
        ///
        /// ```
        /// # use situ::prelude::*;
        /// assert_eq!(Tensor::new(5.0)?.hypot(12.0)?.item::<f32>()?, 13.0);
        /// # Ok::<(), Error>(())
        /// ```
        hypot(a, b) as floating = {
            // A power of two brings the squares into range, and changes no digit.
            let reach = if a.dtype() == DType::F64 { 80 } else { 10 };
            let power = |times: i32| a.constant(2f64.powi(times * reach), a.dtype(), &[]);
            let size = a.abs()?.maximum(b.abs())?;
            let (is_huge, is_tiny) = (size.gt(power(5))?, size.lt(power(-5))?);
            let scale = |times: i32| {
                is_huge.where_cond(power(-times), is_tiny.where_cond(power(times), 1.0))
            };
            let root = ((&a * scale(9))?.pow(2)? + (&b * scale(9))?.pow(2))?.sqrt()?;
            let is_infinite = a.isinf()?.logical_or(b.isinf())?;
            let y = (root * scale(-9))?.masked_fill(&is_infinite, f64::INFINITY)?;
            Ok(y.with_slope(&[&a, &b], |sides, which| cosine(&sides[which], &sides[1 - which])))
        };
        /// `log(exp(self) + exp(other))`, without overflow. Integers give f32.
        ///
        /// ```
        /// # use situ::prelude::*;
        /// assert_eq!(Tensor::new(1000.0)?.logaddexp(1000.0)?.item::<f32>()?.round(), 1001.0);
        /// # Ok::<(), Error>(())
        /// ```
        logaddexp(a, b) as floating = {
            let y = (a.maximum(&b)? + lead(&a, &b)?.abs()?.neg()?.exp()?.log1p())?;
            Ok(y.with_slope(&[&a, &b], |x, which| {
                // As in `logsumexp`, a term of -inf has no slope even beside another.
                lead(&x[which], &x[1 - which])?.sigmoid()?.masked_fill(&x[which].isneginf()?, 0)
            }))
        };
        /// `self * log(other)`, and 0 where `self` is 0. Integers give f32.
        ///
        /// ```
        /// # use situ::prelude::*;
        /// let p = Tensor::new([0.0, 1.0])?;
        /// assert_eq!(p.xlogy(&p)?.to_vec::<f32>()?, [0.0, 0.0]);
        /// # Ok::<(), Error>(())
        /// ```
        xlogy(a, b) as floating = {
            let has_no_log = b.le(0.0)?.logical_or(b.isposinf())?;
            &a * b.masked_fill(&a.eq(0.0)?.logical_and(has_no_log)?, 1)?.log()
        };
        /// The magnitude of `self` with the sign of `other`, even of a zero. Integers give f32.
        ///
        /// ```
        /// # use situ::prelude::*;
        /// assert_eq!(Tensor::new([1.0, -2.0])?.copysign(-0.0)?.to_vec::<f32>()?, [-1.0, -2.0]);
        /// # Ok::<(), Error>(())
        /// ```
        copysign(a, b) as floating = {
            let size = a.abs()?;
            b.signbit()?.where_cond(-&size, &size)?.flat_in(&[&b])
        };
        /// The remainder that has the sign of `self`, as in C and Rust.
        ///
        /// ```
        /// # use situ::prelude::*;
        /// assert_eq!(Tensor::new([7, -7])?.fmod(3)?.to_vec::<i32>()?, [1, -1]);
        /// # Ok::<(), Error>(())
        /// ```
        fmod(a, b) as identity = {
            if !require_numbers("fmod", &a)?.is_float() {
                let rest = (&a % &b)?;
                return rounds_away(&a, &b)?.where_cond(&rest - &b, &rest);
            }
            let y = (a.abs()? % b.abs())?;
            let keeps_zero = a.eq(0.0)?.logical_and(y.eq(0.0))?;
            let y = keeps_zero.where_cond(&a, a.lt(0.0)?.where_cond(-&y, &y))?;
            Ok(y.with_slope(&[&a, &b], |x, which| match which {
                0 => x[0].ones_like(),
                _ => x[0].trunc_divide(&x[1])?.neg(),
            }))
        };
        /// The quotient rounded towards zero, as in C and Rust. An integer divided by zero gives 0.
        ///
        /// ```
        /// # use situ::prelude::*;
        /// assert_eq!(Tensor::new([7, -7])?.trunc_divide(2)?.to_vec::<i32>()?, [3, -3]);
        /// # Ok::<(), Error>(())
        /// ```
        trunc_divide(a, b) as identity = match require_numbers("trunc_divide", &a)?.is_float() {
            true => (a / b)?.trunc(),
            false => a.floor_divide(&b)? + rounds_away(&a, &b),
        };
        /// The larger of each pair. A number wins over NaN.
        ///
        /// ```
        /// # use situ::prelude::*;
        /// assert_eq!(Tensor::new([f32::NAN, 5.0])?.fmax(3.0)?.to_vec::<f32>()?, [3.0, 5.0]);
        /// # Ok::<(), Error>(())
        /// ```
        fmax(a, b) as identity = ignoring_nan(&a, &b, a.maximum(&b));
        /// The smaller of each pair. A number wins over NaN.
        ///
        /// ```
        /// # use situ::prelude::*;
        /// assert_eq!(Tensor::new([f32::NAN, 1.0])?.fmin(3.0)?.to_vec::<f32>()?, [3.0, 1.0]);
        /// # Ok::<(), Error>(())
        /// ```
        fmin(a, b) as identity = ignoring_nan(&a, &b, a.minimum(&b));
    }

    /// `self + weight * (end - self)`, which is exact at both ends. Integers give f32.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// assert_eq!(Tensor::new([0.0, 4.0])?.lerp(8.0, 0.25)?.to_vec::<f32>()?, [2.0, 5.0]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn lerp(&self, end: impl Operand, weight: impl Operand) -> Result<Tensor> {
        let arguments = [self.into_argument()?, end.into_argument()?, weight.into_argument()?];
        let ([start, end, weight], dtype) = alike("lerp", arguments, floating)?;
        let is_early = weight.abs()?.lt(0.5)?;
        let share = is_early.where_cond(&weight, &weight - 1.0)?;
        Ok((is_early.where_cond(&start, &end)? + share * (end - start))?.converted(dtype))
    }
}

/// `hypot` as a divisor that gives 0 at the origin.
fn length(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    let length = a.hypot(b)?;
    length.masked_fill(&length.eq(0.0)?, f64::INFINITY)
}

/// `a / hypot(a, b)`. The slope of that quotient would cancel where `b` is the smaller.
fn cosine(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    Ok((a / length(a, b))?.with_slope(&[a, b], |sides, which| {
        let (a, b) = (&sides[0], &sides[1]);
        let factor = if which == 0 { cosine(b, a) } else { cosine(a, b)?.neg() };
        (cosine(b, a)? * factor)? / length(a, b)
    }))
}

/// `a - b`, and 0 for the same infinity.
fn lead(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    (a - b)?.masked_fill(&a.isinf()?.logical_and(a.eq(b))?, 0)
}

fn require_numbers(op: &str, x: &Tensor) -> Result<DType> {
    let dtype = x.dtype();
    ensure!(dtype != DType::Bool, DType, "{op}: bools are not numbers; use `.to(\"i32\")`");
    Ok(dtype)
}

/// Where rounding the quotient of integers down takes it away from zero.
fn rounds_away(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    (a % b)?.ne(0)?.logical_and(a.lt(0)?.ne(b.lt(0)))
}

fn ignoring_nan(a: &Tensor, b: &Tensor, extreme: Result<Tensor>) -> Result<Tensor> {
    b.isnan()?.where_cond(a, a.isnan()?.where_cond(b, extreme))
}
