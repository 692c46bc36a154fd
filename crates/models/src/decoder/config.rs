//! A decoder's settings, from the `config.json` of transformers.

use std::f32::consts::TAU;
use std::path::Path;

use serde_json::{Value, json};
use situ::Result;
use situ::nn::Rotary;
use situ::quant::Gate;

use super::folder::Settings;
use super::{Config, Sight};
use crate::{error, require};

pub(super) const FAMILIES: &str = "Llama, Mistral, SmolLM, Qwen2, Qwen3 and Gemma 3";
pub(super) const MOST_LAYERS: usize = 4096;
const LAYER_TYPES: [&str; 2] = ["full_attention", "sliding_attention"];

impl Config {
    /// Reads the `config.json` in a folder. A setting that changes the answer is followed or refused.
    pub fn open(folder: impl AsRef<Path>) -> Result<Config> {
        let (folder, outer) = (folder.as_ref(), Settings::open(folder.as_ref(), "config.json")?);
        let missing = || {
            error!(
                Format,
                "{folder:?} has no config.json with a `model_type`; if it holds a .gguf file, name that"
            )
        };
        let family: String = outer.get("model_type")?.ok_or_else(missing)?;
        let (base, context) = match family.as_str() {
            "llama" => (1e4, 2048),
            "mistral" => (1e4, 131_072),
            "qwen2" | "qwen3" => (1e4, 32_768),
            "smollm3" => (2e6, 32_768),
            "gemma3" | "gemma3_text" => (1e6, 131_072),
            _ => {
                return Err(error!(
                    Unsupported,
                    "config.json is for `{family:.60}`, but the decoder runs {FAMILIES}"
                ));
            }
        };
        outer.allow_only("auto_map", json!({}))?;
        outer.allow_only("quantization_config", json!({}))?;
        let (json, is_gemma) =
            (outer.section("text_config")?.unwrap_or(outer), family.starts_with("gemma"));
        for (key, supported) in [
            ("attn_logit_softcapping", Value::Null),
            ("is_causal", true.into()),
            ("mlp_bias", false.into()),
            ("partial_rotary_factor", 1.into()),
            ("rope_interleaved", false.into()),
            ("use_bidirectional_attention", false.into()),
        ] {
            json.allow_only(key, supported)?;
        }

        // Gemma's files leave out the sizes that are its defaults.
        let size = |key, of_gemma| match is_gemma {
            true => json.get(key).map(|size| size.unwrap_or(of_gemma)),
            false => json.required::<usize>(key),
        };
        let (width, heads) = (size("hidden_size", 2304)?, size("num_attention_heads", 8)?);
        let (kv_heads, head_size) = match family.as_str() {
            _ if is_gemma => (4, 256),
            "qwen3" => (heads, 128),
            _ => (heads, width / heads.max(1)),
        };
        let head_size = json.get("head_dim")?.unwrap_or(head_size);
        let squared_scale = if is_gemma { size("query_pre_attn_scalar", 256)? } else { head_size };
        let activation = if is_gemma { "hidden_activation" } else { "hidden_act" };
        let gate = match json.get::<String>(activation)?.as_deref() {
            None if is_gemma => Gate::GeluTanh,
            None | Some("silu" | "swish") => Gate::Silu,
            Some("gelu_pytorch_tanh" | "gelu_new") => Gate::GeluTanh,
            Some(_) => return Err(json.refusal(activation, "which is not supported")),
        };
        let mut rotaries = vec![rotary(&json, LAYER_TYPES[0], head_size, base)?];
        if is_gemma {
            rotaries.push(rotary(&json, LAYER_TYPES[1], head_size, 1e4)?);
        }
        Config {
            context: json.get("max_position_embeddings")?.unwrap_or(context),
            width,
            heads,
            kv_heads: json.get("num_key_value_heads")?.unwrap_or(kv_heads),
            head_size,
            eps: json.get("rms_norm_eps")?.unwrap_or(1e-6),
            gate,
            attention_scale: (squared_scale as f64).sqrt().recip(),
            embedding_scale: if is_gemma { (width as f64).sqrt() } else { 1.0 },
            logit_cap: json.get("final_logit_softcapping")?.filter(|_| is_gemma),
            layers: sights(&json, &family, size("num_hidden_layers", 26)?)?,
            rotaries,
            architecture: family,
            interleaved: false,
        }
        .checked()
    }

