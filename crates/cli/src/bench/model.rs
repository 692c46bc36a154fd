//! `situ bench --model`: a language model's speed, measured as `llama-bench` measures it.

use std::time::Instant;

use anyhow::{Result, ensure};
use serde::Serialize;
use situ::{Device, PlaceExt, Tensor};
use situ_models::decoder::{Cache, Decoder};

use crate::source::language_model;
use crate::terminal::{self, say};

/// The most tokens of a prompt that are read at once, as in llama.cpp.
const CHUNK: usize = 512;

#[derive(clap::Args)]
#[group(id = "language")]
pub struct Args {
    /// Time this model instead: a .gguf file, a folder, or a name on the Hugging Face Hub
    #[arg(long, value_name = "MODEL", conflicts_with_all = ["files", "filter", "size", "report", "baseline"])]
    pub model: Option<String>,
    /// The length of the prompt, or 0 to time none
    #[arg(long, value_name = "N", default_value_t = 512, requires = "model")]
    prompt_tokens: u32,
    /// The tokens to make one by one, or 0 to time none
    #[arg(long, value_name = "N", default_value_t = 128, requires = "model")]
    new_tokens: u32,
    /// The tokens that the cache holds before each run
    #[arg(long, value_name = "N", default_value_t = 0, requires = "model")]
    depth: u32,
    /// The sequences to run side by side. Their tokens all count
    #[arg(long, value_name = "N", default_value_t = 1, requires = "model", value_parser = clap::value_parser!(u32).range(1..=1024))]
    batch: u32,
    /// The timed runs, after one to warm up
    #[arg(long, value_name = "N", default_value_t = 5, requires = "model", value_parser = clap::value_parser!(u32).range(1..))]
    repetitions: u32,
}

#[derive(Serialize)]
struct Speeds {
    device: String,
    load_seconds: f64,
    prompt_tokens: u32,
    new_tokens: u32,
    prompt_tokens_per_second: Option<f64>,
    new_tokens_per_second: Option<f64>,
}

pub fn run(args: &Args, model: &str, device: &Device, is_json: bool) -> Result<()> {
    let path = language_model(model)?;
    let started = Instant::now();
    let decoder = Decoder::open(path, device)?;
    decoder.sync()?;
    let load_seconds = started.elapsed().as_secs_f64();
    let [prompt, new, depth] =
        [args.prompt_tokens, args.new_tokens, args.depth].map(|x| x as usize);
    let (needed, most) = (depth + prompt.max(new), decoder.config().context);
    ensure!(needed <= most, "that takes a context of {needed} tokens, but the model has {most}");

    let cache = decoder.cache(args.batch as usize, needed)?;
    let mut run = Run { decoder: &decoder, cache, args, drawn: 0 };
    run.read(depth, CHUNK)?;
    let speeds = Speeds {
        device: device.to_string(),
        load_seconds,
        prompt_tokens: args.prompt_tokens,
        new_tokens: args.new_tokens,
        prompt_tokens_per_second: run.speed(prompt, CHUNK)?,
        new_tokens_per_second: run.speed(new, 1)?,
    };
    if is_json {
        return terminal::print_json(&speeds);
    }
    say!("Loaded on {device} in {load_seconds:.2} s")?;
    let rows = [
        ("prompt", prompt, speeds.prompt_tokens_per_second),
        ("new", new, speeds.new_tokens_per_second),
    ];
    let row = |(name, count, speed): (_, _, Option<f64>)| {
        Some(vec![format!("{count} {name} tokens"), format!("{:.1} a second", speed?)])
    };
    terminal::print_table(&rows.into_iter().filter_map(row).collect::<Vec<_>>())
}

struct Run<'a> {
    decoder: &'a Decoder,
    cache: Cache,
    args: &'a Args,
    drawn: usize,
}

impl Run<'_> {
    /// The mean of the runs' tokens a second.
    fn speed(&mut self, count: usize, step: usize) -> Result<Option<f64>> {
        if count == 0 {
            return Ok(None);
        }
        let Args { batch, repetitions, depth, .. } = *self.args;
        let mut rate = |count: usize| -> Result<f64> {
            self.cache.truncate(depth as usize);
            let started = Instant::now();
            self.read(count, step)?;
            Ok(count as f64 * f64::from(batch) / started.elapsed().as_secs_f64())
        };
        // A second token may need another kernel than the first.
        rate(if step == 1 { count.min(2) } else { count })?;
        let total: f64 = (0..repetitions).map(|_| rate(count)).sum::<Result<_>>()?;
        Ok(Some(total / f64::from(repetitions)))
    }

    /// Reads arbitrary tokens, `step` at a time, and waits for the logits of each step's last.
    fn read(&mut self, count: usize, step: usize) -> Result<()> {
        let (batch, known) = (self.args.batch as usize, self.decoder.vocabulary());
        for len in (0..count).step_by(step).map(|first| step.min(count - first)) {
            let ids = (self.drawn..).take(batch * len).map(|i| (i * 7919 % known) as i64).collect();
            self.drawn = (self.drawn + batch * len) % known;
            let tokens = Tensor::from_vec(ids, [batch, len])?.to(self.decoder.device())?;
            self.decoder.forward(&tokens, &mut self.cache)?.block_until_ready()?;
        }
        Ok(())
    }
}
