//! The transpose of a convolution, which is also its input's gradient.
//!
//! Along an axis of stride `s`, output `q * s + r` meets only the taps `r`, `r + s` and so on. So
//! each *phase* `r` is a small convolution of stride 1, with no products of zeros. Phases with as
//! many taps as each other are further filters of one convolution, and are interleaved afterwards.

use std::ops::Range;

use situ_core::{Convolution, LEAN, Lane, Layout, Result, Value};

use crate::{Tensor, shape};

/// Neighbouring phases of one axis, which have this many taps each.
#[derive(Clone)]
struct Phases {
    range: Range<usize>,
    taps: usize,
}

fn phases(kernel: usize, stride: usize) -> impl Iterator<Item = Phases> {
    let (taps, longer) = (kernel / stride, kernel % stride);
    let both =
        [Phases { range: 0..longer, taps: taps + 1 }, Phases { range: longer..stride, taps }];
    both.into_iter().filter(|phases| phases.taps > 0 && !phases.range.is_empty())
}

impl Tensor {
    /// The result in the dtype that it is summed in. `weight` is `[in, out / groups, kh, kw]`.
    pub(crate) fn deconvolved(
        &self,
        op: &str,
        weight: &Tensor,
        given: Convolution,
    ) -> Result<Tensor> {
        let Convolution { stride, padding, dilation, output, groups, .. } = given;
        if (0..2).any(|i| stride[i] > 1 && (LEAN || dilation[i] > 1)) {
            let dense = Convolution { stride: [1; 2], ..given };
            return self.spread_out(op, stride)?.deconvolved(op, weight, dense);
        }
        let (images, w) = (self.shape()[0], weight.shape());
        let first = [0, 1].map(|i| padding[i] / stride[i]);
        let counts = [0, 1].map(|i| (padding[i] + output[i]).div_ceil(stride[i]) - first[i]);
        let convolve = |phases: &[Phases; 2]| {
            let mut geometry = Convolution { stride: [1; 2], output: counts, ..given };
            let mut x = self.clone();
            for (i, size) in self.shape()[2..].iter().copied().enumerate() {
                let reach = (phases[i].taps - 1).saturating_mul(dilation[i]);
                let unread = first[i].saturating_sub(reach).min(size);
                geometry.padding[i] = reach.saturating_sub(first[i]);
                x = x.part(2 + i, unread, size - unread);
            }
            x.convolved(op, &weight.phase_filters(phases, stride, groups)?, geometry)
        };
        if LEAN || stride == [1; 2] {
            return convolve(&[2, 3].map(|axis| Phases { range: 0..1, taps: w[axis] }));
        }

        let (channels, lane) = (groups * w[1], Lane::of(self.dtype()).dtype());
        let [height, width] = [0, 1].map(|i| counts[i].saturating_mul(stride[i]));
        let (stored, order) = stored_shape([images, channels, height, width], given.channels_last);
        shape::check(op, &stored)?;
        let mut canvas = match w[2] >= stride[0] && w[3] >= stride[1] {
            true => self.with(Value::uninitialised(self.value.engine(), lane, &stored)),
            false => self.constant(0, lane, &stored),
        }
        .permuted(&order);
        let split = [images, channels, counts[0], stride[0], counts[1], stride[1]];
        let cells = canvas.reshaped(&split).value.layout().clone();
        for down in phases(w[2], stride[0]) {
            for across in phases(w[3], stride[1]) {
                let (rows, columns) = (down.range.clone(), across.range.clone());
                let shape = [images, channels, rows.len(), columns.len(), counts[0], counts[1]];
                let part = convolve(&[down.clone(), across])?.reshaped(&shape);
                let region = cells.sliced(3, rows.start, rows.len(), 1);
                let region = region.sliced(5, columns.start, columns.len(), 1);
                canvas = canvas.filled(&region, &part.permuted(&[0, 1, 4, 2, 5, 3]));
            }
        }
        let crop = |x: Tensor, i: usize| x.part(2 + i, padding[i] % stride[i], output[i]);
        Ok(self.with((0..2).fold(canvas, crop).value.dense()))
    }

    /// The filters of these phases, reversed: `[out * phases down * phases across, in / groups, ..]`.
    fn phase_filters(
        &self,
        phases: &[Phases; 2],
        stride: [usize; 2],
        groups: usize,
    ) -> Result<Tensor> {
        let Layout { shape, strides, offset } = self.value.layout();
        let ([down, across], inputs) = (phases, shape[0] / groups);
        let axes = [
            (groups, inputs * strides[0]),
            (shape[1], strides[1]),
            (down.range.len(), strides[2]),
            (across.range.len(), strides[3]),
            (inputs, strides[0]),
            (down.taps, stride[0] * strides[2]),
            (across.taps, stride[1] * strides[3]),
        ];
        let offset = offset + down.range.start * strides[2] + across.range.start * strides[3];
        let (shape, strides) = axes.into_iter().unzip();
        let taps = self.view(Layout { shape, strides, offset });
        let filters = taps.shape()[..4].iter().product();
        let rows = taps.with(taps.value.contiguous());
        let rows = rows.reshaped(&[filters, inputs, down.taps * across.taps]);
        Ok(rows.flip(2)?.reshaped(&[filters, inputs, down.taps, across.taps]))
    }

    /// These images with zeros between their pixels.
    fn spread_out(&self, op: &str, stride: [usize; 2]) -> Result<Tensor> {
        let (sizes, mut spread) = (&self.shape()[2..], self.shape().to_vec());
        for i in 0..2 {
            spread[2 + i] = (sizes[i] - 1).saturating_mul(stride[i]).saturating_add(1);
        }
        shape::check(op, &spread)?;
        let canvas = self.ordered_like(&spread, |shape| self.constant(0, self.dtype(), shape));
        let place = |layout: Layout, i: usize| layout.sliced(2 + i, 0, sizes[i], stride[i]);
        Ok(canvas.filled(&(0..2).fold(canvas.value.layout().clone(), place), self))
    }
}

/// The sizes of `[batch, channels, height, width]` in memory, and the permutation that undoes that.
pub(super) fn stored_shape(shape: [usize; 4], channels_last: bool) -> ([usize; 4], [usize; 4]) {
    match channels_last {
        true => ([0, 2, 3, 1].map(|axis| shape[axis]), [0, 3, 1, 2]),
        false => (shape, [0, 1, 2, 3]),
    }
}
