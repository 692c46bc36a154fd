//! Low-rank adapters.

use situ_core::ensure;

use super::linear::bound;
use super::param::unformatted;
use super::{Module, Param};
use crate::{DType, IntoOptions, Place, Result, Tensor};

/// A low-rank adapter (LoRA): a small trainable change to a frozen weight `[outputs, inputs]`.
///
/// Add its `forward`, which is `x @ a.t() @ b.t() * alpha / rank`, to that of the frozen layer. The
/// layer may be quantised. The adapter starts at zero, and its parameters have PEFT's names.
///
/// ```
/// # use situ::{nn::{Linear, Lora}, prelude::*};
/// let (base, adapter) = (Linear::new(64, 32, "nograd")?, Lora::new(64, 32, 4, ())?.alpha(8.0));
/// let x = Tensor::ones([64], ())?;
/// let y = (base.forward(&x)? + adapter.forward(&x))?;
/// assert_eq!(y.to_vec::<f32>()?, base.forward(&x)?.to_vec::<f32>()?);
/// assert!((base, adapter).trainable().keys().eq(["1.lora_A.weight", "1.lora_B.weight"]));
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug, Place)]
pub struct Lora {
    /// `[rank, inputs]`.
    #[place(rename = "lora_A.weight")]
    pub a: Param,
    /// `[outputs, rank]`.
    #[place(rename = "lora_B.weight")]
    pub b: Param,
    scale: f64,
}

impl Lora {
    /// An adapter whose `a` is drawn as a [`Linear`](super::Linear)'s weight is, and whose `b` is zero.
    pub fn new(
        inputs: usize,
        outputs: usize,
        rank: usize,
        options: impl IntoOptions,
    ) -> Result<Lora> {
        ensure!(rank > 0, Argument, "Lora: the rank must be at least 1");
        let options = unformatted(options)?;
        let a = Param::uniform([rank, inputs], bound(inputs), &options)?;
        Ok(Lora { a, b: Param::filled([outputs, rank], 0.0, &options)?, scale: 1.0 })
    }

    /// Sets `alpha`, so that the product is scaled by `alpha / rank`. The default is the rank.
    pub fn alpha(self, alpha: f64) -> Lora {
        let rank = self.a.shape().first().copied().unwrap_or(1);
        Lora { scale: alpha / rank as f64, ..self }
    }

    /// The change as a matrix `[outputs, inputs]`. Add it to the weight to do without the adapter.
    ///
    /// ```
    /// # use situ::{nn::Lora, prelude::*};
    /// let mut adapter = Lora::new(2, 1, 1, ())?.alpha(3.0);
    /// adapter.a.set(&Tensor::new([[1.0, 2.0]])?)?;
    /// adapter.b.set(&Tensor::new([[10.0]])?)?;
    /// assert_eq!(adapter.delta()?.to_vec::<f32>()?, [30.0, 60.0]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn delta(&self) -> Result<Tensor> {
        self.b.matmul(&self.a)? * self.scale
    }
}

impl Module for Lora {
    #[track_caller]
    fn forward(&self, x: &Tensor) -> Result<Tensor> {
        // Adapters are usually f32, whatever the model is.
        let is_narrow =
            x.dtype().is_float() && x.dtype().size() == 2 && self.a.dtype() == DType::F32;
        let wide = if is_narrow { x.widened() } else { x.clone() };
        let y = (wide.linear(&self.a, None)? * self.scale)?.linear(&self.b, None)?;
        Ok(if is_narrow { y.converted(x.dtype()) } else { y })
    }
}
