//! Statistics and sums of series of observations.

use situ_core::{Result, ensure};

use super::operators::{Argument, Operand};
use super::promotion::{floating, promote};
use crate::{Integer, Slice, Tensor, axes, shape, site};

/// Series. Integers and bools give f32.
impl Tensor {
    /// The sample covariance of each pair of rows. A vector is one row, and gives a scalar.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// let x = Tensor::new([[0.0, 1.0, 2.0], [4.0, 2.0, 0.0]])?;
    /// assert_eq!(x.cov()?.round()?.to_vec::<f32>()?, [1.0, -2.0, -2.0, 4.0]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn cov(&self) -> Result<Tensor> {
        self.of_row_pairs("cov", |rows| {
            rows.product("cov", &rows.t()?)? / rows.shape()[1].saturating_sub(1)
        })
    }

    /// As [`cov`](Tensor::cov), for Pearson's correlation.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// let x = Tensor::new([[0.0, 1.0, 2.0], [4.0, 2.0, 0.0]])?;
    /// assert!((x.corrcoef()?.i((0, 1))?.item::<f32>()? + 1.0).abs() < 1e-5);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn corrcoef(&self) -> Result<Tensor> {
        self.of_row_pairs("corrcoef", |rows| {
            let units = (&rows / rows.norm_keepdim(2.0, 1))?;
            units.product("corrcoef", &units.t()?)?.clamp(-1.0, 1.0)
        })
    }

    /// The integral along `axis` by the trapezoid rule. `spacing` is a number, the step between the
    /// samples, or a tensor of their positions: a vector, or one that broadcasts with them.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// let y = Tensor::new([0.0, 2.0, 2.0])?;
    /// assert_eq!(y.trapezoid(0.5, 0)?.item::<f32>()?, 1.5);
    /// assert_eq!(y.trapezoid(Tensor::new([0.0, 1.0, 4.0])?, 0)?.item::<f32>()?, 7.0);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn trapezoid(&self, spacing: impl Operand, axis: impl Integer) -> Result<Tensor> {
        const OP: &str = "trapezoid";
        let axis = self.real_axis(OP, axis)?;
        let (from_end, len) = (axis as i64 - self.rank() as i64, self.shape()[axis]);
        let area = |y: Tensor, steps: &dyn Fn(Tensor) -> Result<Tensor>| {
            let y = y.in_float(Ok)?.widened();
            let heights = (y.slice(axis, 1..)? + y.slice(axis, ..-1))?;
            steps(heights)?.sum(from_end)? * 0.5
        };
        match spacing.into_argument()? {
            Argument::Scalar(step) => {
                let [y] = site::gather(OP, [self])?;
                Ok(area(y.clone(), &|heights| heights * step)?.converted(floating(y.dtype())))
            }
            Argument::Tensor(at) => {
                let [y, at] = site::gather(OP, [self, &at])?;
                let at = if at.rank() == 1 { at.along(axis, y.rank()) } else { at };
                let (own, given) = (y.shape(), at.shape());
                shape::broadcast(OP, own, given)?;
                let fits = at.rank() > 0 && at.size(from_end).is_ok_and(|size| size == len);
                ensure!(fits, Shape, "{OP}: {own:?} needs {len} positions, but they are {given:?}");
                let (steps, dtype) =
                    (at.as_numbers().diff(1, from_end)?, promote(y.dtype(), at.dtype()));
                Ok(area(y, &|heights| heights * &steps)?.converted(floating(dtype)))
            }
            Argument::Complex(_) => Err(super::checks::not_complex(OP)),
        }
    }

    /// `log(cumsum(exp(self)))` along `axis`, without overflow.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// let x = Tensor::new([-1000.0, 1000.0, 1000.0])?;
    /// assert_eq!(x.logcumsumexp(0)?.round()?.to_vec::<f32>()?, [-1000.0, 1000.0, 1001.0]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn logcumsumexp(&self, axis: impl Integer) -> Result<Tensor> {
        let [x] = site::gather("logcumsumexp", [self])?;
        let axis = axes::one("logcumsumexp", axis, x.rank())?;
        let scan = |x: Tensor| running_log_sums(&x.axes_last(&[axis]))?.movedim(-1, axis);
        Ok(x.at_least_1d().in_float(scan)?.reshaped(x.shape()))
    }

    /// Lets `formula` see the rows less their means.
    #[track_caller]
    fn of_row_pairs(
        &self,
        op: &'static str,
        formula: fn(Tensor) -> Result<Tensor>,
    ) -> Result<Tensor> {
        let [x] = site::gather(op, [self])?;
        let rows = if x.rank() < 2 { x.reshaped(&[1, x.numel()]) } else { x };
        rows.require_rank(op, "input", &["variables", "observations"])?;
        shape::check(op, &[rows.shape()[0]; 2])?;
        rows.in_float(|rows| formula((&rows - rows.mean_keepdim(1))?))?.squeeze(..)
    }
}

/// Along the last axis. The results at odd places are those of the pairs' sums, which are half as
/// many, so the work is linear. No one shift could serve a whole row.
fn running_log_sums(x: &Tensor) -> Result<Tensor> {
    let len = x.size(-1)?;
    if len < 2 || x.numel() == 0 {
        return Ok(x.clone());
    }
    let whole_pairs = x.pad([0, len % 2], f64::NEG_INFINITY)?;
    let [even, odd] = [0, 1].map(|first| whole_pairs.slice(-1, Slice::from(first..).step(2)));
    let (even, odd) = (even?, odd?);
    let at_odd = running_log_sums(&even.logaddexp(odd)?)?;
    let at_even = even.logaddexp(at_odd.pad([1, -1], f64::NEG_INFINITY))?;
    Tensor::stack([at_even, at_odd], -1)?.flatten(-2, -1)?.slice(-1, ..len)
}
