//! GPT-2, with a cache of keys and values that is updated in place.

use serde::Deserialize;
use situ::AttentionOptions;
use situ::nn::{Embedding, LayerNorm, Linear, Param};
use situ::prelude::*;

use crate::config::check_heads;
use crate::{Activation, Weights, require};

/// The sizes of a GPT-2 model, as `config.json` names them.
#[derive(Clone, Debug, Deserialize)]
#[allow(missing_docs)]
pub struct Config {
    pub vocab_size: usize,
    pub n_positions: usize,
    pub n_embd: usize,
    pub n_layer: usize,
    pub n_head: usize,
    pub n_inner: Option<usize>,
    pub activation_function: Activation,
    pub layer_norm_epsilon: f64,
    pub tie_word_embeddings: Option<bool>,
    pub scale_attn_weights: Option<bool>,
    pub scale_attn_by_inverse_layer_idx: Option<bool>,
}

impl Config {
    /// The sizes of distilgpt2.
    pub const DISTILGPT2: Config = Config {
        vocab_size: 50257,
        n_positions: 1024,
        n_embd: 768,
        n_layer: 6,
        n_head: 12,
        n_inner: None,
        activation_function: Activation::GeluTanh,
        layer_norm_epsilon: 1e-5,
        tie_word_embeddings: None,
        scale_attn_weights: None,
        scale_attn_by_inverse_layer_idx: None,
    };

    fn attention_scale(&self, layer: usize) -> f64 {
        let mut divisor = 1.0;
        if self.scale_attn_weights != Some(false) {
            divisor *= ((self.n_embd / self.n_head) as f64).sqrt();
        }
        if self.scale_attn_by_inverse_layer_idx == Some(true) {
            divisor *= (layer + 1) as f64;
        }
        1.0 / divisor
    }
}

/// A GPT-2 language model.
#[derive(Place)]
pub struct Gpt2 {
    words: Embedding,
    positions: Embedding,
    blocks: Vec<Block>,
    norm: LayerNorm,
    /// Usually tied to `words`.
    head: Param,
}

/// What the model remembers of one sequence.
#[derive(Place)]
pub struct Cache {
    /// Each block's keys and values, `[1, heads, capacity, size]`.
    blocks: Vec<[Tensor; 2]>,
    length: usize,
    capacity: usize,
}

impl Gpt2 {
    /// Loads the model onto the device of `weights`.
    pub fn load(config: &Config, weights: &Weights) -> Result<Gpt2> {
        let width = config.n_embd;
        check_heads(width, config.n_head)?;
        let words = weights.embedding("wte", config.vocab_size, width)?;
        let block = |index| Block::load(config, weights, index);
        Ok(Gpt2 {
            positions: weights.embedding("wpe", config.n_positions, width)?,
            blocks: (0..config.n_layer).map(block).collect::<Result<_>>()?,
            norm: weights.layer_norm("ln_f", width, config.layer_norm_epsilon)?,
            head: load_head(config, weights, &words.weight)?,
            words,
        })
    }

    /// Reads `prompt`, and returns the next token's logits with a cache that has room for
    /// `more` calls of [`Gpt2::step`].
    pub fn start(&self, prompt: &[u32], more: usize) -> Result<(Tensor, Cache)> {
        let positions: &Tensor = &self.positions.weight;
        let (limit, width) = (positions.shape()[0], positions.shape()[1]);
        let capacity = prompt.len().saturating_add(more);
        require(!prompt.is_empty() && capacity <= limit, || {
            format!("the model takes a prompt and at most {limit} tokens in all")
        })?;
        let empty = |block: &Block| {
            let shape = [1, block.heads, capacity, width / block.heads];
            Ok([Tensor::zeros(shape, positions)?, Tensor::zeros(shape, positions)?])
        };
        let blocks = self.blocks.iter().map(empty).collect::<Result<_>>()?;
        let mut cache = Cache { blocks, length: 0, capacity };
        Ok((self.forward(prompt, &mut cache)?, cache))
    }

    /// Appends `token` to the sequence, and returns the next token's logits.
    pub fn step(&self, token: u32, cache: &mut Cache) -> Result<Tensor> {
        require(cache.length < cache.capacity, || "the cache has no room for a token".into())?;
        self.forward(&[token], cache)
    }

