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
    /// Their sum, over the size of their first axis.
    BatchMean,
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
    pub(super) reduction: Reduction,
    pub(super) weight: Option<Tensor>,
    pos_weight: Option<Tensor>,
    ignore_index: Option<i64>,
    label_smoothing: Option<f64>,
    pub(super) p: Option<f64>,
    pub(super) blank: Option<i64>,
    pub(super) swap: bool,
    pub(super) log_target: bool,
    pub(super) zero_infinity: bool,
}

builder!(LossOptions or () {
    /// How losses are combined. The default is their mean.
    reduction(Reduction) = |reduction| reduction;
    /// For a loss over classes, a weight for each class; for a binary one, for each element.
    weight(&Tensor) = |weight| Some(weight.clone());
    /// For binary cross-entropy, the weight of positive targets.
    pos_weight(&Tensor) = |weight| Some(weight.clone());
    /// For cross-entropy and `nll_loss`, the target that counts for nothing. The default is -100.
    ignore_index(i64) = |index| Some(index);
    /// For cross-entropy, the share of each target that is spread over all classes.
    label_smoothing(f64) = |share| Some(share);
    /// For `triplet_margin_loss`, the norm, by default 2. For `multi_margin_loss`, the power: 1,
    /// the default, or 2.
    p(f64) = |p| Some(p);
    /// For `triplet_margin_loss`, whether the positive's distance from the negative counts if it is
    /// less than the anchor's.
    swap(bool) = |swap| swap;
    /// For `kl_div`, whether the target holds logarithms too.
    log_target(bool) = |is_log| is_log;
    /// For `ctc_loss`, the class that stands for no label. The default is 0.
    blank(i64) = |class| Some(class);
    /// For `ctc_loss`, whether a target that is too long for its input has a loss of 0, not
    /// infinity.
    zero_infinity(bool) = |zero| zero;
});

impl LossOptions {
    pub(super) fn only(self, op: &str, allowed: &[&str]) -> Result<LossOptions> {
        let given = [
            ("weight", self.weight.is_some()),
            ("pos_weight", self.pos_weight.is_some()),
            ("ignore_index", self.ignore_index.is_some()),
            ("label_smoothing", self.label_smoothing.is_some()),
        ];
        let rarer = [
            ("p", self.p.is_some()),
            ("swap", self.swap),
            ("log_target", self.log_target),
            ("blank", self.blank.is_some()),
            ("zero_infinity", self.zero_infinity),
        ];
        for &(name, is_given) in given.iter().chain(if LEAN { &[][..] } else { &rarer }) {
            ensure!(!is_given || allowed.contains(&name), Argument, "{op} takes no `{name}`");
        }
        Ok(self)
    }
}

impl Reduction {
    pub(super) fn apply(self, losses: Tensor) -> Result<Tensor> {
        match self {
            Reduction::Mean => losses.mean(..),
            Reduction::BatchMean if !LEAN => losses.sum(..)? / losses.size(0)?,
            Reduction::Sum | Reduction::BatchMean => losses.sum(..),
            Reduction::None => Ok(losses),
        }
    }
}

/// `cost * weight`, where a weight of 0 cancels even an infinite cost, as of a masked class.
pub(super) fn weighed(cost: Tensor, weight: Option<&Tensor>, op: &str) -> Result<Tensor> {
    let Some(weight) = weight else { return Ok(cost) };
    let weight = weight.broadcast_to(op, cost.shape())?.converted(cost.dtype());
    let is_cancelled = weight.eq(0.0)?.logical_and(cost.isinf())?;
    let product = (cost.masked_fill(&is_cancelled, 0)? * &weight)?;
    Ok(product.with_slope(&[&cost, &weight], |factors, which| Ok(factors[1 - which].clone())))
}

/// The class of each sample.
pub(super) struct Labels {
    /// It has the axis of the classes, with size 1. An ignored sample's is 0.
    pub index: Tensor,
    is_ignored: Tensor,
    pub weights: Option<Tensor>,
}

