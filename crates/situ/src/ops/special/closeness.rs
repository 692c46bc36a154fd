//! Whether tensors are equal, or nearly so.

use situ_core::{DType, Lane, Result, ensure};

use crate::ops::builder;
use crate::ops::promotion::{floating, promote};
use crate::{Tensor, shape, site};

/// The tolerances of [`Tensor::isclose`] and [`Tensor::allclose`].
#[derive(Clone, Copy, Debug)]
pub struct CloseOptions {
    rtol: f64,
    atol: f64,
    equal_nan: bool,
}

impl Default for CloseOptions {
    fn default() -> CloseOptions {
        CloseOptions { rtol: 1e-5, atol: 1e-8, equal_nan: false }
    }
}

builder!(CloseOptions or () {
    /// The gap that is allowed for each unit of the other tensor. The default is 1e-5.
    rtol(f64) = |rtol| rtol;
    /// The gap that is allowed besides. The default is 1e-8.
    atol(f64) = |atol| atol;
    /// Whether NaN is close to NaN.
    equal_nan(bool) = |equal_nan| equal_nan;
});

/// Comparing whole tensors.
impl Tensor {
    /// Where `|self - other| <= atol + rtol * |other|`. An infinity is close only to itself.
    ///
    /// ```
    /// # use situ::{CloseOptions, prelude::*};
    /// let (a, b) = (Tensor::new([1.0, 2.0])?, Tensor::new([1.05, 3.0])?);
    /// assert_eq!(a.isclose(&b, CloseOptions::new().atol(0.1))?.to_vec::<bool>()?, [true, false]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn isclose(&self, other: &Tensor, options: impl Into<CloseOptions>) -> Result<Tensor> {
        self.close_to("isclose", other, options.into())
    }

    /// Whether [`isclose`](Tensor::isclose) holds everywhere. It waits for the device.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// let x = Tensor::new([1.0, 2.0])?;
    /// assert!(x.log()?.exp()?.allclose(&x, ())?);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn allclose(&self, other: &Tensor, options: impl Into<CloseOptions>) -> Result<bool> {
        self.close_to("allclose", other, options.into())?.all(..)?.item()
    }

    /// Whether the two have the same shape and equal elements. It waits for the device.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// assert!(Tensor::arange(2, ())?.equal(&Tensor::new([0, 1])?)?);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn equal(&self, other: &Tensor) -> Result<bool> {
        let [a, b] = site::gather_any("equal", [self, other])?;
        Ok(a.shape() == b.shape() && a.eq(b)?.all(..)?.item()?)
    }

    #[track_caller]
    fn close_to(&self, op: &'static str, other: &Tensor, options: CloseOptions) -> Result<Tensor> {
        let CloseOptions { rtol, atol, equal_nan } = options;
        ensure!(
            rtol >= 0.0 && atol >= 0.0,
            Argument,
            "{op}: rtol is {rtol} and atol is {atol}; both must be 0 or more"
        );
        let [a, b] = site::gather_any(op, [self, other])?.map(|x| x.detach());
        shape::broadcast(op, a.shape(), b.shape())?;
        let dtype = promote(a.dtype(), b.dtype());
        let wide = if dtype.is_complex() { dtype } else { Lane::of(floating(dtype)).dtype() };
        let gap = match dtype.is_integer() {
            // Integers that f32 would round to the same number still differ.
            true => {
                let [a, b] = [&a, &b].map(|x| x.converted(DType::I64));
                let is_split = a.lt(0)?.ne(b.lt(0))?;
                let across = a.converted(wide) - b.converted(wide);
                is_split.where_cond(across, (a - b)?.converted(wide))?.abs()?
            }
            false => (a.converted(wide) - b.converted(wide))?.abs()?,
        };
        let is_near = gap.le((b.converted(wide).abs()? * rtol)? + atol)?;
        let is_close = is_near.logical_and(gap.isfinite())?.logical_or(a.eq(&b))?;
        if equal_nan {
            is_close.logical_or(a.isnan()?.logical_and(b.isnan()))
        } else {
            Ok(is_close)
        }
    }
}
