//! Pooling, one axis at a time. A window's taps are shifted views, which fuse into one kernel.

use std::ops::Range;

use situ_core::{DType, Result, ensure};

use super::builder;
use super::conv::{pair, slack};
use crate::shape::Integers;
use crate::{IntoShape, Scalar, Tensor, site};

/// The rarer arguments of pooling. `()` is the defaults. A size is one number, or height and width.
///
/// ```
/// # use situ::{PoolOptions, prelude::*};
/// let options = PoolOptions::new().stride(2).padding(1);
/// assert_eq!(Tensor::ones([1, 3, 8, 8], ())?.max_pool2d(3, options)?.shape(), [1, 3, 4, 4]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct PoolOptions {
    stride: Option<Integers>,
    padding: Option<Integers>,
    dilation: Option<Integers>,
    ceil_mode: bool,
    count_include_pad: Option<bool>,
}

builder!(PoolOptions or () {
    /// The step between windows. The default is the kernel's size.
    stride(impl IntoShape) = |stride| Some(stride.integers());
    /// What is added at each end: at most half the kernel. The default is 0.
    padding(impl IntoShape) = |padding| Some(padding.integers());
    /// The step between a window's taps. The default is 1.
    dilation(impl IntoShape) = |dilation| Some(dilation.integers());
    /// Whether a last window may hang over the end. The default is false.
    ceil_mode(bool) = |ceil_mode| ceil_mode;
    /// Whether a mean counts the padding. The default is true.
    count_include_pad(bool) = |include| Some(include);
});

/// The windows along one axis.
#[derive(Clone, Copy)]
struct Windows {
    axis: usize,
    size: usize,
    count: usize,
    kernel: usize,
    stride: usize,
    padding: usize,
    dilation: usize,
}

impl PoolOptions {
    fn windows(&self, op: &str, x: &Tensor, kernel: &Integers) -> Result<[Windows; 2]> {
        x.require_images(op)?;
        let stride = pair(op, "stride", Some(self.stride.as_ref().unwrap_or(kernel)), 1)?;
        let kernel = pair(op, "kernel size", Some(kernel), 1)?;
        let padding = pair(op, "padding", self.padding.as_ref(), 0)?;
        let dilation = pair(op, "dilation", self.dilation.as_ref(), 1)?;
        let along = |i: usize| {
            let (axis, size) = (2 + i, x.non_empty(op, &[2 + i])?.shape()[2 + i]);
            let [kernel, stride, padding, dilation] =
                [kernel[i], stride[i], padding[i], dilation[i]];
            ensure!(
                2 * padding <= kernel,
                Argument,
                "{op}: a padding of {padding} is over half the kernel, {kernel}"
            );
            let overhang = if self.ceil_mode { stride - 1 } else { 0 };
            let count = slack(op, size + 2 * padding + overhang, kernel, dilation)? / stride + 1;
            // Every window starts before the input ends.
            let count = count.min((size + padding).div_ceil(stride));
            Ok(Windows { axis, size, count, kernel, stride, padding, dilation })
        };
        Ok([along(0)?, along(1)?])
    }
}

impl Windows {
    fn fold(
        self,
        x: Tensor,
        fill: Scalar,
        combine: fn(&Tensor, Tensor) -> Result<Tensor>,
    ) -> Result<Tensor> {
        let Windows { axis, size, count, kernel, stride, padding, dilation } = self;
        let reach = (kernel - 1) * dilation + 1;
        let fold = |windows: Range<usize>| {
            let [start, last] = [windows.start, windows.end - 1].map(|i| (i * stride) as i64);
            // A negative border crops, which is a view.
            let border = [padding as i64 - start, last + reach as i64 - (size + padding) as i64];
            let x = x.pad([&[0, 0][..2 * (3 - axis)], &border].concat(), fill)?;
            let layout = x.value.layout();
            let tap = |tap| x.view(layout.sliced(axis, tap * dilation, windows.len(), stride));
            (1..kernel).try_fold(tap(0), |so_far, next| combine(&so_far, tap(next)))
        };
        // Padding copies, so on a long axis only the few windows that reach into it are padded.
        let first = padding.div_ceil(stride);
        let end = (size + padding).checked_sub(reach).map_or(0, |room| room / stride + 1);
        if end.saturating_sub(first) < count - count / 16 {
            return fold(0..count);
        }
        let parts = [0..first, first..end, end..count].into_iter().filter(|part| !part.is_empty());
        Tensor::cat(parts.map(fold).collect::<Result<Vec<_>>>()?, axis)
    }

    /// How many taps of each window count towards its mean.
    fn divisors(self, include_padding: bool) -> Vec<i32> {
        let start = if include_padding { 0 } else { self.padding };
        let counted = start..self.size + 2 * self.padding - start;
        let taps =
            |window| (0..self.kernel).map(move |tap| window * self.stride + tap * self.dilation);
        (0..self.count).map(|i| taps(i).filter(|at| counted.contains(at)).count() as i32).collect()
    }
}

