//! Scatters that combine what meets in one element.

use situ_core::{DType, ReduceOp, Result};

use crate::{Integer, Scalar, Tensor, axes, iinfo, site};

/// How [`Tensor::scatter_reduce`] combines the values for one element.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ScatterReduce {
    /// Their sum.
    Sum,
    /// Their product.
    Prod,
    /// Their mean. That of integers is rounded down.
    Mean,
    /// The largest, which PyTorch calls `amax`. NaN wins.
    Max,
    /// The smallest, or `amin`. NaN wins.
    Min,
}

/// Scatters that reduce. The result is the same on every run.
impl Tensor {
    /// As [`scatter`](Tensor::scatter), but all the values for one element are combined, together
    /// with the element itself if `include_self`. An element that gets none stays as it is.
    ///
    /// ```
    /// # use situ::{ScatterReduce, prelude::*};
    /// let (groups, values) = (Tensor::new([1, 0, 1])?, Tensor::new([-5, -2, -4])?);
    /// let x = Tensor::zeros(3, "i32")?;
    /// let best = x.scatter_reduce(0, &groups, &values, ScatterReduce::Max, false)?;
    /// assert_eq!(best.to_vec::<i32>()?, [-2, -4, 0]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn scatter_reduce(
        &self,
        axis: impl Integer,
        index: &Tensor,
        source: &Tensor,
        reduce: ScatterReduce,
        include_self: bool,
    ) -> Result<Tensor> {
        const OP: &str = "scatter_reduce";
        let [x, index, source] = site::gather(OP, [self, index, source])?;
        let (axis, index) = (axes::one(OP, axis, x.rank())?, index.as_indices(OP)?.at_least_1d());
        let source = source.at_least_1d().trimmed_to(OP, &index)?;
        Groups { op: OP, axis, index }.reduced([x, source], reduce, include_self)
    }

    /// As [`scatter_reduce`](Tensor::scatter_reduce), for whole slices of `axis` as in
    /// [`index_add`](Tensor::index_add).
    ///
    /// ```
    /// # use situ::{ScatterReduce, prelude::*};
    /// let (groups, rows) = (Tensor::new([0, 0])?, Tensor::new([[1.0, 2.0], [3.0, 6.0]])?);
    /// let x = Tensor::zeros([1, 2], ())?;
    /// let means = x.index_reduce(0, &groups, &rows, ScatterReduce::Mean, false)?;
    /// assert_eq!(means.to_vec::<f32>()?, [2.0, 4.0]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn index_reduce(
        &self,
        axis: impl Integer,
        index: &Tensor,
        source: &Tensor,
        reduce: ScatterReduce,
        include_self: bool,
    ) -> Result<Tensor> {
        const OP: &str = "index_reduce";
        let [x, index, source] = site::gather(OP, [self, index, source])?;
        let (axis, source) = (axes::one(OP, axis, x.rank())?, source.at_least_1d());
        let index = x.at_least_1d().slice_indices(OP, axis, &index)?;
        source.require_shape(OP, "source", index.shape())?;
        Groups { op: OP, axis, index }.reduced([x, source], reduce, include_self)
    }
}

/// Something for each element of the target, and for each of the source.
type Members = [Tensor; 2];

/// Each element of a target, with the elements of a source that an index sends to it.
#[derive(Clone)]
struct Groups {
    op: &'static str,
    axis: usize,
    index: Tensor,
}

