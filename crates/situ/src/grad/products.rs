//! The derivatives of matmul and convolution.

use situ_core::{Convolution, Result};

use super::Step;
use crate::Tensor;

const OP: &str = "backward";

impl Step<'_> {
    pub(super) fn matmul(&self, input: usize) -> Result<Tensor> {
        let [a, b] = [0, 1].map(|i| &self.record.inputs[i].layout);
        let rank = a.rank();
        let other = self.input(1 - input)?.t()?;
        let shape = [&a.shape[..rank - 1], &b.shape[rank - 1..]].concat();
        // The gradient of f32 rows keeps its digits, though their weight is a half.
        let is_mixed = self.record.inputs[input].tape.iter().any(|x| x.dtype != other.dtype());
        let g = self.g.reshaped(&shape);
        let g = if is_mixed { g } else { g.converted(other.dtype()) };
        let (left, right, own) = if input == 0 { (g, other, a) } else { (other, g, b) };
        // The gradient is made in its operand's order in memory, so that it needs no copy.
        match own.strides[rank - 2] < own.strides[rank - 1] {
            true => right.t()?.product(OP, &left.t()?)?.t(),
            false => left.product(OP, &right),
        }
    }

    pub(super) fn conv(&self, geometry: Convolution, input: usize) -> Result<Tensor> {
        let other = self.input(1 - input)?;
        let g = self.g.converted(other.dtype());
        let g = if geometry.channels_last { g.permuted(&[0, 3, 1, 2]) } else { g };
        let own = &self.record.inputs[input].layout.shape;
        let output = [own[2], own[3]];
        match input {
            0 => g.deconvolved(OP, &other, Convolution { output, ..geometry }),
            _ => other.weight_gradient(&g, Convolution { output, ..geometry }),
        }
    }

    /// The gradient of a weight's gradient is shaped like a weight, and so acts as one.
    pub(super) fn conv_weights(&self, geometry: Convolution, input: usize) -> Result<Tensor> {
        let other = self.input(1 - input)?;
        let weight = self.g.converted(other.dtype());
        let own = &self.record.inputs[input].layout.shape;
        let geometry = Convolution { output: [own[2], own[3]], ..geometry };
        match input {
            0 => other.deconvolved(OP, &weight, geometry),
            _ => other.convolved(OP, &weight, geometry),
        }
    }
}
