//! Pooling to a given size. Of `count` windows over `size` elements, window `i` covers all that
//! lies between `i * size / count` and the same for `i + 1`.

use situ_core::Result;

use super::conv::per_axis;
use crate::shape::Integers;
use crate::{IntoShape, Tensor, site};

macro_rules! adaptive {
    ($($(#[$doc:meta])* $name:ident = $pool:ident, $axes:literal;)*) => {$(
        $(#[$doc])*
        #[track_caller]
        pub fn $name(&self, output_size: impl IntoShape) -> Result<Tensor> {
            self.adapted::<$axes>(stringify!($name), &output_size.integers(), Tensor::$pool)
        }
    )*};
}

/// Pooling of floats with `output_size` windows that cover the input. It keeps the memory format.
impl Tensor {
    adaptive! {
        /// The mean of each window of `[batch, channels, length]`.
        ///
        /// ```
        /// # use situ::prelude::*;
        /// assert_eq!(Tensor::ones([2, 16, 7], ())?.adaptive_avg_pool1d(3)?.shape(), [2, 16, 3]);
        /// # Ok::<(), Error>(())
        /// ```
        adaptive_avg_pool1d = adaptive_means, 1;
        /// The mean of each window of `[batch, channels, height, width]`.
        ///
        /// ```
        /// # use situ::prelude::*;
        /// assert_eq!(Tensor::ones([2, 16, 7, 5], ())?.adaptive_avg_pool2d(1)?.shape(), [2, 16, 1, 1]);
        /// # Ok::<(), Error>(())
        /// ```
        adaptive_avg_pool2d = adaptive_means, 2;
        /// The mean of each window of `[batch, channels, depth, height, width]`.
        ///
        /// ```
        /// # use situ::prelude::*;
        /// assert_eq!(Tensor::ones([1, 4, 3, 7, 5], ())?.adaptive_avg_pool3d(2)?.shape(), [1, 4, 2, 2, 2]);
        /// # Ok::<(), Error>(())
        /// ```
        adaptive_avg_pool3d = adaptive_means, 3;
        /// The largest element of each window of `[batch, channels, length]`.
        ///
        /// ```
        /// # use situ::prelude::*;
        /// assert_eq!(Tensor::new([[[1.0, 5.0, 9.0]]])?.adaptive_max_pool1d(2)?.to_vec::<f32>()?, [5.0, 9.0]);
        /// # Ok::<(), Error>(())
        /// ```
        adaptive_max_pool1d = adaptive_maxima, 1;
        /// The largest element of each window of `[batch, channels, height, width]`.
        ///
        /// ```
        /// # use situ::prelude::*;
        /// assert_eq!(Tensor::new([[[[1.0, 5.0], [9.0, 2.0]]]])?.adaptive_max_pool2d(1)?.item::<f32>()?, 9.0);
        /// # Ok::<(), Error>(())
        /// ```
        adaptive_max_pool2d = adaptive_maxima, 2;
        /// The largest element of each window of `[batch, channels, depth, height, width]`.
        ///
        /// ```
        /// # use situ::prelude::*;
        /// assert_eq!(Tensor::ones([1, 4, 3, 7, 5], ())?.adaptive_max_pool3d(2)?.shape(), [1, 4, 2, 2, 2]);
        /// # Ok::<(), Error>(())
        /// ```
        adaptive_max_pool3d = adaptive_maxima, 3;
    }

    #[track_caller]
    #[inline(always)]
    fn adapted<const N: usize>(
        &self,
        op: &'static str,
        size: &Integers,
        pool: impl FnOnce(&Tensor, &'static str, &[usize]) -> Result<Tensor>,
    ) -> Result<Tensor> {
        let [x] = site::gather(op, [self])?;
        x.require_spatial::<N>(op)?;
        x.non_empty(op, &[2, 3, 4][..N])?.require_float(op)?;
        let sizes: [usize; N] = per_axis(op, "output size", Some(size), 0)?;
        if let Some(empty) = x.resized_if_empty(op, &sizes)? {
            return Ok(empty);
        }
        pool(&x, op, &sizes)?.converted(x.dtype()).formatted_like(&x)
    }

    /// The result in the dtype that it is computed in.
    pub(super) fn adaptive_means(&self, op: &'static str, sizes: &[usize]) -> Result<Tensor> {
        let mut sums = self.widened();
        let mut divisors = sums.constant(1, sums.dtype(), &[]);
        let shape = [&self.shape()[..2], sizes].concat();
        for (axis, &count) in (2..).zip(sizes) {
            let (windows, lengths) = sums.adaptive_windows(axis, count, 0.0)?;
            sums = windows.sum(axis + 1)?;
            divisors = (divisors.broadcast_to(op, &shape)? * lengths)?;
        }
        sums / divisors
    }

    fn adaptive_maxima(&self, op: &'static str, sizes: &[usize]) -> Result<Tensor> {
        let pool = |x: Tensor, axis: usize| {
            let (windows, _) = x.adaptive_windows(axis, sizes[axis - 2], f64::NEG_INFINITY)?;
            if !x.requires_grad() {
                return windows.max(axis + 1);
            }
            Ok(windows
                .gathered(op, axis + 1, &windows.argmax_keepdim(axis + 1)?)?
                .without(&[axis + 1]))
        };
        // Whole rows are quicker to take first. But in the other order, the first of equal elements
        // wins.
        match self.requires_grad() {
            true => (2..self.rank()).rev().try_fold(self.clone(), pool),
            false => (2..self.rank()).try_fold(self.clone(), pool),
        }
    }

    /// This tensor with `axis` split into windows and their taps, and the length of each window.
    /// The shorter ones are filled up with `fill`.
    fn adaptive_windows(&self, axis: usize, count: usize, fill: f64) -> Result<(Tensor, Tensor)> {
        let (size, rank) = (self.shape()[axis], self.rank());
        let split = |x: &Tensor, taps: usize| {
            x.reshape([&self.shape()[..axis], &[count, taps], &self.shape()[axis + 1..]].concat())
        };
        if size.is_multiple_of(count) {
            return Ok((
                split(self, size / count)?,
                self.constant(size / count, self.dtype(), &[]),
            ));
        }
        // The product `i * size` could overflow.
        let [whole, rest, parts] = [size / count, size % count, count].map(|n| n as u64);
        let start = |i: u64| i * whole + i * rest / parts;
        let len = |i: u64| (i + 1) * whole + ((i + 1) * rest).div_ceil(parts) - start(i);
        let table =
            |of: &dyn Fn(u64) -> u64| self.table((0..parts).map(|i| of(i) as i64).collect());
        let (starts, lengths) = (table(&start).along(0, 2), table(&len).along(0, 2));
        let taps = (0..parts).map(len).max().unwrap_or(0) as usize;
        // The fill is placed after the end.
        let steps = self.positions(taps);
        let index = steps.lt(&lengths)?.where_cond(starts + &steps, size)?.reshape(-1)?;
        let extended = self.pad(&[0, 0, 0, 0, 0, 1][2 * (axis + 3 - rank)..], fill)?;
        let windows = split(&extended.index_select(axis, &index)?, taps)?;
        Ok((windows, lengths.converted(self.dtype()).along(axis, rank)))
    }
}
