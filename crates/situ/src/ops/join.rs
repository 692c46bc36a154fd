//! Ops that put tensors, or parts of one, side by side.

use std::borrow::Borrow;

use situ_core::{
    AxisMap, Beyond, DType, Dims, LEAN, Layout, Primitive, Result, Value, bail, ensure, inverse,
};

use super::promotion::promote;
use crate::site::{self, Site};
use crate::{Integer, IntoAxes, IntoShape, Slice, Tensor, axes, shape};

/// Joining and rearranging.
impl Tensor {
    /// Joins tensors along an existing axis. Their dtypes promote.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// let (a, b) = (Tensor::new([1, 2])?, Tensor::new([3])?);
    /// assert_eq!(Tensor::cat([&a, &b], 0)?.to_vec::<i32>()?, [1, 2, 3]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn cat(
        tensors: impl IntoIterator<Item: Borrow<Tensor>>,
        axis: impl Integer,
    ) -> Result<Tensor> {
        Tensor::joined_along("cat", tensors, axis)
    }

    #[track_caller]
    #[inline]
    pub(super) fn joined_along(
        op: &'static str,
        tensors: impl IntoIterator<Item: Borrow<Tensor>>,
        axis: impl Integer,
    ) -> Result<Tensor> {
        Tensor::end_to_end(op, gather_all(op, tensors)?, axis.widen())
    }

    fn end_to_end(op: &'static str, mut parts: Vec<Tensor>, axis: i64) -> Result<Tensor> {
        // As in PyTorch, an empty vector joins anything.
        if parts.iter().any(|part| part.shape() != [0]) {
            parts.retain(|part| part.shape() != [0]);
        }
        let axis = parts[0].real_axis(op, axis)?;
        let others = |part: &Tensor| {
            let sizes = part.shape().iter().enumerate();
            sizes.map(|(i, &size)| if i == axis { 0 } else { size }).collect::<Dims>()
        };
        if let Some(odd) = parts.iter().find(|part| others(part) != others(&parts[0])) {
            let (a, b) = (parts[0].shape(), odd.shape());
            bail!(Shape, "{op}: {a:?} and {b:?} may differ only along axis {axis}");
        }
        concatenate(op, &parts, axis)
    }

    /// Joins tensors of one shape along a new axis. Their dtypes promote.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// let (a, b) = (Tensor::new([1, 2])?, Tensor::new([3, 4])?);
    /// assert_eq!(Tensor::stack([&a, &b], 1)?.to_vec::<i32>()?, [1, 3, 2, 4]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn stack(
        tensors: impl IntoIterator<Item: Borrow<Tensor>>,
        axis: impl Integer,
    ) -> Result<Tensor> {
        let parts = gather_all("stack", tensors)?;
        let axis = axes::one("stack", axis, parts[0].rank() + 1)?;
        let lift = |part: &Tensor| {
            part.require_shape("stack", "shape of a later tensor", parts[0].shape())?;
            part.unsqueeze(axis)
        };
        concatenate("stack", &parts.iter().map(lift).collect::<Result<Vec<_>>>()?, axis)
    }

    /// This tensor with a range of `axis` replaced by `source`, which has that range's shape.
    ///
    /// If no other handle to this tensor is alive when the result is computed, its memory is
    /// updated in place.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// let mut cache = Tensor::zeros([4], ())?;
    /// cache = cache.slice_assign(0, 1..3, &Tensor::new([5.0, 6.0])?)?;
    /// assert_eq!(cache.to_vec::<f32>()?, [0.0, 5.0, 6.0, 0.0]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn slice_assign(
        &self,
        axis: impl Integer,
        range: impl Into<Slice>,
        source: &Tensor,
    ) -> Result<Tensor> {
        let [x, source] = site::gather_any("slice_assign", [self, source])?;
        let axis = x.real_axis("slice_assign", axis)?;
        let (start, len, step) = range.into().resolve("slice_assign", x.shape()[axis])?;
        let x = x.with(x.value.dense());
        let region = x.value.layout().sliced(axis, start, len, step);
        source.require_shape("slice_assign", "source", &region.shape[..x.rank()])?;
        if !x.is_complex() {
            source.require_real("slice_assign")?;
        }
        let order = region.memory_order();
        let source = if x.is_complex() { source.converted(x.dtype()) } else { source };
        let source = source.value.permuted(&order).cast(x.value.dtype());
        Ok(x.with(x.value.update(Primitive::Write, region.permuted(&order), &[&source])))
    }

    /// Tiles the tensor `repeats[i]` times along each axis. Extra repeats add leading axes.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// assert_eq!(Tensor::new([1, 2])?.repeat(2)?.to_vec::<i32>()?, [1, 2, 1, 2]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn repeat(&self, repeats: impl IntoShape) -> Result<Tensor> {
        self.tiled("repeat", &repeats.integers())
    }

    #[track_caller]
    pub(super) fn tiled(&self, op: &'static str, repeats: &[i64]) -> Result<Tensor> {
        let [x] = site::gather_any(op, [self])?;
        let (rank, repeats) = (x.rank(), shape::exact(op, repeats)?);
        ensure!(repeats.len() >= rank, Shape, "{op}: {repeats:?} must cover all {rank} axes");
        let axes = std::iter::repeat_n((1, 0), repeats.len() - rank).chain(x.value.layout().axes());
        let (mut tiled, mut shape) = (x.value.layout().permuted(&[]), Dims::new());
        for ((size, stride), &count) in axes.zip(&repeats) {
            tiled.shape.extend([count, size]);
            tiled.strides.extend([0, stride]);
            shape.push(count.saturating_mul(size));
        }
        shape::check(op, &shape)?;
        Ok(x.with(x.element_view(tiled).value.copy(x.value.dtype())).reshaped(&shape))
    }

    /// Reverses the order along `axes`.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// assert_eq!(Tensor::new([[1, 2], [3, 4]])?.flip(-1)?.to_vec::<i32>()?, [2, 1, 4, 3]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn flip(&self, axes: impl IntoAxes) -> Result<Tensor> {
        let [x] = site::gather_any("flip", [self])?;
        let reverse = |axis: usize| (axis, AxisMap::reversed(x.shape()[axis]));
        let axes = axes::many("flip", &axes, x.rank())?;
        x.remapped(axes.into_iter().filter(|&axis| x.shape()[axis] > 1).map(reverse))
    }

    /// Shifts along each of `axes`, wrapping around. With `..`, one shift rolls the flattened tensor.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// assert_eq!(Tensor::new([1, 2, 3])?.roll(1, 0)?.to_vec::<i32>()?, [3, 1, 2]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn roll(&self, shifts: impl IntoShape, axes: impl IntoAxes) -> Result<Tensor> {
        let [x] = site::gather_any("roll", [self])?;
        let shifts = shifts.integers();
        let Some(axes) = axes.listed() else {
            return Ok(x.reshaped(&[x.numel()]).roll(&shifts[..], 0)?.reshaped(x.shape()));
        };
        ensure!(shifts.len() == axes.len(), Argument, "roll: {shifts:?} and {axes:?} must pair up");
        let mut totals = vec![0; x.rank().max(1)];
        for (shift, axis) in shifts.into_iter().zip(axes) {
            let axis = axes::one("roll", axis, x.rank())?;
            let size = x.size(axis)?.max(1) as i64;
            totals[axis] = (totals[axis] + shift.rem_euclid(size)) % size;
        }
        let turn = |(&size, shift)| AxisMap::shifted(size, size, shift, Beyond::Wrap);
        x.remapped(x.shape().iter().zip(totals).map(turn).enumerate())
    }

    /// This tensor with some axes read through maps.
    pub(super) fn remapped(
        &self,
        maps: impl IntoIterator<Item = (usize, AxisMap)>,
    ) -> Result<Tensor> {
        let mut all: Vec<_> =
            self.value.shape().iter().map(|&size| AxisMap::identity(size)).collect();
        maps.into_iter().for_each(|(axis, map)| all[axis] = map);
        if !LEAN {
            return Ok(self.with(self.value.remapped(&all)));
        }
        let mut moved = all.iter().enumerate().filter(|(_, map)| !map.is_identity());
        moved.try_fold(self.clone(), |x, (axis, map)| x.index_select(axis, &x.sources_of(map)))
    }

    /// The element that each of `map`'s reads, placed like this tensor.
    pub(crate) fn sources_of(&self, map: &AxisMap) -> Tensor {
        // An empty tensor's other axes may be too long for a table.
        match self.numel() {
            0 => self.constant(0, DType::I64, &[map.len]),
            _ => self.table((0..map.len).map(|i| map.source(i) as i64).collect()),
        }
    }

    /// This new, dense tensor with `source` in a part of its storage that nothing was put in yet.
    pub(super) fn filled(&self, region: &Layout, source: &Tensor) -> Tensor {
        let order = region.memory_order();
        self.with(self.value.fill(region.permuted(&order), &source.value.permuted(&order)))
    }

    /// Has `make` build a tensor of `shape`, with its axes in memory in the order of this one's.
    pub(crate) fn ordered_like(
        &self,
        shape: &[usize],
        make: impl FnOnce(&[usize]) -> Tensor,
    ) -> Tensor {
        let order = self.value.layout().memory_order();
        make(&order.iter().map(|&axis| shape[axis]).collect::<Dims>()).permuted(&inverse(&order))
    }
}

