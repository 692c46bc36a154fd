//! Ops that only change how storage is addressed. They leave a tensor on its device.

use situ_core::{Dims, Layout, Result, bail, ensure};

use crate::shape::{self, Integers};
use crate::{Integer, IntoAxes, IntoIndex, IntoShape, Slice, Tensor, axes};

/// The most tensors that one op returns.
pub(super) const MAX_PARTS: usize = 1 << 24;

/// Views. They share the tensor's storage and copy nothing, unless noted.
impl Tensor {
    /// The same elements in `shape`, where one size may be -1. It copies only if strides cannot
    /// express the result, as after some transposes.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// let batch = 2;
    /// assert_eq!(Tensor::arange(6, ())?.reshape((batch, -1))?.shape(), [2, 3]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn reshape(&self, shape: impl IntoShape) -> Result<Tensor> {
        Ok(self.reshaped(&shape::holding("reshape", self.numel(), &shape.integers())?))
    }

    /// Merges the axes from `first` to `last`, both included, as [`reshape`](Tensor::reshape) does.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// assert_eq!(Tensor::zeros([2, 3, 4], ())?.flatten(1, -1)?.shape(), [2, 12]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn flatten(&self, first: impl Integer, last: impl Integer) -> Result<Tensor> {
        let first = axes::one("flatten", first, self.rank())?;
        let last = axes::one("flatten", last, self.rank())?;
        ensure!(first <= last, Axis, "flatten: the first axis, {first}, is after the last, {last}");
        let mut shape = Dims::from_slice(self.at_least_1d().shape());
        let merged = shape.drain(first..=last).product();
        shape.insert(first, merged);
        Ok(self.reshaped(&shape))
    }

    /// Removes those of `axes` whose size is 1.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// assert_eq!(Tensor::zeros([1, 3, 1], ())?.squeeze(..)?.shape(), [3]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn squeeze(&self, axes: impl IntoAxes) -> Result<Tensor> {
        let mut axes = axes::many("squeeze", &axes, self.rank())?;
        axes.retain(|axis| self.shape()[*axis] == 1);
        Ok(self.without(&axes))
    }

    /// Inserts an axis of size 1, which is `axis` of the result.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// assert_eq!(Tensor::zeros([2, 3], ())?.unsqueeze(-1)?.shape(), [2, 3, 1]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn unsqueeze(&self, axis: impl Integer) -> Result<Tensor> {
        let axis = axes::one("unsqueeze", axis, self.rank() + 1)?;
        let mut shape = Dims::from_slice(self.shape());
        shape.insert(axis, 1);
        shape::check("unsqueeze", &shape)?;
        Ok(self.reshaped(&shape))
    }

    /// Reorders the axes: axis `i` of the result is `axes[i]`.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// assert_eq!(Tensor::zeros([8, 6, 3], ())?.permute([2, 0, 1])?.shape(), [3, 8, 6]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn permute(&self, axes: impl IntoAxes) -> Result<Tensor> {
        let (rank, order) = (self.rank(), axes::many("permute", &axes, self.rank())?);
        ensure!(order.len() == rank, Axis, "permute: {order:?} must name each of the {rank} axes");
        Ok(self.permuted(&order))
    }

    /// Exchanges two axes.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// assert_eq!(Tensor::zeros([2, 3, 4], ())?.transpose(0, 1)?.shape(), [3, 2, 4]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn transpose(&self, a: impl Integer, b: impl Integer) -> Result<Tensor> {
        let (a, b) =
            (axes::one("transpose", a, self.rank())?, axes::one("transpose", b, self.rank())?);
        let swap = |axis| {
            if axis == a {
                b
            } else if axis == b {
                a
            } else {
                axis
            }
        };
        Ok(self.permuted(&(0..self.rank()).map(swap).collect::<Dims>()))
    }

    /// Exchanges the last two axes. A vector or a scalar is unchanged.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// assert_eq!(Tensor::new([[1, 2], [3, 4]])?.t()?.to_vec::<i32>()?, [1, 3, 2, 4]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn t(&self) -> Result<Tensor> {
        if self.rank() < 2 { Ok(self.clone()) } else { self.transpose(-2, -1) }
    }

    /// Repeats axes of size 1, and adds leading ones, to fill `shape`. A size of -1 keeps an axis.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// assert_eq!(Tensor::new([[1], [2]])?.expand([-1, 2])?.to_vec::<i32>()?, [1, 1, 2, 2]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn expand(&self, shape: impl IntoShape) -> Result<Tensor> {
        let mut sizes: Integers = shape.integers();
        for (size, &own) in sizes.iter_mut().rev().zip(self.shape().iter().rev()) {
            if *size == -1 {
                *size = own as i64;
            }
        }
        self.broadcast_to("expand", &shape::exact("expand", &sizes)?)
    }

    /// `length` positions of `axis` from `start`, which may be negative. They must all exist.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// assert_eq!(Tensor::arange(6, ())?.narrow(0, 2, 3)?.to_vec::<i64>()?, [2, 3, 4]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn narrow(
        &self,
        axis: impl Integer,
        start: impl Integer,
        length: impl Integer,
    ) -> Result<Tensor> {
        let axis = self.real_axis("narrow", axis)?;
        let (start, size) = (start.widen(), self.shape()[axis]);
        let length = shape::count("narrow", "the length", length, 0)?;
        let first = usize::try_from(if start < 0 { start + size as i64 } else { start });
        match first {
            Ok(first) if first.saturating_add(length) <= size => Ok(self.part(axis, first, length)),
            _ => bail!(
                Index,
                "narrow: {length} from {start} do not fit in axis {axis} of size {size}"
            ),
        }
    }

    /// A range of `axis`, with the meaning that [`Slice`] describes.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// assert_eq!(Tensor::arange(6, ())?.slice(0, 4..100)?.to_vec::<i64>()?, [4, 5]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn slice(&self, axis: impl Integer, range: impl Into<Slice>) -> Result<Tensor> {
        let axis = self.real_axis("slice", axis)?;
        let (start, len, step) = range.into().resolve("slice", self.shape()[axis])?;
        Ok(self.view(self.value.layout().sliced(axis, start, len, step)))
    }

    /// Indexes the leading axes as PyTorch does: a range keeps its axis, and an integer removes it.
    ///
    /// Tensors of integers broadcast, and pick one element for each of theirs, as a copy. Their axes
    /// take the place of the indexed ones if those are neighbours, and else come first. A tensor of
    /// bools covers as many axes as it has, and picks where it is true, so it waits for the device.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// let x = Tensor::arange(12, ())?.reshape([2, 6])?;
    /// assert_eq!(x.i((.., 2..5))?.shape(), [2, 3]);
    /// assert_eq!(x.i((-1, ..2))?.to_vec::<i64>()?, [6, 7]);
    /// assert_eq!(x.i((1, &Tensor::new([0, -1])?))?.to_vec::<i64>()?, [6, 11]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn i(&self, index: impl IntoIndex) -> Result<Tensor> {
        self.indexed("i", index.selections())
    }

    /// Cuts `axis` into parts of `size`. The last may be shorter.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// let parts = Tensor::arange(5, ())?.split(2, 0)?;
    /// assert_eq!(parts.iter().map(Tensor::numel).collect::<Vec<_>>(), [2, 2, 1]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn split(&self, size: impl Integer, axis: impl Integer) -> Result<Vec<Tensor>> {
        let axis = self.real_axis("split", axis)?;
        let total = self.shape()[axis];
        let size = shape::count("split", "the size", size, total.min(1))?.max(1);
        let starts = (0..total.max(1)).step_by(size);
        let parts = starts.len();
        ensure!(
            parts <= MAX_PARTS,
            Argument,
            "split: {parts} parts are past the limit of {MAX_PARTS}"
        );
        Ok(starts.map(|start| self.part(axis, start, size.min(total - start))).collect())
    }

    /// Cuts `axis` into parts of these sizes, which must add up to its own.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// let parts = Tensor::arange(5, ())?.split_with_sizes([1, 4], 0)?;
    /// assert_eq!(parts[1].to_vec::<i64>()?, [1, 2, 3, 4]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn split_with_sizes(
        &self,
        sizes: impl IntoShape,
        axis: impl Integer,
    ) -> Result<Vec<Tensor>> {
        let (sizes, axis) = (sizes.integers(), self.real_axis("split_with_sizes", axis)?);
        let total = self.shape()[axis];
        let sum: i128 = sizes.iter().map(|&size| i128::from(size)).sum();
        ensure!(
            sum == total as i128 && sizes.iter().all(|&size| size >= 0),
            Shape,
            "split_with_sizes: {sizes:?} are not parts of axis {axis} of size {total}"
        );
        let mut end = 0;
        let next = |&size: &i64| {
            end += size as usize;
            self.part(axis, end - size as usize, size as usize)
        };
        Ok(sizes.iter().map(next).collect())
    }

    /// Cuts `axis` into at most `chunks` equal parts. The last may be shorter.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// let parts = Tensor::arange(5, ())?.chunk(2, 0)?;
    /// assert_eq!(parts.iter().map(Tensor::numel).collect::<Vec<_>>(), [3, 2]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn chunk(&self, chunks: impl Integer, axis: impl Integer) -> Result<Vec<Tensor>> {
        let chunks = shape::count("chunk", "the number of chunks", chunks, 1)?;
        ensure!(
            chunks <= MAX_PARTS,
            Argument,
            "chunk: {chunks} parts are past the limit of {MAX_PARTS}"
        );
        let axis = self.real_axis("chunk", axis)?;
        match self.shape()[axis] {
            0 => Ok(vec![self.clone(); chunks]),
            size => self.split(size.div_ceil(chunks), axis),
        }
    }
}

