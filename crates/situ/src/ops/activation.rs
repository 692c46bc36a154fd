//! The activations that are a few steps of other ops.

use situ_core::{DType, Result, ensure};

use super::unary::functions;
use crate::{Integer, Scalar, Tensor, axes, site};

const SELU_ALPHA: f64 = 1.673_263_242_354_377_3;
const SELU_SCALE: f64 = 1.050_700_987_355_480_5;

/// More activations. They take floats, unless one says otherwise.
impl Tensor {
    functions! {
        /// `self` where it is positive, and `alpha * (exp(self) - 1)` elsewhere. PyTorch's default
        /// `alpha` is 1.
        ///
        /// ```
        /// # use situ::prelude::*;
        /// assert_eq!(Tensor::new([-90.0, 2.0])?.elu(0.5)?.to_vec::<f32>()?, [-0.5, 2.0]);
        /// # Ok::<(), Error>(())
        /// ```
        elu(x, alpha: f64) = x.activated("elu", |x| exponential_below_zero(&x, alpha, 1.0));
        /// [`elu`](Tensor::elu), with the `alpha` and the scale that keep a variance of 1.
        ///
        /// ```
        /// # use situ::prelude::*;
        /// assert!((Tensor::new(1.0)?.selu()?.item::<f32>()? - 1.050701).abs() < 1e-5);
        /// # Ok::<(), Error>(())
        /// ```
        selu(x) = x.activated("selu", |x| {
            exponential_below_zero(&x, SELU_ALPHA, 1.0)? * SELU_SCALE
        });
        /// `self` where it is positive, and `alpha * (exp(self / alpha) - 1)` elsewhere.
        ///
        /// ```
        /// # use situ::prelude::*;
        /// assert_eq!(Tensor::new([-90.0, 2.0])?.celu(2.0)?.to_vec::<f32>()?, [-2.0, 2.0]);
        /// # Ok::<(), Error>(())
        /// ```
        celu(x, alpha: f64) = {
            ensure!(alpha != 0.0, Argument, "celu: it divides by alpha, which must not be 0");
            x.activated("celu", |x| exponential_below_zero(&x, alpha, 1.0 / alpha))
        };
        /// Clamps floats or integers to the range from 0 to 6.
        ///
        /// ```
        /// # use situ::prelude::*;
        /// assert_eq!(Tensor::new([-1, 2, 9])?.relu6()?.to_vec::<i32>()?, [0, 2, 6]);
        /// # Ok::<(), Error>(())
        /// ```
        relu6(x) = {
            let is_number = x.dtype() != DType::Bool;
            ensure!(is_number, DType, "relu6: bools are not numbers; use `.to(\"i32\")`");
            x.clamp(0, 6)
        };
        /// Clamps to the range from `min` to `max`. PyTorch's defaults are -1 and 1.
        ///
        /// ```
        /// # use situ::prelude::*;
        /// assert_eq!(Tensor::new([-3.0, 0.5])?.hardtanh(-1.0, 1.0)?.to_vec::<f32>()?, [-1.0, 0.5]);
        /// # Ok::<(), Error>(())
        /// ```
        hardtanh(x, min: f64, max: f64) = {
            ensure!(min <= max, Argument, "hardtanh: `min`, {min}, must not be above `max`, {max}");
            x.activated("hardtanh", |x| x.clamp(min, max))
        };
        /// A straight line from 0 at -3 to 1 at 3, and flat beyond.
        ///
        /// ```
        /// # use situ::prelude::*;
        /// assert!((Tensor::new(1.5)?.hardsigmoid()?.item::<f32>()? - 0.75).abs() < 1e-5);
        /// # Ok::<(), Error>(())
        /// ```
        hardsigmoid(x) = x.activated("hardsigmoid", |x| ramp(&x));
        /// `self * hardsigmoid(self)`.
        ///
        /// ```
        /// # use situ::prelude::*;
        /// assert!((Tensor::new(1.5)?.hardswish()?.item::<f32>()? - 1.125).abs() < 1e-5);
        /// # Ok::<(), Error>(())
        /// ```
        hardswish(x) = x.activated("hardswish", |x| &x * ramp(&x));
        /// `self * tanh(softplus(self))`.
        ///
        /// ```
        /// # use situ::prelude::*;
        /// assert!((Tensor::new(1.0)?.mish()?.item::<f32>()? - 0.865098).abs() < 1e-5);
        /// # Ok::<(), Error>(())
        /// ```
        mish(x) = x.activated("mish", |x| {
            // The tanh of a logarithm is a fraction. Past 20 that is 1, and its terms could
            // overflow.
            let grown = x.masked_fill(&x.gt(20.0)?, 20.0)?.exp()?;
            let above = (&grown * (&grown + 2.0))?;
            &x * (&above / (&above + 2.0))
        });
        /// `self / (1 + abs(self))`.
        ///
        /// ```
        /// # use situ::prelude::*;
        /// assert!((Tensor::new(-3.0)?.softsign()?.item::<f32>()? + 0.75).abs() < 1e-5);
        /// # Ok::<(), Error>(())
        /// ```
        softsign(x) = x.in_float(|x| &x / (x.abs()? + 1.0));
        /// The logarithm of [`sigmoid`](Tensor::sigmoid), without underflow.
        ///
        /// ```
        /// # use situ::prelude::*;
        /// assert_eq!(Tensor::new(-500.0)?.log_sigmoid()?.item::<f32>()?, -500.0);
        /// # Ok::<(), Error>(())
        /// ```
        log_sigmoid(x) = x.activated("log_sigmoid", |x| x.neg()?.log1p_exp()?.neg());
        /// Zero within `lambda` of zero, and `self` elsewhere. PyTorch's default is 0.5.
        ///
        /// ```
        /// # use situ::prelude::*;
        /// assert_eq!(Tensor::new([-2.0, 0.25])?.hardshrink(0.5)?.to_vec::<f32>()?, [-2.0, 0.0]);
        /// # Ok::<(), Error>(())
        /// ```
        hardshrink(x, lambda: f64) = x.activated("hardshrink", |x| {
            x.masked_fill(&x.abs()?.le(lambda)?, 0)
        });
        /// Moves each element towards zero by `lambda`, but not past it. PyTorch's default is 0.5.
        ///
        /// ```
        /// # use situ::prelude::*;
        /// assert_eq!(Tensor::new([-2.0, 0.25])?.softshrink(0.5)?.to_vec::<f32>()?, [-1.5, 0.0]);
        /// # Ok::<(), Error>(())
        /// ```
        softshrink(x, lambda: f64) = {
            ensure!(lambda >= 0.0, Argument, "softshrink: lambda, {lambda}, must be 0 or more");
            x.activated("softshrink", |x| {
                (&x - x.detach().clamp(-lambda, lambda))?.masked_fill(&x.abs()?.le(lambda)?, 0)
            })
        };
        /// `self - tanh(self)`.
        ///
        /// ```
        /// # use situ::prelude::*;
        /// assert_eq!(Tensor::new(50.0)?.tanhshrink()?.item::<f32>()?, 49.0);
        /// # Ok::<(), Error>(())
        /// ```
        tanhshrink(x) = x.in_float(|x| &x - x.tanh());
        /// Floats or integers, with `value` in place of those that are not above `threshold`.
        ///
        /// ```
        /// # use situ::prelude::*;
        /// assert_eq!(Tensor::new([1, 2, 3])?.threshold(2, -1)?.to_vec::<i32>()?, [-1, -1, 3]);
        /// # Ok::<(), Error>(())
        /// ```
        threshold(x, threshold: impl Into<Scalar>, value: impl Into<Scalar>) = {
            let value: Scalar = value.into();
            value.require_fit("threshold", x.dtype())?;
            x.masked_fill(&x.le(threshold.into())?, value)
        };
        /// The [`softmax`](Tensor::softmax) of `-self`.
        ///
        /// ```
        /// # use situ::prelude::*;
        /// assert_eq!(Tensor::new([0.0, 500.0])?.softmin(-1)?.round()?.to_vec::<f32>()?, [1.0, 0.0]);
        /// # Ok::<(), Error>(())
        /// ```
        softmin(x, axis: impl Integer) = {
            x.require_float("softmin")?;
            x.neg()?.softmax(axes::one("softmin", axis, x.rank())?)
        };
        /// The first half of `axis`, times the sigmoid of the second half.
        ///
        /// ```
        /// # use situ::prelude::*;
        /// assert!((Tensor::new([6.0, 0.0])?.glu(-1)?.item::<f32>()? - 3.0).abs() < 1e-5);
        /// # Ok::<(), Error>(())
        /// ```
        glu(x, axis: impl Integer) = {
            let axis = x.real_axis("glu", axis)?;
            let size = x.shape()[axis];
            ensure!(size % 2 == 0, Shape, "glu: axis {axis} of odd size {size} has no halves");
            x.require_float("glu")?;
            let [value, gate] = [0, size / 2].map(|start| x.part(axis, start, size / 2).widened());
            Ok((value * gate.sigmoid())?.converted(x.dtype()))
        };
    }

