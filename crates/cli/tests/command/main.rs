//! Runs the real `situ` command, and its models, against PyTorch's outputs in `../references`.
//!
//! The first run downloads three models into the Hugging Face cache.

mod bench;
mod check;
mod classify;
mod embed;
mod general;
mod generate;
mod hub;
mod mock_hub;
mod settings;
mod support;
