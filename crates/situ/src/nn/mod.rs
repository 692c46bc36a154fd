//! Modules: layers with PyTorch's initialisers and parameter names.
//!
//! ```
//! use situ::{nn::Linear, prelude::*};
//!
//! #[derive(Clone, Place)]
//! struct Mlp { fc1: Linear, fc2: Linear }
//!
//! impl Module for Mlp {
//!     fn forward(&self, x: &Tensor) -> Result<Tensor> {
//!         self.fc2.forward(&self.fc1.forward(x)?.relu()?)
//!     }
//! }
//!
//! let mut model = Mlp { fc1: Linear::new(64, 32, ())?, fc2: Linear::new(32, 10, ())? };
//! model.move_to("gpu")?;
//! assert_eq!(model.forward(&Tensor::ones([8, 64], ())?)?.shape(), [8, 10]);
//! assert_eq!(model.parameters()[1].0, "fc1.bias");
//! # Ok::<(), Error>(())
//! ```
//!
//! A layer's `new` gives it initial values. Its `from_weights` takes parameters that exist, which
//! may be frozen or tied to others, and draws and copies nothing.

mod attention;
mod batch_norm;
mod conv;
mod dropout;
mod kv_cache;
mod linear;
mod lora;
mod norm;
mod param;
mod recurrent;
mod rotary;
mod sampler;
mod sequential;

pub use attention::MultiheadAttention;
pub use batch_norm::{BatchNorm, PlainBatchNorm};
pub use conv::{Conv1d, Conv2d, Conv3d, ConvTranspose1d, ConvTranspose2d, ConvTranspose3d};
pub use dropout::Dropout;
pub use kv_cache::KvCache;
pub use linear::{Embedding, Linear};
pub use lora::Lora;
pub use norm::{GroupNorm, InstanceNorm, LayerNorm, PlainNorm, RmsNorm};
pub use param::Param;
pub use recurrent::{Gru, Lstm};
pub use rotary::{Rotary, Rotation};
pub use sampler::Sampler;
pub use sequential::Sequential;

use crate::place::Change;
use crate::{Place, Result, Tensor, Visitor, VisitorMut};

/// A function of one tensor, with parameters. Anything that is [`Place`] can be trained; this trait
/// is what [`Sequential`] needs.
///
/// ```
/// # use situ::{nn::Linear, prelude::*};
/// #[derive(Place)]
/// struct Residual(Linear);
///
/// impl Module for Residual {
///     fn forward(&self, x: &Tensor) -> Result<Tensor> {
///         x + self.0.forward(x)?.gelu()
///     }
/// }
///
/// let block = Residual(Linear::new(4, 4, ())?);
/// assert_eq!(block.forward(&Tensor::ones([2, 4], ())?)?.shape(), [2, 4]);
/// # Ok::<(), Error>(())
/// ```
pub trait Module: Place {
    /// Applies the module.
    fn forward(&self, x: &Tensor) -> Result<Tensor>;
}

impl<M: Module + ?Sized> Module for Box<M> {
    fn forward(&self, x: &Tensor) -> Result<Tensor> {
        M::forward(self, x)
    }
}

/// A field that follows [`train`](crate::PlaceExt::train) and [`eval`](crate::PlaceExt::eval), for a
/// module that acts differently in the two. It starts in training.
///
/// ```
/// # use situ::{nn::Mode, prelude::*};
/// #[derive(Default, Place)]
/// struct Noise { mode: Mode }
///
/// let mut noise = Noise::default();
/// noise.eval();
/// assert!(!noise.mode.is_training());
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Mode {
    is_evaluating: bool,
}

impl Mode {
    /// Whether the module is in training mode.
    pub fn is_training(self) -> bool {
        !self.is_evaluating
    }
}

impl Place for Mode {
    fn visit(&self, _: &mut Visitor<'_>) {}

    fn visit_mut(&mut self, visitor: &mut VisitorMut<'_>) {
        if let Change::Training(is_training) = visitor.change {
            self.is_evaluating = !is_training;
        }
    }
}
