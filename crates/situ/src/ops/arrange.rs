//! More ways to view, repeat and line up elements.

use std::borrow::Borrow;

use situ_core::{DType, Dims, ReduceOp, Result, Waiting, block_on, ensure};

use super::views::MAX_PARTS;
use crate::{Integer, IntoAxes, IntoShape, Tensor, axes, shape, site};

/// More views.
impl Tensor {
    /// Moves the axes `source` to the places `destination`. The others keep their order.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// assert_eq!(Tensor::zeros([3, 8, 6], ())?.movedim(0, -1)?.shape(), [8, 6, 3]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn movedim(&self, source: impl IntoAxes, destination: impl IntoAxes) -> Result<Tensor> {
        let from = axes::many("movedim", &source, self.rank())?;
        let to = axes::many("movedim", &destination, self.rank())?;
        ensure!(from.len() == to.len(), Argument, "movedim: {from:?} and {to:?} must pair up");
        let mut others = (0..self.rank()).filter(|axis| !from.contains(axis));
        let axis_at = |place| match to.iter().position(|&to| to == place) {
            Some(pair) => Some(from[pair]),
            None => others.next(),
        };
        Ok(self.permuted(&(0..self.rank()).filter_map(axis_at).collect::<Dims>()))
    }

    /// Splits `axis` into axes of these sizes, of which one may be -1.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// assert_eq!(Tensor::zeros([5, 12], ())?.unflatten(-1, [3, -1])?.shape(), [5, 3, 4]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn unflatten(&self, axis: impl Integer, sizes: impl IntoShape) -> Result<Tensor> {
        let (axis, own) = (self.real_axis("unflatten", axis)?, self.shape());
        let parts = shape::holding("unflatten", own[axis], &sizes.integers())?;
        let shape = [&own[..axis], &parts, &own[axis + 1..]].concat();
        shape::check("unflatten", &shape)?;
        Ok(self.reshaped(&shape))
    }

    /// Each slice of `axis`, without that axis. It undoes [`stack`](Tensor::stack).
    ///
    /// ```
    /// # use situ::prelude::*;
    /// let columns = Tensor::new([[1, 2], [3, 4]])?.unbind(1)?;
    /// assert_eq!(columns[1].to_vec::<i32>()?, [2, 4]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn unbind(&self, axis: impl Integer) -> Result<Vec<Tensor>> {
        let axis = self.real_axis("unbind", axis)?;
        let parts = require_few("unbind", self.shape()[axis])?;
        Ok((0..parts).map(|at| self.part(axis, at, 1).without(&[axis])).collect())
    }

    /// Cuts `axis` into exactly `parts`, as NumPy's `array_split` does. The first ones may be
    /// longer by one.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// let parts = Tensor::arange(7, ())?.tensor_split(3, 0)?;
    /// assert_eq!(parts.iter().map(Tensor::numel).collect::<Vec<_>>(), [3, 2, 2]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn tensor_split(&self, parts: impl Integer, axis: impl Integer) -> Result<Vec<Tensor>> {
        const OP: &str = "tensor_split";
        let parts = require_few(OP, shape::count(OP, "the number of parts", parts, 1)?)?;
        let axis = self.real_axis(OP, axis)?;
        let (least, longer) = (self.shape()[axis] / parts, self.shape()[axis] % parts);
        let part =
            |n: usize| self.part(axis, n * least + n.min(longer), least + usize::from(n < longer));
        Ok((0..parts).map(part).collect())
    }

    /// Each tensor, expanded to the shape that they all broadcast to.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// let both = Tensor::broadcast_tensors([Tensor::new([[1], [2]])?, Tensor::new([3, 4])?])?;
    /// assert_eq!(both[1].to_vec::<i32>()?, [3, 4, 3, 4]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn broadcast_tensors(
        tensors: impl IntoIterator<Item: Borrow<Tensor>>,
    ) -> Result<Vec<Tensor>> {
        expanded_alike(
            "broadcast_tensors",
            tensors.into_iter().map(|x| x.borrow().clone()).collect(),
        )
    }

    /// The coordinates of a grid that has one of the vectors along each axis. With an `indexing` of
    /// `"ij"` the axes are in the vectors' order, and `"xy"` exchanges the first two.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// let grid = Tensor::meshgrid([Tensor::new([1, 2])?, Tensor::new([7, 8, 9])?], "ij")?;
    /// assert_eq!(grid[0].to_vec::<i32>()?, [1, 1, 1, 2, 2, 2]);
    /// assert_eq!(grid[1].to_vec::<i32>()?, [7, 8, 9, 7, 8, 9]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn meshgrid(
        vectors: impl IntoIterator<Item: Borrow<Tensor>>,
        indexing: &str,
    ) -> Result<Vec<Tensor>> {
        let is_known = matches!(indexing, "ij" | "xy");
        ensure!(is_known, Argument, "meshgrid: the indexing is {indexing:?}, not \"ij\" or \"xy\"");
        let vectors: Vec<Tensor> = vectors.into_iter().map(|x| x.borrow().at_least_1d()).collect();
        shape::check("meshgrid", &vectors.iter().map(Tensor::numel).collect::<Dims>())?;
        let swaps = indexing == "xy" && vectors.len() > 1;
        let laid = |(axis, vector): (usize, &Tensor)| {
            vector.require_rank("meshgrid", "input", &["length"])?;
            Ok(vector.along(if swaps && axis < 2 { 1 - axis } else { axis }, vectors.len()))
        };
        expanded_alike("meshgrid", vectors.iter().enumerate().map(laid).collect::<Result<_>>()?)
    }
}

