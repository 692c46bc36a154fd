//! Runs the real `situ` command, and its models, against PyTorch's outputs in `../references`.
//!
//! The first run downloads four models into the Hugging Face cache.

mod bench;
mod chat;
mod check;
mod classify;
mod decoder;
mod decoder_costs;
mod embed;
mod general;
mod generate;
mod hub;
mod language;
mod language_hub;
mod mock_hub;
mod settings;
mod smollm2;
mod support;
mod tokenizers;
