//! How the next token is chosen, as `generation_config.json` and the command line say.

use anyhow::{Context, Result};
use serde_json::{Value, json};
use situ::Tensor;
use situ::nn::Sampler;

use crate::settings::Settings;
use crate::source::Source;

const DEFAULT_MAX_TOKENS: usize = 50;
/// What transformers takes for a model that samples, and does not name its own `top_k`.
const DEFAULT_TOP_K: usize = 50;
/// Its default `max_length`, which old versions wrote into every `config.json`.
const UNSET_MAX_LENGTH: usize = 20;

#[derive(Default)]
pub struct Decoding {
    settings: Settings,
    /// The tokens that end the text.
    pub ends: Vec<u32>,
    /// The token that stands for an empty prompt.
    pub start: Option<u32>,
    pub sampler: Sampler,
    no_repeat_ngram_size: usize,
    /// Runs of tokens that may not appear.
    bad_words: Vec<Vec<u32>>,
    banned: Vec<u32>,
    banned_first: Vec<u32>,
    min_length: usize,
    min_new_tokens: Option<usize>,
}

impl Decoding {
    /// For a model with no file of settings.
    pub fn plain(sampler: Sampler) -> Decoding {
        Decoding { sampler, ..Decoding::default() }
    }

    /// Reads the settings of the model whose `config.json` is `config`. A `temperature` from the
    /// command line overrules the model's.
    pub fn load(source: &Source, config: &Settings, temperature: Option<f64>) -> Result<Decoding> {
        // Older models keep these settings in config.json.
        let own = source.side_settings("generation_config.json")?;
        let settings = if own.is_empty() { config.clone() } else { own };
        settings.allow_only(&json!({
            "constraints": null,
            "dola_layers": null,
            "encoder_no_repeat_ngram_size": 0,
            "encoder_repetition_penalty": 1,
            "exponential_decay_length_penalty": null,
            "force_words_ids": null,
            "forced_bos_token_id": null,
            "forced_eos_token_id": null,
            "guidance_scale": 1,
            "max_time": null,
            "num_beams": 1,
            "num_return_sequences": 1,
            "penalty_alpha": 0,
            "sequence_bias": null,
            "stop_strings": null,
            "token_healing": false,
            "watermarking_config": null,
        }))?;
        settings.get_if("cache_implementation", "an exact cache", |name: &String| {
            name != "quantized"
        })?;
        let holder = |key| settings.get::<Value>(key).map(|set| set.map_or(config, |_| &settings));
        let (ends, start) = (holder("eos_token_id")?, holder("bos_token_id")?);
        let penalty =
            settings.get_if("repetition_penalty", "above 0", |&penalty: &f64| penalty > 0.0)?;
        Ok(Decoding {
            ends: match ends.get("eos_token_id")? {
                Some(Value::Array(_)) => ends.get("eos_token_id")?.unwrap_or_default(),
                _ => ends.get::<u32>("eos_token_id")?.into_iter().collect(),
            },
            start: start.get("bos_token_id")?,
            no_repeat_ngram_size: settings.get("no_repeat_ngram_size")?.unwrap_or(0),
            bad_words: settings.get("bad_words_ids")?.unwrap_or_default(),
            banned: settings.get("suppress_tokens")?.unwrap_or_default(),
            banned_first: settings.get("begin_suppress_tokens")?.unwrap_or_default(),
            min_length: settings.get("min_length")?.unwrap_or(0),
            min_new_tokens: settings.get("min_new_tokens")?,
            sampler: sampler(&settings, temperature)?.repetition_penalty(penalty.unwrap_or(1.0)),
            settings,
        })
    }

    /// How many tokens the model asks for after a prompt of `prompt_length`.
    pub fn max_tokens(&self, prompt_length: usize) -> Result<usize> {
        if let Some(count) = self.settings.get("max_new_tokens")? {
            return Ok(count);
        }
        match self.settings.get::<usize>("max_length")? {
            None | Some(UNSET_MAX_LENGTH) => Ok(DEFAULT_MAX_TOKENS),
            Some(length) if length > prompt_length => Ok(length - prompt_length),
            Some(_) => {
                self.settings.refuse("max_length", "which the prompt fills; give --max-tokens")
            }
        }
    }

    /// Chooses what follows `tokens`, of which the last `new` are not the prompt's.
    pub fn choose(&self, logits: &Tensor, tokens: &[u32], new: usize) -> Result<u32> {
        let mut scores = logits.clone();
        let banned = self.banned_after(tokens, new);
        if !banned.is_empty() {
            scores = marks(&banned, logits)?.where_cond(f64::NEG_INFINITY, scores)?;
        }
        let seen = self.sampler.penalizes().then(|| marks(tokens, logits)).transpose()?;
        Ok(self.sampler.sample(&scores, seen.as_ref())?.item::<i64>()? as u32)
    }

    /// Whether [`choose`](Decoding::choose) does no more than the sampler.
    pub fn bans_nothing(&self) -> bool {
        let fewest = self.min_new_tokens.unwrap_or(self.min_length);
        let lists = self.bad_words.len() + self.banned.len() + self.banned_first.len();
        (fewest, lists, self.no_repeat_ngram_size) == (0, 0, 0)
    }

    fn banned_after(&self, tokens: &[u32], new: usize) -> Vec<u32> {
        let mut banned = self.banned.clone();
        if new == 0 {
            banned.extend(&self.banned_first);
        }
        if self.min_new_tokens.map_or(tokens.len() < self.min_length, |fewest| new < fewest) {
            banned.extend(&self.ends);
        }
        let is_end = |run: &[u32]| matches!(run, [token] if self.ends.contains(token));
        let mut runs: Vec<&[u32]> =
            self.bad_words.iter().map(Vec::as_slice).filter(|run| !is_end(run)).collect();
        if self.no_repeat_ngram_size > 0 {
            runs.extend(tokens.windows(self.no_repeat_ngram_size));
        }
        let runs = runs.into_iter().filter_map(<[u32]>::split_last);
        banned.extend(runs.filter(|(_, opening)| tokens.ends_with(opening)).map(|(last, _)| last));
        banned
    }
}

fn sampler(settings: &Settings, temperature: Option<f64>) -> Result<Sampler> {
    let samples = settings.get("do_sample")? == Some(true);
    let temperature = match temperature {
        None if samples => {
            settings.get_if("temperature", "0 or more", |&t: &f64| t >= 0.0)?.unwrap_or(1.0)
        }
        given => given.unwrap_or(0.0),
    };
    if temperature == 0.0 {
        return Ok(Sampler::new());
    }
    let unsupported = json!({"epsilon_cutoff": 0, "eta_cutoff": 0, "top_h": null, "typical_p": 1});
    settings.allow_only(&unsupported).context("cannot sample (--temperature 0 does not)")?;
    let share =
        |key| settings.get_if(key, "from 0 to 1", |share: &f64| (0.0..=1.0).contains(share));
    let top_k = settings.get("top_k")?.unwrap_or(if samples { DEFAULT_TOP_K } else { 0 });
    let sampler = Sampler::new().temperature(temperature).top_k(top_k);
    Ok(sampler.top_p(share("top_p")?.unwrap_or(1.0)).min_p(share("min_p")?.unwrap_or(0.0)))
}

/// True at each of `tokens`, beside `logits`.
fn marks(tokens: &[u32], logits: &Tensor) -> situ::Result<Tensor> {
    let mut marks = vec![false; logits.numel()];
    for &token in tokens {
        if let Some(mark) = marks.get_mut(token as usize) {
            *mark = true;
        }
    }
    Tensor::from_vec(marks, logits.shape())?.to(logits.device())
}
