//! Whole models, at their real sizes but with seeded weights, so that nothing is downloaded.

use situ::prelude::*;
use situ_models::Weights;
use situ_models::bert::{self, Batch, Bert, Pooling};
use situ_models::gpt2::{self, Gpt2};
use situ_models::resnet::{self, ResNet};

use crate::Expected::Recorded;
use crate::Run::Custom;
use crate::{Job, Output, Workload, upload};

const NEW_TOKENS: usize = 16;

/// From 8 texts of 128 token ids to their embeddings.
pub const MINILM: Workload = Workload {
    name: "minilm",
    rate: (8.0, "texts/s"),
    inputs: &[],
    outputs: 8 * 384,
    run: Custom(|_, device| minilm(device)),
    expected: Recorded([
        -0.036642, -0.008328, -0.003581, 0.044032, 0.023583, -0.026872, -0.005988, 0.044644,
        -0.034977, 0.045974, -0.109793, -0.068120, 0.059909, -0.092154, 0.027766, 0.013576,
    ]),
};

/// One token at a time with a KV cache, reading the likeliest token at each step.
pub const DISTILGPT2: Workload = Workload {
    name: "distilgpt2",
    rate: (NEW_TOKENS as f64, "tokens/s"),
    inputs: &[],
    outputs: 50257,
    run: Custom(|_, device| distilgpt2(device)),
    expected: Recorded([
        -0.83734, 1.54825, -0.05980, -0.99398, -0.18231, -0.72330, 1.52909, -0.66348, 2.10310,
        -0.62592, -0.51118, 1.11767, -2.16262, 0.25871, -0.38769, 0.52948,
    ]),
};

/// From one image on the device to its logits.
pub const RESNET18: Workload = Workload {
    name: "resnet18",
    rate: (1.0, "images/s"),
    inputs: &[&[1, 3, 224, 224]],
    outputs: 1000,
    run: Custom(resnet18),
    expected: Recorded([
        -0.92269, -2.58424, -1.06884, 1.36389, 2.65945, -0.47257, 1.23842, 0.23678, 3.03312,
        0.36278, 3.00900, -2.27997, -2.45612, 0.55788, 0.61788, 1.49691,
    ]),
};

fn token_ids(count: usize) -> Vec<u32> {
    (0..count as u32).map(|index| (1000 + index * 7919) % 30000).collect()
}

fn minilm(device: &Device) -> Result<Job> {
    let model = Bert::load(&bert::Config::MINILM, &Weights::seeded(device))?;
    let (ids, device) = (token_ids(8 * 128), device.clone());
    Ok(Box::new(move || {
        let batch = Batch::new(&ids.chunks(128).collect::<Vec<_>>(), &device)?;
        let pooled = Pooling::Mean.forward(&model.forward(&batch)?, &batch)?;
        Ok(Output::Host(bert::normalize(&pooled)?.to_vec()?))
    }))
}

fn distilgpt2(device: &Device) -> Result<Job> {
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

fn resnet18(inputs: Vec<Vec<f32>>, device: &Device) -> Result<Job> {
    let model = ResNet::load(&resnet::Config::new("resnet18", 1000)?, &Weights::seeded(device))?;
    let image = upload(&inputs[0], &[1, 3, 224, 224], device)?;
    Ok(Box::new(move || Ok(Output::Host(model.forward(&image)?.to_vec()?))))
}