/// At least one tensor, all on one device and in one dtype.
#[track_caller]
pub(super) fn gather_all(
    op: &'static str,
    tensors: impl IntoIterator<Item: Borrow<Tensor>>,
) -> Result<Vec<Tensor>> {
    let mut parts: Vec<Tensor> = tensors.into_iter().map(|part| part.borrow().clone()).collect();
    let site = Site::of(op, parts.iter())?;
    parts.iter_mut().try_for_each(|part| site.bring_any(part))?;
    let Some(dtype) = parts.iter().map(Tensor::dtype).reduce(promote) else {
        bail!(Argument, "{op}: give at least one tensor");
    };
    parts.iter_mut().for_each(|part| *part = part.converted(dtype));
    Ok(parts)
}

fn concatenate(op: &str, parts: &[Tensor], axis: usize) -> Result<Tensor> {
    let first = &parts[0];
    if parts.len() == 1 {
        return Ok(first.clone());
    }
    let mut shape = Dims::from_slice(first.shape());
    shape[axis] = parts.iter().fold(0, |sum: usize, part| sum.saturating_add(part.shape()[axis]));
    shape::check(op, &shape)?;
    shape.extend(first.is_complex().then_some(2));
    let mut corner = Dims::from_elem(0, shape.len());
    let place = |part: &Tensor| {
        let own = corner.clone();
        corner[axis] += part.shape()[axis];
        (part.value.clone(), own)
    };
    Ok(first.with(Value::assembled(&parts.iter().map(place).collect::<Vec<_>>(), None, &shape)))
}
