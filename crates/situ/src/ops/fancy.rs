//! Reading and writing the elements that integers, ranges and tensors select.

use situ_core::{DType, Dims, IndexedAxis, Layout, Primitive, ReduceOp, Result, Waiting};
use situ_core::{bail, block_on, ensure};

use super::arrange::expanded_alike;
use super::operators::{Argument, Operand};
use crate::site::Site;
use crate::slice::sealed::Selection;
use crate::{IntoIndex, Tensor, shape};

/// Indexing by tensors. See [`i`](Tensor::i).
impl Tensor {
    /// As [`i`](Tensor::i), without blocking on a tensor of bools.
    #[track_caller]
    pub fn i_async<I: IntoIndex>(&self, index: I) -> impl Future<Output = Result<Tensor>> + use<I> {
        let selected = Selected::to_read("i", self, index.selections());
        async { selected?.read(Waiting::Async).await }
    }

    /// This tensor with `values`, a tensor or a number, in the elements that [`i`](Tensor::i) would
    /// give. They broadcast to that shape. With `accumulate` they are added, and otherwise the last
    /// of several for one element wins.
    ///
    /// A tensor of bools waits for the device, which [`masked_fill`](Tensor::masked_fill) does not.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// let (x, columns) = (Tensor::zeros([2, 3], "i32")?, Tensor::new([2, 0, 2])?);
    /// assert_eq!(x.index_put((.., 1), 7, false)?.to_vec::<i32>()?, [0, 7, 0, 0, 7, 0]);
    /// assert_eq!(x.index_put((1, &columns), 1, true)?.to_vec::<i32>()?, [0, 0, 0, 1, 0, 2]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn index_put(
        &self,
        index: impl IntoIndex,
        values: impl Operand,
        accumulate: bool,
    ) -> Result<Tensor> {
        let (selected, values) =
            Selected::to_write(self, index.selections(), values.into_argument()?)?;
        block_on("index_put_async", selected.write(values, accumulate, Waiting::Blocking))
    }

    /// As [`index_put`](Tensor::index_put), without blocking on a tensor of bools.
    #[track_caller]
    pub fn index_put_async<I: IntoIndex, V: Operand>(
        &self,
        index: I,
        values: V,
        accumulate: bool,
    ) -> impl Future<Output = Result<Tensor>> + use<I, V> {
        let ready = match values.into_argument() {
            Ok(values) => Selected::to_write(self, index.selections(), values),
            Err(error) => Err(error),
        };
        async move {
            let (selected, values) = ready?;
            selected.write(values, accumulate, Waiting::Async).await
        }
    }

    #[track_caller]
    pub(super) fn indexed(&self, op: &'static str, selections: Vec<Selection>) -> Result<Tensor> {
        let selected = Selected::to_read(op, self, selections)?;
        match selected.picks.is_empty() {
            true => Ok(selected.view),
            false => block_on("i_async", selected.read(Waiting::Blocking)),
        }
    }

    /// These indices into an axis of `size`, with the negative ones counted from its end.
    pub(super) fn wrapped(&self, op: &str, size: usize) -> Result<Tensor> {
        let index = self.as_indices(op)?;
        let index = if i32::try_from(size).is_ok() { index } else { index.converted(DType::I64) };
        index.lt(0)?.where_cond(&index + size, &index)
    }

    /// As `checked_indices`, with no table of `size` elements. In a sum of several, an index that is
    /// too large could pass for a step along another axis.
    fn within(&self, op: &'static str, size: usize) -> Result<Tensor> {
        let zeros = self.constant(0, self.dtype(), &[]).broadcast_to(op, &[size])?;
        let flat = self.reshaped(&[self.numel()]);
        let kept = (zeros.select(op, 0, &flat)? + flat.clamp(0, size.saturating_sub(1)))?;
        Ok(kept.reshaped(self.shape()))
    }
}

/// What is left of a tensor after the integers and ranges of an index, and the tensors still to apply.
struct Selected {
    op: &'static str,
    whole: Tensor,
    /// The axes under a tensor of bools are merged into one.
    view: Tensor,
    /// An axis of the view, and its indices or its flattened bools.
    picks: Vec<(usize, Tensor)>,
}

/// A selection as one lookup.
struct Lookup {
    /// The picked axes are one here, which steps through all their elements, and perhaps others.
    layout: Layout,
    axis: usize,
    index: Tensor,
    /// The result's shape, in which the indices' own stands for `axis`.
    shape: Dims,
}

