//! Softmax and the normalisations.

use situ_core::{Dims, LEAN, Primitive, Result, Rows, Value, bail, ensure, inverse};

use super::{builder, check_eps};
use crate::grad::Norm;
use crate::{Integer, IntoShape, Tensor, VarOptions, axes, shape, site};

/// The arguments of [`Tensor::batch_norm`]. Each tensor has one element per channel.
#[derive(Clone, Debug)]
pub struct BatchNormOptions {
    running_mean: Option<Tensor>,
    running_var: Option<Tensor>,
    weight: Option<Tensor>,
    bias: Option<Tensor>,
    training: bool,
    eps: f64,
}

impl Default for BatchNormOptions {
    fn default() -> BatchNormOptions {
        let [running_mean, running_var, weight, bias] = [const { None }; 4];
        BatchNormOptions { running_mean, running_var, weight, bias, training: false, eps: 1e-5 }
    }
}

builder!(BatchNormOptions {
    /// The mean to subtract, outside training.
    running_mean(&Tensor) = |mean| Some(mean.clone());
    /// The variance to divide by, outside training.
    running_var(&Tensor) = |var| Some(var.clone());
    /// The scale.
    weight(&Tensor) = |weight| Some(weight.clone());
    /// The shift.
    bias(&Tensor) = |bias| Some(bias.clone());
    /// Whether the batch's own statistics are used in place of running ones. The default is false.
    training(bool) = |training| training;
    /// What is added to the variance. The default is 1e-5.
    eps(f64) = |eps| eps;
});

