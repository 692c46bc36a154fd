//! Finding values among others.

use situ_core::{DType, Result, ensure};

use super::binary::comparable;
use super::operators::{IntoArgument, Operand};
use crate::Tensor;

/// Searching. It takes the order of [`sort`](Tensor::sort), in which NaN is the largest value.
impl Tensor {
    /// For each of `values`, the i64 position in this sorted tensor at which it could be inserted:
    /// before any equal elements, or if `right`, after them.
    ///
    /// A vector serves values of any shape. With more axes, each row has its own row of values.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// let (sorted, values) = (Tensor::new([1, 3, 3, 7])?, Tensor::new([3, 8])?);
    /// assert_eq!(sorted.searchsorted(&values, false)?.to_vec::<i64>()?, [1, 4]);
    /// assert_eq!(sorted.searchsorted(3, true)?.item::<i64>()?, 3);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn searchsorted(&self, values: impl Operand, right: bool) -> Result<Tensor> {
        const OP: &str = "searchsorted";
        let [sorted, values] = comparable(OP, [self.into_argument()?, values.into_argument()?])?;
        let (last, own, given) = (sorted.real_axis(OP, -1)?, sorted.shape(), values.shape());
        ensure!(
            last == 0 || own.len() == given.len() && own[..last] == given[..last],
            Shape,
            "{OP}: {own:?} and the values {given:?} may differ only along the last axis"
        );
        Ok(sorted.count_before(OP, &values, right)?.converted(DType::I64))
    }

    /// For each element, the i64 number of its bucket. The sorted vector `boundaries` divides the
    /// buckets, and each holds its upper boundary, or if `right`, its lower one.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// let (ages, limits) = (Tensor::new([4, 18, 70])?, Tensor::new([18, 65])?);
    /// assert_eq!(ages.bucketize(&limits, true)?.to_vec::<i64>()?, [0, 1, 2]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn bucketize(&self, boundaries: &Tensor, right: bool) -> Result<Tensor> {
        const OP: &str = "bucketize";
        let [x, boundaries] = comparable(OP, [self.into_argument()?, boundaries.into_argument()?])?;
        boundaries.require_rank(OP, "list of boundaries", &["count"])?;
        Ok(boundaries.count_before(OP, &x, right)?.converted(DType::I64))
    }

    /// Where an element equals any of `candidates`, which may have any shape and order.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// let x = Tensor::new([1, 2, 3])?;
    /// assert_eq!(x.isin(Tensor::new([3, 1])?)?.to_vec::<bool>()?, [true, false, true]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn isin(&self, candidates: impl Operand) -> Result<Tensor> {
        const OP: &str = "isin";
        let [x, candidates] = comparable(OP, [self.into_argument()?, candidates.into_argument()?])?;
        let Some(last) = candidates.numel().checked_sub(1) else {
            return Ok(x.constant(false, DType::Bool, x.shape()));
        };
        let (sorted, _) = candidates.reshaped(&[last + 1]).sort(0, false)?;
        // Without the last candidate, no position is past the end.
        let flat = x.reshaped(&[x.numel()]);
        let nearest = sorted.part(0, 0, last).count_before(OP, &flat, false)?;
        Ok(sorted.gathered(OP, 0, &nearest)?.eq(flat)?.reshaped(x.shape()))
    }

    /// How many elements of each sorted row come before each of `values`. It is a binary search in
    /// which all values step together, with one lookup for each halving.
    fn count_before(&self, op: &'static str, values: &Tensor, or_equal: bool) -> Result<Tensor> {
        let axis = self.rank() - 1;
        let wanted = if axis == 0 { values.reshaped(&[values.numel()]) } else { values.clone() };
        let (len, is_float) = (self.shape()[axis], self.dtype().is_float());
        let mut count =
            self.constant(0, self.positions(len).dtype(), &[]).expand(wanted.shape())?;
        // The answer is one of `open` numbers from `count` on.
        let mut open = len + 1;
        while open > 1 {
            let half = open / 2;
            let probe = self.part(axis, half - 1, len + 1 - half).gathered(op, axis, &count)?;
            let (first, second) = if or_equal { (&wanted, &probe) } else { (&probe, &wanted) };
            let is_less = match is_float {
                true => first.lt(second)?.logical_or(first.isnan()?.lt(second.isnan()))?,
                false => first.lt(second)?,
            };
            count = is_less.ne(or_equal)?.where_cond(&count + half, &count)?;
            open -= half;
        }
        Ok(count.reshaped(values.shape()))
    }
}
