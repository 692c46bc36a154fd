//! Pretrained models, written on Situ's public API alone.
//!
//! | To | See |
//! |---|---|
//! | Talk with a language model | `Chat` and `LanguageModel` |
//! | Work with its tokens and logits, or copy and change it | [`decoder`] |
//! | Fine-tune it | [`decoder::Decoder::add_adapters`] |
//! | Download one | `hub` |
//! | Run BERT, GPT-2 or ResNet | [`bert`], [`gpt2`], [`resnet`], and their [`Weights`] |
//!
//! | Cargo feature | Adds |
//! |---|---|
//! | `tokenizers` | `Tokenizer` and `LanguageModel`. |
//! | `chat` | Those, with `Chat` and chat templates. |
//! | `hub` | Downloads from the Hugging Face Hub. |
//!
//! Every model's weights are frozen, and it moves with `move_to`.

#![forbid(unsafe_code)]

pub mod bert;
#[cfg(feature = "chat")]
mod chat;
mod config;
pub mod decoder;
pub mod gpt2;
#[cfg(feature = "hub")]
pub mod hub;
#[cfg(feature = "tokenizers")]
mod language;
pub mod resnet;
#[cfg(feature = "tokenizers")]
mod tokenizer;
mod weights;

#[cfg(feature = "chat")]
pub use chat::{Chat, Ending, Message, Reply, Template};
pub use config::Activation;
#[cfg(feature = "tokenizers")]
pub use language::LanguageModel;
#[cfg(feature = "tokenizers")]
pub use tokenizer::{TextStream, Tokenizer};
pub use weights::Weights;
#[doc(hidden)]
pub use weights::{SEEDED_PERIOD, seeded_values};

use situ::{Error, ErrorKind, Result};

/// An [`Error`] of this kind, with a formatted message.
macro_rules! error {
    ($kind:ident, $($message:tt)+) => {
        situ::Error::new(situ::ErrorKind::$kind, format!($($message)+))
    };
}
use error;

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