/// More copies.
impl Tensor {
    /// Joins matrices side by side, along axis 1, or vectors end to end.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// let x = Tensor::zeros([2, 3], ())?;
    /// assert_eq!(Tensor::hstack([&x, &x])?.shape(), [2, 6]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn hstack(tensors: impl IntoIterator<Item: Borrow<Tensor>>) -> Result<Tensor> {
        let parts: Vec<_> = tensors.into_iter().map(|x| x.borrow().at_least_1d()).collect();
        let axis = parts.first().map_or(0, |first| first.rank().min(2) - 1);
        Tensor::joined_along("hstack", parts, axis)
    }

    /// Joins matrices one below another, along axis 0. A vector is one row.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// let x = Tensor::zeros([2, 3], ())?;
    /// assert_eq!(Tensor::vstack([&x, &x.i(0)?])?.shape(), [3, 3]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn vstack(tensors: impl IntoIterator<Item: Borrow<Tensor>>) -> Result<Tensor> {
        let rows = |x: &Tensor| if x.rank() < 2 { x.along(1, 2) } else { x.clone() };
        Tensor::joined_along("vstack", tensors.into_iter().map(|x| rows(x.borrow())), 0)
    }

    /// As [`repeat`](Tensor::repeat), but leading axes that `repeats` leave out stay as they are.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// assert_eq!(Tensor::zeros([2, 3], ())?.tile(2)?.shape(), [2, 6]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn tile(&self, repeats: impl IntoShape) -> Result<Tensor> {
        let mut repeats = repeats.integers();
        repeats.insert_many(0, (repeats.len()..self.rank()).map(|_| 1));
        self.tiled("tile", &repeats)
    }

    /// Each slice of `axis`, `repeats` times in a row.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// assert_eq!(Tensor::new([1, 2])?.repeat_interleave(2, 0)?.to_vec::<i32>()?, [1, 1, 2, 2]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn repeat_interleave(&self, repeats: impl Integer, axis: impl Integer) -> Result<Tensor> {
        const OP: &str = "repeat_interleave";
        let x = site::gather_any(OP, [self])?[0].at_least_1d();
        let (axis, repeats) = (x.real_axis(OP, axis)?, shape::count(OP, "repeats", repeats, 0)?);
        let (mut spread, mut shape) = (x.element_layout(), Dims::from_slice(x.shape()));
        shape[axis] = shape[axis].saturating_mul(repeats);
        shape::check(OP, &shape)?;
        spread.shape.insert(axis + 1, if x.numel() == 0 { 0 } else { repeats });
        spread.strides.insert(axis + 1, 0);
        Ok(x.element_view(spread).reshaped(&shape))
    }

    /// As [`repeat_interleave`](Tensor::repeat_interleave), with a count for each slice.
    ///
    /// The shape depends on the counts, so this waits for the device.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// let (x, counts) = (Tensor::new([7, 8, 9])?, Tensor::new([2, 0, 1])?);
    /// assert_eq!(x.repeat_interleave_by(&counts, 0)?.to_vec::<i32>()?, [7, 7, 9]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn repeat_interleave_by(&self, counts: &Tensor, axis: impl Integer) -> Result<Tensor> {
        let placed = site::gather_any(REPEAT_BY, [self, counts])?;
        block_on("repeat_interleave_by_async", repeated(placed, axis.widen(), Waiting::Blocking))
    }

    /// As [`repeat_interleave_by`](Tensor::repeat_interleave_by), without blocking.
    #[track_caller]
    pub fn repeat_interleave_by_async<A: Integer>(
        &self,
        counts: &Tensor,
        axis: A,
    ) -> impl Future<Output = Result<Tensor>> + use<A> {
        let (placed, axis) = (site::gather_any(REPEAT_BY, [self, counts]), axis.widen());
        async move { repeated(placed?, axis, Waiting::Async).await }
    }

    /// Turns the plane of two axes by `k` right angles, from the first axis towards the second.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// assert_eq!(Tensor::new([[1, 2], [3, 4]])?.rot90(1, [0, 1])?.to_vec::<i32>()?, [2, 4, 1, 3]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn rot90(&self, k: impl Integer, axes: impl IntoAxes) -> Result<Tensor> {
        let [x] = site::gather_any("rot90", [self])?;
        let axes = axes::many("rot90", &axes, x.rank())?;
        ensure!(axes.len() == 2, Axis, "rot90: it takes two axes, not {axes:?}");
        match k.widen().rem_euclid(4) {
            0 => Ok(x),
            2 => x.flip(&axes[..]),
            turns => x.flip(axes[usize::from(turns == 1)])?.transpose(axes[0], axes[1]),
        }
    }

    /// Each element of `axis` less the one before it, and that `n` times over. Bools give where
    /// they change.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// assert_eq!(Tensor::new([1, 4, 9, 16])?.diff(1, -1)?.to_vec::<i32>()?, [3, 5, 7]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn diff(&self, n: impl Integer, axis: impl Integer) -> Result<Tensor> {
        let [x] = site::gather_any("diff", [self])?;
        let (axis, n) = (x.real_axis("diff", axis)?, shape::count("diff", "n", n, 0)?);
        let left = x.shape()[axis].saturating_sub(n);
        if left == 0 || x.numel() == 0 {
            return Ok(x.part(axis, 0, left));
        }
        (left..left + n).rev().try_fold(x, |x, len| {
            let (later, earlier) = (x.part(axis, 1, len), x.part(axis, 0, len));
            if x.dtype() == DType::Bool { later ^ earlier } else { later - earlier }
        })
    }
}