impl Selected {
    #[track_caller]
    fn to_read(op: &'static str, x: &Tensor, mut selections: Vec<Selection>) -> Result<Selected> {
        let mut x = x.clone();
        if selections.iter().any(|selection| matches!(selection, Selection::By(_))) {
            place(op, vec![&mut x], &mut selections)?;
        }
        Selected::new(op, x, selections)
    }

    #[track_caller]
    fn to_write(
        x: &Tensor,
        mut selections: Vec<Selection>,
        mut values: Argument,
    ) -> Result<(Selected, Tensor)> {
        const OP: &str = "index_put";
        let mut x = x.clone();
        let given = if let Argument::Tensor(values) = &mut values { Some(values) } else { None };
        place(OP, [&mut x].into_iter().chain(given).collect(), &mut selections)?;
        let values = x.fitted(OP, values)?;
        // In row-major order, the axes under a tensor of bools merge without a copy.
        let x = x.contiguous()?;
        Ok((Selected::new(OP, x.with(x.value.dense()), selections)?, values))
    }

    fn new(op: &'static str, whole: Tensor, selections: Vec<Selection>) -> Result<Selected> {
        let width = |selection: &Selection| match selection {
            Selection::By(mask) if mask.dtype() == DType::Bool => mask.rank(),
            _ => 1,
        };
        let (given, rank) = (selections.iter().map(width).sum::<usize>(), whole.rank());
        ensure!(given <= rank, Axis, "{op}: {given} indices are too many for {rank} axes");
        let (mut view, mut picks, mut axis) = (whole.clone(), Vec::new(), 0);
        for selection in selections {
            let (rest, width) = (&view.shape()[axis..], width(&selection));
            let (named, size) = (rank - rest.len(), rest.first().map_or(1, |&size| size as i64));
            view = match selection {
                Selection::One(at) if (-size..size).contains(&at) => {
                    view = view.part(axis, at.rem_euclid(size) as usize, 1).without(&[axis]);
                    continue;
                }
                Selection::One(at) => {
                    bail!(Index, "{op}: {at} is outside axis {named} of size {size}")
                }
                Selection::Some(range) => {
                    let (start, len, step) = range.resolve(op, rest[0])?;
                    view.view(view.value.layout().sliced(axis, start, len, step))
                }
                Selection::By(mask) if mask.dtype() == DType::Bool => {
                    mask.require_shape(op, "mask", &rest[..width])?;
                    picks.push((axis, mask.reshaped(&[mask.numel()])));
                    view.reshaped(
                        &[&view.shape()[..axis], &[mask.numel()], &rest[width..]].concat(),
                    )
                }
                Selection::By(index) => {
                    picks.push((axis, index.wrapped(op, rest[0])?));
                    view
                }
            };
            axis += 1;
        }
        Ok(Selected { op, whole, view, picks })
    }

    async fn read(mut self, waiting: Waiting) -> Result<Tensor> {
        if self.picks.is_empty() {
            return Ok(self.view);
        }
        if self.view.requires_grad() && self.picks.len() > 1 {
            // The gradient has the lookup's layout, in which no element may occur twice.
            let axes: Dims = self.picks.iter().map(|pick| pick.0).collect();
            let last: Dims = (self.view.rank() - axes.len()..self.view.rank()).collect();
            let moved = self.view.movedim(&axes[..], &last[..])?;
            let packed = self.view.axes_last(&axes).reshaped(moved.shape());
            self.view = packed.movedim(&last[..], &axes[..])?;
        }
        let Lookup { layout, axis, index, shape } = self.lookup(waiting).await?;
        let source = self.view.element_view(layout).held_in_place();
        Ok(self.whole.with(source.select(self.op, axis, &index)?.reshaped(&shape).into_value()))
    }

