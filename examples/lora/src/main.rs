//! Fine-tunes a language model on a text: `cargo run --release -p lora -- book.txt`.
//!
//! The model's own weights are quantised and stay frozen. Only small adapters beside them are
//! trained, and only those are saved.

use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use clap::{Parser, ValueEnum, value_parser};
use situ::files;
use situ::nn::Sampler;
use situ::optim::{AdamW, Schedule};
use situ::prelude::*;
use situ::quant::Format;
use situ_models::decoder::{Decoder, PROJECTIONS};
use situ_models::{LanguageModel, hub};

/// The most tokens that follow a prompt.
const SAMPLE_TOKENS: usize = 40;

/// Fine-tunes a language model on a text, with LoRA over a quantised base.
#[derive(Parser)]
struct Args {
    /// The text to learn from, in UTF-8. Without one, the model only continues the prompt.
    #[arg(required_unless_present = "prompt")]
    text: Option<PathBuf>,
    /// A name on the Hugging Face Hub, a folder or a GGUF file.
    #[arg(long, default_value = "HuggingFaceTB/SmolLM2-135M-Instruct")]
    model: String,
    /// What the model's float weights are rounded to.
    #[arg(long, value_enum, default_value_t = Base::Q8_0)]
    base: Base,
    /// Where to save the adapters.
    #[arg(long, default_value = "runs/lora/adapters.safetensors")]
    out: PathBuf,
    /// Saved adapters to start from.
    #[arg(long)]
    adapters: Option<PathBuf>,
    /// A text for the model to continue at the end.
    #[arg(long)]
    prompt: Option<String>,
    /// The rank of each adapter.
    #[arg(long, default_value_t = 8, value_parser = value_parser!(u16).range(1..))]
    rank: u16,
    /// The number of updates.
    #[arg(long, default_value_t = 100, value_parser = value_parser!(u64).range(1..))]
    steps: u64,
    /// The passages in each step.
    #[arg(long, default_value_t = 4, value_parser = value_parser!(u16).range(1..))]
    batch: u16,
    /// The tokens in each passage.
    #[arg(long, default_value_t = 128, value_parser = value_parser!(u16).range(1..))]
    length: u16,
    /// The highest learning rate.
    #[arg(long, default_value_t = 1e-3)]
    rate: f64,
    /// Where to train, such as cpu or gpu. The default is the best device.
    #[arg(long)]
    device: Option<Device>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Base {
    #[value(name = "q8_0")]
    Q8_0,
    #[value(name = "q4_0")]
    Q4_0,
    /// As they are in the file.
    Unchanged,
}

fn main() -> Result<()> {
    let args = Args::parse();
    let read =
        |path| std::fs::read_to_string(path).with_context(|| format!("cannot read {path:?}"));
    let text = args.text.as_ref().map(read).transpose()?;

    situ::set_seed(0);
    let LanguageModel { mut decoder, tokenizer, .. } = open(&args)?;
    decoder.add_adapters(&PROJECTIONS, args.rank.into(), 2.0 * f64::from(args.rank))?;
    if let Some(path) = &args.adapters {
        let saved = files::load(path, "cpu")?;
        // The error would list each of hundreds of tensors.
        let fits = decoder.trainable().load_tensors(saved).is_ok();
        ensure!(
            fits,
            "{path:?} does not fit; give the --model and --rank that it was trained with"
        );
    }

    if let Some(text) = text {
        // Found out now, a bad path costs no training.
        let is_safetensors = args.out.extension().is_some_and(|end| end == "safetensors");
        ensure!(is_safetensors, "--out must end in .safetensors");
        let folder = args.out.parent().unwrap_or(Path::new(""));
        std::fs::create_dir_all(folder).with_context(|| format!("cannot make {folder:?}"))?;

        train(&mut decoder, &tokenizer.encode(text.trim_start_matches('\u{feff}'))?, &args)?;
        files::save(&args.out, decoder.trainable())?;
        println!("adapters: {}", args.out.display());
    }

    if let Some(prompt) = &args.prompt {
        let mut tokens = tokenizer.encode(prompt)?;
        let mut cache = decoder.cache(1, tokens.len() + SAMPLE_TOKENS)?;
        for token in decoder.generate(&mut cache, &tokens, Sampler::new())? {
            match token? {
                token if tokenizer.ends().contains(&token) => break,
                token => tokens.push(token),
            }
        }
        println!("{}", tokenizer.decode(&tokens));
    }
    Ok(())
}

/// Loads the model, and quantises it.
fn open(args: &Args) -> Result<LanguageModel> {
    let is_local = Path::new(&args.model).exists();
    let path = if is_local { args.model.clone().into() } else { hub::fetch(&args.model, |_| {})? };
    let device = args.device.clone().map_or_else(situ::default_device, Ok)?;
    let mut model = LanguageModel::open(path, &device)?;
    match args.base {
        Base::Q8_0 => model.decoder.quantize(Format::Q8_0)?,
        Base::Q4_0 => model.decoder.quantize(Format::Q4_0)?,
        Base::Unchanged => {}
    }
    Ok(model)
}

fn train(decoder: &mut Decoder, tokens: &[u32], args: &Args) -> Result<()> {
    let (count, length, device) =
        (tokens.len(), usize::from(args.length), decoder.device().clone());
    ensure!(
        count > length,
        "the text has {count} tokens; give a longer one, or a --length below that"
    );
    let tokens = Tensor::from_vec(tokens.to_vec(), [count])?.to((&device, DType::I64))?;
    let weights: usize = decoder.trainable().values().map(|weight| weight.numel()).sum();
    println!("training {weights} weights on {count} tokens, on {device}");

    // Keep only each layer's input, and work the rest out again in the backward pass.
    decoder.set_recompute(true);
    let mut optimizer = AdamW::new(Schedule::cosine(args.rate, args.steps).warmup(args.steps / 10));
    for step in 1..=args.steps {
        let started = Instant::now();
        let starts =
            Tensor::randint(0, (count - length) as i64, [u32::from(args.batch), 1], &device)?;
        let places = (starts + Tensor::arange(length, &device))?;
        let inputs = tokens.index_select(0, &places.flatten(0, 1)?)?.reshape(places.shape())?;
        let targets = tokens.index_select(0, &(places + 1)?.flatten(0, 1)?)?;

        let logits = decoder.logits(&decoder.hidden_uncached(&inputs)?)?;
        let loss = logits.flatten(0, 1)?.cross_entropy(&targets, ())?;
        drop(logits);
        let mut gradients = loss.backward()?;
        gradients.clip_norm(1.0)?;
        optimizer.step(decoder, &gradients)?;

        let loss = loss.item::<f32>()?;
        ensure!(loss.is_finite(), "the loss is {loss}; try a lower --rate");
        decoder.sync()?;
        println!("step {step:3}: loss {loss:.4} ({:.1?})", started.elapsed());
    }
    println!("peak memory: {} MiB", device.stats().peak_bytes >> 20);
    Ok(())
}
