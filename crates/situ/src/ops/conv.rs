//! Convolutions.

use situ_core::{Convolution, LEAN, Lane, Primitive, Result, Value, bail, ensure};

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
const MAX_WINDOW_SIZE: usize = 1 << 24;

/// A (height, width) pair from one number or two, each at least `min`, which is also the default.
pub(crate) fn pair(
    op: &str,
    name: &str,
    given: Option<&Integers>,
    min: usize,
) -> Result<[usize; 2]> {
    let [height, width] = match given.map(|sizes| &sizes[..]) {
        None => return Ok([min; 2]),
        Some(&[both]) => [both; 2],
        Some(&[height, width]) => [height, width],
        Some(sizes) => bail!(Argument, "{op}: the {name} is {sizes:?}; give one number or two"),
    };
    let pair = [shape::count(op, name, height, min)?, shape::count(op, name, width, min)?];
    let is_small = pair.iter().all(|&size| size <= MAX_WINDOW_SIZE);
    ensure!(is_small, Argument, "{op}: the {name} {pair:?} is past the limit of {MAX_WINDOW_SIZE}");
    Ok(pair)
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

    /// The geometry, still without its output size.
    fn resolve(&self, op: &str) -> Result<Convolution> {
        Ok(Convolution {
            stride: pair(op, "stride", self.stride.as_ref(), 1)?,
            padding: pair(op, "padding", self.padding.as_ref(), 0)?,
            dilation: pair(op, "dilation", self.dilation.as_ref(), 1)?,
            groups: self.group_count(op)?,
            output: [0; 2],
            channels_last: false,
        })
    }

    fn resolve_forward(&self, op: &str) -> Result<Convolution> {
        let is_plain = self.output_padding.is_none();
        ensure!(is_plain, Argument, "{op}: `output_padding` is only for `conv_transpose2d`");
        self.resolve(op)
    }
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
        let options: ConvOptions = options.into();
        let mut sizes =
            [&options.stride, &options.padding, &options.dilation].into_iter().flatten();
        ensure!(sizes.all(|size| size.len() == 1), Argument, "{OP}: give each size as one number");
        let mut geometry = options.resolve_forward(OP)?;
        geometry.padding[0] = 0;
        let y = x.unsqueeze(2)?.slid(OP, &weight.unsqueeze(2)?, bias, geometry)?;
        Ok(y.without(&[2]))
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
        x.slid(OP, &weight, bias, options.into().resolve_forward(OP)?)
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
        let given = options.resolve(OP)?;
        let extra = pair(OP, "output padding", options.output_padding.as_ref(), 0)?;
        let (groups, channels, w) = (given.groups, x.shape()[1], weight.shape());
        ensure!(
            w[0] == channels
                && channels % groups == 0
                && x.shape()[2..].iter().chain(&w[2..]).all(|&n| n > 0),
            Shape,
            "{OP}: the input {:?} does not fit the weight {w:?} in {groups} groups",
            x.shape()
        );

        let mut geometry = Convolution { channels_last: x.prefers_channels_last(&weight), ..given };
        for i in 0..2 {
            let Convolution { stride, padding, dilation, .. } = given;
            ensure!(
                extra[i] < stride[i].max(dilation[i]),
                Argument,
                "{OP}: the output padding {extra:?} must be less than the stride or the dilation"
            );
            let spread = (x.shape()[2 + i] - 1).saturating_mul(stride[i]);
            let reach = (w[2 + i] - 1).saturating_mul(dilation[i]).saturating_add(1 + extra[i]);
            geometry.output[i] = spread.saturating_add(reach).saturating_sub(2 * padding[i]);
            ensure!(
                geometry.output[i] > 0,
                Shape,
                "{OP}: a padding of {padding:?} leaves no output"
            );
        }
        x.deconvolved(OP, &weight, geometry)?.biased(OP, &x, bias)
    }

    fn prefers_channels_last(&self, weight: &Tensor) -> bool {
        [self, weight].iter().any(|x| x.memory_format() == MemoryFormat::ChannelsLast)
    }

    /// Convolves with as many windows as fit.
    fn slid(
        &self,
        op: &str,
        weight: &Tensor,
        bias: Option<Tensor>,
        mut geometry: Convolution,
    ) -> Result<Tensor> {
        for i in 0..2 {
            let padded = self.shape()[2 + i] + 2 * geometry.padding[i];
            let slack = slack(op, padded, weight.shape()[2 + i], geometry.dilation[i])?;
            geometry.output[i] = slack / geometry.stride[i] + 1;
        }
        geometry.channels_last = self.prefers_channels_last(weight);
        self.convolved(op, weight, geometry)?.biased(op, self, bias)
    }

    /// These sums plus `bias`, in the dtype of the input `x`.
    fn biased(mut self, op: &str, x: &Tensor, bias: Option<Tensor>) -> Result<Tensor> {
        if let Some(bias) = bias {
            x.require_same_dtype(op, &bias)?;
            bias.require_shape(op, "bias", &self.shape()[1..2])?;
            self = (self + bias.along(1, 4))?;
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

    /// The result in the dtype that it is summed in.
    pub(crate) fn convolved(
        &self,
        op: &str,
        weight: &Tensor,
        geometry: Convolution,
    ) -> Result<Tensor> {
        self.require_float(op)?;
        self.require_same_dtype(op, weight)?;
        let (x, w, groups) = (self.shape(), weight.shape(), geometry.groups);
        ensure!(
            w[1].checked_mul(groups) == Some(x[1]) && w[0] % groups == 0,
            Shape,
            "{op}: {} input channels do not fit the weight {w:?} in {groups} groups",
            x[1]
        );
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