impl Groups {
    fn reduced(
        self,
        [x, source]: Members,
        reduce: ScatterReduce,
        include_self: bool,
    ) -> Result<Tensor> {
        x.require_same_dtype(self.op, &source)?;
        let (target, source) = (x.at_least_1d().as_numbers(), source.as_numbers());
        let own = |x: Tensor, nothing: Scalar| {
            if include_self { Ok(x) } else { self.cleared(&x, nothing) }
        };
        let y = match reduce {
            ScatterReduce::Sum => self.total(ReduceOp::Sum, [own(target, 0.into())?, source])?,
            ScatterReduce::Mean => {
                let dtype = x.positions(source.numel()).dtype();
                let ones = |like: &Tensor| x.constant(1, dtype, &[]).expand(like.shape());
                let count =
                    self.total(ReduceOp::Sum, [own(ones(&target)?, 0.into())?, ones(&source)?])?;
                let sum = self.total(ReduceOp::Sum, [own(target, 0.into())?, source])?;
                if sum.dtype().is_float() { sum / count } else { sum.floor_divide(count) }?
            }
            ScatterReduce::Prod => self.product([own(target, 1.into())?, source])?,
            ScatterReduce::Max | ScatterReduce::Min => {
                let (lowest, highest): (Scalar, Scalar) = match iinfo(target.dtype()) {
                    Ok(limits) => (limits.min.into(), limits.max.into()),
                    Err(_) => (f64::NEG_INFINITY.into(), f64::INFINITY.into()),
                };
                let (op, worst) = match reduce {
                    ScatterReduce::Max => (ReduceOp::Max, lowest),
                    _ => (ReduceOp::Min, highest),
                };
                self.extreme(op, [own(target, worst)?, source], include_self)?
            }
        };
        Ok(y.converted(x.dtype()).reshaped(x.shape()))
    }

    /// `x` with `value` in the elements that the index names.
    fn cleared(&self, x: &Tensor, value: Scalar) -> Result<Tensor> {
        let source = x.constant(value, x.dtype(), &[]).broadcast_to(self.op, self.index.shape())?;
        x.scattered(self.op, self.axis, &self.index, &source, false)
    }

    /// Only a sum has a gradient.
    fn total(&self, op: ReduceOp, members: Members) -> Result<Tensor> {
        let [x, source] = if op == ReduceOp::Sum { members } else { members.map(|x| x.detach()) };
        x.scattered_by(self.op, self.axis, [&self.index, &source], Some(op))
    }

    fn count(&self, masks: &Members) -> Result<Tensor> {
        self.total(ReduceOp::Sum, masks.each_ref().map(|mask| mask.converted(DType::I32)))
    }

    /// What each member's group has in `totals`.
    fn shared(&self, totals: Tensor) -> Result<Members> {
        let of_source = totals.gathered(self.op, self.axis, &self.index)?;
        Ok([totals, of_source])
    }

    /// Equal extremes share the gradient.
    fn extreme(&self, op: ReduceOp, members: Members, include_self: bool) -> Result<Tensor> {
        let groups = self.clone();
        let y = self.total(op, members.clone())?;
        let best = y.held_in_place();
        Ok(y.with_rule(&members.each_ref(), move |x, g| {
            let best = groups.shared(best.clone())?;
            let mut wins = each(|i| x[i].eq(&best[i]))?;
            if !include_self {
                wins[0] = groups.cleared(&wins[0], false.into())?;
            }
            let share = groups.shared((g / groups.count(&wins)?)?)?;
            Ok(each(|i| &share[i] * &wins[i])?.into())
        }))
    }

    fn product(&self, members: Members) -> Result<Tensor> {
        let groups = self.clone();
        let y = self.total(ReduceOp::Prod, members.clone())?;
        Ok(y.with_rule(&members.each_ref(), move |x, g| {
            // Dividing by the member works but at a zero, whose slope is the product of the rest.
            // The other zero of two is written as a term, for its second derivative.
            let is_zero = each(|i| x[i].eq(0.0))?;
            let factors = each(|i| x[i].masked_fill(&is_zero[i], 1))?;
            let zeros = each(|i| is_zero[i].where_cond(&x[i], 0.0))?;
            let all = groups.shared((g * groups.product([x[0].clone(), x[1].clone()]))?)?;
            let rest = groups.shared((g * groups.product(factors.clone()))?)?;
            let count = groups.shared(groups.count(&is_zero)?)?;
            let sum = groups.shared(groups.total(ReduceOp::Sum, zeros.clone())?)?;
            let slope = |i: usize| {
                let others = count[i].eq(2)?.where_cond(&sum[i] - &zeros[i], count[i].eq(1))?;
                is_zero[i].where_cond(&rest[i] * others, &all[i] / &factors[i])
            };
            Ok(each(slope)?.into())
        }))
    }
}

fn each(member: impl Fn(usize) -> Result<Tensor>) -> Result<Members> {
    Ok([member(0)?, member(1)?])
}
