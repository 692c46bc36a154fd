//! `train_step`, with Burn's own layers and optimizer.

use burn::module::Param;
use burn::nn::{Embedding, LayerNorm, LayerNormConfig, Linear};
use burn::optim::{AdamWConfig, GradientsParams};
use burn::prelude::*;
use burn::tensor::activation::{gelu, log_softmax};
use burn::tensor::module::attention;
use burn::tensor::ops::AttentionModuleOptions;
use twin::{Array, Job, seeded};

use crate::{ids, join_heads, read, split_heads, tensor};

#[derive(Module, Debug)]
struct Transformer {
    words: Embedding,
    positions: Param<Tensor<2>>,
    layers: Vec<Layer>,
    norm: LayerNorm,
    head: Linear,
}

#[derive(Module, Debug)]
struct Layer {
    norm1: LayerNorm,
    qkv: Linear,
    out: Linear,
    norm2: LayerNorm,
    up: Linear,
    down: Linear,
}

pub fn train_step(text: &Array, copies: usize, device: &Device) -> twin::Result<Job> {
    let device = device.clone().autodiff();
    let [tokens, next] = seeded::training_tokens(text, copies);
    let (tokens, next) = (ids(&tokens, 128, &device), ids(&next, 1, &device));
    let mut model = Some(Transformer::seeded(&device));
    let mut optimizer = AdamWConfig::new().with_epsilon(1e-8).with_weight_decay(0.01).init();
    let mut step: Job = Box::new(move || {
        let old = model.take().ok_or("an earlier step failed")?;
        let losses = log_softmax(old.forward(tokens.clone()), 1).gather(1, next.clone()).neg();
        let gradients = GradientsParams::from_grads(losses.clone().mean().backward(), &old);
        model = Some(optimizer.step(3e-4_f64, old, gradients));
        device.sync()?;
        read(losses)
    });
    step()?;
    step()?;
    Ok(step)
}

impl Transformer {
    fn seeded(device: &Device) -> Transformer {
        Transformer {
            words: Embedding { weight: param(&Array::weight("words.weight", &[256; 2]), device) },
            positions: param(&Array::weight("positions.weight", &[128, 256]), device),
            layers: (0..2).map(|index| Layer::seeded(&format!("layers.{index}"), device)).collect(),
            norm: norm("norm", device),
            head: linear(seeded::layer("head", &[256; 2]), device),
        }
    }

    fn forward(&self, tokens: Tensor<2, Int>) -> Tensor<2> {
        let x = self.words.forward(tokens) + self.positions.val().unsqueeze::<3>();
        let x = self.layers.iter().fold(x, |x, layer| layer.forward(x));
        self.head.forward(self.norm.forward(x)).flatten(0, 1)
    }
}

impl Layer {
    fn seeded(name: &str, device: &Device) -> Layer {
        let [qkv, out, up, down] = seeded::training_layer(name).map(|part| linear(part, device));
        let [norm1, norm2] = [1, 2].map(|n| norm(&format!("{name}.norm{n}"), device));
        Layer { norm1, qkv, out, norm2, up, down }
    }

    fn forward(&self, x: Tensor<3>) -> Tensor<3> {
        let [q, k, v] = split_heads(self.qkv.forward(self.norm1.forward(x.clone())), 4);
        let causal = AttentionModuleOptions { is_causal: true, ..Default::default() };
        let x = self.out.forward(join_heads(attention(q, k, v, None, None, causal))) + x;
        self.down.forward(gelu(self.up.forward(self.norm2.forward(x.clone())))) + x
    }
}

fn param<const D: usize>(array: &Array, device: &Device) -> Param<Tensor<D>> {
    Param::<Tensor<D>>::from_tensor(tensor(array, device))
}

fn linear([weight, bias]: [Array; 2], device: &Device) -> Linear {
    Linear { weight: param(&weight.transposed(), device), bias: Some(param(&bias, device)) }
}

fn norm(name: &str, device: &Device) -> LayerNorm {
    let [weight, bias] = seeded::layer(name, &[256]);
    let mut norm = LayerNormConfig::new(256).init(device);
    (norm.gamma, norm.beta) = (param(&weight, device), Some(param(&bias, device)));
    norm
}
