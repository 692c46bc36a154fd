//! Reductions that are formulas over sums and extremes.

use situ_core::Result;

use super::builder;
use super::reduce::reductions;
use crate::{IntoAxes, Tensor, axes, site};

/// The rarer arguments of [`Tensor::var_with`] and [`Tensor::std_with`].
#[derive(Clone, Copy, Debug)]
pub struct VarOptions {
    correction: f64,
    keepdim: bool,
}

impl Default for VarOptions {
    fn default() -> VarOptions {
        VarOptions { correction: 1.0, keepdim: false }
    }
}

builder!(VarOptions {
    /// What is taken from the count before dividing. The default, 1, gives the sample variance.
    correction(f64) = |correction| correction;
    /// Whether the axes stay, with size 1.
    keepdim(bool) = |keepdim| keepdim;
});

/// Statistics of floats.
impl Tensor {
    reductions! {
        /// The mean.
        ///
        /// ```
        /// # use situ::prelude::*;
        /// assert!((Tensor::new([1.0, 2.0, 6.0])?.mean(..)?.item::<f32>()? - 3.0).abs() < 1e-5);
        /// # Ok::<(), Error>(())
        /// ```
        mean, mean_keepdim(x, axes) or mean(x, axes) = {
            x.require_float("mean")?;
            x.in_float(|x| x.sum_keepdim(axes)? / x.count_along(axes))
        };
        /// The sample variance.
        ///
        /// ```
        /// # use situ::prelude::*;
        /// assert!((Tensor::new([1.0, 3.0, 5.0])?.var(..)?.item::<f32>()? - 4.0).abs() < 1e-5);
        /// # Ok::<(), Error>(())
        /// ```
        var, var_keepdim(x, axes) or var(x, axes) = x.var_with(axes, VarOptions::new().keepdim(true));
        /// The sample standard deviation.
        ///
        /// ```
        /// # use situ::prelude::*;
        /// assert!((Tensor::new([1.0, 3.0, 5.0])?.std(..)?.item::<f32>()? - 2.0).abs() < 1e-5);
        /// # Ok::<(), Error>(())
        /// ```
        std, std_keepdim(x, axes) or std(x, axes) = x.std_with(axes, VarOptions::new().keepdim(true));
        /// `log(sum(exp(self)))` without overflow. Integers give f32.
        ///
        /// ```
        /// # use situ::prelude::*;
        /// let x = Tensor::new([[0.0, 0.0], [1000.0, 1000.0]])?;
        /// assert_eq!(x.logsumexp(-1)?.round()?.to_vec::<f32>()?, [1.0, 1001.0]);
        /// # Ok::<(), Error>(())
        /// ```
        logsumexp, logsumexp_keepdim(x, axes) = x.in_float(|x| {
            if x.count_along(axes) == 0 {
                return x.sum_keepdim(axes)?.log();
            }
            // The shift cancels out, so it needs no gradient. An infinite one would give NaN.
            let max = x.detach().max_keepdim(axes)?;
            let shift = max.isfinite()?.where_cond(&max, 0.0)?;
            let sum = (&x - &shift)?.exp()?.sum_keepdim(axes)?;
            // Where every element is -inf, the maximum is the result, and none has a slope.
            sum.masked_fill(&sum.eq(0.0)?, 1)?.log()? + max
        });
        /// The vector `p`-norm. `p` may be infinite, negative, or 0 to count what is not zero.
        ///
        /// ```
        /// # use situ::prelude::*;
        /// assert!((Tensor::new([3.0, -4.0])?.norm(2.0, ..)?.item::<f32>()? - 5.0).abs() < 1e-5);
        /// # Ok::<(), Error>(())
        /// ```
        norm, norm_keepdim(x, axes, p: f64) or norm(x, axes, p) = {
            x.require_float("norm")?;
            x.in_float(|x| match p {
                0.0 => x.ne(0.0)?.sum_keepdim(axes)?.converted(x.dtype()).flat_in(&[&x]),
                1.0 => x.abs()?.sum_keepdim(axes),
                2.0 => {
                    let scale = x.taming_scale(axes, true)?;
                    root((&x * &scale)?.pow(2)?.sum_keepdim(axes)?)? / scale
                }
                f64::INFINITY => x.non_empty("norm", axes)?.abs()?.max_keepdim(axes),
                f64::NEG_INFINITY => x.non_empty("norm", axes)?.abs()?.min_keepdim(axes),
                // One zero makes the norm 0, whatever the other elements are.
                ..0.0 if x.requires_grad() => {
                    let is_zero = x.detach().power_norm(p, axes)?.eq(0.0)?;
                    x.masked_fill(&is_zero, 1)?.power_norm(p, axes)?.masked_fill(&is_zero, 0)
                }
                _ => x.power_norm(p, axes),
            })
        };
    }

