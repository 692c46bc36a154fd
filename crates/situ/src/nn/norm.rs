//! Normalisation layers. Their weights start at 1 and their biases at 0.

use std::sync::Mutex;

use situ_core::{Value, ensure, lock};

use super::param::unformatted;
use super::{Mode, Module, Param};
use crate::place::Role;
use crate::{BatchNormOptions, DType, IntoOptions, IntoShape, Place, Result, Tensor, VarOptions};
use crate::{Visitor, VisitorMut, no_grad, site};

const EPS: f64 = 1e-5;

macro_rules! with_eps {
    ($($name:ident),*) => {$(
        impl $name {
            /// Sets what is added under the square root. The default is 1e-5.
            pub fn eps(self, eps: f64) -> $name {
                $name { eps, ..self }
            }
        }
    )*};
}
with_eps!(LayerNorm, RmsNorm, GroupNorm, BatchNorm);

/// See [`Tensor::layer_norm`].
#[derive(Clone, Debug, Place)]
pub struct LayerNorm {
    /// The scale, in the normalised shape.
    pub weight: Param,
    /// The shift.
    pub bias: Option<Param>,
    eps: f64,
}

impl LayerNorm {
    /// Normalises the last axes, whose sizes are `shape`.
    pub fn new(shape: impl IntoShape, options: impl IntoOptions) -> Result<LayerNorm> {
        let options = unformatted(options)?;
        let (weight, bias) =
            (Param::filled(&shape, 1.0, &options)?, Param::filled(&shape, 0.0, &options)?);
        Ok(LayerNorm { weight, bias: Some(bias), eps: EPS })
    }

    /// The same layer with no bias.
    pub fn without_bias(self) -> LayerNorm {
        LayerNorm { bias: None, ..self }
    }
}

impl Module for LayerNorm {
    #[track_caller]
    fn forward(&self, x: &Tensor) -> Result<Tensor> {
        x.layer_norm(self.weight.shape(), Some(&self.weight), self.bias.as_deref(), self.eps)
    }
}

/// See [`Tensor::rms_norm`].
#[derive(Clone, Debug, Place)]
pub struct RmsNorm {
    /// The scale, in the normalised shape.
    pub weight: Param,
    eps: f64,
}

impl RmsNorm {
    /// Normalises the last axes, whose sizes are `shape`.
    pub fn new(shape: impl IntoShape, options: impl IntoOptions) -> Result<RmsNorm> {
        Ok(RmsNorm { weight: Param::filled(shape, 1.0, &unformatted(options)?)?, eps: EPS })
    }
}

impl Module for RmsNorm {
    #[track_caller]
    fn forward(&self, x: &Tensor) -> Result<Tensor> {
        x.rms_norm(self.weight.shape(), Some(&self.weight), self.eps)
    }
}

/// See [`Tensor::group_norm`].
#[derive(Clone, Debug, Place)]
pub struct GroupNorm {
    /// The scale of each channel.
    pub weight: Param,
    /// The shift of each channel.
    pub bias: Param,
    groups: usize,
    eps: f64,
}

impl GroupNorm {
    /// Normalises `channels` in this many `groups`.
    pub fn new(groups: usize, channels: usize, options: impl IntoOptions) -> Result<GroupNorm> {
        let divides = groups > 0 && channels.is_multiple_of(groups);
        ensure!(divides, Argument, "GroupNorm: {channels} channels do not make {groups} groups");
        let options = unformatted(options)?;
        let (weight, bias) =
            (Param::filled(channels, 1.0, &options)?, Param::filled(channels, 0.0, &options)?);
        Ok(GroupNorm { weight, bias, groups, eps: EPS })
    }
}

impl Module for GroupNorm {
    #[track_caller]
    fn forward(&self, x: &Tensor) -> Result<Tensor> {
        x.group_norm(self.groups, Some(&self.weight), Some(&self.bias), self.eps)
    }
}

/// Normalises each channel of `[batch, channels, ..]`: by the batch's statistics in training, which
/// also updates the running ones, and by the running ones in evaluation.
#[derive(Clone, Debug, Place)]
pub struct BatchNorm {
    /// The scale of each channel.
    pub weight: Param,
    /// The shift of each channel.
    pub bias: Param,
    running_mean: Buffer,
    running_var: Buffer,
    num_batches_tracked: Buffer,
    momentum: f64,
    eps: f64,
    mode: Mode,
}

