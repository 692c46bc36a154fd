//! The distinct elements, or slices, of a tensor.

use situ_core::{DType, Dims, ReduceOp, Result, Waiting, block_on};

use crate::{Integer, Tensor, site};

/// The widest rows that are sorted one column at a time.
const MOST_SORTS: usize = 8;

/// What [`Tensor::unique`] finds. As always, a tensor that is never read is never computed.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Unique {
    /// The distinct values.
    pub values: Tensor,
    /// For each of them, the i64 position at which it first occurs.
    pub indices: Tensor,
    /// For each element or slice of the input, the i64 position of its value in `values`.
    pub inverse: Tensor,
    /// For each value, how often it occurs, as i64.
    pub counts: Tensor,
}

#[derive(Clone, Copy)]
enum Of {
    Elements,
    Slices(i64),
    Runs,
}

/// Distinct values. Each NaN is distinct, and -0 is the same as 0.
///
/// The shapes depend on the values, so these wait for the device.
impl Tensor {
    /// The distinct elements, in ascending order. Complex numbers go by their real parts first.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// let found = Tensor::new([7, 2, 7, 7])?.unique()?;
    /// assert_eq!(found.values.to_vec::<i32>()?, [2, 7]);
    /// assert_eq!(found.counts.to_vec::<i64>()?, [1, 3]);
    /// assert_eq!(found.inverse.to_vec::<i64>()?, [1, 0, 1, 1]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn unique(&self) -> Result<Unique> {
        block_on("unique_async", self.distinct("unique", Of::Elements, Waiting::Blocking))
    }

    /// As [`unique`](Tensor::unique), without blocking.
    #[track_caller]
    pub fn unique_async(&self) -> impl Future<Output = Result<Unique>> + use<> {
        self.distinct("unique", Of::Elements, Waiting::Async)
    }

    /// The distinct slices of `axis`, ordered by their first elements, then their second, and so on.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// let edges = Tensor::new([[1, 2], [0, 5], [1, 2]])?;
    /// assert_eq!(edges.unique_along(0)?.values.to_vec::<i32>()?, [0, 5, 1, 2]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn unique_along(&self, axis: impl Integer) -> Result<Unique> {
        let slices = Of::Slices(axis.widen());
        block_on("unique_along_async", self.distinct("unique_along", slices, Waiting::Blocking))
    }

    /// As [`unique_along`](Tensor::unique_along), without blocking.
    #[track_caller]
    pub fn unique_along_async<A: Integer>(
        &self,
        axis: A,
    ) -> impl Future<Output = Result<Unique>> + use<A> {
        self.distinct("unique_along", Of::Slices(axis.widen()), Waiting::Async)
    }

    /// One element for each run of equal ones, in row-major order.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// let runs = Tensor::new([7, 7, 2, 7])?.unique_consecutive()?;
    /// assert_eq!(runs.values.to_vec::<i32>()?, [7, 2, 7]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn unique_consecutive(&self) -> Result<Unique> {
        let runs = self.distinct("unique_consecutive", Of::Runs, Waiting::Blocking);
        block_on("unique_consecutive_async", runs)
    }

    /// As [`unique_consecutive`](Tensor::unique_consecutive), without blocking.
    #[track_caller]
    pub fn unique_consecutive_async(&self) -> impl Future<Output = Result<Unique>> + use<> {
        self.distinct("unique_consecutive", Of::Runs, Waiting::Async)
    }

    #[track_caller]
    fn distinct(
        &self,
        op: &'static str,
        of: Of,
        waiting: Waiting,
    ) -> impl Future<Output = Result<Unique>> + use<> {
        let placed = site::gather_any(op, [self]);
        async move {
            let [x] = placed?;
            let (slices, axis, inverse_shape) = match of {
                Of::Slices(axis) => {
                    let axis = x.real_axis(op, axis)?;
                    (x.held_in_place(), axis, &x.shape()[axis..=axis])
                }
                _ => (x.held_in_place().reshaped(&[x.numel()]), 0, x.shape()),
            };
            let parts = slices.detach().pairs();
            let rows = parts.axes_last(&(0..parts.rank()).filter(|&x| x != axis).collect::<Dims>());
            let order = if matches!(of, Of::Runs) { None } else { rows.lexical_order(op)? };
            let [indices, inverse, counts] = rows.runs(op, order, waiting).await?;
            let values = x.with(slices.select(op, axis, &indices)?.into_value());
            let [indices, inverse, counts] = [indices, inverse.reshaped(inverse_shape), counts]
                .map(|found| x.pairs().with(found.value.cast(DType::I64)));
            Ok(Unique { values, indices, inverse, counts })
        }
    }

    /// The stable order of a matrix's rows, unless they are empty.
    fn lexical_order(&self, op: &'static str) -> Result<Option<Tensor>> {
        let width = if self.numel() == 0 { 0 } else { self.shape()[1] };
        if width > MOST_SORTS {
            return self.halved_keys()?.lexical_order(op);
        }
        (0..width).rev().try_fold(None, |order: Option<Tensor>, column| {
            let keys = self.part(1, column, 1).without(&[1]);
            Ok(Some(match order {
                None => keys.argsort(0, false)?,
                Some(order) => {
                    order.select(op, 0, &keys.select(op, 0, &order)?.argsort(0, false)?)?
                }
            }))
        })
    }

    /// A matrix of half the width whose rows have the same order. Each pair of columns becomes one
    /// number, of which their ranks are the two digits.
    fn halved_keys(&self) -> Result<Tensor> {
        let (len, half) = (self.shape()[0], self.shape()[1].div_ceil(2));
        let (sorted, order) = self.sort(0, false)?;
        let before = sorted.roll(1, 0)?;
        let is_tie = sorted.eq(&before)?.logical_or(sorted.isnan()?.logical_and(before.isnan()))?;
        let ranks = is_tie.logical_not()?.cumsum(0)?;
        let digits = ranks.scatter(0, &order, &ranks)?.resized(1, 2 * half)?;
        let digits = digits.reshaped(&[len, half, 2]);
        (digits.i((.., .., 0))? * (len + 1))? + digits.i((.., .., 1))
    }

    /// For the runs of equal rows that this matrix has in `order`: the first row of each, the run of
    /// each row, and their lengths.
    async fn runs(
        &self,
        op: &'static str,
        order: Option<Tensor>,
        waiting: Waiting,
    ) -> Result<[Tensor; 3]> {
        let len = self.shape()[0];
        if len == 0 {
            return Ok([(); 3].map(|()| self.positions(0)));
        }
        let sorted =
            order.iter().try_fold(self.clone(), |rows, order| rows.select(op, 0, order))?;
        let changes = sorted.part(0, 1, len - 1).ne(sorted.part(0, 0, len - 1))?.any(1)?;
        let starts = changes.pad([1, 0], true)?.flat_nonzero(waiting).await?;
        let counts = starts.pad([0, 1], len)?.diff(1, 0)?;
        let run = changes.pad([1, 0], false)?.converted(starts.dtype()).running(ReduceOp::Sum, 0);
        Ok(match order {
            Some(order) => [order.select(op, 0, &starts)?, run.unpermuted(op, &order), counts],
            None => [starts, run, counts],
        })
    }
}
