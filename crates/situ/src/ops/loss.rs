//! Losses.

use situ_core::{LEAN, Result, ensure};

use super::builder;
use super::promotion::promote;
use crate::{Tensor, shape, site};

/// How the losses of a batch are combined.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reduction {
    /// Their mean.
    #[default]
    Mean,
    /// Their sum.
    Sum,
    /// Each loss is kept.
    None,
}

/// The rarer arguments of a loss. `()` is the defaults. A loss refuses one that it has no use for.
///
/// ```
/// # use situ::{LossOptions, Reduction, prelude::*};
/// let (x, target) = (Tensor::new([1.0, 2.0])?, Tensor::new([0.0, 5.0])?);
/// let each = x.mse_loss(&target, LossOptions::new().reduction(Reduction::None))?;
/// assert_eq!(each.to_vec::<f32>()?, [1.0, 9.0]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct LossOptions {
    reduction: Reduction,
    weight: Option<Tensor>,
    pos_weight: Option<Tensor>,
    ignore_index: Option<i64>,
    label_smoothing: Option<f64>,
}

builder!(LossOptions or () {
    /// How losses are combined. The default is their mean.
    reduction(Reduction) = |reduction| reduction;
    /// For cross-entropy, a weight for each class; for its binary form, for each element.
    weight(&Tensor) = |weight| Some(weight.clone());
    /// For binary cross-entropy, the weight of positive targets.
    pos_weight(&Tensor) = |weight| Some(weight.clone());
    /// For cross-entropy, the target that counts for nothing. The default is -100.
    ignore_index(i64) = |index| Some(index);
    /// For cross-entropy, the share of each target that is spread over all classes.
    label_smoothing(f64) = |share| Some(share);
});

impl LossOptions {
    fn only(self, op: &str, allowed: &[&str]) -> Result<LossOptions> {
        let given = [
            ("weight", self.weight.is_some()),
            ("pos_weight", self.pos_weight.is_some()),
            ("ignore_index", self.ignore_index.is_some()),
            ("label_smoothing", self.label_smoothing.is_some()),
        ];
        for (name, is_given) in given {
            ensure!(!is_given || allowed.contains(&name), Argument, "{op} takes no `{name}`");
        }
        Ok(self)
    }
}

impl Reduction {
    fn apply(self, losses: Tensor) -> Result<Tensor> {
        match self {
            Reduction::Mean => losses.mean(..),
            Reduction::Sum => losses.sum(..),
            Reduction::None => Ok(losses),
        }
    }
}

/// `cost * weight`, where a weight of 0 cancels even an infinite cost, as of a masked class.
fn weighed(cost: Tensor, weight: Option<&Tensor>, op: &str) -> Result<Tensor> {
    let Some(weight) = weight else { return Ok(cost) };
    let weight = weight.broadcast_to(op, cost.shape())?.converted(cost.dtype());
    let is_cancelled = weight.eq(0.0)?.logical_and(cost.isinf())?;
    let product = (cost.masked_fill(&is_cancelled, 0)? * &weight)?;
    Ok(product.with_slope(&[&cost, &weight], |factors, which| Ok(factors[1 - which].clone())))
}

