//! Normalisation layers. Their weights start at 1 and their biases at 0.

use situ_core::ensure;

use super::param::{check_bias, unformatted};
use super::{Module, Param};
use crate::{IntoOptions, IntoShape, Place, Result, Tensor};

pub(super) const EPS: f64 = 1e-5;

macro_rules! with_eps {
    ($($name:ident: $default:literal),*) => {$(
        impl $name {
            #[doc = concat!("Sets what is added under the square root. The default is ", $default, ".")]
            pub fn eps(self, eps: f64) -> $name {
                $name { eps, ..self }
            }
        }
    )*};
}
with_eps!(LayerNorm: "1e-5", RmsNorm: "`f32::EPSILON`", GroupNorm: "1e-5");

/// See [`Tensor::layer_norm`].
///
/// ```
/// # use situ::{nn::LayerNorm, prelude::*};
/// let y = LayerNorm::new(2, ())?.forward(&Tensor::new([[1.0, 5.0]])?)?;
/// assert_eq!(y.round()?.to_vec::<f32>()?, [-1.0, 1.0]);
/// # Ok::<(), Error>(())
/// ```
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
        LayerNorm::from_weights(weight, Some(bias))
    }

    /// Normalises the last axes, whose sizes are the shape of `weight` and of any `bias`.
    pub fn from_weights(weight: Param, bias: Option<Param>) -> Result<LayerNorm> {
        check_bias("LayerNorm", &bias, weight.shape())?;
        Ok(LayerNorm { weight, bias, eps: EPS })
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
///
/// ```
/// # use situ::{nn::RmsNorm, prelude::*};
/// let y = RmsNorm::new(2, ())?.eps(1e-6).forward(&Tensor::new([[3.0, -3.0]])?)?;
/// assert_eq!(y.round()?.to_vec::<f32>()?, [1.0, -1.0]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug, Place)]
pub struct RmsNorm {
    /// The scale, in the normalised shape.
    pub weight: Param,
    eps: f64,
}

impl RmsNorm {
    /// Normalises the last axes, whose sizes are `shape`.
    pub fn new(shape: impl IntoShape, options: impl IntoOptions) -> Result<RmsNorm> {
        RmsNorm::from_weights(Param::filled(shape, 1.0, &unformatted(options)?)?)
    }

    /// Normalises the last axes, whose sizes are the shape of `weight`.
    pub fn from_weights(weight: Param) -> Result<RmsNorm> {
        Ok(RmsNorm { weight, eps: f32::EPSILON.into() })
    }
}

impl Module for RmsNorm {
    #[track_caller]
    fn forward(&self, x: &Tensor) -> Result<Tensor> {
        x.rms_norm(self.weight.shape(), Some(&self.weight), self.eps)
    }
}

/// See [`Tensor::group_norm`].
///
/// ```
/// # use situ::{nn::GroupNorm, prelude::*};
/// let y = GroupNorm::new(2, 4, ())?.forward(&Tensor::new([[1.0, 5.0, 90.0, 10.0]])?)?;
/// assert_eq!(y.round()?.to_vec::<f32>()?, [-1.0, 1.0, 1.0, -1.0]);
/// # Ok::<(), Error>(())
/// ```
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
        let options = unformatted(options)?;
        let (weight, bias) =
            (Param::filled(channels, 1.0, &options)?, Param::filled(channels, 0.0, &options)?);
        GroupNorm::from_weights(groups, weight, bias)
    }

    /// Normalises in this many `groups`. `weight` and `bias` are `[channels]`.
    pub fn from_weights(groups: usize, weight: Param, bias: Param) -> Result<GroupNorm> {
        let channels = count_channels("GroupNorm", &weight, &[("bias", &bias)])?;
        let divides = groups > 0 && channels.is_multiple_of(groups);
        ensure!(divides, Argument, "GroupNorm: {channels} channels do not make {groups} groups");
        Ok(GroupNorm { weight, bias, groups, eps: EPS })
    }
}

/// The length of the vector `weight`, which the `others` must share.
pub(super) fn count_channels(
    op: &str,
    weight: &Tensor,
    others: &[(&str, &Tensor)],
) -> Result<usize> {
    weight.require_rank(op, "weight", &["channels"])?;
    others.iter().try_for_each(|(role, other)| other.require_shape(op, role, weight.shape()))?;
    Ok(weight.numel())
}

impl Module for GroupNorm {
    #[track_caller]
    fn forward(&self, x: &Tensor) -> Result<Tensor> {
        x.group_norm(self.groups, Some(&self.weight), Some(&self.bias), self.eps)
    }
}
