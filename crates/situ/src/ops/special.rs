//! Elementwise functions of one tensor that are formulas over the primitive ones.

mod closeness;
mod gamma;
mod pairs;

use std::f64::consts::{FRAC_2_SQRT_PI, LN_2, LN_10, LOG10_E, PI};

use situ_core::{DType, Result, ensure};

pub use closeness::CloseOptions;

use super::unary::{functions, one_less_square};
use crate::{Tensor, finfo, site};

/// From here on, the square of a number is the same with one more or less, even in f64.
const DWARFS_ONE: f64 = 1e9;

/// More elementwise maths. Integers and bools give f32.
impl Tensor {
    functions! {
        /// The inverse hyperbolic sine.
        ///
        /// ```
        /// # use situ::prelude::*;
        /// assert!((Tensor::new(2.0)?.asinh()?.item::<f32>()? - 2f32.asinh()).abs() < 1e-5);
        /// # Ok::<(), Error>(())
        /// ```
        asinh(x) or asinh = x.in_float(|x| {
            let (size, square) = (x.abs()?, x.pow(2)?);
            let excess = ((&square / ((&square + 1.0)?.sqrt()? + 1.0))? + &size)?;
            let y = log_of_twice(&size, excess)?.signed_like(&x)?;
            Ok(y.with_slope(&[&x], |x, _| 1.0 / x[0].hypot(1.0)?))
        });
        /// The inverse hyperbolic cosine.
        ///
        /// ```
        /// # use situ::prelude::*;
        /// assert!((Tensor::new(2.0)?.acosh()?.item::<f32>()? - 2f32.acosh()).abs() < 1e-5);
        /// # Ok::<(), Error>(())
        /// ```
        acosh(x) or acosh = x.in_float(|x| {
            let y = log_of_twice(&x, ((&x - 1.0)? + hyperbola(&x))?)?;
            Ok(y.with_slope(&[&x], |x, _| acosh_slope(&x[0])))
        });
        /// The inverse hyperbolic tangent.
        ///
        /// ```
        /// # use situ::prelude::*;
        /// assert!((Tensor::new(0.5)?.atanh()?.item::<f32>()? - 0.5f32.atanh()).abs() < 1e-5);
        /// # Ok::<(), Error>(())
        /// ```
        atanh(x) or atanh = x.in_float(|x| {
            let size = x.abs()?;
            let y = (((&size * 2.0)? / (1.0 - &size))?.log1p()? * 0.5)?.signed_like(&x)?;
            Ok(y.with_slope(&[&x], |x, _| 1.0 / one_less_square(&x[0])?))
        });
        /// The logarithm to base 10. It is exact on powers of ten.
        ///
        /// ```
        /// # use situ::prelude::*;
        /// assert_eq!(Tensor::new([1000.0, 0.01])?.log10()?.to_vec::<f32>()?, [3.0, -2.0]);
        /// # Ok::<(), Error>(())
        /// ```
        log10(x) or log10 = x.in_float(|x| {
            let y = (x.log()? * LOG10_E)?;
            // Two roundings could leave a power of ten just short of its whole number.
            let (whole, slack) = (y.round()?, 1.5 * finfo(y.dtype())?.eps);
            let y = (&y - &whole)?.abs()?.le(whole.abs()? * slack)?.where_cond(whole, y)?;
            Ok(y.with_slope(&[&x], |x, _| 1.0 / (&x[0] * LN_10)?))
        });
        /// `log(self / (1 - self))`, the inverse of [`sigmoid`](Tensor::sigmoid).
        ///
        /// ```
        /// # use situ::prelude::*;
        /// assert!((Tensor::new(0.75)?.logit()?.item::<f32>()? - 3f32.ln()).abs() < 1e-5);
        /// # Ok::<(), Error>(())
        /// ```
        logit(x) = x.in_float(|x| {
            Ok((&x / (1.0 - &x))?.log()?.with_rule(&[&x], |x, g| {
                let spread = (&x[0] * (1.0 - &x[0]))?;
                Ok(vec![(g / &spread)?.masked_fill(&spread.lt(0.0)?, f64::NAN)?])
            }))
        });
        /// `sin(π self) / (π self)`, and 1 at zero.
        ///
        /// ```
        /// # use situ::prelude::*;
        /// assert_eq!(Tensor::new(0.0)?.sinc()?.item::<f32>()?, 1.0);
        /// # Ok::<(), Error>(())
        /// ```
        sinc(x) = x.in_float(|x| {
            // Near zero the quotient's slope cancels, so a series stands in.
            let (angle, is_near) = ((&x * PI)?, x.abs()?.lt(0.03)?);
            let series = [1.0, -1.0 / 6.0, 1.0 / 120.0, -1.0 / 5040.0, 1.0 / 362_880.0];
            let near = is_near.where_cond(&angle, 0.0)?.pow(2)?.polynomial(&series)?;
            let far = angle.masked_fill(&is_near, 1)?;
            is_near.where_cond(near, far.sin()? / far)
        });
        /// `1 - erf(self)`, accurate where that is tiny.
        ///
        /// ```
        /// # use situ::prelude::*;
        /// assert!((Tensor::new(5.0)?.erfc()?.item::<f32>()? / 1.53746e-12 - 1.0).abs() < 1e-4);
        /// # Ok::<(), Error>(())
        /// ```
        erfc(x) = x.in_float(|x| {
            let y = upper_tail(&x)?;
            Ok(y.with_slope(&[&x], |x, _| x[0].pow(2)?.neg()?.exp()? * -FRAC_2_SQRT_PI))
        });
        /// The inverse of [`erf`](Tensor::erf).
        ///
        /// ```
        /// # use situ::prelude::*;
        /// assert!((Tensor::new(0.842701)?.erfinv()?.item::<f32>()? - 1.0).abs() < 1e-4);
        /// # Ok::<(), Error>(())
        /// ```
        erfinv(x) = x.in_float(|x| {
            let y = inverse_erf(&x.abs()?)?.signed_like(&x)?;
            Ok(y.with_slope(&[&x], |x, _| x[0].erfinv()?.pow(2)?.exp()? / FRAC_2_SQRT_PI))
        });
        /// Degrees as radians.
        ///
        /// ```
        /// # use situ::prelude::*;
        /// assert!((Tensor::new(180)?.deg2rad()?.item::<f32>()? - 3.14159).abs() < 1e-5);
        /// # Ok::<(), Error>(())
        /// ```
        deg2rad(x) = x * (PI / 180.0);
        /// Radians as degrees.
        ///
        /// ```
        /// # use situ::prelude::*;
        /// assert_eq!(Tensor::new(1.0)?.rad2deg()?.item::<f32>()?.round(), 57.0);
        /// # Ok::<(), Error>(())
        /// ```
        rad2deg(x) = x * (180.0 / PI);
    }
}