/// Pooling of `[batch, channels, height, width]`. It keeps the memory format.
impl Tensor {
    /// The largest element of each window. NaN wins. Of equal ones, the first gets the gradient.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// let x = Tensor::arange(8, "f32")?.reshape([1, 1, 2, 4])?;
    /// assert_eq!(x.max_pool2d(2, ())?.to_vec::<f32>()?, [5.0, 7.0]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn max_pool2d(
        &self,
        kernel_size: impl IntoShape,
        options: impl Into<PoolOptions>,
    ) -> Result<Tensor> {
        let [x] = site::gather("max_pool2d", [self])?;
        let windows = options.into().windows("max_pool2d", &x, &kernel_size.integers())?;
        let lowest: Scalar = match x.dtype() {
            DType::I8 => i8::MIN.into(),
            DType::I32 => i32::MIN.into(),
            DType::I64 => i64::MIN.into(),
            dtype if dtype.is_float() => f64::NEG_INFINITY.into(),
            _ => 0.into(),
        };
        let [down, across] = windows;
        let y = if x.requires_grad() {
            let first_largest =
                |a: &Tensor, b: Tensor| b.gt(a)?.logical_or(b.isnan())?.where_cond(b, a);
            down.fold(across.fold(x.clone(), lowest, first_largest)?, lowest, first_largest)
        } else {
            let largest = |a: &Tensor, b| a.maximum(b);
            across.fold(down.fold(x.clone(), lowest, largest)?, lowest, largest)
        };
        y?.formatted_like(&x)
    }

    /// The mean of each window of floats.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// let x = Tensor::new([[[[1.0, 2.0], [3.0, 6.0]]]])?;
    /// assert!((x.avg_pool2d(2, ())?.item::<f32>()? - 3.0).abs() < 1e-5);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn avg_pool2d(
        &self,
        kernel_size: impl IntoShape,
        options: impl Into<PoolOptions>,
    ) -> Result<Tensor> {
        let [x] = site::gather("avg_pool2d", [self])?;
        let options: PoolOptions = options.into();
        let windows = options.windows("avg_pool2d", &x, &kernel_size.integers())?;
        x.require_float("avg_pool2d")?;
        let mean = |y: Tensor, windows: Windows| {
            let sums = windows.fold(y, 0.into(), |a, b| a.widened() + b.widened())?.widened();
            let divisors = windows.divisors(options.count_include_pad.unwrap_or(true));
            match divisors.iter().all(|&divisor| divisor == divisors[0]) {
                true => sums / divisors[0],
                false => sums / x.table(divisors).along(windows.axis, 4),
            }
        };
        windows.into_iter().try_fold(x.clone(), mean)?.converted(x.dtype()).formatted_like(&x)
    }

    /// The mean of each of `output_size` windows that cover the image of floats.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// assert_eq!(Tensor::ones([2, 16, 7, 5], ())?.adaptive_avg_pool2d(1)?.shape(), [2, 16, 1, 1]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn adaptive_avg_pool2d(&self, output_size: impl IntoShape) -> Result<Tensor> {
        const OP: &str = "adaptive_avg_pool2d";
        let [x] = site::gather(OP, [self])?;
        x.require_images(OP)?;
        x.non_empty(OP, &[2, 3])?.require_float(OP)?;
        let [height, width] = pair(OP, "output size", Some(&output_size.integers()), 0)?;
        let y = x.widened().adaptive_mean(2, height)?.adaptive_mean(3, width)?;
        y.converted(x.dtype()).formatted_like(&x)
    }

    fn adaptive_mean(&self, axis: usize, count: usize) -> Result<Tensor> {
        let size = self.shape()[axis];
        let grouped = |x: &Tensor, taps: usize| {
            x.reshape([&self.shape()[..axis], &[count, taps], &self.shape()[axis + 1..]].concat())
        };
        if count == 0 {
            return Ok(self.part(axis, 0, 0));
        } else if size.is_multiple_of(count) {
            return grouped(self, size / count)?.mean(axis + 1);
        }
        // Windows differ in length, so the shorter ones also read a zero placed after the end.
        let window = |i: usize| i * size / count..((i + 1) * size).div_ceil(count);
        let taps = (0..count).map(|i| window(i).len()).max().unwrap_or(0);
        let padded = |i| window(i).chain(std::iter::repeat(size)).take(taps).map(|at| at as i64);
        let index = self.table((0..count).flat_map(padded).collect());
        let lengths = self.table((0..count).map(|i| window(i).len() as i32).collect());
        let extended = self.pad([&[0, 0][..2 * (3 - axis)], &[0, 1]].concat(), 0)?;
        grouped(&extended.index_select(axis, &index)?, taps)?.sum(axis + 1)?
            / lengths.along(axis, 4)
    }

    /// These images, channels last if `model` is.
    pub(super) fn formatted_like(&self, model: &Tensor) -> Result<Tensor> {
        match model.memory_format() {
            crate::MemoryFormat::Preserve => Ok(self.clone()),
            format => self.formatted("to", format),
        }
    }
}
