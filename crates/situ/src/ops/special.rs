//! Elementwise maths that is composed from the basic functions.

use std::f64::consts::LN_2;

use situ_core::Result;

use super::binary::alike;
use super::operators::{IntoArgument, Operand};
use super::promotion::floating;
use super::unary::functions;
use crate::{Tensor, site};

impl Tensor {
    functions! {
        /// The inverse hyperbolic sine.
        asinh(x) or asinh = x.in_float(|x| {
            let size = x.abs()?;
            let small = (&size + size.pow(2)? / (size.hypot(1.0)? + 1.0))?.log1p();
            let y = size.lt(1e8)?.where_cond(small, size.log()? + LN_2)?.copysign(&x)?;
            Ok(y.with_slope(&[&x], |x, _| 1.0 / x[0].hypot(1.0)?))
        });
    }

    /// `sqrt(self² + other²)`, without overflow.
    #[track_caller]
    pub fn hypot(&self, other: impl Operand) -> Result<Tensor> {
        let ([a, b], dtype) =
            alike("hypot", [self.into_argument()?, other.into_argument()?], floating)?;
        let (larger, smaller) = (a.abs()?.maximum(b.abs())?, a.abs()?.minimum(b.abs())?);
        let ratio = (smaller / &larger)?.masked_fill(&larger.eq(0)?, 0)?;
        let y = (larger * (ratio.pow(2)? + 1.0)?.sqrt())?;
        let y = y.masked_fill(&a.isinf()?.logical_or(b.isinf())?, f64::INFINITY)?;
        let slope = |x: &[Tensor], which: usize| {
            let size = x[0].hypot(&x[1])?;
            &x[which] / size.masked_fill(&size.eq(0)?, 1)
        };
        Ok(y.with_slope(&[&a, &b], slope).converted(dtype))
    }

    /// These magnitudes with the signs of `other`, which may be -0.
    #[track_caller]
    pub fn copysign(&self, other: impl Operand) -> Result<Tensor> {
        let ([a, b], dtype) =
            alike("copysign", [self.into_argument()?, other.into_argument()?], floating)?;
        let is_negative = b.lt(0)?.logical_or((1.0 / &b)?.lt(0))?;
        Ok(is_negative.where_cond(a.abs()?.neg(), a.abs())?.converted(dtype))
    }
}
