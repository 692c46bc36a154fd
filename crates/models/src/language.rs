//! A decoder with all that its files say about text.

use std::thread;

use situ::files::Reader;
use situ::nn::Sampler;
use situ::{IntoOptions, Result};

use crate::Tokenizer;
#[cfg(feature = "chat")]
use crate::chat::Template;
use crate::decoder::Decoder;

/// A language model as it was published.
#[non_exhaustive]
pub struct LanguageModel {
    /// The network.
    pub decoder: Decoder,
    /// Its tokenizer.
    pub tokenizer: Tokenizer,
    /// How its makers say to draw tokens, if they do.
    pub sampler: Option<Sampler>,
    /// How it wants a conversation written, if it was tuned for one.
    #[cfg(feature = "chat")]
    pub template: Option<Template>,
}

impl LanguageModel {
    /// Loads a GGUF file, or a folder with `config.json`, `tokenizer.json` and safetensors.
    #[cfg(not(target_family = "wasm"))]
    pub fn open(
        path: impl AsRef<std::path::Path>,
        device: impl IntoOptions,
    ) -> Result<LanguageModel> {
        use crate::decoder::folder::Settings;

        let path = path.as_ref();
        if !path.is_dir() {
            return LanguageModel::from_gguf(&Reader::open(path)?, device);
        }
        let (decoder, mut tokenizer) =
            both(|| Decoder::open(path, device), || Tokenizer::open(path.join("tokenizer.json")))?;
        let settings = Settings::open(path, "generation_config.json")?;
        for settings in [&settings, &Settings::open(path, "config.json")?] {
            match settings.get("eos_token_id")? {
                Some(serde_json::Value::Array(_)) => {
                    tokenizer.ends.extend(settings.required::<Vec<u32>>("eos_token_id")?)
                }
                _ => tokenizer.ends.extend(settings.get::<u32>("eos_token_id")?),
            }
        }
        let number = |key| settings.get(key);
        let keys = ["temperature", "top_k", "top_p", "min_p", "repetition_penalty"];
        let samples = settings.get("do_sample")? == Some(true);
        Ok(LanguageModel {
            sampler: samples
                .then(|| sampler(keys.map(number), [1.0, 50.0, 1.0, 0.0, 1.0]))
                .transpose()?,
            #[cfg(feature = "chat")]
            template: Template::open(path)?,
            decoder,
            tokenizer,
        })
    }

    /// Loads a GGUF file that is open, perhaps from bytes or from a stream.
    pub fn from_gguf(file: &Reader<'_>, device: impl IntoOptions) -> Result<LanguageModel> {
        let (decoder, tokenizer) =
            both(|| Decoder::from_gguf(file, device), || Tokenizer::from_gguf(file))?;
        let number = |key| file.metadata(&format!("general.sampling.{key}"));
        let keys = ["temp", "top_k", "top_p", "min_p", "penalty_repeat"];
        let samples = file.metadata_keys().any(|key| key.starts_with("general.sampling."));
        Ok(LanguageModel {
            sampler: samples
                .then(|| sampler(keys.map(number), [0.8, 40.0, 0.95, 0.05, 1.0]))
                .transpose()?,
            #[cfg(feature = "chat")]
            template: Template::from_gguf(file)?,
            decoder,
            tokenizer,
        })
    }
}

fn sampler(given: [Result<Option<f64>>; 5], mut numbers: [f64; 5]) -> Result<Sampler> {
    for (number, given) in numbers.iter_mut().zip(given) {
        *number = given?.unwrap_or(*number);
    }
    let [temperature, top_k, top_p, min_p, penalty] = numbers;
    let sampler = Sampler::new().temperature(temperature).top_k(top_k as usize);
    Ok(sampler.top_p(top_p).min_p(min_p).repetition_penalty(penalty))
}

/// Does the two side by side, where there are threads.
fn both<A, B: Send>(
    a: impl FnOnce() -> Result<A>,
    b: impl Fn() -> Result<B> + Sync,
) -> Result<(A, B)> {
    thread::scope(|scope| match thread::Builder::new().spawn_scoped(scope, &b) {
        Ok(helper) => {
            Ok((a()?, helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?))
        }
        Err(_) => Ok((a()?, b()?)),
    })
}
