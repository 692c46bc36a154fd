//! `situ generate`: continues a text with GPT-2.

mod decoding;

use std::hash::{BuildHasher, RandomState};
use std::io::{self, Write};

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use serde_json::json;
use situ_models::gpt2::{self, Gpt2};

use self::decoding::Decoding;
use crate::arguments::{DeviceArg, not_negative};
use crate::source::{Source, read_output};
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
    /// A GPT-2 model: its name on the Hugging Face Hub, or its folder
    #[arg(long, value_name = "NAME_OR_FOLDER", default_value = "distilbert/distilgpt2")]
    model: String,
    #[command(flatten)]
    device: DeviceArg,
    /// Stop after this many new tokens, if the text has not ended by then [default: the model's
    /// limit, else 50]
    #[arg(long, value_name = "N")]
    max_tokens: Option<usize>,
    /// Sample at this temperature, or take the likeliest token for 0 [default: the model's, else 0]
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
    let mut settings = source.config(Some("gpt2"), "GPT-2 models")?;
    settings.allow_only(&json!({"is_causal": true}))?;
    ALIASES.iter().for_each(|(alias, key)| settings.rename(alias, key));
    let config: gpt2::Config = settings.parse()?;
    let decoding = Decoding::load(&source, &settings, args.temperature)?;
    let tokenizer = Tokenizer::load(&source, &settings)?;
    tokenizer.check_decoding()?;
    let mut tokens = encode(&tokenizer, &args.prompt, config.n_positions, decoding.start)?;
    let prompt_length = tokens.len();
    let wanted = args.max_tokens.map_or_else(|| decoding.max_tokens(prompt_length), Ok)?;
    let max_tokens = wanted.min(config.n_positions - prompt_length);
    if max_tokens < wanted {
        let note = format!("the model has room for only {max_tokens} tokens after this prompt");
        terminal::report("note", &note);
    }
    let model = Gpt2::load(&config, &source.weights(&device)?)?;
    device.set_seed(args.seed.unwrap_or_else(|| RandomState::new().hash_one(0)));

    let (mut logits, mut cache) = model.start(&tokens, max_tokens)?;
    // Damaged weights would else give a text of one token, again and again.
    read_output(&logits)?;
    let bar = args.json.then(|| terminal::progress("generating", max_tokens));
    let mut stream = (!args.json).then(|| Stream::start(&args.prompt)).transpose()?;
    for new in 0..max_tokens {
        if let Some(&last) = tokens[prompt_length..].last() {
            logits = model.step(last, &mut cache)?;
        }
        let id = decoding.choose(&logits, &tokens, new)?;
        if decoding.ends.contains(&id) {
            break;
        }
        tokens.push(id);
        bar.iter().for_each(|bar| bar.inc(1));
        if let Some(stream) = &mut stream {
            // A character may span tokens, and is a replacement mark until the last arrives.
            stream
                .show(tokenizer.decode(&tokens[prompt_length..])?.trim_end_matches('\u{fffd}'))?;
        }
    }
    drop(bar);
    let ids = tokens.split_off(prompt_length);
    let text = tokenizer.decode(&ids)?;
    match &mut stream {
        Some(stream) => stream.show(&(text + "\n")),
        None => terminal::print_json(&Output { ids, text }),
    }
}

fn encode(
    tokenizer: &Tokenizer,
    prompt: &str,
    limit: usize,
    start: Option<u32>,
) -> Result<Vec<u32>> {
    let (ids, _) = tokenizer.encode(prompt)?;
    let length = ids.len().max(1);
    ensure!(length < limit, "the prompt has {length} tokens; shorten it to less than {limit}");
    if ids.is_empty() {
        return Ok(vec![start.context("this model needs a prompt to continue")?]);
    }
    Ok(ids)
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