/// Softmax and normalisations of floats. Each is computed in f32 at least.
impl Tensor {
    /// `exp(self) / sum(exp(self))` along `axis`, without overflow.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// let shares = Tensor::new([1000.0, 1000.0])?.softmax(-1)?.to_vec::<f32>()?;
    /// assert!(shares.iter().all(|share| (share - 0.5).abs() < 1e-5));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn softmax(&self, axis: impl Integer) -> Result<Tensor> {
        self.normalized_exp("softmax", axis, false)
    }

    /// The logarithm of [`softmax`](Tensor::softmax), computed directly.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// assert_eq!(Tensor::new([0.0, 500.0])?.log_softmax(-1)?.to_vec::<f32>()?[0], -500.0);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn log_softmax(&self, axis: impl Integer) -> Result<Tensor> {
        self.normalized_exp("log_softmax", axis, true)
    }

    /// Gives the last axes, whose sizes are `normalized_shape`, mean 0 and variance 1, then scales
    /// by `weight` and shifts by `bias`. PyTorch's default `eps` is 1e-5.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// let y = Tensor::new([[1.0, 5.0]])?.layer_norm(2, None, None, 1e-5)?;
    /// assert_eq!(y.round()?.to_vec::<f32>()?, [-1.0, 1.0]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn layer_norm(
        &self,
        normalized_shape: impl IntoShape,
        weight: Option<&Tensor>,
        bias: Option<&Tensor>,
        eps: f64,
    ) -> Result<Tensor> {
        self.trailing_norm("layer_norm", &normalized_shape.integers(), [weight, bias], true, eps)
    }

    /// Divides the last axes by their root mean square, then scales by `weight`.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// let y = Tensor::new([[3.0, -3.0]])?.rms_norm(2, Some(&Tensor::new([1.0, 2.0])?), 1e-6)?;
    /// assert_eq!(y.round()?.to_vec::<f32>()?, [1.0, -2.0]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn rms_norm(
        &self,
        normalized_shape: impl IntoShape,
        weight: Option<&Tensor>,
        eps: f64,
    ) -> Result<Tensor> {
        self.trailing_norm("rms_norm", &normalized_shape.integers(), [weight, None], false, eps)
    }

    /// Normalises each of `groups` runs of channels in each sample of `[batch, channels, ..]`.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// let y = Tensor::new([[1.0, 5.0, 90.0, 10.0]])?.group_norm(2, None, None, 1e-5)?;
    /// assert_eq!(y.round()?.to_vec::<f32>()?, [-1.0, 1.0, 1.0, -1.0]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn group_norm(
        &self,
        groups: impl Integer,
        weight: Option<&Tensor>,
        bias: Option<&Tensor>,
        eps: f64,
    ) -> Result<Tensor> {
        const OP: &str = "group_norm";
        check_eps(OP, eps)?;
        let ([x], affine) = site::gather_optional(OP, [self], [weight, bias])?;
        let (channels, groups) = (x.channels(OP)?, shape::count(OP, "groups", groups, 1)?);
        ensure!(
            channels % groups == 0,
            Shape,
            "{OP}: {channels} channels do not make {groups} groups"
        );
        let [weight, bias] = x.per_channel(OP, ["weight", "bias"], affine)?;
        let cols = x.shape()[1..].iter().product::<usize>() / groups;
        x.affine_norm(Norm { cols, center: true, eps }, [weight, bias])
    }

    /// Normalises each channel of each sample of `[batch, channels, length, ..]` by itself.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// let y = Tensor::new([[[1.0, 5.0], [90.0, 10.0]]])?.instance_norm(None, None, 1e-5)?;
    /// assert_eq!(y.round()?.to_vec::<f32>()?, [-1.0, 1.0, 1.0, -1.0]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn instance_norm(
        &self,
        weight: Option<&Tensor>,
        bias: Option<&Tensor>,
        eps: f64,
    ) -> Result<Tensor> {
        const OP: &str = "instance_norm";
        check_eps(OP, eps)?;
        let ([x], affine) = site::gather_optional(OP, [self], [weight, bias])?;
        let shape = x.shape();
        ensure!(
            x.rank() > 2,
            Shape,
            "{OP}: the input is {shape:?}, not [batch, channels, length, ..]"
        );
        let affine = x.per_channel(OP, ["weight", "bias"], affine)?;
        x.affine_norm(Norm { cols: shape[2..].iter().product(), center: true, eps }, affine)
    }

    /// Normalises each channel of `[batch, channels, ..]`. It changes no running statistics.
    ///
    /// ```
    /// # use situ::{BatchNormOptions, prelude::*};
    /// let y = Tensor::new([[1.0], [5.0]])?.batch_norm(BatchNormOptions::new().training(true))?;
    /// assert_eq!(y.round()?.to_vec::<f32>()?, [-1.0, 1.0]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn batch_norm(&self, options: BatchNormOptions) -> Result<Tensor> {
        const OP: &str = "batch_norm";
        check_eps(OP, options.eps)?;
        let given = [&options.running_mean, &options.running_var, &options.weight, &options.bias];
        let ([x], given) = site::gather_optional(OP, [self], given.map(Option::as_ref))?;
        let roles = ["running mean", "running variance", "weight", "bias"];
        let [mean, var, weight, bias] = x.per_channel(OP, roles, given)?;
        match (options.training, mean, var) {
            (false, Some(mean), Some(var)) => {
                x.standardized([mean, var], [weight, bias], options.eps)
            }
            (false, ..) => {
                bail!(Argument, "{OP}: give `running_mean` and `running_var`, or `training`")
            }
            (true, None, None) => {
                x.batch_normalized(x.detach().channel_moments()?, [weight, bias], options.eps)
            }
            (true, ..) => {
                bail!(Argument, "{OP}: `training` uses the batch, so give no running statistics")
            }
        }
    }

    fn all_but_channels(&self) -> Vec<usize> {
        (0..self.rank()).filter(|&axis| axis != 1).collect()
    }

    /// The mean and the biased variance of each channel, along axis 1.
    pub(crate) fn channel_moments(&self) -> Result<[Tensor; 2]> {
        let others = self.all_but_channels();
        let biased = VarOptions::new().correction(0.0).keepdim(true);
        Ok([self.widened().mean_keepdim(&others)?, self.widened().var_with(&others, biased)?])
    }

    fn standardized(
        &self,
        [mean, var]: [Tensor; 2],
        [weight, bias]: [Option<Tensor>; 2],
        eps: f64,
    ) -> Result<Tensor> {
        let scale = (var.widened() + eps)?.rsqrt()?.scaled_and_shifted(weight, None)?;
        Ok((self.widened() - mean)?.scaled_and_shifted(Some(scale), bias)?.converted(self.dtype()))
    }

    /// Normalises by this tensor's own `moments`. The gradient takes two sums and one more pass.
    pub(crate) fn batch_normalized(
        &self,
        moments: [Tensor; 2],
        affine: [Option<Tensor>; 2],
        eps: f64,
    ) -> Result<Tensor> {
        if LEAN {
            let moments = if self.requires_grad() { self.channel_moments()? } else { moments };
            return self.standardized(moments, affine, eps);
        }
        let y = crate::no_grad(|| self.standardized(moments.clone(), affine.clone(), eps))?;
        let [weight, bias] = [0, 1].map(|i| {
            let neutral = || self.constant(1 - i as i32, self.dtype(), moments[0].shape());
            affine[i].clone().unwrap_or_else(neutral)
        });
        Ok(y.with_rule(&[self, &weight, &bias], move |inputs, g| {
            let (x, others) = (&inputs[0], g.all_but_channels());
            let [mean, var] = match x.requires_grad() {
                true => x.channel_moments()?,
                false => moments.clone().map(|moment| x.with(moment.into_value())),
            };
            let (scale, count) = ((var + eps)?.rsqrt()?, x.count_along(&others));
            let centred = || x.widened() - &mean;
            let of_bias = g.sum_keepdim(&others)?;
            let of_weight = ((g * centred())?.sum_keepdim(&others)? * &scale)?;
            let along_x = (centred()? * ((&of_weight * &scale)? / count))?;
            let of_x = ((g - &of_bias / count)? - along_x)? * (scale * inputs[1].widened());
            Ok(vec![of_x?, of_weight, of_bias])
        }))
    }

    #[track_caller]
    fn normalized_exp(&self, op: &'static str, axis: impl Integer, log: bool) -> Result<Tensor> {
        let [x] = site::gather(op, [self])?;
        let axis = axes::one(op, axis, x.rank())?;
        x.require_float(op)?;
        let y = x.with_axis_last(axis, |x, cols| {
            x.by_rows(cols, |rows| Primitive::Softmax { rows, log })
        });
        Ok(y.converted(x.dtype()).reshaped(x.shape()))
    }

    #[track_caller]
    fn trailing_norm(
        &self,
        op: &'static str,
        sizes: &[i64],
        affine: [Option<&Tensor>; 2],
        center: bool,
        eps: f64,
    ) -> Result<Tensor> {
        check_eps(op, eps)?;
        let ([x], [weight, bias]) = site::gather_optional(op, [self], affine)?;
        x.require_float(op)?;
        let (shape, trailing) = (x.shape(), shape::exact(op, sizes)?);
        ensure!(
            shape.ends_with(&trailing),
            Shape,
            "{op}: {shape:?} does not end with {trailing:?}"
        );
        for (role, parameter) in [("weight", &weight), ("bias", &bias)] {
            parameter
                .iter()
                .try_for_each(|parameter| parameter.require_shape(op, role, &trailing))?;
        }
        x.affine_norm(Norm { cols: trailing.iter().product(), center, eps }, [weight, bias])
    }

    /// Its gradient normalises the rows again, so that only they are kept until then.
    fn affine_norm(&self, norm: Norm, [weight, bias]: [Option<Tensor>; 2]) -> Result<Tensor> {
        let forward = || {
            let y = self.normalized(norm).scaled_and_shifted(weight.clone(), bias.clone())?;
            Ok(y.converted(self.dtype()))
        };
        if LEAN || weight.is_none() || self.numel() == 0 {
            return forward();
        }
        let spread = weight.iter().chain(&bias).map(|x| x.broadcast_to("norm", self.shape()));
        let spread: Vec<Tensor> = spread.collect::<Result<_>>()?;
        let inputs = Vec::from_iter([self].into_iter().chain(&spread));
        Ok(crate::no_grad(forward)?.with_rule(&inputs, move |inputs, g| {
            let (x, g) = (&inputs[0], g.widened());
            let gradients = [norm.slope(x, Some(&inputs[1]), &g)?, (&g * x.normalized(norm))?, g];
            Ok(gradients[..inputs.len()].to_vec())
        }))
    }

    pub(crate) fn normalized(&self, Norm { cols, center, eps }: Norm) -> Tensor {
        self.by_rows(cols, |rows| Primitive::Normalize { rows, center, eps })
    }

    /// Runs a primitive on each run of `cols` elements, widened.
    fn by_rows(&self, cols: usize, primitive: impl FnOnce(Rows) -> Primitive) -> Tensor {
        let (x, rows) = (self.widened().into_value(), self.numel() / cols.max(1));
        self.with(Value::apply(primitive(Rows { rows, cols }), &[&x], x.dtype(), x.shape()))
    }

    /// Lets `work` see the tensor with `axis` moved to the end, and that axis's size.
    pub(super) fn with_axis_last(
        &self,
        axis: usize,
        work: impl FnOnce(Tensor, usize) -> Tensor,
    ) -> Tensor {
        let x = self.at_least_1d();
        let order: Dims = (0..x.rank()).filter(|&other| other != axis).chain([axis]).collect();
        work(x.permuted(&order), x.shape()[axis]).permuted(&inverse(&order))
    }

    fn scaled_and_shifted(self, weight: Option<Tensor>, bias: Option<Tensor>) -> Result<Tensor> {
        let scaled = weight.into_iter().try_fold(self, |x, weight| x * weight)?;
        bias.into_iter().try_fold(scaled, |x, bias| x + bias)
    }

    fn channels(&self, op: &str) -> Result<usize> {
        self.require_float(op)?;
        match self.shape() {
            &[_, channels, ..] => Ok(channels),
            shape => bail!(Shape, "{op}: the input is {shape:?}, not [batch, channels, ..]"),
        }
    }

    /// Checks vectors that have one element per channel, and lays them along axis 1.
    pub(crate) fn per_channel<const N: usize>(
        &self,
        op: &str,
        roles: [&str; N],
        mut vectors: [Option<Tensor>; N],
    ) -> Result<[Option<Tensor>; N]> {
        let channels = self.channels(op)?;
        for (role, vector) in roles.into_iter().zip(&mut vectors) {
            if let Some(vector) = vector {
                vector.require_shape(op, role, &[channels])?;
                *vector = vector.along(1, self.rank());
            }
        }
        Ok(vectors)
    }
}