/// More elementwise functions that keep the dtype, and more tests.
impl Tensor {
    functions! {
        /// `self * self`. Bools give i64.
        ///
        /// ```
        /// # use situ::prelude::*;
        /// assert_eq!(Tensor::new([3, -4])?.square()?.to_vec::<i32>()?, [9, 16]);
        /// # Ok::<(), Error>(())
        /// ```
        square(x) or square = x.pow(2);
        /// What [`trunc`](Tensor::trunc) drops from a float.
        ///
        /// ```
        /// # use situ::prelude::*;
        /// assert_eq!(Tensor::new([2.5, -1.25])?.frac()?.to_vec::<f32>()?, [0.5, -0.25]);
        /// # Ok::<(), Error>(())
        /// ```
        frac(x) = x.require_float("frac").and_then(|()| &x - x.trunc());
        /// Where it is +∞.
        ///
        /// ```
        /// # use situ::prelude::*;
        /// assert!(Tensor::new(f32::INFINITY)?.isposinf()?.item::<bool>()?);
        /// # Ok::<(), Error>(())
        /// ```
        isposinf(x) = x.eq(f64::INFINITY);
        /// Where it is -∞.
        ///
        /// ```
        /// # use situ::prelude::*;
        /// assert!(!Tensor::new(f32::INFINITY)?.isneginf()?.item::<bool>()?);
        /// # Ok::<(), Error>(())
        /// ```
        isneginf(x) = x.eq(f64::NEG_INFINITY);
    }

