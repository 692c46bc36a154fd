//! Normalisation layers. Their weights start at 1 and their biases at 0.

use situ_core::ensure;

use super::param::{check_bias, unformatted};
use super::{Module, Param};
use crate::{IntoOptions, IntoShape, Place, Result, Tensor, shape};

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
with_eps!(LayerNorm: "1e-5", RmsNorm: "`f32::EPSILON`", GroupNorm: "1e-5", InstanceNorm: "1e-5");
with_eps!(PlainNorm: "that of the same layer with weights");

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

/// See [`Tensor::instance_norm`]. It serves any number of spatial axes.
///
/// ```
/// # use situ::{nn::InstanceNorm, prelude::*};
/// let y = InstanceNorm::new().forward(&Tensor::new([[[1.0, 5.0], [90.0, 10.0]]])?)?;
/// assert_eq!(y.round()?.to_vec::<f32>()?, [-1.0, 1.0, 1.0, -1.0]);
/// assert_eq!(InstanceNorm::affine(2, ())?.parameters().len(), 2);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug, Place)]
pub struct InstanceNorm {
    /// The scale of each channel.
    pub weight: Option<Param>,
    /// The shift of each channel.
    pub bias: Option<Param>,
    eps: f64,
}

impl InstanceNorm {
    /// A layer with no weights, which is PyTorch's default.
    pub fn new() -> InstanceNorm {
        InstanceNorm { weight: None, bias: None, eps: EPS }
    }

    /// A layer that also scales and shifts each of its `channels`.
    pub fn affine(channels: usize, options: impl IntoOptions) -> Result<InstanceNorm> {
        let GroupNorm { weight, bias, .. } = GroupNorm::new(1, channels, options)?;
        InstanceNorm::from_weights(weight, bias)
    }

    /// A layer whose `weight` and `bias` are `[channels]`.
    pub fn from_weights(weight: Param, bias: Param) -> Result<InstanceNorm> {
        count_channels("InstanceNorm", &weight, &[("bias", &bias)])?;
        Ok(InstanceNorm { weight: Some(weight), bias: Some(bias), eps: EPS })
    }
}

impl Default for InstanceNorm {
    fn default() -> InstanceNorm {
        InstanceNorm::new()
    }
}

impl Module for InstanceNorm {
    #[track_caller]
    fn forward(&self, x: &Tensor) -> Result<Tensor> {
        x.instance_norm(self.weight.as_deref(), self.bias.as_deref(), self.eps)
    }
}

/// A [`LayerNorm`], [`RmsNorm`] or [`GroupNorm`] with no weights, as PyTorch makes with
/// `elementwise_affine=False` or `affine=False`.
///
/// ```
/// # use situ::{nn::PlainNorm, prelude::*};
/// let norm = PlainNorm::layer(2)?.eps(1e-6);
/// assert_eq!(norm.forward(&Tensor::new([[1.0, 5.0]])?)?.round()?.to_vec::<f32>()?, [-1.0, 1.0]);
/// assert!(norm.parameters().is_empty());
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug, Place)]
pub struct PlainNorm {
    kind: Kind,
    eps: f64,
}

#[derive(Clone, Debug, Place)]
enum Kind {
    Layer(Vec<usize>),
    Rms(Vec<usize>),
    Group(usize),
}

impl PlainNorm {
    /// A layer norm of the last axes, whose sizes are `shape`.
    pub fn layer(shape: impl IntoShape) -> Result<PlainNorm> {
        let kind = Kind::Layer(shape::exact("PlainNorm", &shape.integers())?.to_vec());
        Ok(PlainNorm { kind, eps: EPS })
    }

    /// An RMS norm of the last axes, whose sizes are `shape`.
    pub fn rms(shape: impl IntoShape) -> Result<PlainNorm> {
        let kind = Kind::Rms(shape::exact("PlainNorm", &shape.integers())?.to_vec());
        Ok(PlainNorm { kind, eps: f32::EPSILON.into() })
    }

    /// A group norm in this many `groups`.
    pub fn group(groups: usize) -> Result<PlainNorm> {
        Ok(PlainNorm {
            kind: Kind::Group(shape::count("PlainNorm", "groups", groups, 1)?),
            eps: EPS,
        })
    }
}

impl Module for PlainNorm {
    #[track_caller]
    fn forward(&self, x: &Tensor) -> Result<Tensor> {
        match &self.kind {
            Kind::Layer(shape) => x.layer_norm(shape, None, None, self.eps),
            Kind::Rms(shape) => x.rms_norm(shape, None, self.eps),
            Kind::Group(groups) => x.group_norm(*groups, None, None, self.eps),
        }
    }
}
