//! Convolutions.

use situ_core::{Convolution, LEAN, Lane, Primitive, Result, Value, ensure};

use super::builder;
use super::deconv::stored_shape;
use crate::shape::{self, Integers};
use crate::{Integer, IntoShape, MemoryFormat, Tensor, site};

/// The rarer arguments of a convolution. `()` is the defaults. A size is one number for all
/// spatial axes, or one for each.
///
/// ```
/// # use situ::{ConvOptions, prelude::*};
/// let (x, weight) = (Tensor::ones([1, 4, 8, 8], ())?, Tensor::ones([4, 1, 3, 3], ())?);
/// let depthwise = ConvOptions::new().groups(4).padding([1, 0]);
/// assert_eq!(x.conv2d(&weight, None, depthwise)?.shape(), [1, 4, 8, 6]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct ConvOptions {
    stride: Option<Integers>,
    padding: Option<Integers>,
    dilation: Option<Integers>,
    output_padding: Option<Integers>,
    groups: Option<i64>,
}

builder!(ConvOptions or () {
    /// The step between windows. The default is 1.
    stride(impl IntoShape) = |stride| Some(stride.integers());
    /// The zeros added at each end. The default is 0.
    padding(impl IntoShape) = |padding| Some(padding.integers());
    /// The step between a window's taps. The default is 1.
    dilation(impl IntoShape) = |dilation| Some(dilation.integers());
    /// For a transposed convolution, what is added to the end of the result. The default is 0.
    output_padding(impl IntoShape) = |padding| Some(padding.integers());
    /// How many separate groups the channels form. The default is 1.
    groups(impl Integer) = |groups| Some(groups.widen());
});

/// Keeps every sum and product of a window's sizes far from overflow.
pub(super) const MAX_WINDOW_SIZE: usize = 1 << 24;

/// A size for each of `N` axes from one number or `N`, each at least `min`, which is also the
/// default.
pub(crate) fn per_axis<const N: usize>(
    op: &str,
    name: &str,
    given: Option<&Integers>,
    min: usize,
) -> Result<[usize; N]> {
    let mut sizes = [min; N];
    let Some(given) = given.map(|given| &given[..]) else { return Ok(sizes) };
    let fits = given.len() == 1 || given.len() == N;
    ensure!(fits, Argument, "{op}: the {name} is {given:?}; give one number, or one for each axis");
    for (i, size) in sizes.iter_mut().enumerate() {
        *size = shape::count(op, name, given[i % given.len()], min)?;
        let is_small = *size <= MAX_WINDOW_SIZE;
        ensure!(
            is_small,
            Argument,
            "{op}: the {name} {given:?} is past the limit of {MAX_WINDOW_SIZE}"
        );
    }
    Ok(sizes)
}

/// How far a window of `kernel` taps can slide along a padded axis.
pub(crate) fn slack(op: &str, padded: usize, kernel: usize, dilation: usize) -> Result<usize> {
    let reach = kernel.saturating_sub(1).saturating_mul(dilation).saturating_add(1);
    ensure!(
        kernel > 0 && reach <= padded,
        Shape,
        "{op}: a window of {kernel} taps over {reach} does not fit a padded size of {padded}"
    );
    Ok(padded - reach)
}

impl ConvOptions {
    pub(crate) fn group_count(&self, op: &str) -> Result<usize> {
        shape::count(op, "groups", self.groups.unwrap_or(1), 1)
    }

    /// The stride, the padding and the dilation.
    #[inline(always)]
    pub(super) fn steps<const N: usize>(&self, op: &str) -> Result<[[usize; N]; 3]> {
        Ok([
            per_axis(op, "stride", self.stride.as_ref(), 1)?,
            per_axis(op, "padding", self.padding.as_ref(), 0)?,
            per_axis(op, "dilation", self.dilation.as_ref(), 1)?,
        ])
    }

    /// The geometry of the last two of `N` spatial axes, still without its output size. One axis
    /// alone is the width of an image that has one row.
    pub(super) fn resolve<const N: usize>(&self, op: &str) -> Result<Convolution> {
        let [stride, padding, dilation] = self.steps::<N>(op)?;
        Ok(Convolution {
            stride: last_two(stride, 1),
            padding: last_two(padding, 0),
            dilation: last_two(dilation, 1),
            groups: self.group_count(op)?,
            output: [0; 2],
            channels_last: false,
        })
    }

