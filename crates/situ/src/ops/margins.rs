//! Losses that ask one score or distance to beat another by a margin.

use situ_core::{Result, ensure};

use super::loss::weighed;
use super::promotion::promote;
use crate::{LossOptions, Tensor, shape, site};

/// Losses of floats for ranking and for embeddings.
impl Tensor {
    /// How far these scores fall short of beating `other` by `margin` where `target` is 1, or of
    /// losing by it where that is -1. The three broadcast. PyTorch's default `margin` is 0.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// let (a, b) = (Tensor::new([1.0])?, Tensor::new([3.0])?);
    /// let loss = a.margin_ranking_loss(&b, &Tensor::new([1])?, 0.5, ())?;
    /// assert!((loss.item::<f32>()? - 2.5).abs() < 1e-5);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn margin_ranking_loss(
        &self,
        other: &Tensor,
        target: &Tensor,
        margin: f64,
        options: impl Into<LossOptions>,
    ) -> Result<Tensor> {
        const OP: &str = "margin_ranking_loss";
        let options = options.into().only(OP, &[])?;
        let [a, b, target] = site::gather(OP, [self, other, target])?;
        a.require_float(OP)?;
        let lead = a.gaps_from(OP, &b)?;
        shape::broadcast(OP, lead.shape(), target.shape())?;
        let losses = (margin - (&lead * target.converted(lead.dtype()))?)?.relu()?;
        Ok(options.reduction.apply(losses)?.converted(promote(a.dtype(), b.dtype())))
    }

    /// How far these anchors fall short of being nearer to `positive` than to `negative` by
    /// `margin`. Each is a vector along the last axis. PyTorch's default `margin` is 1.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// let points = Tensor::new([[0.0, 0.0], [3.0, 4.0], [0.0, 2.0]])?;
    /// let loss = points.i(0)?.triplet_margin_loss(&points.i(1)?, &points.i(2)?, 1.0, ())?;
    /// assert!((loss.item::<f32>()? - 4.0).abs() < 1e-4);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn triplet_margin_loss(
        &self,
        positive: &Tensor,
        negative: &Tensor,
        margin: f64,
        options: impl Into<LossOptions>,
    ) -> Result<Tensor> {
        const OP: &str = "triplet_margin_loss";
        ensure!(margin > 0.0, Argument, "{OP}: the margin is {margin}; it must be more than 0");
        let options = options.into().only(OP, &["p", "swap"])?;
        let [anchor, positive, negative] = site::gather(OP, [self, positive, negative])?;
        anchor.require_float(OP)?;
        [&positive, &negative].iter().try_for_each(|x| anchor.require_same_dtype(OP, x))?;
        shape::broadcast(OP, positive.shape(), negative.shape())?;
        let distance = |a: &Tensor, b: &Tensor| a.distance(OP, b, options.p.unwrap_or(2.0), 1e-6);
        let mut far = distance(&anchor, &negative)?;
        if options.swap {
            far = far.minimum(distance(&positive, &negative))?;
        }
        let losses = ((distance(&anchor, &positive)? + margin)? - far)?.relu()?;
        Ok(options.reduction.apply(losses)?.converted(anchor.dtype()))
    }

    /// One less the cosine between these vectors and `other` where `target` is 1, and the cosine's
    /// excess over `margin` where it is -1. `target` lacks the last axis. PyTorch's default is 0.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// let (a, b) = (Tensor::new([[1.0, 0.0]])?, Tensor::new([[0.0, 3.0]])?);
    /// let loss = a.cosine_embedding_loss(&b, &Tensor::new([1])?, 0.0, ())?;
    /// assert!((loss.item::<f32>()? - 1.0).abs() < 1e-5);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn cosine_embedding_loss(
        &self,
        other: &Tensor,
        target: &Tensor,
        margin: f64,
        options: impl Into<LossOptions>,
    ) -> Result<Tensor> {
        const OP: &str = "cosine_embedding_loss";
        let options = options.into().only(OP, &[])?;
        let [a, b, target] = site::gather(OP, [self, other, target])?;
        a.require_float(OP)?;
        a.require_same_dtype(OP, &b)?;
        let shape = shape::broadcast(OP, a.shape(), b.shape())?;
        let (axis, b) = (a.real_axis(OP, -1)? + shape.len() - a.rank(), b.at_least_1d());
        ensure!(
            target.rank() == axis,
            Shape,
            "{OP}: the target {:?} must have the axes of {shape:?} but the last",
            target.shape()
        );
        shape::broadcast(OP, &shape[..axis], target.shape())?;
        let dot = |a: &Tensor, b: &Tensor| (a.widened() * b.widened())?.sum(-1);
        let length = |x: &Tensor| (dot(x, x)? + 1e-12)?.sqrt();
        let cosine = (dot(&a, &b)? / (length(&a)? * length(&b)?)?)?;
        let apart = target.eq(-1)?.where_cond((&cosine - margin)?.relu(), 0.0);
        let losses = target.eq(1)?.where_cond(1.0 - &cosine, apart)?;
        Ok(options.reduction.apply(losses)?.converted(a.dtype()))
    }

    /// For scores `[batch, classes]` or `[classes]`: how far the class that `target` names falls
    /// short of beating each other one by `margin`, as a mean over the classes. PyTorch's default
    /// is 1.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// let loss = Tensor::new([[1.0, 3.0]])?.multi_margin_loss(&Tensor::new([0])?, 1.0, ())?;
    /// assert!((loss.item::<f32>()? - 1.5).abs() < 1e-5);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn multi_margin_loss(
        &self,
        target: &Tensor,
        margin: f64,
        options: impl Into<LossOptions>,
    ) -> Result<Tensor> {
        const OP: &str = "multi_margin_loss";
        let options = options.into().only(OP, &["weight", "p"])?;
        let p = options.p.unwrap_or(1.0);
        ensure!(p == 1.0 || p == 2.0, Argument, "{OP}: p is {p}, but must be 1 or 2");
        let ([x, target], [weight]) =
            site::gather_optional(OP, [self, target], [options.weight.as_ref()])?;
        x.require_float(OP)?;
        if x.rank() != 1 {
            x.require_rank(OP, "input", &["batch", "classes"])?;
        }
        let axis = x.rank() - 1;
        let labels = x.labels(OP, axis, &target, weight.as_ref(), None)?;
        x.in_float(|x| {
            let short = ((&x - x.gathered(OP, axis, &labels.index))? + margin)?.relu()?;
            let short = short.masked_fill(&labels.index.eq(x.positions(x.shape()[axis]))?, 0)?;
            let losses = if p == 2.0 { short.pow(2)? } else { short }.mean(axis)?;
            options.reduction.apply(weighed(losses, labels.weights.as_ref(), OP)?)
        })
    }

    /// The mean over the last axis of
    /// [`binary_cross_entropy_with_logits`](Tensor::binary_cross_entropy_with_logits), for samples
    /// that may be in several classes.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// let (logits, target) = (Tensor::zeros([1, 3], ())?, Tensor::new([[1.0, 0.0, 1.0]])?);
    /// let loss = logits.multilabel_soft_margin_loss(&target, ())?;
    /// assert!((loss.item::<f32>()? - 2f32.ln()).abs() < 1e-5);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn multilabel_soft_margin_loss(
        &self,
        target: &Tensor,
        options: impl Into<LossOptions>,
    ) -> Result<Tensor> {
        const OP: &str = "multilabel_soft_margin_loss";
        let options = options.into().only(OP, &["weight"])?;
        let ([x, target], [weight]) =
            site::gather_optional(OP, [self, target], [options.weight.as_ref()])?;
        x.require_float(OP)?;
        target.require_shape(OP, "target", x.shape())?;
        x.in_float(|x| {
            let losses = x.logistic_losses(OP, &target, [weight, None])?;
            options.reduction.apply(losses.mean(x.real_axis(OP, -1)?)?)
        })
    }
}
