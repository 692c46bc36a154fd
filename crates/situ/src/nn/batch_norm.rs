//! Batch normalisation, with its running statistics.

use situ_core::{Value, ensure};

use super::norm::{EPS, count_channels};
use super::param::unformatted;
use super::{Mode, Module, Param};
use crate::ops::check_eps;
use crate::place::{Role, Variable};
use crate::trial::Trial;
use crate::{BatchNormOptions, DType, IntoOptions, Place, Result, Tensor};
use crate::{Visitor, VisitorMut, grad, no_grad, site};

/// Normalises each channel of `[batch, channels, ..]`: by the batch's statistics in training, which
/// also updates the running ones, and by the running ones in evaluation. Clones share them,
/// as they share the parameters.
///
/// ```
/// # use situ::{nn::BatchNorm, prelude::*};
/// let norm = BatchNorm::new(1, ())?.momentum(0.5);
/// norm.forward(&Tensor::new([[6.0], [10.0]])?)?;
/// assert_eq!(norm.running_mean().round()?.item::<f32>()?, 4.0);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug, Place)]
pub struct BatchNorm {
    /// The scale of each channel.
    pub weight: Param,
    /// The shift of each channel.
    pub bias: Param,
    #[place(flatten)]
    plain: PlainBatchNorm,
}

impl BatchNorm {
    /// A layer for this many channels.
    pub fn new(channels: usize, options: impl IntoOptions) -> Result<BatchNorm> {
        let options = unformatted(options)?;
        let (weight, bias) =
            (Param::filled(channels, 1.0, &options)?, Param::filled(channels, 0.0, &options)?);
        let (mean, var) = (Tensor::zeros(channels, &*weight)?, Tensor::ones(channels, &*weight)?);
        BatchNorm::from_weights(weight, bias, &mean, &var)
    }

    /// A layer of four vectors `[channels]`. The statistics are placed like `weight`.
    pub fn from_weights(
        weight: Param,
        bias: Param,
        running_mean: &Tensor,
        running_var: &Tensor,
    ) -> Result<BatchNorm> {
        let others = [("bias", &*bias), ("mean", running_mean), ("variance", running_var)];
        count_channels("BatchNorm", &weight, &others)?;
        let plain = PlainBatchNorm::placed_like(&weight, [running_mean, running_var])?;
        Ok(BatchNorm { weight, bias, plain })
    }

    /// Sets the share that each batch has in the running statistics. The default is 0.1.
    pub fn momentum(self, momentum: f64) -> BatchNorm {
        BatchNorm { plain: self.plain.momentum(momentum), ..self }
    }

    /// Sets what is added under the square root. The default is 1e-5.
    pub fn eps(self, eps: f64) -> BatchNorm {
        BatchNorm { plain: self.plain.eps(eps), ..self }
    }

    /// The running mean of each channel.
    pub fn running_mean(&self) -> Tensor {
        self.plain.running_mean()
    }

    /// The running variance of each channel.
    pub fn running_var(&self) -> Tensor {
        self.plain.running_var()
    }
}

impl Module for BatchNorm {
    #[track_caller]
    fn forward(&self, x: &Tensor) -> Result<Tensor> {
        let [x, weight, bias] = site::gather("batch_norm", [x, &self.weight, &self.bias])?;
        self.plain.normalized(&x, Some([weight, bias]))
    }
}

/// A [`BatchNorm`] with running statistics but no weights, as PyTorch makes with `affine=False`.
///
/// ```
/// # use situ::{nn::PlainBatchNorm, prelude::*};
/// let norm = PlainBatchNorm::new(1, ())?.momentum(0.5);
/// let y = norm.forward(&Tensor::new([[6.0], [10.0]])?)?;
/// assert_eq!(y.round()?.to_vec::<f32>()?, [-1.0, 1.0]);
/// assert_eq!(norm.running_mean().round()?.item::<f32>()?, 4.0);
/// assert!(norm.parameters().is_empty());
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug, Place)]
pub struct PlainBatchNorm {
    running_mean: Buffer,
    running_var: Buffer,
    num_batches_tracked: Buffer,
    momentum: f64,
    eps: f64,
    mode: Mode,
}

impl PlainBatchNorm {
    /// A layer for this many channels.
    pub fn new(channels: usize, options: impl IntoOptions) -> Result<PlainBatchNorm> {
        let mean = Tensor::zeros(channels, unformatted(options)?)?.detach();
        mean.require_float("PlainBatchNorm")?;
        PlainBatchNorm::placed_like(&mean, [&mean, &Tensor::ones(channels, &mean)?])
    }

    /// Sets the share that each batch has in the running statistics. The default is 0.1.
    pub fn momentum(self, momentum: f64) -> PlainBatchNorm {
        PlainBatchNorm { momentum, ..self }
    }

    /// Sets what is added under the square root. The default is 1e-5.
    pub fn eps(self, eps: f64) -> PlainBatchNorm {
        PlainBatchNorm { eps, ..self }
    }

