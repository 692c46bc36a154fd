//! Pooling. Small windows of floats have a primitive, and windows that tile the image are a
//! reduction. The rest are folded one axis at a time, from views that are shifted by each tap.

use std::ops::Range;

use situ_core::{
    Convolution, DType, LEAN, Lane, PoolOp, Pooling, Primitive, Result, Value, ensure,
};

use super::builder;
use super::conv::{per_axis, slack};
use super::deconv::stored_shape;
use crate::shape::Integers;
use crate::{IntoShape, MemoryFormat, Scalar, Tensor, shape, site};

/// The rarer arguments of pooling. `()` is the defaults. A size is one number for all
/// spatial axes, or one for each.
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

/// The most taps that are combined one after another.
const MOST_TAPS: usize = 32;
/// The same for the primitive, over both axes.
const LARGEST_WINDOW: usize = 256;

/// The windows along one axis.
#[derive(Clone, Copy)]
pub(super) struct Windows {
    pub axis: usize,
    pub size: usize,
    pub count: usize,
    pub kernel: usize,
    pub stride: usize,
    pub padding: usize,
    pub dilation: usize,
}

impl PoolOptions {
    /// The windows along each of the `N` spatial axes that `x` must have.
    pub(super) fn windows<const N: usize>(
        &self,
        op: &str,
        x: &Tensor,
        kernel: &Integers,
    ) -> Result<[Windows; N]> {
        x.require_spatial::<N>(op)?;
        let stride = per_axis::<N>(op, "stride", Some(self.stride.as_ref().unwrap_or(kernel)), 1)?;
        let kernel = per_axis::<N>(op, "kernel size", Some(kernel), 1)?;
        let padding = per_axis::<N>(op, "padding", self.padding.as_ref(), 0)?;
        let dilation = per_axis::<N>(op, "dilation", self.dilation.as_ref(), 1)?;
        let mut all = [Windows::tiling(0, 1, 1); N];
        for (i, windows) in all.iter_mut().enumerate() {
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
            *windows = Windows { axis, size, count, kernel, stride, padding, dilation };
        }
        Ok(all)
    }

    pub(super) fn counts_padding(&self) -> bool {
        self.count_include_pad.unwrap_or(true)
    }
}

type Combine = fn(&Tensor, Tensor) -> Result<Tensor>;

impl Windows {
    /// `count` windows of `kernel` taps, side by side.
    pub(super) fn tiling(axis: usize, count: usize, kernel: usize) -> Windows {
        Windows {
            axis,
            size: count * kernel,
            count,
            kernel,
            stride: kernel,
            padding: 0,
            dilation: 1,
        }
    }