    /// As [`var`](Tensor::var), with a choice of correction.
    ///
    /// ```
    /// # use situ::{VarOptions, prelude::*};
    /// let of_population = VarOptions::new().correction(0.0);
    /// let var = Tensor::new([1.0, 5.0])?.var_with(.., of_population)?;
    /// assert!((var.item::<f32>()? - 4.0).abs() < 1e-5);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn var_with(&self, axes: impl IntoAxes, options: VarOptions) -> Result<Tensor> {
        self.spread("var", &axes, options, false)
    }

    /// As [`std`](Tensor::std), with a choice of correction.
    ///
    /// ```
    /// # use situ::{VarOptions, prelude::*};
    /// let std = Tensor::new([1.0, 5.0])?.std_with(0, VarOptions::new().correction(0.0))?;
    /// assert!((std.item::<f32>()? - 2.0).abs() < 1e-5);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn std_with(&self, axes: impl IntoAxes, options: VarOptions) -> Result<Tensor> {
        self.spread("std", &axes, options, true)
    }

    #[track_caller]
    fn spread(
        &self,
        op: &'static str,
        axes: &impl IntoAxes,
        options: VarOptions,
        is_root: bool,
    ) -> Result<Tensor> {
        let [x] = site::gather_any(op, [self])?;
        let axes = &axes::many(op, axes, x.rank())?[..];
        if x.is_complex() {
            let of_parts = x.pairs().spread(op, &axes.to_vec(), options, is_root)?;
            return if is_root { of_parts.norm(2.0, -1) } else { of_parts.sum(-1) };
        }
        x.require_float(op)?;
        let freedom = (x.count_along(axes) as f64 - options.correction).max(0.0);
        // Where squares underflow, so does a variance, but not its root.
        let scale = x.taming_scale(axes, is_root)?;
        // Measured from one of the elements, a large mean costs no digits, and equal elements give 0.
        let first =
            axes.iter().fold(x.detach(), |x, &axis| x.part(axis, 0, x.shape()[axis].min(1)));
        // Each pass computes this for itself, so that it is never stored.
        let shifted =
            || (x.widened() * &scale)? - first.broadcast_to(op, x.shape())?.widened() * &scale;
        let deviations = (shifted()? - shifted()?.mean_keepdim(axes))?;
        let scaled = (deviations.pow(2)?.sum_keepdim(axes)? / freedom)?;
        let spread =
            (if is_root { root(scaled) } else { scaled / &scale }? / scale)?.converted(x.dtype());
        Ok(if options.keepdim { spread } else { spread.without(axes) })
    }

    fn power_norm(&self, p: f64, axes: &[usize]) -> Result<Tensor> {
        // Beside the element that weighs most, no power overflows.
        let unit = match p.abs() >= 1.0 {
            true => self.extreme_size(axes, p > 0.0)?,
            false => self.constant(1, self.dtype(), &[]),
        };
        let power = |x: Tensor, to: f64| match p > 0.0 {
            true => flat_at_zero(x, |x| x.pow(to)),
            false => x.pow(to),
        };
        power(power((self.abs()? / &unit)?, p)?.sum_keepdim(axes)?, 1.0 / p)? * unit
    }

    /// The size of the largest or the smallest element, or 1 if that is zero or not finite. It has
    /// no gradient.
    fn extreme_size(&self, axes: &[usize], largest: bool) -> Result<Tensor> {
        let sizes = self.detach().widened().abs()?;
        if self.count_along(axes) == 0 {
            return Ok(self.constant(1, sizes.dtype(), &[]));
        }
        let size = if largest { sizes.max_keepdim(axes)? } else { sizes.min_keepdim(axes)? };
        size.gt(0.0)?.logical_and(size.lt(f64::INFINITY))?.where_cond(&size, 1.0)
    }

    /// The power of two nearest to 1 at which the squares of the elements do not overflow, and if
    /// it may `enlarge` them, do not vanish.
    fn taming_scale(&self, axes: &[usize], enlarge: bool) -> Result<Tensor> {
        let exponent = self.extreme_size(axes, true)?.log2()?.floor()?;
        let lowest = if enlarge { -24.0 } else { f64::NEG_INFINITY };
        (exponent.clamp(lowest, 40.0)? - exponent)?.exp2()
    }
}

fn root(x: Tensor) -> Result<Tensor> {
    flat_at_zero(x, Tensor::sqrt)
}

/// A positive `power`, with a slope of 0 at zero rather than an infinite one, as in PyTorch's norms.
fn flat_at_zero(x: Tensor, power: impl FnOnce(&Tensor) -> Result<Tensor>) -> Result<Tensor> {
    if !x.requires_grad() {
        return power(&x);
    }
    let is_zero = x.eq(0.0)?;
    power(&x.masked_fill(&is_zero, 1)?)?.masked_fill(&is_zero, 0)
}
