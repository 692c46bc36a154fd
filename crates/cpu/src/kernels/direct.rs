//! Convolution with no patches.
//!
//! A band of each channel is copied with its padding, once for each phase of the stride. Every tap
//! is then a fixed offset into those copies, and the band's results are one long row. The price is
//! a few results at the end of each line that are thrown away.

use situ_core::{LEAN, Lane, Result};

use super::conv::{Axis, Conv};
use super::{Cuts, Launch};
use crate::element::{Float, with_lane};
use crate::matrix::{Matrix, Target};
use crate::memory::Scratch;
use crate::product::{TileShape, multiply_scattered, run_of, vector};
use crate::threads::{self, Resources};
use crate::view::Span;

/// About this many pixels make a depthwise band, and this many results a dense one.
const BAND: usize = 2048;
const RESULTS: usize = 32 << 10;
/// The filters of a depthwise task when channels are last, so that it stores whole cache lines.
const ABREAST: usize = 16;
/// The taps whose channels are copied together, and the most that one sum may have.
const DEPTH: usize = 576;
const MAX_DEPTH: usize = 8192;

/// How an image's results are cut into bands, and where a tap is in a channel's copies.
struct Bands {
    lines: Cuts,
    columns: Cuts,
    pitch: usize,
    /// The elements of one phase's copy.
    area: usize,
    phases: Vec<(usize, usize)>,
    offsets: Vec<usize>,
}

fn halo(axis: Axis) -> usize {
    (axis.taps - 1) * axis.dilation / axis.stride
}

impl Bands {
    /// Bands of about this many pixels, whose count is a multiple of `unit` if that can be.
    fn new([y, x]: [Axis; 2], pixels: usize, unit: usize) -> Bands {
        let columns = Cuts::even(x.output, pixels.max(8 * halo(x)), 16);
        let pitch = columns.size + halo(x);
        let count = y.output.div_ceil((pixels / pitch).max(halo(y)).max(1)).next_multiple_of(unit);
        let lines = Cuts::new(y.output, y.output.div_ceil(count));
        let area = (lines.size + halo(y)) * pitch;
        let (mut phases, mut offsets) = (Vec::new(), Vec::new());
        for tap in 0..y.taps * x.taps {
            let (down, across) = (tap / x.taps * y.dilation, tap % x.taps * x.dilation);
            let phase = (down % y.stride, across % x.stride);
            let index = phases.iter().position(|&known| known == phase).unwrap_or(phases.len());
            phases.extend((index == phases.len()).then_some(phase));
            offsets.push(index * area + down / y.stride * pitch + across / x.stride);
        }
        Bands { lines, columns, pitch, area, phases, offsets }
    }

    fn count(&self) -> usize {
        self.lines.count() * self.columns.count()
    }

    /// The start and length of a band's lines, and of its columns.
    fn band(&self, number: usize) -> [(usize, usize); 2] {
        let across = self.columns.count();
        [
            self.lines.piece(number / across % self.lines.count()),
            self.columns.piece(number % across),
        ]
    }

    /// Copies a band of each of `planes` to its part of `copies`.
    fn copy<'a, T: Float>(
        &self,
        [y, x]: [Axis; 2],
        number: usize,
        planes: impl Iterator<Item = Matrix<'a>> + Clone,
        copies: &mut [T],
    ) {
        let [(top, lines), (left, _)] = self.band(number);
        copies.fill(T::ZERO);
        for (phase, &(down, across)) in self.phases.iter().enumerate() {
            let (rows, above) = y.inside(down, top..top + lines + halo(y));
            let (cols, before) = x.inside(across, left..left + self.pitch);
            let corner = phase * self.area + (rows.start - top) * self.pitch + cols.start - left;
            for (plane, copy) in
                planes.clone().zip(copies.chunks_mut(self.phases.len() * self.area))
            {
                let (row_stride, col_stride) = (y.spacing * y.stride, x.spacing * x.stride);
                let pixels = Matrix { row_stride, col_stride, ..plane }.skip(above + before);
                pixels.copy_to(rows.len(), cols.len(), Target::of(copy, self.pitch).skip(corner));
            }
        }
    }

    /// The parts of the output for `sums`, which has a row for each of `filters` of one image.
    fn results<'a>(
        &self,
        conv: Conv<'_>,
        [image, number]: [usize; 2],
        (first, filters): (usize, usize),
        sums: Matrix<'a>,
    ) -> impl Iterator<Item = (Span, Matrix<'a>)> {
        let ([(top, lines), (left, cols)], pitch) = (self.band(number), self.pitch);
        let (all, width, pixels) = (conv.groups * conv.outputs, conv.axes[1].output, conv.pixels());
        let by_filter = filters < lines && !conv.channels_last;
        (0..if by_filter { filters } else { lines }).map(move |i| {
            let (filter, line) = if by_filter { (i, 0) } else { (0, i) };
            let (pixel, sums) = ((top + line) * width + left, sums.at(filter, line * pitch));
            let start = (image * all + first + filter) * pixels + pixel;
            if conv.channels_last {
                (
                    Span::tile((image * pixels + pixel) * all + first, cols, filters, all),
                    sums.transposed(),
                )
            } else if by_filter {
                (Span::tile(start, lines, cols, width), Matrix { row_stride: pitch, ..sums })
            } else {
                (Span::tile(start, filters, cols, pixels), sums)
            }
        })
    }
}

