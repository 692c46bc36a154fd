//! Counting elements, and sums that pass over NaN.

use situ_core::{DType, Result, Waiting, block_on, ensure};

use super::reduce::reductions;
use crate::{Integer, IntoAxes, Tensor, axes, shape, site};

/// Counting.
impl Tensor {
    reductions! {
        /// The sum of the elements that are not NaN.
        ///
        /// ```
        /// # use situ::prelude::*;
        /// assert_eq!(Tensor::new([1.0, f32::NAN, 2.0])?.nansum(..)?.item::<f32>()?, 3.0);
        /// # Ok::<(), Error>(())
        /// ```
        nansum, nansum_keepdim(x, axes) = x.masked_fill(&x.isnan()?, 0)?.sum_keepdim(axes);
        /// The mean of the elements that are not NaN.
        ///
        /// ```
        /// # use situ::prelude::*;
        /// assert_eq!(Tensor::new([1.0, f32::NAN, 2.0])?.nanmean(..)?.item::<f32>()?, 1.5);
        /// # Ok::<(), Error>(())
        /// ```
        nanmean, nanmean_keepdim(x, axes) = {
            x.require_float("nanmean")?;
            x.in_float(|x| x.nansum_keepdim(axes)? / x.eq(&x)?.sum_keepdim(axes))
        };
    }

    /// How many elements over `axes` are not zero, as i64.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// assert_eq!(Tensor::new([[0, 7], [8, 9]])?.count_nonzero(1)?.to_vec::<i64>()?, [1, 2]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn count_nonzero(&self, axes: impl IntoAxes) -> Result<Tensor> {
        let axes = axes::many("count_nonzero", &axes, self.rank())?;
        Ok(self.count_nonzero_keepdim(&axes[..])?.without(&axes))
    }

    /// As [`count_nonzero`](Tensor::count_nonzero), but the axes stay, with size 1.
    #[track_caller]
    pub fn count_nonzero_keepdim(&self, axes: impl IntoAxes) -> Result<Tensor> {
        let axes = axes::many("count_nonzero", &axes, self.rank())?;
        site::gather_any("count_nonzero", [self])?[0].converted(DType::Bool).sum_keepdim(&axes[..])
    }

    /// How often each of `0, 1, …` occurs in this vector of integers, as i64. With `weights`, it is
    /// the sum of those instead. There are at least `minlength` bins.
    ///
    /// The shape depends on the largest value, so this waits for the device.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// assert_eq!(Tensor::new([1, 3, 1])?.bincount(None, 0)?.to_vec::<i64>()?, [0, 2, 0, 1]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn bincount(&self, weights: Option<&Tensor>, minlength: impl Integer) -> Result<Tensor> {
        block_on("bincount_async", self.binned(weights, minlength.widen(), Waiting::Blocking))
    }

    /// As [`bincount`](Tensor::bincount), without blocking.
    #[track_caller]
    pub fn bincount_async<L: Integer>(
        &self,
        weights: Option<&Tensor>,
        minlength: L,
    ) -> impl Future<Output = Result<Tensor>> + use<L> {
        self.binned(weights, minlength.widen(), Waiting::Async)
    }

    /// How many floats lie in each of `bins` equal parts of the range from `min` to `max`, in their
    /// own dtype. If the two are equal, the range is that of the elements.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// let x = Tensor::new([0.5, 1.5, 2.0, 9.0])?;
    /// assert_eq!(x.histc(2, 0.0, 2.0)?.to_vec::<f32>()?, [1.0, 2.0]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn histc(&self, bins: impl Integer, min: f64, max: f64) -> Result<Tensor> {
        const OP: &str = "histc";
        let [x] = site::gather(OP, [self])?;
        x.require_float(OP)?;
        let bins = shape::count(OP, "the number of bins", bins, 1)?;
        shape::check(OP, &[bins])?;
        let is_range = min <= max && (max - min).is_finite();
        ensure!(is_range, Argument, "{OP}: {min} to {max} is not a finite, rising range");
        let values = x.detach().widened().reshaped(&[x.numel()]);
        let [low, high] = match min < max || x.numel() == 0 {
            true => [min, max].map(|end| x.constant(end, values.dtype(), &[])),
            false => {
                let (least, most) = (values.min(0)?, values.max(0)?);
                let (margin, is_finite) = (least.eq(&most)?, (&most - &least)?.isfinite()?);
                let least = least.provided(
                    &is_finite,
                    OP,
                    "the elements have no finite range; give one",
                )?;
                [(least - margin.converted(most.dtype()))?, (most + margin)?]
            }
        };
        let dtype = x.positions(bins.max(x.numel())).dtype();
        let place = (((&values - &low)? * bins)? / (&high - &low))?.converted(dtype);
        let is_inside = values.ge(low)?.logical_and(values.le(high))?.converted(dtype);
        let counts = x.constant(0, dtype, &[bins]);
        Ok(counts
            .scattered(OP, 0, &place.clamp(0, bins - 1)?, &is_inside, true)?
            .converted(x.dtype()))
    }

    #[track_caller]
    fn binned(
        &self,
        weights: Option<&Tensor>,
        minlength: i64,
        waiting: Waiting,
    ) -> impl Future<Output = Result<Tensor>> + use<> {
        const OP: &str = "bincount";
        let placed = site::gather_optional(OP, [self], [weights]);
        async move {
            let ([x], [weights]) = placed?;
            x.require_rank(OP, "input", &["count"])?;
            let (index, len) = (x.held_in_place().as_indices(OP)?, x.numel());
            let mut bins = shape::count(OP, "minlength", minlength, 0)?;
            let (terms, dtype) = match weights {
                Some(weights) if weights.dtype().is_float() => (weights.clone(), weights.dtype()),
                Some(weights) => (weights.held_in_place().converted(DType::I64), DType::I64),
                None => (index.constant(1, x.positions(len).dtype(), &[]).expand(len)?, DType::I64),
            };
            terms.require_shape(OP, "list of weights", &[len])?;
            if len > 0 {
                let largest = index.max(0)?.masked_fill(&index.lt(0)?.any(0)?, -1)?;
                let largest: i64 = largest.converted(DType::I64).only_element(waiting).await?;
                ensure!(largest >= 0, Index, "{OP}: a value is negative, but the bins start at 0");
                bins = bins.max(usize::try_from(largest as u64 + 1).unwrap_or(usize::MAX));
            }
            shape::check(OP, &[bins])?;
            let sums =
                index.constant(0, terms.dtype(), &[bins]).scattered(OP, 0, &index, &terms, true)?;
            Ok(x.with(sums.value.cast(dtype)))
        }
    }
}