    pub(super) fn checked(self) -> Result<Config> {
        let Config { heads, kv_heads, width, context, .. } = self;
        let is_sane = [heads, kv_heads, width].iter().all(|size| (1..=1 << 20).contains(size))
            && heads % kv_heads == 0
            && context > 0
            && (1..=MOST_LAYERS).contains(&self.layers.len())
            && self.layers.iter().all(|layer| layer.window != Some(0));
        require(is_sane, || {
            let layers = self.layers.len();
            format!(
                "the model's settings are damaged: no model has {layers} such layers of width {width}, \
                 {heads} heads that share {kv_heads}, and a context of {context}"
            )
        })?;
        Ok(self)
    }

    pub(super) fn is_gemma(&self) -> bool {
        self.architecture.starts_with("gemma")
    }
}

fn sights(json: &Settings, family: &str, count: usize) -> Result<Vec<Sight>> {
    if count > MOST_LAYERS {
        return Err(json.refusal("num_hidden_layers", "which is too many"));
    }
    let (is_gemma, is_mistral) = (family.starts_with("gemma"), family == "mistral");
    let has_window = is_gemma
        || is_mistral
        || family != "llama" && json.get("use_sliding_window")? == Some(true);
    let window = if json.has("sliding_window") { json.get("sliding_window")? } else { Some(4096) };
    let period =
        json.get("sliding_window_pattern")?.or(json.get("_sliding_window_pattern")?).unwrap_or(6);
    let first_sliding = json.get("max_window_layers")?.unwrap_or(28);
    let pause = json.get("no_rope_layer_interval")?.unwrap_or(4);
    let types: Option<Vec<String>> = json.get("layer_types")?.filter(|_| !is_mistral);
    let turns: Option<Vec<u8>> = json.get("no_rope_layers")?;
    let sight = |layer: usize| {
        let is_turned = family != "smollm3"
            || turns
                .as_ref()
                .and_then(|x| x.get(layer))
                .map_or(!(layer + 1).is_multiple_of(pause), |&x| x != 0);
        let slides = match types.as_ref().map(|types| types.get(layer).map(String::as_str)) {
            Some(Some(kind)) if LAYER_TYPES.contains(&kind) => kind == LAYER_TYPES[1],
            Some(_) => return Err(json.refusal("layer_types", "which is not supported")),
            None if is_gemma => !(layer + 1).is_multiple_of(period),
            None if family == "smollm3" => !is_turned,
            None => is_mistral || layer >= first_sliding,
        };
        let rotary = is_turned.then_some(usize::from(is_gemma && slides));
        Ok(Sight { rotary, window: window.filter(|_| has_window && slides) })
    };
    (0..count).map(sight).collect()
}

/// The embedding of the layers of one type. Since version 5, transformers keeps all its settings together.
fn rotary(json: &Settings, layer_type: &str, head_size: usize, base: f64) -> Result<Rotary> {
    let is_local = layer_type == LAYER_TYPES[1];
    let all =
        json.section("rope_scaling")?.or(json.section("rope_parameters")?).unwrap_or_default();
    let own = all.section(layer_type)?.unwrap_or(if is_local { Settings::default() } else { all });
    let named = json.get(if is_local { "rope_local_base_freq" } else { "rope_theta" })?;
    let rotary = Rotary::new(head_size, own.get("rope_theta")?.or(named).unwrap_or(base))?;
    own.allow_only("partial_rotary_factor", 1.into())?;
    let key = if own.has("rope_type") { "rope_type" } else { "type" };
    let positive = |key| match own.required::<f32>(key)? {
        number if number > 0.0 => Ok(number),
        _ => Err(own.refusal(key, "but it must be above 0")),
    };
    Ok(match own.get::<String>(key)?.as_deref() {
        None | Some("default") => rotary,
        Some("linear") => {
            let factor = positive("factor")?;
            rotary.scaled(|_, frequency| frequency / factor)
        }
        // Slow pairs are slowed by the factor, fast ones are kept, and those between are blended.
        Some("llama3") => {
            let (factor, low, high) =
                (positive("factor")?, positive("low_freq_factor")?, positive("high_freq_factor")?);
            let context = positive("original_max_position_embeddings")?;
            rotary.scaled(|_, frequency| {
                let turns = context * frequency / TAU;
                let kept =
                    if turns >= high { 1.0 } else { ((turns - low) / (high - low)).max(0.0) };
                (1.0 - kept) * frequency / factor + kept * frequency
            })
        }
        Some(_) => {
            return Err(own.refusal(key, "but only default, linear and llama3 are supported"));
        }
    })
}
