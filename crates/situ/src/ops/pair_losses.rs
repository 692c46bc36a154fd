//! Losses that compare each element with a target of its own.

use situ_core::{Result, ensure};

use super::loss::weighed;
use super::promotion::promote;
use crate::{LossOptions, Tensor, shape, site};

/// The logarithm of a probability counts as at least this, as in PyTorch.
const LOWEST_LOG: f64 = -100.0;

/// More losses of floats.
impl Tensor {
    /// The absolute difference from `target`. The two broadcast.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// let loss = Tensor::new([1.0, 2.0])?.l1_loss(&Tensor::new([0.0, 5.0])?, ())?;
    /// assert!((loss.item::<f32>()? - 2.0).abs() < 1e-5);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn l1_loss(&self, target: &Tensor, options: impl Into<LossOptions>) -> Result<Tensor> {
        const OP: &str = "l1_loss";
        let options = options.into().only(OP, &[])?;
        self.loss_against(OP, target, &options, |x, target| (x - target)?.abs())
    }

    /// Half the squared difference from `target` within `delta`, and a straight line beyond. The
    /// two broadcast. PyTorch's default `delta` is 1.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// let loss = Tensor::new([5.0])?.huber_loss(&Tensor::new([0.0])?, 2.0, ())?;
    /// assert!((loss.item::<f32>()? - 8.0).abs() < 1e-5);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn huber_loss(
        &self,
        target: &Tensor,
        delta: f64,
        options: impl Into<LossOptions>,
    ) -> Result<Tensor> {
        const OP: &str = "huber_loss";
        ensure!(delta > 0.0, Argument, "{OP}: delta is {delta}; it must be more than 0");
        let options = options.into().only(OP, &[])?;
        self.loss_against(OP, target, &options, |x, target| huber(&(x - target)?, delta))
    }

    /// [`huber_loss`](Tensor::huber_loss) over `beta`, so that its line has a slope of 1. PyTorch's
    /// default `beta` is 1, and 0 gives [`l1_loss`](Tensor::l1_loss).
    ///
    /// ```
    /// # use situ::prelude::*;
    /// let loss = Tensor::new([5.0])?.smooth_l1_loss(&Tensor::new([0.0])?, 2.0, ())?;
    /// assert!((loss.item::<f32>()? - 4.0).abs() < 1e-5);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn smooth_l1_loss(
        &self,
        target: &Tensor,
        beta: f64,
        options: impl Into<LossOptions>,
    ) -> Result<Tensor> {
        const OP: &str = "smooth_l1_loss";
        ensure!(beta >= 0.0, Argument, "{OP}: beta is {beta}; it must be 0 or more");
        self.loss_against(OP, target, &options.into().only(OP, &[])?, |x, target| {
            let gap = (x - target)?;
            if beta == 0.0 { gap.abs() } else { huber(&gap, beta)? / beta }
        })
    }

    /// The Kullback-Leibler divergence of these log-probabilities from the probabilities `target`.
    /// The two broadcast. The true divergence takes [`Reduction::BatchMean`](crate::Reduction).
    ///
    /// ```
    /// # use situ::{LossOptions, Reduction, prelude::*};
    /// let (guess, truth) = (Tensor::new([[0.5, 0.5]])?.log()?, Tensor::new([[1.0, 0.0]])?);
    /// let loss = guess.kl_div(&truth, LossOptions::new().reduction(Reduction::BatchMean))?;
    /// assert!((loss.item::<f32>()? - 2f32.ln()).abs() < 1e-5);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn kl_div(&self, target: &Tensor, options: impl Into<LossOptions>) -> Result<Tensor> {
        const OP: &str = "kl_div";
        let options = options.into().only(OP, &["log_target"])?;
        self.loss_against(OP, target, &options, |x, target| {
            let (shares, logs) = match options.log_target {
                true => (target.exp()?, target),
                false => (target.clone(), target.masked_fill(&target.eq(0.0)?, 1)?.log()?),
            };
            weighed(
                (logs - x.masked_fill(&shares.eq(0.0)?.logical_and(x.isinf())?, 0))?,
                Some(&shares),
                OP,
            )
        })
    }

    /// The cross-entropy of these probabilities against others of the same shape. A logarithm
    /// counts as at least -100.
    ///
    /// If an element is not from 0 to 1, reading the loss gives
    /// [`ErrorKind::Numerical`](crate::ErrorKind::Numerical).
    ///
    /// ```
    /// # use situ::prelude::*;
    /// let loss = Tensor::new([0.5])?.binary_cross_entropy(&Tensor::new([1.0])?, ())?;
    /// assert!((loss.item::<f32>()? - 2f32.ln()).abs() < 1e-5);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn binary_cross_entropy(
        &self,
        target: &Tensor,
        options: impl Into<LossOptions>,
    ) -> Result<Tensor> {
        const OP: &str = "binary_cross_entropy";
        const REFUSAL: &str = "an input or a target is not from 0 to 1; \
                               for logits, use `binary_cross_entropy_with_logits`";
        let options = options.into().only(OP, &["weight"])?;
        let ([x, target], [weight]) =
            site::gather_optional(OP, [self, target], [options.weight.as_ref()])?;
        x.require_float(OP)?;
        target.require_shape(OP, "target", x.shape())?;
        x.in_float(|x| {
            let target = target.converted(x.dtype());
            let [yes, no] = clamped_logs(&x)?;
            let losses = (((&target - 1.0)? * no)? - &target * yes)?;
            let losses = losses.with_slope(&[&x, &target], |inputs, which| {
                let (x, target) = (&inputs[0], &inputs[1]);
                match which {
                    0 => (x - target)? / (x * (1.0 - x))?.clamp(1e-12, None),
                    _ => clamped_logs(x).and_then(|[yes, no]| no - yes),
                }
            });
            let are_shares =
                x.minimum(&target)?.ge(0.0)?.logical_and(x.maximum(&target)?.le(1.0))?;
            options.reduction.apply(weighed(losses, weight.as_ref(), OP)?)?.provided(
                &are_shares,
                OP,
                REFUSAL,
            )
        })
    }

    /// `log(1 + exp(-target * self))`, for targets of 1 and -1. The two broadcast.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// let loss = Tensor::new([300.0])?.soft_margin_loss(&Tensor::new([-1.0])?, ())?;
    /// assert!((loss.item::<f32>()? - 300.0).abs() < 1e-3);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn soft_margin_loss(
        &self,
        target: &Tensor,
        options: impl Into<LossOptions>,
    ) -> Result<Tensor> {
        const OP: &str = "soft_margin_loss";
        let options = options.into().only(OP, &[])?;
        self.loss_against(OP, target, &options, |x, target| (x * target)?.neg()?.log1p_exp())
    }

    /// These distances where `target` is 1, and how far they fall short of `margin` where it is -1.
    /// The two broadcast. PyTorch's default `margin` is 1.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// let loss = Tensor::new([0.5, 0.25])?.hinge_embedding_loss(&Tensor::new([1, -1])?, 1.0, ())?;
    /// assert!((loss.item::<f32>()? - 0.625).abs() < 1e-5);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn hinge_embedding_loss(
        &self,
        target: &Tensor,
        margin: f64,
        options: impl Into<LossOptions>,
    ) -> Result<Tensor> {
        const OP: &str = "hinge_embedding_loss";
        self.loss_against(OP, target, &options.into().only(OP, &[])?, |x, target| {
            (margin - &x)?.relu()?.masked_fill(&target.eq(1)?, 0)?
                + x.masked_fill(&target.eq(-1)?, 0)
        })
    }

    /// The losses that `formula` gives from the input and the target in the input's lane, combined.
    #[track_caller]
    fn loss_against(
        &self,
        op: &'static str,
        target: &Tensor,
        options: &LossOptions,
        formula: impl FnOnce(Tensor, Tensor) -> Result<Tensor>,
    ) -> Result<Tensor> {
        let [x, target] = site::gather(op, [self, target])?;
        x.require_float(op)?;
        shape::broadcast(op, x.shape(), target.shape())?;
        let dtype = promote(x.dtype(), target.dtype());
        let lane = situ_core::Lane::of(dtype).dtype();
        let losses = formula(x.converted(lane), target.converted(lane))?;
        Ok(options.reduction.apply(losses)?.converted(dtype))
    }

    /// `self - other`, in the dtype that it is computed in.
    pub(super) fn gaps_from(&self, op: &str, other: &Tensor) -> Result<Tensor> {
        shape::broadcast(op, self.shape(), other.shape())?;
        self.widened()
            - other.converted(situ_core::Lane::of(promote(self.dtype(), other.dtype())).dtype())
    }
}

fn huber(gap: &Tensor, delta: f64) -> Result<Tensor> {
    let slope = gap.clamp(-delta, delta)?;
    &slope * (gap - &slope * 0.5)
}

/// The logarithms of `x` and of `1 - x`.
fn clamped_logs(x: &Tensor) -> Result<[Tensor; 2]> {
    Ok([x.log()?.clamp(LOWEST_LOG, None)?, x.neg()?.log1p()?.clamp(LOWEST_LOG, None)?])
}
