//! Modules, optimizers and checkpoints, against the references in `tests/data`.

mod checkpoints;
mod costs;
mod curves;
mod derive;
mod layers;
mod moves;
mod optimizers;
mod replicas;
mod skipping;
mod ties;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use situ::nn::{Embedding, Linear};
use situ::prelude::*;
use situ_tests::*;

type Tensors = BTreeMap<String, Tensor>;

fn in_tests(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// The tensors of `layers.safetensors` whose names start with `prefix`, without it.
fn references(prefix: &str) -> Result<Tensors> {
    let all = situ::files::load(in_tests("data/layers.safetensors"), "cpu")?.into_iter();
    Ok(all.filter_map(|(name, x)| Some((name.strip_prefix(prefix)?.to_string(), x))).collect())
}

/// Each tensor's name, options and elements.
fn snapshot(place: &dyn Place) -> Result<Vec<(String, Options, Vec<f64>)>> {
    let entry = |(name, x): (String, Tensor)| Ok((name, x.options(), values(&x)?));
    place.named_tensors().into_iter().map(entry).collect()
}

fn is_on(place: &dyn Place, device: &Device) -> bool {
    let devices = place.devices();
    !devices.is_empty() && devices.iter().all(|(_, own)| own == device)
}

/// One step down a loss that every parameter has a part in.
fn descend<M: Module>(model: &mut M, optimizer: &mut dyn Optimizer, x: &Tensor) -> Result<()> {
    let gradients = model.forward(x)?.sin()?.sum(..)?.backward()?;
    optimizer.step(model, &gradients)
}

/// A language model whose head is its embedding.
#[derive(Clone, Place)]
struct Tied {
    embedding: Embedding,
    head: Linear,
}

impl Tied {
    fn new(options: &str) -> Result<Tied> {
        let (embedding, mut head) = (Embedding::new(5, 3, options)?, Linear::new(3, 5, options)?);
        head.weight = embedding.weight.clone();
        Ok(Tied { embedding, head })
    }

    #[track_caller]
    fn assert_tied(&self) {
        assert_eq!(self.head.weight.id(), self.embedding.weight.id());
        assert_eq!(self.head.weight.storage_id(), self.embedding.weight.storage_id());
    }
}

impl Module for Tied {
    fn forward(&self, tokens: &Tensor) -> Result<Tensor> {
        self.head.forward(&self.embedding.forward(tokens)?)
    }
}
