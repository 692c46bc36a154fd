//! One decoder for Llama 2 and 3, Mistral, SmolLM, Qwen2, Qwen3 and Gemma 3.
//!
//! ```no_run
//! use situ::{nn::Sampler, prelude::*};
//! use situ_models::decoder::Decoder;
//!
//! let decoder = Decoder::open("model.gguf", "gpu")?;
//! let mut cache = decoder.cache(1, 256)?;
//! let tokens: Result<Vec<u32>> = decoder.generate(&mut cache, &[1, 504], Sampler::new())?.collect();
//! # Ok::<(), Error>(())
//! ```

mod config;
pub(crate) mod folder;
mod generation;
mod gguf;
mod load;
mod tuning;

use situ::AttentionOptions;
use situ::nn::{KvCache, Rotary, Rotation};
use situ::prelude::*;
use situ::quant::{Gate, QuantizedWeight};

#[cfg(feature = "chat")]
pub(crate) use self::generation::Waiting;
pub use self::generation::{Canceller, Generation};
pub use self::tuning::PROJECTIONS;
use self::tuning::{Adapters, DOWN, GATE, OUT, UP};
use crate::require;

/// The sizes and settings of a [`Decoder`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Config {
    /// The family, as its files name it.
    pub architecture: String,
    /// The most tokens that the model was trained to see.
    pub context: usize,
    /// The length of a token's vector.
    pub width: usize,
    /// The heads of the queries.
    pub heads: usize,
    /// The heads of the keys and the values.
    pub kv_heads: usize,
    /// The length of a head.
    pub head_size: usize,
    /// What each norm adds to the mean square.
    pub eps: f64,
    /// The feed-forward network's activation.
    pub gate: Gate,
    /// What attention's scores are multiplied by.
    pub attention_scale: f64,
    /// What a token's embedding is multiplied by.
    pub embedding_scale: f64,
    /// The bound that a tanh keeps the logits within.
    pub logit_cap: Option<f64>,
    /// The rotary embeddings that the layers choose from.
    pub rotaries: Vec<Rotary>,
    /// What each layer sees.
    pub layers: Vec<Sight>,
    /// Whether its file orders each head of the queries and keys by pairs that turn together, as
    /// GGUF's Llama does, and not by halves.
    pub interleaved: bool,
}

/// How one layer sees the earlier tokens.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Sight {
    /// Its place among the [`Config::rotaries`], unless the layer ignores positions.
    pub rotary: Option<usize>,
    /// How many tokens a query sees, its own included, unless it sees all.
    pub window: Option<usize>,
}

/// A language model's network. Its matrices stay in the formats of its file, and a clone shares them.
#[derive(Clone, Place)]
pub struct Decoder {
    #[place(skip)]
    config: Config,
    embedding: QuantizedWeight,
    layers: Vec<Layer>,
    norm: Tensor,
    head: QuantizedWeight,
    recomputes: bool,
}

#[derive(Clone, Place)]
struct Layer {
    attention_norm: Tensor,
    qkv: [QuantizedWeight; 3],
    qkv_bias: Option<Tensor>,
    /// A weight for each head of the queries, and then of the keys.
    head_norm: Option<Tensor>,
    attention_out: Linear,
    norm: Tensor,
    gate: QuantizedWeight,
    up: QuantizedWeight,
    down: Linear,
    #[place(flatten)]
    adapters: Adapters,
}

/// A branch's last product. Gemma normalises what that gives.
#[derive(Clone, Place)]
struct Linear {
    weight: QuantizedWeight,
    bias: Option<Tensor>,
    norm: Option<Tensor>,
}

/// What a [`Decoder`] remembers of some sequences of one length.
#[derive(Clone, Debug, Place)]
pub struct Cache {
    layers: Vec<KvCache>,
}

impl Decoder {
    /// Its sizes and settings.
    pub fn config(&self) -> &Config {
        &self.config
    }