    /// [`leaky_relu`](Tensor::leaky_relu) with a slope that can be learnt. `weight` has one
    /// element, or one for each channel of `[batch, channels, ..]`.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// let y = Tensor::new([[-4.0, -4.0, 3.0]])?.prelu(&Tensor::new([0.25, 0.5, 1.0])?)?;
    /// assert_eq!(y.to_vec::<f32>()?, [-1.0, -2.0, 3.0]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn prelu(&self, weight: &Tensor) -> Result<Tensor> {
        let [x, weight] = site::gather("prelu", [self, weight])?;
        x.require_float("prelu")?;
        x.require_same_dtype("prelu", &weight)?;
        let channels = if weight.numel() == 1 { 1 } else { x.shape().get(1).copied().unwrap_or(1) };
        weight.at_least_1d().require_shape("prelu", "weight", &[channels])?;
        let is_positive = x.gt(0.0)?;
        // An infinite input that takes the other side must not reach the weight's gradient.
        let below =
            if weight.requires_grad() { x.masked_fill(&is_positive, 0)? } else { x.clone() };
        is_positive.where_cond(&x, below * weight.along(1, x.rank()))
    }

    fn activated(
        &self,
        op: &str,
        formula: impl FnOnce(Tensor) -> Result<Tensor>,
    ) -> Result<Tensor> {
        self.require_float(op)?;
        self.in_float(formula)
    }
}

fn exponential_below_zero(x: &Tensor, alpha: f64, rate: f64) -> Result<Tensor> {
    let y = x.gt(0.0)?.where_cond(x, (x * rate)?.expm1()? * alpha)?;
    if !y.requires_grad() {
        return Ok(y);
    }
    Ok(y.with_rule(&[x], move |inputs, g| {
        // On the side that it does not take, a large input would overflow.
        let below = (inputs[0].masked_fill(&inputs[0].ge(0.0)?, 0)? * rate)?.exp()?;
        Ok(vec![inputs[0].gt(0.0)?.where_cond(g, g * (below * (alpha * rate)))?])
    }))
}

fn ramp(x: &Tensor) -> Result<Tensor> {
    (x + 3.0)?.clamp(0.0, 6.0)? * (1.0 / 6.0)
}
