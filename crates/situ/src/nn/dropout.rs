//! Dropout.

use situ_core::ensure;

use super::{Mode, Module};
use crate::{DType, Place, Result, Tensor, site};

/// In training, zeroes elements at random and scales up the rest. In evaluation it does nothing.
///
/// ```
/// # use situ::{nn::Dropout, prelude::*};
/// let y = Dropout::new(0.5)?.forward(&Tensor::ones([100], ())?)?.to_vec::<f32>()?;
/// assert!(y.contains(&0.0) && y.contains(&2.0));
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug, Place)]
pub struct Dropout {
    probability: f64,
    mode: Mode,
}

impl Dropout {
    /// Drops each element with this probability, drawn from the generator of the input's device.
    pub fn new(probability: f64) -> Result<Dropout> {
        let is_valid = (0.0..=1.0).contains(&probability);
        ensure!(
            is_valid,
            Argument,
            "Dropout: the probability must be from 0 to 1, not {probability}"
        );
        Ok(Dropout { probability, mode: Mode::default() })
    }
}

impl Module for Dropout {
    #[track_caller]
    fn forward(&self, x: &Tensor) -> Result<Tensor> {
        if !self.mode.is_training() || self.probability == 0.0 {
            return Ok(x.clone());
        }
        let [x] = site::gather("dropout", [x])?;
        x.require_float("dropout")?;
        let is_kept = Tensor::rand(x.shape(), (&x, DType::F32))?.ge(self.probability)?;
        let scale = if self.probability < 1.0 { 1.0 / (1.0 - self.probability) } else { 0.0 };
        is_kept.where_cond(&x * scale, 0.0)
    }
}
