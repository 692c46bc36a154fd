//! Pooling and its gradient. Each tap is one strided block of the image, met by all windows at once.

use std::hint::select_unpredictable;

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

fn run<T: Float>(launch: Launch<'_>, op: PoolOp, pooling: Pooling) -> Result<()> {
    let image = launch.operands[0];
    let (shape, strides) = (&image.layout.shape, &image.layout.strides);
    let ([y, x], is_last) =
        (axes(pooling, [strides[2], strides[3]]), pooling.windows.channels_last);
    // With channels last they are the columns of a block, and else each is an image of its own.
    let (images, abreast) = if is_last { (shape[0], shape[1]) } else { (shape[0] * shape[1], 1) };
    let width = x.output * abreast;
    let bands = Cuts::even(y.output, BAND / width, 1);
    let step = |tap: usize| [tap / x.taps * y.dilation, tap % x.taps * x.dilation];
    let steps: Vec<_> = (0..y.taps * x.taps).map(step).collect();
    threads::share(images * bands.count(), &|tasks| {
        let mut store = launch.store()?;
        let mut pixels = Scratch::<T>::new(bands.size * width)?;
        let mut totals = Scratch::<T>::new(bands.size * width)?;
        let mut places = Scratch::<i32>::new(if op == PoolOp::ArgMax { totals.len() } else { 0 })?;
        for task in tasks {
            let (number, (top, lines)) = (task / bands.count(), bands.piece(task % bands.count()));
            let plane = image.matrix(number * abreast);
            let neutral = if op == PoolOp::Sum { T::ZERO } else { T::LOWEST };
            totals.fill(neutral);
            places.fill(-1);
            for (tap, step) in steps.iter().enumerate() {
                let (rows, above) = y.inside(step[0], top..top + lines);
                let (cols, before) = x.inside(step[1], 0..x.output);
                if rows.len() * cols.len() < lines * x.output {
                    pixels.fill(neutral);
                }
                let (down, across) = (y.spacing * y.stride, x.spacing * x.stride);
                let from =
                    Matrix { row_stride: down, col_stride: across, ..plane }.skip(above + before);
                let corner = (rows.start - top) * width + cols.start * abreast;
                let mut to = Target::of(&mut pixels, width).skip(corner);
                if !is_last {
                    from.copy_to(rows.len(), cols.len(), to);
                } else if !cols.is_empty() {
                    for row in 0..rows.len() {
                        let line = Matrix {
                            row_stride: across,
                            col_stride: strides[1],
                            ..from.at(row, 0)
                        };
                        line.copy_to(cols.len(), abreast, to.at(row, 0).with_pitch(abreast));
                    }
                }
                meet(op, tap as i32, &pixels[..lines * width], &mut totals, &mut places);
            }
            for (line, places) in (top..top + lines).zip(places.chunks_mut(width)) {
                for (col, taps) in places.chunks_mut(abreast).enumerate() {
                    let corner = [(y, line), (x, col)]
                        .map(|(axis, i)| (i * axis.stride).wrapping_sub(axis.padding));
                    let place = |&[down, across]: &[usize; 2]| {
                        let (row, col) =
                            (corner[0].wrapping_add(down), corner[1].wrapping_add(across));
                        (row < y.input && col < x.input).then(|| (row * x.input + col) as i32)
                    };
                    // If nothing is above -inf, the first tap within the image is the one.
                    for tap in taps {
                        *tap = steps[(*tap).max(0) as usize..].iter().find_map(place).unwrap_or(-1);
                    }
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

/// Takes in one tap of each window. `ArgMax` notes the number of the tap that wins.
fn meet<T: Float>(op: PoolOp, tap: i32, pixels: &[T], totals: &mut [T], winners: &mut [i32]) {
    let pairs = totals.iter_mut().zip(pixels);
    vectorized!(_ => match op {
        PoolOp::Sum => for (total, &pixel) in pairs {
            *total = total.plus(pixel);
        },
        PoolOp::Max => for (total, &pixel) in pairs {
            *total = total.larger(pixel);
        },
        PoolOp::ArgMax => for ((best, &pixel), winner) in pairs.zip(winners) {
            let wins = (pixel > *best) | pixel.is_nan();
            *best = select_unpredictable(wins, pixel, *best);
            *winner = select_unpredictable(wins, tap, *winner);
        },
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