    /// The number of tokens that it knows.
    pub fn vocabulary(&self) -> usize {
        self.embedding.shape()[0]
    }

    /// The device that it is on.
    pub fn device(&self) -> &Device {
        self.head.device()
    }

    /// An empty cache for `batch` sequences of up to `capacity` tokens. It is f16 if the model is
    /// quantised, as in llama.cpp, and else f32.
    pub fn cache(&self, batch: usize, capacity: usize) -> Result<Cache> {
        let Config { kv_heads, head_size, .. } = self.config;
        let dtype = if self.layers[0].up.format().is_float() { DType::F32 } else { DType::F16 };
        let layer =
            |_| KvCache::new([batch, kv_heads, capacity, head_size], (self.device(), dtype));
        Ok(Cache { layers: self.layers.iter().map(layer).collect::<Result<_>>()? })
    }

    /// Reads `tokens`, `[batch, count]`, after those in `cache`. Gives the logits of the token that
    /// follows each sequence, `[batch, vocabulary]`.
    pub fn forward(&self, tokens: &Tensor, cache: &mut Cache) -> Result<Tensor> {
        self.logits(&self.hidden(tokens, cache)?.i((.., -1))?)
    }

    /// As [`forward`](Decoder::forward), but gives the last layer's `[batch, count, width]`.
    pub fn hidden(&self, tokens: &Tensor, cache: &mut Cache) -> Result<Tensor> {
        require(cache.layers.len() == self.layers.len(), || "the cache is another model's".into())?;
        let (config, position) = (&self.config, cache.len());
        let (x, rotations) = self.embed(tokens, position)?;
        let mut layers = self.layers.iter().zip(&config.layers).zip(&mut cache.layers);
        // No gradient flows into a cache, so those of adapters would be wrong.
        let result = situ::no_grad(|| {
            layers.try_fold(x, |x, ((layer, sight), cache)| {
                let rotation = sight.rotary.map(|place| &rotations[place]);
                layer.forward(&x, config, rotation, sight.window, Some(cache))
            })
        });
        result.inspect_err(|_| cache.truncate(position))
    }

    /// The vectors of `tokens`, and their turns if the first is at `position`.
    fn embed(&self, tokens: &Tensor, position: usize) -> Result<(Tensor, Vec<Rotation>)> {
        require(matches!(tokens.shape(), &[_, count] if count > 0), || {
            format!("the tokens are {:?}, but must be [batch, count]", tokens.shape())
        })?;
        let turn = |rotary: &Rotary| rotary.at(position, tokens.shape()[1], self.device());
        let rotations = self.config.rotaries.iter().map(turn).collect::<Result<_>>()?;
        Ok(((self.embedding.embedding(tokens)? * self.config.embedding_scale)?, rotations))
    }

    /// The logits for [`hidden`](Decoder::hidden) vectors.
    pub fn logits(&self, hidden: &Tensor) -> Result<Tensor> {
        let logits = self.head.linear(&normed(hidden, &self.norm, &self.config)?, None)?;
        match self.config.logit_cap {
            Some(cap) => (logits / cap)?.tanh()? * cap,
            None => Ok(logits),
        }
    }
}

impl Layer {
    fn forward(
        &self,
        x: &Tensor,
        config: &Config,
        rotation: Option<&Rotation>,
        window: Option<usize>,
        cache: Option<&mut KvCache>,
    ) -> Result<Tensor> {
        let x = (self.attend(x, config, rotation, window, cache)? + x)?;
        self.feed_forward(&x, config)? + x
    }