    /// `+self`, which is this tensor.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// assert_eq!(Tensor::new([1, -2])?.positive()?.to_vec::<i32>()?, [1, -2]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn positive(&self) -> Result<Tensor> {
        ensure!(self.dtype() != DType::Bool, DType, "positive: bools have no sign");
        Ok(self.clone())
    }

    /// This tensor with 0 for NaN, and the nearest finite number for an infinity.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// let x = Tensor::new([f32::NAN, f32::INFINITY, 2.0])?;
    /// assert_eq!(x.nan_to_num()?.to_vec::<f32>()?, [0.0, f32::MAX, 2.0]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn nan_to_num(&self) -> Result<Tensor> {
        let largest = finfo(self.dtype()).map_or(0.0, |limits| limits.max);
        self.nan_to_num_with(0.0, largest, -largest)
    }

    /// This tensor with these three values in place of NaN, +∞ and -∞.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// let x = Tensor::new([f32::NAN, f32::NEG_INFINITY])?;
    /// assert_eq!(x.nan_to_num_with(0.5, 1.0, -1.0)?.to_vec::<f32>()?, [0.5, -1.0]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn nan_to_num_with(&self, nan: f64, posinf: f64, neginf: f64) -> Result<Tensor> {
        let [z] = site::gather_any("nan_to_num", [self])?;
        let x = z.pairs();
        if !x.dtype().is_float() {
            return Ok(x);
        }
        let y = x.masked_fill(&x.isnan()?, nan)?.masked_fill(&x.isposinf()?, posinf)?;
        Ok(y.masked_fill(&x.isneginf()?, neginf)?.paired(z.is_complex()))
    }

    /// This magnitude on the side of zero that `x` is on. At zero, it is `x`.
    fn signed_like(&self, x: &Tensor) -> Result<Tensor> {
        x.eq(0.0)?.where_cond(x, x.lt(0.0)?.where_cond(-self, self))
    }

    /// The polynomial whose `coefficients` start with the constant one.
    fn polynomial(&self, coefficients: &[f64]) -> Result<Tensor> {
        let highest = self.constant(coefficients[coefficients.len() - 1], self.dtype(), &[]);
        coefficients.iter().rev().skip(1).try_fold(highest, |sum, &next| (sum * self)? + next)
    }
}

/// `log(1 + excess)`, where that sum nears `2 x` as `x` grows and `excess` overflows.
fn log_of_twice(x: &Tensor, excess: Tensor) -> Result<Tensor> {
    let is_huge = x.gt(DWARFS_ONE)?;
    let y = is_huge.where_cond(x, excess)?.log1p()?;
    let doubled = ((&y + LN_2)? - 1.0 / x)?;
    is_huge.where_cond(doubled, y)
}

/// `sqrt(x² - 1)` from 1 on, and NaN before.
fn hyperbola(x: &Tensor) -> Result<Tensor> {
    (x - 1.0)?.sqrt()? * (x + 1.0)?.sqrt()
}

/// `1 / sqrt(x² - 1)`, whose own slope is infinite at 1, and not NaN.
fn acosh_slope(x: &Tensor) -> Result<Tensor> {
    Ok((1.0 / hyperbola(&x.abs()?)?)?.with_slope(&[x], |x, _| {
        let slope = acosh_slope(&x[0])?;
        (&x[0] * &slope)?.neg()? * slope.pow(2)
    }))
}

/// `erfc`. Where `1 - erf` would cancel, it is the even part of Laplace's continued fraction.
fn upper_tail(x: &Tensor) -> Result<Tensor> {
    let (start, depth) = if x.dtype() == DType::F64 { (2.0, 24) } else { (1.25, 12) };
    // By then the result has underflowed.
    let far = x.clamp(start, 30.0)?;
    let square = far.pow(2)?;
    let fraction = (1..=depth)
        .rev()
        .map(f64::from)
        .try_fold((&square + (2.0 * f64::from(depth) + 0.5))?, |rest, k| {
            (&square + (2.0 * k - 1.5))? - k * (k - 0.5) / rest
        })?;
    let tail = ((far * (FRAC_2_SQRT_PI / 2.0))? / fraction)? * square.neg()?.exp();
    x.gt(start)?.where_cond(tail, 1.0 - x.erf()?)
}

/// `erfinv` of numbers that are not negative: a guess within 0.2%, and then Halley's method.
fn inverse_erf(x: &Tensor) -> Result<Tensor> {
    // The guess inverts `erf(y)² ≈ 1 - exp(-y² (4 / π + a y²) / (1 + a y²))`.
    const A: f64 = 0.147;
    let rest = (1.0 - x)?;
    let depth = (x.neg()?.log1p()? + x.log1p())?.neg()?;
    let middle = (2.0 / (PI * A) - (&depth * 0.5)?)?;
    let root = (middle.pow(2)? + &depth / A)?.sqrt()?;
    let linear = x / FRAC_2_SQRT_PI;
    let guess = x.lt(0.05)?.where_cond(linear, (root - middle)?.sqrt())?;
    let steps = if x.dtype() == DType::F64 { 2 } else { 1 };
    let y = (0..steps).try_fold(guess, |y, _| {
        let miss = x.lt(0.5)?.where_cond(y.erf()? - x, &rest - upper_tail(&y))?;
        let step = ((miss * y.pow(2)?.exp())? / FRAC_2_SQRT_PI)?;
        &y - &step / ((&y * &step)? + 1.0)
    })?;
    y.masked_fill(&rest.eq(0.0)?, f64::INFINITY)
}