/// For filters that see one channel each, so that a product has nothing to reuse.
pub(super) fn depthwise(launch: Launch<'_>, conv: Conv<'_>) -> Result<()> {
    match conv.image.memory.lane() {
        Lane::F64 if !LEAN => weigh::<f64>(launch, conv),
        _ => weigh::<f32>(launch, conv),
    }
}

fn weigh<T: Float>(launch: Launch<'_>, conv: Conv<'_>) -> Result<()> {
    let bands = Bands::new(conv.axes, BAND, 1);
    let (taps, run) = (conv.taps(), run_of(conv.taps()));
    let filters =
        Cuts::new(conv.groups * conv.outputs, if conv.channels_last { ABREAST } else { 1 });
    let (images, band_len) = (conv.image.layout.shape[0], bands.lines.size * bands.pitch);
    threads::share(images * filters.count() * bands.count(), &|tasks| {
        let mut store = launch.store()?;
        let mut copies = Scratch::<T>::new(bands.phases.len() * bands.area)?;
        let mut space = Scratch::<u8>::new(taps * size_of::<T>())?;
        let mut sums = Scratch::<T>::new(filters.size * band_len + 16)?;
        for task in tasks {
            let [(_, lines), (_, cols)] = bands.band(task);
            let (first, abreast) = filters.piece(task / bands.count() % filters.count());
            let image = task / bands.count() / filters.count();
            for (filter, sums) in (first..first + abreast).zip(sums.chunks_mut(band_len)) {
                let plane = conv.plane(image * conv.groups + filter / conv.outputs, 0);
                bands.copy(conv.axes, task, std::iter::once(plane), &mut copies);
                let weights = conv.weights.at(filter, 0).dense(1, taps, &mut space);
                let sums = &mut sums[..(lines - 1) * bands.pitch + cols];
                sums.fill(T::ZERO);
                for (weights, offsets) in
                    weights.row(0, taps).chunks(run).zip(bands.offsets.chunks(run))
                {
                    vector::add_weighted(weights, &copies, offsets, sums);
                }
            }
            for (span, results) in
                bands.results(conv, [image, task], (first, abreast), Matrix::of(&sums, band_len))
            {
                // SAFETY: a task has its own band of its own filters.
                unsafe { store.put(span, results) };
            }
        }
        Ok(())
    })
}

/// Whether the results that are thrown away cost less than copying patches would. That costs the
/// same for any number of filters.
pub(super) fn suits(conv: Conv<'_>) -> bool {
    let ([y, x], taps) = (conv.axes, conv.taps());
    let wastes_little = halo(x) * conv.outputs <= (32 * x.output).max(conv.outputs * x.output / 8);
    let is_compact = halo(y) < 2 * y.taps && halo(x) <= x.output && y.stride * x.stride <= taps;
    taps > 1 && taps <= DEPTH && conv.inputs * taps <= MAX_DEPTH && is_compact && wastes_little
}

pub(super) fn dense(launch: Launch<'_>, conv: Conv<'_>) -> Result<()> {
    with_lane!(float T = conv.image.memory.lane() => multiply::<T>(launch, conv))
}

fn multiply<T: Float>(launch: Launch<'_>, conv: Conv<'_>) -> Result<()> {
    let (batches, taps) = (conv.image.layout.shape[0] * conv.groups, conv.taps());
    let unit =
        if batches < 4 * Resources::current().threads { Resources::current().threads } else { 1 };
    let bands = Bands::new(conv.axes, (RESULTS / conv.outputs).clamp(256, 1024), unit);
    let (channels, width) =
        (Cuts::even(conv.inputs, DEPTH / taps, 1), TileShape::of(Lane::of(T::DTYPE)).cols);
    let channel_len = bands.phases.len() * bands.area;
    let offset = |k: usize| k / taps * channel_len + bands.offsets[k % taps];
    let offsets: Vec<usize> = (0..channels.size * taps).map(offset).collect();
    let pitch = (bands.lines.size * bands.pitch).next_multiple_of(width);
    threads::share(batches * bands.count(), &|tasks| {
        let mut store = launch.store()?;
        let mut copies = Scratch::<T>::new(channels.size * channel_len + width)?;
        let copied = if conv.weights.is_dense() { 0 } else { conv.outputs * offsets.len() };
        let mut space = Scratch::<u8>::new(copied * size_of::<T>())?;
        let mut sums = Scratch::<T>::new(conv.outputs * pitch + 16)?;
        for task in tasks {
            let (batch, [(_, lines), (_, cols)]) = (task / bands.count(), bands.band(task));
            let first = batch % conv.groups * conv.outputs;
            for (channel, count) in channels.pieces() {
                let planes = (channel..channel + count).map(|channel| conv.plane(batch, channel));
                bands.copy(conv.axes, task, planes, &mut copies);
                let weights = conv.weights.at(first, channel * taps).dense(
                    conv.outputs,
                    count * taps,
                    &mut space,
                );
                let size = [conv.outputs, (lines - 1) * bands.pitch + cols];
                let to = Target::of(&mut sums, pitch);
                multiply_scattered(
                    weights,
                    &copies,
                    &offsets[..count * taps],
                    size,
                    to,
                    channel > 0,
                );
            }
            let sums = Matrix::of(&sums, pitch);
            for (span, results) in
                bands.results(conv, [batch / conv.groups, task], (first, conv.outputs), sums)
            {
                // SAFETY: a task has its own band of one group of one image.
                unsafe { store.put(span, results) };
            }
        }
        Ok(())
    })
}
