//! Convolution and pooling of volumes, and pooling of signals, by the kernels for images.
//!
//! To a convolution, each plane of its result is an image, whose channels are those of the input's
//! planes that its window covers. Pooling goes over each plane, and then through the planes.

use std::ops::Range;

use situ_core::{Convolution, DType, Lane, Result};

use super::conv::last_two;
use super::pool::Windows;
use crate::{ConvOptions, IntoShape, MemoryFormat, PoolOptions, Tensor, shape, site};

/// One convolution of images takes taps that repeat the volume up to this many times,
const MOST_REPEATS: usize = 4;
/// unless that would take more convolutions than this.
const MOST_PASSES: usize = 16;

impl Windows {
    /// The taps that go together. One at a time, a depthwise convolution stays so, which is faster.
    fn passes(self, is_depthwise: bool) -> impl Iterator<Item = Range<usize>> {
        let most = if is_depthwise { 1 } else { MOST_REPEATS * self.stride };
        let taps = most.max(self.kernel.div_ceil(MOST_PASSES));
        (0..self.kernel).step_by(taps).map(move |first| first..self.kernel.min(first + taps))
    }

    /// For each window, channel and tap: the plane that it meets, counted through all the channels.
    /// One more plane after those stands for the padding.
    fn planes(self, like: &Tensor, channels: usize, taps: Range<usize>) -> Result<Tensor> {
        // From one running number, the whole table is one kernel.
        let at = like.positions(self.count * channels * taps.len());
        let digit = |unit: usize, base: usize| {
            at.floor_divide(unit)?.remainder(base).map(|digit| digit.converted(DType::I64))
        };
        let tap = ((digit(1, taps.len())? + taps.start)? * self.dilation)?;
        let corner = ((digit(channels * taps.len(), self.count)? * self.stride)? - self.padding)?;
        let depth = (corner + tap)?;
        let plane = (digit(taps.len(), channels)? * self.size)? + &depth;
        depth.ge(0)?.logical_and(depth.lt(self.size))?.where_cond(plane, channels * self.size)
    }
}

