//! Dense layers and lookup tables.

use super::param::{check_bias, unformatted};
use super::{Module, Param};
use crate::{IntoOptions, Place, Result, Tensor};

/// `x @ weight.t() + bias`.
///
/// ```
/// # use situ::{nn::Linear, prelude::*};
/// assert_eq!(Linear::new(3, 5, ())?.forward(&Tensor::ones([8, 3], ())?)?.shape(), [8, 5]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug, Place)]
#[non_exhaustive]
pub struct Linear {
    /// `[outputs, inputs]`.
    pub weight: Param,
    /// `[outputs]`.
    pub bias: Option<Param>,
}

/// PyTorch's bound for the weights and biases of a layer whose outputs each have `inputs` terms.
pub(super) fn bound(inputs: usize) -> f64 {
    if inputs == 0 { 0.0 } else { 1.0 / (inputs as f64).sqrt() }
}

impl Linear {
    /// A layer whose values are uniform in `±1 / sqrt(inputs)`.
    pub fn new(inputs: usize, outputs: usize, options: impl IntoOptions) -> Result<Linear> {
        let options = unformatted(options)?;
        let weight = Param::uniform([outputs, inputs], bound(inputs), &options)?;
        Ok(Linear { weight, bias: Some(Param::uniform([outputs], bound(inputs), &options)?) })
    }

    /// A layer of a weight `[outputs, inputs]`, and perhaps a bias `[outputs]`.
    ///
    /// ```
    /// # use situ::{nn::{Linear, Param}, prelude::*};
    /// let layer = Linear::from_weights(Param::new(&Tensor::new([[1.0, 10.0]])?)?, None)?;
    /// assert_eq!(layer.forward(&Tensor::new([1.0, 2.0])?)?.item::<f32>()?, 21.0);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn from_weights(weight: Param, bias: Option<Param>) -> Result<Linear> {
        weight.require_rank("Linear", "weight", &["outputs", "inputs"])?;
        check_bias("Linear", &bias, &weight.shape()[..1])?;
        Ok(Linear { weight, bias })
    }

    /// The same layer with no bias.
    pub fn without_bias(self) -> Linear {
        Linear { bias: None, ..self }
    }
}

impl Module for Linear {
    #[track_caller]
    fn forward(&self, x: &Tensor) -> Result<Tensor> {
        x.linear(&self.weight, self.bias.as_deref())
    }
}

/// A table with a row for each integer.
///
/// ```
/// # use situ::{nn::Embedding, prelude::*};
/// let words = Embedding::new(100, 16, ())?;
/// assert_eq!(words.forward(&Tensor::new([[7, 42, 7]])?)?.shape(), [1, 3, 16]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug, Place)]
#[non_exhaustive]
pub struct Embedding {
    /// `[rows, size]`.
    pub weight: Param,
}

impl Embedding {
    /// A table of standard normal values.
    pub fn new(rows: usize, size: usize, options: impl IntoOptions) -> Result<Embedding> {
        let options = unformatted(options)?;
        Ok(Embedding { weight: Param::made(&Tensor::randn([rows, size], &options)?, &options)? })
    }

    /// A table of the weight `[rows, size]`.
    pub fn from_weights(weight: Param) -> Result<Embedding> {
        weight.require_rank("Embedding", "weight", &["rows", "size"])?;
        Ok(Embedding { weight })
    }
}

impl Module for Embedding {
    #[track_caller]
    fn forward(&self, indices: &Tensor) -> Result<Tensor> {
        indices.embedding(&self.weight)
    }
}
