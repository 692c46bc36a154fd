//! `train_step`. candle's fused softmax and layer norm have no gradient, so it uses the composed ones.

use candle_core::{DType, Device, Module, Result, Tensor, Var};
use candle_nn::ops::{layer_norm_slow, log_softmax, softmax};
use candle_nn::{AdamW, Linear, Optimizer};
use twin::{Array, Job, seeded};

use crate::{join_heads, read, split_heads, tensor};

pub fn train_step(text: &Array, copies: usize) -> twin::Result<Job> {
    let [tokens, next] = seeded::training_tokens(text, copies);
    let tokens = Tensor::new(tokens, &Device::Cpu)?;
    let next = Tensor::new(next, &Device::Cpu)?.unsqueeze(1)?;
    let mut parameters = Parameters(Vec::new());
    let words = parameters.add(&Array::weight("words.weight", &[256; 2]))?;
    let positions = parameters.add(&Array::weight("positions.weight", &[128, 256]))?;
    let layers = [parameters.layer("layers.0")?, parameters.layer("layers.1")?];
    let norm = parameters.norm("norm")?;
    let head = parameters.linear(seeded::layer("head", &[256; 2]))?;
    let mut optimizer = AdamW::new_lr(parameters.0, 3e-4)?;
    let mut step: Job = Box::new(move || {
        let x = words.embedding(&tokens)?.reshape(((), 128, 256))?.broadcast_add(&positions)?;
        let x = layers.iter().try_fold(x, |x, layer| x.apply(layer))?;
        let logits = x.apply(&norm)?.apply(&head)?.flatten_to(1)?;
        let losses = log_softmax(&logits, 1)?.gather(&next, 1)?.neg()?;
        optimizer.backward_step(&losses.mean_all()?)?;
        read(&losses)
    });
    step()?;
    step()?;
    Ok(step)
}

/// Makes layers, and keeps their parameters for the optimizer.
struct Parameters(Vec<Var>);

impl Parameters {
    fn add(&mut self, array: &Array) -> Result<Tensor> {
        let variable = Var::from_tensor(&tensor(array)?)?;
        self.0.push(variable.clone());
        Ok(variable.into_inner())
    }

    fn linear(&mut self, [weight, bias]: [Array; 2]) -> Result<Linear> {
        Ok(Linear::new(self.add(&weight)?, Some(self.add(&bias)?)))
    }

    fn norm(&mut self, name: &str) -> Result<impl Module + use<>> {
        let [weight, bias] = seeded::layer(name, &[256]);
        let (weight, bias) = (self.add(&weight)?, self.add(&bias)?);
        Ok(move |x: &Tensor| layer_norm_slow(x, &weight, &bias, 1e-5))
    }

    fn layer(&mut self, name: &str) -> Result<impl Module + use<>> {
        let [qkv, out, up, down] = seeded::training_layer(name).map(|part| self.linear(part));
        let (qkv, out, up, down) = (qkv?, out?, up?, down?);
        let norm1 = self.norm(&format!("{name}.norm1"))?;
        let norm2 = self.norm(&format!("{name}.norm2"))?;
        let causal = Tensor::tril2(128, DType::F32, &Device::Cpu)?.log()?;
        Ok(move |x: &Tensor| -> Result<Tensor> {
            let [q, k, v] = split_heads(&x.apply(&norm1)?.apply(&qkv)?, 4)?;
            let scores = (q / 8.0)?.matmul(&k.t()?)?.broadcast_add(&causal)?;
            let x = (join_heads(&softmax(&scores, 3)?.matmul(&v)?)?.apply(&out)? + x)?;
            x.apply(&norm2)?.apply(&up)?.gelu_erf()?.apply(&down)? + x
        })
    }
}
