//! Convolution: a matrix product of the filters and the image's patches, which are never stored.

use situ_core::{Convolution, Kernel, Lane, Layout, Primitive, Result, View, inverse};

use super::matmul::{Matrix, Product, Quads};
use crate::pass::Pass;
use crate::planner::{Planner, count, reading, writing};
use crate::shader::wgsl;

impl Planner<'_> {
    pub(crate) fn conv(&mut self, kernel: &Kernel, conv: Convolution) -> Result<()> {
        let (image, groups) = (&kernel.operands[0], conv.groups);
        let weight = self.filter_rows(kernel, groups)?;
        let (images, [rows, columns]) = (image.layout.shape[0], conv.output);
        let (filters, depth) = (weight.layout.shape[1], weight.layout.shape[2]);
        let taps = &kernel.operands[1].layout.shape[1..];
        let outputs = count(&[images, groups, filters, rows, columns])?;
        for axis in 0..2 {
            let last = (conv.output[axis] - 1).saturating_mul(conv.stride[axis]);
            let reach = (taps[1 + axis] - 1).saturating_mul(conv.dilation[axis]);
            count(&[last.saturating_add(reach)])?;
            count(&[conv.padding[axis].saturating_add(image.layout.shape[2 + axis])])?;
        }

        let (image_step, group_step) = (image.layout.strides[0], taps[0] * image.layout.strides[1]);
        let order: &[usize] = if conv.channels_last { &[0, 3, 4, 1, 2] } else { &[0, 1, 2, 3, 4] };
        let shape = [images, groups, filters, rows, columns];
        let walk = |strides: [usize; 5]| layout(&shape, &strides, 0).permuted(order);

        if filters <= 2 && depth <= 1024 {
            let threads = 64;
            let steps = &weight.layout.strides;
            let mut pass = self.pass(wgsl!("conv_depthwise"));
            patches(&mut pass, image, taps, conv);
            pass.constant("THREADS", threads).alias("T", Lane::of(image.dtype));
            pass.param("count", outputs).param("depth", depth).param("weight_stride", steps[2]);
            pass.walk("image", &walk([image_step, group_step, 0, 0, 0]));
            pass.walk("weight", &walk([0, steps[0], steps[1], 0, 0]));
            pass.walk("row", &walk([0, 0, 0, 1, 0])).walk("column", &walk([0, 0, 0, 0, 1]));
            pass.read("weight", &weight, false).store(kernel, true);
            return self.run(
                pass,
                outputs.div_ceil(4 * threads),
                8 * outputs as u64 * depth as u64,
            );
        }

        let stored = Layout::contiguous(&walk([0; 5]).shape).permuted(&inverse(order));
        let [per_image, per_group, per_filter, _, per_pixel] =
            [0, 1, 2, 3, 4].map(|axis| stored.strides[axis]);
        let pixels = rows * columns;
        let for_each_image = layout(
            &[images, groups, filters, depth],
            &[&[0], &weight.layout.strides[..]].concat(),
            weight.layout.offset,
        );
        let product = Product {
            a: Matrix::new(View { layout: for_each_image, ..weight }),
            n: pixels,
            b_quads: Quads::AlongSide,
            results: layout(
                &[images, groups, filters, pixels],
                &[per_image, per_group, per_filter, per_pixel],
                0,
            ),
            transpose: conv.channels_last,
        };
        self.product(kernel, &product, |pass| {
            patches(pass, image, taps, conv);
            pass.include(wgsl!("conv")).constant("b_LAYOUT", Quads::AlongSide as usize);
            pass.param("pixels", pixels).axis("columns", columns, 0);
            pass.walk("image", &layout(&[images, groups], &[image_step, group_step], 0));
        })
    }

    /// The weight as `[groups, filters, depth]`: a copy, if strides cannot express that.
    fn filter_rows(&mut self, kernel: &Kernel, groups: usize) -> Result<View> {
        let weight = &kernel.operands[1];
        let filters = weight.layout.shape[0];
        let shape = [groups, filters / groups, weight.layout.numel() / filters];
        if let Some(layout) = weight.layout.reshaped(&shape) {
            return Ok(View { layout, ..weight.clone() });
        }
        let copy = self.scratch(weight.dtype, &shape);
        self.kernel(&reading(&writing(kernel, &copy), Primitive::Write, weight))?;
        Ok(copy)
    }
}

/// Gives `pass` what `patches.wgsl` needs. `taps` is the shape of one filter.
fn patches(pass: &mut Pass<'_>, image: &View, taps: &[usize], conv: Convolution) {
    let Layout { shape, strides, .. } = &image.layout;
    pass.include(wgsl!("patches")).read("image", image, false);
    pass.param("channel_stride", strides[1]);
    pass.axis("height", shape[2], strides[2]).axis("width", shape[3], strides[3]);
    pass.axis("taps_y", taps[1], conv.dilation[0]).axis("taps_x", taps[2], conv.dilation[1]);
    pass.param("stride_y", conv.stride[0]).param("stride_x", conv.stride[1]);
    pass.param("padding_y", conv.padding[0]).param("padding_x", conv.padding[1]);
}

fn layout(shape: &[usize], strides: &[usize], offset: usize) -> Layout {
    Layout { shape: shape.into(), strides: strides.into(), offset }
}
