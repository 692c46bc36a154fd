//! `situ generate`: continues a text with GPT-2.

use std::hash::{BuildHasher, RandomState};
use std::io::{self, Write};

use anyhow::{Context, Result, anyhow, ensure};
use serde::Serialize;
use situ::Tensor;
use situ_models::gpt2::{self, Gpt2};
use tokenizers::Tokenizer;

use crate::arguments::{DeviceArg, not_negative};
use crate::source::Source;
use crate::terminal;

#[derive(clap::Args)]
pub struct Args {
    /// The text to continue
    prompt: String,
    /// A GPT-2 model: its name on the Hugging Face Hub, or its folder
    #[arg(long, value_name = "NAME_OR_FOLDER", default_value = "distilbert/distilgpt2")]
    model: String,
    #[command(flatten)]
    device: DeviceArg,
    /// Stop after this many new tokens, if the text has not ended by then
    #[arg(long, value_name = "N", default_value_t = 50)]
    max_tokens: usize,
    /// Sample at this temperature, rather than take the likeliest token
    #[arg(long, value_name = "T", value_parser = not_negative, allow_negative_numbers = true)]
    temperature: Option<f64>,
    /// Make sampling repeatable
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Print {"ids": [...], "text": "..."} for the new tokens, instead of streaming
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Output {
    ids: Vec<u32>,
    text: String,
}

pub fn run(args: &Args) -> Result<()> {
    let device = args.device.open()?;
    let source = Source::new(&args.model)?;
    let config: gpt2::Config = source.config(Some("gpt2"), "GPT-2 models")?;
    let tokenizer = source.tokenizer()?;
    let prompt = encode(&tokenizer, &config, &args.prompt)?;
    let max_tokens = args.max_tokens.min(config.n_positions - prompt.len());
    if max_tokens < args.max_tokens {
        let note = format!("the model has room for only {max_tokens} tokens after this prompt");
        terminal::report("note", &note);
    }
    let model = Gpt2::load(&config, &source.weights(&device)?)?;
    device.set_seed(args.seed.unwrap_or_else(|| RandomState::new().hash_one(0)));

    let (mut logits, mut cache) = model.start(&prompt, max_tokens)?;
    let mut ids = Vec::new();
    let bar = args.json.then(|| terminal::progress("generating", max_tokens));
    let mut stream = (!args.json).then(|| Stream::start(&args.prompt)).transpose()?;
    while ids.len() < max_tokens {
        if let Some(&last) = ids.last() {
            logits = model.step(last, &mut cache)?;
        }
        let id = choose(&logits, args.temperature)?;
        if Some(id) == config.eos_token_id {
            break;
        }
        ids.push(id);
        bar.iter().for_each(|bar| bar.inc(1));
        if let Some(stream) = &mut stream {
            // A character may span tokens, and is a replacement mark until the last arrives.
            stream.show(decode(&tokenizer, &ids)?.trim_end_matches('\u{fffd}'))?;
        }
    }
    drop(bar);
    let text = decode(&tokenizer, &ids)?;
    match &mut stream {
        Some(stream) => stream.show(&(text + "\n")),
        None => terminal::print_json(&Output { ids, text }),
    }
}

fn encode(tokenizer: &Tokenizer, config: &gpt2::Config, prompt: &str) -> Result<Vec<u32>> {
    let ids =
        tokenizer.encode_fast(prompt, true).map_err(|error| anyhow!(error))?.get_ids().to_vec();
    let (length, limit) = (ids.len().max(1), config.n_positions);
    ensure!(length < limit, "the prompt has {length} tokens; shorten it to less than {limit}");
    if ids.is_empty() {
        return Ok(vec![config.bos_token_id.context("this model needs a prompt to continue")?]);
    }
    Ok(ids)
}

fn decode(tokenizer: &Tokenizer, ids: &[u32]) -> Result<String> {
    tokenizer.decode(ids, false).map_err(|error| anyhow!(error))
}

fn choose(logits: &Tensor, temperature: Option<f64>) -> situ::Result<u32> {
    let scores = match temperature.filter(|&temperature| temperature > 0.0) {
        None => logits.clone(),
        // Gumbel noise makes the largest score a draw from the softmax. Scaling the noise rather
        // than the logits keeps a tiny temperature from overflowing.
        Some(temperature) => {
            let uniform = Tensor::rand(logits.shape(), logits)?;
            (logits - (uniform.log()?.neg()?.log()? * temperature)?)?
        }
    };
    Ok(scores.argmax(0)?.item::<i64>()? as u32)
}

/// Prints a text as it grows.
struct Stream {
    shown: usize,
}

impl Stream {
    fn start(prompt: &str) -> Result<Stream> {
        Stream { shown: 0 }.show(prompt)?;
        Ok(Stream { shown: 0 })
    }

    fn show(&mut self, text: &str) -> Result<()> {
        let new = text.get(self.shown..).unwrap_or_default();
        self.shown += new.len();
        let mut out = io::stdout();
        write!(out, "{}", terminal::escape(new, &['\n', '\t']))?;
        Ok(out.flush()?)
    }
}
