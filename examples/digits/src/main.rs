//! Trains a small convolutional net to read handwritten digits: `cargo run -p digits`.
//!
//! Stop it at any moment and start it again. It carries on from its last epoch, and draws the same
//! curve as if it had never stopped.

mod data;
mod plot;

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::{Parser, value_parser};
use indicatif::{ProgressBar, ProgressStyle};
use situ::nn::{BatchNorm, Conv2d, Dropout, Linear, Sequential};
use situ::optim::{AdamW, Schedule};
use situ::prelude::*;
use situ::{ConvOptions, checkpoint};

use crate::data::{BATCHES_PER_EPOCH, Digits};

/// Trains a small convolutional net to read handwritten digits. Run it again to resume.
#[derive(Parser)]
struct Args {
    /// The folder for the checkpoint and the loss plot.
    #[arg(long, default_value = "runs/digits")]
    out: PathBuf,
    /// Passes over the training images.
    #[arg(long, default_value_t = 20, value_parser = value_parser!(u16).range(1..))]
    epochs: u16,
    /// Where to train, such as cpu or gpu. The default is the best device.
    #[arg(long)]
    device: Option<Device>,
}

/// From `[batch, 1, 8, 8]` images to a score for each digit.
fn net(device: &Device) -> Result<Sequential> {
    let padded = || ConvOptions::new().padding([1]);
    Ok(Sequential::new()
        .then(Conv2d::new(1, 16, 3, padded(), device)?)
        .then_fn(Tensor::relu)
        .then(Conv2d::new(16, 32, 3, padded().stride([2]), device)?.without_bias())
        .then(BatchNorm::new(32, device)?)
        .then_fn(|x| x.relu()?.flatten(1, -1))
        .then(Dropout::new(0.25)?)
        .then(Linear::new(32 * 4 * 4, 10, device)?))
}

/// What the checkpoint holds, beside the optimizer and the random generators.
#[derive(Place)]
struct Run {
    net: Sequential,
    /// `[epochs, batches]`, filled in as the epochs end.
    losses: Tensor,
}

fn main() -> Result<()> {
    let Args { out, epochs, device } = Args::parse();
    let (epochs, device) = (usize::from(epochs), device.map_or_else(situ::default_device, Ok)?);
    let steps = (epochs * BATCHES_PER_EPOCH) as u64;
    let (training, test) = Digits::load(&device)?;

    situ::set_seed(0);
    let losses = Tensor::zeros([epochs, BATCHES_PER_EPOCH], "cpu")?;
    let mut run = Run { net: net(&device)?, losses };
    let mut optimizer = AdamW::new(Schedule::cosine(5e-3, steps).warmup(steps / 20));

    std::fs::create_dir_all(&out).with_context(|| format!("cannot make the folder {out:?}"))?;
    let (saved, plot) = (out.join("checkpoint.safetensors"), out.join("loss.svg"));
    if saved.exists() {
        checkpoint::load(&saved, &mut run, &mut optimizer)
            .context("cannot resume; give the same --epochs as before, or a new --out")?;
        println!("resuming at step {} of {steps}", optimizer.steps());
    }

    let style = ProgressStyle::with_template("{msg} {wide_bar} {pos}/{len} {eta}")?;
    let bar = ProgressBar::new(steps).with_style(style).with_position(optimizer.steps());
    bar.set_message(format!("training on {device}"));
    for epoch in optimizer.steps() as usize / BATCHES_PER_EPOCH..epochs {
        let losses = train_epoch(&mut run.net, &mut optimizer, &training, &bar)?;
        run.losses = run.losses.slice_assign(0, epoch..epoch + 1, &losses.unsqueeze(0)?)?;
        checkpoint::save(&saved, &run, &optimizer)?;
        let loss = losses.mean(..)?.item::<f32>()?;
        bar.suspend(|| println!("epoch {:2}: loss {loss:.4}", epoch + 1));
    }
    bar.finish_and_clear();

    plot::losses(&plot, &run.losses.to_vec()?).with_context(|| format!("cannot write {plot:?}"))?;
    println!("loss plot: {}", plot.display());
    run.net.eval();
    println!("test accuracy: {:.1}%", 100.0 * accuracy(&run.net, &test)?);
    Ok(())
}

/// Takes a step on each batch, and returns their losses.
fn train_epoch(
    net: &mut Sequential,
    optimizer: &mut AdamW,
    digits: &Digits,
    bar: &ProgressBar,
) -> Result<Tensor> {
    let mut losses = Vec::new();
    for Digits { images, labels } in digits.shuffled_batches()? {
        let loss = net.forward(&images)?.cross_entropy(&labels, ())?;
        optimizer.step(net, &loss.backward()?)?;
        losses.push(loss.item::<f32>()?);
        bar.inc(1);
    }
    Ok(Tensor::new(&losses[..])?)
}

/// The share of `digits` that the net reads rightly.
fn accuracy(net: &Sequential, digits: &Digits) -> Result<f32> {
    let guesses = situ::no_grad(|| net.forward(&digits.images))?.argmax(1)?;
    Ok(guesses.eq(&digits.labels)?.to(DType::F32)?.mean(..)?.item()?)
}
