//! Runs ONNX models with [Situ](situ), on any GPU or the CPU.
//!
//! ```no_run
//! use situ::prelude::*;
//!
//! let model = situ_onnx::Model::load("resnet18.onnx", "gpu")?;
//! let outputs = model.run([("x", Tensor::randn([1, 3, 224, 224], "gpu")?)])?;
//! assert_eq!(outputs["logits"].shape(), [1, 1000]);
//! # Ok::<(), Error>(())
//! ```
//!
//! Each node becomes Situ's own ops, so a model is fused like any other program, and has gradients.
//! What is not supported is refused when the model is loaded.

#![forbid(unsafe_code)]

/// Returns an error of this kind.
macro_rules! bail {
    ($kind:ident, $($message:tt)+) => {
        return Err(situ::Error::new(situ::ErrorKind::$kind, format!($($message)+)))
    };
}

/// Returns an error of this kind unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($error:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            bail!($($error)+);
        }
    };
}

mod graph;
mod host;
mod load;
mod model;
mod ops;
mod optimize;
mod port;
mod run;
mod weights;

pub use load::tensor_from_bytes;
pub use model::Model;
pub use port::{Dim, Port};

/// `error`, with what was being done in front of its message.
fn within(context: impl std::fmt::Display, error: &situ::Error) -> situ::Error {
    situ::Error::new(error.kind(), format!("{context}: {error}"))
}
