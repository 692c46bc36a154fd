//! The primitive reductions and scans.

use situ_core::{Along, DType, Dims, Primitive, ReduceOp, Result, Value, ensure, inverse};

use crate::{Integer, IntoAxes, Tensor, axes, site};

/// Defines each reduction and its `_keepdim` twin. The body gets the placed operand and the axes,
/// and leaves them with size 1. With `or`, a complex operand goes to that function of
/// `complex::reductions`.
macro_rules! reductions {
    ($($(#[$doc:meta])* $name:ident, $keepdim:ident ($x:ident, $axes:ident $(, $arg:ident: $type:ty)*) $(or $complex:ident $with:tt)? = $body:expr;)*) => {$(
        $(#[$doc])*
        #[track_caller]
        pub fn $name(&self, $($arg: $type,)* axes: impl IntoAxes) -> Result<Tensor> {
            let axes = $crate::axes::many(stringify!($name), &axes, self.rank())?;
            Ok(self.$keepdim($($arg,)* &axes[..])?.without(&axes))
        }

        #[doc = concat!("As [`", stringify!($name), "`](Tensor::", stringify!($name), "), but the axes stay, with size 1.")]
        #[track_caller]
        pub fn $keepdim(&self, $($arg: $type,)* axes: impl IntoAxes) -> Result<Tensor> {
            let $axes = &$crate::axes::many(stringify!($name), &axes, self.rank())?[..];
            $(if self.is_complex() {
                let [$x] = &$crate::site::gather_any(stringify!($name), [self])?;
                return super::complex::reductions::$complex $with;
            })?
            let [$x] = $crate::site::gather(stringify!($name), [self])?;
            $body
        }
    )*};
}
pub(super) use reductions;

/// Reductions. `axes` is one axis, a list, or `..` for all; they are removed from the shape.
impl Tensor {
    reductions! {
        /// The sum. Integers and bools give i64.
        ///
        /// ```
        /// # use situ::prelude::*;
        /// let x = Tensor::new([[1.0, 2.0], [3.0, 4.0]])?;
        /// assert_eq!(x.sum(-1)?.to_vec::<f32>()?, [3.0, 7.0]);
        /// assert_eq!(x.sum(..)?.item::<f32>()?, 10.0);
        /// assert_eq!(x.sum_keepdim(0)?.shape(), [1, 2]);
        /// # Ok::<(), Error>(())
        /// ```
        sum, sum_keepdim(x, axes) or sum(x, axes) = x.accumulator().reduced(ReduceOp::Sum, axes);
        /// The product. Integers and bools give i64.
        ///
        /// ```
        /// # use situ::prelude::*;
        /// assert_eq!(Tensor::new([2, 3, 4])?.prod(..)?.item::<i64>()?, 24);
        /// # Ok::<(), Error>(())
        /// ```
        prod, prod_keepdim(x, axes) or prod(x, axes) = x.accumulator().reduced(ReduceOp::Prod, axes);
        /// The largest element. NaN wins.
        ///
        /// ```
        /// # use situ::prelude::*;
        /// assert_eq!(Tensor::new([[1, 9], [5, 2]])?.max(-1)?.to_vec::<i32>()?, [9, 5]);
        /// # Ok::<(), Error>(())
        /// ```
        max, max_keepdim(x, axes) = x.non_empty("max", axes)?.reduced(ReduceOp::Max, axes);
        /// The smallest element. NaN wins.
        ///
        /// ```
        /// # use situ::prelude::*;
        /// assert_eq!(Tensor::new([[1, 9], [5, 2]])?.min(0)?.to_vec::<i32>()?, [1, 2]);
        /// # Ok::<(), Error>(())
        /// ```
        min, min_keepdim(x, axes) = x.non_empty("min", axes)?.reduced(ReduceOp::Min, axes);
        /// Whether any element is not zero.
        ///
        /// ```
        /// # use situ::prelude::*;
        /// assert_eq!(Tensor::new([[0, 0], [0, 3]])?.any(-1)?.to_vec::<bool>()?, [false, true]);
        /// # Ok::<(), Error>(())
        /// ```
        any, any_keepdim(x, axes) or any(x, axes) = x.converted(DType::Bool).reduced(ReduceOp::Max, axes);
        /// Whether no element is zero.
        ///
        /// ```
        /// # use situ::prelude::*;
        /// assert!(Tensor::new([1, 2, 3])?.gt(0)?.all(..)?.item::<bool>()?);
        /// # Ok::<(), Error>(())
        /// ```
        all, all_keepdim(x, axes) or all(x, axes) = x.converted(DType::Bool).reduced(ReduceOp::Min, axes);
        /// The i64 position of the first NaN, or else of the first largest element. Over several
        /// axes, positions count in row-major order.
        ///
        /// ```
        /// # use situ::prelude::*;
        /// assert_eq!(Tensor::new([[1, 9], [5, 2]])?.argmax(-1)?.to_vec::<i64>()?, [1, 0]);
        /// # Ok::<(), Error>(())
        /// ```
        argmax, argmax_keepdim(x, axes) = Ok(x.non_empty("argmax", axes)?.located(ReduceOp::ArgMax, axes));
        /// As [`argmax`](Tensor::argmax), for the smallest element.
        ///
        /// ```
        /// # use situ::prelude::*;
        /// assert_eq!(Tensor::new([[4, 9], [5, 2]])?.argmin(..)?.item::<i64>()?, 3);
        /// # Ok::<(), Error>(())
        /// ```
        argmin, argmin_keepdim(x, axes) = Ok(x.non_empty("argmin", axes)?.located(ReduceOp::ArgMin, axes));
    }

    /// The running sum along `axis`. Integers and bools give i64.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// assert_eq!(Tensor::new([1, 2, 3])?.cumsum(0)?.to_vec::<i64>()?, [1, 3, 6]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn cumsum(&self, axis: impl Integer) -> Result<Tensor> {
        self.scanned("cumsum", ReduceOp::Sum, axis)
    }

    /// The running product along `axis`. Integers and bools give i64.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// assert_eq!(Tensor::new([2, 3, 4])?.cumprod(0)?.to_vec::<i64>()?, [2, 6, 24]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn cumprod(&self, axis: impl Integer) -> Result<Tensor> {
        self.scanned("cumprod", ReduceOp::Prod, axis)
    }

    #[track_caller]
    fn scanned(&self, name: &'static str, op: ReduceOp, axis: impl Integer) -> Result<Tensor> {
        let [x] = site::gather_any(name, [self])?;
        let (axis, line) = (axes::one(name, axis, x.rank())?, x.at_least_1d());
        let scanned = match x.is_complex() {
            true if op == ReduceOp::Prod => super::complex::reductions::cumprod(&line, axis)?,
            true => line.pairs().running(op, axis).paired(true),
            false => line.accumulator().running(op, axis),
        };
        Ok(scanned.reshaped(x.shape()))
    }

    /// Only a sum and a product have a gradient.
    pub(super) fn running(&self, op: ReduceOp, axis: usize) -> Tensor {
        let scanned = self.in_memory_order(&[axis], false, |value, axes| {
            let primitive = Primitive::Scan(op, along(value.shape(), axes[0], axes[0] + 1));
            Value::apply(primitive, &[&value], value.dtype(), value.shape())
        });
        scanned.converted(self.dtype())
    }

    /// This tensor with `axes` merged into one, which comes last.
    pub(super) fn axes_last(&self, axes: &[usize]) -> Tensor {
        let kept = (0..self.rank()).filter(|axis| !axes.contains(axis));
        let shape: Dims =
            kept.clone().map(|axis| self.shape()[axis]).chain([self.count_along(axes)]).collect();
        self.permuted(&kept.chain(axes.iter().copied()).collect::<Dims>()).reshaped(&shape)
    }

    fn accumulator(&self) -> Tensor {
        if self.dtype().is_float() { self.clone() } else { self.converted(DType::I64) }
    }

    pub(super) fn non_empty(&self, op: &str, axes: &[usize]) -> Result<&Tensor> {
        let (shape, has_elements) = (self.shape(), self.count_along(axes) > 0);
        ensure!(has_elements, Shape, "{op}: {shape:?} has no elements along axes {axes:?}");
        Ok(self)
    }

    pub(super) fn count_along(&self, axes: &[usize]) -> usize {
        axes.iter().map(|&axis| self.shape()[axis]).product()
    }

    pub(super) fn collapsed_shape(&self, axes: &[usize]) -> Dims {
        let sizes = self.shape().iter().enumerate();
        sizes.map(|(axis, &size)| if axes.contains(&axis) { 1 } else { size }).collect()
    }

    fn reduced(&self, op: ReduceOp, axes: &[usize]) -> Result<Tensor> {
        if self.count_along(axes) == 0 {
            let identity = matches!(op, ReduceOp::Prod | ReduceOp::Min);
            return self
                .constant(identity, self.dtype(), &self.collapsed_shape(axes))
                .flat_in(&[self]);
        }
        let shares_ties = matches!(op, ReduceOp::Max | ReduceOp::Min) && self.requires_grad();
        let reduced = self.in_memory_order(axes, shares_ties, |mut value, axes| {
            // One pass for each run of neighbouring axes, innermost first.
            let mut shape = Dims::from_slice(value.shape());
            let has_work = |shape: &Dims, axis: usize| axes.contains(&axis) && shape[axis] > 1;
            while let Some(last) = (0..shape.len()).rfind(|&axis| has_work(&shape, axis)) {
                let is_kept = |&axis: &usize| !axes.contains(&axis) && shape[axis] != 1;
                let first = (0..last).rfind(is_kept).map_or(0, |kept| kept + 1);
                let primitive = Primitive::Reduce(op, along(&shape, first, last + 1));
                shape[first..=last].fill(1);
                value = Value::apply(primitive, &[&value], value.dtype(), &shape);
            }
            value
        });
        Ok(reduced.converted(self.dtype()))
    }

    fn located(&self, op: ReduceOp, axes: &[usize]) -> Tensor {
        let x = self.as_numbers();
        let shape = x.collapsed_shape(axes);
        if let &[axis] = axes {
            return x.in_memory_order(&[axis], false, |value, axes| {
                let along = along(value.shape(), axes[0], axes[0] + 1);
                let mut shape = Dims::from_slice(value.shape());
                shape[axes[0]] = 1;
                Value::apply(Primitive::Reduce(op, along), &[&value], DType::I64, &shape)
            });
        }
        let (kept, gone): (Dims, Dims) = (0..x.rank()).partition(|axis| !axes.contains(axis));
        let rows = x.value.permuted(&[&kept[..], &gone[..]].concat());
        let along = along(rows.shape(), kept.len(), x.rank());
        x.with(Value::apply(Primitive::Reduce(op, along), &[&rows], DType::I64, &shape))
    }

    /// Lets `work` see the widened tensor, and `axes`, with the axes in their order in memory. Reads
    /// are then sequential, and whatever computes the tensor can fuse.
    ///
    /// With `together`, `axes` move up to the last of them, so that one pass sees all their ties.
    fn in_memory_order(
        &self,
        axes: &[usize],
        together: bool,
        work: impl FnOnce(Value, &[usize]) -> Value,
    ) -> Tensor {
        let value = self.widened().into_value();
        let mut order = value.layout().memory_order();
        if together && let Some(last) = order.iter().rposition(|axis| axes.contains(axis)) {
            let (gone, kept): (Dims, Dims) =
                order[..last].iter().copied().partition(|x| axes.contains(x));
            order[..last].copy_from_slice(&[&kept[..], &gone[..]].concat());
        }
        let undo = inverse(&order);
        let axes: Dims = axes.iter().map(|&axis| undo[axis]).collect();
        self.with(work(value.permuted(&order), &axes).permuted(&undo))
    }
}

fn along(shape: &[usize], first: usize, end: usize) -> Along {
    let [outer, len, inner] =
        [&shape[..first], &shape[first..end], &shape[end..]].map(|sizes| sizes.iter().product());
    Along { outer, len, inner }
}
