//! The layers that the models share.

use serde::Deserialize;
use situ::prelude::*;

use crate::{Weights, require};

/// An activation function, as a `config.json` names it.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Activation {
    /// GELU through the error function.
    Gelu,
    /// GELU's tanh approximation.
    #[serde(alias = "gelu_new", alias = "gelu_fast", alias = "gelu_pytorch_tanh")]
    GeluTanh,
    /// `max(x, 0)`.
    Relu,
    /// `x * sigmoid(x)`.
    #[serde(alias = "swish")]
    Silu,
}

impl Activation {
    pub(crate) fn forward(self, x: &Tensor) -> Result<Tensor> {
        match self {
            Activation::Gelu => x.gelu(),
            Activation::GeluTanh => x.gelu_tanh(),
            Activation::Relu => x.relu(),
            Activation::Silu => x.silu(),
        }
    }
}

/// Computes a weight that is derived from others now, so that no forward pass repeats the work.
pub(crate) fn evaluated(weight: Tensor) -> Result<Tensor> {
    weight.block_until_ready()?;
    Ok(weight)
}

pub(crate) struct Linear {
    /// `[outputs, inputs]`.
    weight: Tensor,
    bias: Tensor,
}

impl Linear {
    pub fn load(weights: &Weights, name: &str, inputs: usize, outputs: usize) -> Result<Linear> {
        Ok(Linear {
            weight: weights.get(&format!("{name}.weight"), &[outputs, inputs])?,
            bias: weights.get(&format!("{name}.bias"), &[outputs])?,
        })
    }

    /// Loads a layer whose weight is stored as `[inputs, outputs]`.
    pub fn load_transposed(
        weights: &Weights,
        name: &str,
        inputs: usize,
        outputs: usize,
    ) -> Result<Linear> {
        Ok(Linear {
            weight: weights.get(&format!("{name}.weight"), &[inputs, outputs])?.transpose(0, 1)?,
            bias: weights.get(&format!("{name}.bias"), &[outputs])?,
        })
    }

    /// Joins layers that read the same input into one, whose outputs lie side by side.
    pub fn join(layers: &[Linear]) -> Result<Linear> {
        Ok(Linear {
            weight: evaluated(Tensor::cat(layers.iter().map(|layer| &layer.weight), 0)?)?,
            bias: evaluated(Tensor::cat(layers.iter().map(|layer| &layer.bias), 0)?)?,
        })
    }

    pub fn forward(&self, x: &Tensor) -> Result<Tensor> {
        x.linear(&self.weight, Some(&self.bias))
    }
}

pub(crate) struct LayerNorm {
    weight: Tensor,
    bias: Tensor,
    eps: f64,
}

impl LayerNorm {
    pub fn load(weights: &Weights, name: &str, width: usize, eps: f64) -> Result<LayerNorm> {
        Ok(LayerNorm {
            weight: weights.get(&format!("{name}.weight"), &[width])?,
            bias: weights.get(&format!("{name}.bias"), &[width])?,
            eps,
        })
    }

    pub fn forward(&self, x: &Tensor) -> Result<Tensor> {
        x.layer_norm(self.weight.shape(), Some(&self.weight), Some(&self.bias), self.eps)
    }
}

/// Checks that `width` divides among `heads`.
pub(crate) fn check_heads(width: usize, heads: usize) -> Result<()> {
    require(heads > 0 && width.is_multiple_of(heads), || {
        format!("config.json is wrong: a width of {width} does not divide among {heads} heads")
    })
}

/// Views `[batch, length, 3 * width]` as queries, keys and values of `[batch, heads, length, size]`.
pub(crate) fn split_heads(qkv: &Tensor, heads: usize) -> Result<[Tensor; 3]> {
    let (batch, length) = (qkv.shape()[0], qkv.shape()[1]);
    let all = qkv.reshape((batch, length, 3 * heads, -1))?.transpose(1, 2)?;
    let part = |index: usize| all.narrow(1, index * heads, heads);
    Ok([part(0)?, part(1)?, part(2)?])
}

/// Turns `[batch, heads, length, size]` into `[batch, length, width]`.
pub(crate) fn merge_heads(x: &Tensor) -> Result<Tensor> {
    x.transpose(1, 2)?.reshape((x.shape()[0], x.shape()[2], -1))
}
