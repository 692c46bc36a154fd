//! Depthwise convolution of images whose channels are last: a vector of channels at a time.

use std::ops::Range;

use fearless_simd::prelude::*;
use situ_core::Result;

use super::conv::{Axis, Conv};
use super::{Cuts, Launch};
use crate::element::{Float, with_lane};
use crate::matrix::Matrix;
use crate::memory::Scratch;
use crate::product::run_of;
use crate::simd::{load, prefetch, store, vectorized};
use crate::threads;
use crate::view::Span;

/// The most elements that a vector has.
const WIDEST: usize = 16;
/// About this many results are stored together.
const RESULTS: usize = 4096;

pub(super) fn suits(conv: Conv<'_>) -> bool {
    let image = conv.image.memory;
    (conv.inputs, conv.outputs) == (1, 1)
        && conv.groups >= WIDEST
        && run_of(conv.taps()) == conv.taps()
        && image.is_dense()
        && image.dtype.is_float()
}

pub(super) fn conv(launch: Launch<'_>, conv: Conv<'_>) -> Result<()> {
    with_lane!(float T = conv.image.memory.lane() => run::<T>(launch, conv))
}

/// The taps of output `i` that lie within the input, and where in memory the first of them is.
fn taps_inside(axis: Axis, i: usize) -> (Range<usize>, usize) {
    Axis { stride: axis.dilation, ..axis }.inside(i * axis.stride, 0..axis.taps)
}

fn run<T: Float>(launch: Launch<'_>, conv: Conv<'_>) -> Result<()> {
    let (Conv { axes: [y, x], groups: channels, .. }, taps) = (conv, conv.taps());
    let mut space = Scratch::<u8>::new(taps * channels * size_of::<T>())?;
    let weights = conv.weights.transposed().dense(taps, channels, &mut space);
    let (pitch, all) = (weights.row_stride, (taps - 1) * weights.row_stride + channels);
    let weights: &[T] = weights.row(0, all);
    let pixels = Cuts::even(conv.image.layout.shape[0] * conv.pixels(), RESULTS / channels, 4);
    let across: Vec<_> = (0..x.output).map(|column| taps_inside(x, column)).collect();
    threads::share(pixels.count(), &|tasks| {
        let (mut store, mut sums) =
            (launch.store()?, Scratch::<T>::new(pixels.size * channels + WIDEST)?);
        for (first, count) in tasks.map(|task| pixels.piece(task)) {
            let mut done = 0;
            for line in first / x.output..(first + count).div_ceil(x.output) {
                let (start, (rows, top)) = (line * x.output, taps_inside(y, line % y.output));
                let image = conv.plane(line / y.output * channels, 0);
                let image: &[T] = image.row(0, image.bytes.len() / size_of::<T>());
                let columns = first.saturating_sub(start)..x.output.min(first + count - start);
                for alike in across[columns].chunk_by(|a, b| a.0 == b.0) {
                    let ((cols, left), len) = (&alike[0], alike.len() * channels);
                    let (sums, output) =
                        (&mut sums[done..][..len], store.address(first * channels + done));
                    done += len;
                    if rows.is_empty() || cols.is_empty() {
                        sums.fill(T::ZERO);
                        continue;
                    }
                    let windows = Windows {
                        size: [rows.len(), cols.len()],
                        channels,
                        image: &image[top + left..],
                        image_steps: [
                            y.dilation * y.spacing,
                            x.dilation * x.spacing,
                            x.stride * x.spacing,
                        ],
                        weights: &weights[(rows.start * x.taps + cols.start) * pitch..],
                        weight_steps: [x.taps * pitch, pitch],
                        output: output.cast(),
                    };
                    vectorized!(simd => windows.weigh(simd, sums));
                }
            }
            let span = Span::tile(first * channels, count, channels, channels);
            // SAFETY: a task has its own pixels.
            unsafe { store.put(span, Matrix::of(&sums, channels)) };
        }
        Ok(())
    })
}

/// Neighbouring pixels of a line, which have the same taps within the image.
struct Windows<'a, T> {
    size: [usize; 2],
    channels: usize,
    image: &'a [T],
    /// To the tap below, to the next tap, and to the next pixel.
    image_steps: [usize; 3],
    weights: &'a [T],
    weight_steps: [usize; 2],
    /// Where the results will be stored, which is fetched meanwhile.
    output: *const T,
}

impl<T: Float> Windows<'_, T> {
    #[inline(always)]
    fn weigh<S: Simd>(&self, simd: S, sums: &mut [T]) {
        let Windows { size: [rows, cols], channels, image_steps: [down, across, on], .. } = *self;
        let (pixels, width) = (sums.len() / channels, T::Vector::<S>::LEN);
        let reach = |[down, across]: [usize; 2]| (rows - 1) * down + (cols - 1) * across + channels;
        assert!(reach([down, across]) + (pixels - 1) * on <= self.image.len());
        assert!(reach(self.weight_steps) <= self.weights.len() && width <= channels);
        // SAFETY: checked above.
        unsafe {
            match (pixels, channels > width) {
                (1, true) => self.in_blocks::<S, 1, 4>(simd, pixels, sums),
                (_, true) => self.in_blocks::<S, 4, 2>(simd, pixels, sums),
                (_, false) => self.in_blocks::<S, 4, 1>(simd, pixels, sums),
            }
        }
    }

    /// Takes `P` pixels and `N` vectors at a time. What would pass the last of either repeats that.
    ///
    /// # Safety
    ///
    /// Both operands hold all the channels of each tap of `pixels`, as `sums` does for each pixel.
    #[inline(always)]
    unsafe fn in_blocks<S: Simd, const P: usize, const N: usize>(
        &self,
        simd: S,
        pixels: usize,
        sums: &mut [T],
    ) {
        let Windows { size: [rows, cols], channels, image_steps, weight_steps, .. } = *self;
        let (width, zero) = (T::Vector::<S>::LEN, T::Vector::<S>::splat(simd, T::ZERO));
        for pixel in (0..pixels).step_by(P) {
            let pixels: [usize; P] = std::array::from_fn(|p| (pixel + p).min(pixels - 1));
            for channel in (0..channels).step_by(N * width) {
                let starts: [usize; N] =
                    std::array::from_fn(|v| (channel + v * width).min(channels - width));
                let mut totals = [[zero; N]; P];
                // SAFETY: the caller's promise.
                unsafe {
                    for r in 0..rows {
                        for c in 0..cols {
                            let image =
                                self.image.as_ptr().add(r * image_steps[0] + c * image_steps[1]);
                            let weights = self
                                .weights
                                .as_ptr()
                                .add(r * weight_steps[0] + c * weight_steps[1]);
                            for v in 0..N {
                                let weight = load(simd, weights.add(starts[v]));
                                for p in 0..P {
                                    let value = load(
                                        simd,
                                        image.add(pixels[p] * image_steps[2] + starts[v]),
                                    );
                                    totals[p][v] = T::fma(value, weight, totals[p][v]);
                                }
                            }
                        }
                    }
                    for p in 0..P {
                        for v in 0..N {
                            let place = pixels[p] * channels + starts[v];
                            prefetch(self.output.wrapping_add(place));
                            store(totals[p][v], sums.as_mut_ptr().add(place));
                        }
                    }
                }
            }
        }
    }
}
