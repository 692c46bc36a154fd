//! BERT, GPT-2 and ResNet for inference, written on Situ's public API alone.
//!
//! This crate is internal to Situ: the `situ` command and the benchmark use it, and it may change
//! in any release. Each model is built from a configuration, which deserialises from the
//! `config.json` of its checkpoint, and from [`Weights`].

pub mod bert;
pub mod gpt2;
mod layers;
pub mod resnet;
mod weights;

pub use layers::Activation;
pub use weights::{Weights, seeded_values};

use situ::{Error, ErrorKind, Result};

/// Refuses a configuration or an input unless `condition` holds.
fn require(condition: bool, message: impl FnOnce() -> String) -> Result<()> {
    if condition { Ok(()) } else { Err(Error::new(ErrorKind::Argument, message())) }
}
