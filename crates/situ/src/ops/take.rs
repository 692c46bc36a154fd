//! Lookups and scatters that are other forms of `gather` and `scatter`.

use situ_core::{Dims, ReduceOp, Result, ensure};

use super::checks::not_complex;
use super::operators::Argument;
use crate::{Integer, Scalar, Tensor, axes, shape, site};

/// More lookups and scatters. An index that is out of range fails when the result is read.
impl Tensor {
    /// The elements at these row-major positions, in the shape of `index`. A negative one counts
    /// from the end.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// let x = Tensor::new([[1, 2], [3, 4]])?;
    /// assert_eq!(x.take(&Tensor::new([2, -1])?)?.to_vec::<i32>()?, [3, 4]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn take(&self, index: &Tensor) -> Result<Tensor> {
        let [x, index] = site::gather_any("take", [self, index])?;
        let flat = index.wrapped("take", x.numel())?.reshaped(&[index.numel()]);
        Ok(x.reshaped(&[x.numel()]).select("take", 0, &flat)?.reshaped(index.shape()))
    }

    /// As [`gather`](Tensor::gather), but the other axes broadcast, and a negative index counts
    /// from the end.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// let x = Tensor::new([[1, 2], [3, 4]])?;
    /// assert_eq!(x.take_along_dim(&Tensor::new([[-1]])?, 1)?.to_vec::<i32>()?, [2, 4]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn take_along_dim(&self, index: &Tensor, axis: impl Integer) -> Result<Tensor> {
        const OP: &str = "take_along_dim";
        let [x, index] = site::gather_any(OP, [self, index])?;
        let (axis, own, given) = (x.real_axis(OP, axis)?, x.shape(), index.shape());
        let fits = |at: usize| at == axis || own[at] == given[at] || own[at] == 1 || given[at] == 1;
        ensure!(
            own.len() == given.len() && (0..own.len()).all(fits),
            Shape,
            "{OP}: {own:?} and the index {given:?} must broadcast along every axis but {axis}"
        );
        let spread = |x: &Tensor, other: &[usize]| {
            let grows = |at: usize| at != axis && x.shape()[at] == 1;
            let size = |at: usize| if grows(at) { other[at] } else { x.shape()[at] };
            let shape: Dims = (0..x.rank()).map(size).collect();
            shape::check(OP, &shape)?;
            x.broadcast_to(OP, &shape)
        };
        spread(&x, given)?.gathered(OP, axis, &spread(&index.wrapped(OP, own[axis])?, own)?)
    }

    /// As [`index_add`](Tensor::index_add), but the slices of `source` replace.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// let (x, row) = (Tensor::new([[1, 2], [3, 4]])?, Tensor::new([[8, 9]])?);
    /// assert_eq!(x.index_copy(0, &Tensor::new([1])?, &row)?.to_vec::<i32>()?, [1, 2, 8, 9]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn index_copy(
        &self,
        axis: impl Integer,
        index: &Tensor,
        source: &Tensor,
    ) -> Result<Tensor> {
        const OP: &str = "index_copy";
        let [x, index, source] = site::gather_any(OP, [self, index, source])?;
        let axis = axes::one(OP, axis, x.rank())?;
        let index = x.at_least_1d().slice_indices(OP, axis, &index)?;
        source.at_least_1d().require_shape(OP, "source", index.shape())?;
        x.scattered(OP, axis, &index, &source, false)
    }

    /// This tensor with `value` in the slices of `axis` that the vector `index` names. A negative
    /// index counts from the end.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// let x = Tensor::new([[1, 2], [3, 4]])?;
    /// assert_eq!(x.index_fill(1, &Tensor::new([0])?, 9)?.to_vec::<i32>()?, [9, 2, 9, 4]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn index_fill(
        &self,
        axis: impl Integer,
        index: &Tensor,
        value: impl Into<Scalar>,
    ) -> Result<Tensor> {
        const OP: &str = "index_fill";
        let [x, index] = site::gather_any(OP, [self, index])?;
        let axis = axes::one(OP, axis, x.rank())?;
        let index = x.at_least_1d().slice_indices(OP, axis, &index.wrapped(OP, x.size(axis)?)?)?;
        let source =
            x.fitted(OP, Argument::Scalar(value.into()))?.broadcast_to(OP, index.shape())?;
        x.scattered(OP, axis, &index, &source, false)
    }

    /// This tensor with the elements of `source`, one after another, where `mask` is true. The two
    /// broadcast. Nothing waits, so a source that is too short fails when the result is read.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// let x = Tensor::new([1, 0, 3, 0])?;
    /// assert_eq!(x.masked_scatter(&x.eq(0)?, &Tensor::new([8, 9])?)?.to_vec::<i32>()?, [1, 8, 3, 9]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn masked_scatter(&self, mask: &Tensor, source: &Tensor) -> Result<Tensor> {
        const OP: &str = "masked_scatter";
        let [x, mask, source] = site::gather_any(OP, [self, mask, source])?;
        mask.require_bool(OP, "mask")?;
        x.require_same_dtype(OP, &source)?;
        let shape = shape::broadcast(OP, x.shape(), mask.shape())?;
        let (mask, len) = (mask.broadcast_to(OP, &shape)?, shape.iter().product());
        let (dtype, supply) = (x.positions(source.numel().max(len)).dtype(), source.numel());
        let so_far = mask.reshaped(&[len]).converted(dtype).running(ReduceOp::Sum, 0);
        let is_enough = so_far.slice(0, -1..)?.le(supply)?;
        let refusal = "the source has fewer elements than the mask selects";
        let index = so_far.minimum(supply)?.provided(&is_enough, OP, refusal)?;
        // A first element that is never kept lets the count itself be the index, even into nothing.
        let found = source.reshaped(&[supply]).pad([1, 0], 0)?.select(OP, 0, &index)?;
        mask.where_cond(found.reshaped(&shape), x)
    }

    /// `values` in the dtype of this tensor, beside which they are placed if they are one.
    pub(super) fn fitted(&self, op: &str, values: Argument) -> Result<Tensor> {
        let dtype = self.dtype();
        match values {
            Argument::Scalar(value) => {
                value.require_fit(op, dtype)?;
                Ok(self.constant(value, dtype, &[]))
            }
            Argument::Tensor(x) if dtype.is_complex() || !x.is_complex() => Ok(x.converted(dtype)),
            Argument::Complex(z) if dtype.is_complex() => {
                let [re, im] = [z.re, z.im].map(|part| self.constant(part, dtype.to_real(), &[]));
                Ok(re.joined(&im))
            }
            _ => Err(not_complex(op)),
        }
    }
}
