//! BERT, GPT-2 and ResNet for inference, written on Situ's public API alone.
//!
//! This crate is internal to Situ: the `situ` command and the benchmark use it, and it may change
//! in any release. Each model is built from a configuration, which deserialises from the
//! `config.json` of its checkpoint, and from [`Weights`]. Its parameters are frozen, and it
//! moves with `move_to`.

#![forbid(unsafe_code)]

pub mod bert;
mod config;
pub mod gpt2;
pub mod resnet;
mod weights;

pub use config::Activation;
pub use weights::{SEEDED_PERIOD, Weights, seeded_values};

use situ::{Error, ErrorKind, Result};

/// Refuses a configuration or an input unless `condition` holds.
fn require(condition: bool, message: impl FnOnce() -> String) -> Result<()> {
    if condition { Ok(()) } else { Err(Error::new(ErrorKind::Argument, message())) }
}

#[cfg(test)]
mod tests {
    use situ::prelude::*;

    use crate::Weights;
    use crate::gpt2::{Config, Gpt2};

    #[test]
    fn a_loaded_model_is_frozen_holds_its_weights_once_and_moves() -> Result<()> {
        let config = Config { vocab_size: 999, n_embd: 48, n_layer: 2, ..Config::DISTILGPT2 };
        let cpu = Device::cpu();
        let mut model = Gpt2::load(&config, &Weights::seeded(&cpu))?;
        model.sync()?;
        let bytes: usize = model.parameters().iter().map(|(_, weight)| 4 * weight.numel()).sum();
        let stats = cpu.stats();
        assert_eq!(stats.dispatches, 0);
        assert!((stats.peak_bytes as f64) < 1.25 * bytes as f64, "{stats:?} for {bytes} bytes");

        model.move_to("f64")?;
        let (logits, _) = model.start(&[1, 2, 3], 0)?;
        assert_eq!((logits.dtype(), logits.requires_grad()), (DType::F64, false));
        Ok(())
    }
}
