//! Whole models, at their real sizes but with seeded weights, so that nothing is downloaded.

use situ::prelude::*;
use situ_models::Weights;
use situ_models::bert::{self, Batch, Bert, Pooling};
use situ_models::gpt2::{self, Gpt2};
use situ_models::resnet::{self, ResNet};

use super::Expected::Recorded;
use super::Run::Custom;
use super::{Job, Output, Workload};

const NEW_TOKENS: usize = 16;
const NO_INPUTS: &[[usize; 0]] = &[];

/// From copies of 8 texts of 128 token ids to their embeddings.
pub fn minilm(copies: usize) -> Workload {
    let embeddings = Recorded([
        -0.036642, -0.008328, -0.003581, 0.044032, 0.023583, -0.026872, -0.005988, 0.044644,
        -0.034977, 0.045974, -0.109793, -0.068120, 0.059909, -0.092154, 0.027766, 0.013576,
    ]);
    Workload::new("minilm", NO_INPUTS, copies * 8 * 384, Custom(embedder), embeddings)
        .batch(copies, format!("{}×128 tokens", copies * 8))
        .counting(copies as f64 * 8.0, "texts/s")
}

/// One token at a time with a KV cache, reading the likeliest token at each step.
pub fn distilgpt2() -> Workload {
    let logits = Recorded([
        -0.83734, 1.54825, -0.05980, -0.99398, -0.18231, -0.72330, 1.52909, -0.66348, 2.10310,
        -0.62592, -0.51118, 1.11767, -2.16262, 0.25871, -0.38769, 0.52948,
    ]);
    Workload::new("distilgpt2", NO_INPUTS, 50257, Custom(generator), logits)
        .batch(1, format!("{NEW_TOKENS} tokens"))
        .counting(NEW_TOKENS as f64, "tokens/s")
}

/// From copies of one image on the device to their logits.
pub fn resnet18(copies: usize) -> Workload {
    let logits = Recorded([
        -0.92269, -2.58424, -1.06884, 1.36389, 2.65945, -0.47257, 1.23842, 0.23678, 3.03312,
        0.36278, 3.00900, -2.27997, -2.45612, 0.55788, 0.61788, 1.49691,
    ]);
    Workload::new("resnet18", &[[1, 3, 224, 224]], copies * 1000, Custom(classifier), logits)
        .batch(copies, format!("{copies}×3×224×224"))
        .counting(copies as f64, "images/s")
}

fn token_ids(count: usize) -> Vec<u32> {
    (0..count as u32).map(|index| (1000 + index * 7919) % 30000).collect()
}

fn embedder(workload: &Workload, device: &Device) -> Result<Job> {
    let model = Bert::load(&bert::Config::MINILM, &Weights::seeded(device))?;
    let (ids, device) = (token_ids(8 * 128).repeat(workload.copies), device.clone());
    Ok(Box::new(move || {
        let batch = Batch::new(&ids.chunks(128).collect::<Vec<_>>(), &device)?;
        let pooled = Pooling::Mean.forward(&model.forward(&batch)?, &batch)?;
        Ok(Output::Host(bert::normalize(&pooled)?.to_vec()?))
    }))
}

fn generator(_: &Workload, device: &Device) -> Result<Job> {
    let model = Gpt2::load(&gpt2::Config::DISTILGPT2, &Weights::seeded(device))?;
    // The tokens are fixed, so that a near tie cannot send two engines down different paths.
    let ids = token_ids(NEW_TOKENS);
    Ok(Box::new(move || {
        let (mut logits, mut cache) = model.start(&ids[..1], NEW_TOKENS)?;
        for &id in &ids[1..] {
            logits.argmax(0)?.item::<i64>()?;
            logits = model.step(id, &mut cache)?;
        }
        Ok(Output::Host(logits.to_vec()?))
    }))
}

fn classifier(workload: &Workload, device: &Device) -> Result<Job> {
    let model = ResNet::load(&resnet::Config::new("resnet18", 1000)?, &Weights::seeded(device))?;
    let images = workload.inputs()[0].upload(DType::F32, device)?;
    let images = images.repeat([workload.copies, 1, 1, 1])?;
    images.block_until_ready()?;
    Ok(Box::new(move || Ok(Output::Host(model.forward(&images)?.to_vec()?))))
}
