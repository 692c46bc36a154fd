//! The BERT encoder, and the pooling that turns its output into sentence embeddings.

use serde::Deserialize;
use situ::AttentionOptions;
use situ::nn::{Embedding, LayerNorm, Linear, MultiheadAttention};
use situ::prelude::*;

use crate::config::check_heads;
use crate::weights::derived;
use crate::{Activation, Weights, require};

/// The sizes of a BERT model, as `config.json` names them.
#[derive(Clone, Debug, Deserialize)]
#[allow(missing_docs)]
pub struct Config {
    pub vocab_size: usize,
    pub hidden_size: usize,
    pub num_hidden_layers: usize,
    pub num_attention_heads: usize,
    pub intermediate_size: usize,
    pub hidden_act: Activation,
    pub max_position_embeddings: usize,
    pub type_vocab_size: usize,
    pub layer_norm_eps: Option<f64>,
}

impl Config {
    /// The sizes of all-MiniLM-L6-v2.
    pub const MINILM: Config = Config {
        vocab_size: 30522,
        hidden_size: 384,
        num_hidden_layers: 6,
        num_attention_heads: 12,
        intermediate_size: 1536,
        hidden_act: Activation::Gelu,
        max_position_embeddings: 512,
        type_vocab_size: 2,
        layer_norm_eps: None,
    };

    fn load_norm(&self, weights: &Weights, parent: &str) -> Result<LayerNorm> {
        let eps = self.layer_norm_eps.unwrap_or(1e-12);
        weights.layer_norm(&format!("{parent}.LayerNorm"), self.hidden_size, eps)
    }
}

/// A BERT encoder for single sentences, with absolute positions.
#[derive(Place)]
pub struct Bert {
    words: Embedding,
    positions: Embedding,
    token_types: Embedding,
    norm: LayerNorm,
    layers: Vec<Layer>,
}

impl Bert {
    /// Loads the model onto the device of `weights`.
    pub fn load(config: &Config, weights: &Weights) -> Result<Bert> {
        let width = config.hidden_size;
        check_heads(width, config.num_attention_heads)?;
        let table =
            |name, rows| weights.embedding(&format!("embeddings.{name}_embeddings"), rows, width);
        let layer = |index| Layer::load(config, weights, &format!("encoder.layer.{index}"));
        Ok(Bert {
            words: table("word", config.vocab_size)?,
            positions: table("position", config.max_position_embeddings)?,
            token_types: table("token_type", config.type_vocab_size)?,
            norm: config.load_norm(weights, "embeddings")?,
            layers: (0..config.num_hidden_layers).map(layer).collect::<Result<_>>()?,
        })
    }

    /// Returns the last hidden states, `[batch, length, width]`.
    pub fn forward(&self, batch: &Batch) -> Result<Tensor> {
        let positions = self.positions.weight.narrow(0, 0, batch.ids.shape()[1])?;
        let first_type = self.token_types.weight.narrow(0, 0, 1)?;
        let x = ((self.words.forward(&batch.ids)? + first_type)? + positions)?;
        let keys_to_keep = batch.mask.unsqueeze(1)?.unsqueeze(1)?;
        let x = self.norm.forward(&x)?;
        self.layers.iter().try_fold(x, |x, layer| layer.forward(&x, &keys_to_keep))
    }
}

#[derive(Place)]
struct Layer {
    attention: MultiheadAttention,
    attention_norm: LayerNorm,
    up: Linear,
    activation: Activation,
    down: Linear,
    norm: LayerNorm,
}

impl Layer {
    fn load(config: &Config, weights: &Weights, name: &str) -> Result<Layer> {
        let (width, inner) = (config.hidden_size, config.intermediate_size);
        let linear = |part: &str, from, to| weights.linear(&format!("{name}.{part}"), from, to);
        let joined = |kind, shape: &[usize]| {
            let get = |part| weights.get(&format!("{name}.attention.self.{part}.{kind}"), shape);
            derived(&Tensor::cat(&[get("query")?, get("key")?, get("value")?], 0)?)
        };
        let in_proj = Linear::from_weights(
            joined("weight", &[width, width])?,
            Some(joined("bias", &[width])?),
        )?;
        let out_proj = linear("attention.output.dense", width, width)?;
        Ok(Layer {
            attention: MultiheadAttention::from_weights(
                config.num_attention_heads,
                in_proj,
                out_proj,
            )?,
            attention_norm: config.load_norm(weights, &format!("{name}.attention.output"))?,
            up: linear("intermediate.dense", width, inner)?,
            activation: config.hidden_act,
            down: linear("output.dense", inner, width)?,
            norm: config.load_norm(weights, &format!("{name}.output"))?,
        })
    }