    pub(super) fn resolve_forward<const N: usize>(&self, op: &str) -> Result<Convolution> {
        let is_plain = self.output_padding.is_none();
        ensure!(is_plain, Argument, "{op}: `output_padding` is only for transposed convolutions");
        self.resolve::<N>(op)
    }

    /// The spatial sizes of the transposed convolution of `x`, which must fit `weight`.
    pub(super) fn transposed_sizes<const N: usize>(
        &self,
        op: &str,
        x: &Tensor,
        weight: &Tensor,
    ) -> Result<[usize; N]> {
        let ([stride, padding, dilation], groups) = (self.steps::<N>(op)?, self.group_count(op)?);
        let extra: [usize; N] = per_axis(op, "output padding", self.output_padding.as_ref(), 0)?;
        let (x, w) = (x.shape(), weight.shape());
        ensure!(
            w[0] == x[1] && x[1] % groups == 0 && x[2..].iter().chain(&w[2..]).all(|&n| n > 0),
            Shape,
            "{op}: the input {x:?} does not fit the weight {w:?} in {groups} groups"
        );
        let mut sizes = [0; N];
        for i in 0..N {
            ensure!(
                extra[i] < stride[i].max(dilation[i]),
                Argument,
                "{op}: the output padding {extra:?} must be less than the stride or the dilation"
            );
            let spread = (x[2 + i] - 1).saturating_mul(stride[i]);
            let reach = (w[2 + i] - 1).saturating_mul(dilation[i]).saturating_add(1 + extra[i]);
            sizes[i] = spread.saturating_add(reach).saturating_sub(2 * padding[i]);
            ensure!(sizes[i] > 0, Shape, "{op}: a padding of {padding:?} leaves no output");
        }
        Ok(sizes)
    }
}

/// The sizes of the height and the width, where one that is missing is `neutral`.
pub(super) fn last_two<const N: usize>(sizes: [usize; N], neutral: usize) -> [usize; 2] {
    [if N > 1 { sizes[N.saturating_sub(2)] } else { neutral }, sizes[N - 1]]
}

