//! Loss scaling, which keeps small gradients from vanishing in f16.

use situ_core::{DType, Error, Result, Value, ensure};

use crate::ops::builder;
use crate::trial::Trial;
use crate::{Gradients, Tensor};

/// The names of the scale, and of the good steps since it last changed.
pub(crate) const SCALER_NAMES: [&str; 2] = ["loss_scale", "good_steps"];
/// The scale stays between this and its reciprocal, so that it can always recover.
const LARGEST_SCALE: f64 = (1u128 << 64) as f64;
const OVERFLOW: &str = "a scaled gradient overflowed";

/// The settings of loss scaling, with the defaults of PyTorch's `GradScaler`. Give it to
/// [`Optimizer::loss_scaler`](super::Optimizer::loss_scaler).
///
/// [`Optimizer::backward`](super::Optimizer::backward) then multiplies the loss by a large *scale*,
/// and divides the gradients by it again. If one is not finite, the device skips that step and lowers
/// the scale. Nothing waits for it, and it is no error. After many good steps the scale grows.
///
/// ```
/// # use situ::{nn::Linear, optim::{LossScaler, Sgd}, prelude::*};
/// let (mut model, x) = (Linear::new(4, 1, ())?, Tensor::ones([4], ())?);
/// let mut optimizer = Sgd::new(0.1).loss_scaler(LossScaler::new().initial_scale(131072.0));
/// for _ in 0..3 {
///     let loss = situ::autocast(DType::F16, || model.forward(&x))?;
///     optimizer.step(&mut model, &optimizer.backward(&loss)?)?;
/// }
/// model.sync()?;
/// // The first two scales were too large for f16.
/// assert_eq!((optimizer.steps(), optimizer.loss_scale()?.item::<f32>()?), (1, 32768.0));
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LossScaler {
    initial_scale: f64,
    growth_factor: f64,
    backoff_factor: f64,
    growth_interval: u32,
}

impl Default for LossScaler {
    fn default() -> LossScaler {
        LossScaler {
            initial_scale: 65536.0,
            growth_factor: 2.0,
            backoff_factor: 0.5,
            growth_interval: 2000,
        }
    }
}

builder!(LossScaler {
    /// The scale of the first step. The default is 65,536.
    initial_scale(f64) = |scale| scale;
    /// What the scale is multiplied by after enough good steps. The default is 2.
    growth_factor(f64) = |factor| factor;
    /// What the scale is multiplied by after an overflow. The default is 0.5.
    backoff_factor(f64) = |factor| factor;
    /// How many good steps in a row make it grow. The default is 2,000.
    growth_interval(u32) = |steps| steps;
});

/// A scaler at work.
#[derive(Clone, Debug)]
pub struct Scaling {
    pub settings: LossScaler,
    /// From the first step on, an f32 and an i32 under the [`SCALER_NAMES`].
    pub kept: Option<[Tensor; 2]>,
}

impl Scaling {
    pub fn scale(&self) -> Result<Tensor> {
        let first = || Tensor::full((), self.settings.initial_scale, DType::F32);
        self.kept.as_ref().map_or_else(first, |[scale, _]| Ok(scale.clone()))
    }

    /// What is kept, on the device of `beside`.
    fn kept_beside(&self, op: &str, beside: &Tensor) -> Result<[Tensor; 2]> {
        let LossScaler { initial_scale, growth_factor, backoff_factor, growth_interval } =
            self.settings;
        ensure!(
            (LARGEST_SCALE.recip()..=LARGEST_SCALE).contains(&initial_scale)
                && (1.0..=LARGEST_SCALE).contains(&growth_factor)
                && (backoff_factor > 0.0 && backoff_factor <= 1.0)
                && (1..=i32::MAX as u32).contains(&growth_interval),
            Argument,
            "{op}: cannot use {:?}; the scale must be from 2^-64 to 2^64, the growth factor and \
             interval at least 1, and the backoff factor above 0 and at most 1",
            self.settings
        );
        let device = beside.device();
        Ok(match &self.kept {
            Some([scale, good]) => [scale.to((device, DType::F32))?, good.to(device)?],
            None => [
                Tensor::full((), initial_scale, (device, DType::F32))?,
                Tensor::zeros((), (device, DType::I32))?,
            ],
        })
    }

    pub fn backward(&self, loss: &Tensor) -> Result<Gradients> {
        if loss.is_complex() || loss.numel() != 1 {
            return loss.backward();
        }
        let [scale, _] = self.kept_beside("backward", loss)?;
        let mut gradients = (loss.widened() * &scale)?.backward()?;
        gradients.replace(|gradient| {
            let gradient = gradient.widened();
            let unscaled = (&gradient / scale.to(&gradient)?)?;
            // Clipping would hide an infinity from the step, but NaN survives anything.
            unscaled.isfinite()?.where_cond(&unscaled, f64::NAN)
        })?;
        Ok(gradients)
    }

    /// Makes the `trial` of `gradients` fail if one is not finite, and gives what to keep next.
    ///
    /// An overflow becomes a fault like a bad index. So the device skips the step as it does for
    /// those, and the host hears of it with no read.
    pub fn judge(&self, gradients: &[&Tensor], trial: &mut Option<Trial>) -> Result<[Tensor; 2]> {
        let old = self.kept_beside("step", gradients[0])?;
        let mut is_finite = old[0].constant(true, DType::Bool, &[]);
        for gradient in gradients {
            is_finite = is_finite.logical_and(gradient.isfinite()?.all(..)?.to(&is_finite)?)?;
        }
        let (mut new, mut holds) = (self.next(&old, &is_finite)?, is_finite);
        if let Some(trial) = trial {
            // A bad batch says nothing about the scale, and its own fault is the one to report.
            let is_sound = trial.is_sound(&holds)?;
            holds = holds.logical_or(is_sound.logical_not())?;
            for (new, old) in new.iter_mut().zip(&old) {
                *new = is_sound.where_cond(&*new, old)?.acquitted(old);
            }
        }
        let alarm = old[0].provided(&holds, "step", OVERFLOW)?;
        let (answer, verdict) =
            Value::verdict(alarm.value.engine(), vec![alarm.value.whole_node()]);
        *trial = Some(Trial::answered(alarm.with(answer), [verdict]));
        Ok(new)
    }

    fn next(&self, [scale, good]: &[Tensor; 2], is_finite: &Tensor) -> Result<[Tensor; 2]> {
        let LossScaler { growth_factor, backoff_factor, growth_interval, .. } = self.settings;
        let good = is_finite.where_cond((good + 1)?, 0)?;
        let grows = good.ge(growth_interval as i32)?;
        let grown = grows.where_cond(scale * growth_factor, scale)?;
        let scale = is_finite.where_cond(grown, scale * backoff_factor)?;
        Ok([scale.clamp(LARGEST_SCALE.recip(), LARGEST_SCALE)?, grows.where_cond(0, good)?])
    }
}

/// Whether a step was skipped only for an overflow, which is not worth reporting.
pub(crate) fn is_overflow(fault: &Error) -> bool {
    fault.to_string().ends_with(OVERFLOW)
}