    async fn write(mut self, values: Tensor, accumulate: bool, waiting: Waiting) -> Result<Tensor> {
        let op = self.op;
        if self.picks.is_empty() {
            self.view = self.view.reshaped(&[&[1], self.view.shape()].concat());
            self.picks.push((0, self.view.constant(0, DType::I32, &[])));
        }
        let mut lookup = self.lookup(waiting).await?;
        if values.requires_grad() && !self.picks_neighbours() && self.view.numel() > 0 {
            // Other axes lie between the picked ones, so this layout has elements twice. That of a
            // second derivative may not.
            lookup = self.by_element(lookup)?;
        }
        let Lookup { mut layout, axis, index, shape } = lookup;
        let spare: Dims = (0..values.rank().saturating_sub(shape.len())).collect();
        let values = values.squeeze(&spare[..])?.broadcast_to(op, &shape)?;
        let size = std::mem::replace(&mut layout.shape[axis], index.numel());
        let stride = std::mem::take(&mut layout.strides[axis]);
        let indexed = IndexedAxis { op, size, stride, refusal: None };
        if size == 0 && values.numel() > 0 {
            return Err(indexed.out_of_range());
        }
        let values = values.reshaped(&layout.shape).pairs();
        let index = index.along(axis, values.rank()).broadcast_to(op, values.shape())?;
        let region = self.view.element_view(layout).value.layout().clone();
        let scatter =
            Primitive::Scatter { axis, indexed, combine: accumulate.then_some(ReduceOp::Sum) };
        Ok(self.whole.with(self.whole.value.update(
            scatter,
            region,
            &[&values.value, &index.value],
        )))
    }

    fn picks_neighbours(&self) -> bool {
        self.picks.windows(2).all(|pair| pair[0].0 + 1 == pair[1].0)
    }

    /// The same lookup in the row-major `whole`, with an index for each element.
    fn by_element(&self, Lookup { layout, axis, index, shape }: Lookup) -> Result<Lookup> {
        let parts = 1 + usize::from(self.whole.is_complex());
        let size = self.whole.numel() - layout.offset / parts;
        let dtype = index.positions(size).dtype();
        let mut sum = index.constant(0, dtype, &[]);
        for (own, (len, stride)) in layout.axes().enumerate() {
            let steps = if own == axis { index.clone() } else { index.positions(len) };
            sum = (sum + steps.converted(dtype).along(own, layout.rank()) * (stride / parts))?;
        }
        let layout = Layout { shape: [size][..].into(), strides: [parts][..].into(), ..layout };
        Ok(Lookup { layout, axis: 0, index: sum.reshaped(&[sum.numel()]), shape })
    }

    async fn lookup(&self, waiting: Waiting) -> Result<Lookup> {
        let (op, own) = (self.op, self.view.element_layout());
        let axes: Dims = self.picks.iter().map(|pick| pick.0).collect();
        let stride_of = |axis: usize| if own.shape[axis] > 1 { own.strides[axis] } else { 0 };
        let stride = axes.iter().fold(0, |common, &axis| gcd(common, stride_of(axis)));
        let weight = |axis: usize| stride_of(axis) / stride.max(1);
        let size = match axes[..] {
            [axis] => own.shape[axis],
            _ => {
                axes.iter().map(|&x| own.shape[x].saturating_sub(1) * weight(x)).sum::<usize>() + 1
            }
        };

        let mut terms = Vec::new();
        for (axis, pick) in &self.picks {
            let pick = pick.held_in_place();
            let index =
                if pick.dtype() == DType::Bool { pick.flat_nonzero(waiting).await? } else { pick };
            terms.push(match axes.len() {
                1 => index,
                _ => {
                    let checked = index.within(op, own.shape[*axis])?;
                    (checked.converted(self.view.positions(size).dtype()) * weight(*axis))?
                }
            });
        }
        let terms = expanded_alike(op, terms)?;
        let index = terms[1..].iter().try_fold(terms[0].clone(), |sum, term| sum + term)?;

        let axis = if self.picks_neighbours() { axes[0] } else { 0 };
        let mut layout =
            own.permuted(&(0..own.rank()).filter(|x| !axes.contains(x)).collect::<Dims>());
        let shape = [&layout.shape[..axis], index.shape(), &layout.shape[axis..]].concat();
        shape::check(op, &shape)?;
        layout.shape.insert(axis, size);
        layout.strides.insert(axis, stride);
        Ok(Lookup { layout, axis, index: index.reshaped(&[index.numel()]), shape: shape.into() })
    }
}

/// Brings `operands` and the tensors among `selections` to one device.
#[track_caller]
fn place<'a>(
    op: &'static str,
    mut operands: Vec<&'a mut Tensor>,
    selections: &'a mut [Selection],
) -> Result<()> {
    for selection in selections {
        if let Selection::By(index) = selection {
            operands.push(index);
        }
    }
    let site = Site::of(op, operands.iter().map(|operand| &**operand))?;
    operands.into_iter().try_for_each(|operand| site.bring_any(operand))
}

fn gcd(a: usize, b: usize) -> usize {
    if b == 0 { a } else { gcd(b, a % b) }
}