const REPEAT_BY: &str = "repeat_interleave_by";

async fn repeated([x, counts]: [Tensor; 2], axis: i64, waiting: Waiting) -> Result<Tensor> {
    let (source, dtype) = (x.at_least_1d().held_in_place(), counts.dtype());
    let axis = source.real_axis(REPEAT_BY, axis)?;
    let len = source.shape()[axis];
    ensure!(dtype.is_integer(), DType, "{REPEAT_BY}: the counts are {dtype}; use `.to(\"i64\")`");
    let counts = counts.held_in_place().broadcast_to(REPEAT_BY, &[len])?;
    if len == 0 {
        return Ok(x);
    }
    let ends = counts.cumsum(0)?;
    // With no count below zero, only an overflow takes an end there.
    let total = ends.part(0, len - 1, 1).masked_fill(&ends.lt(0)?.any(0)?, i64::MAX)?;
    let total: i64 = total.masked_fill(&counts.lt(0)?.any(0)?, -1)?.only_element(waiting).await?;
    ensure!(total >= 0, Argument, "{REPEAT_BY}: a count is negative");
    let total = shape::exact(REPEAT_BY, &[total])?[0];
    // An element comes from the slice whose number is that of the runs which ended before it.
    let dtype = source.positions(len).dtype();
    let (none, ones) = (source.constant(0, dtype, &[total + 1]), source.constant(1, dtype, &[len]));
    let ended = none.scattered(REPEAT_BY, 0, &ends, &ones, true)?.part(0, 0, total);
    Ok(x.with(source.select(REPEAT_BY, axis, &ended.running(ReduceOp::Sum, 0))?.into_value()))
}

fn require_few(op: &str, parts: usize) -> Result<usize> {
    ensure!(parts <= MAX_PARTS, Argument, "{op}: {parts} parts are past the limit of {MAX_PARTS}");
    Ok(parts)
}

pub(super) fn expanded_alike(op: &str, tensors: Vec<Tensor>) -> Result<Vec<Tensor>> {
    let shape =
        tensors.iter().try_fold(Dims::new(), |all, x| shape::broadcast(op, &all, x.shape()))?;
    tensors.iter().map(|x| x.broadcast_to(op, &shape)).collect()
}