impl Labels {
    /// A mean leaves out the ignored samples, and counts the others by their weights.
    #[inline(always)]
    fn reduce(self, losses: Tensor, reduction: Reduction) -> Result<Tensor> {
        let losses = losses.masked_fill(&self.is_ignored, 0)?;
        if reduction != Reduction::Mean {
            return reduction.apply(losses);
        }
        let counts =
            self.weights.unwrap_or_else(|| losses.constant(1, losses.dtype(), losses.shape()));
        losses.sum(..)? / counts.widened().masked_fill(&self.is_ignored, 0)?.sum(..)
    }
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
            options.reduction.apply(x.logistic_losses(OP, &target, [weight, pos_weight])?)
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
            let (listed, weight) =
                (weight.as_ref(), weight.as_ref().map(|weight| weight.along(axis, x.rank())));
            let spread = smoothing / classes as f64;
            if target.dtype().is_float() {
                target.require_shape(OP, "target", x.shape())?;
                let shares = ((target.converted(x.dtype()) * (1.0 - smoothing))? + spread)?;
                let costs = weighed(x.log_softmax(axis)?, weight.as_ref(), OP)?;
                let losses = weighed(costs, Some(&shares), OP)?.sum(axis)?.neg()?;
                return options.reduction.apply(losses);
            }

            let ignored = Some(options.ignore_index.unwrap_or(-100));
            let labels = x.labels(OP, axis, &target, listed, ignored)?;
            let Labels { index, is_ignored, weights: counts } = &labels;
            let picked = x.log_likelihood(OP, axis, index, is_ignored)?.without(&[axis]);
            let picked = picked.masked_fill(is_ignored, 0)?;
            let mut losses = (weighed(picked, counts.as_ref(), OP)? * (smoothing - 1.0))?;
            if smoothing > 0.0 {
                let costs = x.masked_fill(&is_ignored.unsqueeze(axis)?, 0)?.log_softmax(axis)?;
                losses = (losses - weighed(costs, weight.as_ref(), OP)?.sum(axis)? * spread)?;
            }
            labels.reduce(losses, options.reduction)
        })
    }

    /// The negative of the log-probability of each sample's class. It is
    /// [`cross_entropy`](Tensor::cross_entropy) with integer classes, after `log_softmax`.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// let loss = Tensor::new([[-0.5, -2.0]])?.nll_loss(&Tensor::new([1])?, ())?;
    /// assert!((loss.item::<f32>()? - 2.0).abs() < 1e-5);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn nll_loss(&self, target: &Tensor, options: impl Into<LossOptions>) -> Result<Tensor> {
        const OP: &str = "nll_loss";
        let options = options.into().only(OP, &["weight", "ignore_index"])?;
        let ([x, target], [weight]) =
            site::gather_optional(OP, [self, target], [options.weight.as_ref()])?;
        x.require_float(OP)?;
        let (axis, ignored) = (x.real_axis(OP, usize::from(x.rank() > 1))?, options.ignore_index);
        let labels = x.labels(OP, axis, &target, weight.as_ref(), ignored.or(Some(-100)))?;
        let costs = x.gathered(OP, axis, &labels.index)?.without(&[axis]).widened().neg()?;
        let losses =
            weighed(costs.masked_fill(&labels.is_ignored, 0)?, labels.weights.as_ref(), OP)?;
        Ok(labels.reduce(losses, options.reduction)?.converted(x.dtype()))
    }

    #[inline(always)]
    pub(super) fn logistic_losses(
        &self,
        op: &str,
        target: &Tensor,
        [weight, pos_weight]: [Option<Tensor>; 2],
    ) -> Result<Tensor> {
        let target = target.converted(self.dtype());
        let positive = weighed(self.neg()?.log1p_exp()?, Some(&target), op)?;
        let positive = weighed(positive, pos_weight.as_ref(), op)?;
        let negative = weighed(self.log1p_exp()?, Some(&(1.0 - &target)?), op);
        weighed((positive + negative)?, weight.as_ref(), op)
    }

    /// Checks `target`, which names a class along `axis` for each sample, and the classes' weights.
    #[inline(always)]
    pub(super) fn labels(
        &self,
        op: &'static str,
        axis: usize,
        target: &Tensor,
        weight: Option<&Tensor>,
        ignored: Option<i64>,
    ) -> Result<Labels> {
        let (shape, rank) = (self.shape(), self.rank());
        target.require_shape(op, "target", &[&shape[..axis], &shape[axis + 1..]].concat())?;
        let is_ignored = match ignored {
            Some(class) => target.eq(class)?,
            None => target.constant(false, situ_core::DType::Bool, &[]),
        };
        let index = target.masked_fill(&is_ignored, 0)?.unsqueeze(axis)?;
        let pick = |weight: &Tensor| {
            weight.require_shape(op, "weight", &[shape[axis]])?;
            let spread = weight.along(axis, rank).broadcast_to(op, shape)?;
            Ok(spread.gathered(op, axis, &index)?.without(&[axis]))
        };
        let weights = weight.map(pick).transpose()?;
        Ok(Labels { index, is_ignored, weights })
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
