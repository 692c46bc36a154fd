//! Multi-head attention.

use situ_core::ensure;

use super::param::unformatted;
use super::{Linear, Module, Param};
use crate::{AttentionOptions, IntoOptions, Place, Result, Tensor};

/// Attention over `[.., length, width]`, as PyTorch's module with `batch_first`. As a [`Module`] it
/// is self-attention with no mask.
///
/// ```
/// # use situ::{AttentionOptions, nn::MultiheadAttention, prelude::*};
/// let (layer, x) = (MultiheadAttention::new(16, 4, ())?, Tensor::ones([2, 10, 16], ())?);
/// let y = layer.attend_to_self(&x, AttentionOptions::new().causal(true))?;
/// assert_eq!(y.shape(), [2, 10, 16]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug, Place)]
pub struct MultiheadAttention {
    /// The projections of queries, keys and values: `[3 * width, width]`.
    pub in_proj_weight: Param,
    /// `[3 * width]`.
    pub in_proj_bias: Option<Param>,
    /// The projection of the result.
    pub out_proj: Linear,
    heads: usize,
}

impl MultiheadAttention {
    /// A layer with PyTorch's values: Xavier's uniform weights going in, and zero biases.
    pub fn new(
        width: usize,
        heads: usize,
        options: impl IntoOptions,
    ) -> Result<MultiheadAttention> {
        check_heads(width, heads)?;
        let options = unformatted(options)?;
        let mut out_proj = Linear::new(width, width, &options)?;
        out_proj.bias = Some(Param::filled(width, 0.0, &options)?);
        Ok(MultiheadAttention {
            in_proj_weight: Param::uniform(
                [3 * width, width],
                (1.5 / width as f64).sqrt(),
                &options,
            )?,
            in_proj_bias: Some(Param::filled(3 * width, 0.0, &options)?),
            out_proj,
            heads,
        })
    }

    /// A layer of two projections: from `width` to the queries, keys and values side by side, and
    /// from `width` to the result.
    pub fn from_weights(
        heads: usize,
        in_proj: Linear,
        out_proj: Linear,
    ) -> Result<MultiheadAttention> {
        const OP: &str = "MultiheadAttention";
        let width = in_proj.weight.size(-1)?;
        check_heads(width, heads)?;
        in_proj.weight.require_shape(OP, "weight going in", &[3 * width, width])?;
        out_proj.weight.require_shape(OP, "weight going out", &[width, width])?;
        let Linear { weight: in_proj_weight, bias: in_proj_bias } = in_proj;
        Ok(MultiheadAttention { in_proj_weight, in_proj_bias, out_proj, heads })
    }

    /// The same layer with no biases.
    pub fn without_bias(self) -> MultiheadAttention {
        MultiheadAttention { in_proj_bias: None, out_proj: self.out_proj.without_bias(), ..self }
    }

    /// Attends from `x` to itself. `options` are those of [`Tensor::attention`].
    #[track_caller]
    pub fn attend_to_self(
        &self,
        x: &Tensor,
        options: impl Into<AttentionOptions>,
    ) -> Result<Tensor> {
        let projected = x.linear(&self.in_proj_weight, self.in_proj_bias.as_deref())?;
        self.mix(&projected.chunk(3, -1)?, options.into())
    }

    /// Attends from `queries` to `keys` and `values`.
    ///
    /// ```
    /// # use situ::{nn::MultiheadAttention, prelude::*};
    /// let (queries, memory) = (Tensor::ones([3, 16], ())?, Tensor::ones([10, 16], ())?);
    /// let y = MultiheadAttention::new(16, 4, ())?.attend(&queries, &memory, &memory, ())?;
    /// assert_eq!(y.shape(), [3, 16]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn attend(
        &self,
        queries: &Tensor,
        keys: &Tensor,
        values: &Tensor,
        options: impl Into<AttentionOptions>,
    ) -> Result<Tensor> {
        let weights = self.in_proj_weight.chunk(3, 0)?;
        let biases = self.in_proj_bias.as_ref().map_or(Ok(Vec::new()), |bias| bias.chunk(3, 0))?;
        let mut projected = Vec::new();
        for (i, (x, weight)) in [queries, keys, values].into_iter().zip(&weights).enumerate() {
            projected.push(x.linear(weight, biases.get(i))?);
        }
        self.mix(&projected, options.into())
    }

    #[track_caller]
    fn mix(&self, projected: &[Tensor], options: AttentionOptions) -> Result<Tensor> {
        let by_head = |x: &Tensor| {
            let (leading, width) = x.shape().split_at(x.rank() - 1);
            x.reshape([leading, &[self.heads, width[0] / self.heads]].concat())?.transpose(-3, -2)
        };
        let [q, k, v] = projected else {
            situ_core::bail!(
                Shape,
                "MultiheadAttention: `in_proj_weight` is not [3 * width, width]"
            )
        };
        let mixed = by_head(q)?.attention(&by_head(k)?, &by_head(v)?, options)?;
        self.out_proj.forward(&mixed.transpose(-3, -2)?.flatten(-2, -1)?)
    }
}

fn check_heads(width: usize, heads: usize) -> Result<()> {
    let divides = width > 0 && width.is_multiple_of(heads);
    ensure!(
        divides,
        Argument,
        "MultiheadAttention: a width of {width} does not make {heads} heads"
    );
    Ok(())
}

impl Module for MultiheadAttention {
    #[track_caller]
    fn forward(&self, x: &Tensor) -> Result<Tensor> {
        self.attend_to_self(x, ())
    }
}
