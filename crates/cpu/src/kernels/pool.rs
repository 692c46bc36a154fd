//! Pooling and its gradient. Each tap is one strided block of the image, met by all windows at once.

use std::ops::Range;

use situ_core::{DType, PoolOp, Pooling, Result};

use super::conv::Axis;
use super::{Cuts, Launch};
use crate::element::{Float, with_lane};
use crate::matrix::{Matrix, Target};
use crate::memory::Scratch;
use crate::simd::vectorized;
use crate::threads;
use crate::view::{Source, Span};

/// About this many results make a task.
const BAND: usize = 2048;

fn axes(Pooling { taps, input, windows }: Pooling, spacing: [usize; 2]) -> [Axis; 2] {
    [0, 1].map(|i| Axis::new(windows, i, [input[i], spacing[i], taps[i], windows.output[i]]))
}

pub(super) fn pool(launch: Launch<'_>, op: PoolOp, pooling: Pooling) -> Result<()> {
    with_lane!(float T = launch.operands[0].memory.lane() => run::<T>(launch, op, pooling))
}

/// The pixels that one tap gives to some windows.
struct Tap<'a> {
    pixels: Matrix<'a>,
    size: [usize; 2],
    /// Where the first of those windows is among the task's, and the step to the next row of them.
    window: [usize; 2],
    /// The first pixel's place in its image, and the steps to the next row's and the next column's.
    place: [usize; 3],
}

fn run<T: Float>(launch: Launch<'_>, op: PoolOp, pooling: Pooling) -> Result<()> {
    let image = launch.operands[0];
    let (shape, strides) = (&image.layout.shape, &image.layout.strides);
    let ([y, x], is_last) =
        (axes(pooling, [strides[2], strides[3]]), pooling.windows.channels_last);
    // With channels last they are the columns of a block, and else each is an image of its own.
    let (images, abreast) = if is_last { (shape[0], shape[1]) } else { (shape[0] * shape[1], 1) };
    let width = x.output * abreast;
    let bands = Cuts::even(y.output, BAND / width, 1);
    let inside = |axis: Axis, tap: usize, windows: Range<usize>| {
        let (windows, first) = Axis { spacing: 1, ..axis }.inside(tap * axis.dilation, windows);
        (!windows.is_empty()).then_some((windows, first))
    };
    threads::share(images * bands.count(), &|tasks| {
        let mut store = launch.store()?;
        let mut space = Scratch::<u8>::new(bands.size * width * size_of::<T>())?;
        let mut totals = Scratch::<T>::new(bands.size * width)?;
        let mut places = Scratch::<i32>::new(if op == PoolOp::ArgMax { totals.len() } else { 0 })?;
        for task in tasks {
            let (number, (top, lines)) = (task / bands.count(), bands.piece(task % bands.count()));
            let plane = image.matrix(if is_last { number * abreast } else { number });
            totals.fill(if op == PoolOp::Sum { T::ZERO } else { T::LOWEST });
            places.fill(-1);
            for tap in 0..y.taps * x.taps {
                let rows = inside(y, tap / x.taps, top..top + lines);
                let Some(((rows, above), (cols, before))) =
                    rows.zip(inside(x, tap % x.taps, 0..x.output))
                else {
                    continue;
                };
                let (down, across) = (y.spacing * y.stride, x.spacing * x.stride);
                let pixels =
                    Matrix { row_stride: down, col_stride: across, ..plane.at(above, before) };
                let window = (rows.start - top) * width + cols.start * abreast;
                let place = [above * x.input + before, y.stride * x.input, x.stride];
                let mut meet = |tap| meet::<T>(op, tap, &mut totals, &mut places, &mut space);
                if !is_last {
                    meet(Tap {
                        pixels,
                        size: [rows.len(), cols.len()],
                        window: [window, width],
                        place,
                    });
                    continue;
                }
                for row in 0..rows.len() {
                    meet(Tap {
                        pixels: Matrix {
                            row_stride: across,
                            col_stride: strides[1],
                            ..pixels.at(row, 0)
                        },
                        size: [cols.len(), abreast],
                        window: [window + row * width, abreast],
                        place: [place[0] + row * place[1], x.stride, 0],
                    });
                }
            }
            let results =
                if op == PoolOp::ArgMax { Matrix::of(&places, 0) } else { Matrix::of(&totals, 0) };
            // SAFETY: a task has its own band of one image.
            unsafe {
                store.put(Span::line((number * y.output + top) * width, lines * width), results)
            };
        }
        Ok(())
    })
}

