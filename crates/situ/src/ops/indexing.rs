//! Ops that address elements by the values of another tensor.

use situ_core::{Along, DType, Dims, IndexedAxis, Layout, Primitive, ReduceOp, Result, Value};
use situ_core::{LEAN, Waiting, block_on, ensure};

use super::operators::{Argument, Operand};
use crate::{Integer, Tensor, axes, shape, site};

/// Lookups and scatters. Indices are integers from 0, and are checked on the device: one that is
/// out of range gives [`ErrorKind::Index`](crate::ErrorKind::Index) when the result is read.
impl Tensor {
    /// The slices of `axis` that the vector `index` names.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// let x = Tensor::new([[1, 2], [3, 4], [5, 6]])?;
    /// assert_eq!(x.index_select(0, &Tensor::new([2, 0])?)?.to_vec::<i32>()?, [5, 6, 1, 2]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn index_select(&self, axis: impl Integer, index: &Tensor) -> Result<Tensor> {
        let [x, index] = site::gather_any("index_select", [self, index])?;
        let axis = axes::one("index_select", axis, x.rank())?;
        let selected = x.at_least_1d().select("index_select", axis, &index)?;
        if x.rank() == 0 { selected.reshape(()) } else { Ok(selected) }
    }

    /// The rows of `weight` that this tensor names, in a new last axis.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// let table = Tensor::new([[0.0, 0.5], [1.0, 1.5]])?;
    /// assert_eq!(Tensor::new([1, 0])?.embedding(&table)?.to_vec::<f32>()?, [1.0, 1.5, 0.0, 0.5]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn embedding(&self, weight: &Tensor) -> Result<Tensor> {
        let [index, weight] = site::gather_any("embedding", [self, weight])?;
        weight.require_rank("embedding", "weight", &["rows", "size"])?;
        let rows = weight.select("embedding", 0, &index.reshaped(&[index.numel()]))?;
        rows.reshape([index.shape(), &weight.shape()[1..]].concat())
    }

    /// Element `[i, j]` is `self[index[i, j], j]` for axis 0, and so on. It has the shape of `index`.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// let (x, index) = (Tensor::new([[1, 2], [3, 4]])?, Tensor::new([[1], [0]])?);
    /// assert_eq!(x.gather(1, &index)?.to_vec::<i32>()?, [2, 3]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn gather(&self, axis: impl Integer, index: &Tensor) -> Result<Tensor> {
        let [x, index] = site::gather_any("gather", [self, index])?;
        let axis = axes::one("gather", axis, x.rank())?;
        Ok(x.at_least_1d().gathered("gather", axis, &index.at_least_1d())?.reshaped(index.shape()))
    }

    /// The reverse of [`gather`](Tensor::gather): this tensor with `source`, a tensor or a number,
    /// written where `index` points. Of several writes to one element, the last wins.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// let (x, index) = (Tensor::new([1, 2, 3])?, Tensor::new([2, 0])?);
    /// assert_eq!(x.scatter(0, &index, 0)?.to_vec::<i32>()?, [0, 2, 0]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn scatter(
        &self,
        axis: impl Integer,
        index: &Tensor,
        source: impl Operand,
    ) -> Result<Tensor> {
        let ([x, index], source) = match source.into_argument()? {
            Argument::Tensor(source) => {
                let [x, index, source] = site::gather_any("scatter", [self, index, &source])?;
                ([x, index], source)
            }
            Argument::Complex(z) if !LEAN => {
                let source = (self.constant(1, self.dtype(), &[]) * z)?.expand(index.shape())?;
                return self.scatter(axis, index, source);
            }
            Argument::Complex(_) => unreachable!(),
            Argument::Scalar(value) => {
                value.require_fit("scatter", self.dtype())?;
                let [x, index] = site::gather_any("scatter", [self, index])?;
                let source =
                    x.constant(value, x.dtype(), &[]).broadcast_to("scatter", index.shape())?;
                ([x, index], source)
            }
        };
        x.scattered("scatter", axes::one("scatter", axis, x.rank())?, &index, &source, false)
    }

    /// As [`scatter`](Tensor::scatter), but it adds. The result is the same on every run.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// let (bins, values) = (Tensor::new([1, 0, 1])?, Tensor::new([1.0, 2.0, 4.0])?);
    /// let totals = Tensor::zeros(2, ())?.scatter_add(0, &bins, &values)?;
    /// assert_eq!(totals.to_vec::<f32>()?, [2.0, 5.0]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn scatter_add(
        &self,
        axis: impl Integer,
        index: &Tensor,
        source: &Tensor,
    ) -> Result<Tensor> {
        let [x, index, source] = site::gather_any("scatter_add", [self, index, source])?;
        x.scattered("scatter_add", axes::one("scatter_add", axis, x.rank())?, &index, &source, true)
    }

    /// The reverse of [`index_select`](Tensor::index_select): adds each slice of `source` to the
    /// slice of `axis` that `index` names.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// let (x, row) = (Tensor::new([[1, 2], [3, 4]])?, Tensor::new([[10, 20]])?);
    /// assert_eq!(x.index_add(0, &Tensor::new([1])?, &row)?.to_vec::<i32>()?, [1, 2, 13, 24]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn index_add(&self, axis: impl Integer, index: &Tensor, source: &Tensor) -> Result<Tensor> {
        let [x, index, source] = site::gather_any("index_add", [self, index, source])?;
        let axis = axes::one("index_add", axis, x.rank())?;
        let index = x.at_least_1d().slice_indices("index_add", axis, &index)?;
        source.at_least_1d().require_shape("index_add", "source", index.shape())?;
        x.scattered("index_add", axis, &index, &source, true)
    }

    /// For each index, `classes` i64 values in a new last axis: 1 at the index, and 0 elsewhere.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// assert_eq!(Tensor::new([2, 0])?.one_hot(3)?.to_vec::<i64>()?, [0, 0, 1, 1, 0, 0]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn one_hot(&self, classes: impl Integer) -> Result<Tensor> {
        let [index] = site::gather("one_hot", [self])?;
        let classes = shape::count("one_hot", "the number of classes", classes, 1)?;
        let index = index.checked_indices("one_hot", classes)?.unsqueeze(-1)?;
        Ok(index.eq(index.positions(classes))?.converted(DType::I64))
    }

    /// The positions of the elements that are not zero, as i64 `[count, rank]`.
    ///
    /// The shape depends on the values, so this waits for the device.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// assert_eq!(Tensor::new([[0, 7], [8, 0]])?.nonzero()?.to_vec::<i64>()?, [0, 1, 1, 0]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn nonzero(&self) -> Result<Tensor> {
        let [x] = site::gather_any("nonzero", [self])?;
        block_on("nonzero_async", x.coordinates(Waiting::Blocking))
    }

    /// As [`nonzero`](Tensor::nonzero), without blocking.
    #[track_caller]
    pub fn nonzero_async(&self) -> impl Future<Output = Result<Tensor>> + use<> {
        let placed = site::gather_any("nonzero", [self]);
        async { placed?[0].coordinates(Waiting::Async).await }
    }

    /// The elements where `mask` is true, as a vector. The two broadcast.
    ///
    /// The shape depends on the values, so this waits for the device.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// let x = Tensor::new([3, -1, 4])?;
    /// assert_eq!(x.masked_select(&x.gt(0)?)?.to_vec::<i32>()?, [3, 4]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn masked_select(&self, mask: &Tensor) -> Result<Tensor> {
        let placed = site::gather_any("masked_select", [self, mask])?;
        block_on("masked_select_async", selected(placed, Waiting::Blocking))
    }

    /// As [`masked_select`](Tensor::masked_select), without blocking.
    #[track_caller]
    pub fn masked_select_async(
        &self,
        mask: &Tensor,
    ) -> impl Future<Output = Result<Tensor>> + use<> {
        let placed = site::gather_any("masked_select", [self, mask]);
        async { selected(placed?, Waiting::Async).await }
    }

    /// These indices, which fail when they are read unless all are in `0..size`.
    pub(crate) fn checked_indices(&self, op: &'static str, size: usize) -> Result<Tensor> {
        let flat = self.reshaped(&[self.numel()]);
        Ok(self.positions(size).select(op, 0, &flat)?.reshaped(self.shape()))
    }

    pub(super) fn select(&self, op: &'static str, axis: usize, index: &Tensor) -> Result<Tensor> {
        self.gathered(op, axis, &self.slice_indices(op, axis, index)?)
    }

    /// A vector of indices, repeated for each element of the slices that it names.
    pub(super) fn slice_indices(&self, op: &str, axis: usize, index: &Tensor) -> Result<Tensor> {
        index.at_least_1d().require_rank(op, "index", &["count"])?;
        let mut shape = Dims::from_slice(self.shape());
        shape[axis] = index.numel();
        shape::check(op, &shape)?;
        index.as_indices(op)?.along(axis, self.rank()).broadcast_to(op, &shape)
    }

    pub(crate) fn gathered(&self, op: &'static str, axis: usize, index: &Tensor) -> Result<Tensor> {
        let index = index.as_indices(op)?;
        let (layout, indexed) = self.addressed(op, axis, &index)?;
        if self.is_complex() {
            return Ok(self.pairs().gathered(op, axis, &index.for_pairs()?)?.paired(true));
        }
        let inputs = [&self.value.with_layout(layout), &index.value];
        Ok(self.with(Value::apply(
            Primitive::Gather(indexed),
            &inputs,
            self.dtype(),
            index.shape(),
        )))
    }

    pub(crate) fn scattered(
        &self,
        op: &'static str,
        axis: usize,
        index: &Tensor,
        source: &Tensor,
        add: bool,
    ) -> Result<Tensor> {
        self.scattered_by(op, axis, [index, source], add.then_some(ReduceOp::Sum))
    }

    /// Only a sum has a gradient, and takes a dtype that is no lane.
    pub(super) fn scattered_by(
        &self,
        op: &'static str,
        axis: usize,
        [index, source]: [&Tensor; 2],
        combine: Option<ReduceOp>,
    ) -> Result<Tensor> {
        self.require_same_dtype(op, source)?;
        if self.is_complex() {
            let [x, source] = [self, source].map(|x| x.at_least_1d().pairs());
            let y =
                x.scattered_by(op, axis, [&index.at_least_1d().for_pairs()?, &source], combine)?;
            return Ok(y.paired(true).reshaped(self.shape()));
        }
        let index = index.as_indices(op)?.at_least_1d();
        let source = source.at_least_1d().trimmed_to(op, &index)?;
        // Sums of halves are made in f32, and rounded once.
        let (target, source) = match combine.is_some() && self.dtype().is_float() {
            true => (self.widened(), source.widened()),
            false => (self.clone(), source),
        };
        let target = target.with(target.value.dense()).at_least_1d();
        let (region, indexed) = target.addressed(op, axis, &index)?;
        let primitive = Primitive::Scatter { axis, indexed, combine };
        let updated = target.value.update(primitive, region, &[&source.value, &index.value]);
        Ok(self.with(updated).converted(self.dtype()).reshaped(self.shape()))
    }

    /// The part of this source that `index` scatters.
    pub(super) fn trimmed_to(&self, op: &str, index: &Tensor) -> Result<Tensor> {
        let (wanted, given) = (index.shape(), self.shape());
        ensure!(
            wanted.len() == given.len() && wanted.iter().zip(given).all(|(a, b)| a <= b),
            Shape,
            "{op}: the index {wanted:?} must fit within the source {given:?}"
        );
        Ok(wanted.iter().enumerate().fold(self.clone(), |x, (axis, &len)| x.part(axis, 0, len)))
    }

    /// These indices, once for each part of a complex number.
    fn for_pairs(&self) -> Result<Tensor> {
        self.unsqueeze(-1)?.expand(&shape::stored(self.shape(), DType::C64)[..])
    }

    /// Where each element of `index` points if it is 0, and how its value moves that along `axis`.
    fn addressed(
        &self,
        op: &'static str,
        axis: usize,
        index: &Tensor,
    ) -> Result<(Layout, IndexedAxis)> {
        let (own, wanted) = (self.shape(), index.shape());
        let fits = |other: usize| other == axis || wanted[other] <= own[other];
        ensure!(
            own.len() == wanted.len() && (0..own.len()).all(fits),
            Shape,
            "{op}: the index {wanted:?} must fit within {own:?} along every axis but {axis}"
        );
        let mut layout = Layout { shape: wanted.into(), ..self.value.layout().clone() };
        let indexed = IndexedAxis {
            op,
            size: own[axis],
            stride: std::mem::take(&mut layout.strides[axis]),
            refusal: None,
        };
        if indexed.size == 0 && index.numel() > 0 {
            return Err(indexed.out_of_range());
        }
        Ok((layout, indexed))
    }

    pub(crate) fn as_indices(&self, op: &str) -> Result<Tensor> {
        let dtype = self.dtype();
        ensure!(
            dtype.is_integer(),
            DType,
            "{op}: indices are {dtype}; convert them with `.to(\"i64\")`"
        );
        Ok(if dtype == DType::U32 { self.converted(DType::I64) } else { self.widened() })
    }

    /// The flat indices of the elements that are not zero.
    pub(super) async fn flat_nonzero(&self, waiting: Waiting) -> Result<Tensor> {
        let len = self.numel();
        if len == 0 {
            return Ok(self.constant(0, DType::I64, &[0]));
        }
        let (is_set, at) = (self.converted(DType::Bool).reshaped(&[len]), self.positions(len));
        let running = Primitive::Scan(ReduceOp::Sum, Along { outer: 1, len, inner: 1 });
        let ones = is_set.converted(at.dtype()).into_value();
        let seen = at.with(Value::apply(running, &[&ones], at.dtype(), &[len]));
        seen.value.start()?;
        let count: i64 =
            seen.part(0, len - 1, 1).converted(DType::I64).only_element(waiting).await?;
        // Every element gets a place of its own: the set ones first, then the rest.
        let places = is_set.where_cond(&seen - 1, (&at + count)? - &seen)?;
        Ok(at.unpermuted("nonzero", &places).part(0, 0, count as usize))
    }

    /// This vector with each element moved to its own one of `places`. As none collide, each can be
    /// a line of the scatter, and so have a thread.
    pub(super) fn unpermuted(&self, op: &'static str, places: &Tensor) -> Tensor {
        let len = self.numel();
        let indexed = IndexedAxis { op, size: len, stride: 1, refusal: None };
        let start = Layout { strides: Dims::from_elem(0, 2), ..Layout::contiguous(&[len, 1]) };
        self.with(Value::uninitialised(self.value.engine(), self.dtype(), &[len]).update(
            Primitive::Scatter { axis: 1, indexed, combine: None },
            start,
            &[&self.along(0, 2).value, &places.along(0, 2).value],
        ))
    }

    /// This tensor, committed. After a wait, or in a gradient, the default device may be another.
    pub(crate) fn held_in_place(&self) -> Tensor {
        self.clone().committing(true)
    }

    async fn coordinates(&self, waiting: Waiting) -> Result<Tensor> {
        let pinned = self.held_in_place();
        let flat = pinned.flat_nonzero(waiting).await?.converted(DType::I64).along(0, 2);
        let Layout { shape, strides, .. } = Layout::contiguous(self.shape());
        let table = |sizes: Dims| pinned.table(sizes.iter().map(|&size| size as i64).collect());
        Ok(self
            .with(flat.floor_divide(table(strides))?.remainder(table(shape))?.into_value())
            .paired(false))
    }
}

async fn selected([x, mask]: [Tensor; 2], waiting: Waiting) -> Result<Tensor> {
    const OP: &str = "masked_select";
    mask.require_bool(OP, "mask")?;
    let shape = shape::broadcast(OP, x.shape(), mask.shape())?;
    let mask = mask.broadcast_to(OP, &shape)?.held_in_place();
    let flat = mask.flat_nonzero(waiting).await?;
    x.broadcast_to(OP, &shape)?.reshaped(&[mask.numel()]).select(OP, 0, &flat)
}