    fn forward(&self, x: &Tensor, mask: &Tensor) -> Result<Tensor> {
        let attended = self.attention.attend_to_self(x, AttentionOptions::new().mask(mask))?;
        let x = self.attention_norm.forward(&(attended + x)?)?;
        let inner = self.activation.forward(&self.up.forward(&x)?)?;
        self.norm.forward(&(self.down.forward(&inner)? + x)?)
    }
}

/// Token ids of several texts, padded to the longest.
#[derive(Place)]
pub struct Batch {
    /// `[batch, length]`.
    ids: Tensor,
    /// `[batch, length]`, false for padding.
    mask: Tensor,
}

impl Batch {
    /// Pads `texts`, none of which may be empty, and sends them to `device`.
    pub fn new(texts: &[impl AsRef<[u32]>], device: &Device) -> Result<Batch> {
        let lengths = texts.iter().map(|text| text.as_ref().len());
        require(lengths.clone().min() > Some(0), || "a batch needs tokens in every text".into())?;
        let length = lengths.max().unwrap_or(0);
        let cells = texts.iter().flat_map(|text| (0..length).map(|at| text.as_ref().get(at)));
        let (ids, mask): (Vec<i32>, Vec<bool>) =
            cells.map(|id| (id.map_or(0, |&id| id as i32), id.is_some())).unzip();
        Ok(Batch {
            ids: Tensor::from_vec(ids, [texts.len(), length])?.to(device)?,
            mask: Tensor::from_vec(mask, [texts.len(), length])?.to(device)?,
        })
    }

    /// The batch with the first `count` tokens of each text taken for padding.
    pub fn without_first(&self, count: usize) -> Result<Batch> {
        let mask = match count {
            0 => self.mask.clone(),
            _ => self.places()?.gt(count as f64)?.logical_and(&self.mask)?,
        };
        Ok(Batch { ids: self.ids.clone(), mask })
    }

    /// Each token's place in its text, from 1.
    fn places(&self) -> Result<Tensor> {
        let places: Vec<f32> = (1..=self.ids.shape()[1]).map(|place| place as f32).collect();
        Tensor::from_vec(places, [1, -1])?.to(self.ids.device())
    }
}

/// How a text's hidden states become one vector, as sentence-transformers names it.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Pooling {
    /// The first token's state.
    Cls,
    /// The largest value of each feature.
    Max,
    /// The mean over tokens.
    Mean,
    /// The sum over tokens, divided by the square root of their number.
    MeanSqrtLenTokens,
    /// The mean over tokens, each weighted by its place.
    #[serde(rename = "weightedmean")]
    WeightedMean,
    /// The last token's state.
    #[serde(rename = "lasttoken")]
    LastToken,
}

impl Pooling {
    /// Pools the output of [`Bert::forward`] for `batch` to `[batch, width]`, ignoring padding.
    pub fn forward(self, hidden: &Tensor, batch: &Batch) -> Result<Tensor> {
        let keep = batch.mask.unsqueeze(-1)?;
        let sum = || keep.where_cond(hidden, 0.0)?.sum(1);
        let count = || keep.to(DType::F32)?.sum(1);
        let places = || keep.where_cond(batch.places()?.unsqueeze(-1)?, 0.0);
        match self {
            Pooling::Cls => hidden.narrow(1, 0, 1)?.squeeze(1),
            Pooling::Max => keep.where_cond(hidden, f64::NEG_INFINITY)?.max(1),
            Pooling::Mean => sum()? / count()?,
            Pooling::MeanSqrtLenTokens => sum()? / count()?.sqrt()?,
            Pooling::WeightedMean => (hidden * places()?)?.sum(1)? / places()?.sum(1)?,
            Pooling::LastToken => {
                places()?.eq(places()?.max_keepdim(1)?)?.where_cond(hidden, 0.0)?.sum(1)
            }
        }
    }
}

/// Scales each row of `x` to length 1.
pub fn normalize(x: &Tensor) -> Result<Tensor> {
    x / (x * x)?.sum_keepdim(-1)?.sqrt()?.maximum(1e-12)?
}