/// Volumes are `[batch, channels, depth, height, width]`. Each op keeps the memory format.
impl Tensor {
    /// Convolves volumes of floats with `weight[out, in / groups, depth, height, width]`.
    ///
    /// ```
    /// # use situ::{ConvOptions, prelude::*};
    /// let (x, weight) = (Tensor::ones([1, 3, 4, 8, 8], ())?, Tensor::ones([16, 3, 3, 3, 3], ())?);
    /// let y = x.conv3d(&weight, None, ConvOptions::new().stride([1, 2, 2]).padding(1))?;
    /// assert_eq!(y.shape(), [1, 16, 4, 4, 4]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn conv3d(
        &self,
        weight: &Tensor,
        bias: Option<&Tensor>,
        options: impl Into<ConvOptions>,
    ) -> Result<Tensor> {
        const OP: &str = "conv3d";
        let ([x, weight], [bias]) = site::gather_optional(OP, [self, weight], [bias])?;
        x.require_spatial::<3>(OP)?;
        weight.require_rank(OP, "weight", &["out", "in / groups", "depth", "height", "width"])?;
        let options: ConvOptions = options.into();
        let (geometry, own, w) = (options.resolve_forward::<3>(OP)?, x.shape(), weight.shape());
        x.require_filters(OP, &weight, geometry.groups)?;
        let [depth, down, across] =
            options.windows(OP, [own[2], own[3], own[4]], [w[2], w[3], w[4]])?;
        let shape = [own[0], w[0], depth.count, down.count, across.count];
        shape::check(OP, &shape)?;
        let sums = if x.numel() == 0 || shape.contains(&0) {
            x.constant(0, x.dtype(), &shape).flat_in(&[&x, &weight])?
        } else if [down, across].iter().all(|x| (x.kernel, x.stride, x.padding) == (1, 1, 0)) {
            // A filter along the depth alone sees a plane as a row of an image.
            let Windows { stride, padding, dilation, .. } = depth;
            let rows = Convolution {
                stride: [stride, 1],
                padding: [padding, 0],
                dilation: [dilation, 1],
                ..geometry
            };
            x.flatten(3, 4)?.slid(OP, &weight.flatten(3, 4)?, rows)?.reshaped(&shape)
        } else {
            let by_plane = [own[0], depth.count, w[0], down.count, across.count];
            x.convolved_planes(OP, &weight, depth, geometry)?.reshaped(&by_plane).transpose(1, 2)?
        };
        sums.biased(OP, &x, bias)?.in_format_of(&x, &weight)
    }

    /// The transpose of [`conv3d`](Tensor::conv3d), with
    /// `weight[in, out / groups, depth, height, width]`.
    ///
    /// ```
    /// # use situ::{ConvOptions, prelude::*};
    /// let (x, weight) = (Tensor::ones([1, 8, 2, 4, 4], ())?, Tensor::ones([8, 3, 2, 2, 2], ())?);
    /// let y = x.conv_transpose3d(&weight, None, ConvOptions::new().stride(2))?;
    /// assert_eq!(y.shape(), [1, 3, 4, 8, 8]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn conv_transpose3d(
        &self,
        weight: &Tensor,
        bias: Option<&Tensor>,
        options: impl Into<ConvOptions>,
    ) -> Result<Tensor> {
        const OP: &str = "conv_transpose3d";
        let ([x, weight], [bias]) = site::gather_optional(OP, [self, weight], [bias])?;
        x.require_spatial::<3>(OP)?;
        weight.require_rank(OP, "weight", &["in", "out / groups", "depth", "height", "width"])?;
        x.require_float(OP)?;
        x.require_same_dtype(OP, &weight)?;
        let options: ConvOptions = options.into();
        let sizes = options.transposed_sizes::<3>(OP, &x, &weight)?;
        let geometry = Convolution { output: last_two(sizes, 1), ..options.resolve::<3>(OP)? };
        let [stride, padding, dilation] = options.steps::<3>(OP)?.map(|steps| steps[0]);
        let (count, kernel, size) = (x.shape()[2], weight.shape()[2], sizes[0]);
        let depth = Windows { axis: 2, size, count, kernel, stride, padding, dilation };
        let channels = weight.shape()[1].saturating_mul(geometry.groups);
        let shape = [x.shape()[0], channels, size, sizes[1], sizes[2]];
        shape::check(OP, &shape)?;
        let sums = match x.numel() == 0 || shape.contains(&0) {
            true => x.constant(0, x.dtype(), &shape).flat_in(&[&x, &weight])?,
            false => x.deconvolved_planes(OP, &weight, depth, geometry, shape)?,
        };
        sums.biased(OP, &x, bias)?.in_format_of(&x, &weight)
    }

    /// [`max_pool2d`](Tensor::max_pool2d) for volumes.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// let x = Tensor::arange(8, "f32")?.reshape([1, 1, 2, 2, 2])?;
    /// assert_eq!(x.max_pool3d([2, 2, 1], ())?.to_vec::<f32>()?, [6.0, 7.0]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn max_pool3d(
        &self,
        kernel_size: impl IntoShape,
        options: impl Into<PoolOptions>,
    ) -> Result<Tensor> {
        let [x] = site::gather("max_pool3d", [self])?;
        let windows = options.into().windows::<3>("max_pool3d", &x, &kernel_size.integers())?;
        x.pooled_by_images(&windows, Tensor::max_pooled)
    }

    /// [`avg_pool2d`](Tensor::avg_pool2d) for volumes.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// let x = Tensor::arange(8, "f32")?.reshape([1, 1, 2, 2, 2])?;
    /// assert!((x.avg_pool3d(2, ())?.item::<f32>()? - 3.5).abs() < 1e-5);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn avg_pool3d(
        &self,
        kernel_size: impl IntoShape,
        options: impl Into<PoolOptions>,
    ) -> Result<Tensor> {
        self.averaged::<3>("avg_pool3d", &kernel_size.integers(), options.into())
    }

    /// [`max_pool2d`](Tensor::max_pool2d) for `[batch, channels, length]`.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// assert_eq!(Tensor::new([[[1, 7, 4, 2]]])?.max_pool1d(2, ())?.to_vec::<i32>()?, [7, 4]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn max_pool1d(
        &self,
        kernel_size: impl IntoShape,
        options: impl Into<PoolOptions>,
    ) -> Result<Tensor> {
        let [x] = site::gather("max_pool1d", [self])?;
        let windows = options.into().windows::<1>("max_pool1d", &x, &kernel_size.integers())?;
        x.pooled_by_images(&windows, Tensor::max_pooled)
    }

    /// [`avg_pool2d`](Tensor::avg_pool2d) for `[batch, channels, length]`.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// let y = Tensor::new([[[1.0, 7.0, 4.0, 2.0]]])?.avg_pool1d(2, ())?;
    /// assert_eq!(y.round()?.to_vec::<f32>()?, [4.0, 3.0]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn avg_pool1d(
        &self,
        kernel_size: impl IntoShape,
        options: impl Into<PoolOptions>,
    ) -> Result<Tensor> {
        self.averaged::<1>("avg_pool1d", &kernel_size.integers(), options.into())
    }

    #[track_caller]
    fn averaged<const N: usize>(
        &self,
        op: &'static str,
        kernel: &shape::Integers,
        options: PoolOptions,
    ) -> Result<Tensor> {
        let [x] = site::gather(op, [self])?;
        let windows = options.windows::<N>(op, &x, kernel)?;
        x.require_float(op)?;
        x.pooled_by_images(&windows, |x, windows| x.mean_pooled(windows, options.counts_padding()))
    }

    /// Pools a signal or a volume by `pool`, which takes images.
    fn pooled_by_images(
        &self,
        windows: &[Windows],
        pool: impl Fn(&Tensor, [Windows; 2]) -> Result<Tensor>,
    ) -> Result<Tensor> {
        let pass = |x: Tensor, [down, across]: [Windows; 2]| {
            let images =
                x.reshaped(&[1, x.numel() / (down.size * across.size), down.size, across.size]);
            match [down, across].iter().all(|x| (x.kernel, x.count) == (1, x.size)) {
                true => Ok(images),
                false => {
                    pool(&images, [Windows { axis: 2, ..down }, Windows { axis: 3, ..across }])
                }
            }
        };
        let y = match *windows {
            [depth, down, across] => {
                let planes = pass(self.clone(), [down, across])?;
                pass(planes, [depth, Windows::tiling(3, down.count * across.count, 1)])?
            }
            _ => pass(self.clone(), [Windows::tiling(2, 1, 1), windows[0]])?,
        };
        let shape = self.shape()[..2].iter().copied().chain(windows.iter().map(|x| x.count));
        y.reshaped(&Vec::from_iter(shape)).converted(self.dtype()).formatted_like(self)
    }

    /// The sums as images `[batch * depth, out, height, width]`.
    fn convolved_planes(
        &self,
        op: &'static str,
        weight: &Tensor,
        depth: Windows,
        geometry: Convolution,
    ) -> Result<Tensor> {
        let [batch, channels, _, height, width] = [0, 1, 2, 3, 4].map(|axis| self.shape()[axis]);
        shape::check(op, &[batch, depth.count, channels, depth.kernel, height, width])?;
        let all = self.flatten(1, 2)?.pad([0, 0, 0, 0, 0, depth.padding.min(1)], 0)?;
        let mut sums: Option<Tensor> = None;
        for taps in depth.passes(weight.shape()[1] == 1 && geometry.groups > 1) {
            let filters = weight.part(2, taps.start, taps.len()).flatten(1, 2)?;
            let images = [batch * depth.count, channels * taps.len(), height, width];
            let found = all.select(op, 1, &depth.planes(self, channels, taps)?)?;
            let part = found.reshaped(&images).slid(op, &filters, geometry)?;
            sums = Some(sums.into_iter().try_fold(part, |part, sums| part + sums)?);
        }
        sums.ok_or_else(|| situ_core::error!(Shape, "{op}: the weight has no taps"))
    }

    /// The sums in `shape`. Each plane gives an image for each tap, which is added to its place.
    fn deconvolved_planes(
        &self,
        op: &'static str,
        weight: &Tensor,
        depth: Windows,
        geometry: Convolution,
        shape: [usize; 5],
    ) -> Result<Tensor> {
        let [batch, channels, _, height, width] = shape;
        shape::check(op, &[batch, depth.count, channels, depth.kernel, height, width])?;
        let (images, count) = (self.transpose(1, 2)?.flatten(0, 1)?, channels * depth.size);
        let padded = [batch, count + depth.padding.min(1), height, width];
        let mut sums = self.constant(0, Lane::of(self.dtype()).dtype(), &padded);
        for taps in depth.passes(weight.shape()[1] == 1 && geometry.groups > 1) {
            let filters = weight.part(2, taps.start, taps.len()).flatten(1, 2)?;
            let planes = depth.planes(self, channels, taps)?;
            let made = images.deconvolved(op, &filters, geometry)?;
            sums = sums.index_add(
                1,
                &planes,
                &made.reshaped(&[batch, planes.numel(), height, width]),
            )?;
        }
        Ok(sums.part(1, 0, count).reshaped(&shape))
    }

    fn in_format_of(&self, x: &Tensor, weight: &Tensor) -> Result<Tensor> {
        match [x, weight].iter().any(|x| x.memory_format() == MemoryFormat::ChannelsLast3d) {
            true => self.formatted("to", MemoryFormat::ChannelsLast3d),
            false => self.contiguous(),
        }
    }
}