impl BatchNorm {
    /// A layer for this many channels.
    pub fn new(channels: usize, options: impl IntoOptions) -> Result<BatchNorm> {
        let options = unformatted(options)?;
        let (weight, bias) =
            (Param::filled(channels, 1.0, &options)?, Param::filled(channels, 0.0, &options)?);
        let buffer = |tensor: Result<Tensor>| tensor.map(|tensor| Buffer(Mutex::new(tensor)));
        Ok(BatchNorm {
            running_mean: buffer(Tensor::zeros(channels, &*weight))?,
            running_var: buffer(Tensor::ones(channels, &*weight))?,
            num_batches_tracked: buffer(Tensor::zeros((), (&*weight, DType::I64)))?,
            weight,
            bias,
            momentum: 0.1,
            eps: EPS,
            mode: Mode::default(),
        })
    }

    /// Sets the share that each batch has in the running statistics. The default is 0.1.
    pub fn momentum(self, momentum: f64) -> BatchNorm {
        BatchNorm { momentum, ..self }
    }

    /// The running mean of each channel.
    pub fn running_mean(&self) -> Tensor {
        self.running_mean.get()
    }

    /// The running variance of each channel.
    pub fn running_var(&self) -> Tensor {
        self.running_var.get()
    }

    /// The batch's mean and variance, which are also blended into the running ones.
    fn observe(&self, x: &Tensor) -> Result<[Tensor; 2]> {
        let (shape, channels) = (x.shape(), self.weight.numel());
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
        let others: Vec<usize> = (0..x.rank()).filter(|&axis| axis != 1).collect();
        let mean = x.widened().mean(&others)?;
        let var = x.widened().var_with(&others, VarOptions::new().correction(0.0))?;

        // An uncommitted layer stays whole, wherever the batch is.
        let blend = |old: Tensor, new: &Tensor, correction: f64| {
            let blended = (&old * (1.0 - self.momentum))? + new * (self.momentum * correction);
            blended?.to(&old)
        };
        let running = no_grad(|| -> Result<_> {
            let unbiased = count as f64 / (count - 1) as f64;
            let batches = self.num_batches_tracked.get();
            Ok([
                blend(self.running_mean(), &mean, 1.0)?,
                blend(self.running_var(), &var, unbiased)?,
                (&batches + 1)?.to(&batches)?,
            ])
        })?;
        // Left pending, they would keep every batch alive.
        Value::start_all(running.iter().chain([&mean, &var]).map(|tensor| &tensor.value))?;
        let buffers = [&self.running_mean, &self.running_var, &self.num_batches_tracked];
        buffers.into_iter().zip(running).for_each(|(buffer, tensor)| *lock(&buffer.0) = tensor);
        Ok([mean, var])
    }
}

impl Module for BatchNorm {
    #[track_caller]
    fn forward(&self, x: &Tensor) -> Result<Tensor> {
        let [x, weight] = site::gather("batch_norm", [x, &self.weight])?;
        let [mean, var] = match self.mode.is_training() {
            true => self.observe(&x)?,
            false => [self.running_mean(), self.running_var()],
        };
        let statistics = BatchNormOptions::new().running_mean(&mean).running_var(&var);
        x.batch_norm(statistics.weight(&weight).bias(&self.bias).eps(self.eps))
    }
}

/// A tensor that a forward pass replaces.
#[derive(Debug)]
struct Buffer(Mutex<Tensor>);

impl Buffer {
    fn get(&self) -> Tensor {
        lock(&self.0).clone()
    }
}

impl Clone for Buffer {
    fn clone(&self) -> Buffer {
        Buffer(Mutex::new(self.get()))
    }
}

impl Place for Buffer {
    fn visit(&self, visitor: &mut Visitor<'_>) {
        visitor.tensor(&self.get(), Role::Buffer);
    }

    fn visit_mut(&mut self, visitor: &mut VisitorMut<'_>) {
        visitor.tensor(&mut lock(&self.0));
    }
}
