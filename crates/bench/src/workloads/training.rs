//! A whole training step of a small language model: forward, loss, backward and AdamW.

use situ::nn::{Embedding, LayerNorm, Linear, MultiheadAttention};
use situ::optim::AdamW;
use situ::prelude::*;
use situ::{AttentionOptions, LossOptions, Reduction};
use situ_models::Weights;

use super::Expected::Recorded;
use super::Run::Custom;
use super::{Job, Output, Workload};

const BATCH: usize = 8;
const LENGTH: usize = 128;
const WIDTH: usize = 256;
const HEADS: usize = 4;
const VOCABULARY: usize = 256;

/// Its result is each token's loss at the third step, which depends on every gradient and update
/// of the two before. Copies of the batch leave the mean loss as it is.
pub fn train_step(copies: usize) -> Workload {
    let losses = Recorded([
        4.85361, 4.48727, 5.65534, 4.34260, 7.80327, 6.92816, 4.18720, 6.08000, 4.86100, 4.60298,
        4.01923, 5.69081, 6.70141, 4.75073, 6.58675, 5.50513,
    ]);
    let (inputs, tokens) = ([[BATCH, LENGTH + 1]], copies * BATCH * LENGTH);
    Workload::new("train_step", &inputs, tokens, Custom(trainer), losses)
        .batch(copies, format!("{}×{LENGTH} tokens", copies * BATCH))
        .counting(tokens as f64, "tokens/s")
}

fn trainer(workload: &Workload, device: &Device) -> Result<Job> {
    let token = |value: &f32| (value.abs() * VOCABULARY as f32) as i64 % VOCABULARY as i64;
    let text: Vec<i64> = workload.inputs()[0].values().iter().map(token).collect();
    let text = Tensor::from_vec(text.repeat(workload.copies), (-1, LENGTH + 1))?.to(device)?;
    let tokens = text.narrow(1, 0, LENGTH)?;
    let next_tokens = text.narrow(1, 1, LENGTH)?.reshape([-1])?;

    let (mut model, mut optimizer) = (Transformer::seeded(device)?, AdamW::new(3e-4));
    let mut step = move || {
        let logits = model.forward(&tokens)?.flatten(0, 1)?;
        let for_each_token = LossOptions::new().reduction(Reduction::None);
        let losses = logits.cross_entropy(&next_tokens, for_each_token)?;
        optimizer.step(&mut model, &losses.mean(..)?.backward()?)?;
        model.sync()?;
        Ok(Output::Host(losses.to_vec()?))
    };
    step()?;
    step()?;
    Ok(Box::new(step))
}

#[derive(Place)]
struct Transformer {
    words: Embedding,
    positions: Embedding,
    layers: [Layer; 2],
    norm: LayerNorm,
    head: Linear,
}

impl Transformer {
    fn seeded(device: &Device) -> Result<Transformer> {
        let mut model = Transformer {
            words: Embedding::new(VOCABULARY, WIDTH, device)?,
            positions: Embedding::new(LENGTH, WIDTH, device)?,
            layers: [Layer::new(device)?, Layer::new(device)?],
            norm: LayerNorm::new(WIDTH, device)?,
            head: Linear::new(WIDTH, VOCABULARY, device)?,
        };
        let (weights, mut tensors) = (Weights::seeded(device), model.named_tensors());
        for (name, tensor) in &mut tensors {
            *tensor = weights.get(name, tensor.shape())?;
        }
        model.load_tensors(tensors)?;
        Ok(model)
    }
}

impl Module for Transformer {
    fn forward(&self, tokens: &Tensor) -> Result<Tensor> {
        let x = (self.words.forward(tokens)? + &*self.positions.weight)?;
        let x = self.layers.iter().try_fold(x, |x, layer| layer.forward(&x))?;
        self.head.forward(&self.norm.forward(&x)?)
    }
}

#[derive(Place)]
struct Layer {
    norm1: LayerNorm,
    attention: MultiheadAttention,
    norm2: LayerNorm,
    up: Linear,
    down: Linear,
}

impl Layer {
    fn new(device: &Device) -> Result<Layer> {
        Ok(Layer {
            norm1: LayerNorm::new(WIDTH, device)?,
            attention: MultiheadAttention::new(WIDTH, HEADS, device)?,
            norm2: LayerNorm::new(WIDTH, device)?,
            up: Linear::new(WIDTH, 4 * WIDTH, device)?,
            down: Linear::new(4 * WIDTH, WIDTH, device)?,
        })
    }
}

impl Module for Layer {
    fn forward(&self, x: &Tensor) -> Result<Tensor> {
        let causal = AttentionOptions::new().causal(true);
        let x = (self.attention.attend_to_self(&self.norm1.forward(x)?, causal)? + x)?;
        self.down.forward(&self.up.forward(&self.norm2.forward(&x)?)?.gelu()?)? + x
    }
}