    /// The running mean of each channel.
    pub fn running_mean(&self) -> Tensor {
        self.running_mean.get()
    }

    /// The running variance of each channel.
    pub fn running_var(&self) -> Tensor {
        self.running_var.get()
    }

    fn placed_like(like: &Tensor, [mean, var]: [&Tensor; 2]) -> Result<PlainBatchNorm> {
        let buffer = |tensor: Result<Tensor>| tensor.map(|tensor| Buffer(Variable::new(&tensor)));
        Ok(PlainBatchNorm {
            running_mean: buffer(mean.detach().to(like))?,
            running_var: buffer(var.detach().to(like))?,
            num_batches_tracked: buffer(Tensor::zeros((), (like, DType::I64)))?,
            momentum: 0.1,
            eps: EPS,
            mode: Mode::default(),
        })
    }

    /// `x`, and any weight and bias, are already on the device where this runs.
    #[track_caller]
    fn normalized(&self, x: &Tensor, affine: Option<[Tensor; 2]>) -> Result<Tensor> {
        if self.mode.is_training() {
            let moments = self.observe(x)?;
            let affine = affine.map_or([None, None], |both| both.map(Some));
            let affine = x.per_channel("batch_norm", ["weight", "bias"], affine)?;
            return x.batch_normalized(moments, affine, self.eps);
        }
        let (mean, var) = (self.running_mean(), self.running_var());
        let options = BatchNormOptions::new().running_mean(&mean).running_var(&var).eps(self.eps);
        x.batch_norm(match affine {
            Some([weight, bias]) => options.weight(&weight).bias(&bias),
            None => options,
        })
    }

    /// The batch's mean and variance, which are also blended into the running ones.
    fn observe(&self, x: &Tensor) -> Result<[Tensor; 2]> {
        let (shape, channels) = (x.shape(), self.running_mean.0.numel());
        ensure!(
            shape.get(1) == Some(&channels),
            Shape,
            "BatchNorm: {shape:?} is not [batch, {channels}, ..]"
        );
        let count = x.numel() / channels.max(1);
        ensure!(
            count > 1,
            Shape,
            "BatchNorm: training needs more than one value a channel; use `eval`"
        );
        x.require_float("BatchNorm")?;
        check_eps("BatchNorm", self.eps)?;
        let momentum = self.momentum;
        let is_share = (0.0..=1.0).contains(&momentum);
        ensure!(is_share, Argument, "BatchNorm: the momentum must be from 0 to 1, not {momentum}");
        let moments = x.detach().channel_moments()?;
        let [mean, var] = moments.each_ref().map(|moment| moment.reshaped(&[channels]));
        if !grad::is_repeat() {
            no_grad(|| self.blend_in(&mean, &var, count))?;
        }
        Ok(moments)
    }

    /// Updates the running statistics, unless the batch's carry a fault.
    fn blend_in(&self, mean: &Tensor, var: &Tensor, count: usize) -> Result<()> {
        // Whoever reads the layer's result is told of the fault.
        let Ok(mut trial) = Trial::of(&[mean, var]) else { return Ok(()) };
        let buffers = [&self.running_mean, &self.running_var, &self.num_batches_tracked];
        let (old, momentum) = (buffers.map(Buffer::get), self.momentum);
        let unbiased = count as f64 / (count - 1) as f64;
        let mut new = [
            ((old[0].widened() * (1.0 - momentum))? + mean * momentum)?,
            ((old[1].widened() * (1.0 - momentum))? + var * (momentum * unbiased))?,
            (&old[2] + 1)?,
        ];
        for (new, old) in new.iter_mut().zip(&old) {
            // An uncommitted layer stays whole, wherever the batch is.
            *new = new.to(old)?;
            if let Some(trial) = &mut trial {
                *new = trial.is_sound(old)?.where_cond(&*new, old)?.to(old)?.acquitted(old);
            }
        }
        // Left pending, they would keep every batch alive.
        Value::start_all(new.iter().chain([mean, var]).map(|tensor| &tensor.value))?;
        buffers.into_iter().zip(&new).for_each(|(buffer, tensor)| buffer.0.store(tensor));
        Ok(())
    }
}

impl Module for PlainBatchNorm {
    #[track_caller]
    fn forward(&self, x: &Tensor) -> Result<Tensor> {
        let [x, _] = site::gather("batch_norm", [x, &self.running_mean()])?;
        self.normalized(&x, None)
    }
}

/// A tensor that a forward pass replaces.
#[derive(Clone, Debug)]
struct Buffer(Variable);

impl Buffer {
    fn get(&self) -> Tensor {
        Tensor::clone(&self.0)
    }
}

impl Place for Buffer {
    fn visit(&self, visitor: &mut Visitor<'_>) {
        visitor.variable(&self.0, Role::Buffer);
    }

    fn visit_mut(&mut self, visitor: &mut VisitorMut<'_>) {
        visitor.variable(&mut self.0);
    }
}
