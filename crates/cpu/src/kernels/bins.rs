//! A scatter that adds long lines of f32 into few places, as a histogram does. Each part of a line
//! has bins of its own, in f64, so threads share the work and no rounding error piles up.

use std::sync::OnceLock;

use situ_core::{DType, IndexedAxis, Result};

use super::{Cuts, Launch};
use crate::matrix::Target;
use crate::memory::Scratch;
use crate::threads;
use crate::view::{Source, Span};

const BLOCK: usize = 2048;
/// A part has this many values for each bin, if the line is long enough.
const CROWD: usize = 16;

/// Whether the scatter is along the last axis, and has many values for each place.
pub(super) fn suits(launch: Launch<'_>, axis: usize, indexed: IndexedAxis) -> bool {
    let (output, len) = (&launch.kernel.output, launch.kernel.output.layout.shape[axis]);
    let is_last = output.layout.shape[axis + 1..].iter().all(|&size| size == 1);
    output.dtype == DType::F32 && is_last && len >= BLOCK.max(indexed.size.saturating_mul(CROWD))
}

pub(super) fn add(launch: Launch<'_>, axis: usize, indexed: IndexedAxis) -> Result<()> {
    let output = &launch.kernel.output.layout;
    let (len, layouts) =
        (output.shape[axis], [0, 1].map(|i| launch.operands[i].layout.coalesced()));
    let [values, index] = [0, 1].map(|i| Source { layout: &layouts[i], ..launch.operands[i] });
    let parts = Cuts::even(len, (CROWD * indexed.size).max(32 * BLOCK), BLOCK);
    let totals = vec![OnceLock::new(); output.numel() / len * parts.count()];
    threads::share(totals.len(), &|tasks| {
        let mut spaces = (Scratch::<u8>::new(BLOCK * 8)?, Scratch::<u8>::new(BLOCK * 8)?);
        for task in tasks {
            let (mut bins, (first, count)) =
                (vec![0.0; indexed.size], parts.piece(task % parts.count()));
            for (start, count) in Cuts::new(count, BLOCK).pieces() {
                let span = Span::line(task / parts.count() * len + first + start, count);
                let (values, index) =
                    (values.read(span, &mut spaces.0), index.read(span, &mut spaces.1));
                let values = values.row(0, count);
                let added = match index.dtype {
                    DType::I32 => add_into(&mut bins, index.row::<i32>(0, count), values),
                    _ => add_into(&mut bins, index.row::<i64>(0, count), values),
                };
                added.ok_or_else(|| indexed.out_of_range())?;
            }
            totals[task].get_or_init(|| bins);
        }
        Ok(())
    })?;
    // SAFETY: the other threads have finished.
    let mut to: Target<'_> = unsafe { launch.output() }.with_pitch(1);
    for (line, totals) in totals.chunks(parts.count()).enumerate() {
        let start = output.position(line * len);
        for bin in 0..indexed.size {
            let sum: f64 = totals.iter().filter_map(OnceLock::get).map(|bins| bins[bin]).sum();
            let place: &mut f32 = &mut to.row(start + bin * indexed.stride, 1)[0];
            *place = (f64::from(*place) + sum) as f32;
        }
    }
    Ok(())
}

fn add_into<I: Copy + TryInto<usize>>(bins: &mut [f64], index: &[I], values: &[f32]) -> Option<()> {
    for (&index, &value) in index.iter().zip(values) {
        *bins.get_mut(index.try_into().ok()?)? += f64::from(value);
    }
    Some(())
}
