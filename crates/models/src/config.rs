//! What the transformers' configurations share.

use serde::Deserialize;
use situ::prelude::*;

use crate::require;

/// An activation function, as a `config.json` names it.
#[derive(Clone, Copy, Debug, Deserialize, Place)]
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

/// Checks that `width` divides among `heads`.
pub(crate) fn check_heads(width: usize, heads: usize) -> Result<()> {
    require(heads > 0 && width.is_multiple_of(heads), || {
        format!("config.json is wrong: a width of {width} does not divide among {heads} heads")
    })
}
