//! A decoder's weights, under the names of GGUF or of transformers.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};
use std::thread;

use situ::IntoOptions;
use situ::files::Reader;
use situ::prelude::*;
use situ::quant::QuantizedWeight;

use super::folder::{Settings, WEIGHTS, WEIGHTS_INDEX};
use super::gguf::FREQUENCY_FACTORS;
use super::tuning::Adapters;
use super::{Config, Decoder, Layer, Linear};
use crate::error;

/// A few threads keep up with any disk.
const MOST_THREADS: usize = 4;

/// A part's name in GGUF, and in transformers.
type Names<'a> = [&'a str; 2];

impl Decoder {
    /// Loads a GGUF file, or a folder with `config.json` and safetensors.
    pub fn open(path: impl AsRef<Path>, device: impl IntoOptions) -> Result<Decoder> {
        let path = path.as_ref();
        if !path.is_dir() {
            return Decoder::from_gguf(&Reader::open(path)?, device);
        }
        let (config, json) = (Config::open(path)?, Settings::open(path, "config.json")?);
        if path.join("adapter_config.json").exists() {
            return Err(error!(Unsupported, "{path:?} has an adapter; merge it into the weights"));
        }
        let weights = [WEIGHTS, WEIGHTS_INDEX].map(|name| path.join(name));
        let missing =
            || error!(Io, "{path:?} has no {WEIGHTS}; convert its weights to safetensors");
        let file = Reader::open(weights.iter().find(|path| path.exists()).ok_or_else(missing)?)?;
        let ties = config.is_gemma() || config.architecture == "smollm3";
        let may_tie = json.get("tie_word_embeddings")?.unwrap_or(ties);
        let embedding = file.names().find_map(|name| name.strip_suffix("embed_tokens.weight"));
        let prefix = Some(embedding.unwrap_or("model.").to_owned());
        Source::new(&file, config, prefix, device)?.decoder(may_tie)
    }

    /// Loads a GGUF file that is open, perhaps from bytes or from a stream.
    pub fn from_gguf(file: &Reader<'_>, device: impl IntoOptions) -> Result<Decoder> {
        Source::new(file, Config::from_gguf(file)?, None, device)?.decoder(true)
    }
}

struct Source<'a> {
    file: &'a Reader<'a>,
    config: Config,
    /// What the names of transformers start with. GGUF has none.
    prefix: Option<String>,
    device: Device,
    unused: Mutex<BTreeSet<&'a str>>,
}

impl<'a> Source<'a> {
    fn new(
        file: &'a Reader<'a>,
        config: Config,
        prefix: Option<String>,
        device: impl IntoOptions,
    ) -> Result<Self> {
        let unused = Mutex::new(file.names().collect());
        Ok(Source {
            file,
            config,
            prefix,
            device: Tensor::zeros(0, device)?.device().clone(),
            unused,
        })
    }

    fn decoder(self, may_tie: bool) -> Result<Decoder> {
        let width = self.config.width;
        let head = self
            .file
            .names()
            .find(|name| *name == "output.weight" || name.ends_with("lm_head.weight"));
        let ends = || -> Result<_> {
            let embedding =
                self.matrix(&self.name(None, ["token_embd", "embed_tokens"]), [None, Some(width)])?;
            let head = match head.or((!may_tie).then_some("lm_head.weight")) {
                Some(name) => {
                    self.matrix(name.trim_end_matches(".weight"), embedding.shape().map(Some))?
                }
                None => embedding.clone(),
            };
            Ok((embedding, head))
        };
        let ((embedding, head), layers) = self.layers_beside(ends)?;
        let norm = self.norm(&self.name(None, ["output_norm", "norm"]), width)?;

        let prefix = self.prefix.as_deref().unwrap_or("");
        let matters = |name: &&str| {
            name.starts_with(prefix) && !name.ends_with(".inv_freq") && *name != FREQUENCY_FACTORS
        };
        if let Some(name) = self.unused.into_inner().unwrap_or_default().into_iter().find(matters) {
            return Err(error!(
                Unsupported,
                "the weights have {name:?}, which the decoder has no place for"
            ));
        }
        Ok(Decoder { config: self.config, embedding, layers, norm, head, recomputes: false })
    }

    /// Loads the layers on a few threads, of which this one first does `other`.
    fn layers_beside<T>(&self, other: impl FnOnce() -> Result<T>) -> Result<(T, Vec<Layer>)> {
        let (count, next) = (self.config.layers.len(), AtomicUsize::new(0));
        let work = || -> Result<Vec<_>> {
            let numbers = std::iter::repeat_with(|| next.fetch_add(1, Relaxed));
            let layer = |number| self.layer(number).map(|layer| (number, layer));
            let layers: Result<_> =
                numbers.take_while(|&number| number < count).map(layer).collect();
            layers.inspect_err(|_| next.store(count, Relaxed))
        };
        let threads = thread::available_parallelism().map_or(1, usize::from).min(MOST_THREADS);
        thread::scope(|scope| {
            let spawn = |_| thread::Builder::new().spawn_scoped(scope, work).ok();
            let helpers: Vec<_> = (1..threads).filter_map(spawn).collect();
            let (other, mut layers) =
                (other().inspect_err(|_| next.store(count, Relaxed))?, work()?);
            for helper in helpers {
                layers.extend(
                    helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?,
                );
            }
            layers.sort_by_key(|(number, _)| *number);
            Ok((other, layers.into_iter().map(|(_, layer)| layer).collect()))
        })
    }

