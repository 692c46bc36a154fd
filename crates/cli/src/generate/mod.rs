//! `situ generate`: continues a text with a language model.

mod decoding;

use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use serde_json::json;
use situ::Device;
use situ_models::LanguageModel;
use situ_models::gpt2::{self, Gpt2};
use situ_models::hub::Repo;

use self::decoding::Decoding;
use crate::arguments::{DeviceArg, SamplingArgs};
use crate::source::{Source, language_model, read_output};
use crate::terminal;
use crate::tokenizer::Tokenizer;

/// The names that transformers also takes for GPT-2's sizes, and prefers.
const ALIASES: [(&str, &str); 4] = [
    ("hidden_size", "n_embd"),
    ("max_position_embeddings", "n_positions"),
    ("num_attention_heads", "n_head"),
    ("num_hidden_layers", "n_layer"),
];

#[derive(clap::Args)]
pub struct Args {
    /// The text to continue
    prompt: String,
    /// A .gguf file, a model's folder, or its name on the Hugging Face Hub
    #[arg(long, value_name = "MODEL", default_value = "distilbert/distilgpt2")]
    model: String,
    #[command(flatten)]
    device: DeviceArg,
    /// Stop after this many new tokens, if the text has not ended by then [default: the model's
    /// limit, else 50]
    #[arg(long, value_name = "N")]
    max_tokens: Option<usize>,
    /// Print {"ids": [...], "text": "..."} for the new tokens, instead of streaming
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    sampling: SamplingArgs,
}

#[derive(Serialize)]
struct Output {
    ids: Vec<u32>,
    text: String,
}

/// A prompt's tokens, and how to go on from them.
struct Job {
    tokens: Vec<u32>,
    max_tokens: usize,
    decoding: Decoding,
}

pub fn run(args: &Args) -> Result<()> {
    let (device, name) = (args.device.open()?, args.model.as_str());
    let path = Path::new(name);
    if path.is_dir() || !path.exists() && !name.ends_with(".gguf") && Repo::is_name(name) {
        let source = Source::new(name)?;
        let config = source.optional_json::<serde_json::Map<_, _>>("config.json")?;
        if config.is_some_and(|config| config.get("model_type") == Some(&json!("gpt2"))) {
            return with_gpt2(args, &source, &device);
        }
    }
    with_decoder(args, &language_model(name)?, &device)
}

fn with_decoder(args: &Args, path: &Path, device: &Device) -> Result<()> {
    let LanguageModel { decoder, tokenizer, sampler, .. } = LanguageModel::open(path, device)?;
    let mut decoding = Decoding::plain(sampler.unwrap_or_default());
    if path.is_dir() {
        let source = Source::new(&path.to_string_lossy())?;
        decoding =
            Decoding::load(&source, &source.settings("config.json")?, args.sampling.temperature)?;
    }
    if decoding.ends.is_empty() {
        decoding.ends = tokenizer.ends().to_vec();
    }
    let job = Job::new(
        args,
        tokenizer.encode(&args.prompt)?,
        decoder.config().context,
        decoding,
        device,
    )?;
    let mut cache = decoder.cache(1, job.tokens.len() + job.max_tokens)?;
    let decode = |ids: &[u32]| Ok(tokenizer.decode(ids));
    if job.decoding.bans_nothing() {
        let mut generation = decoder.generate(&mut cache, &job.tokens, job.decoding.sampler)?;
        return job
            .show(args, decode, |_, _| Ok(generation.next().context("the cache is full")??));
    }
    job.show(args, decode, |tokens, new| {
        let logits = decoder.read(&tokens[cache.len()..], &mut cache)?.flatten(0, 1)?;
        (new == 0).then(|| read_output(&logits)).transpose()?;
        job.decoding.choose(&logits, tokens, new)
    })
}

fn with_gpt2(args: &Args, source: &Source, device: &Device) -> Result<()> {
    let mut settings = source.config(Some("gpt2"), "GPT-2 models")?;
    settings.allow_only(&json!({"is_causal": true}))?;
    ALIASES.iter().for_each(|(alias, key)| settings.rename(alias, key));
    let config: gpt2::Config = settings.parse()?;
    let decoding = Decoding::load(source, &settings, args.sampling.temperature)?;
    let tokenizer = Tokenizer::load(source, &settings)?;
    tokenizer.check_decoding()?;
    let job =
        Job::new(args, tokenizer.encode(&args.prompt)?.0, config.n_positions, decoding, device)?;
    let model = Gpt2::load(&config, &source.weights(device)?)?;

    let (mut logits, mut cache) = model.start(&job.tokens, job.max_tokens)?;
    // Damaged weights would else give a text of one token, again and again.
    read_output(&logits)?;
    let choose = |tokens: &[u32], new: usize| {
        if let Some(&last) = tokens.last().filter(|_| new > 0) {
            logits = model.step(last, &mut cache)?;
        }
        job.decoding.choose(&logits, tokens, new)
    };
    job.show(args, |ids| tokenizer.decode(ids), choose)
}

impl Job {
    fn new(
        args: &Args,
        mut tokens: Vec<u32>,
        limit: usize,
        mut decoding: Decoding,
        device: &Device,
    ) -> Result<Job> {
        let length = tokens.len().max(1);
        ensure!(length < limit, "the prompt has {length} tokens; shorten it to less than {limit}");
        if tokens.is_empty() {
            tokens.push(decoding.start.context("this model needs a prompt to continue")?);
        }
        let wanted = args.max_tokens.map_or_else(|| decoding.max_tokens(length), Ok)?;
        let max_tokens = wanted.min(limit - length);
        if max_tokens < wanted {
            let note = format!("the model has room for only {max_tokens} tokens after this prompt");
            terminal::report("note", &note);
        }
        decoding.sampler = args.sampling.overrule(decoding.sampler, device);
        Ok(Job { tokens, max_tokens, decoding })
    }

    /// Prints the tokens that `choose` gives, from all so far and the number of new ones.
    fn show(
        &self,
        args: &Args,
        decode: impl Fn(&[u32]) -> Result<String>,
        mut choose: impl FnMut(&[u32], usize) -> Result<u32>,
    ) -> Result<()> {
        let (mut tokens, start, mut shown) = (self.tokens.clone(), self.tokens.len(), 0);
        let bar = args.json.then(|| terminal::progress("generating", self.max_tokens));
        let mut stream = |text: &str| {
            let new = text.get(shown..).unwrap_or_default();
            shown += new.len();
            terminal::stream(new)
        };
        (!args.json).then(|| terminal::stream(&args.prompt)).transpose()?;
        for new in 0..self.max_tokens {
            let id = choose(&tokens, new)?;
            if self.decoding.ends.contains(&id) {
                break;
            }
            tokens.push(id);
            match &bar {
                Some(bar) => bar.inc(1),
                // A character may span tokens, and is a replacement mark until the last arrives.
                None => stream(decode(&tokens[start..])?.trim_end_matches('\u{fffd}'))?,
            }
        }
        drop(bar);
        let (text, ids) = (decode(&tokens[start..])?, tokens.split_off(start));
        if args.json {
            terminal::print_json(&Output { ids, text })
        } else {
            Ok(stream(&(text + "\n"))?)
        }
    }
}