    fn attend(
        &self,
        x: &Tensor,
        config: &Config,
        rotation: Option<&Rotation>,
        window: Option<usize>,
        cache: Option<&mut KvCache>,
    ) -> Result<Tensor> {
        let &Config { heads, kv_heads, head_size, .. } = config;
        let (batch, count) = (x.shape()[0], x.shape()[1]);
        let position = cache.as_deref().map_or(0, KvCache::len);
        let x = normed(x, &self.attention_norm, config)?;
        let mut qkv = QuantizedWeight::joint_linear(&self.qkv.each_ref(), &x)?;
        if let Some(bias) = &self.qkv_bias {
            qkv = (qkv + bias)?;
        }
        let qkv = self.adapters.adapt_qkv(&x, qkv, config)?;
        let qkv = qkv.reshape([batch, count, heads + 2 * kv_heads, head_size])?;
        let mut qk = qkv.narrow(2, 0, heads + kv_heads)?;
        if let Some(weight) = &self.head_norm {
            qk = (qk.rms_norm(head_size, None, config.eps)? * weight)?;
        }
        let by_head = |x: &Tensor, first, heads| x.narrow(2, first, heads)?.transpose(1, 2);
        let turned = |x: Tensor| rotation.map_or(Ok(x.clone()), |rotation| rotation.forward(&x));
        let (q, k) = (turned(by_head(&qk, 0, heads)?)?, turned(by_head(&qk, heads, kv_heads)?)?);
        let mut seen = [k, by_head(&qkv, heads + kv_heads, kv_heads)?];
        if let Some(cache) = cache {
            cache.append(&seen[0], &seen[1])?;
            seen = cache.contents();
        }

        // Keys before `first` are out of every query's window.
        let first = window.map_or(0, |window| (position + 1).saturating_sub(window));
        let [keys, values] = seen.map(|x| x.slice(2, first..));
        let (position, seen) = (position - first, position - first + count);
        let mut options =
            AttentionOptions::new().scale(config.attention_scale).causal(true).position(position);
        if let Some(window) = window.filter(|&window| seen > window) {
            let places = Tensor::arange(seen, x.device())?;
            let ages = (places.slice(0, position..)?.unsqueeze(1)? - &places)?;
            options = options.mask(&ages.lt(window)?);
        }
        let attended = q.attention(&keys?, &values?, options)?.transpose(1, 2)?.flatten(2, 3)?;
        self.attention_out.forward(&attended, config, (&self.adapters, OUT))
    }

    fn feed_forward(&self, x: &Tensor, config: &Config) -> Result<Tensor> {
        let (x, adapters) = (normed(x, &self.norm, config)?, &self.adapters);
        let inner = if adapters.has(GATE) || adapters.has(UP) {
            let gate = adapters.adapt(GATE, &x, self.gate.linear(&x, None)?)?;
            let opened = if config.gate == Gate::Silu { gate.silu() } else { gate.gelu_tanh() };
            opened? * adapters.adapt(UP, &x, self.up.linear(&x, None)?)
        } else {
            self.gate.gated_linear(&self.up, &x, config.gate)
        };
        self.down.forward(&inner?, config, (adapters, DOWN))
    }
}

impl Linear {
    fn forward(
        &self,
        x: &Tensor,
        config: &Config,
        (adapters, name): (&Adapters, &str),
    ) -> Result<Tensor> {
        let y = adapters.adapt(name, x, self.weight.linear(x, self.bias.as_ref())?)?;
        self.norm.iter().try_fold(y, |y, weight| normed(&y, weight, config))
    }
}

fn normed(x: &Tensor, weight: &Tensor, config: &Config) -> Result<Tensor> {
    x.rms_norm(config.width, Some(weight), config.eps)
}

impl Cache {
    /// The tokens that it holds of each sequence.
    pub fn len(&self) -> usize {
        self.layers[0].len()
    }

    /// Whether it holds none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The tokens that it has room for.
    pub fn capacity(&self) -> usize {
        self.layers[0].capacity()
    }

    /// Forgets all but the first `len` tokens.
    pub fn truncate(&mut self, len: usize) {
        self.layers.iter_mut().for_each(|layer| layer.truncate(len));
    }
}
