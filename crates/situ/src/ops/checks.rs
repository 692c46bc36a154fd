//! The checks that several ops make of their arguments.

use situ_core::{DType, Error, IndexedAxis, Primitive, Result, Value, ensure, error};

use crate::{Integer, Tensor, axes};

impl Tensor {
    /// An axis of a tensor that must have one.
    pub(crate) fn real_axis(&self, op: &str, axis: impl Integer) -> Result<usize> {
        ensure!(self.rank() > 0, Shape, "{op}: a scalar has no axes; reshape it to [1]");
        axes::one(op, axis, self.rank())
    }

    pub(crate) fn require_rank(&self, op: &str, role: &str, axes: &[&str]) -> Result<()> {
        let (shape, fits) = (self.shape(), self.rank() == axes.len());
        ensure!(fits, Shape, "{op}: the {role} is {shape:?}, not [{}]", axes.join(", "));
        Ok(())
    }

    pub(crate) fn require_shape(&self, op: &str, role: &str, wanted: &[usize]) -> Result<()> {
        let shape = self.shape();
        ensure!(shape == wanted, Shape, "{op}: the {role} is {shape:?}, but must be {wanted:?}");
        Ok(())
    }

    pub(crate) fn require_images(&self, op: &str) -> Result<()> {
        self.require_rank(op, "input", &["batch", "channels", "height", "width"])
    }

    pub(crate) fn require_float(&self, op: &str) -> Result<()> {
        let dtype = self.dtype();
        ensure!(dtype.is_float(), DType, "{op}: {dtype} is not a float dtype; use `.to(\"f32\")`");
        Ok(())
    }

    #[inline]
    pub(crate) fn require_real(&self, op: &str) -> Result<()> {
        if self.is_complex() { Err(not_complex(op)) } else { Ok(()) }
    }

    /// This tensor, which fails when it is read unless `holds` is true throughout. Nothing waits.
    pub(crate) fn provided(
        &self,
        holds: &Tensor,
        op: &'static str,
        refusal: &'static str,
    ) -> Result<Tensor> {
        let (pairs, indexed) =
            (self.pairs(), IndexedAxis { op, size: 1, stride: 0, refusal: Some(refusal) });
        let index = holds.all(..)?.logical_not()?.converted(DType::I32).reshaped(&[1]);
        let one = pairs.constant(1, pairs.dtype(), &[1]);
        let one =
            Value::apply(Primitive::Gather(indexed), &[&one.value, &index.value], one.dtype(), &[]);
        Ok((&pairs * pairs.with(one))?.paired(self.is_complex()))
    }

    pub(crate) fn require_bool(&self, op: &str, role: &str) -> Result<()> {
        let dtype = self.dtype();
        ensure!(dtype == DType::Bool, DType, "{op}: the {role} is {dtype}, not bool; try `.ne(0)`");
        Ok(())
    }

    pub(crate) fn require_same_dtype(&self, op: &str, other: &Tensor) -> Result<()> {
        let (a, b) = (self.dtype(), other.dtype());
        ensure!(
            a == b,
            DType,
            "{op}: {a} and {b} must be one dtype; convert one with `.to(dtype)`"
        );
        Ok(())
    }
}

pub(crate) fn check_eps(op: &str, eps: f64) -> Result<()> {
    ensure!(eps >= 0.0, Argument, "{op}: eps is {eps}; it must be 0 or more");
    Ok(())
}

pub(super) fn not_complex(op: &str) -> Error {
    error!(DType, "{op}: it takes no complex numbers; use `real`, `abs` or `view_as_real`")
}
