//! Where a model's parameters come from: a checkpoint, or a formula.

use std::path::Path;
use std::sync::LazyLock;

use situ::files::Reader;
use situ::nn::{Embedding, LayerNorm, Linear, Param};
use situ::prelude::*;

/// A source of named f32 tensors on one device.
pub struct Weights {
    /// `None` for seeded weights.
    checkpoint: Option<Reader<'static>>,
    device: Device,
}

impl Weights {
    /// Opens a checkpoint. Only the tensors that a model asks for are loaded.
    pub fn open(path: impl AsRef<Path>, device: &Device) -> Result<Weights> {
        Ok(Weights { checkpoint: Some(Reader::open(path)?), device: device.clone() })
    }

    /// Makes up weights of a trained model's scale, for benchmarks. See [`seeded_values`].
    #[doc(hidden)]
    pub fn seeded(device: &Device) -> Weights {
        Weights { checkpoint: None, device: device.clone() }
    }

    /// The device that the weights go to.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// Whether the checkpoint holds a tensor called `name`.
    pub(crate) fn has(&self, name: &str) -> bool {
        self.checkpoint.as_ref().is_some_and(|checkpoint| stored_name(checkpoint, name).is_ok())
    }

    /// Loads the tensor called `name`, which must have `shape`.
    pub fn get(&self, name: &str, shape: &[usize]) -> Result<Tensor> {
        let Some(checkpoint) = &self.checkpoint else { return self.make_up(name, shape) };
        let tensor = checkpoint.get(&stored_name(checkpoint, name)?, (&self.device, DType::F32))?;
        if tensor.shape() != shape {
            let found = tensor.shape();
            let message = format!("{name} is {found:?}, but config.json implies {shape:?}");
            return Err(Error::new(ErrorKind::Shape, message));
        }
        Ok(tensor)
    }

    fn make_up(&self, name: &str, shape: &[usize]) -> Result<Tensor> {
        let (scale, centre) = match shape {
            [_] if name.ends_with("weight") || name.ends_with("running_var") => (0.1, 1.0),
            [_] => (0.1, 0.0),
            // This keeps the variance of a layer's output near that of its input.
            _ => ((3.0 / shape[1..].iter().product::<usize>() as f32).sqrt(), 0.0),
        };
        let mut values = seeded_values(name, shape.iter().product());
        values.iter_mut().for_each(|value| *value = *value * scale + centre);
        Tensor::from_vec(values, shape)?.to(&self.device)
    }
}

/// Frozen layers.
impl Weights {
    pub(crate) fn linear(&self, name: &str, inputs: usize, outputs: usize) -> Result<Linear> {
        self.linear_with(name, &self.get(&format!("{name}.weight"), &[outputs, inputs])?)
    }

    /// A layer of `weight`, and of the bias that is stored under `name`.
    pub(crate) fn linear_with(&self, name: &str, weight: &Tensor) -> Result<Linear> {
        Linear::from_weights(frozen(weight)?, Some(self.param(name, "bias", &weight.shape()[..1])?))
    }

    pub(crate) fn embedding(&self, name: &str, rows: usize, width: usize) -> Result<Embedding> {
        Embedding::from_weights(self.param(name, "weight", &[rows, width])?)
    }

    pub(crate) fn layer_norm(&self, name: &str, width: usize, eps: f64) -> Result<LayerNorm> {
        let part = |part| self.param(name, part, &[width]);
        Ok(LayerNorm::from_weights(part("weight")?, Some(part("bias")?))?.eps(eps))
    }

    fn param(&self, layer: &str, part: &str, shape: &[usize]) -> Result<Param> {
        frozen(&self.get(&format!("{layer}.{part}"), shape)?)
    }
}

/// A parameter that shares the memory of `value`, and records no gradients.
fn frozen(value: &Tensor) -> Result<Param> {
    let mut param = Param::new(value)?;
    param.move_to("nograd")?;
    Ok(param)
}

/// A frozen parameter that comes from other weights. It is computed now, so that those can be freed.
pub(crate) fn derived(value: &Tensor) -> Result<Param> {
    value.block_until_ready()?;
    frozen(value)
}

/// Finds `name` under a prefix such as `bert.`, or under TensorFlow's names for a layer norm.
fn stored_name(checkpoint: &Reader, name: &str) -> Result<String> {
    let old_name = name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta");
    let is_match = |stored: &&str| {
        let prefix = stored.strip_suffix(name).or(stored.strip_suffix(&old_name));
        prefix.is_some_and(|prefix| prefix.is_empty() || is_model_prefix(prefix))
    };
    let found = checkpoint.names().filter(is_match).min_by_key(|stored| stored.len());
    found.map(str::to_owned).ok_or_else(|| {
        let message = format!("the weights have no {name}; do they belong with this config.json?");
        Error::new(ErrorKind::Format, message)
    })
}

/// A wrapper's prefix ends in a word. `layer1.0.` is a part of the model, with a `conv1` of its own.
fn is_model_prefix(prefix: &str) -> bool {
    prefix.strip_suffix('.').is_some_and(|prefix| prefix.ends_with(char::is_alphabetic))
}

/// After how many [`seeded_values`] repeat. It is a prime, so no two rows of a matrix are equal.
pub const SEEDED_PERIOD: usize = 1_000_003;

/// Returns `count` values in [-1, 1) that depend on `name` alone.
///
/// They cycle through a table, so that a large model is quick to make. `benches/peers/pytorch.py`
/// has the same formula.
pub fn seeded_values(name: &str, count: usize) -> Vec<f32> {
    const PERIOD: u32 = SEEDED_PERIOD as u32;
    static TABLE: LazyLock<Vec<f32>> = LazyLock::new(|| {
        let mix = |x: u32| (x ^ (x >> 16)).wrapping_mul(0x045d_9f3b);
        (0..PERIOD).map(|i| (mix(mix(mix(i))) >> 8) as f32 / (1 << 23) as f32 - 1.0).collect()
    });
    let mut start = name.bytes().fold(0, |hash, byte| (hash * 131 + u32::from(byte)) % PERIOD);
    let mut values = Vec::with_capacity(count);
    while values.len() < count {
        let rest = &TABLE[std::mem::take(&mut start) as usize..];
        values.extend_from_slice(&rest[..rest.len().min(count - values.len())]);
    }
    values
}
