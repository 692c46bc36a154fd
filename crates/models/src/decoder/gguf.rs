//! A decoder's settings, from the metadata of a GGUF file, as llama.cpp reads them.

use serde::de::DeserializeOwned;
use situ::Result;
use situ::files::Reader;
use situ::nn::Rotary;
use situ::quant::Gate;

use super::config::{FAMILIES, MOST_LAYERS};
use super::{Config, Sight};
use crate::error;

/// What Llama 3 divides each pair's frequency by.
pub(super) const FREQUENCY_FACTORS: &str = "rope_freqs.weight";

/// The keys of one architecture.
struct Keys<'a>(&'a Reader<'a>, &'a str);

impl Keys<'_> {
    fn get<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        self.0.metadata(&format!("{}.{key}", self.1))
    }

    fn required<T: DeserializeOwned>(&self, key: &str) -> Result<T> {
        self.get(key)?.ok_or_else(|| {
            error!(Format, "the file lacks `{}.{key}`; convert the model again", self.1)
        })
    }

    fn allow_only(&self, key: &str, supported: usize) -> Result<()> {
        match self.get::<usize>(key)?.filter(|&value| value != supported) {
            Some(value) => Err(error!(
                Unsupported,
                "`{}.{key}` is {value}, but the decoder supports only {supported}", self.1
            )),
            None => Ok(()),
        }
    }
}

impl Config {
    /// Reads a GGUF file's metadata. A setting that changes the answer is followed or refused.
    pub fn from_gguf(file: &Reader<'_>) -> Result<Config> {
        let no_model = || {
            error!(
                Format,
                "it is no GGUF model; for safetensors, name the folder that holds config.json"
            )
        };
        let family: String = file.metadata("general.architecture")?.ok_or_else(no_model)?;
        if !["llama", "smollm3", "qwen2", "qwen3", "gemma3"].contains(&family.as_str()) {
            return Err(error!(
                Unsupported,
                "the architecture is `{family:.60}`, but the decoder runs {FAMILIES}"
            ));
        }
        let (keys, is_gemma) = (Keys(file, &family), family == "gemma3");
        let (width, heads): (usize, usize) =
            (keys.required("embedding_length")?, keys.required("attention.head_count")?);
        let head_size = keys.get("attention.key_length")?.unwrap_or(width / heads.max(1));
        keys.allow_only("expert_count", 0)?;
        keys.allow_only("attention.value_length", head_size)?;
        keys.allow_only("rope.dimension_count", head_size)?;

        let rotary = |key| Rotary::new(head_size, keys.get(key)?.unwrap_or(1e4));
        let factor = match keys.get::<String>("rope.scaling.type")?.as_deref() {
            Some("none") => None,
            None | Some("linear") => {
                keys.get::<f32>("rope.scaling.factor")?.or(keys.get("rope.scale_linear")?)
            }
            Some(other) => {
                return Err(error!(
                    Unsupported,
                    "the rotary scaling is `{other:.60}`, but only linear and Llama 3's are supported"
                ));
            }
        };
        let factors = match file.names().any(|name| name == FREQUENCY_FACTORS) {
            true => file.get(FREQUENCY_FACTORS, "cpu f32")?.to_vec()?,
            false => Vec::new(),
        };
        let factor = factor.filter(|&factor| factor != 0.0).unwrap_or(1.0);
        let slowed = |pair: usize, x: f32| x / factors.get(pair).unwrap_or(&1.0) / factor;
        let is_interleaved = matches!(family.as_str(), "llama" | "smollm3");
        let mut rotaries =
            vec![rotary("rope.freq_base")?.scaled(slowed).interleaved(is_interleaved)];
        let window = keys.get("attention.sliding_window")?.filter(|&window| is_gemma && window > 0);
        if window.is_some() {
            rotaries.push(rotary("rope.freq_base_swa")?);
        }

        let count = keys.required::<usize>("block_count")?.min(MOST_LAYERS + 1);
        const PATTERN: &str = "attention.sliding_window_pattern";
        let listed: Option<Vec<bool>> = keys.get(PATTERN).unwrap_or(None);
        let period: usize = if listed.is_some() { 1 } else { keys.get(PATTERN)?.unwrap_or(6) };
        let sight = |layer: usize| {
            let listed = listed.as_ref().and_then(|listed| listed.get(layer).copied());
            let window = window.filter(|_| listed.unwrap_or(!(layer + 1).is_multiple_of(period)));
            let is_turned = family != "smollm3" || !(layer + 1).is_multiple_of(4);
            Sight { rotary: is_turned.then_some(usize::from(window.is_some())), window }
        };
        // The file does not say that Gemma's largest model scales its scores another way.
        let squared_scale = if is_gemma && count == 62 { width / heads.max(1) } else { head_size };
        Config {
            context: keys.required("context_length")?,
            width,
            heads,
            kv_heads: keys.get("attention.head_count_kv")?.unwrap_or(heads),
            head_size,
            eps: keys.required("attention.layer_norm_rms_epsilon")?,
            gate: if is_gemma { Gate::GeluTanh } else { Gate::Silu },
            attention_scale: (squared_scale as f64).sqrt().recip(),
            embedding_scale: if is_gemma { (width as f64).sqrt() } else { 1.0 },
            logit_cap: keys.get("final_logit_softcapping")?.filter(|&cap| is_gemma && cap > 0.0),
            rotaries,
            layers: (0..count).map(sight).collect(),
            architecture: family.clone(),
            interleaved: is_interleaved,
        }
        .checked()
    }
}
