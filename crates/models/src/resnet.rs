//! ResNet, with the weight names of timm and torchvision.

use serde::Deserialize;
use situ::nn::{Conv2d, Linear};
use situ::prelude::*;
use situ::{ConvOptions, PoolOptions};

use crate::weights::derived;
use crate::{Activation, Weights, require};

const BATCH_NORM_EPS: f64 = 1e-5;

/// The shape of a ResNet.
#[derive(Clone, Copy, Debug)]
pub struct Config {
    /// The number of blocks in each of the four stages.
    depths: [usize; 4],
    /// The width inside the first stage's bottleneck blocks, or `None` for basic blocks.
    bottleneck: Option<usize>,
    classes: usize,
    /// It follows each convolution but a block's last, and each block.
    pub activation: Activation,
    /// It comes before the classifier.
    pub pool: GlobalPool,
}

/// How each channel's map becomes a feature, as timm names it.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Place)]
#[serde(rename_all = "lowercase")]
pub enum GlobalPool {
    /// The mean.
    Avg,
    /// The largest value.
    Max,
    /// Half way between the two.
    AvgMax,
    /// Both, side by side.
    CatAvgMax,
}

impl GlobalPool {
    fn forward(self, x: &Tensor) -> Result<Tensor> {
        let (mean, max) = (|| x.mean([2, 3]), || x.max([2, 3]));
        match self {
            GlobalPool::Avg => mean(),
            GlobalPool::Max => max(),
            GlobalPool::AvgMax => (mean()? + max()?)? * 0.5,
            GlobalPool::CatAvgMax => Tensor::cat([mean()?, max()?], 1),
        }
    }
}

const ARCHITECTURES: [(&str, [usize; 4], Option<usize>); 8] = [
    ("resnet18", [2, 2, 2, 2], None),
    ("resnet34", [3, 4, 6, 3], None),
    ("resnet26", [2, 2, 2, 2], Some(64)),
    ("resnet50", [3, 4, 6, 3], Some(64)),
    ("resnet101", [3, 4, 23, 3], Some(64)),
    ("resnet152", [3, 8, 36, 3], Some(64)),
    ("wide_resnet50_2", [3, 4, 6, 3], Some(128)),
    ("wide_resnet101_2", [3, 4, 23, 3], Some(128)),
];

impl Config {
    /// Looks up one of timm's architectures, such as `resnet18`.
    pub fn new(architecture: &str, classes: usize) -> Result<Config> {
        let found = ARCHITECTURES.into_iter().find(|(name, ..)| *name == architecture);
        let (_, depths, bottleneck) = found.ok_or_else(|| {
            let known = ARCHITECTURES.map(|(name, ..)| name).join(", ");
            let message = format!("the architecture `{architecture}` is not one of {known}");
            Error::new(ErrorKind::Unsupported, message)
        })?;
        Ok(Config {
            depths,
            bottleneck,
            classes,
            activation: Activation::Relu,
            pool: GlobalPool::Avg,
        })
    }
}

/// An image classifier.
#[derive(Place)]
pub struct ResNet {
    stem: Conv2d,
    blocks: Vec<Block>,
    activation: Activation,
    pool: GlobalPool,
    classifier: Linear,
}

