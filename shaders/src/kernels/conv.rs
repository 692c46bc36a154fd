//! Convolution: a matrix product of the filters and the image's patches, which are never stored.

use situ_core::{Convolution, DType, Kernel, LEAN, Lane, Layout, Primitive, Result, View, inverse};

use super::matmul::{Matrix, Product, Quads};
use crate::pass::Pass;
use crate::planner::{Planner, count, reading, writing};
use crate::shader::wgsl;

/// The results of windows, as `[images, groups, filters, rows, columns]`.
pub(super) struct Results {
    pub shape: [usize; 5],
    /// Of the axes in memory.
    order: [usize; 5],
}

impl Results {
    pub fn new([images, groups, filters]: [usize; 3], conv: Convolution) -> Results {
        let order = if conv.channels_last { [0, 3, 4, 1, 2] } else { [0, 1, 2, 3, 4] };
        Results { shape: [images, groups, filters, conv.output[0], conv.output[1]], order }
    }

    /// Something with these strides, by the results' flat index.
    pub fn walk(&self, strides: [usize; 5]) -> Layout {
        layout(&self.shape, &strides, 0).permuted(&self.order)
    }

    /// Gives `pass` each result's `row_position` and `column_position`.
    pub fn place(&self, pass: &mut Pass<'_>) {
        pass.walk("row", &self.walk([0, 0, 0, 1, 0])).walk("column", &self.walk([0, 0, 0, 0, 1]));
    }
}

impl Planner<'_> {
    pub(crate) fn conv(&mut self, kernel: &Kernel, conv: Convolution) -> Result<()> {
        let (image, shape) = (&kernel.operands[0], &kernel.operands[1].layout.shape);
        let weight = self.filter_rows(kernel, &kernel.operands[1], conv.groups)?;
        let (images, taps) = (image.layout.shape[0], [shape[2], shape[3]]);
        let (filters, depth) = (weight.layout.shape[1], weight.layout.shape[2]);
        let results = Results::new([images, conv.groups, filters], conv);
        count(&results.shape)?;
        check_reach(image, taps, conv)?;
        let steps = [image.layout.strides[0], shape[1] * image.layout.strides[1]];
        if filters <= 2 && depth <= 1024 {
            return self.few_filters(kernel, conv, &weight, &results, steps);
        }

        let stored =
            Layout::contiguous(&results.walk([0; 5]).shape).permuted(&inverse(&results.order));
        let pixels = conv.output[0] * conv.output[1];
        let shape = [images, conv.groups, filters, depth];
        let for_each_image = weight.layout.broadcast(&shape).unwrap_or(weight.layout.clone());
        let product = Product {
            a: Matrix::new(View { layout: for_each_image, ..weight }),
            n: pixels,
            b_fits_f16: image.dtype == DType::F16,
            b_quads: Quads::AlongSide,
            results: layout(
                &[images, conv.groups, filters, pixels],
                &[0, 1, 2, 4].map(|axis| stored.strides[axis]),
                0,
            ),
            transpose: conv.channels_last,
        };
        self.product(kernel, &product, |pass| {
            patches(pass, image, taps, conv, image.layout.strides[1]);
            as_operand(pass, [1, conv.output[0], conv.output[1]], 0);
            pass.walk("image", &layout(&[images, conv.groups], &steps, 0));
        })
    }

    /// The same product, in which the gradient is the filters, the channels are the images and the
    /// batch is the channels. Stride and dilation change places too.
    pub(crate) fn conv_weights(&mut self, kernel: &Kernel, conv: Convolution) -> Result<()> {
        let (image, slopes) = (&kernel.operands[0], &kernel.operands[1]);
        let by_filter = View { layout: slopes.layout.permuted(&[1, 0, 2, 3]), ..slopes.clone() };
        let rows = self.filter_rows(kernel, &by_filter, conv.groups)?;
        let (inputs, strides) = (image.layout.shape[1] / conv.groups, &image.layout.strides);
        let exchanged = Convolution { stride: conv.dilation, dilation: conv.stride, ..conv };
        let taps = [slopes.layout.shape[2], slopes.layout.shape[3]];
        check_reach(image, taps, exchanged)?;
        let n = count(&[inputs, conv.output[0], conv.output[1]])?;
        let results = Layout::contiguous(&[conv.groups, rows.layout.shape[1], n]);
        let product = Product {
            a: Matrix::new(rows),
            b_fits_f16: image.dtype == DType::F16,
            n,
            b_quads: Quads::AlongSide,
            results,
            transpose: false,
        };
        self.product(kernel, &product, |pass| {
            patches(pass, image, taps, exchanged, strides[0]);
            as_operand(pass, [inputs, conv.output[0], conv.output[1]], strides[1]);
            pass.walk("image", &layout(&[conv.groups], &[inputs * strides[1]], 0));
        })
    }

    /// `steps` lead to the next image's first channel, and to the next group's.
    fn few_filters(
        &mut self,
        kernel: &Kernel,
        conv: Convolution,
        weight: &View,
        results: &Results,
        steps: [usize; 2],
    ) -> Result<()> {
        let (image, shape) = (&kernel.operands[0], &kernel.operands[1].layout.shape);
        let (outputs, depth) = (count(&results.shape)?, weight.layout.shape[2]);
        let slides = !LEAN
            && !conv.channels_last
            && conv.stride[1] == 1
            && conv.dilation[1] == 1
            && shape[3] > 1;
        let mut pass =
            self.pass(if slides { wgsl!("conv_sliding") } else { wgsl!("conv_depthwise") });
        patches(&mut pass, image, [shape[2], shape[3]], conv, image.layout.strides[1]);
        let (threads, strides) = (64, &weight.layout.strides);
        pass.constant("THREADS", threads).alias("T", Lane::of(image.dtype));
        pass.param("weight_stride", strides[2]).read("weight", weight, false);

        let mut starts = Results { shape: results.shape, order: results.order };
        let tasks = if slides {
            // A GPU's neighbouring threads should read neighbouring pixels.
            let (quads, columns) = (if self.target.software { 4 } else { 1 }, conv.output[1]);
            let strips = columns.div_ceil(4 * quads);
            starts.shape[4] = 1;
            pass.constant("QUADS", quads).axis("strips", strips, 0).param("columns", columns);
            pass.param("lines", depth / shape[3]).param("count", outputs / columns * strips);
            pass.store(kernel, columns % 4 == 0);
            outputs / columns * strips
        } else {
            pass.param("count", outputs).param("depth", depth).store(kernel, true);
            outputs.div_ceil(4)
        };
        pass.walk("image", &starts.walk([steps[0], steps[1], 0, 0, 0]));
        starts.place(pass.walk("weight", &starts.walk([0, strides[0], strides[1], 0, 0])));
        self.run(pass, tasks.div_ceil(threads), 8 * outputs as u64 * depth as u64)
    }

    /// `filters` as `[groups, filters, depth]`: a copy, if strides cannot express that.
    fn filter_rows(&mut self, kernel: &Kernel, filters: &View, groups: usize) -> Result<View> {
        let count = filters.layout.shape[0];
        let shape = [groups, count / groups, filters.layout.numel() / count];
        if let Some(layout) = filters.layout.reshaped(&shape) {
            return Ok(View { layout, ..filters.clone() });
        }
        let copy = self.scratch(filters.dtype, &shape);
        self.kernel(&reading(&writing(kernel, &copy), Primitive::Write, filters))?;
        Ok(copy)
    }
}

