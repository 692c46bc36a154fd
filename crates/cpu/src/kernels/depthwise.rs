//! Convolution in which each filter sees one channel, so a product has nothing to reuse.
//!
//! A band of the channel is copied with its padding, once for each phase of the stride. Every tap
//! is then a fixed offset into those copies, and the band is one long weighted sum.

use situ_core::Result;

use super::conv::{Axis, Conv};
use super::{Cuts, Launch};
use crate::element::{Float, with_lane};
use crate::matrix::{Matrix, Target};
use crate::memory::Scratch;
use crate::product::{run_of, vector};
use crate::threads;
use crate::view::Span;

/// About this many pixels make a band.
const BAND: usize = 2048;
/// The filters of a task when channels are last, so that it stores whole cache lines.
const ABREAST: usize = 16;

pub(super) fn depthwise(launch: Launch<'_>, conv: Conv<'_>) -> Result<()> {
    with_lane!(float T = conv.image.memory.lane() => run::<T>(launch, conv))
}

fn run<T: Float>(launch: Launch<'_>, conv: Conv<'_>) -> Result<()> {
    let [y, x] = conv.axes;
    let halo = |axis: Axis| (axis.taps - 1) * axis.dilation / axis.stride;
    let pitch = x.output + halo(x);
    let bands = Cuts::even(y.output, (BAND / pitch).max(2 * halo(y)), 1);
    let area = (bands.size + halo(y)) * pitch;
    let (mut phases, mut offsets) = (Vec::new(), Vec::new());
    for tap in 0..y.taps * x.taps {
        let (down, across) = (tap / x.taps * y.dilation, tap % x.taps * x.dilation);
        let phase = (down % y.stride, across % x.stride);
        let index = phases.iter().position(|&known| known == phase).unwrap_or(phases.len());
        phases.extend((index == phases.len()).then_some(phase));
        offsets.push(index * area + down / y.stride * pitch + across / x.stride);
    }
    let (count, run) = (conv.groups * conv.outputs, run_of(offsets.len()));
    let filters = Cuts::new(count, if conv.channels_last { ABREAST } else { 1 });
    let (images, band_len) = (conv.image.layout.shape[0], bands.size * pitch);

    threads::share(images * filters.count() * bands.count(), &|tasks| {
        let mut store = launch.store()?;
        let mut copies = Scratch::<T>::new(phases.len() * area)?;
        let mut space = Scratch::<u8>::new(offsets.len() * size_of::<T>())?;
        let mut sums = Scratch::<T>::new(filters.size * band_len + 16)?;
        for task in tasks {
            let (top, lines) = bands.piece(task % bands.count());
            let (first, abreast) = filters.piece(task / bands.count() % filters.count());
            let image = task / bands.count() / filters.count();
            for (filter, sums) in (first..first + abreast).zip(sums.chunks_mut(band_len)) {
                let plane = conv.plane(image * conv.groups + filter / conv.outputs, 0);
                let plane = Matrix {
                    row_stride: y.spacing * y.stride,
                    col_stride: x.spacing * x.stride,
                    ..plane
                };
                copies.fill(T::ZERO);
                for (&(down, across), copy) in phases.iter().zip(copies.chunks_mut(area)) {
                    let (rows, above) = y.inside(down, top..top + lines + halo(y));
                    let (cols, before) = x.inside(across, 0..pitch);
                    let to = Target::of(copy, pitch).skip((rows.start - top) * pitch + cols.start);
                    plane.skip(above + before).copy_to(rows.len(), cols.len(), to);
                }
                let weights = conv.weights.at(filter, 0).dense(1, offsets.len(), &mut space);
                let sums = &mut sums[..(lines - 1) * pitch + x.output];
                sums.fill(T::ZERO);
                for (weights, offsets) in
                    weights.row(0, offsets.len()).chunks(run).zip(offsets.chunks(run))
                {
                    vector::add_weighted(weights, &copies, offsets, sums);
                }
            }
            let mut put = |span, results: Matrix<'_>| {
                // SAFETY: a task has its own band of its own filters.
                unsafe { store.put(span, results) }
            };
            if conv.channels_last {
                for line in 0..lines {
                    let start = (image * conv.pixels() + (top + line) * x.output) * count + first;
                    let results = Matrix::of(&sums[line * pitch..], band_len).transposed();
                    put(Span::tile(start, x.output, abreast, count), results);
                }
            } else {
                let start = (image * count + first) * conv.pixels() + top * x.output;
                put(Span::tile(start, lines, x.output, x.output), Matrix::of(&sums, pitch));
            }
        }
        Ok(())
    })
}
