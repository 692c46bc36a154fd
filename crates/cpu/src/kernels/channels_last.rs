//! Convolution of images whose channels lie side by side. Vectors run along the channels, so small
//! images waste nothing. A filter's weights come in the order of its taps, and then of the channels.

use std::ops::Range;

use situ_core::{Convolution, Layout, Result};

use super::conv::Conv;
use super::matmul::{self, Products, Sizes};
use super::{Cuts, Launch, channelwise};
use crate::matrix::{Matrix, Target};
use crate::product::Terms;

/// Fewer filters or channels would leave vectors mostly empty.
const FEWEST: usize = 8;

/// The operands as those of a `Matmul`, if the convolution is one.
pub(super) fn as_matrices(launch: Launch<'_>, geometry: Convolution) -> Option<[Layout; 2]> {
    let (image, weight) = (launch.operands[0].layout, launch.operands[1].layout);
    let Convolution { stride, padding, groups, output, channels_last, .. } = geometry;
    let is_pointwise = (groups, stride, padding) == (1, [1; 2], [0; 2])
        && weight.shape[2..] == [1; 2]
        && image.shape[2..] == output;
    if !is_pointwise || !(channels_last || output == [1; 2]) {
        return None;
    }
    let pixels = [image.numel() / image.shape[1], image.shape[1]];
    let filters = weight.reshaped(&weight.shape[..2])?;
    Some([image.permuted(&[0, 2, 3, 1]).reshaped(&pixels)?, filters.permuted(&[1, 0])])
}

/// An image in another order is turned as it is copied, if the filters have many channels last.
pub(super) fn suits(conv: Conv<'_>, weight: &Layout) -> bool {
    let is_in_order =
        conv.image.layout.strides[1] == 1 || (weight.strides[1] == 1 && conv.inputs >= FEWEST);
    conv.channels_last && is_in_order && (conv.outputs >= FEWEST || channelwise::suits(conv))
}

pub(super) fn conv(launch: Launch<'_>, terms: Terms, conv: Conv<'_>) -> Result<()> {
    if channelwise::suits(conv) {
        return channelwise::conv(launch, conv);
    }
    let (rows, depth) = (conv.image.layout.shape[0] * conv.pixels(), conv.taps() * conv.inputs);
    let sizes = Sizes { batches: conv.groups, rows, depth, cols: conv.outputs, depth_unit: 16 };
    match sizes.copies_less_mirrored() && conv.weights.is_dense() {
        true => {
            matmul::multiply(launch, terms.mirrored(), &sizes.mirrored(), &Mirrored(Patches(conv)))
        }
        false => matmul::multiply(launch, terms, &sizes, &Patches(conv)),
    }
}

/// Each pixel's patch times the filters. A batch is a group, and has the pixels of all images.
struct Patches<'a>(Conv<'a>);

impl Patches<'_> {
    fn filters(&self, group: usize) -> Matrix<'_> {
        self.0.weights.at(group * self.0.outputs, 0)
    }
}

impl Products for Patches<'_> {
    fn left(&self, _: usize) -> Option<Matrix<'_>> {
        None
    }

    /// For one tap and one line of pixels, all the channels are a single strided block.
    fn gather(
        &self,
        group: usize,
        [pixel, k]: [usize; 2],
        [count, depth]: [usize; 2],
        mut to: Target<'_>,
    ) {
        let Patches(conv @ Conv { axes: [y, x], inputs, .. }) = self;
        let zeros = Matrix::repeating(&0, to.dtype);
        // Where no tap is outside, those of a row may be one run.
        let col_stride = conv.image.layout.strides[1];
        let joined = if x.dilation * x.spacing == inputs * col_stride { x.taps } else { 1 };
        for line in pixel / x.output..(pixel + count).div_ceil(x.output) {
            let (start, row) = (line * x.output, line % y.output);
            let wanted = pixel.saturating_sub(start)..x.output.min(pixel + count - start);
            let image = conv.plane(line / y.output * conv.groups + group, 0);
            let image = Matrix { row_stride: x.spacing * x.stride, col_stride, ..image };
            let mut copy = |pixels: Range<usize>, taps: usize| {
                let run = taps * inputs;
                for first in (k / run * run..k + depth).step_by(run).filter(|_| !pixels.is_empty())
                {
                    let (tap, terms) = (first / inputs, first.max(k)..(first + run).min(k + depth));
                    let (rows, top) = y.inside(tap / x.taps * y.dilation, row..row + 1);
                    let (inside, left) = x.inside(tap % x.taps * x.dilation, pixels.clone());
                    let mut put = |from: Matrix<'_>, pixels: Range<usize>| {
                        let to = to.at(start + pixels.start - pixel, terms.start - k);
                        from.copy_to(pixels.len(), terms.len(), to);
                    };
                    if rows.is_empty() || inside.is_empty() {
                        put(zeros, pixels.clone());
                        continue;
                    }
                    put(zeros, pixels.start..inside.start);
                    put(zeros, inside.end..pixels.end);
                    put(image.skip(top + left + (terms.start - first) * col_stride), inside);
                }
            };
            let ends = [0, x.taps - 1].map(|tap| x.inside(tap * x.dilation, wanted.clone()).0);
            let whole = ends[0].start..ends[1].end;
            if joined > 1 && *inputs < 2 * FEWEST && !whole.is_empty() {
                copy(wanted.start..whole.start, 1);
                copy(whole.end..wanted.end, 1);
                copy(whole, joined);
            } else {
                copy(wanted, 1);
            }
        }
    }

    fn pack(
        &self,
        group: usize,
        [k, filter]: [usize; 2],
        [depth, count]: [usize; 2],
        to: Target<'_>,
    ) {
        self.filters(group).at(filter, k).transposed().copy_to(depth, count, to);
    }

    fn place(&self, group: usize) -> [usize; 3] {
        [group * self.0.outputs, self.0.groups * self.0.outputs, 1]
    }
}

/// For few pixels, the filters are read where they lie, and the patches are packed.
struct Mirrored<'a>(Patches<'a>);

impl Products for Mirrored<'_> {
    fn left(&self, group: usize) -> Option<Matrix<'_>> {
        Some(self.0.filters(group))
    }

    fn pack(
        &self,
        group: usize,
        [k, pixel]: [usize; 2],
        [depth, count]: [usize; 2],
        mut to: Target<'_>,
    ) {
        let mut space = [0u64; 4096];
        let (space, dtype) = (bytemuck::cast_slice_mut::<_, u8>(&mut space), to.dtype);
        for (first, terms) in
            Cuts::new(depth, space.len() / dtype.size() / count / 16 * 16).pieces()
        {
            self.0.gather(
                group,
                [pixel, k + first],
                [count, terms],
                Target::rows(space, dtype, terms),
            );
            Matrix::rows(space, dtype, terms).transposed().copy_to(terms, count, to.at(first, 0));
        }
    }

    fn place(&self, group: usize) -> [usize; 3] {
        let [origin, row_step, col_step] = self.0.place(group);
        [origin, col_step, row_step]
    }
}