    fn layer(&self, number: usize) -> Result<Layer> {
        let (config, name) = (&self.config, |names| self.name(Some(number), names));
        let &Config { width, heads, kv_heads, head_size, .. } = config;
        let qkv = [
            ["attn_q", "self_attn.q_proj"],
            ["attn_k", "self_attn.k_proj"],
            ["attn_v", "self_attn.v_proj"],
        ]
        .map(name);
        let rows = [heads, kv_heads, kv_heads].map(|heads| heads * head_size);
        let [q, k, v] = [0, 1, 2].map(|i| self.matrix(&qkv[i], [Some(rows[i]), Some(width)]));
        let qkv_bias = match self.bias(&qkv[0], rows[0])? {
            Some(of_q) => {
                let [of_k, of_v] =
                    [1, 2].map(|i| self.vector(&format!("{}.bias", qkv[i]), rows[i]));
                Some(started(Tensor::cat([of_q, of_k?, of_v?], 0)?))
            }
            None => None,
        };
        let head_norm = (config.is_gemma() || config.architecture == "qwen3").then(|| {
            let spread =
                |names, heads| self.norm(&name(names), head_size)?.expand([heads, head_size]);
            let of_q = spread(["attn_q_norm", "self_attn.q_norm"], heads)?;
            Tensor::cat([of_q, spread(["attn_k_norm", "self_attn.k_norm"], kv_heads)?], 0)
                .map(started)
        });
        let last = |names, inputs, norm| -> Result<Linear> {
            Ok(Linear {
                weight: self.matrix(&name(names), [Some(width), Some(inputs)])?,
                bias: self.bias(&name(names), width)?,
                norm: config.is_gemma().then(|| self.norm(&name(norm), width)).transpose()?,
            })
        };
        let gate = self.matrix(&name(["ffn_gate", "mlp.gate_proj"]), [None, Some(width)])?;
        let second_norm = if config.is_gemma() {
            "pre_feedforward_layernorm"
        } else {
            "post_attention_layernorm"
        };
        Ok(Layer {
            attention_norm: self.norm(&name(["attn_norm", "input_layernorm"]), width)?,
            qkv: [q?, k?, v?],
            qkv_bias,
            head_norm: head_norm.transpose()?,
            attention_out: last(
                ["attn_output", "self_attn.o_proj"],
                rows[0],
                ["post_attention_norm", "post_attention_layernorm"],
            )?,
            norm: self.norm(&name(["ffn_norm", second_norm]), width)?,
            up: self.matrix(&name(["ffn_up", "mlp.up_proj"]), gate.shape().map(Some))?,
            down: last(
                ["ffn_down", "mlp.down_proj"],
                gate.shape()[0],
                ["post_ffw_norm", "post_feedforward_layernorm"],
            )?,
            gate,
            adapters: Adapters::default(),
        })
    }

    fn name(&self, layer: Option<usize>, [gguf, transformers]: Names<'_>) -> String {
        match (&self.prefix, layer) {
            (None, None) => gguf.into(),
            (None, Some(layer)) => format!("blk.{layer}.{gguf}"),
            (Some(prefix), None) => format!("{prefix}{transformers}"),
            (Some(prefix), Some(layer)) => format!("{prefix}layers.{layer}.{transformers}"),
        }
    }

    /// Notes that a tensor is used, and tells whether the file has it.
    fn take(&self, name: &str) -> bool {
        self.unused.lock().unwrap_or_else(PoisonError::into_inner).remove(name)
    }

    fn require(&self, name: &str) -> Result<()> {
        let missing =
            || error!(Format, "the weights have no {name}; do they belong with these settings?");
        self.take(name).then_some(()).ok_or_else(missing)
    }

    fn matrix(&self, part: &str, shape: [Option<usize>; 2]) -> Result<QuantizedWeight> {
        let name = format!("{part}.weight");
        let weight =
            self.require(&name).and_then(|()| self.file.get_quantized(&name, &self.device))?;
        let wanted = [0, 1].map(|axis| shape[axis].unwrap_or(weight.shape()[axis]));
        check_shape(&name, &weight.shape(), &wanted).map(|()| weight)
    }

    fn vector(&self, name: &str, len: usize) -> Result<Tensor> {
        self.require(name)?;
        let vector = self.file.get(name, (&self.device, DType::F32))?;
        check_shape(name, vector.shape(), &[len]).map(|()| vector)
    }

    fn bias(&self, part: &str, len: usize) -> Result<Option<Tensor>> {
        let name = format!("{part}.bias");
        let exists = self.unused.lock().is_ok_and(|unused| unused.contains(name.as_str()));
        exists.then(|| self.vector(&name, len)).transpose()
    }

    /// transformers stores Gemma's weights less one.
    fn norm(&self, part: &str, len: usize) -> Result<Tensor> {
        let weight = self.vector(&format!("{part}.weight"), len)?;
        if self.config.is_gemma() && self.prefix.is_some() {
            (weight + 1.0).map(started)
        } else {
            Ok(weight)
        }
    }
}

/// Starts a weight's computation, which would else be fused into every step.
fn started(weight: Tensor) -> Tensor {
    weight.is_ready();
    weight
}

fn check_shape(name: &str, found: &[usize], wanted: &[usize]) -> Result<()> {
    let mismatch =
        || error!(Shape, "{name} is {found:?}, but the model's settings imply {wanted:?}");
    (found == wanted).then_some(()).ok_or_else(mismatch)
}