/// The same, for arguments that are known to be valid.
impl Tensor {
    pub(crate) fn reshaped(&self, shape: &[usize]) -> Tensor {
        match self.is_complex() {
            true => self.with(self.value.reshaped(&shape::stored(shape, self.dtype()))),
            false => self.with(self.value.reshaped(shape)),
        }
    }

    pub(crate) fn permuted(&self, order: &[usize]) -> Tensor {
        self.element_view(self.value.layout().permuted(order))
    }

    pub(crate) fn part(&self, axis: usize, start: usize, len: usize) -> Tensor {
        self.view(self.value.layout().sliced(axis, start, len, 1))
    }

    /// Drops axes of size 1.
    pub(crate) fn without(&self, axes: &[usize]) -> Tensor {
        let layout = self.value.layout();
        let kept = layout.axes().enumerate().filter(|(axis, _)| !axes.contains(axis));
        let (shape, strides) = kept.map(|(_, axis)| axis).unzip();
        self.view(Layout { shape, strides, offset: layout.offset })
    }

    /// A scalar as a vector of one element, so that it has the axis 0 that it accepts.
    pub(crate) fn at_least_1d(&self) -> Tensor {
        if self.rank() == 0 { self.reshaped(&[1]) } else { self.clone() }
    }

    /// A vector laid along `axis` of a tensor of this rank, for broadcasting.
    pub(crate) fn along(&self, axis: usize, rank: usize) -> Tensor {
        let size = |other| if other == axis { self.numel() } else { 1 };
        self.reshaped(&(0..rank).map(size).collect::<Dims>())
    }

    pub(crate) fn broadcast_to(&self, op: &str, shape: &[usize]) -> Result<Tensor> {
        let own = self.shape();
        let layout = match self.is_complex() {
            true => self.value.layout().broadcast(&shape::stored(shape, self.dtype())),
            false => self.value.layout().broadcast(shape),
        };
        match layout {
            Some(layout) => Ok(self.view(layout)),
            None => {
                bail!(Shape, "{op}: {own:?} does not broadcast to {shape:?}; only a 1 can grow")
            }
        }
    }
}
