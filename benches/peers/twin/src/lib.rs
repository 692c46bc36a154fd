//! What the Rust peers share: the seeded values, and the runner's protocol.

mod array;
pub mod seeded;
mod serve;

pub use array::Array;
pub use serve::{Job, Output, Peer, Request, Result, serve};
