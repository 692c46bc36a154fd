//! New tensors that take after another.

use situ_core::Result;

use super::create::filled;
use crate::{Scalar, Tensor};

/// New tensors with the shape, dtype and device of this one. They need no gradient.
impl Tensor {
    /// Zeros.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// assert_eq!(Tensor::new([3, 4])?.zeros_like()?.to_vec::<i32>()?, [0, 0]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn zeros_like(&self) -> Result<Tensor> {
        self.full_like(0)
    }

    /// Zeros too, as [`empty`](Tensor::empty) gives.
    pub fn empty_like(&self) -> Result<Tensor> {
        self.full_like(0)
    }

    /// Ones.
    pub fn ones_like(&self) -> Result<Tensor> {
        self.full_like(1)
    }

    /// `value` everywhere.
    pub fn full_like(&self, value: impl Into<Scalar>) -> Result<Tensor> {
        filled("full_like", self.shape(), value.into(), self)
    }

    /// Draws of [`rand`](Tensor::rand).
    pub fn rand_like(&self) -> Result<Tensor> {
        Tensor::rand(self.shape(), self)
    }

    /// Draws of [`randn`](Tensor::randn).
    pub fn randn_like(&self) -> Result<Tensor> {
        Tensor::randn(self.shape(), self)
    }
}
