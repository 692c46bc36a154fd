//! A seeded input, which the host can index without holding all of it.

use situ::prelude::*;
use situ_models::{SEEDED_PERIOD, seeded_values};

/// [`seeded_values`] in a shape.
pub struct Input {
    pub(super) shape: Vec<usize>,
    /// The values up to where they repeat.
    period: Vec<f32>,
}

impl Input {
    /// The values that belong to `name`.
    pub fn new(name: &str, shape: &[usize]) -> Input {
        let count = shape.iter().product::<usize>().min(SEEDED_PERIOD);
        Input { shape: shape.into(), period: seeded_values(name, count) }
    }

    pub(super) fn count(&self) -> usize {
        self.shape.iter().product()
    }

    /// The size of an axis, counted from the last, which is 0.
    pub(super) fn inner(&self, axis: usize) -> usize {
        self.shape[self.shape.len() - 1 - axis]
    }

    pub(super) fn at(&self, index: usize) -> f64 {
        self.period[index % SEEDED_PERIOD].into()
    }

    /// The run of the last axis that holds `index`.
    pub(super) fn row(&self, index: usize) -> impl Iterator<Item = f64> {
        let (width, first) = (self.inner(0), index - index % self.inner(0));
        (first..first + width).map(|index| self.at(index))
    }

    /// One column of a matrix.
    pub(super) fn column(&self, column: usize) -> impl Iterator<Item = f64> {
        (column..self.count()).step_by(self.inner(0)).map(|index| self.at(index))
    }

    /// An element of a matrix's transpose.
    pub(super) fn transposed_at(&self, index: usize) -> f64 {
        self.at(index % self.inner(1) * self.inner(0) + index / self.inner(1))
    }

    pub(super) fn sum(&self) -> f64 {
        let sum_of = |count: usize| (0..count).map(|index| self.at(index)).sum::<f64>();
        let (periods, rest) = (self.count() / self.period.len(), self.count() % self.period.len());
        periods as f64 * sum_of(self.period.len()) + sum_of(rest)
    }

    /// Every element.
    pub fn values(&self) -> Vec<f32> {
        let mut values = self.period.repeat(self.count().div_ceil(self.period.len()));
        values.truncate(self.count());
        values
    }

    /// The finished tensor. The device repeats the values, so that a gigabyte is quick to make.
    pub fn upload(&self, dtype: DType, device: &Device) -> Result<Tensor> {
        let (bytes, period) = (bytemuck::cast_slice(&self.period), self.period.len());
        let mut tensor = Tensor::from_bytes(bytes, DType::F32, [period], device)?;
        if self.count() > period {
            let repeated = tensor.repeat([self.count().div_ceil(period)])?;
            tensor = repeated.narrow(0, 0, self.count())?.copy_to(dtype)?;
        }
        let tensor = tensor.to(dtype)?.reshape(&self.shape[..])?;
        tensor.block_until_ready()?;
        Ok(tensor)
    }
}
