//! Convolution as weights times patches, which are copied from the image straight into panels.

use std::ops::Range;

use situ_core::{Convolution, LEAN, Lane, Layout, Result};

use super::matmul::{self, Products, Sizes};
use super::{Launch, bytes, channels_last, direct};
use crate::matrix::{Matrix, Target};
use crate::memory::Scratch;
use crate::product::Terms;
use crate::view::{Source, Span};

/// One spatial axis of a convolution.
#[derive(Clone, Copy)]
pub(super) struct Axis {
    pub input: usize,
    /// The distance in memory between neighbours in the input.
    pub spacing: usize,
    pub taps: usize,
    pub stride: usize,
    pub padding: usize,
    pub dilation: usize,
    pub output: usize,
}

impl Axis {
    pub fn new(
        geometry: Convolution,
        i: usize,
        [input, spacing, taps, output]: [usize; 4],
    ) -> Axis {
        let Convolution { stride, padding, dilation, .. } = geometry;
        Axis {
            input,
            spacing,
            taps,
            stride: stride[i],
            padding: padding[i],
            dilation: dilation[i],
            output,
        }
    }

    /// Those `i` of the range for which `i * stride + shift - padding` lies within the input, and
    /// where in memory the first of them is.
    pub fn inside(self, shift: usize, range: Range<usize>) -> (Range<usize>, usize) {
        let edge = |at: usize| {
            at.saturating_sub(shift).div_ceil(self.stride).clamp(range.start, range.end)
        };
        let inside = edge(self.padding)..edge(self.padding + self.input);
        let position =
            if inside.is_empty() { 0 } else { inside.start * self.stride + shift - self.padding };
        (inside, position * self.spacing)
    }
}

/// A convolution's operands and geometry.
#[derive(Clone, Copy)]
pub(super) struct Conv<'a> {
    pub image: Source<'a>,
    /// A row for each filter.
    pub weights: Matrix<'a>,
    pub axes: [Axis; 2],
    pub groups: usize,
    /// The channels of a group.
    pub inputs: usize,
    pub outputs: usize,
    pub channels_last: bool,
}

pub(super) fn conv(launch: Launch<'_>, geometry: Convolution) -> Result<()> {
    if !LEAN && let Some(layouts) = channels_last::as_matrices(launch, geometry) {
        let operands = [0, 1].map(|i| Source { layout: &layouts[i], ..launch.operands[i] });
        return matmul::matmul(Launch { operands: &operands, ..launch });
    }
    let words = if LEAN { None } else { bytes::in_words(launch, [1, 1]) };
    let (image, weight, terms) = match &words {
        Some([image, weight]) => (image.source(), weight.source(), Terms::BYTES),
        None => {
            (launch.operands[0], launch.operands[1], Terms::of(launch.operands[0].memory.lane()))
        }
    };
    let shape = &weight.layout.shape;
    let (filters, depth) = (shape[0], shape[1] * shape[2] * shape[3]);
    let mut conv = Conv::new(image, weight.memory, filters, [shape[2], shape[3]], geometry);
    let by_pixel = !LEAN && channels_last::suits(conv, weight.layout);
    let layout = if by_pixel { &weight.layout.permuted(&[0, 2, 3, 1]) } else { weight.layout };
    let layout: Layout = layout.coalesced();
    let (weight, all) =
        (Source { layout: &layout, ..weight }, Span::tile(0, filters, depth, depth));
    let mut copy;
    conv.weights = match weight.find(all) {
        Some(found) => found,
        None => {
            let dtype = weight.memory.dtype;
            copy = Scratch::<u8>::new(filters * depth * dtype.size())?;
            weight.copy_to(all, Target::rows(&mut copy, dtype, depth));
            Matrix::rows(&copy, dtype, depth)
        }
    };

    if by_pixel {
        return channels_last::conv(launch, terms, conv);
    }
    let is_float = LEAN || terms.lane.dtype().is_float();
    if is_float && conv.inputs == 1 && conv.outputs <= 2 && (!LEAN || terms.lane == Lane::F32) {
        return direct::depthwise(launch, conv);
    }
    if !LEAN && is_float && direct::suits(conv) {
        return direct::dense(launch, conv);
    }
    let (batches, depth_unit) = (image.layout.shape[0] * conv.groups, conv.taps());
    let sizes = Sizes { batches, rows: conv.outputs, depth, cols: conv.pixels(), depth_unit };
    matmul::multiply(launch, terms.mirrored(), &sizes, &conv)
}