/// Refuses windows whose places a shader cannot count.
pub(super) fn check_reach(image: &View, taps: [usize; 2], conv: Convolution) -> Result<()> {
    (0..2).try_for_each(|axis| {
        let last = (conv.output[axis] - 1).saturating_mul(conv.stride[axis]);
        let reach = (taps[axis] - 1).saturating_mul(conv.dilation[axis]);
        count(&[last.saturating_add(reach)])?;
        count(&[conv.padding[axis].saturating_add(image.layout.shape[2 + axis])]).map(drop)
    })
}

/// Gives `pass` what `patches.wgsl` needs.
pub(super) fn patches(
    pass: &mut Pass<'_>,
    image: &View,
    taps: [usize; 2],
    conv: Convolution,
    channel_stride: usize,
) {
    let Layout { shape, strides, .. } = &image.layout;
    pass.include(wgsl!("patches")).read("image", image, false);
    pass.param("channel_stride", channel_stride);
    pass.axis("height", shape[2], strides[2]).axis("width", shape[3], strides[3]);
    pass.axis("taps_y", taps[0], conv.dilation[0]).axis("taps_x", taps[1], conv.dilation[1]);
    pass.param("stride_y", conv.stride[0]).param("stride_x", conv.stride[1]);
    pass.param("padding_y", conv.padding[0]).param("padding_x", conv.padding[1]);
}

/// Makes the patches of `[planes, rows, columns]` windows the second operand of a product.
fn as_operand(pass: &mut Pass<'_>, [planes, rows, columns]: [usize; 3], plane_stride: usize) {
    pass.include(wgsl!("conv")).constant("b_LAYOUT", Quads::AlongSide as usize);
    pass.param("pixels", planes * rows * columns).param("plane_stride", plane_stride);
    pass.axis("rows", rows, 0).axis("columns", columns, 0);
}

fn layout(shape: &[usize], strides: &[usize], offset: usize) -> Layout {
    Layout { shape: shape.into(), strides: strides.into(), offset }
}
