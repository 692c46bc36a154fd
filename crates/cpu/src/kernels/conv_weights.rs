//! The gradient of a convolution's weight: each tap's pixels times each filter's gradient, summed
//! over all pixels of all images.
//!
//! The patches are copied as for the convolution itself, but here they are the left operand.

use situ_core::{Along, Convolution, Lane, ReduceOp, Result};

use super::conv::Conv;
use super::matmul::Products;
use super::{Cuts, Launch, reduce};
use crate::element::{Float, with_lane};
use crate::matrix::{Matrix, Target};
use crate::memory::Scratch;
use crate::product::{Panels, Terms, TileShape, vector};
use crate::threads;
use crate::view::{Source, Span};

/// The pixels of one product, which may be of several small images.
const PIXELS: usize = 256;
/// About this many taps and at most this many filters make a task.
const TAPS: usize = 576;
const FILTERS: usize = 128;
/// The taps whose patches are copied together.
const STRIP: usize = 48;
/// A task adds up at most this many products. Fewer make enough tasks, if the result is small.
const MOST_PRODUCTS: usize = 128;
const ENOUGH_TASKS: usize = 32;

/// How the work is cut. Pixels are counted through all the images.
#[derive(Clone, Copy)]
struct Blocks {
    channels: Cuts,
    filters: Cuts,
    pixels: Cuts,
    /// Of the pieces of `pixels`.
    parts: Cuts,
}

pub(super) fn conv_weights(launch: Launch<'_>, geometry: Convolution) -> Result<()> {
    let (image, slopes) = (launch.operands[0], launch.operands[1]);
    let (shape, lane) = (&slopes.layout.shape, image.memory.lane());
    let forward = Convolution { output: [shape[2], shape[3]], ..geometry };
    let conv = Conv::new(image, slopes.memory, shape[1], geometry.output, forward);
    let channels = Cuts::even(conv.inputs, TAPS / conv.taps(), 1);
    let filters = Cuts::even(conv.outputs, FILTERS, TileShape::of(lane).cols);
    let longest = if conv.outputs <= 2 { 4 * PIXELS } else { PIXELS };
    let pixels = Cuts::even(shape[0] * conv.pixels(), longest, 16);
    let wanted = ENOUGH_TASKS.div_ceil(conv.groups * channels.count() * filters.count());
    let parts = Cuts::even(pixels.count(), (pixels.count() / wanted).clamp(4, MOST_PRODUCTS), 1);
    let along = Along { outer: 1, len: parts.count(), inner: shape[1] * conv.inputs * conv.taps() };
    let blocks = Blocks { channels, filters, pixels, parts };
    reduce::in_parts(
        launch,
        ReduceOp::Sum,
        along,
        lane,
        &|launch| with_lane!(float T = lane => run::<T>(launch, conv, blocks)),
    )
}

fn run<T: Float>(launch: Launch<'_>, conv: Conv<'_>, blocks: Blocks) -> Result<()> {
    let (Blocks { channels, filters, pixels, parts }, lane) = (blocks, Lane::of(T::DTYPE));
    let (taps, area) = (conv.taps(), conv.pixels());
    let layout = launch.operands[1].layout.coalesced();
    let slopes = Source { layout: &layout, ..launch.operands[1] };
    // One or two filters would leave a register tile nearly empty, so they take dot products.
    let packs = conv.outputs > 2;
    let pitch = if packs { TileShape::of(lane).padded(filters.size) } else { 1 };
    let (strip, most_rows) = (STRIP.div_ceil(taps), channels.size * taps);
    threads::share(parts.count() * conv.groups * filters.count() * channels.count(), &|tasks| {
        let mut store = launch.store()?;
        let mut panels = Panels::new(Terms::of(lane), pixels.size, filters.size)?;
        let mut of_filters = Scratch::<T>::new(filters.size * pixels.size)?;
        let mut patches = Scratch::<T>::new(strip * taps * pixels.size)?;
        let mut sums = Scratch::<T>::new(most_rows * pitch.max(2) + 16)?;
        for task in tasks {
            let (channel, inputs) = channels.piece(task % channels.count());
            let (filter, outputs) = filters.piece(task / channels.count() % filters.count());
            let rest = task / channels.count() / filters.count();
            let (group, (skipped, products)) =
                (rest % conv.groups, parts.piece(rest / conv.groups));
            sums.fill(T::ZERO);
            for (start, len) in (skipped..skipped + products).map(|piece| pixels.piece(piece)) {
                // For each image: its batch, its first pixel, how many, and their first column.
                let stretches = (start / area..(start + len).div_ceil(area)).map(|image| {
                    let (first, end) =
                        (start.max(image * area), (start + len).min((image + 1) * area));
                    (image * conv.groups + group, first - image * area, end - first, first - start)
                });
                for (batch, pixel, count, col) in stretches.clone() {
                    let span = Span::tile(
                        (batch * conv.outputs + filter) * area + pixel,
                        outputs,
                        count,
                        area,
                    );
                    slopes.copy_to(span, Target::of(&mut of_filters, len).skip(col));
                }
                let of_filters = Matrix::of(&of_filters, len);
                if packs {
                    panels.pack_matrix(of_filters.transposed(), len, outputs);
                }
                for (first, count) in Cuts::new(inputs, strip).pieces() {
                    let (row, rows) = (first * taps, count * taps);
                    for (batch, pixel, count, col) in stretches.clone() {
                        let to = Target::of(&mut patches, len).skip(col);
                        conv.pack(batch, [channel * taps + row, pixel], [rows, count], to);
                    }
                    let patches = Matrix::of(&patches, len);
                    if packs {
                        let to = Target::of(&mut sums[row * pitch..], pitch);
                        panels.multiply(patches, [rows, len, outputs], to, true);
                        continue;
                    }
                    for (i, sums) in sums.chunks_mut(most_rows).take(outputs).enumerate() {
                        let sums = &mut sums[row..row + rows];
                        vector::add_product(
                            of_filters.row(i, len),
                            patches.transposed(),
                            sums,
                            &mut [],
                        );
                    }
                }
            }
            let results = if packs {
                Matrix::of(&sums, pitch).transposed()
            } else {
                Matrix::of(&sums, most_rows)
            };
            let depth = conv.inputs * taps;
            let start = (rest * conv.outputs + filter) * depth + channel * taps;
            // SAFETY: a task has its own filters and channels of one part.
            unsafe { store.put(Span::tile(start, outputs, inputs * taps, depth), results) };
        }
        Ok(())
    })
}
