//! The three models. A layer is a function that owns its weights.

use burn::prelude::*;
use burn::tensor::activation::{gelu, gelu_approximate, relu};
use burn::tensor::module;
use burn::tensor::ops::{ConvOptions, MaxPoolOptions};
use twin::{Array, Job, seeded};

use crate::{ids, join_heads, read, split_heads, tensor};

type Layer<const D: usize> = Box<dyn Fn(Tensor<D>) -> Tensor<D>>;

/// The keys and values so far.
type Cache = Option<[Tensor<4>; 2]>;

/// Burn keeps a weight as `[inputs, outputs]`.
fn linear([weight, bias]: [Array; 2], device: &Device) -> Layer<3> {
    let (weight, bias) = (tensor::<2>(&weight.transposed(), device), tensor::<1>(&bias, device));
    Box::new(move |x| module::linear(x, weight.clone(), Some(bias.clone())))
}

fn norm(name: &str, width: usize, eps: f64, device: &Device) -> Layer<3> {
    let [weight, bias] = seeded::layer(name, &[width]).map(|array| tensor::<1>(&array, device));
    Box::new(move |x| module::layer_norm(x, weight.clone(), Some(bias.clone()), eps))
}

fn attend([q, k, v]: [Tensor<4>; 3]) -> Tensor<3> {
    join_heads(module::attention(q, k, v, None, None, Default::default()))
}

pub fn minilm(copies: usize, device: &Device) -> Job {
    let words = Array::weight("embeddings.word_embeddings.weight", &[30522, 384]);
    let words = tensor::<2>(&words, device);
    let positions = tensor::<2>(&seeded::bert_positions(128, 384), device).unsqueeze::<3>();
    let mut layers = vec![norm("embeddings.LayerNorm", 384, 1e-12, device)];
    layers.extend((0..6).map(|index| bert_layer(&format!("encoder.layer.{index}"), device)));
    let (tokens, device) = (seeded::token_ids(8 * 128).repeat(copies), device.clone());
    Box::new(move || {
        let x = module::embedding(words.clone(), ids(&tokens, 128, &device)) + positions.clone();
        let mean = layers.iter().fold(x, |x, layer| layer(x)).mean_dim(1);
        read(mean.clone() / mean.square().sum_dim(2).sqrt())
    })
}

fn bert_layer(name: &str, device: &Device) -> Layer<3> {
    let dense = |part: &str, shape: [usize; 2]| {
        linear(seeded::layer(&format!("{name}.{part}.dense"), &shape), device)
    };
    let qkv = linear(seeded::joined_qkv(&format!("{name}.attention.self"), 384), device);
    let out = dense("attention.output", [384, 384]);
    let (up, down) = (dense("intermediate", [1536, 384]), dense("output", [384, 1536]));
    let [norm1, norm2] = ["attention.output", "output"]
        .map(|part| norm(&format!("{name}.{part}.LayerNorm"), 384, 1e-12, device));
    Box::new(move |x| {
        let x = norm1(out(attend(split_heads(qkv(x.clone()), 12))) + x);
        norm2(down(gelu(up(x.clone()))) + x)
    })
}

pub fn distilgpt2(device: &Device) -> Job {
    let words = Array::weight("wte.weight", &[50257, 768]);
    let (head, words) = (tensor::<2>(&words.transposed(), device), tensor::<2>(&words, device));
    let positions = tensor::<2>(&Array::weight("wpe.weight", &[1024, 768]), device);
    let layers: Vec<_> = (0..6).map(|index| gpt2_layer(&format!("h.{index}"), device)).collect();
    let (last_norm, tokens) = (norm("ln_f", 768, 1e-5, device), seeded::token_ids(16));
    Box::new(move || {
        let mut caches: [Cache; 6] = Default::default();
        let mut step = |at: usize| {
            let word = words.clone().narrow(0, tokens[at] as usize, 1);
            let x = (word + positions.clone().narrow(0, at, 1)).unsqueeze::<3>();
            let x = layers.iter().zip(&mut caches).fold(x, |x, (layer, cache)| layer(x, cache));
            module::linear(last_norm(x), head.clone(), None)
        };
        for at in 0..15 {
            step(at).argmax(2).try_into_scalar::<i64>()?;
        }
        read(step(15))
    })
}

fn gpt2_layer(name: &str, device: &Device) -> impl Fn(Tensor<3>, &mut Cache) -> Tensor<3> + use<> {
    let dense = |part: &str, shape: [usize; 2]| {
        linear(seeded::gpt2_layer(&format!("{name}.{part}"), shape), device)
    };
    let (qkv, out) = (dense("attn.c_attn", [2304, 768]), dense("attn.c_proj", [768, 768]));
    let (up, down) = (dense("mlp.c_fc", [3072, 768]), dense("mlp.c_proj", [768, 3072]));
    let [norm1, norm2] = [1, 2].map(|n| norm(&format!("{name}.ln_{n}"), 768, 1e-5, device));
    move |x: Tensor<3>, cache: &mut Cache| {
        let [q, mut k, mut v] = split_heads(qkv(norm1(x.clone())), 12);
        if let Some([keys, values]) = cache.take() {
            (k, v) = (Tensor::cat(vec![keys, k], 2), Tensor::cat(vec![values, v], 2));
        }
        *cache = Some([k.clone(), v.clone()]);
        let x = out(attend([q, k, v])) + x;
        down(gelu_approximate(up(norm2(x.clone())))) + x
    }
}

pub fn resnet18(image: &Array, copies: usize, device: &Device) -> Job {
    let images = tensor::<4>(&Array::joined(&vec![image.clone(); copies]), device);
    let stem = conv(seeded::folded_conv("conv1", "bn1", [64, 3, 7, 7]), 2, device);
    let blocks: Vec<_> = (0..8).map(|index| resnet_block(index, device)).collect();
    let head = linear(seeded::layer("fc", &[1000, 512]), device);
    Box::new(move || {
        let pool = MaxPoolOptions::new([3; 2]).with_stride([2; 2]).with_padding([1; 2]);
        let x = module::max_pool2d(relu(stem(images.clone())), pool);
        let x = blocks.iter().fold(x, |x, block| block(x));
        read(head(module::adaptive_avg_pool2d(x, [1; 2]).reshape([1, copies, 512])))
    })
}

fn conv([filters, bias]: [Array; 2], stride: usize, device: &Device) -> Layer<4> {
    let options = ConvOptions::new([stride; 2], [filters.shape[2] / 2; 2], [1; 2], 1);
    let (filters, bias) = (tensor::<4>(&filters, device), tensor::<1>(&bias, device));
    Box::new(move |x| module::conv2d(x, filters.clone(), Some(bias.clone()), options.clone()))
}

fn resnet_block(index: usize, device: &Device) -> Layer<4> {
    let seeded::ResNetBlock { first, second, shortcut, stride } = seeded::resnet_block(index);
    let (first, second) = (conv(first, stride, device), conv(second, 1, device));
    let shortcut: Layer<4> = match shortcut {
        Some(shortcut) => conv(shortcut, stride, device),
        None => Box::new(|x| x),
    };
    Box::new(move |x| relu(second(relu(first(x.clone()))) + shortcut(x)))
}
