//! Dropout.

use situ_core::{Elementwise, Value, ensure, threefry};

use super::{Mode, Module};
use crate::place::Change;
use crate::{DType, Place, Result, Tensor, Visitor, VisitorMut, site};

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
    replica: Replica,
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
        Ok(Dropout { probability, mode: Mode::default(), replica: Replica(0) })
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
        let key = self.replica.key(x.device().next_key());
        let bits = Value::source(x.value.engine(), Elementwise::Random(key), DType::U32, x.shape());
        // These are the 24 bits of `rand`.
        let is_kept = x.with(bits).shift_right(8)?.ge(self.probability * 2f64.powi(24))?;
        let scale = if self.probability < 1.0 { 1.0 / (1.0 - self.probability) } else { 0.0 };
        is_kept.where_cond(&x * scale, 0.0)
    }
}

/// Which replica of a model a layer is in. Devices with one seed draw alike, but replicas must not.
#[derive(Clone, Copy, Debug)]
struct Replica(u64);

impl Replica {
    fn key(self, drawn: u64) -> u64 {
        if self.0 == 0 { drawn } else { threefry(drawn, self.0) }
    }
}

impl Place for Replica {
    fn visit(&self, _: &mut Visitor<'_>) {}

    fn visit_mut(&mut self, visitor: &mut VisitorMut<'_>) {
        if let Change::Replica(number) = visitor.change {
            self.0 = number;
        }
    }
}