impl<'a> Conv<'a> {
    pub fn new(
        image: Source<'a>,
        weights: Matrix<'a>,
        filters: usize,
        taps: [usize; 2],
        geometry: Convolution,
    ) -> Conv<'a> {
        let (Layout { shape, strides, .. }, output) = (image.layout, geometry.output);
        let sizes = |i: usize| [shape[2 + i], strides[2 + i], taps[i], output[i]];
        let mut axes = [0, 1].map(|i| Axis::new(geometry, i, sizes(i)));
        // A pointwise filter sees the image as one long row.
        let is_pointwise =
            |x: Axis| x.taps == 1 && x.stride == 1 && x.padding == 0 && x.output == x.input;
        if let [y, x] = &mut axes
            && is_pointwise(*y)
            && is_pointwise(*x)
            && y.spacing == x.input * x.spacing
        {
            (x.input, x.output, y.input, y.output) = (x.input * y.input, x.input * y.input, 1, 1);
        }
        let Convolution { groups, channels_last, .. } = geometry;
        let (inputs, outputs) = (shape[1] / groups, filters / groups);
        Conv { image, weights, axes, groups, inputs, outputs, channels_last }
    }

    pub fn taps(&self) -> usize {
        self.axes[0].taps * self.axes[1].taps
    }

    pub fn pixels(&self) -> usize {
        self.axes[0].output * self.axes[1].output
    }

    /// The image's memory from the start of one channel of a group.
    pub fn plane(&self, batch: usize, channel: usize) -> Matrix<'a> {
        let Layout { strides, offset, .. } = self.image.layout;
        let channel = batch % self.groups * self.inputs + channel;
        self.image.memory.skip(offset + batch / self.groups * strides[0] + channel * strides[1])
    }
}

/// A batch is one group of one image.
impl Products for Conv<'_> {
    fn left(&self, batch: usize) -> Option<Matrix<'_>> {
        Some(self.weights.at(batch % self.groups * self.outputs, 0))
    }

    /// For one tap and one row of pixels, all the channels are a single strided block.
    fn pack(
        &self,
        batch: usize,
        [row, pixel]: [usize; 2],
        [rows, cols]: [usize; 2],
        mut to: Target<'_>,
    ) {
        let [y, x] = self.axes;
        let taps = y.taps * x.taps;
        let (channels, pitch) = (rows / taps, to.pitch * taps);
        let (row_stride, col_stride) = (self.image.layout.strides[1], x.spacing * x.stride);
        let image = Matrix { row_stride, col_stride, ..self.plane(batch, row / taps) };
        let zeros = Matrix::repeating(&0, to.dtype);
        let lines = pixel / x.output..(pixel + cols).div_ceil(x.output);
        for tap in 0..taps {
            let mut to = to.at(tap, 0).with_pitch(pitch);
            let (lines, top) = y.inside(tap / x.taps * y.dilation, lines.clone());
            let mut filled = 0;
            for (i, start) in lines.map(|line| line * x.output).enumerate() {
                let wanted = pixel.saturating_sub(start)..x.output.min(pixel + cols - start);
                let (inside, left) = x.inside(tap % x.taps * x.dilation, wanted);
                if inside.is_empty() {
                    continue;
                }
                let col = start + inside.start - pixel;
                zeros.copy_to(channels, col - filled, to.at(0, filled));
                let from = image.skip(top + i * y.stride * y.spacing + left);
                from.copy_to(channels, inside.len(), to.at(0, col));
                filled = col + inside.len();
            }
            zeros.copy_to(channels, cols - filled, to.at(0, filled));
        }
    }

    fn place(&self, batch: usize) -> [usize; 3] {
        let (image, filter) = (batch / self.groups, batch % self.groups * self.outputs);
        let (filters, pixels) = (self.groups * self.outputs, self.pixels());
        match self.channels_last {
            true => [image * pixels * filters + filter, 1, filters],
            false => [(image * filters + filter) * pixels, pixels, 1],
        }
    }
}