/// Losses of floats. What has a weight or a target of 0 adds nothing, even if a logit is infinite.
impl Tensor {
    /// The squared difference from `target`. The two broadcast.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// let loss = Tensor::new([1.0, 2.0])?.mse_loss(&Tensor::new([0.0, 5.0])?, ())?;
    /// assert!((loss.item::<f32>()? - 5.0).abs() < 1e-5);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn mse_loss(&self, target: &Tensor, options: impl Into<LossOptions>) -> Result<Tensor> {
        let options = options.into().only("mse_loss", &[])?;
        let [x, target] = site::gather("mse_loss", [self, target])?;
        x.require_float("mse_loss")?;
        shape::broadcast("mse_loss", x.shape(), target.shape())?;
        let losses = (x.widened() - target.widened())?.pow(2)?;
        Ok(options.reduction.apply(losses)?.converted(promote(x.dtype(), target.dtype())))
    }

    /// The cross-entropy of `sigmoid(self)` against probabilities of the same shape.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// let loss = Tensor::new([0.0])?.binary_cross_entropy_with_logits(&Tensor::new([1.0])?, ())?;
    /// assert!((loss.item::<f32>()? - 2f32.ln()).abs() < 1e-5);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn binary_cross_entropy_with_logits(
        &self,
        target: &Tensor,
        options: impl Into<LossOptions>,
    ) -> Result<Tensor> {
        const OP: &str = "binary_cross_entropy_with_logits";
        let options = options.into().only(OP, &["weight", "pos_weight"])?;
        let weights = [options.weight.as_ref(), options.pos_weight.as_ref()];
        let ([x, target], [weight, pos_weight]) =
            site::gather_optional(OP, [self, target], weights)?;
        x.require_float(OP)?;
        target.require_shape(OP, "target", x.shape())?;
        x.in_float(|x| {
            let target = target.converted(x.dtype());
            let positive = weighed(x.neg()?.log1p_exp()?, Some(&target), OP)?;
            let positive = weighed(positive, pos_weight.as_ref(), OP)?;
            let negative = weighed(x.log1p_exp()?, Some(&(1.0 - &target)?), OP);
            options.reduction.apply(weighed((positive + negative)?, weight.as_ref(), OP)?)
        })
    }

    /// The cross-entropy of logits whose classes are on axis 1, or on axis 0 of a vector.
    ///
    /// `target` holds integer classes and lacks that axis, or probabilities in the logits' shape.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// let loss = Tensor::zeros([2, 4], ())?.cross_entropy(&Tensor::new([0, 3])?, ())?;
    /// assert!((loss.item::<f32>()? - 4f32.ln()).abs() < 1e-6);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn cross_entropy(
        &self,
        target: &Tensor,
        options: impl Into<LossOptions>,
    ) -> Result<Tensor> {
        const OP: &str = "cross_entropy";
        let options = options.into().only(OP, &["weight", "ignore_index", "label_smoothing"])?;
        let ([x, target], [weight]) =
            site::gather_optional(OP, [self, target], [options.weight.as_ref()])?;
        x.require_float(OP)?;
        let axis = x.real_axis(OP, usize::from(x.rank() > 1))?;
        let (classes, smoothing) = (x.shape()[axis], options.label_smoothing.unwrap_or(0.0));
        ensure!(
            (0.0..=1.0).contains(&smoothing),
            Argument,
            "{OP}: label smoothing must be from 0 to 1, not {smoothing}"
        );
        weight.iter().try_for_each(|weight| weight.require_shape(OP, "weight", &[classes]))?;

        x.in_float(|x| {
            let weight = weight.map(|weight| weight.along(axis, x.rank()));
            let spread = smoothing / classes as f64;
            if target.dtype().is_float() {
                target.require_shape(OP, "target", x.shape())?;
                let shares = ((target.converted(x.dtype()) * (1.0 - smoothing))? + spread)?;
                let costs = weighed(x.log_softmax(axis)?, weight.as_ref(), OP)?;
                let losses = weighed(costs, Some(&shares), OP)?.sum(axis)?.neg()?;
                return options.reduction.apply(losses);
            }

            let samples = [&x.shape()[..axis], &x.shape()[axis + 1..]].concat();
            target.require_shape(OP, "target", &samples)?;
            let is_ignored = target.eq(options.ignore_index.unwrap_or(-100))?;
            let index = target.masked_fill(&is_ignored, 0)?.unsqueeze(axis)?;
            let pick = |from: &Tensor| from.gathered(OP, axis, &index).map(|y| y.without(&[axis]));
            let counts = weight.as_ref().map(|weight| pick(&weight.broadcast_to(OP, x.shape())?));
            let counts = counts.transpose()?;
            let picked = x.log_likelihood(OP, axis, &index, &is_ignored)?.without(&[axis]);
            let picked = picked.masked_fill(&is_ignored, 0)?;
            let mut losses = (weighed(picked, counts.as_ref(), OP)? * (smoothing - 1.0))?;
            if smoothing > 0.0 {
                let costs = x.masked_fill(&is_ignored.unsqueeze(axis)?, 0)?.log_softmax(axis)?;
                losses = (losses - weighed(costs, weight.as_ref(), OP)?.sum(axis)? * spread)?;
            }
            let losses = losses.masked_fill(&is_ignored, 0)?;
            if options.reduction != Reduction::Mean {
                return options.reduction.apply(losses);
            }
            let counts = counts.unwrap_or_else(|| x.constant(1, x.dtype(), &samples)).widened();
            losses.sum(..)? / counts.masked_fill(&is_ignored, 0)?.sum(..)
        })
    }

    /// The log-softmax along `axis`, at one `index` of each sample. Only its gradient is as large
    /// as the logits.
    fn log_likelihood(
        &self,
        op: &'static str,
        axis: usize,
        index: &Tensor,
        is_ignored: &Tensor,
    ) -> Result<Tensor> {
        if LEAN {
            let x = self.masked_fill(&is_ignored.unsqueeze(axis)?, 0)?;
            return x.log_softmax(axis)?.gathered(op, axis, index);
        }
        let (x, classes) = (self.detach(), self.shape()[axis]);
        let picked = x.gathered(op, axis, index)?;
        if classes == 0 {
            return picked.flat_in(&[self]);
        }
        let max = x.max_keepdim(axis)?;
        let likelihood = ((picked - &max)? - (&x - &max)?.exp()?.sum_keepdim(axis)?.log())?;
        if !self.requires_grad() {
            return Ok(likelihood);
        }
        let (index, is_ignored) = (index.clone(), is_ignored.unsqueeze(axis)?);
        Ok(likelihood.with_rule(&[self], move |inputs, g| {
            // An ignored sample may have every class masked, which would make its gradient NaN.
            let shares = inputs[0].masked_fill(&is_ignored, 0)?.softmax(axis)?;
            Ok(vec![(shares * g.neg())?.scattered(op, axis, &index, g, true)?])
        }))
    }
}