    fn forward(&self, tokens: &[u32], cache: &mut Cache) -> Result<Tensor> {
        let (start, count) = (cache.length, tokens.len());
        let ids: Vec<i32> = tokens.iter().map(|&token| token as i32).collect();
        let ids = Tensor::from_vec(ids, [1, count])?.to(self.head.device())?;
        let mut x = (self.words.forward(&ids)? + self.positions.weight.narrow(0, start, count)?)?;
        for (block, memory) in self.blocks.iter().zip(&mut cache.blocks) {
            x = block.forward(&x, memory, start)?;
        }
        cache.length += count;
        let last = self.norm.forward(&x.narrow(1, count - 1, 1)?)?;
        last.linear(&self.head, None)?.reshape([-1])
    }
}

/// As in transformers, a checkpoint's own head wins over tying, if it differs from `words`.
fn load_head(config: &Config, weights: &Weights, words: &Param) -> Result<Param> {
    let is_tied = config.tie_word_embeddings != Some(false);
    if is_tied && !weights.has("lm_head.weight") {
        return Ok(words.clone());
    }
    let own = weights.embedding("lm_head", config.vocab_size, config.n_embd)?.weight;
    let is_copy = is_tied && own.eq(&**words)?.all(..)?.item()?;
    Ok(if is_copy { words.clone() } else { own })
}

#[derive(Place)]
struct Block {
    heads: usize,
    scale: f64,
    attention_norm: LayerNorm,
    qkv: Linear,
    attention_out: Linear,
    norm: LayerNorm,
    up: Linear,
    activation: Activation,
    down: Linear,
}

impl Block {
    fn load(config: &Config, weights: &Weights, index: usize) -> Result<Block> {
        let (width, eps) = (config.n_embd, config.layer_norm_epsilon);
        let inner = config.n_inner.unwrap_or(4 * width);
        let name = |part| format!("h.{index}.{part}");
        // GPT-2 stores each weight as `[inputs, outputs]`.
        let linear = |part, from, to| {
            let weight = weights.get(&format!("{}.weight", name(part)), &[from, to])?;
            weights.linear_with(&name(part), &weight.t()?)
        };
        Ok(Block {
            heads: config.n_head,
            scale: config.attention_scale(index),
            attention_norm: weights.layer_norm(&name("ln_1"), width, eps)?,
            qkv: linear("attn.c_attn", width, 3 * width)?,
            attention_out: linear("attn.c_proj", width, width)?,
            norm: weights.layer_norm(&name("ln_2"), width, eps)?,
            up: linear("mlp.c_fc", width, inner)?,
            activation: config.activation_function,
            down: linear("mlp.c_proj", inner, width)?,
        })
    }

    fn forward(
        &self,
        x: &Tensor,
        [keys, values]: &mut [Tensor; 2],
        start: usize,
    ) -> Result<Tensor> {
        let qkv = self.qkv.forward(&self.attention_norm.forward(x)?)?;
        let by_head = qkv.reshape((1, x.shape()[1], 3 * self.heads, -1))?.transpose(1, 2)?;
        let qkv = by_head.chunk(3, 1)?;
        let (k, v) = (append(keys, &qkv[1], start)?, append(values, &qkv[2], start)?);
        // Only a prompt needs the mask: a later token comes alone, and may see every key.
        let options = AttentionOptions::new().scale(self.scale).causal(start == 0);
        let attended = qkv[0].attention(&k, &v, options)?.transpose(1, 2)?.flatten(2, 3)?;
        let x = (self.attention_out.forward(&attended)? + x)?;
        let inner = self.activation.forward(&self.up.forward(&self.norm.forward(&x)?)?)?;
        self.down.forward(&inner)? + x
    }
}

/// Writes `new` into `memory` at position `start`, and returns the part that is in use.
fn append(memory: &mut Tensor, new: &Tensor, start: usize) -> Result<Tensor> {
    let end = start + new.shape()[2];
    // The assignment drops the last handle to the old tensor, so its buffer is written in place.
    *memory = memory.slice_assign(2, start..end, new)?;
    memory.narrow(2, 0, end)
}