impl ResNet {
    /// Loads the model onto the device of `weights`.
    pub fn load(config: &Config, weights: &Weights) -> Result<ResNet> {
        let stem = conv_norm(weights, ["conv1", "bn1"], [64, 3, 7, 7], 2)?;
        let mut loads = Vec::new();
        let mut channels = 64;
        for (stage, &depth) in config.depths.iter().enumerate() {
            let surplus = format!("layer{}.{depth}.conv1.weight", stage + 1);
            require(!weights.has(&surplus), || {
                format!("the weights have a {surplus}, so they are of a deeper `architecture`")
            })?;
            for index in 0..depth {
                let stride = if stage > 0 && index == 0 { 2 } else { 1 };
                let layers = match config.bottleneck.map(|width| width << stage) {
                    None => vec![(64 << stage, 3, stride), (64 << stage, 3, 1)],
                    Some(width) => vec![(width, 1, 1), (width, 3, stride), (256 << stage, 1, 1)],
                };
                let name = format!("layer{}.{index}", stage + 1);
                let inputs = std::mem::replace(&mut channels, layers[layers.len() - 1].0);
                loads.push(move || Block::load(weights, &name, inputs, &layers, stride));
            }
        }
        // Folding holds a weight twice for a moment, so the largest go while little else is held.
        let mut blocks = loads.iter().rev().map(|load| load()).collect::<Result<Vec<_>>>()?;
        blocks.reverse();
        let Config { activation, pool, classes, .. } = *config;
        let features = if pool == GlobalPool::CatAvgMax { 2 * channels } else { channels };
        let classifier = weights.linear("fc", features, classes)?;
        Ok(ResNet { stem, blocks, activation, pool, classifier })
    }

    /// Returns `[batch, classes]` logits for normalised images of `[batch, 3, height, width]`.
    pub fn forward(&self, images: &Tensor) -> Result<Tensor> {
        let x = self.activation.forward(&self.stem.forward(images)?)?;
        let x = x.max_pool2d([3], PoolOptions::new().stride([2]).padding([1]))?;
        let x = self.blocks.iter().try_fold(x, |x, block| block.forward(&x, self.activation))?;
        self.classifier.forward(&self.pool.forward(&x)?)
    }
}

#[derive(Place)]
struct Block {
    layers: Vec<Conv2d>,
    /// Present where the block changes the shape.
    shortcut: Option<Conv2d>,
}

impl Block {
    /// Each of `plan` is a layer's output channels, kernel size and stride.
    fn load(
        weights: &Weights,
        name: &str,
        inputs: usize,
        plan: &[(usize, usize, usize)],
        stride: usize,
    ) -> Result<Block> {
        let mut layers = Vec::new();
        let mut channels = inputs;
        for (number, &(outputs, size, stride)) in (1..).zip(plan) {
            let names = [format!("{name}.conv{number}"), format!("{name}.bn{number}")];
            layers.push(conv_norm(weights, names, [outputs, channels, size, size], stride)?);
            channels = outputs;
        }
        let shortcut = (stride > 1 || channels != inputs).then(|| {
            let names = [format!("{name}.downsample.0"), format!("{name}.downsample.1")];
            conv_norm(weights, names, [channels, inputs, 1, 1], stride)
        });
        Ok(Block { layers, shortcut: shortcut.transpose()? })
    }

    fn forward(&self, x: &Tensor, activation: Activation) -> Result<Tensor> {
        let mut y = self.layers[0].forward(x)?;
        for layer in &self.layers[1..] {
            y = layer.forward(&activation.forward(&y)?)?;
        }
        activation.forward(&match &self.shortcut {
            Some(shortcut) => (y + shortcut.forward(x)?)?,
            None => (y + x)?,
        })
    }
}

/// Loads a convolution, with the batch norm that follows it folded into its weight and bias.
fn conv_norm(
    weights: &Weights,
    [conv, norm]: [impl std::fmt::Display; 2],
    shape @ [outputs, _, size, _]: [usize; 4],
    stride: usize,
) -> Result<Conv2d> {
    let norm = |part| weights.get(&format!("{norm}.{part}"), &[outputs]);
    let scale = (norm("weight")? / (norm("running_var")? + BATCH_NORM_EPS)?.sqrt()?)?;
    let weight = weights.get(&format!("{conv}.weight"), &shape)?;
    let geometry = ConvOptions::new().stride([stride]).padding([size / 2]);
    let weight = derived(&(weight * scale.reshape([-1, 1, 1, 1])?)?)?;
    let bias = derived(&(norm("bias")? - (norm("running_mean")? * scale)?)?)?;
    Conv2d::from_weights(weight, Some(bias), geometry)
}
