//! Which dtype an op computes in, by PyTorch's rules.

use situ_core::{DType, LEAN, Lane, Result};

use super::operators::{Argument, Operand};
use crate::Tensor;

/// Bools, then integers, then floats, then complex numbers.
fn category(dtype: DType) -> u8 {
    u8::from(dtype != DType::Bool)
        + u8::from(dtype.to_real().is_float())
        + u8::from(dtype.is_complex())
}

/// The smallest dtype that holds both.
pub(crate) fn promote(a: DType, b: DType) -> DType {
    use DType::*;
    match (a, b) {
        (U8, I8) | (I8, U8) => I32,
        (U32, I8 | I32) | (I8 | I32, U32) => I64,
        (F16, BF16) | (BF16, F16) => F32,
        (C64, F64) | (F64, C64) if !LEAN => C128,
        _ => std::cmp::max_by_key(a, b, |&dtype| (category(dtype), dtype.size())),
    }
}

/// Tensors with axes outrank tensors without, which outrank numbers. A lower rank counts only if
/// it is of a higher category.
pub(super) fn result_dtype(a: &Argument, b: &Argument) -> DType {
    let standing = |argument: &Argument| match argument {
        Argument::Tensor(tensor) => (1 + u8::from(tensor.rank() > 0), tensor.dtype()),
        Argument::Scalar(scalar) => (0, scalar.dtype()),
        Argument::Complex(_) => (0, DType::C64),
    };
    let (a, b) = (standing(a), standing(b));
    if a.0 == b.0 {
        return promote(a.1, b.1);
    }
    // A complex number does not change the precision of floats that outrank it.
    let (lower, higher) = if a.0 < b.0 { (a.1, b.1) } else { (b.1, a.1) };
    if lower.is_complex() && higher.is_float() {
        return higher.to_complex();
    }
    std::cmp::max_by_key(a, b, |&(rank, dtype)| (category(dtype), rank)).1
}

/// The dtype of `a + b`, where each is a tensor or a number.
///
/// ```
/// # use situ::prelude::*;
/// assert_eq!(situ::result_type(Tensor::ones([2], "f16")?, 0.5)?, DType::F16);
/// # Ok::<(), Error>(())
/// ```
pub fn result_type(a: impl Operand, b: impl Operand) -> Result<DType> {
    Ok(result_dtype(&a.into_argument()?, &b.into_argument()?))
}

/// `dtype` if it is a float, else f32.
pub(crate) fn floating(dtype: DType) -> DType {
    if dtype.is_float() { dtype } else { DType::F32 }
}

impl Tensor {
    /// The same elements in a dtype that the device is known to have.
    pub(crate) fn converted(&self, dtype: DType) -> Tensor {
        if self.is_complex() || dtype.is_complex() {
            return self.converted_complex(dtype);
        }
        self.with(self.value.cast(dtype))
    }

    /// The same elements in the dtype that they are computed in.
    pub(crate) fn widened(&self) -> Tensor {
        self.with(self.value.cast(Lane::of(self.dtype()).dtype()))
    }

    /// As `widened`, but bools become i32, which every primitive takes.
    pub(super) fn as_numbers(&self) -> Tensor {
        if self.dtype() == DType::Bool { self.converted(DType::I32) } else { self.widened() }
    }

    /// Runs a formula in f32 or f64, so that only its result is rounded to a half type.
    pub(crate) fn in_float(
        &self,
        formula: impl FnOnce(Tensor) -> Result<Tensor>,
    ) -> Result<Tensor> {
        let dtype = floating(self.dtype());
        Ok(formula(self.converted(Lane::of(dtype).dtype()))?.converted(dtype))
    }
}