fn meet<T: Float>(
    op: PoolOp,
    tap: Tap<'_>,
    totals: &mut [T],
    places: &mut [i32],
    space: &mut [u8],
) {
    let Tap { pixels, size: [rows, cols], window, place } = tap;
    let pixels = pixels.dense(rows, cols, space);
    vectorized!(_ => for row in 0..rows {
        let start = window[0] + row * window[1];
        let pairs = totals[start..][..cols].iter_mut().zip(pixels.row::<T>(row, cols));
        match op {
            PoolOp::Sum => pairs.for_each(|(total, &pixel)| *total = total.plus(pixel)),
            PoolOp::Max => pairs.for_each(|(total, &pixel)| *total = total.larger(pixel)),
            PoolOp::ArgMax => {
                let mut own = (place[0] + row * place[1]) as i32;
                for ((best, &pixel), chosen) in pairs.zip(&mut places[start..][..cols]) {
                    let wins = (pixel > *best) | pixel.is_nan() | (*chosen < 0);
                    (*best, *chosen) = if wins { (pixel, own) } else { (*best, *chosen) };
                    own = own.wrapping_add(place[2] as i32);
                }
            }
        }
    })
}

pub(super) fn unpool(launch: Launch<'_>, pooling: Pooling) -> Result<()> {
    with_lane!(float T = launch.operands[0].memory.lane() => spread::<T>(launch, pooling))
}

fn spread<T: Float>(launch: Launch<'_>, pooling: Pooling) -> Result<()> {
    let ([y, x], shape) = (axes(pooling, [pooling.input[1], 1]), &launch.operands[0].layout.shape);
    let (area, windows, is_last) =
        (y.input * x.input, y.output * x.output, pooling.windows.channels_last);
    // With channels last a task stores whole cache lines.
    let channels = Cuts::new(shape[1], (BAND / area).max(if is_last { 16 } else { 1 }));
    threads::share(shape[0] * channels.count(), &|tasks| {
        let mut store = launch.store()?;
        let mut sums = Scratch::<T>::new(channels.size * area)?;
        let (mut slopes, mut chosen) = (Scratch::<T>::new(windows)?, Scratch::<i32>::new(windows)?);
        for task in tasks {
            let (image, (first, count)) =
                (task / channels.count(), channels.piece(task % channels.count()));
            sums.fill(T::ZERO);
            for (plane, sums) in (image * shape[1] + first..).zip(sums.chunks_mut(area).take(count))
            {
                let load = |from: Source<'_>, to: Target<'_>| {
                    from.matrix(plane).copy_to(y.output, x.output, to)
                };
                load(launch.operands[0], Target::of(&mut slopes, x.output));
                if let Some(&places) = launch.operands.get(1) {
                    debug_assert_eq!(places.memory.dtype, DType::I32);
                    load(places, Target::of(&mut chosen, x.output));
                    for (&slope, &place) in slopes.iter().zip(chosen.iter()) {
                        sums.get_mut(place as usize)
                            .into_iter()
                            .for_each(|sum| *sum = sum.plus(slope));
                    }
                    continue;
                }
                for tap in 0..y.taps * x.taps {
                    let (rows, above) = y.inside(tap / x.taps * y.dilation, 0..y.output);
                    let (cols, before) = x.inside(tap % x.taps * x.dilation, 0..x.output);
                    for (i, row) in rows.enumerate() {
                        let sums = sums[above + i * y.stride * x.input + before..].iter_mut();
                        let slopes = &slopes[row * x.output..][cols.clone()];
                        sums.step_by(x.stride)
                            .zip(slopes)
                            .for_each(|(sum, &slope)| *sum = sum.plus(slope));
                    }
                }
            }
            let (span, results) = match is_last {
                true => {
                    let span = Span::tile(image * area * shape[1] + first, area, count, shape[1]);
                    (span, Matrix::of(&sums, area).transposed())
                }
                false => (
                    Span::line((image * shape[1] + first) * area, count * area),
                    Matrix::of(&sums, 0),
                ),
            };
            // SAFETY: a task has its own channels of one image.
            unsafe { store.put(span, results) };
        }
        Ok(())
    })
}