/// Convolutions of floats. A channels-last input or weight gives a channels-last result.
impl Tensor {
    /// Convolves `[batch, in, length]` with `weight[out, in / groups, taps]`.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// let (x, weight) = (Tensor::new([[[1.0, 4.0, 9.0]]])?, Tensor::new([[[-1.0, 1.0]]])?);
    /// assert_eq!(x.conv1d(&weight, None, ())?.to_vec::<f32>()?, [3.0, 5.0]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn conv1d(
        &self,
        weight: &Tensor,
        bias: Option<&Tensor>,
        options: impl Into<ConvOptions>,
    ) -> Result<Tensor> {
        const OP: &str = "conv1d";
        let ([x, weight], [bias]) = site::gather_optional(OP, [self, weight], [bias])?;
        x.require_rank(OP, "input", &["batch", "in", "length"])?;
        weight.require_rank(OP, "weight", &["out", "in / groups", "taps"])?;
        let geometry = options.into().resolve_forward::<1>(OP)?;
        let y = x.unsqueeze(2)?.slid(OP, &weight.unsqueeze(2)?, geometry)?;
        Ok(y.biased(OP, &x, bias)?.without(&[2]))
    }

    /// Convolves `[batch, in, height, width]` with `weight[out, in / groups, height, width]`.
    ///
    /// ```
    /// # use situ::{ConvOptions, prelude::*};
    /// let (x, weight) = (Tensor::ones([1, 3, 8, 8], ())?, Tensor::ones([16, 3, 3, 3], ())?);
    /// let y = x.conv2d(&weight, None, ConvOptions::new().stride(2).padding(1))?;
    /// assert_eq!(y.shape(), [1, 16, 4, 4]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn conv2d(
        &self,
        weight: &Tensor,
        bias: Option<&Tensor>,
        options: impl Into<ConvOptions>,
    ) -> Result<Tensor> {
        const OP: &str = "conv2d";
        let ([x, weight], [bias]) = site::gather_optional(OP, [self, weight], [bias])?;
        x.require_images(OP)?;
        weight.require_rank(OP, "weight", &["out", "in / groups", "height", "width"])?;
        x.slid(OP, &weight, options.into().resolve_forward::<2>(OP)?)?.biased(OP, &x, bias)
    }

    /// The transpose of [`conv1d`](Tensor::conv1d), with `weight[in, out / groups, taps]`.
    ///
    /// ```
    /// # use situ::{ConvOptions, prelude::*};
    /// let (x, weight) = (Tensor::new([[[1.0, 2.0]]])?, Tensor::new([[[1.0, 10.0]]])?);
    /// let y = x.conv_transpose1d(&weight, None, ConvOptions::new().stride(2))?;
    /// assert_eq!(y.to_vec::<f32>()?, [1.0, 10.0, 2.0, 20.0]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn conv_transpose1d(
        &self,
        weight: &Tensor,
        bias: Option<&Tensor>,
        options: impl Into<ConvOptions>,
    ) -> Result<Tensor> {
        const OP: &str = "conv_transpose1d";
        let ([x, weight], [bias]) = site::gather_optional(OP, [self, weight], [bias])?;
        x.require_rank(OP, "input", &["batch", "in", "length"])?;
        weight.require_rank(OP, "weight", &["in", "out / groups", "taps"])?;
        let options: ConvOptions = options.into();
        let output = last_two(options.transposed_sizes::<1>(OP, &x, &weight)?, 1);
        let geometry = Convolution { output, ..options.resolve::<1>(OP)? };
        let y = x.unsqueeze(2)?.deconvolved(OP, &weight.unsqueeze(2)?, geometry)?;
        y.without(&[2]).biased(OP, &x, bias)
    }

    /// The transpose of [`conv2d`](Tensor::conv2d), with `weight[in, out / groups, height, width]`.
    ///
    /// ```
    /// # use situ::{ConvOptions, prelude::*};
    /// let (x, weight) = (Tensor::ones([1, 8, 4, 4], ())?, Tensor::ones([8, 3, 2, 2], ())?);
    /// let y = x.conv_transpose2d(&weight, None, ConvOptions::new().stride(2))?;
    /// assert_eq!(y.shape(), [1, 3, 8, 8]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn conv_transpose2d(
        &self,
        weight: &Tensor,
        bias: Option<&Tensor>,
        options: impl Into<ConvOptions>,
    ) -> Result<Tensor> {
        const OP: &str = "conv_transpose2d";
        let ([x, weight], [bias]) = site::gather_optional(OP, [self, weight], [bias])?;
        x.require_images(OP)?;
        weight.require_rank(OP, "weight", &["in", "out / groups", "height", "width"])?;
        let options: ConvOptions = options.into();
        let geometry = Convolution {
            output: options.transposed_sizes(OP, &x, &weight)?,
            channels_last: x.prefers_channels_last(&weight),
            ..options.resolve::<2>(OP)?
        };
        x.deconvolved(OP, &weight, geometry)?.biased(OP, &x, bias)
    }

    fn prefers_channels_last(&self, weight: &Tensor) -> bool {
        [self, weight].iter().any(|x| x.memory_format() == MemoryFormat::ChannelsLast)
    }

    /// Convolves with as many windows as fit. The result is in the dtype that it is summed in.
    pub(super) fn slid(&self, op: &str, weight: &Tensor, geometry: Convolution) -> Result<Tensor> {
        self.convolved(op, weight, self.windows(op, weight, geometry)?)
    }

    /// `geometry` with its output.
    #[inline(always)]
    pub(super) fn windows(
        &self,
        op: &str,
        weight: &Tensor,
        mut geometry: Convolution,
    ) -> Result<Convolution> {
        for i in 0..2 {
            let padded = self.shape()[2 + i] + 2 * geometry.padding[i];
            let slack = slack(op, padded, weight.shape()[2 + i], geometry.dilation[i])?;
            geometry.output[i] = slack / geometry.stride[i] + 1;
        }
        geometry.channels_last = self.prefers_channels_last(weight);
        Ok(geometry)
    }

    /// These sums plus `bias`, in the dtype of the input `x`.
    pub(super) fn biased(mut self, op: &str, x: &Tensor, bias: Option<Tensor>) -> Result<Tensor> {
        if let Some(bias) = bias {
            x.require_same_dtype(op, &bias)?;
            bias.require_shape(op, "bias", &self.shape()[1..2])?;
            self = (&self + bias.along(1, self.rank()))?;
        }
        Ok(self.converted(x.dtype()))
    }

    /// The gradient of the weight of a convolution of this input, whose result has the gradient `g`.
    /// The geometry's `output` is the size of a filter.
    pub(crate) fn weight_gradient(&self, g: &Tensor, geometry: Convolution) -> Result<Tensor> {
        let ([height, width], lane) = (geometry.output, Lane::of(self.dtype()).dtype());
        let shape = [g.shape()[1], self.shape()[1] / geometry.groups, height, width];
        if self.numel() == 0 || g.numel() == 0 {
            return self.constant(0, lane, &shape).flat_in(&[self, g]);
        }
        if LEAN {
            // A convolution that sums over the batch, with stride and dilation exchanged.
            let (x, Convolution { stride, dilation, groups, .. }) = (self.shape(), geometry);
            let by_channel =
                self.reshaped(&[x[0], groups, shape[1], x[2], x[3]]).transpose(0, 2)?;
            let images = by_channel.reshaped(&[shape[1], groups * x[0], x[2], x[3]]);
            let exchanged = Convolution {
                stride: dilation,
                dilation: stride,
                channels_last: false,
                ..geometry
            };
            return images.convolved("backward", &g.transpose(0, 1)?, exchanged)?.transpose(0, 1);
        }
        let primitive = Primitive::ConvWeights(Convolution { channels_last: false, ..geometry });
        Ok(self.with(Value::apply(primitive, &[&self.value, &g.value], lane, &shape)))
    }

    /// Refuses a tensor that is not a batch with channels and `N` spatial axes.
    #[inline(always)]
    pub(super) fn require_spatial<const N: usize>(&self, op: &str) -> Result<()> {
        match N {
            1 => self.require_rank(op, "input", &["batch", "channels", "length"]),
            2 => self.require_images(op),
            _ => self.require_rank(op, "input", &["batch", "channels", "depth", "height", "width"]),
        }
    }

    #[inline(always)]
    pub(super) fn require_filters(&self, op: &str, weight: &Tensor, groups: usize) -> Result<()> {
        self.require_float(op)?;
        self.require_same_dtype(op, weight)?;
        self.require_channels(op, weight, groups)
    }

    #[inline(always)]
    pub(super) fn require_channels(&self, op: &str, weight: &Tensor, groups: usize) -> Result<()> {
        let (channels, w) = (self.shape()[1], weight.shape());
        ensure!(
            w[1].checked_mul(groups) == Some(channels) && w[0] % groups == 0,
            Shape,
            "{op}: {channels} input channels do not fit the weight {w:?} in {groups} groups"
        );
        Ok(())
    }

    /// The result in the dtype that it is summed in.
    pub(crate) fn convolved(
        &self,
        op: &str,
        weight: &Tensor,
        geometry: Convolution,
    ) -> Result<Tensor> {
        self.require_filters(op, weight, geometry.groups)?;
        self.summed_windows(op, weight, geometry)
    }

    #[inline(always)]
    pub(super) fn summed_windows(
        &self,
        op: &str,
        weight: &Tensor,
        geometry: Convolution,
    ) -> Result<Tensor> {
        let (x, w) = (self.shape(), weight.shape());
        let ([height, width], lane) = (geometry.output, Lane::of(self.dtype()).dtype());
        let (stored, order) = stored_shape([x[0], w[0], height, width], geometry.channels_last);
        shape::check(op, &stored)?;
        let operands = [&self.value, &weight.value];
        let y = match self.numel() {
            0 => self.constant(0, lane, &stored).flat_in(&[self, weight])?,
            _ => self.with(Value::apply(Primitive::Conv(geometry), &operands, lane, &stored)),
        };
        Ok(y.permuted(&order))
    }
}
