//! Cutting images into patches and putting them together, and trading channels for pixels.

use situ_core::{Dims, Layout, Result, ensure};

use super::conv::{per_axis, slack};
use super::pool::Windows;
use super::resize::gcd;
use crate::shape::Integers;
use crate::{ConvOptions, Integer, IntoShape, Tensor, shape, site};

impl ConvOptions {
    /// As many windows of `kernel` taps as fit along axes of these sizes.
    pub(super) fn windows<const N: usize>(
        &self,
        op: &str,
        sizes: [usize; N],
        kernel: [usize; N],
    ) -> Result<[Windows; N]> {
        let (steps, mut all) = (self.steps::<N>(op)?, [Windows::tiling(0, 1, 1); N]);
        for (i, windows) in all.iter_mut().enumerate() {
            let ([stride, padding, dilation], size, kernel) =
                (steps.map(|x| x[i]), sizes[i], kernel[i]);
            let count = slack(op, size + 2 * padding, kernel, dilation)? / stride + 1;
            *windows = Windows { axis: 2 + i, size, count, kernel, stride, padding, dilation };
        }
        Ok(all)
    }

    fn patches(&self, op: &str, sizes: [usize; 2], kernel: &Integers) -> Result<[Windows; 2]> {
        ensure!(self.resolve_forward::<2>(op)?.groups == 1, Argument, "{op} takes no `groups`");
        let [down, across] =
            self.windows(op, sizes, per_axis(op, "kernel size", Some(kernel), 1)?)?;
        shape::check(op, &[down.kernel, across.kernel, down.count, across.count])?;
        shape::check(op, &[down.padded_size(), across.padded_size()])?;
        Ok([down, across])
    }
}

impl Windows {
    fn padded_size(self) -> usize {
        self.size + 2 * self.padding
    }

    /// Adds up `[outer, taps, between, windows, inner]` as `[outer, between, size, inner]`.
    ///
    /// The elements are laid out on as few layers as let no two meet, and the layers are summed.
    fn added_up(self, op: &str, x: &Tensor) -> Result<Tensor> {
        let Windows { size, count, kernel, stride, padding, dilation, .. } = self;
        let common = gcd(stride as i64, dilation as i64) as usize;
        // Up to `period` taps in a row never meet, and likewise windows.
        let runs = [(1, kernel, dilation, stride / common), (3, count, stride, dilation / common)];
        let [taps, windows] = runs.map(|(axis, len, step, period)| {
            (len.div_ceil(period), axis, len, step, period.min(len))
        });
        let (layers, axis, len, step, period) = taps.min(windows);
        let (x, long) = (
            x.resized(axis, layers * period)?,
            self.padded_size() + (layers * period - len) * step,
        );
        let shape = [x.shape()[0], layers, x.shape()[2], long, x.shape()[4]];
        shape::check(op, &shape)?;
        let own = Layout::contiguous(&shape).strides;
        let mut region = Layout {
            shape: x.shape().into(),
            strides: Dims::from_slice(&[own[0], dilation * own[3], own[2], stride * own[3], 1]),
            offset: 0,
        };
        region.shape[axis] = period;
        region.shape.insert(axis, layers);
        region.strides.insert(axis, own[1] + period * region.strides[axis]);
        let canvas = x.constant(0, x.dtype(), &shape).filled(&region, &x.reshaped(&region.shape));
        Ok(canvas.sum(1)?.part(2, padding, size))
    }
}

/// The sums of the patches `x`, in the images' order. An element has two `parts` if it is complex.
fn folded(op: &str, x: &Tensor, [down, across]: [Windows; 2], parts: usize) -> Result<Tensor> {
    let planes = x.numel() / parts / (down.kernel * across.kernel * down.count * across.count);
    let rows = x.widened().reshaped(&[
        planes * down.kernel,
        across.kernel,
        down.count,
        across.count,
        parts,
    ]);
    let rows = across.added_up(op, &rows)?;
    down.added_up(op, &rows.reshaped(&[planes, down.kernel, 1, down.count, across.size * parts]))
}

