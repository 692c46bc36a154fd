//! Statistics that go by the order of the elements.

use situ_core::{DType, Dims, ReduceOp, Result, ensure};

use super::operators::{Argument, Operand};
use crate::{Integer, IntoAxes, Tensor, axes, shape, site};

/// What [`Tensor::quantile`] gives where it falls between two elements.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum QuantileMode {
    /// The point on the line between them.
    #[default]
    Linear,
    /// The smaller one.
    Lower,
    /// The larger one.
    Higher,
    /// Their mean.
    Midpoint,
    /// The nearer one. From halfway, it is the one whose position is even.
    Nearest,
}

/// `()` stands for `Linear`.
impl From<()> for QuantileMode {
    fn from((): ()) -> QuantileMode {
        QuantileMode::default()
    }
}

/// What NaN does to a statistic.
#[derive(Clone, Copy, PartialEq)]
enum Nan {
    Wins,
    IsSkipped,
}

macro_rules! medians {
    ($($(#[$doc:meta])* $name:ident, $keepdim:ident = $nan:expr;)*) => {$(
        $(#[$doc])*
        #[track_caller]
        pub fn $name(&self, axes: impl IntoAxes) -> Result<Tensor> {
            Ok(self.middle(stringify!($name), &axes, $nan)?.0)
        }

        #[doc = concat!("As [`", stringify!($name), "`](Tensor::", stringify!($name), "), but the axes stay, with size 1.")]
        #[track_caller]
        pub fn $keepdim(&self, axes: impl IntoAxes) -> Result<Tensor> {
            let (median, axes) = self.middle(stringify!($name), &axes, $nan)?;
            Ok(median.reshaped(&self.collapsed_shape(&axes)))
        }
    )*};
}

macro_rules! quantiles {
    ($($(#[$doc:meta])* $name:ident, $keepdim:ident = $nan:expr;)*) => {$(
        $(#[$doc])*
        #[track_caller]
        pub fn $name(
            &self,
            q: impl Operand,
            axes: impl IntoAxes,
            mode: impl Into<QuantileMode>,
        ) -> Result<Tensor> {
            let axes = axes::many(stringify!($name), &axes, self.rank())?;
            self.quantiles(stringify!($name), q.into_argument()?, &axes, mode.into(), $nan)
        }

        #[doc = concat!("As [`", stringify!($name), "`](Tensor::", stringify!($name), "), but the axes stay, with size 1.")]
        #[track_caller]
        pub fn $keepdim(
            &self,
            q: impl Operand,
            axes: impl IntoAxes,
            mode: impl Into<QuantileMode>,
        ) -> Result<Tensor> {
            let axes = axes::many(stringify!($name), &axes, self.rank())?;
            let found = self.$name(q, &axes[..], mode)?;
            let of_q = &found.shape()[..found.rank() + axes.len() - self.rank()];
            Ok(found.reshaped(&[of_q, &self.collapsed_shape(&axes)].concat()))
        }
    )*};
}

/// Order statistics.
impl Tensor {
    medians! {
        /// The middle element over `axes`, or the lower of two. NaN wins.
        ///
        /// ```
        /// # use situ::prelude::*;
        /// assert_eq!(Tensor::new([[9, 1, 4, 2]])?.median(-1)?.to_vec::<i32>()?, [2]);
        /// # Ok::<(), Error>(())
        /// ```
        median, median_keepdim = Nan::Wins;
        /// The [`median`](Tensor::median) of the elements that are not NaN.
        ///
        /// ```
        /// # use situ::prelude::*;
        /// assert_eq!(Tensor::new([f32::NAN, 5.0, f32::NAN])?.nanmedian(..)?.item::<f32>()?, 5.0);
        /// # Ok::<(), Error>(())
        /// ```
        nanmedian, nanmedian_keepdim = Nan::IsSkipped;
    }

    quantiles! {
        /// The value that lies the share `q` of the way through the sorted floats of `axes`. NaN
        /// wins. `q` is a number from 0 to 1, or a vector of them, which gives a new first axis.
        ///
        /// ```
        /// # use situ::{QuantileMode, prelude::*};
        /// let (x, quartiles) = (Tensor::new([4.0, 0.0, 8.0])?, Tensor::new([0.25, 0.75])?);
        /// assert_eq!(x.quantile(&quartiles, .., ())?.to_vec::<f32>()?, [2.0, 6.0]);
        /// assert_eq!(x.quantile(0.75, .., QuantileMode::Lower)?.item::<f32>()?, 4.0);
        /// # Ok::<(), Error>(())
        /// ```
        quantile, quantile_keepdim = Nan::Wins;
        /// The [`quantile`](Tensor::quantile) of the elements that are not NaN.
        ///
        /// ```
        /// # use situ::prelude::*;
        /// assert_eq!(Tensor::new([1.0, f32::NAN, 2.0])?.nanquantile(0.5, 0, ())?.item::<f32>()?, 1.5);
        /// # Ok::<(), Error>(())
        /// ```
        nanquantile, nanquantile_keepdim = Nan::IsSkipped;
    }

    /// The `k`th smallest value along `axis`, counted from 1, and its i64 position. NaN is the largest.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// let (value, position) = Tensor::new([9, 3, 5])?.kthvalue(2, 0)?;
    /// assert_eq!((value.item::<i32>()?, position.item::<i64>()?), (5, 2));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn kthvalue(&self, k: impl Integer, axis: impl Integer) -> Result<(Tensor, Tensor)> {
        const OP: &str = "kthvalue";
        let (rows, k) = (self.rows_along(OP, axis)?, shape::count(OP, "k", k, 1)?);
        let (last, size) = (rows.rank() - 1, rows.size(-1)?);
        ensure!(k <= size, Argument, "{OP}: k is {k}, but the axis has only {size}");
        rows.found_at(OP, &rows.detach().topk(k, last, false)?.1.part(last, k - 1, 1))
    }

    /// The most frequent value along `axis`, or the smallest of those, and the i64 position of its
    /// last occurrence.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// let (value, position) = Tensor::new([5, 9, 9, 1])?.mode(0)?;
    /// assert_eq!((value.item::<i32>()?, position.item::<i64>()?), (9, 2));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn mode(&self, axis: impl Integer) -> Result<(Tensor, Tensor)> {
        let rows = self.rows_along("mode", axis)?;
        let (last, at) = (rows.rank() - 1, rows.positions(rows.size(-1)?));
        let (sorted, order) = rows.detach().sort(last, false)?;
        let start =
            sorted.ne(sorted.roll(1, last))?.where_cond(&at, 0)?.running(ReduceOp::Max, last);
        let longest = (at - start)?.argmax_keepdim(last)?;
        rows.found_at("mode", &order.gathered("mode", last, &longest)?)
    }

    /// The largest value so far along `axis`, and the i64 position of its latest occurrence. NaN wins.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// let (values, positions) = Tensor::new([3, 1, 4, 4])?.cummax(0)?;
    /// assert_eq!(values.to_vec::<i32>()?, [3, 3, 4, 4]);
    /// assert_eq!(positions.to_vec::<i64>()?, [0, 0, 2, 3]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn cummax(&self, axis: impl Integer) -> Result<(Tensor, Tensor)> {
        self.records("cummax", ReduceOp::Max, axis)
    }

    /// As [`cummax`](Tensor::cummax), for the smallest value.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// assert_eq!(Tensor::new([3, 1, 4])?.cummin(0)?.0.to_vec::<i32>()?, [3, 1, 1]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn cummin(&self, axis: impl Integer) -> Result<(Tensor, Tensor)> {
        self.records("cummin", ReduceOp::Min, axis)
    }

    #[track_caller]
    fn records(
        &self,
        op: &'static str,
        best: ReduceOp,
        axis: impl Integer,
    ) -> Result<(Tensor, Tensor)> {
        let [x] = site::gather(op, [self])?;
        let (axis, line) = (axes::one(op, axis, x.rank())?, x.at_least_1d());
        let keys = line.detach().as_numbers();
        let so_far = keys.running(best, axis);
        let at = x.positions(line.shape()[axis]).along(axis, line.rank());
        let is_record = keys.eq(&so_far)?.logical_or(keys.isnan())?;
        let positions = is_record.where_cond(at, 0)?.running(ReduceOp::Max, axis);
        // The scan has no gradient, but a lookup of the same elements has.
        let values = match x.requires_grad() {
            true => line.gathered(op, axis, &positions)?,
            false => so_far.converted(x.dtype()),
        };
        Ok((values.reshaped(x.shape()), positions.converted(DType::I64).reshaped(x.shape())))
    }

    /// The median, and the axes that it is over.
    #[track_caller]
    fn middle(&self, op: &'static str, given: &impl IntoAxes, nan: Nan) -> Result<(Tensor, Dims)> {
        let [x] = site::gather(op, [self])?;
        let axes = axes::many(op, given, x.rank())?;
        let rows = x.non_empty(op, &axes)?.axes_last(&axes);
        let (keys, last, len) = (rows.detach(), rows.rank() - 1, x.count_along(&axes));
        let lower_half = keys.topk(len.div_ceil(2), last, false)?.1;
        let middle = lower_half.part(last, (len - 1) / 2, 1);
        let position = match nan {
            _ if !x.dtype().is_float() => middle,
            Nan::Wins => {
                let first = keys.argmax_keepdim(last)?;
                keys.gathered(op, last, &first)?.isnan()?.where_cond(first, middle)?
            }
            Nan::IsSkipped => lower_half.gathered(op, last, &(keys.last_number()? >> 1)?)?,
        };
        if given.listed().is_some() || !x.requires_grad() {
            return Ok((rows.found_at(op, &position)?.0, axes));
        }
        // As in PyTorch, the equal elements of a whole tensor share its median's gradient.
        let median = keys.found_at(op, &position)?.0;
        let is_tie = keys.eq(&median)?.logical_or(keys.isnan()?.logical_and(median.isnan()))?;
        let shared = move |_: &[Tensor], g: &Tensor| {
            let is_tie = is_tie.held_in_place();
            Ok(vec![is_tie.where_cond(g.widened() / is_tie.sum(..), 0.0)?])
        };
        Ok((median.with_rule(&[&rows], shared), axes))
    }

    #[track_caller]
    fn quantiles(
        &self,
        op: &'static str,
        q: Argument,
        axes: &[usize],
        mode: QuantileMode,
        nan: Nan,
    ) -> Result<Tensor> {
        let (x, q) = self.with_shares(op, q)?;
        let rows = x.non_empty(op, axes)?.widened().axes_last(axes);
        let (last, order) = (rows.rank() - 1, rows.detach().argsort(-1, false)?);
        let end = match nan {
            Nan::Wins => x.constant(x.count_along(axes) - 1, DType::I64, &[]),
            Nan::IsSkipped => rows.last_number()?,
        };
        let [below, nearest, weight] = q.at_least_1d().share_of(&end, x.count_along(axes))?;
        let value_at = |rank: &Tensor| {
            let shape = [&rows.shape()[..last], &[q.numel()]].concat();
            shape::check(op, &shape)?;
            let rank = match nan {
                Nan::Wins => rows.isnan()?.any_keepdim(last)?.where_cond(&end, rank)?,
                Nan::IsSkipped => rank.clone(),
            };
            rows.gathered(op, last, &order.gathered(op, last, &rank.broadcast_to(op, &shape)?)?)
        };
        let above = (&below + weight.gt(0.0))?;
        let found = match mode {
            QuantileMode::Linear => value_at(&below)?.lerp(value_at(&above), &weight)?,
            QuantileMode::Midpoint => value_at(&below)?.lerp(value_at(&above), 0.5)?,
            QuantileMode::Lower => value_at(&below)?,
            QuantileMode::Higher => value_at(&above)?,
            QuantileMode::Nearest => value_at(&nearest)?,
        };
        let found = if q.rank() == 0 { found.without(&[last]) } else { found.movedim(last, 0)? };
        Ok(found.converted(x.dtype()))
    }

    /// The placed floats, and `q` in their lane.
    #[track_caller]
    fn with_shares(&self, op: &'static str, q: Argument) -> Result<(Tensor, Tensor)> {
        let (x, q) = match q {
            Argument::Scalar(q) => {
                let q = q.0.to_f64();
                ensure!(
                    (0.0..=1.0).contains(&q),
                    Argument,
                    "{op}: q is {q}, but must be from 0 to 1"
                );
                let [x] = site::gather(op, [self])?;
                let q = x.constant(q, x.widened().dtype(), &[]);
                (x, q)
            }
            Argument::Tensor(q) => {
                let [x, q] = site::gather(op, [self, &q])?;
                q.at_least_1d().require_rank(op, "tensor q", &["count"])?;
                let is_share = q.ge(0)?.logical_and(q.le(1))?;
                let q = q.converted(x.widened().dtype());
                (
                    x,
                    is_share.where_cond(q, 0)?.provided(
                        &is_share,
                        op,
                        "each q must be from 0 to 1",
                    )?,
                )
            }
            Argument::Complex(_) => return Err(super::checks::not_complex(op)),
        };
        x.require_float(op)?;
        Ok((x, q))
    }

    /// `self * end`, which is below `bound`, as i64 rounded down and to the nearest, and its fraction.
    fn share_of(&self, end: &Tensor, bound: usize) -> Result<[Tensor; 3]> {
        let product = (self * end.converted(self.dtype()))?;
        if self.dtype() == DType::F64 {
            let [below, nearest] = [&product, &product.round()?].map(|x| x.converted(DType::I64));
            return Ok([below, nearest, product.frac()?]);
        }
        // In f32 the product of a long row could be off by whole places, so it is in fixed point.
        let point = bound.leading_zeros() + 62 - usize::BITS;
        let one = 1i64 << point;
        let fixed = ((self * one as f64)?.converted(DType::I64) * end)?;
        let rest = ((&fixed & (one - 1))?.converted(DType::F32) * (one as f64).recip())?;
        let below = (&fixed >> point)?;
        let nearest = (((fixed + (one / 2 - 1))? + (&below & 1))? >> point)?;
        Ok([below, nearest, rest.with_rule(&[&product], |_, g| Ok(vec![g.clone()]))])
    }

    /// The last place in each sorted row that is not NaN, or else 0.
    fn last_number(&self) -> Result<Tensor> {
        (self.eq(self)?.sum_keepdim(-1)? - 1)?.maximum(0)
    }

    /// The placed tensor with `axis` last, which must have elements.
    #[track_caller]
    fn rows_along(&self, op: &'static str, axis: impl Integer) -> Result<Tensor> {
        let x = site::gather(op, [self])?[0].at_least_1d();
        let axis = x.real_axis(op, axis)?;
        Ok(x.non_empty(op, &[axis])?.axes_last(&[axis]))
    }

    /// The element of each row at its `position`, and that position, without the last axis.
    fn found_at(&self, op: &'static str, position: &Tensor) -> Result<(Tensor, Tensor)> {
        let last = self.rank() - 1;
        Ok((self.gathered(op, last, position)?.without(&[last]), position.without(&[last])))
    }
}
