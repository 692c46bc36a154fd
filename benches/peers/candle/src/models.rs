//! The three models.

use candle_core::{Device, Module, Result, Tensor};
use candle_nn::{Conv2d, Conv2dConfig, LayerNorm, Linear};
use twin::{Array, Job, seeded};

use crate::ops::attention;
use crate::{join_heads, read, split_heads, tensor};

/// The keys and values so far.
type Cache = Option<[Tensor; 2]>;

fn linear([weight, bias]: [Array; 2]) -> Result<Linear> {
    Ok(Linear::new(tensor(&weight)?, Some(tensor(&bias)?)))
}

fn norm(name: &str, width: usize, eps: f64) -> Result<LayerNorm> {
    let [weight, bias] = seeded::layer(name, &[width]);
    Ok(LayerNorm::new(tensor(&weight)?, tensor(&bias)?, eps))
}

pub fn minilm(copies: usize) -> twin::Result<Job> {
    let words = tensor(&Array::weight("embeddings.word_embeddings.weight", &[30522, 384]))?;
    let positions = tensor(&seeded::bert_positions(128, 384))?;
    let first_norm = norm("embeddings.LayerNorm", 384, 1e-12)?;
    let layers: Vec<_> = (0..6).map(bert_layer).collect::<Result<_>>()?;
    let tokens = seeded::token_ids(8 * 128).repeat(copies);
    Ok(Box::new(move || {
        let x = words.embedding(&Tensor::new(&tokens[..], &Device::Cpu)?)?;
        let x = x.reshape(((), 128, 384))?.broadcast_add(&positions)?.apply(&first_norm)?;
        let mean = layers.iter().try_fold(x, |x, layer| x.apply(layer))?.mean(1)?;
        read(&mean.broadcast_div(&mean.sqr()?.sum_keepdim(1)?.sqrt()?)?)
    }))
}

fn bert_layer(index: usize) -> Result<impl Module> {
    let name = format!("encoder.layer.{index}");
    let dense = |part: &str, shape: [usize; 2]| {
        linear(seeded::layer(&format!("{name}.{part}.dense"), &shape))
    };
    let qkv = linear(seeded::joined_qkv(&format!("{name}.attention.self"), 384))?;
    let out = dense("attention.output", [384, 384])?;
    let (up, down) = (dense("intermediate", [1536, 384])?, dense("output", [384, 1536])?);
    let norm1 = norm(&format!("{name}.attention.output.LayerNorm"), 384, 1e-12)?;
    let norm2 = norm(&format!("{name}.output.LayerNorm"), 384, 1e-12)?;
    Ok(move |x: &Tensor| -> Result<Tensor> {
        let [q, k, v] = split_heads(&x.apply(&qkv)?, 12)?;
        let x = (join_heads(&attention(&q, &k, &v)?)?.apply(&out)? + x)?.apply(&norm1)?;
        (x.apply(&up)?.gelu_erf()?.apply(&down)? + x)?.apply(&norm2)
    })
}

pub fn distilgpt2() -> twin::Result<Job> {
    let words = tensor(&Array::weight("wte.weight", &[50257, 768]))?;
    let positions = tensor(&Array::weight("wpe.weight", &[1024, 768]))?;
    let layers: Vec<_> = (0..6).map(gpt2_layer).collect::<Result<_>>()?;
    let (last_norm, head) = (norm("ln_f", 768, 1e-5)?, Linear::new(words.clone(), None));
    let tokens = seeded::token_ids(16);
    Ok(Box::new(move || {
        let mut caches: [Cache; 6] = Default::default();
        let mut step = |at: usize| {
            let x = (words.get(tokens[at] as usize)? + positions.get(at)?)?.reshape((1, 1, 768))?;
            let x = layers.iter().zip(&mut caches).try_fold(x, |x, (layer, kv)| layer(&x, kv))?;
            x.apply(&last_norm)?.apply(&head)?.flatten_all()
        };
        for at in 0..15 {
            step(at)?.argmax(0)?.to_scalar::<u32>()?;
        }
        read(&step(15)?)
    }))
}

fn gpt2_layer(index: usize) -> Result<impl Fn(&Tensor, &mut Cache) -> Result<Tensor>> {
    let dense = |part: &str, shape| linear(seeded::gpt2_layer(&format!("h.{index}.{part}"), shape));
    let (qkv, out) = (dense("attn.c_attn", [2304, 768])?, dense("attn.c_proj", [768, 768])?);
    let (up, down) = (dense("mlp.c_fc", [3072, 768])?, dense("mlp.c_proj", [768, 3072])?);
    let norm1 = norm(&format!("h.{index}.ln_1"), 768, 1e-5)?;
    let norm2 = norm(&format!("h.{index}.ln_2"), 768, 1e-5)?;
    Ok(move |x: &Tensor, cache: &mut Cache| -> Result<Tensor> {
        let [q, mut k, mut v] = split_heads(&x.apply(&norm1)?.apply(&qkv)?, 12)?;
        if let Some([keys, values]) = cache.take() {
            (k, v) = (Tensor::cat(&[keys, k], 2)?, Tensor::cat(&[values, v], 2)?);
        }
        let x = (join_heads(&attention(&q, &k, &v)?)?.apply(&out)? + x)?;
        *cache = Some([k, v]);
        x.apply(&norm2)?.apply(&up)?.gelu()?.apply(&down)? + x
    })
}

pub fn resnet18(image: &Array, copies: usize) -> twin::Result<Job> {
    let images = tensor(&Array::joined(&vec![image.clone(); copies]))?;
    let stem = conv(seeded::folded_conv("conv1", "bn1", [64, 3, 7, 7]), 2)?;
    let blocks: Vec<_> = (0..8).map(resnet_block).collect::<Result<_>>()?;
    let head = linear(seeded::layer("fc", &[1000, 512]))?;
    Ok(Box::new(move || {
        // The pool has no padding of its own. After a ReLU, zeros change no maximum.
        let x = images.apply(&stem)?.relu()?.pad_with_zeros(2, 1, 0)?.pad_with_zeros(3, 1, 0)?;
        let x =
            blocks.iter().try_fold(x.max_pool2d_with_stride(3, 2)?, |x, block| x.apply(block))?;
        read(&x.flatten_from(2)?.mean(2)?.apply(&head)?)
    }))
}

fn conv([filters, bias]: [Array; 2], stride: usize) -> Result<Conv2d> {
    let config = Conv2dConfig { stride, padding: filters.shape[2] / 2, ..Default::default() };
    Ok(Conv2d::new(tensor(&filters)?, Some(tensor(&bias)?), config))
}

fn resnet_block(index: usize) -> Result<impl Module> {
    let seeded::ResNetBlock { first, second, shortcut, stride } = seeded::resnet_block(index);
    let (first, second) = (conv(first, stride)?, conv(second, 1)?);
    let shortcut = shortcut.map(|weights| conv(weights, stride)).transpose()?;
    Ok(move |x: &Tensor| -> Result<Tensor> {
        (x.apply(&first)?.relu()?.apply(&second)? + x.apply(&shortcut.as_ref())?)?.relu()
    })
}