/// Rearranging the pixels of images.
impl Tensor {
    /// Cuts `[batch, channels, height, width]` into the windows that a convolution would see, as
    /// `[batch, channels * taps, windows]`. It is PyTorch's `F.unfold`.
    ///
    /// ```
    /// # use situ::{ConvOptions, prelude::*};
    /// let image = Tensor::arange(8, "i32")?.reshape([1, 1, 2, 4])?;
    /// let patches = image.unfold2d(2, ConvOptions::new().stride(2))?;
    /// assert_eq!(patches.i((0, .., 1))?.to_vec::<i32>()?, [2, 3, 6, 7]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn unfold2d(
        &self,
        kernel_size: impl IntoShape,
        options: impl Into<ConvOptions>,
    ) -> Result<Tensor> {
        const OP: &str = "unfold2d";
        let [x] = site::gather_any(OP, [self])?;
        x.require_images(OP)?;
        let [batch, channels, height, width] = [0, 1, 2, 3].map(|axis| x.shape()[axis]);
        let [down, across] =
            options.into().patches(OP, [height, width], &kernel_size.integers())?;
        let split = [batch, channels, down.kernel, across.kernel, down.count, across.count];
        shape::check(OP, &split)?;
        shape::check(OP, &[batch, channels, down.padded_size(), across.padded_size()])?;
        let shape = [batch, channels * down.kernel * across.kernel, down.count * across.count];
        if x.numel() == 0 {
            return x.zeros_in_place_of(&shape);
        }
        let padded =
            x.detach().pad([across.padding, across.padding, down.padding, down.padding], 0)?;
        let (own, offset) = (padded.strides(), padded.value.layout().offset);
        let step =
            |axis: usize, count: usize, step: usize| if count > 1 { own[axis] * step } else { 0 };
        let strides = [
            own[0],
            own[1],
            step(2, down.kernel, down.dilation),
            step(3, across.kernel, across.dilation),
            step(2, down.count, down.stride),
            step(3, across.count, across.stride),
        ];
        let view = padded.element_view(Layout {
            shape: split[..].into(),
            strides: strides[..].into(),
            offset,
        });
        // A view whose windows overlap has no gradient of its own.
        let (patches, parts) = (view.pairs().contiguous()?, 1 + usize::from(x.is_complex()));
        let patches = patches.with_rule(&[&x.pairs()], move |inputs, g| {
            Ok(vec![folded(OP, g, [down, across], parts)?.reshaped(inputs[0].shape())])
        });
        Ok(patches.paired(x.is_complex()).reshaped(&shape))
    }

    /// Adds patches of floats, as [`unfold2d`](Tensor::unfold2d) gives them, into images whose
    /// height and width are `output_size`. It is PyTorch's `F.fold`.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// let image = Tensor::ones([1, 2, 2], ())?.fold2d([1, 3], [1, 2], ())?;
    /// assert_eq!(image.to_vec::<f32>()?, [1.0, 2.0, 1.0]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn fold2d(
        &self,
        output_size: impl IntoShape,
        kernel_size: impl IntoShape,
        options: impl Into<ConvOptions>,
    ) -> Result<Tensor> {
        const OP: &str = "fold2d";
        let [x] = site::gather_any(OP, [self])?;
        x.require_rank(OP, "input", &["batch", "channels * taps", "windows"])?;
        let sizes = per_axis(OP, "output size", Some(&output_size.integers()), 1)?;
        let [down, across] = options.into().patches(OP, sizes, &kernel_size.integers())?;
        let (own, taps, windows) =
            (x.shape(), down.kernel * across.kernel, down.count * across.count);
        ensure!(
            own[1] % taps == 0 && own[2] == windows,
            Shape,
            "{OP}: the input is {own:?}, but these windows make [batch, channels * {taps}, {windows}]"
        );
        x.pairs().require_float(OP)?;
        let shape = [own[0], own[1] / taps, down.size, across.size];
        shape::check(OP, &shape)?;
        if x.numel() == 0 {
            return x.zeros_in_place_of(&shape);
        }
        let sums = folded(OP, &x.pairs(), [down, across], 1 + usize::from(x.is_complex()))?;
        let images = sums.reshaped(&shape::stored(&shape, x.dtype())).paired(x.is_complex());
        images.converted(x.dtype()).contiguous()
    }

    /// Makes `[.., channels * factor², height, width]` into
    /// `[.., channels, height * factor, width * factor]`.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// let x = Tensor::arange(8, "i32")?.reshape([4, 1, 2])?;
    /// assert_eq!(x.pixel_shuffle(2)?.to_vec::<i32>()?, [0, 2, 1, 3, 4, 6, 5, 7]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn pixel_shuffle(&self, factor: impl Integer) -> Result<Tensor> {
        const OP: &str = "pixel_shuffle";
        let (x, [channels, height, width], factor) = self.with_factor(OP, factor)?;
        let divides = factor.checked_mul(factor).is_some_and(|square| channels % square == 0);
        ensure!(
            divides,
            Shape,
            "{OP}: {channels} channels are no multiple of the square of {factor}"
        );
        let channels = channels / (factor * factor);
        let sizes = [channels, height.saturating_mul(factor), width.saturating_mul(factor)];
        x.pixels_moved(OP, [channels, factor, factor, height, width], [0, 1, 4, 2, 5, 3], sizes)
    }

    /// The reverse of [`pixel_shuffle`](Tensor::pixel_shuffle).
    ///
    /// ```
    /// # use situ::prelude::*;
    /// assert_eq!(Tensor::ones([1, 3, 8, 6], ())?.pixel_unshuffle(2)?.shape(), [1, 12, 4, 3]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn pixel_unshuffle(&self, factor: impl Integer) -> Result<Tensor> {
        const OP: &str = "pixel_unshuffle";
        let (x, [channels, height, width], factor) = self.with_factor(OP, factor)?;
        let divides = height % factor == 0 && width % factor == 0;
        ensure!(
            divides,
            Shape,
            "{OP}: the sides {height} and {width} must be multiples of {factor}"
        );
        let [height, width] = [height, width].map(|side| side / factor);
        let sizes = [channels.saturating_mul(factor).saturating_mul(factor), height, width];
        x.pixels_moved(OP, [channels, height, factor, width, factor], [0, 1, 3, 5, 2, 4], sizes)
    }

    /// What this empty tensor gives.
    fn zeros_in_place_of(&self, shape: &[usize]) -> Result<Tensor> {
        let (pairs, shape) = (self.pairs(), shape::stored(shape, self.dtype()));
        Ok(pairs.constant(0, pairs.dtype(), &shape).flat_in(&[&pairs])?.paired(self.is_complex()))
    }

    #[track_caller]
    fn with_factor(
        &self,
        op: &'static str,
        factor: impl Integer,
    ) -> Result<(Tensor, [usize; 3], usize)> {
        let [x] = site::gather_any(op, [self])?;
        let Some(&sizes) = x.shape().last_chunk() else {
            situ_core::bail!(
                Shape,
                "{op}: the input is {:?}, not [.., channels, height, width]",
                x.shape()
            );
        };
        Ok((x, sizes, shape::count(op, "the factor", factor, 1)?))
    }

    /// Sees each image as `split`, puts those axes in another order, and joins them as `sizes`.
    fn pixels_moved(
        &self,
        op: &str,
        split: [usize; 5],
        order: [usize; 6],
        sizes: [usize; 3],
    ) -> Result<Tensor> {
        let leading = &self.shape()[..self.rank() - 3];
        let [split, shape] =
            [[&[leading.iter().product()], &split[..]].concat(), [leading, &sizes].concat()];
        [&split, &shape].iter().try_for_each(|shape| shape::check(op, shape))?;
        self.reshaped(&split).permuted(&order).reshaped(&shape).formatted_like(self)
    }
}