    fn fold(self, x: Tensor, fill: Scalar, combine: Combine) -> Result<Tensor> {
        let Windows { axis, size, count, kernel, stride, padding, dilation } = self;
        let reach = (kernel - 1) * dilation + 1;
        let fold = |windows: Range<usize>| {
            let [start, last] = [windows.start, windows.end - 1].map(|i| (i * stride) as i64);
            // A negative border crops, which is a view.
            let border = [padding as i64 - start, last + reach as i64 - (size + padding) as i64];
            let x = x.pad([&[0, 0][..2 * (3 - axis)], &border].concat(), fill)?;
            let can_tie = x.requires_grad() && fill == f64::NEG_INFINITY.into();
            let padding = if can_tie { border[0].max(0) as usize } else { 0 };
            Windows { count: windows.len(), padding, ..self }.fold_within(&x, combine)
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

    /// Folds windows that need no padding. Long ones are folded in pairs of taps, then in pairs of
    /// those, which neighbouring windows share. So a sum is a tree, and the graph stays small.
    ///
    /// The first `padding` elements lose even a tie, which would otherwise take the gradient.
    fn fold_within(self, x: &Tensor, combine: Combine) -> Result<Tensor> {
        let Windows { axis, count, kernel, stride, padding, dilation, .. } = self;
        let view = |start, len, step| x.view(x.value.layout().sliced(axis, start, len, step));
        let tap = |tap| view(tap * dilation, count, stride);
        // The elements of `a` end at `start`, `start + step` and so on.
        let join = |a: &Tensor, b: Tensor, start: usize, step: usize| {
            let joined = combine(a, b.clone());
            match padding.saturating_sub(start).div_ceil(step) {
                0 => joined,
                padded => {
                    x.positions(a.shape()[axis]).along(axis, 4).lt(padded)?.where_cond(b, joined)
                }
            }
        };
        if kernel <= MOST_TAPS {
            let add = |so_far, next| join(&so_far, tap(next), (next - 1) * dilation, stride);
            return (1..kernel).try_fold(tap(0), add);
        }
        // If every window starts at an even place, so does every pair.
        let step = if count == 1 || stride % 2 == 0 { 2 } else { 1 };
        let halved = Windows {
            kernel: kernel / 2,
            stride: stride / step,
            padding: padding.saturating_sub(dilation).div_ceil(step),
            dilation: 2 * dilation / step,
            ..self
        };
        let len = (count - 1) * halved.stride + (halved.kernel - 1) * halved.dilation + 1;
        let pairs = join(&view(0, len, step), view(dilation, len, step), 0, step)?;
        let folded = halved.fold_within(&pairs, combine)?;
        if kernel % 2 == 0 { Ok(folded) } else { combine(&folded, tap(kernel - 1)) }
    }

    /// How many taps of each window count towards its mean, placed like `x`.
    fn divisors(self, x: &Tensor, include_padding: bool) -> Result<Tensor> {
        let Windows { axis, size, count, kernel, stride, padding, dilation } = self;
        let start = if include_padding { 0 } else { padding };
        let end = size + 2 * padding - start;
        if start == 0 && (count - 1) * stride + (kernel - 1) * dilation < end {
            return Ok(x.constant(kernel, x.dtype(), &[]));
        }
        let corners = (x.positions(count).converted(DType::I64) * stride)?;
        let taps_before = |at: usize| {
            ((at + dilation - 1) as i64 - &corners)?.floor_divide(dilation)?.clamp(0, kernel)
        };
        Ok((taps_before(end)? - taps_before(start))?.converted(x.dtype()).along(axis, 4))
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
        x.max_pooled(windows)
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
        x.mean_pooled(windows, options.counts_padding())?.converted(x.dtype()).formatted_like(&x)
    }

    #[inline(always)]
    pub(super) fn max_pooled(&self, windows: [Windows; 2]) -> Result<Tensor> {
        let lowest: Scalar = match self.dtype() {
            DType::I8 => i8::MIN.into(),
            DType::I32 => i32::MIN.into(),
            DType::I64 => i64::MIN.into(),
            dtype if dtype.is_float() => f64::NEG_INFINITY.into(),
            _ => 0.into(),
        };
        let [down, across] = windows;
        let is_global = down.count == 1 && across.count == 1;
        let y = if let Some(pooling) = self.pooling(windows) {
            Ok(self.pooled(PoolOp::Max, pooling).converted(self.dtype()))
        } else if let Some(tiles) = self.tiles(windows).filter(|_| !self.requires_grad()) {
            tiles.max([3, 5])
        } else if let Some(tiles) = self.tiles(windows).filter(|_| is_global) {
            let pixels = tiles.flatten(2, 5)?;
            pixels.gather(2, &pixels.argmax_keepdim(2)?)?.unsqueeze(3)
        } else if self.requires_grad() {
            let first_largest =
                |a: &Tensor, b: Tensor| b.gt(a)?.logical_or(b.isnan())?.where_cond(b, a);
            down.fold(across.fold(self.clone(), lowest, first_largest)?, lowest, first_largest)
        } else {
            let largest = |a: &Tensor, b| a.maximum(b);
            across.fold(down.fold(self.clone(), lowest, largest)?, lowest, largest)
        };
        y?.formatted_like(self)
    }

    /// The result in the dtype that it is computed in.
    #[inline(always)]
    pub(super) fn mean_pooled(
        &self,
        windows: [Windows; 2],
        counts_padding: bool,
    ) -> Result<Tensor> {
        let sum = |y, windows: Windows| windows.fold(y, 0.into(), |a, b| a.widened() + b.widened());
        let sums = match (self.pooling(windows), self.tiles(windows)) {
            (Some(pooling), _) => self.pooled(PoolOp::Sum, pooling),
            (None, Some(tiles)) => tiles.widened().sum([3, 5])?,
            (None, None) => windows.into_iter().try_fold(self.clone(), sum)?.widened(),
        };
        let [down, across] = windows.map(|windows| windows.divisors(&sums, counts_padding));
        &sums / (down?.broadcast_to("pooling", sums.shape())? * across)?
    }

    /// The primitive's geometry, if it takes these windows.
    #[inline(always)]
    fn pooling(&self, windows: [Windows; 2]) -> Option<Pooling> {
        let both = |field: fn(Windows) -> usize| windows.map(field);
        let (taps, input) = (both(|x| x.kernel), both(|x| x.size));
        let windows = Convolution {
            stride: both(|x| x.stride),
            padding: both(|x| x.padding),
            dilation: both(|x| x.dilation),
            output: both(|x| x.count),
            groups: 1,
            channels_last: self.memory_format() == MemoryFormat::ChannelsLast,
        };
        let is_small = taps[0].saturating_mul(taps[1]) <= LARGEST_WINDOW
            && input[0].saturating_mul(input[1]) <= i32::MAX as usize;
        (!LEAN && is_small && self.dtype().is_float()).then_some(Pooling { taps, input, windows })
    }

    /// These images as `[batch, channels, rows, taps, columns, taps]`, if the windows just tile them.
    fn tiles(&self, windows: [Windows; 2]) -> Option<Tensor> {
        let mut shape = self.shape()[..2].to_vec();
        let x = windows.into_iter().try_fold(self.clone(), |x, windows| {
            let Windows { axis, size, count, kernel, stride, padding, dilation } = windows;
            let abut = (count == 1 || stride == kernel) && (padding, dilation) == (0, 1);
            shape.extend([count, kernel]);
            (abut && count * kernel <= size).then(|| x.part(axis, 0, count * kernel))
        })?;
        Some(x.reshaped(&shape))
    }

    /// The result in the dtype that it is computed in.
    pub(crate) fn pooled(&self, op: PoolOp, pooling: Pooling) -> Tensor {
        let dtype = if op == PoolOp::ArgMax { DType::I32 } else { Lane::of(self.dtype()).dtype() };
        let Pooling { windows: Convolution { output, channels_last, .. }, .. } = pooling;
        let shape = [self.shape()[0], self.shape()[1], output[0], output[1]];
        let (stored, order) = stored_shape(shape, channels_last);
        let y = Value::apply(Primitive::Pool(op, pooling), &[&self.value], dtype, &stored);
        self.with(y).permuted(&order)
    }

    /// This gradient of each window, given to all its taps or else to the `chosen` one.
    pub(crate) fn unpooled(&self, chosen: Option<&Tensor>, pooling: Pooling) -> Tensor {
        let shape = [self.shape()[0], self.shape()[1], pooling.input[0], pooling.input[1]];
        let (stored, order) = stored_shape(shape, pooling.windows.channels_last);
        let operands: Vec<_> = [self].into_iter().chain(chosen).map(|x| &x.value).collect();
        let y = Value::apply(Primitive::Unpool(pooling), &operands, self.dtype(), &stored);
        self.with(y).permuted(&order)
    }

    /// These images at another size, if that has no elements. Then no table of places is needed.
    pub(super) fn resized_if_empty(&self, op: &str, sizes: &[usize]) -> Result<Option<Tensor>> {
        let shape = [&self.shape()[..2], sizes].concat();
        shape::check(op, &shape)?;
        shape
            .contains(&0)
            .then(|| self.constant(0, self.dtype(), &shape).flat_in(&[self]))
            .transpose()
    }

    /// These images, channels last if `model` is.
    pub(super) fn formatted_like(&self, model: &Tensor) -> Result<Tensor> {
        match model.memory_format() {
            MemoryFormat::Preserve => Ok(self.clone()),
            format => self.formatted("to", format),
        }
    }
}
