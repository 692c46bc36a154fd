//! Fine-tuning a decoder: adapters, a forward pass with no cache, and a smaller base.

use std::collections::BTreeMap;
use std::sync::Arc;

use situ::autograd::recompute;
use situ::nn::Lora;
use situ::prelude::*;
use situ::quant::{Format, QuantizedWeight};

use super::{Config, Decoder, Layer};
use crate::require;

/// The matrices of a layer that can have adapters, as transformers names them.
pub const PROJECTIONS: [&str; 7] =
    ["q_proj", "k_proj", "v_proj", "o_proj", "gate_proj", "up_proj", "down_proj"];

/// The same, as the names of their adapters have them.
pub(super) const QKV: [&str; 3] = ["self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"];
pub(super) const OUT: &str = "self_attn.o_proj";
pub(super) const GATE: &str = "mlp.gate_proj";
pub(super) const UP: &str = "mlp.up_proj";
pub(super) const DOWN: &str = "mlp.down_proj";

/// The adapters of one layer.
#[derive(Clone, Default, Place)]
pub(super) struct Adapters(#[place(flatten)] BTreeMap<&'static str, Lora>);

impl Decoder {
    /// Gives every layer a new [`Lora`] beside each of `targets`, which are among the [`PROJECTIONS`].
    /// Earlier adapters are dropped. They are all that is [`trainable`](PlaceExt::trainable), and have
    /// names such as `layers.0.self_attn.q_proj.lora_A.weight`.
    ///
    /// They fit the same model in any format, from GGUF or from safetensors.
    pub fn add_adapters(&mut self, targets: &[&str], rank: usize, alpha: f64) -> Result<()> {
        let stray = targets.iter().find(|target| !PROJECTIONS.contains(target));
        require(stray.is_none(), || {
            format!("add_adapters: {targets:?} must all be among {PROJECTIONS:?}")
        })?;
        require(alpha.is_finite(), || format!("add_adapters: alpha must be finite, not {alpha}"))?;
        let mut layers = self.layers.clone();
        for layer in &mut layers {
            let mut adapters = BTreeMap::new();
            for (target, (name, weight)) in PROJECTIONS.iter().zip(layer.matrices()) {
                let [outputs, inputs] = weight.shape();
                if targets.contains(target) {
                    let adapter = Lora::new(inputs, outputs, rank, weight.device())?;
                    adapters.insert(name, adapter.alpha(alpha));
                }
            }
            layer.adapters = Adapters(adapters);
        }
        self.layers = layers;
        Ok(())
    }

    /// Rounds its float matrices to `format`, as [`QuantizedWeight::quantize`] does. Those that are
    /// quantised already stay as they are, as do those whose rows are no whole number of blocks.
    pub fn quantize(&mut self, format: Format) -> Result<()> {
        let round = |weight: &mut QuantizedWeight| {
            if weight.format().is_float() && weight.shape()[1].is_multiple_of(format.block_len()) {
                *weight = QuantizedWeight::quantize(&weight.dequantize()?, format)?;
            }
            Result::Ok(())
        };
        let storage = |x: &QuantizedWeight| x.named_tensors().pop_first().map(|x| x.1.storage_id());
        let is_tied = storage(&self.head) == storage(&self.embedding);
        round(&mut self.embedding)?;
        match is_tied {
            true => self.head = self.embedding.clone(),
            false => round(&mut self.head)?,
        }
        self.layers.iter_mut().flat_map(Layer::matrices).try_for_each(|(_, weight)| round(weight))
    }

    /// Sets whether [`hidden_uncached`](Decoder::hidden_uncached) keeps only the input of each layer,
    /// and [runs the layer again](recompute) in the backward pass. At first it does not.
    pub fn set_recompute(&mut self, recomputes: bool) {
        self.recomputes = recomputes;
    }

    /// As [`hidden`](Decoder::hidden) for whole sequences, with no cache. Gradients flow through it
    /// to the adapters.
    pub fn hidden_uncached(&self, tokens: &Tensor) -> Result<Tensor> {
        let (mut x, rotations) = self.embed(tokens, 0)?;
        let config = Arc::new(self.config.clone());
        for (layer, &sight) in self.layers.iter().zip(&self.config.layers) {
            let rotation = sight.rotary.map(|place| rotations[place].clone());
            let (layer, config) = (layer.clone(), config.clone());
            let forward = move |[x]: &[Tensor; 1]| {
                Ok([layer.forward(x, &config, rotation.as_ref(), sight.window, None)?])
            };
            [x] = if self.recomputes { recompute([&x], forward) } else { forward(&[x]) }?;
        }
        Ok(x)
    }
}

impl Layer {
    /// In the order of [`PROJECTIONS`].
    fn matrices(&mut self) -> impl Iterator<Item = (&'static str, &mut QuantizedWeight)> {
        QKV.into_iter().zip(&mut self.qkv).chain([
            (OUT, &mut self.attention_out.weight),
            (GATE, &mut self.gate),
            (UP, &mut self.up),
            (DOWN, &mut self.down.weight),
        ])
    }
}

impl Adapters {
    pub fn has(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    /// `y`, the product of `x` with the matrix `name`, and what its adapter adds.
    pub fn adapt(&self, name: &str, x: &Tensor, y: Tensor) -> Result<Tensor> {
        match self.0.get(name) {
            Some(adapter) => y + adapter.forward(x),
            None => Ok(y),
        }
    }

    /// The same for the queries, keys and values, which are side by side in `qkv`.
    pub fn adapt_qkv(&self, x: &Tensor, qkv: Tensor, config: &Config) -> Result<Tensor> {
        if !QKV.iter().any(|name| self.has(name)) {
            return Ok(qkv);
        }
        let (batch, count, size) = (x.shape()[0], x.shape()[1], config.head_size);
        let change = |part: usize| {
            let heads = if part == 0 { config.heads } else { config.kv_heads };
            let Some(adapter) = self.0.get(QKV[part]) else {
                return Tensor::zeros([batch, count, heads * size], &qkv);
            };
            if part == 2 || !config.interleaved {
                return adapter.forward(x);
            }
            let halves = adapter.forward(x)?.reshape([batch, count, heads, 2, size / 2])?;
            halves.transpose(3, 4)?.flatten(2, 4)
        };
        &qkv + Tensor::cat([change(0)?, change(1)?, change(2)?], 2)
    }
}
