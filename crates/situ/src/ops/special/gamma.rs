//! The logarithm of the gamma function, and its derivative.

use std::f64::consts::{PI, TAU};

use situ_core::{DType, Result};

use crate::ops::unary::functions;
use crate::{Tensor, site};

/// The even Bernoulli numbers from the second on.
const BERNOULLI: [f64; 7] =
    [1.0 / 6.0, -1.0 / 30.0, 1.0 / 42.0, -1.0 / 30.0, 5.0 / 66.0, -691.0 / 2730.0, 7.0 / 6.0];

/// The gamma function. Integers and bools give f32.
impl Tensor {
    functions! {
        /// The logarithm of the gamma function's magnitude.
        ///
        /// ```
        /// # use situ::prelude::*;
        /// assert!((Tensor::new(5.0)?.lgamma()?.item::<f32>()? - 24f32.ln()).abs() < 1e-5);
        /// # Ok::<(), Error>(())
        /// ```
        lgamma(x) = x.in_float(|x| {
            let Raised { is_mirrored, angle, steps, far } = Raised::new(&x)?;
            let product = steps[1..].iter().try_fold(steps[0].clone(), |all, step| all * step)?;
            let series = (far.stirling(|n| n * (n - 1.0))? / &far)?;
            let leading = (((&far - 0.5)? * (far.log()? - 1.0))? + (TAU.ln() - 1.0) / 2.0)?;
            let is_near = steps[0].ne(&far)?;
            let y = ((leading + series)? - is_near.where_cond(product, 1.0)?.log())?;
            let mirrored = (PI.ln() - angle.sin()?.abs()?.log()?)? - &y;
            let y = is_mirrored.where_cond(mirrored, y)?.masked_fill(&x.isinf()?, f64::INFINITY)?;
            let y = y.masked_fill(&x.eq(1.0)?.logical_or(x.eq(2.0))?, 0)?;
            Ok(y.with_slope(&[&x], |x, _| x[0].digamma()))
        });
        /// The derivative of [`lgamma`](Tensor::lgamma).
        ///
        /// ```
        /// # use situ::prelude::*;
        /// assert!((Tensor::new(1.0)?.digamma()?.item::<f32>()? + 0.577216).abs() < 1e-5);
        /// # Ok::<(), Error>(())
        /// ```
        digamma(x) = x.in_float(|x| {
            let Raised { is_mirrored, angle, steps, far } = Raised::new(&x)?;
            let sum = steps[1..].iter().try_fold((1.0 / &steps[0])?, |all, step| all + 1.0 / step)?;
            let series = (((far.stirling(|n| n)? / &far)? + 0.5)? / &far)?;
            let y = ((far.log()? - series)? - steps[0].ne(&far)?.where_cond(sum, 0.0))?;
            let is_pole = is_mirrored.logical_and(angle.eq(0.0))?;
            is_mirrored.where_cond(&y - PI / angle.tan()?, y)?.masked_fill(&is_pole, f64::NAN)
        });
    }

    /// The polynomial in `1 / self²` of Stirling's series, whose `n`th Bernoulli number is divided
    /// by `divisor(n)`.
    fn stirling(&self, divisor: fn(f64) -> f64) -> Result<Tensor> {
        let count = if self.dtype() == DType::F64 { BERNOULLI.len() } else { 4 };
        let term = |k: usize| BERNOULLI[k] / divisor(2.0 * (k + 1) as f64);
        self.reciprocal()?.pow(2)?.polynomial(&(0..count).map(term).collect::<Vec<_>>())
    }
}

/// An argument, moved to where Stirling's series holds.
struct Raised {
    /// Where it is negative, and so `1 - x` stands in for it.
    is_mirrored: Tensor,
    /// `π x` less whole half turns, where it is mirrored.
    angle: Tensor,
    /// The stand-in, and the numbers after it that a small one steps over.
    steps: Vec<Tensor>,
    /// Where that ends. A large stand-in stays as it is.
    far: Tensor,
}

impl Raised {
    fn new(x: &Tensor) -> Result<Raised> {
        let count = if x.dtype() == DType::F64 { 10 } else { 4 };
        let is_mirrored = x.lt(0.0)?;
        let angle = (is_mirrored.where_cond(x - x.round(), 0.25)? * PI)?;
        let start = is_mirrored.where_cond(1.0 - x, x)?;
        let far = start.lt(count)?.where_cond(&start + count, &start)?;
        let later = (1..count).map(|step| &start + step);
        let steps = [Ok(start.clone())].into_iter().chain(later).collect::<Result<_>>()?;
        Ok(Raised { is_mirrored, angle, steps, far })
    }
}
