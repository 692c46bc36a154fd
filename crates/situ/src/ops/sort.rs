//! Sorting.

use situ_core::{DType, Dims, Primitive, Result, Rows, Value, ensure};

use crate::{Integer, Tensor, axes, shape, site};

/// Sorting. It is stable; NaN is the largest value, and -0 ties with 0.
impl Tensor {
    /// The values sorted along `axis`, and the i64 positions that they came from.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// let (values, positions) = Tensor::new([3, 9, 5])?.sort(0, false)?;
    /// assert_eq!(values.to_vec::<i32>()?, [3, 5, 9]);
    /// assert_eq!(positions.to_vec::<i64>()?, [0, 2, 1]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn sort(&self, axis: impl Integer, descending: bool) -> Result<(Tensor, Tensor)> {
        self.ranked("sort", axis, descending, None)
    }

    /// The i64 positions that would sort `axis`.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// assert_eq!(Tensor::new([3, 9, 5])?.argsort(0, true)?.to_vec::<i64>()?, [1, 2, 0]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn argsort(&self, axis: impl Integer, descending: bool) -> Result<Tensor> {
        Ok(self.ranked("argsort", axis, descending, None)?.1)
    }

    /// The `k` largest, or smallest, values along `axis` in order, and their i64 positions.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// let (values, positions) = Tensor::new([3, 9, 5])?.topk(2, -1, true)?;
    /// assert_eq!((values.to_vec::<i32>()?, positions.to_vec::<i64>()?), (vec![9, 5], vec![1, 2]));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn topk(
        &self,
        k: impl Integer,
        axis: impl Integer,
        largest: bool,
    ) -> Result<(Tensor, Tensor)> {
        self.ranked("topk", axis, largest, Some(shape::count("topk", "k", k, 0)?))
    }

    #[track_caller]
    fn ranked(
        &self,
        op: &'static str,
        axis: impl Integer,
        descending: bool,
        keep: Option<usize>,
    ) -> Result<(Tensor, Tensor)> {
        let [x] = site::gather(op, [self])?;
        let axis = axes::one(op, axis, x.rank())?;
        let size = x.size(axis)?;
        let keep = keep.unwrap_or(size);
        ensure!(keep <= size, Argument, "{op}: k is {keep}, but axis {axis} has only {size}");
        let keys = x.as_numbers();
        let positions = keys.with_axis_last(axis, |keys, cols| {
            let rows = Rows { rows: keys.numel() / cols.max(1), cols };
            let mut shape = Dims::from_slice(keys.shape());
            shape[keys.rank() - 1] = keep;
            let primitive = Primitive::Argsort { rows, descending, keep };
            keys.with(Value::apply(primitive, &[&keys.value], DType::I64, &shape))
        });
        let values = x.at_least_1d().gathered(op, axis, &positions)?;
        let restore = |y: Tensor| if x.rank() == 0 && keep == 1 { y.reshaped(&[]) } else { y };
        Ok((restore(values), restore(positions)))
    }
}
